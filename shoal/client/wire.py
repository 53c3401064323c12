"""The JSON that goes to a node, and what comes back."""

from typing import Any, NotRequired, TypedDict

import httpx

from shoal import values
from shoal.errors import Failure, ShoalError
from shoal.sdk import AppError
from shoal.sdk.codecs import Codecs
from shoal.sdk.errors import DeclarationError, Mismatch

Json = dict[str, Any]


class Event(TypedDict):
    index: int
    seq: int
    kind: str
    data: Any


class Answer(TypedDict):
    index: int
    result: Any
    events: NotRequired[list[Event]]  # a view has none
    receipt: Json


class Update(TypedDict):
    index: int
    result: Any


class Present(TypedDict):
    account: str
    state: Any


class Unsealed(httpx.TransportError):
    """A sealed request got something other than the node's answer, so its outcome is open."""


class Encoder:
    """Gives values the JSON form in which an app reads them, and refuses those that have none."""

    def __init__(self) -> None:
        self._plain = Codecs(stored=False).encode_any

    def body(self, **fields: object) -> bytes:
        """An object of the fields that aren't None."""
        return self.json({name: value for name, value in fields.items() if value is not None})

    def json(self, value: object) -> bytes:
        try:
            return values.encode(self._plain(value))
        except (Mismatch, DeclarationError) as error:
            raise ShoalError("INVALID_ARGS", str(error).removeprefix(".")) from None
        except RecursionError:
            raise ShoalError("TOO_LARGE", "a value is nested too deeply, or holds itself") from None


def failure_in(answer: Json) -> Failure:
    details = dict(answer["error"])
    return Failure(details.pop("code"), details.pop("message"), details)


def exception(failure: Failure) -> AppError | ShoalError:
    if failure.code == "APP_ERROR" and "appCode" in failure.details:
        return AppError(failure.details["appCode"], failure.message, failure.details.get("status"))
    return failure.error()
