"""What replicas send each other. Any message may be lost, late or repeated."""

from msgspec import Struct

from shoal.consensus.log import Entry, Snapshot


class Envelope(Struct, array_like=True, tag=True, gc=False):
    """Nodes route a message, and store ids say whom it is really from and for."""

    sender: str
    sender_id: str
    to: str
    to_id: str
    term: int


Header = tuple[str, str, str, str, int]  # an Envelope's fields


class VoteRequest(Envelope):
    pre: bool  # only asks whether a vote in the next term would be granted
    ballot: int
    last_index: int
    last_term: int


class Vote(Envelope):
    """A granted request. A refusal is silent."""

    ballot: int


class Append(Envelope):
    """Entries, or with none a heartbeat."""

    round: int
    after_index: int
    after_term: int
    commit: int
    entries: list[Entry]


class Accepted(Envelope):
    """The sender's stored log agrees with the leader's up to `index`."""

    round: int
    index: int


class Rejected(Envelope):
    """The logs can agree at `index` at most, where the sender has `index_term`."""

    round: int
    index: int  # -1 from a blank store, which only a snapshot can fill
    index_term: int


class Chunk(Envelope):
    """A piece of a snapshot's file. The host fills in `data`."""

    snapshot: Snapshot
    serial: int  # tells a leader's files apart: two of the same index need not be the same bytes
    offset: int
    length: int
    data: bytes = b""


class ChunkReply(Envelope):
    serial: int
    offset: int  # of the chunk that is answered
    received: int


class Handover(Envelope):
    """The leader has stepped down for the receiver, which stands without a pre-vote."""


class Outdated(Envelope):
    """Answers a message of an earlier term. It echoes nothing, so it can confirm nothing."""


class Stranger(Envelope):
    """Answers an append that was meant for another store than the one on this node."""

    expected_id: str


Message = (
    VoteRequest
    | Vote
    | Append
    | Accepted
    | Rejected
    | Chunk
    | ChunkReply
    | Handover
    | Outdated
    | Stranger
)
