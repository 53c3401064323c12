"""A collection in memory, with a touched ring, and its indexes on disk."""

import json
from bisect import bisect_left
from collections import deque

from shoal.runs import Query
from shoal.search import Indexes, Spec

NOTES = Spec(["title", "body"], ["room"])


class Store:
    """A Source with the one collection "notes"."""

    def __init__(self, ring=4096):
        self.index = 0
        self.rows = {}
        self.ring = deque(maxlen=ring)
        self._keys = None

    def write(self, entities):
        """One entry. None deletes."""
        self.index += 1
        self.ring.append(set(entities))
        self._keys = None
        for key, entity in entities.items():
            if entity is None:
                self.rows.pop(key, None)
            else:
                self.rows[key] = json.dumps(entity).encode()

    def touched(self, space, since):
        behind = self.index - since
        if behind > len(self.ring):
            return None
        return set().union(*(self.ring[-n - 1] for n in range(behind)))

    def get(self, space, key):
        return self.rows.get(key)

    def scan(self, space, start, stop, limit, reverse):
        assert stop is None and not reverse
        self._keys = self._keys or sorted(self.rows)
        at = bisect_left(self._keys, start)
        return [(key, self.rows[key]) for key in self._keys[at : at + limit]]


class Notes:
    def __init__(self, folder, spec=NOTES, ring=4096):
        self.folder = folder
        self.spec = spec
        self.store = Store(ring)
        self.write = self.store.write
        self.indexes = Indexes(folder, {"notes": spec}, "first")

    def restart(self, lineage="first"):
        self.indexes.close()
        self.indexes = Indexes(self.folder, {"notes": self.spec}, lineage)

    def keep_up(self):
        self.indexes.keep_up(self.store)

    def search(self, text, **options):
        return self.indexes.search(Query("notes", text, **options), self.store)

    def keys(self, text, **options):
        return sorted(hit.key for hit in self.search(text, **{"limit": 1000, **options}))

    def files(self):
        return sorted(p for p in self.folder.rglob("*") if p.is_file() and p.stat().st_size)

    @property
    def status(self):
        return self.indexes.status()["notes"]
