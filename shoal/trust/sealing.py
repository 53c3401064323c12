"""The opening of a sealed request, which hands a fresh secret to one gateway, once.

A sealing key lives in one process's memory, beside every opening that it has accepted. The two are
dropped together, so no replay gets past a restart, another node or a full table, and no two clocks
need agree.
"""

import secrets
import struct
import time
from collections import deque
from collections.abc import Callable

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from shoal.trust.frames import Broken

VERSION = 1
OPENING = struct.Struct(">B32s80s")  # the version, the sealing key, and the secret under HPKE
SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
INFO = b"shoal-sealed-v1"

# A key is handed out for this long, and accepted for twice as long. That bounds how late a proxy
# can deliver a call, which must be well within the time for which its ticket is remembered.
KEY_SECONDS = 300
KEY_OPENINGS = 50_000  # about 5 MiB


def new_opening(sealing_key: bytes) -> tuple[bytes, bytes]:
    """An opening, and the secret in it."""
    secret = secrets.token_bytes(32)
    wrapped = SUITE.encrypt(secret, X25519PublicKey.from_public_bytes(sealing_key), INFO)
    return OPENING.pack(VERSION, sealing_key, wrapped), secret


class _Key:
    def __init__(self, born: float) -> None:
        self.private = X25519PrivateKey.generate()
        self.public = self.private.public_key().public_bytes_raw()
        self.born = born
        self.accepted: set[bytes] = set()


class SealingKeys:
    def __init__(
        self, openings: int = KEY_OPENINGS, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._openings, self._clock = openings, clock
        self._keys: deque[_Key] = deque(maxlen=2)

    def current(self) -> bytes:
        """The key to hand out. It is replaced at half its life, so that clients get the rest."""
        if not self._keys or self._spent(self._keys[-1]) >= 0.5:
            self._keys.append(_Key(self._clock()))
        return self._keys[-1].public

    def accept(self, opening: bytes) -> bytes:
        """The secret in an opening that was never accepted before."""
        version, public, wrapped = OPENING.unpack(opening)
        if version != VERSION:
            raise Broken(f"it has version {version}, and this node knows only {VERSION}")
        key = next((key for key in self._keys if key.public == public), None)
        if key is None or self._spent(key) >= 1:
            raise Broken("its sealing key is old, or another node's: get one from GET /sealed")
        ephemeral = wrapped[: hpke.KEM.X25519.enc_length()]  # HPKE binds these very bytes
        if ephemeral in key.accepted:
            raise Broken("it has arrived before")
        try:
            secret = SUITE.decrypt(wrapped, key.private, INFO)
        except (InvalidTag, ValueError):
            raise Broken("its opening was changed") from None
        key.accepted.add(ephemeral)
        return secret

    def _spent(self, key: _Key) -> float:
        age = (self._clock() - key.born) / (2 * KEY_SECONDS)
        return max(age, len(key.accepted) / self._openings)
