"""Which rows are the live ones, so that one entry can replace a collection of any size.

A family is a collection with all that is derived from it, for every caller. Each other space is a
family of its own. An upgrade writes a new generation of a family beside the live one, and a switch
then changes one number. A space's place is its name in the table: `!7/orders` in generation 7, and
plain `orders` in generation 0.
"""

import re
import sqlite3
from dataclasses import dataclass

from msgspec import msgpack

from shoal.sdk.layout import family

# What one entry discards at most, so that it holds up no heartbeat.
DISCARD_ROWS = 2048
DISCARD_BYTES = 4 * 1024 * 1024

_PLACE = re.compile(r"(?:!(\d+)/)?(.*)", re.DOTALL)


def place(space: str, generation: int) -> str:
    """It begins with `!`, so no guest can name it."""
    return f"!{generation}/{space}" if generation else space


@dataclass(slots=True)
class Generations:
    version: int  # the index of the last switch, or 0
    live: dict[str, int]  # by family, where it isn't 0

    @classmethod
    def load(cls, db: sqlite3.Connection) -> "Generations":
        version, live = db.execute("SELECT version, generations FROM meta").fetchone()
        return cls(version, msgpack.decode(live))

    def place(self, space: str) -> str:
        return place(space, self.live.get(family(space), 0)) if self.live else space

    def space(self, at: str) -> str | None:
        """The space that lies at a place, if that is its live generation."""
        generation, space = _PLACE.findall(at)[0]
        return space if int(generation or 0) == self.live.get(family(space), 0) else None

    def switch(self, db: sqlite3.Connection, index: int, families: dict[str, int]) -> None:
        self.version, self.live = index, self.live | families
        db.execute(
            "UPDATE meta SET version = ?, generations = ?", (index, msgpack.encode(self.live))
        )


def discard(db: sqlite3.Connection, places: list[str]) -> None:
    """Delete the first rows at some places: the same ones in every replica."""
    query = "SELECT rowid, length(value) FROM state WHERE space = ? ORDER BY key LIMIT ?"
    doomed: list[int] = []
    room = DISCARD_BYTES
    for at in places:
        for rowid, size in db.execute(query, (at, DISCARD_ROWS - len(doomed))).fetchall():
            if room > 0:
                doomed.append(rowid)
                room -= size
    db.executemany("DELETE FROM state WHERE rowid = ?", zip(doomed))
