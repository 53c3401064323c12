"""What a gateway and a replica tell each other about the views that are being watched."""

from msgspec import Struct, msgpack

from shoal.errors import Failure

# A replica answers a poll within this time, even if it has no updates.
POLL_S = 1


class Watched(Struct, array_like=True, frozen=True, gc=False):
    """All that a run is given. Watchers share their runs only if all of it is equal."""

    method: str
    args: bytes
    caller: str | None = None
    role: str | None = None
    organization: str | None = None


class Amendment(Struct, array_like=True):
    """A change to the views of one session, each of which has a number."""

    opens: bool  # whether it is the session's first
    wanted: dict[int, tuple[Watched, int]]  # each needs an update, from this index or a later one
    dropped: list[int]


class Update(Struct, array_like=True, gc=False):
    index: int
    digest: str  # of the result, or of the failure
    result: bytes = b"null"
    failure: Failure | None = None


class News(Struct, array_like=True):
    updates: dict[int, Update]
    settled: int  # with these, all of the session's views are true at this index; or 0
    leads: bool
    timed: bool  # whether some view is rerun by the clock, for which its app must stay awake


unpack_amendment = msgpack.Decoder(Amendment).decode
unpack_news = msgpack.Decoder(News).decode
