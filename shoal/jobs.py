"""What a gateway asks of a replica, and what comes back."""

import time
from typing import Literal

from msgspec import Raw, Struct, field, json, msgpack

from shoal.chains import Chain
from shoal.errors import Failure, ShoalError
from shoal.runs import Event
from shoal.sdk.web import Request


class Ticket(Struct, array_like=True, gc=False):
    """A cheap idempotency key, for whatever a gateway or a client may resend.

    A sender numbers its calls. It waits for no answer below `floor`, so those can be forgotten.
    """

    sender: str
    number: int
    floor: int


class Delivery(Struct, array_like=True, gc=False):
    """What a message from an outbox has beside its call."""

    number: int  # its ticket's
    key: str  # the same in every attempt
    chain: Chain
    is_event: bool
    expires: float | None  # after this it is skipped
    time: float  # when it first became ready
    wants_result: bool


class Call(Struct, array_like=True, gc=False):
    method: str
    args: bytes = b"{}"
    key: str | None = None  # the caller's own idempotency key
    digest: str = ""  # of method and arguments, to catch a key that is used for something else
    refusal: Failure | None = None  # why the gateway refuses this call of a batch
    delivery: Delivery | None = None
    challenge: str | None = None  # one that the gateway has seen a passkey answer, for this call
    parents_try: int | None = None  # of an awaited call: which try at its caller's run made it


class Job(Struct, array_like=True):
    """One request. Only a batch, or mail from an outbox, has more than one call."""

    kind: Literal["call", "batch", "mail", "strong", "stale"]
    calls: list[Call]
    chain: Chain = field(default_factory=Chain)
    # Who may run what: a client only public methods, an app any, and shoal the reserved ones too.
    source: Literal["client", "route", "app", "shoal"] = "client"
    digest: str = ""  # the receipt's request hash, if it is to have one
    min_index: int = 0
    node: str | None = None  # the only one that may answer a stale job
    ordered: bool = True  # whether a batch's calls depend on their order
    patient: bool = False  # whether mail is answered only once it has ended
    runs: int | None = None  # how many it may have in flight, if it shares a request's allowance
    began: float = field(default_factory=time.time)
    ticket: Ticket | None = None  # of the first call; the others take the next numbers
    resent: bool = False  # an earlier attempt may have run, or still may
    deadline: float = 0  # by the clock of the replica that gets it
    request: Request | None = None  # a route's
    version: int | None = None  # of the ABI from which its sender made it, if that matters
    # The replica's notes on it.
    answer_bytes: int = 0
    waits: bool = False  # for another app, a lock, or entries that have yet to come

    def make_room(self, size: int, limit: int) -> Failure | None:
        """Count one more answer, unless the job's answers would then be too large."""
        if self.answer_bytes + size > limit:
            problem = f"the answers of a batch may take {limit:,} bytes: send this call in another"
            return Failure("TOO_LARGE", problem, {"batchFull": True})
        self.answer_bytes += size
        return None

    @property
    def writes(self) -> bool:
        return self.kind in ("call", "batch", "mail")

    @property
    def size(self) -> int:
        size = sum([len(call.args) for call in self.calls])
        if request := self.request:
            size += len(request.body) + sum(map(len, request.headers.values()))
        return size

    @property
    def party(self) -> str:
        """Whose share of the queues it uses."""
        return "~mail" if self.kind == "mail" else self.chain.caller or ""

    @property
    def key_owner(self) -> str:
        """Whose idempotency keys its calls have. No account's name has a `~`."""
        return "~app" if self.source == "app" else self.chain.caller or ""

    @property
    def repeated(self) -> bool:
        """Whether there may be other attempts at it. An app's own keys say so with `resent`."""
        return self.resent or (self.source != "app" and any(call.key for call in self.calls))

    def not_run(self, reason: str) -> ShoalError:
        """The error for an attempt that did not run, which can't vouch for other attempts."""
        if self.writes and self.repeated:
            return timeout(reason)
        return ShoalError("UNAVAILABLE", f"{reason}; it did not run, so try again")

    def overloaded(self) -> ShoalError:
        reason = "too many calls are waiting for this app"
        if self.writes and self.resent:
            return timeout(reason)
        return ShoalError("OVERLOADED", f"{reason}: slow down, and try again")


def timeout(reason: str) -> ShoalError:
    return ShoalError(
        "TIMEOUT", f"{reason}; the call may have committed, so retry with the same idempotency key"
    )


class Answer(Struct, array_like=True, gc=False):
    """How one call ended. `index` is its entry, or the last entry that it saw."""

    index: int
    result: bytes = b"null"
    events: list[Event] = []
    failure: Failure | None = None


# In place of the answer to a message that is still running: the sender must ask again.
PENDING = Answer(0, failure=Failure("PENDING", "it is still running"))


class Reply(Struct, array_like=True, gc=False):
    """A job's JSON answer or its failure. With neither, it must be sent again elsewhere."""

    id: int
    body: bytes | None = None
    failure: Failure | None = None
    ran: bool = False  # whether a job that must be sent again may have taken effect


class Replies(Struct, array_like=True):
    clock: float
    replies: list[Reply]


class Answered(Struct):
    """What is needed of an answer's JSON when it is passed on."""

    index: int
    result: Raw


class Elsewhere(Exception):
    """This replica can't finish the job: another one must be asked."""

    def __init__(self, *, ran: bool) -> None:
        self.ran = ran


pack = msgpack.Encoder().encode
unpack_jobs = msgpack.Decoder(dict[int, Job]).decode
unpack_replies = msgpack.Decoder(Replies).decode
unpack_answer = msgpack.Decoder(Answer).decode
unpack_answers = msgpack.Decoder(list[Answer]).decode
read_answer = json.Decoder(Answered).decode
