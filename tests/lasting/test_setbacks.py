"""Moves, handovers and sleep, when something goes wrong in the middle of them."""

import shutil

import pytest
from msgspec.structs import replace

from shoal.backups import Header
from shoal.coordination import bedtime, coordinator, roll, watch
from shoal.directory import nodes, placement
from shoal.node import Node
from shoal.store.files import CHECKED
from tests.harness import LightCluster, eventually, ok, take
from tests.lasting.test_membership import operate, stores, voters, wait_until_on, wipe


@pytest.fixture
def hasty(tmp_path, monkeypatch):
    """Four nodes, of which a silent one is soon lost. Only one move runs at a time."""
    monkeypatch.setattr(placement, "MOVES_AT_ONCE", 1)
    monkeypatch.setattr(coordinator, "HELLO_S", 0.1)
    monkeypatch.setattr(roll, "SILENT_S", 1.5)
    with LightCluster(tmp_path / "data", env={"SHOAL_REPLACE_SECONDS": "1"}, nodes=4) as running:
        yield running


def move(app, source, target):
    ok(operate(app.cluster, f"apps/{app.name}/move", {"from": source, "to": target}))


def placed(app):
    return ok(app.get())["replicas"]


def add_node(cluster, name):
    box = cluster.box
    new = box.nodes[name] = Node(name, cluster.data / name, "127.0.0.1", box.port + len(box.nodes))
    replace(box.nodes["node0"].identity(), node=name).write(new.folder)
    box.start_node(name)


def test_an_app_that_has_lost_its_majority_holds_up_no_other_apps_repair(hasty):
    hasty.deploy("counter.py", replicas=1)  # so that the gateway which is asked stays up
    lone = hasty.deploy("counter.py", replicas=1)
    lone.call("bump", tag="")
    (victim,) = placed(lone)
    others = [hasty.deploy("counter.py") for _ in range(3)]
    assert sum(victim in placed(app) for app in others) > 1
    hasty.box.stop_node(victim)
    for app in others:
        wait_until_on(app, sorted({*hasty.box.nodes} - {victim}))
    hasty.box.start_node(victim)
    assert eventually(lambda: ok(lone.viewed("read")))["result"] == 1


def test_a_move_that_finds_no_leader_holds_up_no_other(hasty, monkeypatch):
    monkeypatch.setattr(watch, "STALLED_S", 1)
    lone, other = hasty.deploy("counter.py", replicas=1), hasty.deploy("counter.py", replicas=1)
    (source,), (drained,), id = placed(lone), placed(other), lone.status()["id"]
    folder = hasty.box.nodes[source].group_folder(id)
    hasty.box.kill_replica(id, source, lambda: shutil.rmtree(folder))
    move(lone, source, "node3")
    ok(operate(hasty, f"nodes/{drained}/drain"))
    eventually(lambda: other.status()["settled"] and placed(other) != [drained])


def test_a_drain_whose_only_target_is_lost_leaves_the_replica_where_it_was(hasty):
    app = hasty.deploy("counter.py")
    first = placed(app)
    hasty.box.stop_node("node3")
    move(app, "node1", "node3")
    ok(operate(hasty, "nodes/node1/drain"))
    eventually(lambda: placed(app) == first)
    wait_until_on(app, first)


def test_a_node_too_many_waits_until_another_is_forgotten(hasty, monkeypatch, caplog):
    monkeypatch.setattr(nodes, "MAX_NODES", 4)
    add_node(hasty, "node4")
    eventually(lambda: "node4 can't join yet: a cluster has 4 nodes at most" in caplog.text)
    ok(operate(hasty, "nodes/node3/drain"))
    hasty.box.stop_node("node3")
    expected = ["node0", "node1", "node2", "node4"]
    eventually(lambda: [node["node"] for node in hasty.status()["nodes"]] == expected)


def test_a_lost_node_that_holds_nothing_makes_room_for_a_new_one(hasty, monkeypatch):
    monkeypatch.setattr(nodes, "MAX_NODES", 4)
    hasty.box.stop_node("node3")
    add_node(hasty, "node4")
    expected = ["node0", "node1", "node2", "node4"]
    eventually(lambda: [node["node"] for node in hasty.status()["nodes"]] == expected)


def test_a_forgotten_node_that_comes_back_erases_the_apps_that_were_deleted_meanwhile(hasty):
    apps = [hasty.deploy("counter.py", replicas=1) for _ in range(4)]
    (app,) = [app for app in apps if placed(app) == ["node3"]]
    id = app.status()["id"]
    hasty.box.stop_node("node3")
    ok(operate(hasty, "nodes/node3/drain"))
    eventually(lambda: ok(hasty.request("DELETE", app.path)) is None)
    eventually(lambda: len(hasty.status()["nodes"]) == 3)
    assert id in stores(hasty, "node3")
    hasty.box.start_node("node3")
    eventually(lambda: id not in stores(hasty, "node3"))


def test_a_node_with_the_only_copy_of_a_moving_app_is_neither_empty_nor_forgotten(hasty):
    apps = [hasty.deploy("counter.py", replicas=1) for _ in range(4)]
    (app,) = [app for app in apps if placed(app) == ["node3"]]
    app.call("bump", tag="")
    hasty.box.stop_node("node3")
    eventually(lambda: move(app, "node3", "node0") is None)
    ok(operate(hasty, "nodes/node3/drain"))
    eventually(lambda: voters(hasty.status()["directory"]) == ["node0", "node1", "node2"])
    eventually(lambda: (node := hasty.status()["nodes"][3])["lost"] and node["replicas"] == 1)
    hasty.box.start_node("node3")
    wait_until_on(app, ["node0"])
    assert app.view("read") == 1


