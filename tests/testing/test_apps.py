"""shoal.testing, as an app's author uses it."""

import asyncio
import re
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from shoal import AppError, ShoalError
from shoal.testing import Apps
from tests.harness import APPS

AGENT, KEEPER = APPS / "agent.py", APPS / "keeper.py"
MANUAL = APPS.parents[1] / "docs" / "testing.md"
SHOP = """
from datetime import datetime
from shoal.sdk import App, Context
app = App()
holds = app.collection("holds", str, ttl=90.5)
seen = app.collection("seen", list[str])

def note(name, ctx):
    seen.setdefault(name, []).append(f"{ctx.now:%a %H:%M:%S}")

@app.init
def begin(ctx: Context, opens: datetime) -> None:
    assert opens.year > 2000, "too early"

@app.transition
def hold(ctx: Context, seat: str) -> None:
    holds[seat] = ctx.caller

@app.transition(every=20 * 60)
def tick(ctx: Context) -> None:
    note("tick", ctx)

@app.transition(cron="0 9 * * *", zone="Europe/Berlin")
def digest(ctx: Context) -> None:
    note("digest", ctx)

@app.transition(on="keeper.counted")
def hear(ctx: Context, event: str) -> None:
    note(event, ctx)

@app.transition(confirm=True)
def approve(ctx: Context) -> list[str | None]:
    return [ctx.caller, ctx.role, ctx.secrets["till"]]

@app.transition
def spin(ctx: Context) -> None:
    while True:
        pass

@app.observation
def look(ctx: Context) -> dict[str, list[str]]:
    return {"holds": list(holds), **seen}
"""
MONDAY = datetime(2030, 1, 7, 7, 30, tzinfo=UTC)


