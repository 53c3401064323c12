"""What must be true of a finished run. Nothing here takes longer than sorting the history.

Each app's event stream proposes the order of its effects, and all else must agree with that.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise, takewhile

from tests.chaos.journal import OPEN
from tests.faults import history
from tests.faults.history import Operation

REFUSALS = ("UNSENT", "UNAVAILABLE", "OVERLOADED")
EXPECTED = {
    "call": {"OK", "ODD", "CALL_FAILED", *OPEN, *REFUSALS},
    "strong": {"OK", "BROKEN", "NOT_CAUGHT_UP", *REFUSALS},
    "stale": {"OK", "BROKEN", "NOT_CAUGHT_UP", *REFUSALS},
}
BEAT = "beat "
ROUNDING_S = 1e-6  # `ctx.now` has whole microseconds, and a due time has not


@dataclass
class Ending:
    """What an app's store held when all was over."""

    count: int
    events: int
    began: float = 0  # from when its schedule counts
    beat_s: float = 0


def check(attempts, frames, endings):
    """`attempts(app)` and `frames(app)` give an app's records. Returns counts of what it saw."""
    counts = Counter()
    effects = {app: _stream(app, frames(app), end, counts) for app, end in endings.items()}
    arrivals = {app: _beats(app, effects[app], end, counts) for app, end in endings.items()}
    for app in endings:
        _messages(app, _calls(attempts(app)), effects, arrivals, counts)
    for app in endings:
        own = list(attempts(app))
        calls = _calls(own)
        _answers(own, effects[app], counts)
        _retries(calls, effects[app])
        operations = [*arrivals[app], *map(_operation, calls.values()), *_reads(own)]
        try:
            history.check(operations, list(effects[app]))
        except AssertionError as error:
            raise AssertionError(f"{app} is not linearizable: {error}") from None
        counts["calls"] += len(calls)
    return counts


def _stream(app, frames, ending, counts):
    """Every reader got every event, once and in order. Returns those that count, by tag."""
    events, reached = [], Counter()
    for frame in frames:
        reached[frame.reader] += 1
        serial = reached[frame.reader]
        assert frame.serial == serial, f"a stream should have had event {serial} here: {frame}"
        if serial > len(events):
            assert not events or _place(events[-1]) < _place(frame), f"a stream went back: {frame}"
            events.append(frame)
        first = events[serial - 1]
        same = (_place(first), first.tag, first.value) == (_place(frame), frame.tag, frame.value)
        assert same, f"two streams differ: {first} and {frame}"
    assert {*reached.values()} == {ending.events}, (
        f"{app} has {ending.events} events, and its streams gave {dict(reached)}"
    )
    counts["events read from streams"] += reached.total()
    effects = {}
    for frame in (event for event in events if event.value is not None):
        assert frame.tag not in effects, f"it took effect twice: {effects[frame.tag]} and {frame}"
        effects[frame.tag] = frame
        assert frame.value == len(effects), f"an update was lost before {frame}"
    assert len(effects) == ending.count, f"{app} counts {ending.count} of {len(effects)} effects"
    for before, after in pairwise(effects.values()):
        assert before.version <= after.version, f"old code ran after an upgrade: {after}"
    return effects


def _place(frame):
    return frame.index, frame.seq


def _beats(app, effects, ending, counts):
    """A schedule runs at most once for each due time. Those that it missed are merged."""
    beats = [frame for tag, frame in effects.items() if tag.startswith(BEAT)]
    assert beats or not ending.beat_s, f"the schedule of {app} never ran"
    last = 0
    for frame in beats:
        number = (frame.at + ROUNDING_S - ending.began) // ending.beat_s
        assert number > last, f"a schedule ran early, or twice for one due time: {frame}"
        last = number
    counts["scheduled runs"] += len(beats)
    return [Operation("open", -math.inf, math.inf, frame.tag) for frame in beats]


def _calls(attempts):
    """The tries at each call, by tag."""
    calls = defaultdict(list)
    for attempt in attempts:
        if attempt.kind == "call":
            calls[attempt.tag].append(attempt)
    return calls


