"""Hosts that die, are cut off, or lose their disks."""

import shutil
import time

import pytest

from tests.chains.scripts import count_reaches, run
from tests.harness import eventually, ok
from tests.hosts.cluster import BIN
from tests.hosts.writes import Writes, lead_on

long = pytest.mark.long
PAST_RAYS_PATIENCE_S = 75


def ray_hosts(hosts):
    """The addresses of those that Ray takes to be alive."""
    head = hosts.hosts[0]
    listed = f"Head('{head.address}:6379').hosts()"
    script = f"from shoal.launch.head import Head; print(*(h.address for h in {listed}))"
    return head.run(f'{BIN}/python -c "{script}"').stdout.split()


def keep_writing(writes, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        writes.go_on()


@long
def test_a_leaders_host_vanishes_and_rejoins_at_boot_with_an_empty_disk(hosts, app):
    head, other, lost = hosts.hosts
    lead_on(lost, app)
    with Writes(app, [head, other]) as writes:
        writes.go_on()
        lost.crash()
        writes.go_on()
        shutil.rmtree(lost.data)
        lost.boot()
        hosts.whole()
    assert {replica["node"] for replica in app.settled()["replicas"]} == {
        host.address for host in hosts.hosts
    }
    stale = ok(app.viewed("read", node=lost, consistency="stale"))
    assert stale["result"] == app.view("read")


def test_apps_serve_and_call_each_other_without_the_head_and_its_return_ends_none(hosts, app):
    head, *workers = hosts.hosts
    with hosts.deploy("agent.py") as caller, hosts.deploy("agent.py") as callee:
        hosts.whole()
        lead_on(head, caller)
        lead_on(head, app)
        before = hosts.pids(workers)
        with Writes(app, workers) as writes:
            writes.go_on(30)
            head.crash()
            writes.go_on()
            # No gateway on a worker has been asked for either app, nor has one called the other.
            call = ["call", f"{callee.name}.write", [["add", "n"]]]
            for worker in workers:
                eventually(
                    lambda at=worker: (
                        run(caller, "write", call, node=at, idempotencyKey=at.name).is_success
                    )
                )
            head.boot()
            hosts.whole()
            writes.go_on()
        count_reaches(callee, "n", 2)
        assert hosts.pids(workers) == before
    with hosts.deploy("counter.py") as new:
        assert new.call("bump", tag="") == 1


@long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("fault", ["crashed", "cut off"])
def test_the_head_is_gone_for_longer_than_ray_would_wait(hosts, app, fault):
    head, *workers = hosts.hosts
    lead_on(head, app)
    before = hosts.pids(workers)
    with Writes(app, workers) as writes:
        head.crash() if fault == "crashed" else hosts.lab.isolate(head)
        keep_writing(writes, PAST_RAYS_PATIENCE_S)
    # It is too large for a message, so it passes through Ray's object store.
    for worker in workers:
        ok(app.intent("bump", {"tag": "x" * 400_000}, node=worker))
    with Writes(app, workers) as writes:
        head.boot() if fault == "crashed" else hosts.lab.heal()
        hosts.whole()
        keep_writing(writes, 10)  # Serve would have replaced a gateway by now
    assert hosts.pids(workers) == before


@long
@pytest.mark.timeout(600)
def test_a_head_that_has_lost_everything_founds_nothing_and_is_refilled(hosts, app):
    head, *workers = hosts.hosts
    key = hosts.key
    with Writes(app, workers) as writes:
        writes.go_on()
        head.crash()
        shutil.rmtree(head.data)
        shutil.rmtree(head.home / "shoal/head")
        writes.go_on()
        head.boot()
        assert "new cluster" not in hosts.start()
        hosts.whole()
        writes.go_on()
    assert hosts.key == key
    assert len(app.settled()["replicas"]) == 3


@long
@pytest.mark.timeout(600)
def test_a_worker_that_ray_has_given_up_rejoins_when_the_cut_heals(hosts, app):
    head, other, lost = hosts.hosts
    lead_on(lost, app)
    with Writes(app, [head, other]) as writes:
        hosts.lab.isolate(lost)
        eventually(lambda: lost.address not in ray_hosts(hosts), 120)
        writes.go_on()
        hosts.lab.heal()
        hosts.whole()
    app.settled()


@long
@pytest.mark.timeout(600)
def test_calls_that_a_cut_has_swallowed_do_not_block_later_ones(hosts, app):
    """Both hosts still reach the head, so Ray sees nothing wrong with either."""
    _, leader, follower = hosts.hosts
    lead_on(leader, app)
    before = hosts.pids()
    with Writes(app, [leader]) as writes:
        hosts.lab.cut(leader, follower)
        writes.go_on(300, timeout_s=200)
        keep_writing(writes, 30)
        hosts.lab.heal()
    app.settled()
    assert hosts.pids() == before


@long
@pytest.mark.timeout(600)
def test_a_folder_that_is_wiped_under_a_running_node_is_refilled(hosts, app):
    head, other, wiped = hosts.hosts
    before = hosts.pids([wiped])
    with Writes(app, [head, other]) as writes:
        wiped.run("mv shoal/data shoal/gone; rm -rf shoal/gone", check=False)
        eventually(lambda: (wiped.data / "node.json").exists(), 60)
        hosts.whole()
        writes.go_on()
    assert hosts.pids([wiped]) != before
    assert (wiped.data / "groups" / app.settled()["id"]).is_dir()


@long
def test_a_host_with_the_name_of_a_running_node_stays_out_and_leaves_that_alone(hosts):
    _, running, twin = hosts.hosts
    before = hosts.pids([running])
    twin.crash()
    own = (identity := twin.data / "node.json").read_text()
    identity.write_text(own.replace(twin.address, running.address))
    twin.boot()
    log = twin.home / "shoal/shoal.log"
    eventually(lambda: f"runs at {running.address} already" in log.read_text(), 60)
    identity.write_text(own)
    assert hosts.pids([running]) == before
