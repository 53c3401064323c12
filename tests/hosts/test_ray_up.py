"""The cluster that `ray up cluster.yaml` makes."""

import json
import stat

import httpx
import pytest

from tests.harness import eventually
from tests.hosts.cluster import BIN, CODE, HostCluster
from tests.hosts.writes import Writes


def test_the_fetched_credentials_lead_the_command_line_to_every_host(hosts, app):
    shoal = f"cd {CODE}; {BIN}/shoal"
    assert json.loads(hosts.laptop.run(f"{shoal} call {app.name} bump tag=a").stdout) == 1
    assert hosts.urls == [f"https://{host.address}:8400" for host in hosts.hosts]
    assert [app.viewed("read", node=host).json()["result"] for host in hosts.hosts] == [1, 1, 1]
    for host in hosts.hosts:
        assert (host.data / "groups" / app.status()["id"]).is_dir()


def test_without_the_keys_nothing_is_open(hosts):
    head = hosts.hosts[0]
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://{head.address}:8400/healthz", trust_env=False)
    ask = f"from shoal.launch.head import Head; print(len(Head('{head.address}:6379').hosts()))"
    ask = f'{BIN}/python -c "{ask}"'
    assert hosts.laptop.run(ask).stdout == "3\n"
    assert "refuses" in hosts.laptop.run(f"RAY_AUTH_TOKEN=wrong {ask}", check=False).stdout
    for host in hosts.hosts:
        for secret in ("plan.json", "tls.pem", "data/node.json"):
            assert stat.S_IMODE((host.home / "shoal" / secret).stat().st_mode) == 0o600


def test_no_host_tries_an_outside_address_or_a_name_server(hosts, app):
    assert [host.strays() for host in hosts.hosts] == [(0, 0)] * 3


def test_start_and_stop_say_where_they_belong(hosts):
    def refusal(host, command):
        done = host.run(f"{BIN}/shoal {command}", check=False)
        assert done.returncode == 1, done.stdout
        return done.stdout

    assert "found no Ray cluster" in refusal(hosts.laptop, "start")
    assert "run this on a host of the cluster" in refusal(hosts.laptop, "stop")
    assert "use `ray up`" in refusal(hosts.hosts[1], "start")


def test_running_it_again_disturbs_nothing(hosts, app):
    before = hosts.pids(), hosts.key, hosts.certificate
    with Writes(app, hosts.hosts) as writes:
        assert "new cluster" not in hosts.start()
        writes.go_on()
    assert (hosts.pids(), hosts.key, hosts.certificate) == before


def test_stop_ends_every_node_for_good_and_keeps_the_data(hosts, last_on_hosts):
    app = hosts.deploy("counter.py")
    group = app.settled()["id"]
    hosts.stop()
    eventually(lambda: {process.name() for process in hosts.processes()} <= {"sshd", "cron"})
    for host in hosts.hosts:
        assert "shoal" not in host.run("crontab -l").stdout
        assert not (host.home / "shoal/plan.json").exists()
        assert any((host.data / "groups" / group).iterdir())


@pytest.mark.ray
@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_cluster_takes_a_fourth_host_and_new_settings_and_outlasts_a_stop(
    tmp_path, can_have_hosts
):
    with HostCluster(tmp_path) as cluster:
        app, key = cluster.deploy("counter.py"), cluster.key
        before = cluster.pids()
        with Writes(app, cluster.hosts[:3]) as writes:
            fourth = cluster.add_host()
            cluster.start()
            writes.go_on()
        assert before.items() < cluster.pids().items()
        assert len(cluster.whole()["directory"]["replicas"]) == 4
        assert len(cluster.deploy("counter.py", replicas=4).settled()["replicas"]) == 4

        cluster.settings["SHOAL_MAX_ARGS_BYTES"] = "100"
        with Writes(app, cluster.hosts) as writes:
            cluster.start()
            writes.go_on()
        for host in cluster.hosts:
            assert app.intent("bump", {"tag": "x" * 200}, node=host).status_code == 413

        count = app.view("read")
        cluster.stop()
        assert "new cluster" not in cluster.start()
        assert cluster.key == key
        assert eventually(lambda: app.viewed("read", node=fourth).json().get("result")) == count
