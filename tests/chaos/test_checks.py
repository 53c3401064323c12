"""Each check fails on a fault that is planted in a good history."""

import contextlib
import sqlite3

import pytest
from msgspec.structs import replace

from shoal.settings import Settings
from shoal.store import Store
from tests.chaos import checks, stores
from tests.chaos.journal import Attempt, Frame

# Each takes effect at the time and the index of its place here.
ORDER = ["a", "a>", "b", "b>", "c", "d", "c>", "d>", "e>", "e", "beat 11", "late", "f", "g"]


class History:
    """One app that sends messages to itself, and two readers."""

    def __init__(self):
        self.order = list(ORDER)
        self.attempts = {
            "a": self._call("a", send="task", to="app"),
            "b": self._call("b", send="delay", to="app", delay_s=1),
            "c": self._call("c", send="event", to="app", code="TIMEOUT", value=None),
            "d": self._call("d", send="task", to="app", code="BROKEN", value=None),
            "e": self._call("e", send="await", to="app", began=8, theirs=9),
            "late": self._call("late", began=0, ended=1, code="BROKEN", value=None),
            "f": self._call("f", once="key", code="TIMEOUT", value=None),
            "f again": self._call("f", once="key", began=20, ended=21),
            "g": self._call("g", follows="f", code="TIMEOUT", value=None, began=0),
            "never": Attempt("app", "call", 0, 1, code="TIMEOUT", tag="never", once="ticket"),
            "odd": Attempt("app", "call", 1, 2, code="ODD", value=1, tag="never", once="ticket"),
            "shut out": Attempt("app", "call", 0, 1, code="UNAVAILABLE", tag="x"),
            "strong": Attempt("app", "strong", 3.6, 3.7, value=3, index=3),
            "stale": Attempt("app", "stale", 9, 10, value=2, index=2, min_index=2),
        }
        self.ending, self.edit_frames = {}, lambda frames: None

    def _call(self, tag, **fields):
        at = ORDER.index(tag) + 1
        call = Attempt("app", "call", at - 0.5, at + 0.5, value=at, index=at, tag=tag)
        return replace(call, **fields)

    def change(self, name, **fields):
        self.attempts[name] = replace(self.attempts[name], **fields)

    def swap(self, one, other):
        first, second = self.order.index(one), self.order.index(other)
        self.order[first], self.order[second] = other, one

    def overtake(self, name, by):
        """They were one batch under keys, in which `name` came first."""
        self.change(name, once="key")
        self.change(by, once="key", follows=name)

    def rename(self, old, new):
        self.order[self.order.index(old)] = new

    def edit(self, place, **fields):
        self.edit_frames = lambda frames: frames.insert(place, replace(frames.pop(place), **fields))

    def check(self):
        frames = [
            Frame("app", reader, index=n, serial=n, tag=tag, value=n, at=n)
            for reader in (0, 1)
            for n, tag in enumerate(self.order, 1)
        ]
        self.edit_frames(frames)
        size = len(self.order)
        ending = checks.Ending(**{"count": size, "events": size, "beat_s": 10} | self.ending)
        return checks.check(lambda _: self.attempts.values(), lambda _: frames, {"app": ending})


def both(history, place, **fields):
    """Change an event as both readers got it."""

    def edit(frames):
        for at in (place, place + len(ORDER)):
            frames[at] = replace(frames[at], **fields)

    history.edit_frames = edit


def frames(edit):
    return lambda history: setattr(history, "edit_frames", edit)


