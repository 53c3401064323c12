"""What lets Ray's head come back without harm to the other hosts.

They have to start again, and all apps with them, if the head has forgotten them or has given them
up. So it keeps its tables on disk, and doesn't run while it can reach none of them. Nothing here
is precious: without it the cluster starts afresh from the nodes' folders.
"""

import hashlib
import json
import os
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor

from shoal.disk import make_folder, write_private
from shoal.launch import banner
from shoal.launch.head import RayNode
from shoal.launch.plan import HEAD_MEMORY, Plan
from shoal.node import Identity

PROBE_S = 1
# Each takes two seconds. Ray gives a host up after 15 s at the least, and Serve a gateway after 10.
MAX_MISSES = 3


class HeadMemory:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._folder = plan, plan.folder / HEAD_MEMORY
        self._mark, self._peers_file = self._folder / "mark", self._folder / "peers.json"
        self._peers: set[str] = set()
        self._misses = 0

    def open(self, identity: Identity | None) -> None:
        """Wait until the head may start, and tell Ray where its tables are."""
        if identity and self._mark.exists() and self._mark.read_text() == self._mark_of(identity):
            if self._peers_file.exists():
                self._peers = set(json.loads(self._peers_file.read_bytes()))
                banner.step(f"Waiting until one of {', '.join(sorted(self._peers))} is in reach")
                while not self._reaches_any():
                    time.sleep(PROBE_S / 4)
            self._mark.unlink()  # tables on which Ray fails to start aren't tried twice
        else:
            shutil.rmtree(self._folder, ignore_errors=True)
        make_folder(tables := self._folder / "tables")
        os.environ.update(RAY_gcs_storage="rocksdb", RAY_gcs_storage_path=str(tables))

    def keep(self, identity: Identity) -> None:
        write_private(self._mark, self._mark_of(identity).encode())

    def is_cut_off(self, hosts: list[RayNode]) -> bool:
        """Whether it is about to give up `hosts`, although the fault is likely its own."""
        others = {host.address for host in hosts} - {self._plan.address}
        if others - self._peers:
            self._peers |= others
            write_private(self._peers_file, json.dumps(sorted(self._peers)).encode())
        self._misses = self._misses + 1 if others and not self._reaches_any() else 0
        return self._misses >= MAX_MISSES

    def _mark_of(self, identity: Identity) -> str:
        """The tables hold actors, which were made for one version and one folder."""
        return hashlib.sha256(self._plan.version.encode() + identity.receipt_seed).hexdigest()

    def _reaches_any(self) -> bool:
        with ThreadPoolExecutor(len(self._peers)) as pool:
            return any(pool.map(self._reaches, self._peers))

    def _reaches(self, address: str) -> bool:
        try:
            socket.create_connection((address, self._plan.port), PROBE_S).close()
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)
        return True
