"""The guest's side of the protocol in docs/components.md."""

from collections.abc import Callable, Container
from time import monotonic
from typing import Any

from shoal.sdk import changes, failures
from shoal.sdk.app import App
from shoal.sdk.attempt import DECLARED_VIEWS, Attempt, Batch, current
from shoal.sdk.changes import Change
from shoal.sdk.context import Context
from shoal.sdk.errors import Abandoned, Mismatch, Refusal
from shoal.sdk.host import Host, dumps, loads
from shoal.sdk.interface import Interface, Method
from shoal.sdk.layer import Layer
from shoal.sdk.layout import Write, expire
from shoal.sdk.migrations import Rewrite
from shoal.sdk.replay import Replay
from shoal.sdk.web import Response

VERSION = 1

# A batch starts no run after this long, so that its first callers aren't kept waiting.
SLICE_SECONDS = 0.02

Outcome = dict[str, Any]


class Guest:
    def __init__(
        self,
        app: App,
        ask: Callable[[str], str],
        files: Container[str],
        reseed: Callable[[], None] = lambda: None,
    ) -> None:
        """`files` are the author's own: errors are placed in them.

        `reseed` seeds `random` anew, from the bytes of the attempt in progress.
        """
        self._app = app
        self._interface = Interface(app)
        self._narrowers = list(app.narrowers.values())
        self._host = Host(ask)
        self._files = files
        self._reseed = reseed

    def describe(self) -> str:
        return dumps({"version": VERSION, "abi": self._interface.abi})

    def run(self, text: str) -> str:
        request, host, interface = loads(text), self._host, self._interface
        if not request["warm"]:
            host.forget()
        encode_any, own_name = interface.sent.encode_any, self._app.own_name
        batch = Batch(host, Layer(host), interface.layouts, encode_any, own_name, request["now"])
        outcomes = []
        stop_at = monotonic() + SLICE_SECONDS
        try:
            for ordinal, run in enumerate(request["runs"]):
                outcomes.append(self._outcome(attempt := Attempt(batch, ordinal, run)))
                # The host shows these changes to later runs only in the next request.
                if monotonic() > stop_at or attempt.changed_blobs or attempt.revokes:
                    break
        finally:
            current.set(None)
        answer = dumps({"outcomes": outcomes})
        if batch.state.writes:
            host.remember(batch.state.writes, len(answer))
        return answer

    def _outcome(self, attempt: Attempt) -> Outcome:
        current.set(attempt)
        trace = ""
        try:
            outcome = self._complete(attempt)
        except Abandoned:
            outcome = {}
        except BaseException as error:
            attempt.tables.clear()  # they may be what has used up the memory
            outcome = {"failure": failures.of_run(error, self._files)}
            trace = failures.trace(error)
        if attempt.log or trace:
            lines = attempt.log.splitlines() + ([trace.rstrip()] if trace else [])
            outcome["log"] = [failures.clean(line) for line in lines]
        if attempt.read_clock and "readonly" in attempt.run:
            outcome["timed"] = True
        if attempt.replay:
            return self._end_replay(attempt, attempt.replay, outcome)
        return outcome

    def _complete(self, attempt: Attempt) -> Outcome:
        batch, run = attempt.batch, attempt.run
        if "replay" in run:
            self._begin_replay(attempt, run["replay"])
        if run["method"] == "__expire":
            return self._expire(attempt)
        if run["method"] == "__migrate":
            return self._migrate(attempt)

        method = self._interface.methods[run["method"]]
        if method.plain:
            try:
                args = method.args.decode(run["args"])
            except Mismatch as mismatch:
                raise _invalid(mismatch) from None
            attempt.kind = method.kind
            result = method.function(Context(attempt), **args)
        else:
            if (args := _admit(attempt, method)) is None:
                return {"skipped": True}
            if run.get("delivery") == "test":
                return {}
            result = _call(attempt, method, args)

        try:
            try:
                outcome = {"result": method.result.encode(result)}
            except Mismatch as mismatch:
                raise mismatch.under("result") from None
            if type(result) is Response:
                outcome["response"] = True
            if "readonly" in run and method.kind != "effect":  # whose writes are errors even then
                if attempt.outbox and method.kind in DECLARED_VIEWS:
                    outcome["tasks"] = attempt.outbox.tasks
                return outcome
            writes: list[Write] = []
            for table in attempt.tables.values():
                writes += table.writes(batch.now)
        except RecursionError:
            raise Refusal("TOO_LARGE", "A value is nested too deeply, or holds itself") from None
        if attempt.replay and not attempt.replay.counts:
            raise Abandoned
        if writes:
            if self._narrowers and attempt.kind == "transition":
                outcome["narrowed"] = self._narrowed(attempt, writes)
            outcome["writes"] = _apply(batch, writes)
        if attempt.events:
            outcome["events"] = attempt.events
        if attempt.revokes:
            outcome["revokes"] = attempt.revokes
        if attempt.outbox:
            outcome.update(tasks=attempt.outbox.tasks, cancels=attempt.outbox.cancels)
        return outcome

    def _begin_replay(self, attempt: Attempt, given: dict[str, Any]) -> None:
        attempt.replay = Replay(given.get("steps", ()))
        attempt.pinned_now, attempt.seed = given.get("now"), given.get("seed")
        if attempt.seed is not None:
            self._reseed()

    def _end_replay(self, attempt: Attempt, replay: Replay, outcome: Outcome) -> Outcome:
        if asks := replay.asks:
            outcome = {"asks": asks}
        if replay.strayed:
            outcome["strayed"] = True
        # The app's `finally` blocks are still to run, and the outcome must share nothing with them.
        attempt.events, attempt.outbox = [], None
        replay.close()
        if attempt.seed is not None:
            attempt.seed = None
            self._reseed()
        return outcome

    def _expire(self, attempt: Attempt) -> Outcome:
        batch = attempt.batch
        writes = expire(batch.layouts, batch.state, batch.now)
        narrowed = self._narrowed(attempt, writes, must_commit=True)
        return {"narrowed": narrowed, "writes": _apply(batch, writes)}

    def _migrate(self, attempt: Attempt) -> Outcome:
        name = attempt.run["args"]["collection"]
        schema = next(c["schema"] for c in self._interface.abi["collections"] if c["name"] == name)
        done, writes = Rewrite(attempt, self._app.migrations.get(name), schema, self._files).run()
        return {"result": {"migrated": done}, "writes": _apply(attempt.batch, writes)}

    def _narrowed(
        self, attempt: Attempt, writes: list[Write], must_commit: bool = False
    ) -> list[tuple[str, str, str]]:
        """The narrower events of writes that aren't applied yet."""
        attempt.kind, attempt.tables = "condition", {}
        state, copy = attempt.batch.state, attempt.batch.encode_any
        found = []
        for narrower in self._narrowers:
            for space, key, after in writes:
                if space.startswith("~"):
                    continue
                before = state.get(space, key)
                if not narrower.covers(before, after):
                    continue
                change = Change(space, key, before and copy(before[0]), after and copy(after[0]))
                try:
                    if narrower.when(change):
                        found.append((narrower.name, space, key))
                except Exception as error:
                    if not must_commit:
                        raise
                    attempt.print(failures.trace(error))
        return found


