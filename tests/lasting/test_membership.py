import contextlib
import secrets
import shutil
import subprocess
import sys
import threading

import pytest
from msgspec.structs import replace

from shoal.coordination.spreading import heir
from shoal.node import Node
from tests.harness import LightCluster, error_of, eventually, ok


@contextlib.contextmanager
def under_load(app, nodes=(0, 1, 2)):
    """Calls without a key go on, one through each node. None may fail, or count twice."""
    stop, answers = threading.Event(), []

    def call(node):
        while not stop.wait(0.005):
            answers.append(app.intent("bump", {"tag": ""}, node=node))

    before = app.view("read")
    threads = [threading.Thread(target=call, args=[node]) for node in nodes]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: answers)
        yield
        so_far = len(answers)
        eventually(lambda: len(answers) > so_far + len(nodes))
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    counts = sorted(ok(answer)["result"] for answer in answers)
    assert counts == list(range(before + 1, app.view("read") + 1))


def operate(cluster, path, body=None, verb="POST"):
    return cluster.request(verb, f"/ops/{path}", json=body, key=cluster.ops_key)


def voters(status):
    roles = {replica["node"]: replica["role"] for replica in status["replicas"]}
    return {*roles.values()} <= {"leader", "follower"} and status["leader"] and sorted(roles)


def wait_until_on(app, nodes):
    eventually(lambda: (status := app.status())["settled"] and voters(status) == nodes)


def stores(cluster, node):
    return {folder.name for folder in cluster.data.glob(f"nodes/{node}/groups/*")}


def wipe(box, name):
    """The node comes back with an empty disk."""
    node, identity = box.nodes[name], box.nodes[name].identity()
    box.stop_node(name)
    shutil.rmtree(node.folder)
    replace(identity, receipt_seed=secrets.token_bytes(32)).write(node.folder)
    box.start_node(name)


def test_a_handover_fails_no_call(cluster):
    with cluster.deploy("counter.py") as app, under_load(app):
        for name in (app.name, "(directory)"):
            for node in ("node1", "node2", "node0"):
                path = f"apps/{name}/leader"
                eventually(lambda: ok(operate(cluster, path, {"node": node})))  # noqa: B023
                group = app.status() if name == app.name else cluster.status()["directory"]
                assert group["leader"] == node


def test_a_replica_moves_under_load_and_its_old_store_goes(cluster):
    with cluster.deploy("counter.py", replicas=1) as app:
        (source,), id = voters(app.settled()), app.status()["id"]
        target = min({"node0", "node1"} - {source})
        with under_load(app), app.stream(node=source) as blocks:
            first = next(block for block in blocks if "data" in block)["data"]["data"]["value"]
            ok(operate(cluster, f"apps/{app.name}/move", {"from": source, "to": target}))
            wait_until_on(app, [target])
            eventually(lambda: id not in stores(cluster, source))
            for value in range(first + 1, app.view("read") + 3):
                assert next(blocks)["data"]["data"]["value"] == value
        assert ok(app.get())["replicas"] == [target]


def test_changes_that_make_no_sense_are_refused(light):
    with light.deploy("counter.py", replicas=2) as app:
        held = ok(app.get())["replicas"]
        (other,) = {"node0", "node1", "node2"} - {*held}
        for path, body, expected in [
            (f"apps/{app.name}/move", {"from": other, "to": held[0]}, (400, "BAD_REQUEST")),
            (f"apps/{app.name}/move", {"from": held[0], "to": held[1]}, (409, "EXISTS")),
            (f"apps/{app.name}/move", {"from": held[0], "to": "far"}, (404, "NOT_FOUND")),
            (f"apps/{app.name}/leader", {"node": other}, (400, "BAD_REQUEST")),
            ("apps/none/leader", {"node": other}, (404, "APP_NOT_FOUND")),
            ("nodes/far/drain", None, (404, "NOT_FOUND")),
        ]:
            assert error_of(operate(light, path, body)) == expected


def test_a_node_is_added_and_another_is_drained_under_load(tmp_path):
    with LightCluster(tmp_path / "data", env={"SHOAL_LOG_ENTRIES": "10"}) as cluster:
        box, app = cluster.box, cluster.deploy("counter.py")
        ok(operate(cluster, f"apps/{app.name}/leader", {"node": "node0"}))
        with under_load(app):
            assert ok(operate(cluster, "nodes/node0/drain"))["staying"] == [app.name]
            eventually(lambda: app.status()["leader"] in ("node1", "node2"))
            wait_until_on(app, ["node0", "node1", "node2"])

            new = Node("node3", cluster.data / "nodes" / "node3", "127.0.0.1", box.port + 3)
            identity = box.nodes["node0"].identity()
            replace(identity, node=new.name, receipt_seed=bytes(32)).write(new.folder)
            box.nodes[new.name] = new
            cluster.urls.append(new.url)
            box.start_node(new.name)
            rest = ["node1", "node2", "node3"]
            wait_until_on(app, rest)
            eventually(lambda: voters(cluster.status()["directory"]) == rest)
            eventually(lambda: not stores(cluster, "node0"))
            eventually(lambda: [n["replicas"] for n in cluster.status()["nodes"]] == [0, 2, 2, 2])
        app.settled()  # a replica that is installing a snapshot passes its views on to another
        assert ok(app.viewed("read", consistency="stale", node=3))["receipt"]["node"] == "node3"
        assert ok(cluster.create("counter.py"))["replicas"] == rest
        assert new.url in ok(cluster.get("/nodes"))["nodes"]

        ok(operate(cluster, "nodes/node0/drain", verb="DELETE"))
        eventually(lambda: voters(cluster.status()["directory"]) == ["node0", *rest])