PLANTED = {
    "an event skipped": (frames(lambda f: f.pop(20)), "should have had event 7"),
    "an event repeated": (frames(lambda f: f.insert(3, f[2])), "should have had event 4"),
    "a gap": (frames(lambda f: f.insert(3, Frame("app", 0))), "should have had event 4"),
    "a stream that ends short": (frames(lambda f: f.pop()), "its streams gave"),
    "a stream that goes back": (lambda h: h.edit(3, index=1), "went back"),
    "streams that differ": (lambda h: h.edit(20, tag="other"), "streams differ"),
    "a call run twice": (lambda h: h.order.append("f"), "took effect twice"),
    "a timer fired twice": (lambda h: h.order.append("b>"), "took effect twice"),
    "a lost update": (lambda h: both(h, 3, value=3), "update was lost"),
    "state that lags its events": (lambda h: h.ending.update(count=13), "counts 13 of 14"),
    "old code after an upgrade": (lambda h: both(h, 3, version=1), "old code ran"),
    "a schedule run twice": (lambda h: h.order.append("beat 15"), "twice for one due time"),
    "a schedule that stopped": (lambda h: h.rename("beat 11", "x"), "never ran"),
    "a lost task": (lambda h: h.order.remove("a>"), "message was lost"),
    "a lost timer": (lambda h: h.order.remove("b>"), "message was lost"),
    "an early timer": (lambda h: h.change("b", delay_s=2), "fired early"),
    "a message of no call": (lambda h: h.order.remove("c"), "did not commit"),
    "messages out of order": (lambda h: h.swap("c>", "d>"), "overtook"),
    "a crossed answer": (lambda h: h.change("e", theirs=8), "another's answer"),
    "a refused call that called": (lambda h: h.change("e", code="UNSENT"), "made another"),
    "an error out of place": (lambda h: h.change("shut out", code="INTERNAL"), "no fault excuses"),
    "a view that times out": (lambda h: h.change("strong", code="TIMEOUT"), "no fault excuses"),
    "a view before minIndex": (lambda h: h.change("stale", min_index=3), "ignored minIndex"),
    "a view of another index": (lambda h: h.change("stale", index=3), "count at this index"),
    "a view of the future": (lambda h: h.change("stale", began=0, ended=0.1), "out of order"),
    "an old strong view": (lambda h: h.change("strong", value=2, index=2), "out of order"),
    "an old refusal": (
        lambda h: h.change("shut out", code="ODD", value=1, began=5, ended=6),
        "out of order",
    ),
    "two answers": (lambda h: h.change("f", code="OK", value=1, index=1), "different answers"),
    "a batch out of order": (lambda h: h.change("late", follows="f"), "batch ran out of order"),
    "an awaiting call overtaken": (lambda h: h.overtake("e", by="d"), "batch ran out of order"),
    "an untruthful error": (lambda h: h.change("late", code="UNAVAILABLE"), "refused call took"),
    "a try after a refusal": (lambda h: h.rename("late", "never"), "refused call took"),
    "a lost write": (
        lambda h: h.attempts.update(z=replace(h.attempts["f again"], tag="z")),
        "lost",
    ),
    "an effect of nothing": (lambda h: h.order.append("ghost"), "has no call"),
}


def test_a_good_history_passes_and_is_counted():
    counts = History().check()
    assert (counts["calls"], counts["messages by task"], counts["scheduled runs"]) == (10, 2, 1)


def test_an_awaiting_call_that_failed_may_be_overtaken_before_its_retry():
    history = History()
    history.overtake("e", by="d")
    failure = replace(history.attempts["e"], code="CALL_FAILED", value=None, began=5, ended=6)
    history.attempts = {"e at first": failure, **history.attempts}
    assert history.check()["calls"] == 10


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_is_found(fault):
    plant, words = PLANTED[fault]
    plant(history := History())
    with pytest.raises(AssertionError, match=words):
        history.check()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("INSERT INTO state VALUES ('counts', 'n', '1')", "differ in state"),
        ("INSERT INTO ring VALUES (1, '')", "differ in ring"),
        ("INSERT INTO keyed VALUES (1, '', '', '', 0, '')", "differ in keyed"),
        ("INSERT INTO tickets VALUES ('', 1, '')", "differ in tickets"),
        ("INSERT INTO outbox VALUES (1, '', NULL, '', '')", "parked message"),
    ],
)
def test_a_store_with_a_stray_row_is_found(change, words, tmp_path):
    for name in "ab":
        Store(tmp_path / name, Settings()).close()
    good, bad = (tmp_path / name / "store.db" for name in "ab")
    stores.compare(good, bad)
    with contextlib.closing(sqlite3.connect(bad)) as db, db:
        db.execute(change)
    with pytest.raises(AssertionError, match=words):
        stores.ending(bad, beat_s=0)
        stores.compare(good, bad)
