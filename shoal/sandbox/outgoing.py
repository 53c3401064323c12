"""Checks the tasks and asks that a guest claims, and gives them the host's types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Raw

from shoal import values
from shoal.errors import ShoalError
from shoal.runs import Ask, CallAsk, FetchAsk, LockAsk, MayReadAsk, PasswordAsk, Task
from shoal.sandbox.protocol import (
    GuestAsk,
    GuestCall,
    GuestCheck,
    GuestFetch,
    GuestHash,
    GuestLock,
    GuestStep,
    GuestTask,
)

if TYPE_CHECKING:
    from shoal.settings import Settings

MAX_MESSAGES = 1000  # of each sort, from one attempt


def tasks(claimed: list[GuestTask], settings: Settings) -> list[Task]:
    _check_count("tasks and delays", len(claimed))
    ids = [task.id for task in claimed if task.id]
    if len(set(ids)) < len(ids):
        raise ShoalError("BAD_RESULT", "Two delays have the same id")
    if any(not t.id and (t.interval or t.overdue is not None or t.unchained) for t in claimed):
        raise ShoalError("BAD_RESULT", "A delay needs an id")
    return [
        Task(
            task.endpoint,
            _args(task.args, task.endpoint, settings),
            task.on_success,
            task.on_failure,
            task.retry,
            task.id,
            task.interval,
            task.overdue,
            task.unchained,
        )
        for task in claimed
    ]


def cancels(claimed: list[str]) -> list[str]:
    _check_count("cancels", len(claimed))
    return list(dict.fromkeys(claimed))


def asks(claimed: list[GuestAsk], steps: Sequence[GuestStep], settings: Settings) -> list[Ask]:
    _check_count("calls, fetches and locks at once", len(claimed))
    check_size("What the run awaits at once", len(values.encode(claimed)), settings.max_entry_bytes)
    if len({ask.id for ask in claimed} - {step.id for step in steps}) < len(claimed):
        raise ShoalError("BAD_RESULT", "An ask has the id of another, or of a step")
    return [_ask(ask, settings) for ask in claimed]


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise ShoalError(
            "TOO_LARGE", f"{what} takes {size:,} bytes, and may take {limit:,}: do it in parts"
        )


def _ask(ask: GuestAsk, settings: Settings) -> Ask:
    match ask:
        case GuestCall():
            return CallAsk(ask.id, ask.endpoint, _args(ask.args, ask.endpoint, settings))
        case GuestFetch():
            check_size("The body of a fetch", len(ask.body), settings.max_args_bytes)
            return FetchAsk(ask.id, ask.url, ask.method, ask.headers, ask.body, ask.timeout)
        case GuestLock():
            return LockAsk(ask.id, ask.name, ask.ttl)
        case GuestHash():
            return PasswordAsk(ask.id, ask.password, salt=ask.salt)
        case GuestCheck():
            return PasswordAsk(ask.id, ask.password, hash=ask.hash)
    return MayReadAsk(ask.id, ask.endpoint)


def _args(raw: Raw, endpoint: str, settings: Settings) -> bytes:
    check_size(f"The call to {endpoint}", len(raw), settings.max_args_bytes)
    name = f"The call to {endpoint}: args"
    args = values.parse(bytes(raw), name=name, code="BAD_RESULT", max_nesting=settings.max_nesting)
    if type(args) is not dict:
        raise ShoalError("BAD_RESULT", f"{name} must be an object")
    return values.encode(args)


def _check_count(what: str, count: int) -> None:
    if count > MAX_MESSAGES:
        raise ShoalError(
            "TOO_LARGE",
            f"The run has {count:,} {what}, and may have {MAX_MESSAGES:,}: do it in parts",
        )
