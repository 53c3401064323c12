"""Holds an app to its ABI and to the limits. Nothing that a guest says is trusted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from shoal import values
from shoal.abi import Abi, Method, Schema
from shoal.errors import Failure, ShoalError
from shoal.runs import Event, Outcome, Run, Write
from shoal.sandbox import outgoing, privacy, wiring
from shoal.sandbox.outgoing import check_size
from shoal.sandbox.protocol import (
    GuestFailure,
    GuestMayRead,
    GuestOutcome,
    GuestReplay,
    GuestRun,
    GuestStep,
    GuestWrite,
)
from shoal.sandbox.schemas import Checker
from shoal.sdk.app import LANGUAGES
from shoal.sdk.attempt import MAX_LOG_CHARACTERS
from shoal.sdk.failures import MAX_MESSAGE_LENGTH
from shoal.sdk.keys import MAX_KEY_LENGTH
from shoal.sdk.layout import DUE, STORAGE, split_private

if TYPE_CHECKING:
    from shoal.settings import Settings

MAX_DERIVED_LENGTH = 256  # of a derived space's name, and of what it adds to an entity's key
MAX_APP_CODE_LENGTH = 128
MAX_LOG_LINES = 200
MAX_HOPS = 1000
MAX_HOP_LENGTH = 300
NO_ARGS: Schema = {"type": "object", "properties": {}, "additionalProperties": False}
STRAYED = (
    "The app's state changed while the run waited, and it no longer makes a call that it has "
    "already made. Decide on calls that write from the arguments, or send them with ctx.task"
)


@dataclass(slots=True)
class Signature:
    args: Checker
    result: Checker
    kind: str = "transition"
    declared_view: bool = False
    awaits: bool = False
    ignores_event: bool = False  # a receiver without the parameter

    @classmethod
    def of(cls, method: Method) -> Signature:
        args, result = Checker(method.args, method.name), Checker(method.result, method.name)
        ignores_event = method.on is not None and "event" not in method.args.get("properties", {})
        return cls(args, result, method.kind, method.declared_view, method.awaits, ignores_event)


class Contract:
    def __init__(self, abi: Abi, settings: Settings) -> None:
        self._abi = abi
        self._settings = settings
        self._collections = {c.name: Checker(c.schema, c.name) for c in abi.collections}
        self._methods = {method.name: Signature.of(method) for method in abi.methods}
        self._narrowers = {event.name for event in abi.events}
        if len(self._methods) + len(self._collections) < len(abi.methods) + len(abi.collections):
            raise ShoalError("BAD_BUNDLE", "Two of the app's methods or collections share a name")
        if any(c.language not in (None, *LANGUAGES) for c in abi.collections):
            raise ShoalError("BAD_BUNDLE", f"A language must be one of {', '.join(LANGUAGES)}")
        wiring.check(abi)
        self.private = {collection.name for collection in abi.collections if collection.private}
        self.expires = any(collection.ttl for collection in abi.collections)
        anything = Checker({}, "")
        init = NO_ARGS if abi.init is None else abi.init
        self._methods["__init"] = Signature(Checker(init, "init"), anything)
        self._methods["__expire"] = self._methods["__migrate"] = Signature(anything, anything)

    def admit(self, run: Run, views: bool) -> GuestRun | Outcome:
        """The run as the guest gets it, or its outcome if the guest isn't needed."""
        signature = self._methods.get(run.method)
        if signature is None:
            known = ", ".join(method.name for method in self._abi.methods if method.public)
            message = f"The app has no method {run.method[:100]!r}. It has: {known or 'none'}"
            return failed("METHOD_NOT_FOUND", message)
        args = values.decode(run.args)
        if type(args) is not dict:
            return failed("INVALID_ARGS", "args must be an object")
        if signature.ignores_event:
            args.pop("event", None)
        if not signature.args.fits(args):
            return failed("INVALID_ARGS", signature.args.complaint(args, "args"))
        if (run.method == "__init" and self._abi.init is None) or (
            run.method == "__expire" and not self.expires
        ):
            return Outcome()
        readonly = views or signature.declared_view
        admitted = GuestRun(run.method, Raw(run.args), run.caller, run.role, readonly, run.delivery)
        if self.private and run.caller is not None:
            admitted.private = privacy.prefix(run.caller)
        elif run.method == "__migrate":
            admitted.private = args["private"] or None
        if run.steps or run.seed is not None or run.now is not None:
            steps = [
                GuestStep(s.id, Raw(s.result), s.failure.as_json() if s.failure else None, s.wrote)
                for s in run.steps
            ]
            admitted.replay = GuestReplay(run.now, run.seed, steps)
        return admitted

    def accept(self, run: GuestRun, claimed: GuestOutcome) -> Outcome:
        signature = self._methods[run.method]
        log = _bounded(claimed.log) if claimed.log else []
        try:
            if claimed.asks:
                return self._abandoned(run, signature, claimed)
            if claimed.strayed and not (claimed.failure and claimed.failure.code == "TRAP"):
                return Outcome(failure=Failure("CONFLICT", STRAYED), log=log)
            if claimed.failure:
                return Outcome(failure=self.failure(claimed.failure), log=log)
            if run.delivery == "test":
                return Outcome(values.encode(not claimed.skipped), log=log)
            if claimed.skipped and run.delivery:
                return Outcome(log=log)
            if run.readonly:
                return self._viewed(signature, claimed, log)
            if self.private:
                for write in claimed.writes:
                    privacy.check_write(write, run)
            return self._changed(signature, claimed, log)
        except ShoalError as error:
            code = "TOO_LARGE" if error.code == "TOO_LARGE" else "BAD_RESULT"
            return Outcome(failure=Failure(code, error.message[:MAX_MESSAGE_LENGTH]), log=log)

    def failure(self, claimed: GuestFailure) -> Failure:
        message = claimed.message[:MAX_MESSAGE_LENGTH]
        details: dict[str, Any] = {}
        if claimed.code == "TRAP":
            message += f": it may use {self._settings.run_memory_bytes >> 20} MiB"
        if claimed.code == "APP_ERROR" and claimed.app_code is not None:
            details["appCode"] = claimed.app_code[:MAX_APP_CODE_LENGTH]
            if claimed.status:
                details["status"] = claimed.status
        if claimed.code in ("LOOP", "SAFETY"):
            details["trail"] = [hop[:MAX_HOP_LENGTH] for hop in claimed.trail[-MAX_HOPS:]]
        return Failure(claimed.code, message, details)

    def _abandoned(self, run: GuestRun, signature: Signature, claimed: GuestOutcome) -> Outcome:
        for ask in claimed.asks:
            allowed = signature.declared_view if type(ask) is GuestMayRead else signature.awaits
            if not allowed or run.delivery == "test":
                raise ShoalError("BAD_RESULT", f"{run.method} isn't declared to make such an ask")
        asks = outgoing.asks(claimed.asks, run.replay.steps if run.replay else (), self._settings)
        return Outcome(asks=asks, strayed=claimed.strayed)

    def _viewed(self, signature: Signature, claimed: GuestOutcome, log: list[str]) -> Outcome:
        settings = self._settings
        check_size("The result", len(claimed.result), settings.max_view_bytes)
        outcome = Outcome(self._value(claimed.result, "result", signature.result), log=log)
        if claimed.tasks and signature.declared_view:
            size = len(values.encode(claimed.tasks))
            check_size("The list of tasks", size, settings.max_entry_bytes)
            outcome.tasks = outgoing.tasks(claimed.tasks, settings)
            if any(task.id for task in outcome.tasks):
                raise ShoalError("BAD_RESULT", "A view can't make a delay")
        return outcome

    def _changed(self, signature: Signature, claimed: GuestOutcome, log: list[str]) -> Outcome:
        settings, kind = self._settings, signature.kind
        size = _entry_bytes(claimed)
        if more := claimed.tasks or claimed.cancels or claimed.narrowed:
            size += len(values.encode((claimed.tasks, claimed.cancels, claimed.narrowed)))
        check_size("The result with the writes, events and tasks", size, settings.max_entry_bytes)
        if kind == "effect" and (claimed.writes or claimed.revokes):
            raise ShoalError("BAD_RESULT", "An effect can't write")
        writes = [self._write(write, kind) for write in claimed.writes]
        events = [
            Event(event.kind, self._value(event.data, "The event's data"), event.audience)
            for event in claimed.events
        ]
        result = self._value(claimed.result, "result", signature.result)
        outcome = Outcome(result, writes, events, None, log)
        if more:
            outcome.tasks = outgoing.tasks(claimed.tasks, settings)
            outcome.cancels = outgoing.cancels(claimed.cancels)
            outcome.narrowed = self._narrowed(claimed.narrowed, writes, kind)
        return outcome

    def _narrowed(
        self, claimed: list[tuple[str, str, str]], writes: list[Write], kind: str
    ) -> list[tuple[str, str, str]]:
        changed = {(space, key) for space, key, _ in writes if space in self._collections}
        for name, space, key in claimed:
            if kind != "transition" or name not in self._narrowers or (space, key) not in changed:
                raise ShoalError(
                    "BAD_RESULT", "A narrower event must be declared, and of a transition's change"
                )
        return list(dict.fromkeys(claimed))

    def _write(self, write: GuestWrite, kind: str) -> Write:
        space, key = write.space, write.key
        name = space
        if self.private:
            prefix, name = split_private(space)
            if name in self._collections and bool(prefix) != (name in self.private):
                problem = f"{name} lies under a caller's prefix if it is private, and only then"
                raise ShoalError("BAD_RESULT", problem)
        checker = self._collections.get(name)
        longest = MAX_KEY_LENGTH
        if checker is None:
            if not space.startswith("~") or len(space) > MAX_DERIVED_LENGTH:
                raise ShoalError("BAD_RESULT", f"The app has no collection {space[:100]!r}")
            if space == STORAGE and kind != "unmanaged":
                raise ShoalError("BAD_RESULT", f"Only an unmanaged method may write {STORAGE}")
            if space == DUE and not (
                key[:16].isascii() and key[:16].isdigit() and key[16:17] == ":"
            ):
                raise ShoalError("BAD_RESULT", f"A key in {DUE} must begin with 16 digits and ':'")
            longest += MAX_DERIVED_LENGTH
        if len(key) > longest:
            raise ShoalError("TOO_LARGE", f"A key in {name} may have {longest} characters")
        if not write.value:
            return space, key, None
        return space, key, self._value(write.value, f"{name}[{key!r}]", checker)

    def _value(self, raw: Raw, name: str, checker: Checker | None = None) -> bytes:
        nesting = self._settings.max_nesting
        value = values.parse(bytes(raw), name=name, code="BAD_RESULT", max_nesting=nesting)
        if checker is not None and not checker.fits(value):
            raise ShoalError("BAD_RESULT", checker.complaint(value, name))
        # Written anew, so that it is the value that was checked: on one line, no key twice.
        return values.encode(value)


def failed(code: str, message: str) -> Outcome:
    return Outcome(failure=Failure(code, message))


def _entry_bytes(claimed: GuestOutcome) -> int:
    size = len(claimed.result)
    for write in claimed.writes:
        size += len(write.space) + len(write.key.encode()) + len(write.value)
    for event in claimed.events:
        size += len(values.encode(event))
    return size


def _bounded(log: list[str]) -> list[str]:
    if len(log) > MAX_LOG_LINES:
        log = [*log[: MAX_LOG_LINES - 2], "[log cut here]", log[-1]]  # a traceback comes last
    room = 2 * MAX_LOG_CHARACTERS
    kept = []
    for line in log:
        if room > 0:
            kept.append(line[:room])
            room -= len(line)
    return kept
