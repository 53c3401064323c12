"""A local cluster's data folder, which holds a folder for each node."""

import secrets
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace as changed

from shoal.consensus import Member
from shoal.directory import DIRECTORY
from shoal.disk import replace
from shoal.errors import ShoalError
from shoal.node import Identity, Node
from shoal.settings import Settings
from shoal.store import Store

HOST = "127.0.0.1"
DEFAULT_NODES = 3
MAX_NODES = 9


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


def _found(home: Path, count: int, settings: Settings) -> None:
    """Write each node's identity and first directory store. They appear all at once, or not."""
    draft = home.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    names = [f"node{k}" for k in range(count)]
    secret = secrets.token_bytes(32)
    with ExitStack() as opened:
        stores = {}
        for name in names:
            node = Node(name, draft / name, HOST, 0)
            Identity(name, names, secret, secrets.token_bytes(32)).write(node.folder)
            stores[name] = opened.enter_context(
                closing(Store(node.group_folder(DIRECTORY), settings))
            )
        for store in stores.values():
            store.found([Member(first.id, name, voter=True) for name, first in stores.items()])
    replace(draft, home)
