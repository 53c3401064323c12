"""Stand-ins for processes, which share one event loop and can each be paused or ended."""

import asyncio
import contextvars
import functools
import socket
import threading

_current = contextvars.ContextVar("process", default=None)


class Process:
    """Owns the tasks that `run` starts, and all that those start in turn."""

    def __init__(self):
        self.tasks = set()
        self.ended = False
        self.held = None  # while it is paused, the callbacks that have fallen due

    def run(self, function, *args):
        context = contextvars.Context()
        context.run(_current.set, self)
        return context.run(function, *args)

    def pause(self):
        self.held = self.held or []

    def resume(self):
        held, self.held = self.held or [], None
        for callback, args, context in held:
            loop().call_soon(callback, *args, context=context)

    async def end(self):
        self.resume()
        self.ended = True
        while self.tasks:
            for task in self.tasks:
                task.cancel()
            await asyncio.wait(self.tasks, timeout=1)


class _Loop(asyncio.SelectorEventLoop):
    def create_task(self, *args, **options):
        task = super().create_task(*args, **options)
        if process := _current.get():
            process.tasks.add(task)
            task.add_done_callback(process.tasks.discard)
            if process.ended:
                task.cancel()
        return task

    async def create_server(self, *args, sock, **options):
        """uvloop, on which a real gateway runs, does this itself. It saves 40 ms a request."""
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return await super().create_server(*args, sock=sock, **options)

    def call_soon(self, callback, *args, context=None):
        """Every step of every task comes this way."""
        context = contextvars.copy_context() if context is None else context
        if (process := context.get(_current)) and process.held is not None:
            return process.held.append((callback, args, context))
        return super().call_soon(callback, *args, context=context)


@functools.cache
def loop():
    made = _Loop()
    threading.Thread(target=made.run_forever, daemon=True).start()
    return made
