"""Short runs of the fault suite. `make chaos` makes long ones."""

import pytest

from tests.chaos import run
from tests.chaos.clients import APPS
from tests.chaos.in_process import in_process
from tests.chaos.on_hosts import OnHosts
from tests.chaos.run import Run

SEED = 1


def short(ground, folder, faults):
    """Each of `faults` once."""
    done = Run(ground, folder, SEED, faults=faults, lengths_s=[1], nap_s=1)
    done.go(seconds=0, least_rounds=len(faults))
    assert set(done.struck) == set(faults)
    for seen in ("calls", "strong views", "stale views", "messages by delay", "messages by await"):
        assert done.counts[seen], done.counts


def test_a_cluster_in_one_process_comes_through_faults(tmp_path):
    with in_process(tmp_path) as ground:
        short(ground, tmp_path, ["isolate", "wipe", "fill_disk"])


def test_a_cluster_on_hosts_comes_through_faults(hosts, tmp_path):
    ground = OnHosts(hosts)
    short(ground, tmp_path, ["pause", "cut_inward", "damage_store"])
    for app in APPS:
        hosts.request("DELETE", f"/apps/{app}")


def test_a_cluster_that_does_not_come_back_fails_the_run_and_leaves_its_history(
    tmp_path, monkeypatch
):
    with in_process(tmp_path) as ground:
        cut = ground.cut

        def for_good(links):
            monkeypatch.setattr(run, "RECOVERY_S", 1)
            ground.never_healed = lasting = cut(links)
            lasting.__enter__()
            return cut(links)

        monkeypatch.setattr(ground, "cut", for_good)
        with pytest.raises(AssertionError, match="a node was stuck") as failure:
            short(ground, tmp_path, ["isolate"])
    assert str(tmp_path) in failure.value.__notes__[0]
    assert "isolate" in (tmp_path / "faults.jsonl").read_text()
    assert (tmp_path / "north.jsonl").stat().st_size
