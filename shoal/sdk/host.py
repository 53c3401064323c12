"""The host as the guest sees it: committed state, behind a cache, search, blobs and runs."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from shoal.sdk.errors import Abandoned, SearchException

# A row's JSON value, in a sequence of one. So a stored null differs from an absent row, None.
Row = tuple[Any] | list[Any]

# The cache is emptied once this much JSON has passed through it. That bounds it without a size
# for each row, and a hot key comes back with one question.
CACHE_CHARACTERS = 2 * 1024 * 1024

dumps = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
loads = json.JSONDecoder().decode


class Host:
    def __init__(self, ask: Callable[[str], str]) -> None:
        self._ask = ask
        self._rows: dict[tuple[str, str], Row | None] = {}
        self._counts: dict[str, int] = {}
        self._characters = 0

    def forget(self) -> None:
        self._rows.clear()
        self._counts.clear()
        self._characters = 0

    def remember(self, writes: dict[str, dict[str, Row | None]], characters: int) -> None:
        """Take in writes that the host is about to commit."""
        self._make_room(characters)
        for space, rows in writes.items():
            self._counts.pop(space, None)
            for key, row in rows.items():
                self._rows[space, key] = row

    def get(self, space: str, key: str) -> Row | None:
        if (space, key) not in self._rows:
            self.fetch(space, (key,))
        return self._rows[space, key]

    def fetch(self, space: str, keys: Iterable[str]) -> None:
        """Bring rows into the cache with one question: as many as the host gives, one at least."""
        if missing := [key for key in keys if (space, key) not in self._rows]:
            answer = self._question({"op": "get", "space": space, "keys": missing})
            for key, row in zip(missing, answer["values"], strict=False):
                self._rows[space, key] = row or None

    def scan(
        self, space: str, start: str, stop: str | None, limit: int, reverse: bool
    ) -> list[tuple[str, Row]]:
        found: list[tuple[str, Row]] = []
        question = {"op": "scan", "space": space, "start": start, "stop": stop, "reverse": reverse}
        while len(found) < limit:
            answer = self._question({**question, "limit": limit - len(found)})
            for key, value in answer["rows"]:
                row = self._rows[space, key] = (value,)
                found.append((key, row))
            if not answer["more"]:
                break
            question.update({"stop": key} if reverse else {"start": key + "\0"})
        return found

    def count(self, space: str) -> int:
        if space not in self._counts:
            self._counts[space] = self._question({"op": "count", "space": space})["count"]
        return self._counts[space]

    def search(self, run: int, query: dict[str, Any]) -> list[dict[str, Any]]:
        answer = self._question({"op": "search", "run": run, "query": query})
        if error := answer.get("error"):
            raise Abandoned if error["code"] == "DEFERRED" else SearchException(error["message"])
        hits: list[dict[str, Any]] = answer["hits"]
        for hit, row in zip(hits, answer["values"], strict=False):
            self._rows[query["collection"], hit["key"]] = row or None
        return hits

    def trail(self, run: int) -> list[str]:
        return list(self._question({"op": "trail", "run": run})["trail"])

    def key(self, run: int) -> str:
        return str(self._question({"op": "key", "run": run})["key"])

    def uncached(self, op: str, run: int, fields: dict[str, object]) -> dict[str, Any]:
        """Nothing of the answer is cached, so it takes no room."""
        return dict(loads(self._ask(dumps({"op": op, "run": run, **fields}))))

    def _question(self, question: dict[str, Any]) -> Any:
        asked = dumps(question)
        answer = self._ask(asked)
        self._make_room(len(asked) + len(answer))
        return loads(answer)

    def _make_room(self, characters: int) -> None:
        if self._characters > CACHE_CHARACTERS:
            self.forget()
        self._characters += characters
