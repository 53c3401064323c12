"""The timers and batch sizes of a group. They bear on speed, and never on safety."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Timing:
    # The longest that a leader goes without sending to a follower. Each heartbeat is an actor
    # call, and shorter ones would let twenty apps that do next to nothing fill two cores.
    heartbeat_s: float = 0.25
    # A leader that was silent this long is presumed lost, and its followers grant pre-votes.
    silence_s: float = 0.75
    # A voter stands unasked after 1 to 1.4 times this, and a leader with no quorum steps down.
    election_s: float = 1.0
    # How long the log is kept for a snapshot's receiver that stands still, as it does to install.
    patience_s: float = 300.0
    # Appends with entries in flight to one follower. Few, so that what waits goes together.
    window: int = 2
    max_append_bytes: int = 1 << 20
    chunk_bytes: int = 1 << 20
    # What one Ready applies, so that a long backlog doesn't hold up heartbeats.
    max_apply_entries: int = 2_000
    max_apply_bytes: int = 4 << 20
