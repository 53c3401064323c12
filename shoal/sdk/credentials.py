"""Secrets as an app reads them, and the rules for its users, which the host applies too."""

import re
from typing import TypeVar, overload

from shoal.sdk.attempt import Attempt

T = TypeVar("T")

SUBJECT = r"\A[^\0-\x1f\x7f\ud800-\udfff]{1,256}\Z"
SUBJECT_RULE = "A subject must be a str of 1 to 256 characters, on one line"
MAX_TOKEN_SECONDS = 366 * 24 * 3600
MAX_PASSWORD_LENGTH = 1024
MAX_HASH_LENGTH = 256
MAX_REVOKES = 1000  # in one run
SALT_BYTES = 16


class Secrets:
    """What the app's owner has set, by name."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    def __getitem__(self, name: str) -> str:
        if (value := self.get(name)) is None:
            raise KeyError(f"The app has no secret {name}: set it with `shoal secret set`")
        return value

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    @overload
    def get(self, name: str) -> str | None: ...
    @overload
    def get(self, name: str, default: T) -> str | T: ...
    def get(self, name: str, default: object = None) -> object:
        if not (isinstance(name, str) and name.isascii()):
            return default
        value = self._attempt.ask("secret", name=name)["value"]
        return default if value is None else value


def subject(given: object) -> str:
    if not (isinstance(given, str) and re.match(SUBJECT, given)):
        raise ValueError(SUBJECT_RULE)
    return given


def ttl(given: float) -> float:
    if type(given) not in (int, float) or not 0 < given <= MAX_TOKEN_SECONDS:
        raise ValueError("A token's ttl must be a number of seconds above 0, up to a year")
    return given


def password(given: object) -> str:
    """An error never quotes it."""
    if not (
        isinstance(given, str)
        and re.match(rf"[^\ud800-\udfff]{{0,{MAX_PASSWORD_LENGTH}}}\Z", given)
    ):
        raise ValueError(f"A password must be a str of up to {MAX_PASSWORD_LENGTH:,} characters")
    return given


def password_hash(given: object) -> str | None:
    if given is None or (
        isinstance(given, str) and given.isascii() and len(given) <= MAX_HASH_LENGTH
    ):
        return given
    raise ValueError("check_password takes the password, and then what hash_password gave, or None")
