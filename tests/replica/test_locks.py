import asyncio
import time

from shoal.replica.locks import Locks
from tests.rig import in_loop


@in_loop
async def test_a_run_that_ended_while_it_waited_takes_no_lock():
    locks, deadline = Locks(), time.time() + 5
    await locks.acquire("l", "first", 30, deadline)
    waiting = asyncio.create_task(locks.acquire("l", "ended", 30, deadline))
    await asyncio.sleep(0)
    locks.release("ended")
    assert not waiting.done()
    locks.release("first")
    await waiting
    await locks.acquire("l", "next", 30, deadline)  # it raises if the lock is still held


@in_loop
async def test_a_lock_is_free_once_its_time_is_up():
    locks, began = Locks(), time.time()
    await locks.acquire("l", "first", 0.05, began + 5)
    await locks.acquire("l", "second", 30, began + 5)
    assert time.time() >= began + 0.05
