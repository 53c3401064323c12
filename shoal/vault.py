"""An app's secrets. The gateway seals them, so no entry or store holds one in the clear."""

import base64
import hmac
import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import quote, quote_plus

from nacl.secret import Aead

from shoal import values
from shoal.errors import ShoalError
from shoal.runs import State, Write

if TYPE_CHECKING:
    from shoal.settings import Settings

SPACE = "!secrets"
FORMAT = "1"
REDACTED = "[secret]"
MIN_LINE_LENGTH = 8  # a shorter line of a secret, such as a lone brace, gives nothing away


def seal(app_secret: bytes, name: str, value: str) -> str:
    sealed = _box(app_secret).encrypt(value.encode(), name.encode())
    return f"{FORMAT}:{base64.b64encode(sealed).decode()}"


def read(state: State, app_secret: bytes, name: str) -> str | None:
    if (row := state.get(SPACE, name)) is None:
        return None
    format, _, sealed = values.decode(row).partition(":")
    if format != FORMAT:
        raise ShoalError("INTERNAL", f"the secret {name} is from a newer shoal: upgrade this one")
    return _box(app_secret).decrypt(base64.b64decode(sealed), name.encode()).decode()


def names(state: State) -> list[str]:
    count = state.count(SPACE)
    return [name for name, _ in state.scan(SPACE, "", None, count, False)] if count else []


def change(state: State, name: str, sealed: str | None, settings: "Settings") -> Write:
    """The write that sets a secret, or deletes it."""
    if sealed is None:
        return SPACE, name, None
    if state.get(SPACE, name) is None and state.count(SPACE) >= settings.max_secrets:
        raise ShoalError("TOO_LARGE", f"an app may have {settings.max_secrets} secrets: delete one")
    return SPACE, name, values.encode(sealed)


def redactor(state: State, app_secret: bytes) -> Callable[[str], str]:
    """What hides the app's secrets in a text, in the forms that prints and errors give them."""
    forms: set[str] = set()
    for name in names(state):
        value = read(state, app_secret, name) or ""
        forms |= {value, repr(value)[1:-1], repr(value.encode())[2:-1], json.dumps(value)[1:-1]}
        forms |= {quote(value), quote_plus(value)}
        # A log is kept as lines.
        lines = [line.strip() for line in value.strip().splitlines()]
        forms |= {line for line in lines if len(line) >= MIN_LINE_LENGTH or len(lines) == 1}
    if not forms:
        return str
    found = re.compile("|".join(map(re.escape, sorted(forms, key=lambda form: (-len(form), form)))))
    return lambda text: found.sub(REDACTED, text)


def _box(app_secret: bytes) -> Aead:
    return Aead(hmac.digest(app_secret, b"secrets", "sha256"))
