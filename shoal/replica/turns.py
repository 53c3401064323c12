"""A call on its way to a sandbox: the checks at the door, and the run that they lead to."""

import asyncio
import hashlib
import hmac
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from shoal.abi import Method
from shoal.chains import CADENCE, Chain, check_safe, enter
from shoal.errors import Failure, ShoalError
from shoal.jobs import Answer, Call, Job, Ticket
from shoal.names import full_name
from shoal.replica.challenges import CONFIRM_REQUIRED
from shoal.runs import Run, Write

if TYPE_CHECKING:
    from shoal.replica.reads import Reads
    from shoal.replica.recording import Recording
    from shoal.settings import Settings

# What stands in for the declaration of a method that shoal itself runs.
OWN_CALL, OWN_VIEW = Method("own", "transition"), Method("own", "observation")


@dataclass(frozen=True, slots=True)
class Home:
    """The app that a replica belongs to."""

    id: str
    name: str
    secret: bytes
    settings: "Settings"
    sending: asyncio.Event | None = None  # if there is one, messages wait until a test sets it


@dataclass(slots=True)
class Turn:
    job: Job
    call: Call
    method: Method
    run: Run
    ticket: Ticket | None = None
    remember: bool = False  # log its answer even if it fails or changes nothing
    looped: ShoalError | None = None  # its end, unless the receiver's condition turns it away
    refusal: Failure | None = None  # its end, unless it has committed under earlier code
    spends: Sequence[Write] = ()  # its challenge, whether it succeeds or fails
    # For a run that awaits: what its calls have committed, and what an effect has read.
    committed: list[dict[str, Any]] = field(default_factory=list)
    recording: "Recording | None" = None
    wrote_elsewhere: bool = False
    # Attempts that repeat each other share it. It changes once a failure has been answered.
    try_number: int = 0
    reads: "Reads | None" = None  # where a watched view notes what it reads

    @property
    def is_view(self) -> bool:
        """A declared view that needs a passkey goes to the writer, to spend its challenge."""
        return (self.method.declared_view and not self.method.confirm) or not self.job.writes

    @property
    def overdue(self) -> bool:
        delivery = self.call.delivery
        return bool(delivery and delivery.expires and delivery.expires < time.time())

    def failure_key(self) -> tuple[str, str, str] | None:
        """The idempotency record for its failure, if that must be remembered.

        An awaited call repeats its failure to the same try of its caller, which might otherwise
        take another way, and write twice. A caller's own record tells its tries apart.
        """
        call = self.call
        if call.key and (call.parents_try is not None or self.wrote_elsewhere):
            return self.job.key_owner, call.key, f"{call.digest} {call.parents_try}"
        return None

    def chain(self) -> Chain:
        """What the calls and messages of this run inherit."""
        readonly = self.method.declared_view or not self.job.writes
        given = self.call.delivery.chain if self.call.delivery else self.job.chain
        may_search = readonly and given.may_search
        trail, dry = self.run.trail, self.run.dry
        return replace(given, trail=trail, readonly=readonly, may_search=may_search, dry=dry)

    def late(self, reason: str) -> Answer | None:
        """The answer for a turn that has passed its deadline in a queue."""
        if self.job.deadline >= time.time():
            return None
        return Answer(0, failure=self.job.not_run(reason).failure)


def admit(home: Home, job: Job, position: int, methods: dict[str, Method]) -> Turn | Answer:
    """The turn for one of a job's calls, or the answer if it is not to run."""
    call = job.calls[position]
    delivery = call.delivery
    chain = delivery.chain if delivery else job.chain
    run = Run(call.method, call.args, chain.caller, chain.role, chain.trail)
    turn = Turn(job, call, OWN_CALL if job.writes else OWN_VIEW, run)
    if first := job.ticket:
        number = delivery.number if delivery else first.number + position
        turn.ticket = Ticket(first.sender, number, first.floor)
    turn.try_number = delivery.number if delivery else 0
    run.key, run.may_search = _Key(home, job, call, turn.ticket), chain.may_search
    run.request = job.request
    if job.source == "shoal":
        return turn
    if call.refusal:
        return Answer(0, failure=call.refusal)
    try:
        turn.method = method = _find(home, job, call, methods)
    except ShoalError as error:
        if delivery and chain.trail == CADENCE:  # an upgrade has ended its schedule
            return Answer(0)
        turn.refusal = error.failure
        return turn if job.writes and job.repeated else Answer(0, failure=turn.refusal)
    try:
        check_safe(chain, home.name, method)
        if method.confirm and not job.writes:
            raise CONFIRM_REQUIRED.error()
        run.dry = chain.dry or not (job.writes or method.declared_view)
        run.delivery = "run" if delivery and delivery.is_event else None
        run.trail = enter(chain.trail, home.name, method, home.settings)
    except ShoalError as error:
        if not (error.code == "LOOP" and run.delivery and turn.method.conditional):
            return Answer(0, failure=error.failure)
        turn.looped, run.delivery = error, "test"
    if turn.method.awaits:
        # Hashed under a secret, so that a caller who knows the key can't predict the run.
        run.seed = hmac.new(home.secret, run.key().encode(), "sha256").hexdigest()
        run.now = delivery.time if delivery else job.began
    return turn


def _find(home: Home, job: Job, call: Call, methods: dict[str, Method]) -> Method:
    """The method, if an upgrade has left it fit for what its sender meant."""
    method, name = methods.get(call.method), call.method
    if method is None or (job.source == "client" and not method.public):
        raise no_method(home.name, name)
    if job.source == "app" and not (job.writes or method.declared_view or job.chain.readonly):
        raise job.not_run(f"{home.name} was upgraded, and {name} now changes state")
    # An event's last hop names it. A replayed one has none.
    for hop in call.delivery.chain.trail[-1:] if call.delivery and call.delivery.is_event else ():
        if hop.startswith("~") and hop[1:] not in _spellings(home, method.on):
            raise ShoalError("METHOD_NOT_FOUND", f"{home.name}.{name} no longer hears {hop[1:]}")
    return method


def _spellings(home: Home, on: str | None) -> tuple[str, ...]:
    """What a receiver's `on` may mean, with the publisher's namespace."""
    return (on, f"default.{on}", full_name(home.name) + on) if on else ()


def no_method(app: str, name: str) -> ShoalError:
    return ShoalError("METHOD_NOT_FOUND", f"{app} has no method {name!r} that can be called here")


@dataclass(slots=True)
class _Key:
    """Gives a run's name, which is the same in every attempt at it. Few runs ask for it."""

    home: Home
    job: Job
    call: Call
    ticket: Ticket | None
    known: str = ""

    def __call__(self) -> str:
        if not self.known:
            self.known = hashlib.sha256(repr((self.home.id, self._name())).encode()).hexdigest()[
                :32
            ]
        return self.known

    def _name(self) -> object:
        if self.call.delivery:
            return self.call.delivery.key
        if self.call.challenge and not self.call.key:
            return self.call.challenge
        if self.call.key:
            return self.job.key_owner, self.call.key
        return (self.ticket.sender, self.ticket.number) if self.ticket else secrets.token_hex(16)
