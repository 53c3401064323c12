"""What a gateway asks of a replica, and what comes back."""

from typing import Literal

from msgspec import Struct, msgpack

from shoal.errors import Failure, ShoalError
from shoal.runs import Event


class Ticket(Struct, array_like=True, gc=False):
    """A cheap idempotency key, for whatever a gateway or a client may resend.

    A sender numbers its calls. It waits for no answer below `floor`, so those can be forgotten.
    """

    sender: str
    number: int
    floor: int


class Call(Struct, array_like=True, gc=False):
    method: str
    args: bytes = b"{}"
    key: str | None = None  # the caller's own idempotency key
    digest: str = ""  # of method and arguments, to catch a key that is used for something else
    refusal: Failure | None = None  # why the gateway refuses this call of a batch


class Job(Struct, array_like=True):
    """One request. Every kind but a batch has exactly one call."""

    kind: Literal["call", "batch", "strong", "stale"]
    calls: list[Call]
    caller: str | None = None
    role: str | None = None
    digest: str = ""  # the receipt's request hash
    min_index: int = 0
    ordered: bool = True  # whether a batch's calls depend on their order
    internal: bool = False  # shoal's own: it may run reserved methods, and gets no receipt
    ticket: Ticket | None = None  # of the first call; the others take the next numbers
    resent: bool = False  # an earlier attempt may have run, or still may
    deadline: float = 0  # by the clock of the replica that gets it

    @property
    def writes(self) -> bool:
        return self.kind in ("call", "batch")

    def not_run(self, reason: str) -> ShoalError:
        """The error for an attempt that did not run, which can't vouch for other attempts."""
        if self.writes and (self.resent or any(call.key for call in self.calls)):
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


class Reply(Struct, array_like=True, gc=False):
    """A job's JSON answer or its failure. With neither, it must be sent again elsewhere."""

    id: int
    body: bytes | None = None
    failure: Failure | None = None
    ran: bool = False  # whether a job that must be sent again may have taken effect


class Replies(Struct, array_like=True):
    clock: float
    replies: list[Reply]


class Elsewhere(Exception):
    """This replica can't finish the job: another one must be asked."""

    def __init__(self, *, ran: bool) -> None:
        self.ran = ran


pack = msgpack.Encoder().encode
unpack_jobs = msgpack.Decoder(dict[int, Job]).decode
unpack_replies = msgpack.Decoder(Replies).decode
unpack_answer = msgpack.Decoder(Answer).decode
