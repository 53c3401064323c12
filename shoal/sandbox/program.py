"""An app, loaded and ready to run."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import islice
from typing import TYPE_CHECKING

import msgspec
from wasmtime import WasmtimeError
from wasmtime.component import Component

from shoal import bundles, values
from shoal.abi import Abi
from shoal.errors import ShoalError
from shoal.runs import Outcome, Run, State
from shoal.sandbox import responses, runtime
from shoal.sandbox.contract import Contract, failed
from shoal.sandbox.credentials import Issuer
from shoal.sandbox.drafts import Draft
from shoal.sandbox.engine import ENGINE
from shoal.sandbox.instances import Instance, Linked, NativeInstance, WasmInstance
from shoal.sandbox.protocol import (
    Broken,
    GuestOutcome,
    GuestRun,
    Loaded,
    Request,
    Versioned,
    read_answer,
)
from shoal.sandbox.questions import Questions, Searcher
from shoal.sdk import App
from shoal.sdk.failures import MAX_MESSAGE_LENGTH
from shoal.sdk.guest import SLICE_SECONDS, VERSION
from shoal.sdk.layout import DUE, due_seconds

if TYPE_CHECKING:
    from shoal.settings import Settings

# About what a guest gets through in one slice. More would be checked and sent in vain.
BATCH_RUNS = 256
BATCH_BYTES = 256 * 1024
# A batch that takes longer is stopped, and its runs are tried alone, each with its full time.
BATCH_SECONDS = 0.2
# Loading compiles the app's source, which takes its time however short runs must be.
MIN_LOAD_SECONDS = 2
MAX_ABI_LENGTH = 1024 * 1024


class Program:
    """One instance of an app, replaced whenever it breaks. One thread uses it at a time."""

    def __init__(
        self,
        create: Callable[[], Instance],
        request: str,
        settings: Settings,
        views: bool,
        issuer: Issuer | None = None,
    ) -> None:
        self._create, self._issuer = create, issuer
        self._load_request = request
        self._settings = settings
        self._views = views
        self._warm = False  # whether the guest's cache is true of the state
        self._alone = 0  # how many of the next runs get an entry each
        try:
            instance, self.abi = self._start()
        except Broken as broken:
            raise ShoalError("BAD_BUNDLE", f"The app didn't load. {broken.message}") from None
        self._instance: Instance | None = instance
        self._contract = Contract(self.abi, settings)

    @classmethod
    def load(
        cls, bundle: bytes, settings: Settings, *, views: bool, issuer: Issuer | None = None
    ) -> Program:
        """A bundle in the sandbox. With `views`, every run may only read."""
        with _linking:
            linked, request = _link(bundle, settings.max_bundle_bytes)
        return cls(
            lambda: WasmInstance(linked, settings.run_memory_bytes),
            request,
            settings,
            views,
            issuer,
        )

    @classmethod
    def native(cls, app: App, settings: Settings, *, views: bool) -> Program:
        """A trusted app, outside the sandbox."""
        return cls(lambda: NativeInstance(app), "", settings, views)

    def run(
        self,
        runs: Sequence[Run],
        state: State,
        *,
        warm: bool,
        search: Searcher | None = None,
        latest: State | None = None,
    ) -> list[Outcome]:
        """The outcomes of the first runs: of one at least. Each sees the writes of those before.

        `warm` promises that `state` is the last call's, with the writes that it returned.
        If `state` keeps all that is read of it, give `latest` to read the bytes of blobs from.
        """
        self._warm &= warm
        admitted = self._admit(runs)
        batch = [item for item in admitted if type(item) is GuestRun]
        if len(batch) < len(admitted):
            runs = [r for r, item in zip(runs, admitted, strict=False) if type(item) is GuestRun]

        def new_draft(kind: str) -> Draft:
            return Draft(kind, state, latest or state, self._settings)

        ran = iter(self._run_batch(batch, runs, state, search, new_draft) if batch else ())
        outcomes = []
        for item in admitted:
            outcome = item if isinstance(item, Outcome) else next(ran, None)
            if outcome is None:
                break
            outcomes.append(outcome)
        return outcomes

    def next_expiry(self, state: State) -> float | None:
        """When `__expire` next has something to delete, in seconds since the epoch."""
        first = self._contract.expires and state.scan(DUE, "", None, 1, False)
        return due_seconds(first[0][0]) if first else None

    def _admit(self, runs: Sequence[Run]) -> list[GuestRun | Outcome]:
        admitted = []
        size = 0
        for run in islice(runs, 1 if self._alone else BATCH_RUNS):
            admitted.append(self._contract.admit(run, self._views))
            size += len(run.args)
            if run.steps:
                size += sum(len(step.result) for step in run.steps)
            if size > BATCH_BYTES:
                break
        return admitted

    def _run_batch(
        self,
        batch: list[GuestRun],
        runs: Sequence[Run],
        state: State,
        search: Searcher | None,
        new_draft: Callable[[str], Draft],
    ) -> list[Outcome]:
        """`runs` begins with those that `batch` was made of."""
        search, guarded = search if self._views else None, batch if self._contract.private else ()
        questions = Questions(self.abi, state, search, runs, new_draft, guarded, self._issuer)
        try:
            claims = self._enter(batch, questions)
        except Broken as broken:
            if len(batch) > 1:
                # A broken instance can't say which run was at fault.
                self._alone = len(batch)
                return self._run_batch(batch[:1], runs, state, search, new_draft)
            self._alone = 0
            return [_deferred() if questions.deferred else failed(broken.code, broken.message)]

        outcomes = []
        for place, (run, claimed) in enumerate(zip(batch, claims, strict=False)):
            deferred = place in questions.deferred
            if claimed.log or claimed.failure:
                questions.credentials.redact(claimed)
            outcome = _deferred() if deferred else self._contract.accept(run, claimed)
            if runs[place].request:
                outcome = responses.for_route(outcome, is_response=claimed.response)
            outcome.timed = claimed.timed
            outcomes.append(outcome)
            if claimed.failure and claimed.failure.code == "TRAP":
                self._instance = None
                break
            if claimed.writes and not outcome.writes:
                # The guest's later runs, and its cache, have seen writes that won't happen.
                self._warm = False
                break
            draft = questions.drafts.get(place)
            if not ((draft or claimed.revokes) and _commits(run, claimed, outcome)):
                continue
            if claimed.revokes:
                revoke = questions.credentials.revoke
                outcome.writes += revoke(claimed.revokes, runs[place], self._settings)
            if (draft and draft.add_to(outcome)) or claimed.revokes:
                # Any later runs have seen the blobs and revocations as they were before.
                self._warm &= place + 1 == len(claims)
                break
        return outcomes

    def _enter(self, batch: list[GuestRun], questions: Questions) -> list[GuestOutcome]:
        settings = self._settings
        # The instance is put back only once it has answered well.
        instance, self._instance = self._instance, None
        if instance is None:
            instance, self._warm = self._restart(), False
        request = values.encode(Request(self._warm, time.time(), batch)).decode()
        seconds = min(settings.run_seconds, BATCH_SECONDS) if batch[1:] else settings.run_seconds

        began = time.monotonic()
        answer = _call(instance, "run", request, questions, seconds)
        took = time.monotonic() - began - questions.excused_seconds
        # After a slow run the next may be slow too, and in a batch it would cost the instance.
        self._alone = max(self._alone - 1, int(took > SLICE_SECONDS + BATCH_SECONDS / 2))

        limit = max(settings.max_view_bytes, settings.max_entry_bytes)
        if len(answer) > 2 * limit + BATCH_BYTES:
            raise Broken("TOO_LARGE", f"The run's outcome takes more than {limit:,} bytes")
        try:
            claims = read_answer(answer).outcomes
        except RecursionError:
            raise Broken("TOO_LARGE", "A value is nested too deeply") from None
        except msgspec.DecodeError as error:
            raise Broken("BAD_RESULT", f"The app's answer is malformed: {error}"[:400]) from None
        if len(claims) > len(batch):
            raise Broken("BAD_RESULT", "The app gave more outcomes than it had runs")
        self._instance, self._warm = instance, True
        return claims

    def _start(self) -> tuple[Instance, Abi]:
        instance = self._create()
        seconds = max(self._settings.run_seconds, MIN_LOAD_SECONDS)
        questions = Questions(Abi(), None, None, ())
        answer = _call(instance, "load", self._load_request, questions, seconds)
        return instance, _read_abi(answer)

    def _restart(self) -> Instance:
        try:
            return self._start()[0]
        except ShoalError as error:
            raise Broken("TRAP", f"The app didn't load again: {error.message}") from None


def _call(
    instance: Instance, export: str, request: str, questions: Questions, seconds: float
) -> str:
    try:
        return instance.call(export, request, questions, seconds)
    finally:
        if questions.fault:  # the reason why the host stopped the guest
            raise questions.fault


def _commits(run: GuestRun, claimed: GuestOutcome, outcome: Outcome) -> bool:
    only_tested = run.delivery == "test" or claimed.skipped
    return not (run.readonly or only_tested or outcome.failure or outcome.asks)


def _deferred() -> Outcome:
    return failed("DEFERRED", "The search index isn't ready")


def _read_abi(answer: str) -> Abi:
    if len(answer) > MAX_ABI_LENGTH:
        raise ShoalError("TOO_LARGE", f"An app's ABI may take {MAX_ABI_LENGTH:,} characters")
    try:
        if (version := msgspec.json.decode(answer, type=Versioned).version) != VERSION:
            raise ShoalError(
                "BAD_BUNDLE", f"The app speaks protocol {version}, and this shoal speaks {VERSION}"
            )
        loaded = msgspec.json.decode(answer, type=Loaded)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ShoalError("BAD_BUNDLE", f"The app's ABI is malformed: {error}"[:400]) from None
    if failure := loaded.failure:
        place = {"file": failure.file, "line": failure.line} if failure.file else {}
        raise ShoalError("BAD_BUNDLE", failure.message[:MAX_MESSAGE_LENGTH], **place)
    if loaded.abi is None:
        raise ShoalError("BAD_BUNDLE", "The app's answer to `load` has no ABI")
    return loaded.abi


_linking = threading.Lock()  # so that two Programs that load at once compile once


@lru_cache(maxsize=1)
def _link(bundle: bytes, max_bytes: int) -> tuple[Linked, str]:
    """The component that runs a bundle, and the request that loads it."""
    if not bundles.is_component(bundle):
        request = {"version": VERSION, "sources": bundles.sources(bundle, max_bytes)}
        return _python_runtime(), values.encode(request).decode()
    if len(bundle) > max_bytes:
        raise ShoalError("TOO_LARGE", f"A bundle may take {max_bytes:,} bytes at most")
    try:
        return Linked(Component(ENGINE, bundle)), values.encode({"version": VERSION}).decode()
    except WasmtimeError as error:
        reason = " ".join(str(error).split())[:400]
        raise ShoalError("BAD_BUNDLE", f"The bundle is not a valid component: {reason}") from None


@cache
def _python_runtime() -> Linked:
    return Linked(runtime.component())
