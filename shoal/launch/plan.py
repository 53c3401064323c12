"""What a host is to run. While its home holds a plan, its supervisor keeps a node running."""

import hashlib
import os
from pathlib import Path
from typing import Any

import msgspec

import shoal
from shoal.disk import write_private
from shoal.errors import ShoalError

FORMAT = 1
# In the home.
PLAN, HEAD_MEMORY = "plan.json", "head"


class Plan(msgspec.Struct, frozen=True, rename="camel"):
    home: str  # the same on every host, and it may begin with ~
    address: str  # this host's, as the others reach it
    port: int
    url: str | None
    behind_proxy: bool
    tls: tuple[str, str] | None  # the operator's chain with its key, and the certificate alone
    head: str  # the address and port of Ray's head
    guest: bool  # the head is not shoal's own
    coordinates: bool
    ray_security: dict[str, str]  # the variables for Ray's token and TLS
    settings: dict[str, Any]
    version: str  # of the code and the settings. Hosts that differ in it never run together
    format: int = FORMAT

    @property
    def folder(self) -> Path:
        return Path(self.home).expanduser()

    @property
    def data(self) -> Path:
        """The node's folder. The plan is outside it, so that a host outlives its disk."""
        return self.folder / "data"

    @property
    def runs_head(self) -> bool:
        return self.coordinates and not self.guest

    def write(self, file: Path) -> None:
        write_private(file, msgspec.json.encode(self))

    @classmethod
    def read(cls, file: Path) -> "Plan | None":
        try:
            fields = msgspec.json.decode(file.read_bytes(), type=dict)
            if fields.get("format", 0) > FORMAT:
                raise ShoalError("BAD_REQUEST", f"{file} is from a newer shoal: upgrade this one")
            return msgspec.convert(fields, cls)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise ShoalError(
                "BAD_REQUEST", f"{file} is damaged ({error}): delete it, and start shoal again"
            ) from None


def version_of(settings: dict[str, Any]) -> str:
    digest = hashlib.sha256(msgspec.json.encode(settings, order="sorted"))
    for folder, _, names in sorted(os.walk(shoal.__path__[0], followlinks=True)):
        if "__pycache__" not in folder:
            for name in sorted(names):
                digest.update(Path(folder, name).read_bytes())
    return digest.hexdigest()[:16]
