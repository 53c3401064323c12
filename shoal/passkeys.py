"""WebAuthn ceremonies, whose challenges any node can check without having stored them."""

import hmac
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any

import webauthn
from webauthn.helpers import (
    bytes_to_base64url,
    options_to_json_dict,
    parse_client_data_json,
)
from webauthn.helpers.structs import PublicKeyCredentialDescriptor

from shoal import values
from shoal.directory.tables import Passkey
from shoal.errors import ShoalError

CHALLENGE_SECONDS = 300

Json = dict[str, Any]
Purpose = Sequence[object]  # all that a challenge is bound to


class Passkeys:
    def __init__(self, secret: bytes, rp_id: str, origins: Callable[[], list[str]]) -> None:
        self._secret, self._rp_id, self._origins = secret, rp_id, origins

    def creation_options(self, purpose: Purpose, account: str, known: list[Passkey]) -> Json:
        options = webauthn.generate_registration_options(
            rp_id=self._rp_id,
            rp_name="shoal",
            user_name=account,
            user_id=account.encode(),
            challenge=self._challenge(purpose),
            exclude_credentials=_descriptors(known),
        )
        return options_to_json_dict(options)

    def created(self, purpose: Purpose, credential: Json, name: str) -> Passkey:
        try:
            made = webauthn.verify_registration_response(
                credential=credential,
                expected_challenge=self._own_challenge(purpose, credential),
                expected_rp_id=self._rp_id,
                expected_origin=self._origins(),
            )
        except Exception as error:  # on malformed input, the library's parsers raise all kinds
            raise ShoalError("BAD_REQUEST", f"the credential was refused: {error}") from None
        id, key = bytes_to_base64url(made.credential_id), bytes(made.credential_public_key)
        return Passkey(id, key, name, time.time())

    def demand(self, purpose: Purpose, known: list[Passkey], reason: str) -> ShoalError:
        """The 412 that asks for an assertion."""
        options = webauthn.generate_authentication_options(
            rp_id=self._rp_id,
            challenge=self._challenge(purpose),
            allow_credentials=_descriptors(known),
        )
        way_out = "answer `options` with a passkey, and send the assertion as `confirm`"
        if not known:
            way_out = "register a passkey first, at /account/passkeys"
        options_json = options_to_json_dict(options)
        return ShoalError("CONFIRM_REQUIRED", f"{reason}: {way_out}", options=options_json)

    def asserted(self, purpose: Purpose, known: list[Passkey], assertion: Json) -> str:
        """A name for the challenge that the assertion answers, which begins with its expiry."""
        try:
            challenge = self._own_challenge(purpose, assertion)
            if not (passkey := next((p for p in known if p.id == assertion.get("id")), None)):
                raise ValueError("its passkey is not one of this account's")
            webauthn.verify_authentication_response(
                credential=assertion,
                expected_challenge=challenge,
                expected_rp_id=self._rp_id,
                expected_origin=self._origins(),
                credential_public_key=passkey.public_key,
                credential_current_sign_count=0,  # a challenge is spent once, which says more
            )
        except Exception as error:
            raise self.demand(purpose, known, f"the assertion was refused ({error})") from None
        return f"{int.from_bytes(challenge[:8]):012} {challenge[8:24].hex()}"

    def _challenge(self, purpose: Purpose, head: bytes = b"") -> bytes:
        """An expiry, a nonce, and a code that binds both to the purpose."""
        head = head or int(time.time() + CHALLENGE_SECONDS).to_bytes(8) + secrets.token_bytes(16)
        return head + hmac.digest(self._secret, head + values.encode(purpose), "sha256")

    def _own_challenge(self, purpose: Purpose, credential: Json) -> bytes:
        signed = webauthn.base64url_to_bytes(credential["response"]["clientDataJSON"])
        challenge = parse_client_data_json(signed).challenge
        if not hmac.compare_digest(challenge, self._challenge(purpose, challenge[:24])):
            raise ValueError("its challenge was made for something else")
        if int.from_bytes(challenge[:8]) < time.time():
            raise ValueError("its challenge has expired")
        return challenge


def _descriptors(passkeys: list[Passkey]) -> list[PublicKeyCredentialDescriptor]:
    return [PublicKeyCredentialDescriptor(webauthn.base64url_to_bytes(p.id)) for p in passkeys]
