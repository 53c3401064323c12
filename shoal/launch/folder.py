"""Founding a cluster, and a local cluster's data folder, which holds a folder for each node."""

import secrets
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace as changed

from shoal.consensus import Member
from shoal.coordination.roll import LEAST_DIRECTORY
from shoal.directory import DIRECTORY
from shoal.disk import replace
from shoal.errors import ShoalError
from shoal.node import GROUPS, IDENTITY, Identity, Node
from shoal.settings import Settings
from shoal.store import Store

HOST = "127.0.0.1"
DEFAULT_NODES = 3
MAX_NODES = 9
FOUNDING = "founding"


def open_nodes(data: Path, port: int, count: int | None, settings: Settings) -> list[Node]:
    """The cluster's nodes. A new data folder gets a new cluster."""
    home = data / "nodes"
    if count is not None and not 1 <= count <= MAX_NODES:
        raise ShoalError("BAD_REQUEST", f"--nodes must be from 1 to {MAX_NODES}")
    if not home.exists():
        _found(home, count or DEFAULT_NODES, settings)
    found = {folder.name: Identity.read(folder) for folder in home.iterdir() if folder.is_dir()}
    if not (known := next(filter(None, found.values()), None)):
        raise ShoalError("BAD_REQUEST", f"no node in {home} has a readable node.json")
    if count not in (None, len(known.first_nodes)):
        raise ShoalError(
            "BAD_REQUEST",
            f"the cluster in {data} has {len(known.first_nodes)} nodes: "
            "leave out --nodes, or use another --data",
        )
    nodes = [Node(name, home / name, HOST, port + k) for k, name in enumerate(known.first_nodes)]
    lost = [node.name for node in nodes if not node.group_folder(DIRECTORY).exists()]
    if len(nodes) - len(lost) >= LEAST_DIRECTORY:  # then the rest may have been drained of it
        lost = [name for name in lost if not (home / name / GROUPS).exists()]
    if 2 * len(lost) >= len(nodes):
        raise ShoalError(
            "UNAVAILABLE",
            f"the data of {' and '.join(lost)} is missing from {home}, and a cluster needs more "
            "than half of its nodes: put it back, or restore a copy of the whole data folder",
        )
    for name in known.first_nodes:
        if not found.get(name):  # it was lost, and its replicas will be refilled by the others
            changed(known, node=name, receipt_seed=secrets.token_bytes(32)).write(home / name)
    return nodes


def found_alone(folder: Path, name: str, settings: Settings) -> Identity:
    """Found a cluster of one node, which the others then join, so that one rename decides."""
    draft = folder / FOUNDING  # the folder itself may be a mount point, which can't be renamed
    shutil.rmtree(draft, ignore_errors=True)
    (identity,) = _found_in({name: draft}, settings)
    replace(draft / IDENTITY, folder / IDENTITY)
    finish_founding(folder)
    return identity


def finish_founding(folder: Path) -> None:
    """A founding that was cut short holds if its identity is in place, and else leaves nothing."""
    draft = folder / FOUNDING
    if (folder / IDENTITY).exists() and (draft / GROUPS).exists():
        replace(draft / GROUPS, folder / GROUPS)
    shutil.rmtree(draft, ignore_errors=True)


def _found(home: Path, count: int, settings: Settings) -> None:
    """The nodes' folders appear all at once, or not."""
    draft = home.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    _found_in({f"node{k}": draft / f"node{k}" for k in range(count)}, settings)
    replace(draft, home)


def _found_in(folders: dict[str, Path], settings: Settings) -> list[Identity]:
    """Write each node's first directory store, and then its identity."""
    with ExitStack() as opened:
        stores = {
            name: opened.enter_context(
                closing(Store(Node(name, folder, HOST, 0).group_folder(DIRECTORY), settings))
            )
            for name, folder in folders.items()
        }
        for store in stores.values():
            store.found([Member(first.id, name, voter=True) for name, first in stores.items()])
    secret = secrets.token_bytes(32)
    identities = [Identity(name, [*folders], secret, secrets.token_bytes(32)) for name in folders]
    for identity in identities:
        identity.write(folders[identity.node])
    return identities
