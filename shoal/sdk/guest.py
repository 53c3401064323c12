"""The guest's side of the protocol in docs/components.md."""

from collections.abc import Callable, Container
from time import monotonic
from typing import Any

from shoal.sdk import failures
from shoal.sdk.app import App
from shoal.sdk.context import Attempt, Batch, Context, current
from shoal.sdk.errors import Abandoned, Mismatch, Refusal
from shoal.sdk.host import Host, dumps, loads
from shoal.sdk.interface import Interface
from shoal.sdk.layer import Layer
from shoal.sdk.layout import Write, expire

VERSION = 1

# A batch starts no run after this long, so that its first callers aren't kept waiting.
SLICE_SECONDS = 0.02


class Guest:
    def __init__(self, app: App, ask: Callable[[str], str], files: Container[str]) -> None:
        """`files` are the author's own: errors are placed in them."""
        self._interface = Interface(app)
        self._host = Host(ask)
        self._files = files

    def describe(self) -> str:
        return dumps({"version": VERSION, "abi": self._interface.abi})

    def run(self, text: str) -> str:
        request, host, interface = loads(text), self._host, self._interface
        if not request["warm"]:
            host.forget()
        batch = Batch(
            host, Layer(host), interface.layouts, interface.sent.encode_any, request["now"]
        )
        outcomes = []
        stop_at = monotonic() + SLICE_SECONDS
        try:
            for ordinal, run in enumerate(request["runs"]):
                outcomes.append(self._outcome(Attempt(batch, ordinal, run)))
                if monotonic() > stop_at:
                    break
        finally:
            current.set(None)
        answer = dumps({"outcomes": outcomes})
        if batch.state.writes:
            host.remember(batch.state.writes, len(answer))
        return answer

    def _outcome(self, attempt: Attempt) -> dict[str, Any]:
        current.set(attempt)
        trace = ""
        try:
            outcome = self._complete(attempt)
        except Abandoned:
            return {}
        except BaseException as error:
            attempt.tables.clear()  # they may be what has used up the memory
            outcome = {"failure": failures.of_run(error, self._files)}
            trace = failures.trace(error)
        if attempt.log or trace:
            lines = attempt.log.splitlines() + ([trace.rstrip()] if trace else [])
            outcome["log"] = [failures.clean(line) for line in lines]
        return outcome

    def _complete(self, attempt: Attempt) -> dict[str, Any]:
        batch, run = attempt.batch, attempt.run
        if run["method"] == "__expire":
            return {"writes": _apply(batch, expire(batch.layouts, batch.state, batch.now))}

        method = self._interface.methods[run["method"]]
        attempt.stateless = method.stateless
        try:
            args = method.args.decode(run["args"])
        except Mismatch as mismatch:
            raise Refusal("INVALID_ARGS", str(mismatch.under("args"))) from None

        result = method.function(Context(attempt), **args)

        try:
            try:
                outcome = {"result": method.result.encode(result)}
            except Mismatch as mismatch:
                raise mismatch.under("result") from None
            if "readonly" in run:
                return outcome
            writes: list[Write] = []
            for table in attempt.tables.values():
                writes += table.writes(batch.now)
        except RecursionError:
            raise Refusal("TOO_LARGE", "A value is nested too deeply, or holds itself") from None
        if writes:
            outcome["writes"] = _apply(batch, writes)
        if attempt.events:
            outcome["events"] = attempt.events
        return outcome


def _apply(batch: Batch, writes: list[Write]) -> list[tuple[Any, ...]]:
    """Show writes to the later runs of the batch, and give them their form for the host."""
    forms: list[tuple[Any, ...]] = []
    for space, key, row in writes:
        batch.state.put(space, key, row)
        forms.append((space, key) if row is None else (space, key, row[0]))
    return forms
