"""Argon2id for apps, on a few threads of its own."""

import asyncio
import base64
import re
import threading
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor

from nacl import pwhash
from nacl.exceptions import InvalidkeyError

from shoal.errors import ShoalError
from shoal.runs import PasswordAsk

# OWASP's advice for Argon2id. A hash takes some tens of milliseconds.
MEMORY_KIB = 19 * 1024
PASSES = 2
# An app may bring hashes from elsewhere, but none that would take the node's memory or time.
MAX_MEMORY_KIB = 64 * 1024
MAX_PASSES = 5
THREADS = 2
MAX_WAITING = 64  # about a second of work

_HASH = re.compile(r"\$argon2id\$v=19\$m=(\d{1,9}),t=(\d{1,9}),p=[1-8]\$[\w+/]+\$[\w+/]+")
_threads = ThreadPoolExecutor(THREADS, "passwords")
_room = threading.BoundedSemaphore(THREADS + MAX_WAITING)


async def answer(ask: PasswordAsk, deadline: float) -> str | bool:
    """The hash, or whether the password fits one."""
    if not _room.acquire(blocking=False):
        raise _overloaded()
    work = _threads.submit(_work, ask, deadline)
    work.add_done_callback(lambda _: _room.release())
    return await asyncio.wrap_future(work)


def _work(ask: PasswordAsk, deadline: float) -> str | bool:
    if time.monotonic() > deadline:
        raise _overloaded()
    # Keyboards differ in how they spell one letter.
    password = unicodedata.normalize("NFC", ask.password).encode()
    if ask.salt:
        return _hash(password, ask.salt)
    if ask.hash is None:
        _hash(password, bytes(pwhash.argon2id.SALTBYTES))  # so that it takes as long as a refusal
        return False
    cost = _HASH.fullmatch(ask.hash)
    if (
        not cost
        or int(cost[1]) > MAX_MEMORY_KIB
        or int(cost[2]) > MAX_PASSES
        or len(ask.hash) >= pwhash.PWHASH_SIZE
    ):
        raise ShoalError(
            "APP_ERROR",
            "check_password takes the password, and then an Argon2id hash of up to "
            f"{MAX_MEMORY_KIB // 1024} MiB and {MAX_PASSES} passes, as hash_password gives",
        )
    try:
        return pwhash.verify(ask.hash.encode(), password)
    except InvalidkeyError:
        return False


def _hash(password: bytes, salt: bytes) -> str:
    """PyNaCl's own would draw a salt, and a run that is retried must get the same hash."""
    digest = pwhash.argon2id.kdf(32, password, salt, PASSES, MEMORY_KIB * 1024)
    parts = [base64.b64encode(part).rstrip(b"=").decode() for part in (salt, digest)]
    return f"$argon2id$v=19$m={MEMORY_KIB},t={PASSES},p=1${'$'.join(parts)}"


def _overloaded() -> ShoalError:
    return ShoalError("OVERLOADED", "too many passwords are waiting to be hashed: try again")
