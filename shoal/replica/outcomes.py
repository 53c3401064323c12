"""From the outcome of a run to the record that the log keeps, with the mail that it sends."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from shoal.chains import Chain
from shoal.errors import Failure
from shoal.mail import Cancel, Mail, Message, Post, Publish, Subscription
from shoal.names import split_endpoint
from shoal.replica.turns import Turn
from shoal.runs import Outcome, State, Task
from shoal.store import Record

CHANGES = ("created", "updated", "deleted", "sync")
MAX_NOTICES = 100_000

Subscriptions = Mapping[str, Sequence[Subscription]]  # by event


def record(
    app: str, turn: Turn, outcome: Outcome, before: State, heard: Subscriptions, now: float
) -> Record:
    """`before` is the state that the run saw."""
    if failure := outcome.failure or (
        turn.looped and outcome.result == b"true" and turn.looped.failure
    ):
        return failed(turn, failure, now)
    mail: list[Mail] = [Cancel(name) for name in outcome.cancels]
    if heard and (publish := _publish(app, turn, outcome, before, heard)):
        if len(publish.changes) + len(publish.emitted) > MAX_NOTICES:
            problem = f"a run may send its receivers {MAX_NOTICES:,} events at most"
            return failed(turn, Failure("TOO_LARGE", problem), now)
        mail.append(publish)
    mail += [post(app, task, turn.chain(), now) for task in outcome.tasks]
    call = turn.call
    key = (turn.job.key_owner, call.key, call.digest) if call.key else None
    return Record(now, outcome.result, outcome.writes, outcome.events, turn.ticket, key, None, mail)


def failed(turn: Turn, failure: Failure, now: float) -> Record:
    """It has no key, since a call that failed may be tried again under its own."""
    if turn.committed:
        failure = replace(failure, details={**failure.details, "committed": turn.committed})
    return Record(now, b"null", [], [], turn.ticket, None, failure)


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
) -> Publish | None:
    numbers: dict[Subscription, int] = {}

    def notices(events: Sequence[str], about: int) -> list[tuple[int, int]]:
        subscriptions = (each for event in events for each in heard.get(event, ()))
        return [(numbers.setdefault(each, len(numbers)), about) for each in subscriptions]

    narrower = defaultdict(list)
    for event, space, key in outcome.narrowed:
        narrower[space, key].append(event)
    changes, emitted = [], []
    if turn.method.kind == "transition" and (narrower or not heard.keys().isdisjoint(CHANGES)):
        for number, (space, key, value) in enumerate(outcome.writes):
            if not space.startswith(("~", "!")) and (old := before.get(space, key)) != value:
                kind = "created" if old is None else "deleted" if value is None else "updated"
                changes += notices([kind, "sync", *narrower[space, key]], number)
    for number, each in enumerate(outcome.events):
        if each.kind not in CHANGES:  # their receivers expect a Change
            emitted += notices([each.kind], number)
    return Publish(app, turn.chain(), list(numbers), changes, emitted) if numbers else None
