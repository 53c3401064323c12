"""A node's signing keys. They are derived from its identity, so that none is stored."""

import hmac

from shoal.node import Identity
from shoal.trust.forms import Certificate, Claim, Json, SigningKey


class NodeKeys:
    def __init__(self, identity: Identity) -> None:
        root = _derived(identity.cluster_secret, b"root signing key")
        self.root = root.public
        self.receipts = SigningKey(identity.receipt_seed)
        self._own = _derived(identity.receipt_seed, b"node signing key")
        self._certificate = root.sign(Certificate(identity.node, self._own.public))

    def attest(self, claim: Claim) -> Json:
        return {**self._own.sign(claim), "certificate": self._certificate}


def _derived(secret: bytes, purpose: bytes) -> SigningKey:
    return SigningKey(hmac.digest(secret, purpose, "sha256"))