def _messages(app, calls, effects, arrivals, counts):
    """A message takes effect if and only if its call did. Adds each to its callee's `arrivals`."""
    lanes = defaultdict(list)
    for tag, tries in calls.items():
        if not (call := tries[0]).send:
            continue
        sent, got = effects[app].get(tag), effects[call.to].get(f"{tag}>")
        assert got or not sent, f"a message was lost: {call}"
        arrival = Operation("open", call.began, math.inf, f"{tag}>")
        if call.send == "await":  # what it committed stays, whatever becomes of its caller
            if answered := [t for t in tries if t.code == "OK"]:
                assert {t.theirs for t in answered} == {got and got.value}, (
                    f"an awaited call had another's answer: {answered}, {got}"
                )
                arrival = Operation("write", call.began, answered[0].ended, got.tag, got.value)
            elif all(t.code in REFUSALS for t in tries):
                assert not got, f"a call that did not run made another: {call}, {got}"
        elif got:
            assert sent, f"a message left a call that did not commit: {call}, {got}"
            if call.send == "delay":
                assert got.at >= sent.at + call.delay_s - 0.001, f"a timer fired early: {got}"
            else:
                lanes[call.to].append((sent.value, got.value, tag))
        arrivals[call.to].append(arrival)
        counts[f"messages by {call.send}"] += bool(got)
    for to, lane in lanes.items():
        for (_, earlier, first), (_, later, second) in pairwise(sorted(lane)):
            assert earlier < later, f"the message of {second} overtook {first}, {app} to {to}"


def _answers(attempts, effects, counts):
    """An answer tells the count at the index that it names."""
    indexes = [frame.index for frame in effects.values()]
    for attempt in attempts:
        assert attempt.code in EXPECTED[attempt.kind], f"no fault excuses this error: {attempt}"
        if attempt.code == "OK":
            assert attempt.index >= attempt.min_index, f"a view ignored minIndex: {attempt}"
            held = bisect_right(indexes, attempt.index)
            assert attempt.value == held, f"the count at this index was {held}: {attempt}"
        if attempt.kind != "call":
            counts[f"{attempt.kind} views"] += 1
        counts["tries left open"] += attempt.kind == "call" and attempt.code in OPEN
        counts["tries refused"] += attempt.code in REFUSALS


def _retries(calls, effects):
    """All tries at a call get one answer, and a batch takes effect in order."""
    for tag, tries in calls.items():
        final = [t for t in tries if t.code == "OK"] + _final_refusals(tries)
        told = {(t.code, t.value, t.index) for t in final}
        assert len(told) <= 1, f"tries at one call got different answers: {tries}"
        if tag in effects and (before := effects.get(tries[0].follows)):
            in_order = before.value < effects[tag].value or _may_have_failed(calls[before.tag])
            assert in_order, f"a batch ran out of order: {tries}"


def _may_have_failed(tries):
    """A call whose callee is out of reach fails, and under a key a later try then runs it anew."""
    failed = takewhile(lambda t: t.code != "OK", tries[:-1])
    awaits = (tries[0].once, tries[0].send) == ("key", "await")
    return awaits and any(t.code in ("CALL_FAILED", *OPEN) for t in failed)


def _final_refusals(tries):
    """The app's refusal of a resend settles a ticket. Under a key, the call may be tried again."""
    return [t for t in tries[1:] if t.once == "ticket" and t.code == "ODD"]


def _operation(tries):
    """A call takes effect after the start of a try that could have caused it."""
    first, last = tries[0], tries[-1]
    live = [t for t in tries if t.code in ("OK", *OPEN)]
    if answered := next((t for t in tries if t.code == "OK"), None):
        return Operation("write", live[0].began, answered.ended, first.tag, answered.value)
    if live and not _final_refusals(tries):
        return Operation("open", live[0].began, last.ended, first.tag)
    return Operation("refused", first.began, last.ended, first.tag)


def _reads(attempts):
    """A refusal by the app tells a count too. A stale view may be old, but not from the future."""
    first_try = {}
    for attempt in attempts:
        began = first_try.setdefault(attempt.tag, attempt.began) if attempt.tag else attempt.began
        if attempt.code == "ODD" or (attempt.code == "OK" and attempt.kind != "call"):
            began = -math.inf if attempt.kind == "stale" else began
            yield Operation("read", began, attempt.ended, value=attempt.value)
