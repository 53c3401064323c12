"""The work that the log hands to its host."""

from dataclasses import dataclass, field

from shoal.consensus.log import Entry, Snapshot
from shoal.consensus.messages import Chunk, Message


@dataclass(slots=True)
class Ready:
    """The host does these in order, then calls `Raft.persisted()`, with no other call between."""

    # May leave before the disk write.
    early: list[Message] = field(default_factory=list)
    # The term and vote to store.
    vote: tuple[int, str | None] | None = None
    # Offsets and data for the incoming snapshot file. Offset 0 starts it anew.
    chunks: list[tuple[int, bytes]] = field(default_factory=list)
    # That file is whole: atomically replace the state with it, and empty the log.
    install: Snapshot | None = None
    # If there are entries, drop the stored ones from `first_index` on, and append these.
    first_index: int = 0
    entries: list[Entry] = field(default_factory=list)
    # Apply these, in the same transaction.
    first_committed: int = 0
    committed: list[Entry] = field(default_factory=list)
    # Leave only once the vote, snapshot and entries above are durable.
    messages: list[Message] = field(default_factory=list)
    # Make a snapshot in the background, and `offer()` it. Not asked again before that.
    wants_snapshot: bool = False
    # Fill in each one's `data` from the offered file, and send it.
    send_chunks: list[Chunk] = field(default_factory=list)
    # The offered file is no longer needed.
    drop_snapshot: bool = False

    def __bool__(self) -> bool:
        return bool(
            self.early
            or self.entries
            or self.committed
            or self.messages
            or self.vote
            or self.chunks
            or self.install
            or self.wants_snapshot
            or self.send_chunks
            or self.drop_snapshot
        )
