"""Finding a cluster, and the keys to it."""

import os
import re
from pathlib import Path

import httpx
import msgspec

from shoal.errors import ShoalError
from shoal.trust.tls import read_certificates

FILE = "credentials.json"
FOLDER = ".shoal"

StrPath = str | os.PathLike[str]


class Credentials(msgspec.Struct, rename="camel"):
    url: str
    nodes: list[str] = []  # empty if only the cluster can say
    key: str | None = None
    ops_key: str | None = None
    root_key: str | None = None
    certificate: str | None = None  # in PEM: the cluster's own, to trust beside the usual ones


def find(
    url: str | None,
    key: str | None,
    ops_key: str | None,
    data: StrPath | None,
    root: str | None = None,
    ca_file: StrPath | None = None,
) -> Credentials:
    """Arguments come before the environment, and the environment before a data folder."""
    named_url = os.environ.get("SHOAL_URL")
    if url is None and data is None:
        url = named_url or None
    found = _read(data_folder(data)) if url is None else Credentials(url)
    # Keys that are set beside SHOAL_URL are for that cluster alone.
    if not named_url or named_url.rstrip("/") == found.url.rstrip("/"):
        key = key or os.environ.get("SHOAL_KEY")
        ops_key = ops_key or os.environ.get("SHOAL_OPS_KEY")
        root = root or os.environ.get("SHOAL_ROOT_KEY")
        ca_file = ca_file or os.environ.get("SHOAL_CA_FILE")
    return Credentials(
        checked_url(found.url),
        [checked_url(node) for node in found.nodes],
        _checked_key(key or found.key),
        _checked_key(ops_key or found.ops_key),
        root or found.root_key,
        read_certificates(Path(ca_file)) if ca_file else found.certificate,
    )


def data_folder(data: StrPath | None) -> Path:
    if named := data or os.environ.get("SHOAL_DATA"):
        return Path(named)
    here = Path.cwd()
    for parent in (here, *here.parents):
        if (parent / FOLDER).is_dir():
            return parent / FOLDER
    return here / FOLDER


def _read(folder: Path) -> Credentials:
    file = folder / FILE
    try:
        return msgspec.json.decode(file.read_text("utf-8-sig"), type=Credentials)
    except FileNotFoundError:
        raise ShoalError(
            "UNAVAILABLE",
            f"found no cluster, as there is no {file}: start one with `shoal up`, "
            "or set SHOAL_DATA to its data folder, or SHOAL_URL and SHOAL_KEY",
        ) from None
    except (OSError, ValueError) as error:
        raise ShoalError(
            "BAD_REQUEST", f"can't read {file}, which `shoal up` writes at each start: {error}"
        ) from None


def checked_url(text: str) -> str:
    try:
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return text.rstrip("/")
    except httpx.InvalidURL:
        pass
    raise ShoalError("BAD_REQUEST", f"{text!r} is not a URL such as http://127.0.0.1:8400")


def _checked_key(key: str | None) -> str | None:
    if key and not re.fullmatch(r"\s*[!-~]+\s*", key):
        raise ShoalError("UNAUTHENTICATED", "a key is one word of ASCII: copy it again")
    return key and key.strip()
