"""Tokens: signed, expiring credentials for one incarnation of one app."""

import base64
import hmac
from collections.abc import Callable

from msgspec import DecodeError, Struct, msgpack
from msgspec.structs import replace

from shoal.errors import ShoalError

PREFIX = "shoal_token1."  # with the format's version
LINK_SECONDS = 60  # a token that lasts longer may not travel in a URL
USER = "user:"


class Token(Struct, array_like=True, frozen=True, gc=False):
    """It is either one of the app's users', with a `subject`, or an account's."""

    app: str  # the id, which no other app ever has
    issued: float  # for one that a token minted: when the first of them was
    expires: float
    fits_link: bool
    behind: float | None  # when the credential behind it expires; None if that is an API key
    subject: str | None = None
    stamp: int = 0  # of the subject's last revocation before it
    key_hash: str | None = None

    @classmethod
    def of_user(cls, app: str, subject: str, stamp: int, now: float, ttl: float) -> "Token":
        return cls(app, now, now + ttl, ttl <= LINK_SECONDS, now + ttl, subject, stamp)

    @classmethod
    def of_account(cls, app: str, key_hash: str, now: float, ttl: float) -> "Token":
        return cls(app, now, now + ttl, ttl <= LINK_SECONDS, None, key_hash=key_hash)

    def link(self, now: float, ttl: float) -> "Token":
        """A short-lived token of the same holder's."""
        if ttl > LINK_SECONDS:
            raise ShoalError("FORBIDDEN", f"a token mints tokens of up to {LINK_SECONDS} s only")
        expires = min(now + ttl, self.expires)
        behind = self.behind if self.fits_link else self.expires
        return replace(self, expires=expires, fits_link=True, behind=behind)

    def signed(self, secret: bytes) -> str:
        """`secret` is the app's."""
        claims = base64.urlsafe_b64encode(msgpack.encode(self)).rstrip(b"=").decode()
        return f"{PREFIX}{claims}.{_signature(secret, claims)}"

    @classmethod
    def read(cls, text: str, secret_of: Callable[[str], bytes]) -> "Token":
        """What a token says, if it is this cluster's. It may have expired, or been revoked."""
        claims, _, signature = text.removeprefix(PREFIX).partition(".")
        try:
            token = msgpack.decode(base64.urlsafe_b64decode(claims + "=="), type=cls)
        except (DecodeError, ValueError, RecursionError):
            raise not_valid() from None
        expected = _signature(secret_of(token.app), claims)
        if not hmac.compare_digest(signature.encode(), expected.encode()):
            raise not_valid()
        return token


def _signature(secret: bytes, claims: str) -> str:
    digest = hmac.digest(secret, f"{PREFIX}{claims}".encode(), "sha256")
    return base64.urlsafe_b64encode(digest).rstrip(b"=").decode()


def not_valid() -> ShoalError:
    return ShoalError("UNAUTHENTICATED", "this token is not valid here")


def caller_in(callee: str, caller: str | None, app: str) -> str | None:
    """What the app `callee` calls a caller of `app`.

    Apps name their users freely, so away from home `user:ann` is `shop/user:ann`.
    """
    if caller and caller.startswith(USER):
        caller = f"{app}/{caller}"
    return caller and caller.removeprefix(f"{callee}/")
