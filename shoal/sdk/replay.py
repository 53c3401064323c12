"""Drives an async method against the recorded answers to its asks.

The method goes in rounds: each branch of a `gather` runs up to its next ask, and only then does any
get its answer. So an attempt repeats the one before it in the same order, and goes one round
further. Were a branch to run on through its answers, it would take the random numbers and the
occurrence numbers that its siblings had last time.
"""

import gc
import hashlib
import json
import sys
import types
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Coroutine, Generator, Sequence
from contextlib import suppress
from inspect import CORO_CREATED, getcoroutinestate, isawaitable
from typing import Any, TypeVar

from shoal.sdk import failures
from shoal.sdk.errors import NO_ASYNCIO, Abandoned, Refusal

T = TypeVar("T")
Ask = dict[str, Any]
Running = Coroutine[Any, Any, T]

# An app that catches everything in a loop would never let go of an abandoned attempt.
MAX_THROWS = 32


class Replay:
    def __init__(self, steps: Sequence[dict[str, Any]]) -> None:
        self._steps = {step["id"]: step for step in steps}
        self._unused_writes = {step["id"] for step in steps if step.get("wrote")}
        self._occurrences: Counter[str] = Counter()
        self._round: dict[str, Ask] = {}
        self._missing: dict[str, Ask] = {}
        self._expected: list[tuple[Running[Any], str]] = []
        self._branches: list[Running[Any]] = []
        self._generators: list[AsyncGenerator[Any, Any]] = []

    @property
    def asks(self) -> list[Ask]:
        """What the attempt lacks an answer to. If there is anything, it doesn't count."""
        return [{"id": id, **ask} for id, ask in self._missing.items()]

    @property
    def strayed(self) -> bool:
        """Whether it has left out something that an earlier attempt did."""
        return bool(self._unused_writes)

    @property
    def counts(self) -> bool:
        return not (self._missing or self._unused_writes)

    def expect(self, what: str, coroutine: Running[T]) -> Running[T]:
        """Fails the run unless the app awaits `coroutine`."""
        self._expected.append((coroutine, what))
        return coroutine

    async def ask(self, ask: Ask, same_as: object = None) -> Any:
        """The answer. Asks with one `same_as` are made once for the whole run."""
        fingerprint = _fingerprint(ask if same_as is None else same_as)
        id = f"{fingerprint}-{self._occurrences[fingerprint]}"
        self._occurrences[fingerprint] += same_as is None
        self._round[id] = ask
        await self._end_round()
        return self._answer(id)

    def assume(self, ask: Ask) -> None:
        """Raises the ask's failure. While there is no answer, the attempt goes on to find more."""
        id = f"{_fingerprint(ask)}-0"
        if id in self._steps:
            self._answer(id)
        else:
            self._missing[id] = ask

    async def gather(self, calls: Sequence[Awaitable[Any]], return_exceptions: bool) -> list[Any]:
        live = {place: self._branch(call) for place, call in enumerate(calls)}
        results: list[Any] = [None] * len(calls)
        failed = []
        while True:
            for place, branch in list(live.items()):
                try:
                    self._advance(branch)
                    continue
                except StopIteration as end:
                    results[place] = end.value
                except Exception as error:
                    results[place] = error
                    failed.append(place)
                del live[place]
            if not live:
                break
            await self._end_round()
        if failed and not return_exceptions:
            raise results[min(failed)]
        return results

    def drive(self, returned: object) -> Any:
        """The result of what an async method returned. Raises Abandoned at an unanswered ask."""
        main = self._branch(self._whole(returned))
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(self._generators.append, None)
        try:
            while True:
                self._advance(main)
                if self._missing:  # this round's asks rest on what was only assumed
                    raise Abandoned
                self._unused_writes -= self._round.keys()
                self._missing = {id: a for id, a in self._round.items() if id not in self._steps}
                if self._missing:
                    raise Abandoned
                self._round.clear()
        except StopIteration as end:
            return end.value
        finally:
            sys.set_asyncgen_hooks(*hooks)

    def close(self) -> None:
        """Unwinds what is suspended. Left to the collector, it would unwind in some other run."""
        clean = True
        while self._branches or self._generators:
            clean &= _unwind(
                self._branches.pop() if self._branches else _closing(self._generators.pop())
            )
        while self._expected:
            clean &= _unwind(self._expected.pop()[0])
        if not clean:
            gc.collect()

    async def _whole(self, returned: object) -> Any:
        result = await returned if isawaitable(returned) else returned
        while self._generators:
            await self._generators.pop().aclose()
        for coroutine, what in self._expected:
            if getcoroutinestate(coroutine) == CORO_CREATED:
                raise Refusal(
                    "APP_ERROR",
                    f"{what} was never awaited: await it, or use ctx.task to call without waiting",
                )
        return result

    def _branch(self, awaitable: Awaitable[T]) -> Running[T]:
        branch = _awaiting(awaitable)
        self._branches.append(branch)
        return branch

    def _advance(self, branch: Running[Any]) -> None:
        """Runs it to the end of the round. Raises StopIteration if it returns."""
        signal = branch.send(None)
        while signal is not self:
            signal = branch.throw(RuntimeError(NO_ASYNCIO))

    @types.coroutine
    def _end_round(self) -> Generator[Any, None, None]:
        yield self

    def _answer(self, id: str) -> Any:
        step = self._steps[id]
        if failure := step.get("failure"):
            raise failures.exception(failure)
        return step.get("result")


async def _awaiting(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _closing(generator: AsyncGenerator[Any, Any]) -> Running[None]:
    closing = _awaiting(generator.aclose())
    with suppress(BaseException):
        closing.send(None)
    return closing


def _unwind(coroutine: Running[Any]) -> bool:
    """Whether it has ended."""
    try:
        for _ in range(MAX_THROWS):
            coroutine.throw(Abandoned())
    except BaseException:
        return True
    return False


def _fingerprint(asked: object) -> str:
    return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:20]
