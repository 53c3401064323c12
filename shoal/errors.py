"""The one error type, and the HTTP status of each code."""

from typing import Any

import msgspec

STATUS = {
    code: status
    for status, codes in {
        400: "BAD_REQUEST RESERVED_METHOD BAD_BUNDLE BAD_BACKUP",
        401: "UNAUTHENTICATED",
        403: "FORBIDDEN",
        404: "APP_NOT_FOUND METHOD_NOT_FOUND NOT_FOUND",
        405: "METHOD_NOT_ALLOWED",
        409: "EXISTS IDEMPOTENCY_MISMATCH CONFLICT",
        412: "CONFIRM_REQUIRED",
        413: "TOO_LARGE",
        422: "INVALID_ARGS APP_ERROR SEARCH_REFUSED BAD_RESULT TRAP INIT_FAILED MIGRATION_FAILED",
        429: "TOO_MANY_STREAMS OVERLOADED",
        500: "LOOP SAFETY INTERNAL",
        503: "NOT_CAUGHT_UP UNAVAILABLE TIMEOUT",
    }.items()
    for code in codes.split()
}


class Failure(msgspec.Struct, omit_defaults=True):
    """An error as plain data, to send or store."""

    code: str
    message: str
    details: dict[str, Any] = {}

    def as_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, **self.details}

    def error(self) -> "ShoalError":
        return ShoalError(self.code, self.message, **self.details)


class ShoalError(Exception):
    """A refusal or fault. `details` are the further fields of its JSON form."""

    def __init__(self, code: str, message: str, **details: Any) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details = details

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    @property
    def status(self) -> int:
        return STATUS.get(self.code, 500)

    @property
    def failure(self) -> Failure:
        return Failure(self.code, self.message, self.details)
