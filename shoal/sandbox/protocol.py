"""The messages between host and guest, as docs/components.md describes them."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from shoal.abi import Abi
from shoal.runs import Query
from shoal.sdk.context import MAX_KIND_LENGTH

# A space of the host's own begins with "!".
Space = Annotated[str, Meta(pattern=r"\A[^!]", max_length=256)]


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
        "SEARCH_REFUSED",
        "TOO_LARGE",
        "TRAP",
    ]
    message: str
    app_code: str | None = None
    status: Annotated[int, Meta(ge=400, le=599)] | None = None
    file: Annotated[str, Meta(max_length=1024)] | None = None
    line: Annotated[int, Meta(ge=0, le=2**31)] | None = None


class Versioned(Struct):
    version: int


class Loaded(Versioned):
    abi: Abi | None = None
    failure: GuestFailure | None = None


class GuestRun(Struct, omit_defaults=True):
    method: str
    args: Raw
    caller: str | None = None
    role: str | None = None
    readonly: bool = False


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


class GuestOutcome(Struct, forbid_unknown_fields=True):
    result: Raw = Raw(b"null")
    writes: list[GuestWrite] = []
    events: list[GuestEvent] = []
    failure: GuestFailure | None = None
    log: list[str] = []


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


read_answer = msgspec.json.Decoder(Answer).decode
read_question = msgspec.json.Decoder(Get | Scan | Count | Search).decode
