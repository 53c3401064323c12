"""Messages between apps, and the changes to an outbox that an entry can carry."""

from msgspec import Struct, msgpack

from shoal.chains import Chain
from shoal.errors import Failure

# How an outbox's name as a sender of tickets begins. A client's begins with its account.
APP_SENDER = "~"
# The subscriber of an event from a backup: whichever app has the name, as ids don't carry over.
ANY_SUBSCRIBER = ""


class Message(Struct, array_like=True, omit_defaults=True, forbid_unknown_fields=True):
    """An event for a receiver, a task, a delay or a scheduled run."""

    app: str
    method: str
    args: bytes
    chain: Chain
    origin: int = 0  # its first position, which names it through all attempts
    subscriber: str | None = None  # for an event: the id of the app that asked for it
    on_success: str | None = None  # endpoints, with the app named
    on_failure: str | None = None
    retry_s: list[float] | None = None
    expires: float | None = None
    attempts: int = 0
    failure: Failure | None = None  # of the last attempt
    time: float = 0  # when it first became ready: `ctx.now` for all attempts, if they await


class Subscription(Struct, array_like=True, frozen=True, gc=False):
    event: str
    app: str
    id: str
    method: str


class Subscribing(Struct):
    """All that some apps hear of one publisher."""

    all: list[Subscription]
    versions: dict[str, int]  # by the id of each of those apps: its `first_index`


class _Change(Struct, array_like=True, forbid_unknown_fields=True):
    """Each is harmless if its row has gone or moved on, so none needs a lock."""


class Post(_Change, tag=0):
    message: Message
    due: float | None = 0  # None parks it
    name: str | None = None


class Publish(_Change, tag=1):
    """Events for receivers. Payloads are made when the entry is applied, not carried in it."""

    app: str
    chain: Chain
    subscriptions: list[Subscription]
    changes: list[tuple[int, int]]  # the number of a subscription, and of one of the entry's writes
    emitted: list[tuple[int, int]]  # the same, with one of its events


class Cancel(_Change, tag=2):
    name: str


class Drop(_Change, tag=3):
    positions: list[int]


class Fail(_Change, tag=4):
    position: int
    failure: Failure
    due: float | None  # of the next attempt; None parks it


class Release(_Change, tag=5):
    """Make ready what has come due."""

    positions: list[int]


class Replay(_Change, tag=6):
    """Make a parked message ready, with a fresh trail."""

    position: int


Mail = Post | Publish | Cancel | Drop | Fail | Release | Replay

unpack_message = msgpack.Decoder(Message).decode