def test_the_replicas_of_a_node_that_stays_dead_are_replaced(tmp_path):
    env = {"SHOAL_REPLACE_SECONDS": "1", "SHOAL_IDLE_SECONDS": "1"}
    with LightCluster(tmp_path / "data", env=env, nodes=4) as cluster:
        app, sleeper = cluster.deploy("counter.py"), cluster.deploy("counter.py")
        sleeper.call("bump", tag="")
        victim, rest = "node1", ["node0", "node2", "node3"]
        assert victim in ok(app.get())["replicas"] and victim in ok(sleeper.get())["replicas"]
        with under_load(app, nodes=[0, 2]):
            eventually(lambda: sleeper.status()["asleep"])
            cluster.box.stop_node(victim)
            wait_until_on(app, rest)
            eventually(lambda: voters(cluster.status()["directory"]) == rest)
            eventually(
                lambda: sleeper.status()["settled"] and ok(sleeper.get())["replicas"] == rest
            )
        assert sleeper.view("read") == 1
        assert [node["node"] for node in cluster.status()["nodes"] if node["lost"]] == [victim]

        cluster.box.start_node(victim)
        eventually(lambda: victim in (voters(cluster.status()["directory"]) or ()))
        eventually(lambda: stores(cluster, victim) == {"directory"})


def test_a_lost_disk_is_refilled_for_sleeping_apps_too(tmp_path):
    with LightCluster(tmp_path / "data", env={"SHOAL_IDLE_SECONDS": "0.3"}) as cluster:
        box, app = cluster.box, cluster.deploy("counter.py")
        app.call("bump", tag="")
        for name in ("node1", "node2"):
            eventually(lambda: app.status()["asleep"])
            wipe(box, name)
            eventually(lambda: app.status()["id"] in stores(cluster, name))  # noqa: B023
            eventually(lambda: app.status()["asleep"] and voters(cluster.status()["directory"]))
        box.stop_node("node0")
        assert eventually(lambda: ok(app.viewed("read", node=1)))["result"] == 1


def test_leaders_spread_over_a_node_that_has_come_back(tmp_path):
    with LightCluster(tmp_path / "data", env={"SHOAL_SPREAD_SECONDS": "0.5"}) as cluster:
        apps = [cluster.deploy("counter.py") for _ in range(3)]
        cluster.box.stop_node("node2")
        eventually(lambda: {app.status()["leader"] for app in apps} <= {"node0", "node1"})
        cluster.box.start_node("node2")
        eventually(lambda: {app.status()["leader"] for app in apps} == {"node0", "node1", "node2"})


@pytest.mark.parametrize(
    ("fit", "load", "expected"),
    [
        ("abc", {"a": 2, "b": 1, "c": 1}, None),
        ("abc", {"a": 2, "b": 1}, "c"),
        ("ab", {"a": 2, "b": 1}, None),
        ("bc", {"a": 1, "b": 5, "c": 4}, "c"),
        ("d", {"a": 9}, None),
    ],
)
def test_a_leader_yields_only_if_it_must_or_that_evens_the_load(fit, load, expected):
    assert heir("a", list("abc"), list(fit), load) == expected


def test_the_operator_does_the_same_from_the_command_line(light):
    def shoal(*words):
        command = [sys.executable, "-m", "shoal", *words, "--data", light.data]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    with light.deploy("counter.py", replicas=2) as app:
        first, second = ok(app.get())["replicas"]
        (third,) = {"node0", "node1", "node2"} - {first, second}
        shoal("ops", "move", app.name, first, third)
        assert voters(app.status()) == sorted([second, third])
        assert shoal("ops", "leader", app.name, third) == f"{third} leads {app.name}.\n"
        try:
            assert "is draining" in shoal("ops", "drain", first)
            assert eventually(lambda: "up, drained" in shoal("status"))
        finally:
            shoal("ops", "drain", first, "--undo")
        eventually(lambda: not any(node["drained"] for node in light.status()["nodes"]))
