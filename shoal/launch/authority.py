"""The cluster's own certificate authority, for hosts that were given no certificate.

It is derived from the cluster's secret, so every node can certify its own address, and one
certificate in credentials.json covers the nodes that are added later too.
"""

import hashlib
import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from shoal.node import Identity

# Nothing would renew a certificate while its node runs.
BEGINS, ENDS = datetime(2020, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, False, False, False)


def certify(identity: Identity, hosts: Iterable[str]) -> tuple[str, str]:
    """A new certificate for `hosts` with its key, and the authority's certificate, in PEM."""
    seed = hashlib.sha256(identity.key("certificate authority").encode()).digest()
    signer = ec.derive_private_key(int.from_bytes(seed[:31]), ec.SECP256R1())
    signer_id = x509.SubjectKeyIdentifier.from_public_key(signer.public_key())
    issuer = _name(f"shoal {signer_id.digest.hex()[:16]}")
    draft = x509.CertificateBuilder(issuer, not_valid_before=BEGINS, not_valid_after=ENDS)

    def signed(builder: x509.CertificateBuilder) -> bytes:
        certificate = builder.sign(signer, hashes.SHA256(), ecdsa_deterministic=True)
        return certificate.public_bytes(Encoding.PEM)

    authority = signed(
        draft.subject_name(issuer)
        .public_key(signer.public_key())
        .serial_number(1)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(SIGNS_CERTIFICATES, critical=True)
        .add_extension(signer_id, critical=False)
    )
    key = ec.generate_private_key(ec.SECP256R1())
    issuer_id = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(signer_id)
    own = signed(
        draft.subject_name(_name(identity.node))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(issuer_id, critical=False)
    )
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return (own + secret).decode(), authority.decode()


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
