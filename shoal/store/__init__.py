"""One replica's SQLite file: its log, state, event ring, idempotency records and outbox."""

from shoal.store.files import Damaged, Refused, is_damage, set_aside
from shoal.store.reader import Reader
from shoal.store.records import Record
from shoal.store.store import Store

__all__ = ["Damaged", "Reader", "Record", "Refused", "Store", "is_damage", "set_aside"]
