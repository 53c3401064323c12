"""What an effect has read. It commits no state, so each attempt can see what the first saw."""

from collections.abc import Callable
from typing import Any

from shoal.runs import State


class Recording:
    def __init__(self) -> None:
        self._seen: dict[tuple[Any, ...], Any] = {}
        self._state: State

    def over(self, state: State) -> State:
        """A state that repeats all earlier reads, and takes new ones from `state`."""
        self._state = state
        return self

    def get(self, space: str, key: str) -> bytes | None:
        found: bytes | None = self._read(self._state.get, space, key)
        return found

    def scan(
        self, space: str, start: str, stop: str | None, limit: int, reverse: bool
    ) -> list[tuple[str, bytes]]:
        return list(self._read(self._state.scan, space, start, stop, limit, reverse))

    def count(self, space: str) -> int:
        return int(self._read(self._state.count, space))

    def _read(self, read: Callable[..., Any], *question: Any) -> Any:
        if question not in self._seen:
            self._seen[question] = read(*question)
        return self._seen[question]