def test_a_refill_goes_on_for_sleeping_apps_after_its_node_was_down_again(tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "MOVES_AT_ONCE", 0)
    monkeypatch.setattr(coordinator, "HELLO_S", 0.1)
    monkeypatch.setattr(roll, "SILENT_S", 1.5)
    with LightCluster(tmp_path / "data", env={"SHOAL_IDLE_SECONDS": "0.3"}) as cluster:
        box, app = cluster.box, cluster.deploy("counter.py")
        id = eventually(lambda: (status := app.status())["asleep"] and status["id"])
        wipe(box, "node1")
        eventually(lambda: not app.status()["settled"] and voters(cluster.status()["directory"]))
        box.stop_node("node1")
        monkeypatch.setattr(placement, "MOVES_AT_ONCE", 1)
        eventually(lambda: ok(app.intent("bump", {"tag": ""})))
        eventually(lambda: app.status()["asleep"])
        assert not app.status()["settled"] and id not in stores(cluster, "node1")
        box.start_node("node1")
        eventually(lambda: app.status()["settled"] and id in stores(cluster, "node1"))


def test_an_app_that_sleeps_for_long_is_woken_to_check_its_stores(tmp_path, monkeypatch):
    with LightCluster(tmp_path / "data", env={"SHOAL_IDLE_SECONDS": "2"}, nodes=1) as cluster:
        id = cluster.deploy("counter.py").status()["id"]
        eventually(lambda: (id, "node0") not in cluster.box.replicas)
        (mark := cluster.box.nodes["node0"].group_folder(id) / CHECKED).unlink()
        monkeypatch.setattr(bedtime, "CHECK_UP_EVERY_S", 0.2)
        monkeypatch.setattr(bedtime, "LONGEST_SLEEP_S", 0.5)
        eventually(mark.exists)


def test_a_drained_leader_passes_over_an_heir_that_does_not_take_over(tmp_path):
    with LightCluster(tmp_path / "data") as cluster:
        app = cluster.deploy("counter.py")
        ok(operate(cluster, f"apps/{app.name}/leader", {"node": "node0"}))
        with cluster.box.paused(app.settled()["id"], "node1"):
            app.call("bump", tag="")
            ok(operate(cluster, "nodes/node0/drain"))
            eventually(lambda: app.status()["leader"] == "node2")


def test_an_order_to_erase_that_comes_after_the_move_was_reversed_is_refused(light, monkeypatch):
    wire, held = light.box.coordinator, []
    ask = wire.ask

    def note_erasing(group, node, method, *args):
        if method == "erase":
            held.append((group, node, method, *args))
        return ask(group, node, method, *args)

    monkeypatch.setattr(wire, "ask", note_erasing)
    with light.deploy("counter.py", replicas=1) as app:
        app.call("bump", tag="")
        (source,), id = placed(app), app.status()["id"]
        target = min({"node0", "node1"} - {source})
        move(app, source, target)
        (order,) = eventually(lambda: [each for each in held if each[:2] == (id, source)])
        eventually(lambda: id not in stores(light, source))
        move(app, target, source)
        wait_until_on(app, [source])
        light.box.run(light.box.replicas[id, source].actor.erase(*order[3:]))
        assert app.view("read") == 1


def test_a_timer_fires_though_its_sleep_was_recorded_unknown_to_the_coordinator(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(bedtime, "READ_AGAIN_S", 1)
    with LightCluster(tmp_path / "data") as cluster:
        app = cluster.deploy("alarm.py")
        box, status = cluster.box, app.settled()
        directory, id = box.gateways["node0"].station.directory, status["id"]
        with app.stream() as events:
            app.call("ring_later", name="a", seconds=2)
            revision = box.run(directory.run("call", "wake", id=id))["revision"]
            rest = eventually(lambda: box.run(box.replicas[id, status["leader"]].actor.doze(0)))
            box.run(directory.run("call", "fall_asleep", id=id, revision=revision, rest=rest))
            eventually(lambda: app.status()["asleep"])
            eventually(lambda: not app.status()["asleep"])
            assert take(events, 1)[0]["data"] == "a"


def test_an_app_stays_awake_while_a_backup_of_it_is_being_read(light):
    with light.deploy("alarm.py") as app:
        box, status = light.box, app.settled()
        node = min({"node0", "node1"} - {status["leader"]})
        replica = box.replicas[status["id"], node].actor
        id = box.run(replica.begin_backup(Header(app.name, "members", None, [], 3, {}), 1))
        assert box.run(replica.idle_s()) == 0
        box.run(replica.end_backup(id))
        eventually(lambda: box.run(replica.idle_s()) > 0)


def test_a_cluster_starts_again_with_half_of_its_nodes_drained(tmp_path):
    drained = ["node1", "node2", "node3"]
    with LightCluster(tmp_path / "data", nodes=6) as cluster:
        app = cluster.deploy("counter.py")
        app.call("bump", tag="")
        for name in drained:
            ok(operate(cluster, f"nodes/{name}/drain"))
        wait_until_on(app, ["node0", "node4", "node5"])
        eventually(lambda: not any(stores(cluster, name) for name in drained))
        cluster.stop()
        cluster.start()
        assert eventually(lambda: ok(app.viewed("read")))["result"] == 1
        eventually(lambda: voters(cluster.status()["directory"]) == ["node0", "node4", "node5"])
        eventually(lambda: not any(stores(cluster, name) for name in drained))
        eventually(lambda: not any(node in drained for _, node in list(cluster.box.replicas)))