def _admit(attempt: Attempt, method: Method) -> Any:
    """A method's arguments, or None for an event that fails its condition."""
    given, receiver = attempt.run["args"], method.receiver
    try:
        args = method.args.decode({} if receiver and not receiver.takes_event else given)
    except Mismatch as mismatch:
        raise _invalid(mismatch) from None
    if receiver is None:
        return args
    event = args.get("event") if receiver.typed else changes.untyped(given.get("event"))
    if receiver.when and "delivery" in attempt.run:
        attempt.kind = "condition"
        if not receiver.when(event):
            return None
    return {"event": event} if "event" in args else {}


def _call(attempt: Attempt, method: Method, args: dict[str, Any]) -> Any:
    attempt.kind, attempt.awaits = method.kind, method.awaits
    if not method.awaits:
        return method.function(Context(attempt), **args)
    attempt.replay = attempt.replay or Replay(())
    return attempt.replay.drive(method.function(Context(attempt), **args))


def _invalid(mismatch: Mismatch) -> Refusal:
    return Refusal("INVALID_ARGS", str(mismatch.under("args")))


def _apply(batch: Batch, writes: list[Write]) -> list[tuple[Any, ...]]:
    """Show writes to the later runs of the batch, and give them their form for the host."""
    forms: list[tuple[Any, ...]] = []
    for space, key, row in writes:
        batch.state.put(space, key, row)
        forms.append((space, key) if row is None else (space, key, row[0]))
    return forms
