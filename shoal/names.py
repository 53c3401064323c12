"""How apps, accounts and keys are spelled."""

import hashlib
import re
import secrets
from pathlib import Path

from shoal.errors import ShoalError

KEY_PREFIX = "shoal_"  # of tokens too

_WORD = "[a-z0-9_-]{1,63}"
_RULE = "up to 63 lower-case letters, digits, - and _"


def app_name(text: str) -> str:
    """An app's name in its one spelling, in which the default namespace is left out."""
    if not re.fullmatch(rf"({_WORD}\.)?{_WORD}", text):
        raise ShoalError(
            "BAD_REQUEST",
            f"an app can't be named {text!r}: use `app` or `namespace.app`, each {_RULE}",
        )
    return text.removeprefix("default.")


def source_name(path: Path) -> str:
    """What an app is called by default: as its file or folder."""
    return path.resolve().name if path.is_dir() else path.stem


def namespace(app: str) -> str:
    return app.rpartition(".")[0] or "default"


def full_name(app: str) -> str:
    return app if "." in app else f"default.{app}"


def split_endpoint(endpoint: str, here: str) -> tuple[str, str]:
    """The app and the method that an endpoint names, when the app `here` uses it."""
    app, _, method = endpoint.rpartition(".")
    return app.removeprefix("default.") or here, method


def publishers(on: str, listener: str) -> list[str]:
    """The names of the apps that a receiver's `on` could mean."""
    words = on.split(".")
    spellings = [words[0] or listener, ".".join(words[:2])]
    return list(dict.fromkeys(name.removeprefix("default.") for name in spellings))


def heard_event(on: str, listener: str, publisher: str) -> str | None:
    """Which event of `publisher` a receiver's `on` names, if any. An event's name may hold dots."""
    prefixes = [publisher, full_name(publisher), *([""] if listener == publisher else [])]
    return next((on[len(p) + 1 :] for p in prefixes if on.startswith(f"{p}.")), None)


def account_name(text: str, what: str = "an account") -> str:
    if not re.fullmatch(_WORD, text):
        raise ShoalError("BAD_REQUEST", f"{what} can't be named {text!r}: use {_RULE}")
    return text


def secret_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", text):
        # It isn't quoted, since it may be the value, in the wrong place.
        raise ShoalError("BAD_REQUEST", "a secret's name has up to 64 letters, digits, - and _")
    return text


def new_key() -> str:
    return f"{KEY_PREFIX}{secrets.token_hex(20)}"


def key_hash(key: str) -> str:
    """Keys are long and random, so a fast hash keeps them as safe as a slow one would."""
    return hashlib.sha256(key.encode()).hexdigest()
