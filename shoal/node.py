"""A node's data folder: its identity, its keys and a store for each of its replicas."""

import base64
import hmac
import socket
from pathlib import Path

import msgspec

from shoal.disk import make_folder, write_private
from shoal.errors import ShoalError

FORMAT = 1
IDENTITY = "node.json"
GROUPS = "groups"
FIRST_ACCOUNT = "owner"
# The hosts that stand for every address, each with one that leads to it.
EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Identity(msgspec.Struct, rename="camel"):
    node: str
    first_nodes: list[str]  # those that founded the cluster
    cluster_secret: bytes  # the same on all nodes
    receipt_seed: bytes
    format: int = FORMAT

    def key(self, purpose: str) -> str:
        """One of the cluster's first API keys. They are derived, so that none is stored."""
        digest = hmac.digest(self.cluster_secret, purpose.encode(), "sha256")
        return f"shoal_{base64.b32encode(digest[:25]).decode().lower()}"

    def app_secret(self, id: str) -> bytes:
        """What one incarnation of an app seeds its runs, signs tokens and seals secrets with."""
        return self.key(f"app {id}").encode()

    def first_key(self, generation: int) -> str:
        """The first account's key. Whenever one is revoked, the next takes its place."""
        return self.key(FIRST_ACCOUNT + "+" * generation)

    def write(self, folder: Path) -> None:
        make_folder(folder)
        write_private(folder / IDENTITY, msgspec.json.encode(self))

    @classmethod
    def read(cls, folder: Path) -> "Identity | None":
        """None if the file is missing or damaged."""
        try:
            fields = msgspec.json.decode((folder / IDENTITY).read_bytes(), type=dict)
            if fields.get("format", 0) > FORMAT:
                raise ShoalError("BAD_REQUEST", f"{folder} is from a newer shoal: upgrade this one")
            return msgspec.convert(fields, cls)
        except (FileNotFoundError, msgspec.DecodeError):
            return None


class Tls(msgspec.Struct, frozen=True):
    file: Path  # the chain and the key
    certificate: str  # the nodes' own, in PEM


class Node(msgspec.Struct, frozen=True):
    name: str
    folder: Path
    host: str
    port: int
    tls: Tls | None = None
    public_url: str | None = None
    own_host: bool = False  # it has a Ray node to itself

    @property
    def url(self) -> str:
        """Where clients find it."""
        return self.public_url or self.direct_url

    @property
    def direct_url(self) -> str:
        """Where the cluster itself finds it, with no proxy or name server between."""
        return self.url_at(EVERYWHERE.get(self.host, self.host))

    @property
    def certificate(self) -> str | None:
        return self.tls.certificate if self.tls else None

    def url_at(self, host: str) -> str:
        scheme = "https" if self.tls else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{self.port}"

    def listen(self, backlog: int | None = None) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        return socket.create_server((self.host, self.port), family=family, backlog=backlog)

    def group_folder(self, group: str) -> Path:
        return self.folder / GROUPS / group

    def identity(self) -> Identity:
        if not (identity := Identity.read(self.folder)):
            raise ShoalError("UNAVAILABLE", f"{self.name} has lost its {IDENTITY}: restart shoal")
        return identity