@pytest.fixture
def monday(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    with Apps(tmp_path, now=MONDAY, run_seconds=0.5) as apps:
        yield apps


@pytest.fixture
def shop(monday):
    return monday.deploy("shop.py", args={"opens": MONDAY})


def test_the_clock_stands_still_and_stops_wherever_something_is_due(monday, shop):
    shop.call("hold", seat="a")
    monday.advance(90)
    assert shop.view("look") == {"holds": ["a"]}
    monday.advance(0.5)
    assert shop.view("look") == {"holds": []}
    monday.advance(timedelta(hours=1))
    assert shop.view("look") == {
        "holds": [],
        "digest": ["Mon 08:00:00"],
        "tick": ["Mon 07:50:00", "Mon 08:10:00", "Mon 08:30:00"],
    }
    assert (monday.now - MONDAY).total_seconds() == pytest.approx(3690.5, abs=1e-3)
    with pytest.raises(ValueError, match="only moves forward"):
        monday.advance(-1)


def test_an_upgrade_migrates_or_is_refused_and_new_receivers_hear(monday, shop, tmp_path):
    keeper = monday.deploy(KEEPER)
    shop.call("hold", seat="a")
    counted = SHOP.replace('"holds", str', '"holds", int').replace("def hear(", "def listen(")
    migration = '@app.migrate("holds")\ndef count(key, old):\n    return {}'
    (tmp_path / "next.py").write_text(counted + migration.format("1 / 0"))
    with pytest.raises(ShoalError, match=r"MIGRATION_FAILED(?s:.*)Traceback"):
        monday.upgrade(shop, "next.py")
    (tmp_path / "next.py").write_text(counted + migration.format("None"))
    assert shop.view("look") == {"holds": ["a"]}
    [warning] = monday.upgrade(shop, "next.py", drop=["holds"])
    assert "migration of holds has run" in warning
    keeper.call("count", name="sold")
    monday.advance(timedelta(minutes=20))
    assert shop.view("look") == {"holds": [], "sold": ["Mon 07:30:00"], "tick": ["Mon 07:50:00"]}


def test_messages_wait_until_they_are_delivered(monday, shop):
    keeper = monday.deploy(KEEPER)
    keeper.call("count", name="sold")
    delay = keeper.call("later", endpoint=".count", args={"name": "late"}, interval=60)
    keeper.call("later", endpoint=".count", args={"name": "soon"}, interval=0.1)
    assert keeper.pending()[1:3] == [
        {"endpoint": "shop.hear", "args": {"event": "sold"}, "due": None},
        {"endpoint": "keeper.count", "args": {"name": "late"}, "due": MONDAY + timedelta(0, 60)},
    ]
    assert "sold" not in shop.view("look")
    monday.deliver()
    assert shop.view("look")["sold"] == ["Mon 07:30:00"]
    monday.advance(0.1)
    assert "soon" in shop.view("look")
    keeper.call("count", name="held again")
    assert [message["endpoint"] for message in keeper.pending()] == ["keeper.count", "shop.hear"]
    keeper.call("cancel", id=delay)
    monday.advance(3600)
    assert (keeper.pending(), "late" in shop.view("look")) == ([], False)
    assert [event["data"] for event in keeper.events()] == ["inits", "sold", "soon", "held again"]


def test_a_test_picks_the_caller(monday, shop):
    shop.set_secret("till", "1234")
    with pytest.raises(ShoalError, match="CONFIRM_REQUIRED"):
        shop.call("approve")
    assert shop.by("ann", "admin", passkey=True).call("approve") == ["ann", "admin", "1234"]
    keeper, once = monday.deploy(KEEPER), {"idempotency_key": "k"}
    keeper.by("ann").call("keep", secret="mine", blob=keeper.put_blob(bytes(300_000)))
    assert [keeper.by(who).view("look")["diary"] for who in ("ann", "bob")] == [
        {"today": "mine"},
        {},
    ]
    counts = [keeper.by(who).options(**once).call("count", name="n") for who in ("a", "a", "b")]
    assert counts == [1, 1, 2]


def test_a_failing_message_is_retried_by_the_clock_and_then_parked(apps):
    agent = apps.deploy(AGENT)
    agent.call("write", script=[["task", ".write", [["need", "go"], ["add", "done"]]]])
    agent.call("write", script=[["task", ".write", [["crash"]]]])
    apps.advance(130)
    (refused,) = agent.parked()
    assert (refused["error"]["appCode"], refused["attempts"]) == ("MISSING", 1)
    apps.advance(1)
    assert [message["attempts"] for message in agent.parked()] == [1, 5]
    assert "crashed on purpose" in agent.logs()[-1]
    agent.call("add", name="go")
    agent.replay(refused)
    apps.deliver()
    assert agent.view("read", name="done") == 1


def test_trails_and_read_only_chains_are_as_in_a_cluster(apps):
    a, _ = apps.deploy(AGENT, "a"), apps.deploy(AGENT, "shop.b")
    for moved_s in (5, 60, 4.9):  # as long as a request may take
        apps.advance(moved_s)
        ((context,),) = a.by("ann").call("write", script=[["call", "shop.b.look", [["context"]]]])
    trail = ["exposition", "default.a.write", "shop.b.look"]
    assert context == {"caller": "ann", "trail": trail, "readonly": True}
    with pytest.raises(ShoalError, match=r"SAFETY: 'shop\.b\.write' may change state"):
        a.view("look", script=[["call", "shop.b.write", []]])
    with pytest.raises(ShoalError, match="LOOP"):
        a.call("write", script=[["call", ".write", [["call", ".write", []]]]])
    with pytest.raises(ShoalError, match="METHOD_NOT_FOUND"):
        a.call("measured", result=[])


def test_errors_are_the_clients_and_show_the_apps_traceback(monday, shop, tmp_path):
    agent = monday.deploy(AGENT)
    with pytest.raises(AppError) as refused:
        agent.call("write", script=[["refuse", "NO"]])
    assert refused.value.code == "NO"
    with pytest.raises(ShoalError) as crashed:
        agent.call("write", script=[["crash"]])
    assert 'raise ValueError("crashed on purpose")' in crashed.value.__notes__[0]
    for args, code in [({"seat": 1}, "INVALID_ARGS"), ({"seat": "x" * 2**20}, "TOO_LARGE")]:
        with pytest.raises(ShoalError, match=code):
            shop.call("hold", **args)
    with pytest.raises(ShoalError, match="TRAP"):
        shop.call("spin")
    with pytest.raises(ShoalError, match=r"INIT_FAILED.*too early"):
        monday.deploy("shop.py", "second", {"opens": datetime(1999, 1, 1, tzinfo=UTC)})
    (tmp_path / "second.py").write_text("\nimport os.missing")
    with pytest.raises(ShoalError, match="BAD_BUNDLE") as broken:
        monday.deploy("second.py")
    assert broken.value.details == {"file": "app.py", "line": 2}
    monday.advance(1)


def test_messages_that_never_end_fail_the_test_and_all_is_put_back(tmp_path):
    (tmp_path / "app.py").write_text(
        "from shoal.sdk import App\napp = App()\n"
        "@app.transition(unchained=True)\ndef again(ctx) -> None:\n    ctx.task('.again', {})"
    )

    async def in_a_running_loop():
        with Apps(tmp_path, now=MONDAY, message_seconds=0.3) as apps:
            apps.deploy("app.py").call("again")
            with pytest.raises(TimeoutError, match="sends itself again"):
                apps.deliver()

    asyncio.run(in_a_running_loop())
    assert time.time() != MONDAY.timestamp()
    assert "shoal-testing" not in [thread.name for thread in threading.enumerate()]


def test_a_new_app_passes_its_own_tests_and_the_manuals_without_ray(tmp_path):
    def run(*words):
        command = [sys.executable, "-m", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "shoal dev tally" in run("shoal", "new", "tally").stdout
    (tmp_path / "tally" / "app.py").write_text((tmp_path / "tally" / "app.py").read_text() + "#\n")
    assert "exists" in run("shoal", "new", "tally").stderr
    assert (tmp_path / "tally" / "app.py").read_text().endswith("#\n")
    assert "can't be named" in run("shoal", "new", "My App").stderr
    assert "my_shop_2.py" in run("shoal", "new", "my.shop-2").stdout
    (tmp_path / "conftest.py").write_text(
        "import faulthandler, sys, shoal.testing\n"
        "def pytest_sessionfinish():\n"
        "    assert 'ray' not in sys.modules and not faulthandler.is_enabled()"
    )
    manual = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S)
    (tmp_path / "tally" / "test_manual.py").write_text("".join(manual))
    (tmp_path / "test_mistake.py").write_text(
        "def test_it(apps):\n    apps.deploy('tally').call('add', text=5)"
    )
    tested = run("pytest", "-p", "shoal.pytest_plugin", "-k", "not my_shop").stdout
    assert "1 failed, 4 passed, 2 deselected" in tested, tested
    assert "test_mistake.py:2: ShoalError" in tested
