"""What a run sends to other methods, checked as the app hands it over."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from shoal.sdk.errors import Mismatch

# Spellings and limits that the host holds every guest to.
_WORD = "[a-z0-9_-]{1,63}"
ENDPOINT = rf"\A(({_WORD}\.)?{_WORD})?\.(?!__)\w{{1,64}}\Z"
EVENT = rf"\A({_WORD})?\.[^\ud800-\udfff]{{1,192}}\Z"  # an app's second word is part of the rest
ID = r"\A[A-Za-z0-9_-]{1,64}\Z"
MAX_SECONDS = 100 * 365 * 86_400
MAX_RETRIES = 100
MAX_LOCK_LENGTH = 1024

Target = str | Callable[..., Any]  # an endpoint, or one of the app's own methods


@dataclass(slots=True)
class Outbox:
    tasks: list[dict[str, Any]] = field(default_factory=list)
    cancels: list[str] = field(default_factory=list)

    def cancel(self, id: str) -> None:
        kept = [task for task in self.tasks if task.get("id") != id]
        if len(kept) == len(self.tasks):
            self.cancels.append(id)
        self.tasks = kept


def endpoint(target: Target, own_name: Callable[[object], str | None]) -> str:
    if isinstance(target, str) and "." in target[1:]:
        if re.match(ENDPOINT, target):
            return target
    elif name := own_name(target.removeprefix(".") if isinstance(target, str) else target):
        return f".{name}"
    raise ValueError(
        f"{getattr(target, '__name__', target)!r:.200} is no endpoint and no method of this app: "
        "write 'app.method', 'namespace.app.method', or '.method' for the app's own"
    )


def spoken(endpoint: str, trail: list[str]) -> str:
    """An endpoint as a message names it: with its app, and without the default namespace."""
    if endpoint.startswith(".") and trail:
        endpoint = trail[-1].rpartition(".")[0] + endpoint
    return endpoint.removeprefix("default.") if endpoint.count(".") == 2 else endpoint


def arguments(args: object, encode_any: Callable[[Any], Any]) -> dict[str, Any]:
    try:
        form = {} if args is None else encode_any(args)
    except Mismatch as mismatch:
        raise mismatch.under("args") from None
    if type(form) is not dict:
        raise TypeError(f"Arguments go by name: give a dict, not a {type(args).__name__}")
    return form


def seconds(name: str, value: object, *, zero: bool = True) -> float:
    match value:
        case int() | float() if type(value) is not bool and 0 <= value <= MAX_SECONDS:
            if value or zero:
                return float(value)
    least = "from 0" if zero else "above 0"
    raise ValueError(f"{name} must be a number of seconds {least}, up to 100 years")


def waits(retry: object) -> list[float]:
    if not isinstance(retry, (list, tuple)) or len(retry) > MAX_RETRIES:
        raise ValueError(f"retry must be a list of up to {MAX_RETRIES} waits, as in [1, 10, 60]")
    return [seconds("A wait in retry", wait) for wait in retry]
