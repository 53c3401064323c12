"""The messages between host and guest, as docs/components.md describes them."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from shoal.abi import Abi
from shoal.runs import Query
from shoal.sdk import credentials, fetches, messages
from shoal.sdk.context import MAX_KIND_LENGTH

# A space of the host's own begins with "!".
Space = Annotated[str, Meta(pattern=r"\A[^!]", max_length=256)]
Endpoint = Annotated[str, Meta(pattern=messages.ENDPOINT)]
Id = Annotated[str, Meta(pattern=messages.ID)]
Offset = Annotated[int, Meta(ge=0, le=2**53)]
Seconds = Annotated[float, Meta(ge=0, le=messages.MAX_SECONDS)]
SomeSeconds = Annotated[float, Meta(gt=0, le=messages.MAX_SECONDS)]
HeaderName = Annotated[str, Meta(pattern=fetches.HEADER_NAME)]
HeaderValue = Annotated[str, Meta(pattern=fetches.HEADER_VALUE)]
Subject = Annotated[str, Meta(pattern=credentials.SUBJECT)]
Password = Annotated[str, Meta(max_length=credentials.MAX_PASSWORD_LENGTH)]


class Broken(Exception):
    """An entry into the guest gave no usable answer, and the instance can't be used again."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class GuestFailure(Struct, rename="camel"):
    code: Literal[
        "APP_ERROR",
        "BAD_BUNDLE",
        "BAD_RESULT",
        "INVALID_ARGS",
        "LOOP",
        "SAFETY",
        "SEARCH_REFUSED",
        "TIMEOUT",
        "TOO_LARGE",
        "TRAP",
    ]
    message: str
    app_code: str | None = None
    status: Annotated[int, Meta(ge=400, le=599)] | None = None
    file: Annotated[str, Meta(max_length=1024)] | None = None
    line: Annotated[int, Meta(ge=0, le=2**31)] | None = None
    trail: list[str] = []


class Versioned(Struct):
    version: int


class Loaded(Versioned):
    abi: Abi | None = None
    failure: GuestFailure | None = None


class GuestStep(Struct, omit_defaults=True):
    id: str
    result: Raw
    failure: dict[str, Any] | None = None
    wrote: bool = False


class GuestReplay(Struct):
    now: float | None
    seed: str | None
    steps: list[GuestStep]


class GuestRun(Struct, omit_defaults=True):
    method: str
    args: Raw
    caller: str | None = None
    role: str | None = None
    readonly: bool = False
    delivery: Literal["run", "test"] | None = None
    replay: GuestReplay | None = None
    private: str | None = None  # what the names of its caller's spaces begin with


class Request(Struct):
    warm: bool
    now: float
    runs: list[GuestRun]


class GuestWrite(Struct, array_like=True):
    space: str
    key: str
    value: Raw = Raw()  # empty for a delete


class GuestEvent(Struct, forbid_unknown_fields=True):
    kind: Annotated[str, Meta(min_length=1, max_length=MAX_KIND_LENGTH)]
    data: Raw = Raw(b"null")
    audience: list[str] | None = None


