"""From the parts of a backup to entries for a new app. Anyone may have written those parts.

So they get no further than the app's own code could: they hold only what the host can read without
failing, and claim nothing about other apps or accounts that anyone but the app itself is told.
"""

import re
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import msgpack

from shoal import blobs, values
from shoal.backups import PART_BYTES, Answers, Kept, Letter, Letters, Rows, Time, refusal
from shoal.chains import CADENCE, EXPOSITION, Chain
from shoal.chunks import CHUNK_BYTES
from shoal.directory.tables import Deployment
from shoal.errors import Failure, ShoalError
from shoal.jobs import pack
from shoal.mail import ANY_SUBSCRIBER, Message, Post
from shoal.names import full_name, split_endpoint
from shoal.replica import timers
from shoal.runs import Event, Write
from shoal.sdk.layout import DUE
from shoal.store import Record
from shoal.tokens import USER

if TYPE_CHECKING:
    from shoal.settings import Settings

# A change event wraps two values, and so does an error its details, and a route its result.
WRAPPING_LEVELS = 2
_BLOB_DUE_KEY = re.compile("[0-9]{16}:[0-9a-f]{32,64}")
_ENTITY_DUE_KEY = re.compile("[0-9]{16}:")


@dataclass
class Intake:
    source: str  # the app's name in the backup
    app: Deployment
    park: bool  # all messages, as the app's own may lead to calls of other apps
    settings: "Settings"
    messages: int = 0
    parked: int = 0  # of those, the ones that were not parked in the backup
    unvouched: int = 0  # and those whose caller other apps won't be told

    def entry(self, part: Rows | Answers | Letters) -> bytes:
        record = Record(time.time(), b"null", [], [])
        try:
            match part:
                case Rows():
                    record.writes = [self._row(part.space, *row) for row in part.rows]
                case Answers():
                    record.kept = [self._kept(kept, record.time) for kept in part.answers]
                case Letters():
                    record.mail = [self._post(letter) for letter in part.messages]
        except (ShoalError, msgspec.DecodeError, ValueError, RecursionError) as error:
            problem = error.message if isinstance(error, ShoalError) else str(error)
            raise refusal(f"the backup can't be restored: {problem}"[:400]) from None
        # The largest thing that a run can make is an event with a value before and after.
        if len(entry := pack(record)) > 2 * self.settings.max_entry_bytes + 4 * PART_BYTES:
            raise refusal("the backup has a value that is too large for SHOAL_MAX_ENTRY_BYTES")
        if self.messages > 2 * self.settings.max_outbox:
            raise refusal("the backup has too many messages for SHOAL_MAX_OUTBOX")
        return entry

    def _row(self, space: str, key: str, value: bytes) -> Write:
        match space:
            case blobs.CHUNKS:
                sound = len(value) <= CHUNK_BYTES
            case blobs.BLOBS:
                sound = msgpack.decode(value, type=blobs.Blob).is_sound(self.settings)
            case blobs.DUE:
                sound = bool(_BLOB_DUE_KEY.fullmatch(key))
            case timers.SPACE:
                return space, key, values.encode(msgspec.json.decode(value, type=Time))
            case _:
                sound = not space.startswith("!") and (
                    space != DUE or bool(_ENTITY_DUE_KEY.match(key))
                )
                value = values.encode(self._parse(value, f"a value in {space}"))
        if not sound:
            raise ValueError(f"{space} can't hold its row {key!r:.100}")
        return space, key, value

    def _kept(self, kept: Kept, now: float) -> Kept:
        result = values.encode(self._parse(kept.result, "a result", WRAPPING_LEVELS))
        events = [
            Event(event.kind, values.encode(self._parse(event.data, "an event")), event.audience)
            for event in kept.events
        ]
        return Kept(kept.caller, kept.key, kept.digest, min(kept.time, now), result, events)

    def _post(self, letter: Letter) -> Post:
        if not isinstance(args := self._parse(letter.args, "a message", WRAPPING_LEVELS), dict):
            raise ValueError("a message's arguments must be an object")
        app, method = split_endpoint(self._moved(letter.endpoint), self.app.name)
        message = Message(
            app,
            method,
            values.encode(args),
            self._chain(letter),
            subscriber=ANY_SUBSCRIBER if letter.is_event else None,
            on_success=letter.on_success and self._moved(letter.on_success),
            on_failure=letter.on_failure and self._moved(letter.on_failure),
            retry_s=letter.retry,
            expires=letter.expires,
            attempts=letter.attempts,
            failure=None if letter.error is None else self._failure(letter.error),
        )
        if letter.due is None and not message.failure:
            raise ValueError("a parked message must have an error")
        self.messages += 1
        self.unvouched += app != self.app.name and message.chain.only_in is not None
        if letter.due is not None and (reason := self._reason_to_park(app, letter)):
            self.parked += 1
            message.failure = Failure("RESTORED", f"{reason}: replay it to deliver it")
            message.expires = None
            return Post(message, None, letter.name)
        return Post(message, letter.due, letter.name)

    def _reason_to_park(self, app: str, letter: Letter) -> str | None:
        if letter.is_event and self.app.name not in (app, self.source):
            return f"its receiver asked for the events of {self.source}, and this is another app"
        return "it was parked when the app was restored" if self.park else None

    def _moved(self, endpoint: str) -> str:
        app, method = split_endpoint(endpoint, self.source)
        return f"{self.app.name if app == self.source else app}.{method}"

    def _chain(self, letter: Letter) -> Chain:
        """Of its trail, how it began and the app's own hops. A role is looked up on delivery."""
        old, new = f"{full_name(self.source)}.", f"{full_name(self.app.name)}."
        trail = tuple(
            hop.replace(old, new, 1)
            for hop in letter.trail
            if (hop,) in (EXPOSITION, CADENCE) or hop.startswith((old, f"~{old}"))
        )
        chain = Chain(letter.caller, None, trail, letter.readonly, letter.may_search)
        # Its owner may speak for themselves, and an app for its own users.
        if chain.caller not in (None, self.app.owner) and not str(chain.caller).startswith(USER):
            chain.only_in = self.app.id
        return chain

    def _failure(self, text: bytes) -> Failure:
        error = msgspec.convert(self._parse(text, "an error", WRAPPING_LEVELS), dict[str, Any])
        # The operator sees the code and the trail.
        if not re.fullmatch("[A-Z_]{1,64}", code := str(error.pop("code", ""))):
            raise ValueError("an error must have a code")
        msgspec.convert(error.get("trail", []), list[str])
        return Failure(code, str(error.pop("message", "")), error)

    def _parse(self, text: bytes, name: str, deeper: int = 0) -> Any:
        nesting = self.settings.max_nesting + deeper
        return values.parse(text, name=name, code="BAD_BACKUP", max_nesting=nesting)
