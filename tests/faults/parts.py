"""Finding a cluster's processes and stores, in order to harm or to compare them."""

import contextlib
import sqlite3

import psutil

from tests.harness import eventually, kill

TABLES = ["state", "spaces", "ring", "keyed", "senders", "tickets"]


def leader(status):
    """The leading replica in a group's status, or None."""
    return next((r for r in status["replicas"] if r["node"] == status["leader"]), None)


def named(cluster, words):
    """The pids of the cluster's live processes that have `words` in their title or program."""
    pids = []
    for process in cluster.processes():
        with contextlib.suppress(psutil.Error):
            if words in " ".join(process.cmdline()[:3]):
                pids.append(process.pid)
    return pids


def whole(cluster):
    """The status, once every part runs, and each group that is awake has its leader and voters."""

    def probe():
        status = cluster.status()
        assert status["coordinator"]["pid"], status
        assert [node["alive"] for node in status["nodes"]] == [True] * len(cluster.urls), status
        for group in [status["directory"], *(app for app in status["apps"] if not app["asleep"])]:
            assert group["leader"], group
            assert all(r["role"] in ("leader", "follower") for r in group["replicas"]), group
        return status

    return eventually(probe, 120)


def kill_everything(cluster):
    """As in a power cut, no process gets to see another die."""
    processes = [psutil.Process(cluster.process.pid), *cluster.processes()]
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.suspend()
    for process in processes:
        kill(process.pid)
    cluster.process.wait()


def store_of(app, node):
    return app.cluster.data / "nodes" / node / "groups" / app.status()["id"] / "store.db"


def stored(path):
    with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        db.execute("BEGIN")
        return {name: set(db.execute(f"SELECT * FROM {name}")) for name in TABLES}


def assert_identical_stores(app):
    def probe():
        first, *others = (stored(store_of(app, r["node"])) for r in app.settled()["replicas"])
        assert first["state"] and first["ring"]
        assert len(others) == 2
        for other in others:
            for table, rows in first.items():
                assert rows == other[table], f"{table} differs in {rows ^ other[table]}"
        return True

    eventually(probe)
