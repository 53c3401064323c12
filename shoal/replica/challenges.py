"""The passkey challenges that have been spent. Each is spent by the entry of the call it allows."""

import time

from shoal.errors import Failure
from shoal.runs import Write
from shoal.store import Reader

SPACE = "!challenges"
# A spent one is kept this long after it has expired, in case the next leader's clock is behind.
MARGIN_S = 24 * 3600
CONFIRM_REQUIRED = Failure(
    "CONFIRM_REQUIRED",
    "this method runs only through /intents, with a passkey's assertion for this very call",
)


class Challenges:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._taken: set[str] = set()  # by this leader's runs, which may not have committed yet

    def spend(self, challenge: str | None) -> list[Write] | None:
        """The writes that spend a challenge, or None if it can't be. It begins with its expiry."""
        now = f"{time.time():012.0f}"
        if not challenge or challenge < now or challenge in self._taken:
            return None
        if self._reader.get(SPACE, challenge):
            return None
        self._taken = {taken for taken in self._taken if taken >= now} | {challenge}
        old = self._reader.scan(SPACE, "", f"{time.time() - MARGIN_S:012.0f}", 4, False)
        return [(SPACE, challenge, b"0"), *((SPACE, key, None) for key, _ in old)]
