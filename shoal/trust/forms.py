"""Every signed form. The signer and the verifier both take it from here."""

import base64
from typing import Any, ClassVar, Literal, Self

import msgspec
from nacl import bindings
from nacl.exceptions import CryptoError

from shoal.errors import ShoalError

Json = dict[str, Any]

KEY_BYTES = 32
MAX_NONCE_LENGTH = 256

# For forms, which hold no floats and have ASCII names, this is RFC 8785.
_canonical = msgspec.json.Encoder(order="sorted").encode


class SigningKey:
    def __init__(self, seed: bytes) -> None:
        self.public, self._secret = bindings.crypto_sign_seed_keypair(seed)

    def sign(self, form: "Form") -> Json:
        """The form's fields, and their signature."""
        signed = bindings.crypto_sign(form.text(), self._secret)
        fields: Json = msgspec.to_builtins(form)
        fields["signature"] = as_text(signed[: bindings.crypto_sign_BYTES])
        return fields


class Form(msgspec.Struct, rename="camel", frozen=True):
    PURPOSE: ClassVar[bytes]  # so that no signature is good for two kinds of form

    def text(self) -> bytes:
        return self.PURPOSE + _canonical(self)

    @classmethod
    def verified(cls, signed: object, key: bytes) -> Self:
        """The form in `signed`. Raises ValueError unless `key` has signed it."""
        form, signature = msgspec.convert(signed, cls), msgspec.convert(signed, _Signed).signature
        if len(signature) != bindings.crypto_sign_BYTES or len(key) != KEY_BYTES:
            raise ValueError("its signature or key has the wrong length")
        try:
            bindings.crypto_sign_open(signature + form.text(), key)
        except CryptoError:
            raise ValueError("its signature is wrong") from None
        return form


class _Signed(msgspec.Struct):
    signature: bytes


class Certificate(Form, frozen=True):
    """Signed by the root key."""

    PURPOSE = b"shoal-node-v1\n"
    node: str
    node_key: bytes


class Claim(Form, frozen=True):
    """Signed by a node key, in answer to a nonce."""

    node: str
    kind: Literal["software"]
    nonce: str


class ReplicaClaim(Claim, frozen=True):
    PURPOSE = b"shoal-attestation-v1\n"
    app: str
    receipt_key: bytes
    runtime: str
    bundle: str
    voters: list[str]  # an app's record is unsigned, so it alone could hide a replica


class GatewayClaim(Claim, frozen=True):
    PURPOSE = b"shoal-sealing-key-v1\n"
    sealing_key: bytes


class Receipt(Form, frozen=True):
    """Signed by a receipt key."""

    PURPOSE = b"shoal-receipt-v1\n"
    app: str
    index: int
    node: str
    request_hash: str
    result_hash: str


def as_text(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def untrusted(message: str) -> ShoalError:
    return ShoalError("UNTRUSTED", message)
