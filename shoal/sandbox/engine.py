"""The process's wasmtime engine, and the clock by which it interrupts guests."""

import math
import threading
import time

from wasmtime import Config, Engine

TICK_SECONDS = 0.05


def _engine() -> Engine:
    config = Config()
    config.epoch_interruption = True
    config.max_wasm_stack = 1024 * 1024  # guests use the calling thread's stack, 8 MiB or more
    config.wasm_threads = False  # a wait on shared memory can't be interrupted
    return Engine(config)


ENGINE = _engine()


def ticks(seconds: float) -> int:
    """An epoch deadline that is at least `seconds` away, though the next tick may come at once."""
    return math.ceil(seconds / TICK_SECONDS) + 1 if seconds > 0 else 0


class Ticker:
    """Advances the engine's epoch while any guest runs. Otherwise its thread is parked."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._needed = threading.Event()
        self._guests = 0
        self._thread = threading.Thread(target=self._tick, name="shoal-epoch", daemon=True)

    def __enter__(self) -> None:
        with self._lock:
            self._guests += 1
            if not self._needed.is_set():
                self._needed.set()
                if self._thread.ident is None:
                    self._thread.start()

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._guests -= 1

    def _tick(self) -> None:
        while self._needed.wait():
            time.sleep(TICK_SECONDS)
            ENGINE.increment_epoch()
            with self._lock:
                if not self._guests:
                    self._needed.clear()


TICKER = Ticker()
