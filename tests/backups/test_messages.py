"""What a restored app sends and hears."""

import time

import pytest

from shoal import values
from shoal.backups import Letter, Letters, Rows
from tests.backups.files import new_name, parts_of, restore, restored, taken, with_parts
from tests.harness import App, error_of, eventually, ok

LISTENER = """
from shoal.sdk import App, Context
app = App()
heard = app.collection("heard", str)

@app.transition(on="speaker.counted")
def hear(ctx: Context, event: str) -> None:
    heard[f"{len(heard):03}"] = event

@app.observation
def look(ctx: Context) -> list[str]:
    return list(heard.values())
"""
CLOCK = """
from shoal.sdk import App, Context
app = App()
ticks = app.collection("ticks", int)

@app.transition(every=3600)
def tick(ctx: Context) -> None:
    ticks[str(len(ticks))] = 0

@app.observation
def look(ctx: Context) -> int:
    return len(ticks)
"""


def letter(endpoint, caller=None, trail=("exposition",), due=0, is_event=False, **args):
    return Letter(endpoint, values.encode(args), due, list(trail), caller, is_event=is_event)


def sending(backup, *letters):
    return with_parts(backup, Letters(list(letters)))


def heard(app, name):
    return eventually(lambda: app.view("look")["heard"].get(name))


def parked(app):
    return ok(app.get("/parked"))["parked"]


@pytest.fixture(scope="module")
def bank(light):
    with light.deploy("keeper.py", "bank", replicas=1) as app:
        yield app


def test_delayed_and_parked_messages_follow_the_app_to_its_new_name(light):
    with light.deploy("keeper.py", replicas=1) as app:
        app.call("later", endpoint=".picky", args={}, interval=0)
        (before,) = eventually(lambda: parked(app))
        delay = app.call("later", endpoint=".count", args={"name": "never"}, interval=3600)
        backup = taken(app)
        with restored(light, backup) as copy:
            (after,) = parked(copy)
            assert after["endpoint"] == f"{copy.name}.picky"
            assert after["trail"] == [hop.replace(app.name, copy.name) for hop in before["trail"]]
            assert (after["error"], after["caller"]) == (before["error"], light.account)
            copy.call("count", name="ready")
            ok(copy.post(f"/parked/{after['id']}/replay"))
            eventually(lambda: copy.view("look")["counts"].get("picky"))
            assert parked(app) == [before]

            def waiting(backup):
                letters = [part for part in parts_of(backup) if isinstance(part, Letters)]
                return [(m.name, m.due) for part in letters for m in part.messages if m.due]

            assert waiting(taken(copy)) == waiting(backup) != []
            copy.call("cancel", id=delay)
            assert waiting(taken(copy)) == []


def test_pending_messages_are_delivered_in_order_and_only_from_a_whole_backup(light, small, bank):
    broken = sending(small, letter("bank.count", name="broken"))
    name = new_name()

    def slowly():
        yield with_parts(broken, Rows("counts", []), Rows("counts", []))[:-1]
        eventually(is_posted)

    def is_posted():
        replicas = [wire.actor for wire in list(light.box.replicas.values())]
        return any(light.box.run(r.status()).get("outbox") for r in replicas if r._app == name)

    assert error_of(restore(light, slowly(), name=name)) == (400, "BAD_BACKUP")
    callers = [None, light.account] * 3
    letters = [letter("bank.hear", caller, name="order") for caller in callers]
    with restored(light, sending(small, *letters)):
        eventually(lambda: len(heard(bank, "order")) == len(callers))
    assert [each["caller"] for each in heard(bank, "order")] == callers
    assert "broken" not in bank.view("look")["counts"]


def test_pending_messages_can_be_parked(light, small, bank):
    backup = sending(small, letter("bank.hear", name="held"), letter("small.hear", name="own"))
    record = ok(restore(light, backup, name=new_name(), park="true"))
    with App(light, record["name"]) as app:
        assert record["warnings"] == ["Messages that were parked, for you to replay: 2"]
        assert "held" not in bank.view("look")["heard"] and "own" not in app.view("look")["heard"]
        for held in parked(app):
            assert held["code"] == "RESTORED"
            ok(app.post(f"/parked/{held['id']}/replay"))
        assert heard(bank, "held") and heard(app, "own")


def test_a_backup_cant_speak_for_another_account_or_app(light, small, bank):
    trail = ["exposition", "default.tills.pay", "~default.tills.paid", "default.small.later"]
    backup = sending(
        small,
        letter("bank.hear", "alice", trail, name="direct"),
        letter("small.hear", "alice", trail, name="relayed", onward="bank.hear"),
    )
    with restored(light, backup) as app:
        own = ["exposition", f"default.{app.name}.later"]
        assert heard(bank, "direct") == [{"caller": None, "trail": [*own, "default.bank.hear"]}]
        assert heard(app, "relayed")[0]["caller"] == "alice"
        assert heard(bank, "relayed")[0]["caller"] is None


def test_subscriptions_are_made_anew_in_both_directions(light):
    with light.deploy("keeper.py", "speaker", replicas=1) as speaker:
        with light.deploy(LISTENER, "listener", replicas=1) as listener:
            backup = taken(listener)
        with restored(light, backup, name="listener") as listener:
            speaker.call("count", name="first")
            eventually(lambda: listener.view("look") == ["first"])
            backup = sending(taken(speaker), letter("listener.hear", is_event=True, event="old"))

            with restored(light, backup) as copy:
                copy.call("count", name="not the speaker's")
                assert [message["code"] for message in parked(copy)] == ["RESTORED"]

            ok(light.request("DELETE", speaker.path))
            restored(light, backup, name="speaker").call("count", name="second")
            eventually(lambda: listener.view("look") == ["first", "old", "second"])


def test_a_schedule_keeps_its_grid_and_makes_up_one_missed_run(light):
    with light.deploy(CLOCK, replicas=1) as app:
        began = b"%d" % (time.time() - 10.5 * 3600)
        backup = with_parts(taken(app), Rows("!schedules", [("", began)]))
    with restored(light, backup) as app:
        eventually(lambda: app.view("look") == 1)
        rows = next(p.rows for p in parts_of(taken(app)) if getattr(p, "space", "") == "!schedules")
        assert float(dict(rows)[""]) == float(began)
