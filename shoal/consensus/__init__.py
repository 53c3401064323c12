"""The replicated log, as a state machine with no clock, thread, socket or disk.

Messages and ticks go into `Raft`, and what to store, send and apply comes out as a `Ready`.
"""

from shoal.consensus.log import DATA, MEMBERS, NOOP, Durable, Entry, Member, Snapshot
from shoal.consensus.messages import Chunk, Message
from shoal.consensus.nomination import Report, Role, nominee
from shoal.consensus.raft import Raft
from shoal.consensus.ready import Ready
from shoal.consensus.timing import Timing

__all__ = [
    "DATA",
    "MEMBERS",
    "NOOP",
    "Chunk",
    "Durable",
    "Entry",
    "Member",
    "Message",
    "Raft",
    "Ready",
    "Report",
    "Role",
    "Snapshot",
    "Timing",
    "nominee",
]
