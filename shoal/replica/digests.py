"""One hash of all of a replica's state, by which replicas are compared."""

import asyncio
import hmac
from contextlib import closing
from pathlib import Path
from typing import Any

from shoal.jobs import pack
from shoal.replica.turns import Home
from shoal.store import Reader

Digest = dict[str, Any]


class Digester:
    def __init__(self, home: Home, folder: Path) -> None:
        self._home, self._folder = home, folder
        self._work: asyncio.Task[Digest | None] | None = None
        self._closed = False

    async def digest(self) -> Digest | None:
        """All who ask meanwhile share one reading. None if the store is closed before its end."""
        if self._closed:
            return None
        if self._work is None or self._work.done():
            self._work = asyncio.create_task(asyncio.to_thread(self._read))
        return await asyncio.shield(self._work)

    async def close(self) -> None:
        """The reader must be gone before a snapshot takes the store's place."""
        self._closed = True
        if self._work:
            await asyncio.wait([self._work])

    def _read(self) -> Digest | None:
        # Under a secret, or the owner could test guesses at what a private space holds.
        digest = hmac.new(hmac.digest(self._home.secret, b"digest", "sha256"), digestmod="sha256")
        count = 0
        with closing(Reader(self._folder, self._home.settings)) as reader, reader.frozen() as state:
            for space, _, _ in state.sizes():
                for key, value in state.rows(space):
                    if self._closed:
                        return None
                    digest.update(pack((space, key, value)))
                    count += 1
            return {"appliedIndex": state.index, "rows": count, "digest": digest.hexdigest()}