class GuestTask(Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    endpoint: Endpoint
    args: Raw = Raw(b"{}")
    on_success: Endpoint | None = None
    on_failure: Endpoint | None = None
    retry: Annotated[list[Seconds], Meta(max_length=messages.MAX_RETRIES)] | None = None
    id: Id | None = None
    interval: Seconds = 0
    overdue: Seconds | None = None
    unchained: bool = False


class Asked(Struct, tag_field="op", forbid_unknown_fields=True):
    id: Id


class GuestCall(Asked, tag="call"):
    endpoint: Endpoint
    args: Raw = Raw(b"{}")


class GuestFetch(Asked, tag="fetch"):
    url: Annotated[str, Meta(pattern=fetches.URL)]
    method: Annotated[str, Meta(pattern=fetches.VERB)] = "GET"
    headers: Annotated[dict[HeaderName, HeaderValue], Meta(max_length=fetches.MAX_HEADERS)] = {}
    body: bytes = b""
    timeout: SomeSeconds | None = None


class GuestLock(Asked, tag="lock"):
    name: Annotated[str, Meta(min_length=1, max_length=messages.MAX_LOCK_LENGTH)]
    ttl: SomeSeconds


class GuestMayRead(Asked, tag="mayRead"):
    endpoint: Endpoint


class GuestHash(Asked, tag="hashPassword"):
    password: Password
    salt: Annotated[
        bytes, Meta(min_length=credentials.SALT_BYTES, max_length=credentials.SALT_BYTES)
    ]


class GuestCheck(Asked, tag="checkPassword"):
    password: Password
    hash: Annotated[str, Meta(max_length=credentials.MAX_HASH_LENGTH)] | None


GuestAsk = GuestCall | GuestFetch | GuestLock | GuestMayRead | GuestHash | GuestCheck


class GuestOutcome(Struct, forbid_unknown_fields=True):
    result: Raw = Raw(b"null")
    writes: list[GuestWrite] = []
    events: list[GuestEvent] = []
    failure: GuestFailure | None = None
    log: list[str] = []
    tasks: list[GuestTask] = []
    cancels: list[Id] = []
    narrowed: list[tuple[str, str, str]] = []
    asks: list[GuestAsk] = []
    strayed: bool = False
    skipped: bool = False  # the event didn't meet the receiver's condition
    response: bool = False  # the result describes an HTTP response
    revokes: Annotated[list[Subject], Meta(max_length=credentials.MAX_REVOKES)] = []
    timed: bool = False  # a view read the clock


class Answer(Struct):
    outcomes: Annotated[list[GuestOutcome], Meta(min_length=1)]


class Get(Struct, tag="get", tag_field="op"):
    space: Space
    keys: list[str]


class Scan(Struct, tag="scan", tag_field="op"):
    space: Space
    limit: Annotated[int, Meta(ge=1)]
    start: str = ""
    stop: str | None = None
    reverse: bool = False


class Count(Struct, tag="count", tag_field="op"):
    space: Space


class Search(Struct, tag="search", tag_field="op"):
    run: int  # the place in the request of the run that asks
    query: Query


class Trail(Struct, tag="trail", tag_field="op"):
    run: int


class Key(Struct, tag="key", tag_field="op"):
    run: int


class GetRequest(Struct, tag="request", tag_field="op"):
    run: int


class GetSecret(Struct, tag="secret", tag_field="op"):
    run: int
    name: str


class MintToken(Struct, tag="token", tag_field="op"):
    run: int
    subject: Subject
    ttl: Annotated[float, Meta(gt=0, le=credentials.MAX_TOKEN_SECONDS)]
    revokes: Annotated[int, Meta(ge=0, le=credentials.MAX_REVOKES)] = 0  # of it, by the run so far


class BlobQuestion(Struct, tag_field="op"):
    run: int


class StatBlob(BlobQuestion, tag="statBlob"):
    id: str


class GetBlob(BlobQuestion, tag="getBlob"):
    id: str
    offset: Offset = 0


class PutBlob(BlobQuestion, tag="putBlob"):
    data: bytes
    offset: Offset = 0
    more: bool = False


class KeepBlob(BlobQuestion, tag="keepBlob"):
    id: str


class DeleteBlob(BlobQuestion, tag="deleteBlob"):
    id: str


class DiscardBlobs(BlobQuestion, tag="discardBlobs"):
    pass


AboutBlobs = StatBlob | GetBlob | PutBlob | KeepBlob | DeleteBlob | DiscardBlobs
AboutRun = Trail | Key | GetRequest | GetSecret | MintToken

read_answer = msgspec.json.Decoder(Answer).decode
read_question = msgspec.json.Decoder(Get | Scan | Count | Search | AboutRun | AboutBlobs).decode
