import contextlib

from shoal.consensus import DATA, Entry, Ready
from shoal.jobs import Ticket, pack
from shoal.settings import Settings
from shoal.store import Record, Store
from tests.chaos import stores


def test_a_late_ticket_leaves_the_same_store_however_entries_are_grouped(tmp_path):
    tickets = [Ticket("gateway", 7, floor=7), Ticket("gateway", 3, floor=3)]
    entries = [Entry(1, DATA, pack(Record(0, b"null", [], [], ticket))) for ticket in tickets]
    for size in (1, 2):
        with contextlib.closing(Store(tmp_path / str(size), Settings())) as store:
            for first in range(0, len(entries), size):
                ready = Ready()
                ready.first_committed, ready.committed = first + 1, entries[first : first + size]
                store.write(ready)
    assert stores.compare(tmp_path / "1/store.db", tmp_path / "2/store.db")
