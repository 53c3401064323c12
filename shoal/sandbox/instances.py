"""Where a guest runs: in WebAssembly, or for shoal's own apps in this interpreter."""

import threading
import time
from typing import Any, Protocol

from wasmtime import Store, WasiConfig, WasmtimeError
from wasmtime.component import Component, FuncType, Linker, String

from shoal.errors import ShoalError
from shoal.sandbox.engine import ENGINE, TICKER, ticks
from shoal.sandbox.protocol import Broken
from shoal.sandbox.questions import Questions
from shoal.sdk import App, failures
from shoal.sdk.errors import Abandoned, DeclarationError
from shoal.sdk.guest import VERSION, Guest
from shoal.sdk.host import dumps

# No epoch interrupts a wait for a timer, so making a timer traps. This is the version of the
# interface that wasmtime defines, and gives to a component that asks for any 0.2.
CLOCK = "wasi:clocks/monotonic-clock@0.2.12"
TIMERS = ("subscribe-duration", "subscribe-instant")
NO_TIMERS = "An app can't sleep or wait"

_running = threading.local()  # `instance`: the one that this thread has entered


class Instance(Protocol):
    def call(self, export: str, request: str, questions: Questions, seconds: float) -> str:
        """Raises Broken if the guest doesn't answer."""


class Linked:
    """A component with its imports bound, from which instances are made."""

    def __init__(self, component: Component) -> None:
        self.component = component
        imports, exports = component.type.imports(ENGINE), component.type.exports(ENGINE)
        functions = {"load": exports.get("load"), "run": exports.get("run")}
        if "ask" in imports:
            functions["ask"] = imports["ask"]
        for name, item in functions.items():
            if item is None or not _passes_strings(item.ty):
                raise ShoalError(
                    "BAD_BUNDLE", f"The component needs `{name}: func(request: string) -> string`"
                )
        self.linker = Linker(ENGINE)
        self.linker.allow_shadowing = True
        self.linker.add_wasip2()
        with self.linker.root() as root:
            root.add_func("ask", _ask)
            with root.add_instance(CLOCK) as clock:
                for name in TIMERS:
                    clock.add_func(name, _refuse_timer)


class WasmInstance:
    def __init__(self, linked: Linked, memory_bytes: int) -> None:
        self._linked = linked
        self._memory_bytes = memory_bytes
        self._store = Store(ENGINE)
        self._store.set_wasi(WasiConfig())  # no files, environment or sockets
        self._store.set_limits(
            memory_size=memory_bytes, memories=1, tables=16, table_elements=200_000, instances=256
        )
        self._exports: dict[str, Any] = {}

    def call(self, export: str, request: str, questions: Questions, seconds: float) -> str:
        self._questions = questions
        self._deadline = time.monotonic() + seconds
        self._store.set_epoch_deadline(ticks(seconds))
        _running.instance = self
        try:
            with TICKER:
                if not self._exports:  # instantiating runs guest code too
                    made = self._linked.linker.instantiate(self._store, self._linked.component)
                    self._exports = {n: made.get_func(self._store, n) for n in ("load", "run")}
                answer: str = self._exports[export](self._store, request)
                return answer
        except Exception as error:  # not only a trap: a guest can make wasmtime's bindings fail
            self._store.close()
            raise Broken("TRAP", self._reason(str(error), seconds)) from None
        finally:
            _running.instance = None
            del self._questions

    def ask(self, question: str) -> str:
        questions = self._questions
        answer = questions.answer(question)
        if answer is None:
            # wasmtime makes a trap of this one type. Others it keeps in a global, for any thread.
            raise WasmtimeError("stopped by the host")
        if excused := questions.excused_seconds:
            self._store.set_epoch_deadline(ticks(self._deadline + excused - time.monotonic()))
        return answer

    def _reason(self, error: str, seconds: float) -> str:
        cause = error.strip().rpartition("\n")[2].strip()[:400]
        if cause.endswith("interrupt"):
            return f"The app ran for more than {seconds:g} s, and was stopped"
        if cause.endswith("call stack exhausted"):
            return "The app's calls or values are nested too deeply: its stack overflowed"
        if cause.endswith(NO_TIMERS):
            return NO_TIMERS
        return (
            f"The app crashed ({cause}). It may have run out of stack, or of its "
            f"{self._memory_bytes >> 20} MiB of memory"
        )


class NativeInstance:
    """No limit of time or memory holds here, and nothing is captured from `print`."""

    def __init__(self, app: App) -> None:
        self._app = app

    def call(self, export: str, request: str, questions: Questions, seconds: float) -> str:
        self._questions = questions
        if export == "run":
            return self._guest.run(request)
        files = {method.place[0] for method in self._app.methods.values()}
        try:
            self._guest: Guest = Guest(self._app, self._ask, files)
        except DeclarationError as error:
            return dumps({"version": VERSION, "failure": failures.of_load(error, files)})
        return self._guest.describe()

    def _ask(self, question: str) -> str:
        answer = self._questions.answer(question)
        if answer is None:
            raise Abandoned
        return answer


def _ask(store: object, question: str) -> str:
    instance: WasmInstance = _running.instance
    return instance.ask(question)


def _refuse_timer(store: object, *args: object) -> None:
    raise WasmtimeError(NO_TIMERS)


def _passes_strings(kind: object) -> bool:
    if not isinstance(kind, FuncType):
        return False
    return [type(part) for part in (*(t for _, t in kind.params), kind.result)] == [String, String]
