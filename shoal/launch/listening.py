"""Where the nodes listen, and the URLs at which clients find them."""

import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import NamedTemporaryFile

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from msgspec.structs import replace

from shoal.client.credentials import checked_url
from shoal.disk import write_private
from shoal.errors import ShoalError
from shoal.node import EVERYWHERE, Node, Tls
from shoal.trust.tls import is_loopback, read_certificates

TLS_FILE = "tls.pem"


@dataclass(frozen=True)
class Listening:
    host: str = "127.0.0.1"
    cert: Path | None = None
    key: Path | None = None
    behind_proxy: bool = False
    urls: Sequence[str] = ()  # one for each node, if clients reach them at other addresses

    def __post_init__(self) -> None:
        if not self.host:
            raise _refused("--host needs an address, such as 0.0.0.0")
        if bool(self.cert) != bool(self.key):
            raise _refused("--tls-cert and --tls-key go together")
        if not (is_loopback(self.host) or self.cert or self.behind_proxy):
            raise _refused(
                f"on {self.host}, keys would cross the network in the clear: give --tls-cert and "
                "--tls-key, or --behind-proxy if a proxy ends TLS"
            )
        for url in self.urls:
            checked_url(url)

    def secure(self, data: Path) -> Tls | None:
        """Copy the certificate and key, so that a gateway that starts again serves the same."""
        file = data / TLS_FILE
        file.unlink(missing_ok=True)
        if not (given := self.read_certificate()):
            return None
        write_private(file, given[0].encode())
        return Tls(file, given[1])

    def read_certificate(self) -> tuple[str, str] | None:
        """The chain with its key, and the certificate alone, in PEM."""
        if not (self.cert and self.key):
            return None
        chain = read_certificates(self.cert)
        own = x509.load_pem_x509_certificate(chain.encode())
        begins, ends = own.not_valid_before_utc, own.not_valid_after_utc
        if not begins <= datetime.now(UTC) <= ends:
            raise _refused(f"{self.cert} is valid only from {begins:%F %R} to {ends:%F %R} UTC")
        try:
            pem = f"{chain}\n{self.key.read_text('utf-8-sig', 'replace')}"
            with NamedTemporaryFile() as file:  # it can be loaded from nothing else
                file.write(pem.encode())
                file.flush()
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(file.name, password="")
        except OSError as error:
            raise _refused(
                f"{self.key} must be the key of {self.cert}, in PEM and without a password: {error}"
            ) from None
        return pem, own.public_bytes(Encoding.PEM).decode()

    def place(self, nodes: list[Node], tls: Tls | None) -> list[Node]:
        if self.urls and len(self.urls) != len(nodes):
            raise _refused(f"give --url once for each node: the cluster has {len(nodes)}")
        nodes = [replace(node, host=self.host, tls=tls) for node in nodes]
        urls = list(map(checked_url, self.urls))
        if tls and not urls:
            urls = [node.url_at(self._certified_name(tls)) for node in nodes]
        return [replace(n, public_url=url) for n, url in zip(nodes, urls, strict=False)] or nodes

    def _certified_name(self, tls: Tls) -> str:
        """The host if the certificate names it, or else the first name that it does have."""
        names = [
            str(name.value)
            for extension in x509.load_pem_x509_certificate(tls.certificate.encode()).extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for name in extension.value
            if isinstance(name, x509.DNSName | x509.IPAddress) and "*" not in str(name.value)
        ]
        if not names:
            raise _refused(f"{self.cert} names no single host: give --url once for each node")
        return self.host if self.host in names and self.host not in EVERYWHERE else names[0]


def _refused(message: str) -> ShoalError:
    return ShoalError("BAD_REQUEST", message)
