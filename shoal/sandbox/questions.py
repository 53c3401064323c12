"""Answers what a guest asks of the host during one entry."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Raw

from shoal import values
from shoal.abi import Abi
from shoal.errors import ShoalError
from shoal.runs import Hit, Query, Run, State
from shoal.sandbox import privacy
from shoal.sandbox.credentials import Credentials, Issuer
from shoal.sandbox.drafts import Draft
from shoal.sandbox.protocol import (
    BlobQuestion,
    Broken,
    Count,
    Get,
    GetRequest,
    GetSecret,
    GuestRun,
    Key,
    MintToken,
    Scan,
    Search,
    Trail,
    read_question,
)

Searcher = Callable[[Query], list[Hit]]

MAX_QUESTION_LENGTH = 2 * 1024 * 1024
# An answer ends with the row that passes either bound.
PAGE_ROWS = 1024
PAGE_BYTES = 1024 * 1024
SCAN_ROWS = 32  # read from the state at a time, since their size isn't known beforehand

MAX_HITS = 1000
MAX_OFFSET = 10_000
# Were all searches off the clock, a loop of slow ones would never reach the time limit.
EXCUSED_SEARCHES = 16


class Questions:
    def __init__(
        self,
        abi: Abi,
        state: State | None,
        search: Searcher | None,
        runs: Sequence[Run],
        new_draft: Callable[[str], Draft] | None = None,
        guarded: Sequence[GuestRun] = (),
        issuer: Issuer | None = None,
    ) -> None:
        """`guarded` is the batch, if the app has private collections."""
        self._new_draft, self._guarded, self._issuer = new_draft, guarded, issuer
        self.drafts: dict[int, Draft] = {}  # by the places of the runs that used blobs
        self._runs = runs
        self._abi = abi
        self._state = state
        self._search = search
        self._searches = 0
        self.excused_seconds = self._earned_seconds = 0.0
        self.deferred: set[int] = set()  # the places of runs whose search must wait
        self.fault: BaseException | None = None

    @cached_property
    def credentials(self) -> Credentials:
        assert self._state is not None
        return Credentials(self._state, self._issuer)

    def answer(self, text: str) -> str | None:
        """Never raises. None means that the guest must be stopped, and `fault` says why."""
        try:
            return values.encode(self._answer(text)).decode()
        except BaseException as fault:
            self.fault = self.fault or fault
            return None

    def _answer(self, text: str) -> dict[str, Any]:
        if (state := self._state) is None:
            raise Broken("TRAP", "The app asked for state while it was being loaded")
        if len(text) > MAX_QUESTION_LENGTH:
            raise Broken("TOO_LARGE", "The app looked for a key or a text of megabytes")
        try:
            question = read_question(text)
        except (msgspec.DecodeError, RecursionError) as error:
            raise Broken("TRAP", f"The app asked what the host can't answer: {error}") from None
        if self._guarded and isinstance(question, Get | Scan | Count):
            privacy.check_read(question.space, self._guarded)
        match question:
            case Get(space, keys):
                return {"values": _values(state, space, keys[:PAGE_ROWS])}
            case Scan():
                return _scan(state, question)
            case Count(space):
                return {"count": state.count(space)}
            case Trail(place):
                return {"trail": self._run(place).trail}
            case Key(place):
                return {"key": self._run(place).key()}
            case GetRequest(place):
                return {"request": self._run(place).request}
            case GetSecret(place) | MintToken(place):
                return self.credentials.answer(question, self._run(place))
            case BlobQuestion(place):
                return self._answer_blobs(self._draft(place), question)
        return self._answer_search(state, question)

    def _answer_blobs(self, draft: Draft, question: BlobQuestion) -> dict[str, Any]:
        answer = draft.answer(question)
        # The runs of a batch share one clock, so it is the most that any has earned.
        if (more := draft.earned_seconds - self._earned_seconds) > 0:
            self._earned_seconds += more
            self.excused_seconds += more
        return answer

    def _draft(self, place: int) -> Draft:
        if place not in self.drafts:
            assert self._new_draft
            kinds = {method.name: method.kind for method in self._abi.methods}
            self.drafts[place] = self._new_draft(kinds.get(self._run(place).method, "transition"))
        return self.drafts[place]

    def _run(self, place: int) -> Run:
        if not 0 <= place < len(self._runs):
            raise Broken("TRAP", "The app asked about a run that it wasn't given")
        return self._runs[place]

    def _answer_search(self, state: State, question: Search) -> dict[str, Any]:
        query = question.query
        try:
            hits = self._hits(query, self._run(question.run))
        except ShoalError as error:
            if error.code == "DEFERRED":
                self.deferred.add(question.run)
            return {"error": {"code": error.code, "message": error.message}}
        return {"hits": hits, "values": _values(state, query.collection, (h.key for h in hits))}

    def _hits(self, query: Query, run: Run) -> list[Hit]:
        if self._search is None:
            raise _refused("Only a view may search: use an observation, or find() on an index")
        if not run.may_search:
            raise _refused("Only a chain that was read-only from its start may search: use find()")
        collection = next((c for c in self._abi.collections if c.name == query.collection), None)
        if collection is None or not collection.search:
            raise _refused(f"{query.collection} can't be searched: declare it with search=[...]")
        if not (0 <= query.limit <= MAX_HITS and 0 <= query.offset <= MAX_OFFSET):
            raise _refused(f"limit must be from 0 to {MAX_HITS}, and offset from 0 to {MAX_OFFSET}")
        if unknown := query.where.keys() - collection.index:
            raise _refused(f"{collection.name} has no index on {min(unknown)}")
        if query.limit == 0:
            return []
        self._searches += 1
        began = time.monotonic()
        try:
            return self._search(query)
        finally:
            if self._searches <= EXCUSED_SEARCHES:
                self.excused_seconds += time.monotonic() - began


def _refused(message: str) -> ShoalError:
    return ShoalError("SEARCH_REFUSED", message)


def _values(state: State, space: str, keys: Iterable[str]) -> list[list[Raw]]:
    found: list[list[Raw]] = []
    size = 0
    for key in keys:
        value = state.get(space, key)
        found.append([] if value is None else [Raw(value)])
        size += len(value or b"")
        if size > PAGE_BYTES:
            break
    return found


def _scan(state: State, scan: Scan) -> dict[str, Any]:
    rows: list[tuple[str, Raw]] = []
    start, stop, size = scan.start, scan.stop, 0
    while wanted := min(min(scan.limit, PAGE_ROWS) - len(rows), SCAN_ROWS):
        piece = state.scan(scan.space, start, stop, wanted, scan.reverse)
        for key, value in piece:
            rows.append((key, Raw(value)))
            size += len(key) + len(value)
            if size > PAGE_BYTES:
                return {"rows": rows, "more": True}
        if len(piece) < wanted:
            return {"rows": rows, "more": False}
        start, stop = (start, key) if scan.reverse else (key + "\0", stop)
    return {"rows": rows, "more": True}
