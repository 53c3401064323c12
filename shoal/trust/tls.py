"""Whom a TLS connection trusts, and where none is needed."""

import ipaddress
import re
import ssl
from pathlib import Path

from shoal.errors import ShoalError

_CERTIFICATE = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.rpartition(".")[2] == "localhost"


def read_certificates(file: Path) -> str:
    """The certificates in a PEM file, without whatever else it holds."""
    try:
        pem = "\n".join(_CERTIFICATE.findall(file.read_text("latin-1")))
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, ValueError, TypeError):
        raise ShoalError("BAD_REQUEST", f"{file} holds no certificate in PEM form") from None
    except OSError as error:
        raise ShoalError("BAD_REQUEST", f"can't read {file}: {error.strerror}") from None
    return pem


def trusting(context: ssl.SSLContext, certificates: str | None) -> ssl.SSLContext:
    """`context`, which now also trusts these, be they an authority's or a server's own."""
    if certificates:
        context.load_verify_locations(cadata=certificates)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def pinned(certificate: str | None) -> ssl.SSLContext:
    """Trusts this certificate alone, at any address: its names may not lead to this machine."""
    context = trusting(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), certificate)
    context.check_hostname = False
    return context
