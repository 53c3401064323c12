"""Holds an app to its ABI and to the limits. Nothing that a guest says is trusted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from shoal import values
from shoal.abi import Abi, Schema
from shoal.errors import Failure, ShoalError
from shoal.runs import Event, Outcome, Run, Write
from shoal.sandbox.protocol import GuestFailure, GuestOutcome, GuestRun, GuestWrite
from shoal.sandbox.schemas import Checker
from shoal.sdk.app import LANGUAGES
from shoal.sdk.context import MAX_LOG_CHARACTERS
from shoal.sdk.failures import MAX_MESSAGE_LENGTH
from shoal.sdk.keys import MAX_KEY_LENGTH
from shoal.sdk.layout import DUE

if TYPE_CHECKING:
    from shoal.settings import Settings

MAX_DERIVED_LENGTH = 256  # of a derived space's name, and of what it adds to an entity's key
MAX_APP_CODE_LENGTH = 128
MAX_LOG_LINES = 200
NO_ARGS: Schema = {"type": "object", "properties": {}, "additionalProperties": False}


@dataclass(slots=True)
class Signature:
    args: Checker
    result: Checker
    declared_view: bool = False


class Contract:
    def __init__(self, abi: Abi, settings: Settings) -> None:
        self._abi = abi
        self._settings = settings
        self._collections = {c.name: Checker(c.schema, c.name) for c in abi.collections}
        self._methods = {
            m.name: Signature(Checker(m.args, m.name), Checker(m.result, m.name), m.declared_view)
            for m in abi.methods
        }
        if len(self._methods) + len(self._collections) < len(abi.methods) + len(abi.collections):
            raise ShoalError("BAD_BUNDLE", "Two of the app's methods or collections share a name")
        if any(method.confirm for method in abi.methods):
            raise ShoalError("BAD_BUNDLE", "Methods with `confirm` aren't supported")
        if any(c.language not in (None, *LANGUAGES) for c in abi.collections):
            raise ShoalError("BAD_BUNDLE", f"A language must be one of {', '.join(LANGUAGES)}")
        self.expires = any(collection.ttl for collection in abi.collections)
        anything = Checker({}, "")
        init = NO_ARGS if abi.init is None else abi.init
        self._methods["__init"] = Signature(Checker(init, "init"), anything)
        self._methods["__expire"] = Signature(anything, anything)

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
        if not signature.args.fits(args):
            return failed("INVALID_ARGS", signature.args.complaint(args, "args"))
        if (run.method == "__init" and self._abi.init is None) or (
            run.method == "__expire" and not self.expires
        ):
            return Outcome()
        readonly = views or signature.declared_view
        return GuestRun(run.method, Raw(run.args), run.caller, run.role, readonly)

    def accept(self, run: GuestRun, claimed: GuestOutcome) -> Outcome:
        log = _bounded(claimed.log) if claimed.log else []
        if claimed.failure:
            return Outcome(failure=self.failure(claimed.failure), log=log)
        try:
            if run.readonly:
                _check_size("The result", len(claimed.result), self._settings.max_view_bytes)
                return Outcome(self._result(run, claimed), log=log)
            what = "The result with the writes and events"
            _check_size(what, _entry_bytes(claimed), self._settings.max_entry_bytes)
            writes = [self._write(write) for write in claimed.writes]
            events = [
                Event(event.kind, self._value(event.data, "The event's data"), event.audience)
                for event in claimed.events
            ]
            return Outcome(self._result(run, claimed), writes, events, None, log)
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
        return Failure(claimed.code, message, details)

    def _result(self, run: GuestRun, claimed: GuestOutcome) -> bytes:
        return self._value(claimed.result, "result", self._methods[run.method].result)

    def _write(self, write: GuestWrite) -> Write:
        space, key = write.space, write.key
        checker = self._collections.get(space)
        longest = MAX_KEY_LENGTH
        if checker is None:
            if not space.startswith("~") or len(space) > MAX_DERIVED_LENGTH:
                raise ShoalError("BAD_RESULT", f"The app has no collection {space[:100]!r}")
            if space == DUE and not (
                key[:16].isascii() and key[:16].isdigit() and key[16:17] == ":"
            ):
                raise ShoalError("BAD_RESULT", f"A key in {DUE} must begin with 16 digits and ':'")
            longest += MAX_DERIVED_LENGTH
        if len(key) > longest:
            raise ShoalError("TOO_LARGE", f"A key in {space} may have {longest} characters")
        if not write.value:
            return space, key, None
        return space, key, self._value(write.value, f"{space}[{key!r}]", checker)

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


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise ShoalError(
            "TOO_LARGE", f"{what} takes {size:,} bytes, and may take {limit:,}: do it in parts"
        )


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
