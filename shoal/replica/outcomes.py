"""From the outcome of a run to the record that the log keeps, with the mail that it sends."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from shoal.chains import Chain
from shoal.errors import Failure
from shoal.mail import Cancel, Mail, Message, Post, Publish, Subscription
from shoal.names import split_endpoint
from shoal.replica.turns import Home, Turn
from shoal.runs import Outcome, State, Task
from shoal.sdk.changes import CHANGE_EVENTS
from shoal.store import Record

if TYPE_CHECKING:
    from shoal.settings import Settings

ENVELOPE_BYTES = 200  # a message's row, less its trail and its payload

Subscriptions = Mapping[str, Sequence[Subscription]]  # by event


def record(
    home: Home, turn: Turn, outcome: Outcome, before: State, heard: Subscriptions, now: float
) -> Record:
    """`before` is the state that the run saw."""
    job, call, limits = turn.job, turn.call, home.settings
    if turn.looped and outcome.result == b"true":
        return failed(turn, turn.looped.failure, now)
    if failure := outcome.failure or (job.kind == "batch" and _no_room(turn, outcome, limits)):
        return failed(turn, failure, now)
    mail: list[Mail] = [Cancel(name) for name in outcome.cancels]
    if heard:
        publish, size = _publish(home.name, turn, outcome, before, heard)
        # A sweep deletes only a few entities, and must never be stuck.
        if size > limits.max_published_bytes and call.method != "__expire":
            problem = (
                f"a run's events may take {limits.max_published_bytes:,} bytes for all receivers"
            )
            return failed(turn, Failure("TOO_LARGE", f"{problem}: change less at a time"), now)
        mail += [publish] if size else []
    mail += [post(home.name, task, turn.chain(), now) for task in outcome.tasks]
    key = (job.key_owner, call.key, call.digest) if call.key else None
    writes = [*outcome.writes, *turn.spends] if turn.spends else outcome.writes
    return Record(now, outcome.result, writes, outcome.events, turn.ticket, key, None, mail)


def failed(turn: Turn, failure: Failure, now: float) -> Record:
    if turn.committed:
        failure = replace(failure, details={**failure.details, "committed": turn.committed})
    # After TIMEOUT nothing is settled, so a retry is still the same try.
    key = None if failure.code == "TIMEOUT" else turn.failure_key()
    return Record(now, b"null", list(turn.spends), [], turn.ticket, key, failure)


def _no_room(turn: Turn, outcome: Outcome, settings: "Settings") -> Failure | None:
    size = len(outcome.result) + sum([len(event.data) for event in outcome.events])
    return turn.job.make_room(size, settings.max_batch_answer_bytes)


def post(app: str, task: Task, chain: Chain, now: float) -> Post:
    def spelled_out(endpoint: str | None) -> str | None:
        return endpoint and ".".join(split_endpoint(endpoint, app))

    message = Message(
        *split_endpoint(task.endpoint, app),
        task.args,
        replace(chain, trail=()) if task.unchained else chain,
        on_success=spelled_out(task.on_success),
        on_failure=spelled_out(task.on_failure),
        retry_s=task.retry_s,
    )
    if task.id is None:
        return Post(message)
    due = now + task.interval_s
    message.expires = None if task.overdue_s is None else due + task.overdue_s
    return Post(message, due, task.id)


def _publish(
    app: str, turn: Turn, outcome: Outcome, before: State, heard: Subscriptions
) -> tuple[Publish, int]:
    """The run's events for receivers, and about how many bytes they add to the outbox."""
    numbers: dict[Subscription, int] = {}
    envelope, total = ENVELOPE_BYTES + sum(map(len, turn.run.trail)), 0

    def notices(events: Sequence[str], about: int, size: int) -> list[tuple[int, int]]:
        nonlocal total
        subscriptions = [each for event in events for each in heard.get(event, ())]
        total += len(subscriptions) * (size + envelope)
        return [(numbers.setdefault(each, len(numbers)), about) for each in subscriptions]

    narrower = defaultdict(list)
    for event, space, key in outcome.narrowed:
        narrower[space, key].append(event)
    changes, emitted = [], []
    if turn.method.kind == "transition" and (
        narrower or not heard.keys().isdisjoint(CHANGE_EVENTS)
    ):
        for number, (space, key, value) in enumerate(outcome.writes):
            if not space.startswith(("~", "!")) and (old := before.get(space, key)) != value:
                kind = "created" if old is None else "deleted" if value is None else "updated"
                size = len(key) + len(old or b"") + len(value or b"")
                changes += notices([kind, "sync", *narrower[space, key]], number, size)
    for number, each in enumerate(outcome.events):
        if each.kind not in CHANGE_EVENTS:  # their receivers expect a Change
            emitted += notices([each.kind], number, len(each.data))
    return Publish(app, turn.chain(), list(numbers), changes, emitted), total
