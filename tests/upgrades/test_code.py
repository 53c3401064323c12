"""All that knows an app's code follows an upgrade, and no call is lost or doubled by it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent
from unittest import mock

from shoal.abi_copy import AbiCopy
from shoal.replica.courier import Courier
from shoal.store import Reader
from tests.harness import error_of, eventually, ok
from tests.upgrades.versions import shop, stopped_at, stored, upgrade

HEAD = """\
from shoal.sdk import App
app = App()
tally = app.collection("tally", int)

def bump(name):
    tally[name] = tally.get(name, 0) + 1
    return tally[name]

@app.observation
def counts(ctx): return dict(tally)
"""


def source(text):
    return HEAD + dedent(text)


async def unaware(copy, wait_s=None):
    """In place of following the directory."""
    return copy


def counter(version):
    return source(f"""
        @app.transition
        def add(ctx): return [{version}, bump("n")]

        @app.transition
        async def add_later(ctx):
            await ctx.call(".other")
            return [{version}, bump("n")]

        @app.transition
        def other(ctx): bump("other")

        @app.observation
        def version(ctx): return {version}

        app.route("POST", "/add", add)
    """)


def upgrades_under_load(cluster):
    stop = threading.Event()

    def work(node, ask):
        answers = []
        while not stop.is_set():
            answers.append(ok(ask(node)))
        return answers

    asks = [
        lambda node: app.intent("add", node=node),
        lambda node: app.intent("add_later", node=node),
        lambda node: app.post("/routes/add", node=node),
        lambda node: app.viewed("version", node=node),
    ]
    with cluster.deploy(counter(0)) as app, ThreadPoolExecutor(4) as pool:
        workers = [pool.submit(work, n % 3, ask) for n, ask in enumerate(asks)]
        switches = [0]
        try:
            for version in (1, 2):
                later = app.view("counts").get("other", 0) + 3
                eventually(lambda: app.view("counts").get("other", 0) >= later)  # noqa: B023
                record = ok(upgrade(app, counter(version), node=version % 3))
                switches.append(record["lastUpgrade"]["index"])
                for node in range(3):
                    assert ok(app.viewed("version", node=node))["result"] == version
        finally:
            stop.set()
        added, awaited, routed, viewed = (worker.result() for worker in workers)

        def running_at(index):
            return sum(switch <= index for switch in switches) - 1

        assert all(a["result"][0] == running_at(a["index"]) for a in added + awaited)
        assert all(view["result"] == running_at(view["index"]) for view in viewed)
        numbers = sorted(n for _, n in [a["result"] for a in added + awaited] + routed)
        assert numbers == list(range(1, len(numbers) + 1))
        assert app.view("counts") == {"n": len(numbers), "other": len(awaited)}
        attested = ok(app.get("/attestation"))["replicas"]
        assert [replica["bundle"] for replica in attested] == [record["bundle"]] * 3


def test_under_load_no_call_fails_and_each_runs_once_with_the_code_of_its_index(light):
    upgrades_under_load(light)


def test_the_same_holds_on_ray_where_a_migration_follows(cluster):
    upgrades_under_load(cluster)
    with cluster.deploy(shop()) as app:
        app.call("fill", first=0, count=500, value={"name": "x"})
        ok(upgrade(app, shop("name: str; n: int = 3", "index=['n']")))
        assert len(app.view("find", by={"n": 3})) == 500


def test_an_upgrade_that_changes_no_type_reads_no_entity(light):
    with light.deploy(shop()) as app:
        app.call("fill", first=0, count=3, value={"name": "x"})
        with mock.patch.object(Reader, "scan", autospec=True, side_effect=Reader.scan) as scan:

            def scans(new):
                scan.reset_mock()
                ok(upgrade(app, new))
                return any(call.args[1] == "items" for call in scan.call_args_list)

            assert not scans(shop(more="# new code"))
            assert scans(shop("name: str; n: int = 0"))


def test_a_gateway_that_has_not_heard_of_an_upgrade_still_serves_the_new_routes(light):
    def routes(*declared):
        methods = "".join(
            f"@app.transition\ndef {name}(ctx, n: int = 0): return ['{name}', n]\n" for name in "ab"
        )
        return source(methods + "".join(f"app.route('POST', '/{p}', {m})\n" for p, m in declared))

    with light.deploy(routes(("x", "a"), ("old", "a"))) as app:
        assert ok(app.post("/routes/x", node=1)) == ok(app.post("/routes/x", node=2)) == ["a", 0]
        ok(app.get("/abi"))

        with mock.patch.object(AbiCopy, "follow", unaware):
            ok(upgrade(app, routes(("x", "b"), ("new", "a"))))
            assert ok(app.post("/routes/x", {"n": 5}, node=1)) == ["b", 5]
            assert ok(app.post("/routes/new", {"n": 6}, node=2)) == ["a", 6]
            assert [route["path"] for route in ok(app.get("/abi"))["routes"]] == ["/x", "/new"]
            assert error_of(app.post("/routes/old", node=1)) == (404, "NOT_FOUND")


def test_a_retry_gets_its_answer_though_its_method_has_gone(light):
    with light.deploy(counter(0)) as app:
        first = ok(app.intent("add", idempotencyKey="k"))
        ok(upgrade(app, source("")))
        assert ok(app.intent("add", idempotencyKey="k"))["index"] == first["index"]
        assert error_of(app.intent("add", idempotencyKey="new")) == (404, "METHOD_NOT_FOUND")


def test_other_apps_call_the_new_methods_and_never_read_what_now_writes(light):
    caller = source("""
        @app.transition
        async def ask(ctx, endpoint: str): return await ctx.call(endpoint)
    """)
    looking = "@app.observation\ndef look(ctx): return 0\n"
    writing = "".join(
        f"@app.transition\ndef {m}(ctx): return bump('{m}')\n" for m in ("look", "new")
    )

    with light.deploy(caller) as app, light.deploy(source(looking)) as callee:
        assert app.call("ask", endpoint=f"{callee.name}.look") == 0
        with mock.patch.object(AbiCopy, "follow", unaware):
            ok(upgrade(callee, source(writing)))
            assert "was upgraded" in app.intent("ask", {"endpoint": f"{callee.name}.look"}).text
            assert app.call("ask", endpoint=f"{callee.name}.new") == 1
            assert app.call("ask", endpoint=f"{callee.name}.look") == 1
        assert callee.view("counts") == {"look": 1, "new": 1}


def test_receivers_that_are_added_hear_at_once_and_removed_ones_no_more(light):
    emitting = "@app.transition\ndef emit(ctx):\n    ctx.emit('x')\n    ctx.emit('y')"

    def hearing(**events):
        declare = "@app.transition(on='{}.{}')\ndef {}(ctx, event): bump('{}')\n".format
        return source("".join(declare(publisher.name, e, m, m + e) for m, e in events.items()))

    with light.deploy(source(emitting)) as publisher, light.deploy(hearing(a="x", b="x")) as app:
        publisher.call("emit")
        eventually(lambda: app.view("counts") == {"ax": 1, "bx": 1})
        ok(upgrade(app, hearing(b="y", c="x")))
        ok(upgrade(publisher, source(emitting + "\n# its subscribers stay")))
        publisher.call("emit")
        eventually(lambda: app.view("counts") == {"ax": 1, "bx": 1, "by": 1, "cx": 1})
        wires = [w for w in ok(light.get("/graph"))["wires"] if w["app"] == app.name]
        assert sorted(wire["method"] + wire["event"] for wire in wires) == ["by", "cx"]
        ok(upgrade(app, hearing()))
        publisher.call("emit")
        eventually(lambda: not any(r["outbox"] for r in publisher.settled()["replicas"]))


def test_a_new_schedule_starts_now_and_a_removed_one_ends(light):
    def every(name, seconds):
        return f"@app.transition(every={seconds})\ndef {name}(ctx): bump('{name}')\n"

    with light.deploy(source(every("old", 0.05))) as app:
        eventually(lambda: app.view("counts").get("old", 0) > 2)
        ok(upgrade(app, source(every("new", 0.05))))
        old = app.view("counts")["old"]
        eventually(lambda: app.view("counts").get("new", 0) > 2)
        assert app.view("counts")["old"] == old
        last = ok(upgrade(app, source(every("hourly", 3600))))["lastUpgrade"]
        eventually(lambda: not any(r["outbox"] for r in app.settled()["replicas"]))
        assert float(dict(stored(app)["!schedules"])["hourly"]) == last["time"]


def test_a_message_for_a_method_that_has_gone_is_parked_and_can_be_replayed_when_it_is_back(light):
    sender = source("""
        @app.transition
        def send(ctx, endpoint: str): ctx.task(endpoint, retry=[])
    """)
    having = source("@app.transition\ndef old(ctx): bump('old')")

    with light.deploy(sender) as app, light.deploy(having) as callee:
        with stopped_at(Courier, "_send") as reached:
            app.call("send", endpoint=f"{callee.name}.old")
            reached()
            ok(upgrade(callee, source("")))
        (parked,) = eventually(lambda: ok(app.get("/parked"))["parked"])
        assert parked["code"] == "METHOD_NOT_FOUND"
        ok(upgrade(callee, having))
        ok(app.post(f"/parked/{parked['id']}/replay"))
        eventually(lambda: callee.view("counts") == {"old": 1})
        assert not ok(app.get("/parked"))["parked"]
