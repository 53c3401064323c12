"""What launchers ask of Ray's head: its nodes, and notes that hosts leave there for each other.

Ray's own client waits without end for a head that is gone, and refuses one that is new.
"""

import socket
from dataclasses import dataclass
from typing import Any

import grpc
from ray._private import grpc_utils
from ray.core.generated import gcs_service_pb2, gcs_service_pb2_grpc

from shoal.actors.labels import NODE
from shoal.errors import ShoalError

PATIENCE_S = 5
SPACE = b"shoal"
# Labels, which come and go with their Ray node.
VERSION, EMPTY, COORDINATES = "shoal/version", "shoal/empty", "shoal/coordinates"
# Notes: the identity of some node of the cluster, and the orders for the Ray node of an id.
CLUSTER, FOUND, STOP = "cluster", "found/{}", "stop/{}"

_messages: Any = gcs_service_pb2
_stubs: Any = gcs_service_pb2_grpc


@dataclass(frozen=True, slots=True)
class RayNode:
    id: str
    address: str
    port: int
    is_head: bool
    labels: dict[str, str]

    def is_listening(self) -> bool | None:
        """None if its host gives no answer."""
        try:
            socket.create_connection((self.address, self.port), 1).close()
        except OSError as error:
            return False if isinstance(error, ConnectionRefusedError) else None
        return True


class Head:
    """Each request raises UNAVAILABLE if the head doesn't answer."""

    def __init__(self, address: str) -> None:
        self.address = address

    def nodes(self) -> list[RayNode]:
        """Those that it takes to be alive."""
        reply = self._ask("NodeInfo", "GetAllNodeInfo", state_filter="ALIVE")
        return [
            RayNode(
                n.node_id.hex(),
                n.node_manager_address,
                n.node_manager_port,
                n.is_head_node,
                dict(n.labels),
            )
            for n in reply.node_info_list
        ]

    def hosts(self) -> list[RayNode]:
        """The nodes that are shoal's."""
        return [node for node in self.nodes() if NODE in node.labels]

    def bury(self, node: RayNode) -> None:
        """Say that a node has ended. Until Ray knows, none of its actors starts elsewhere."""
        death = {"reason": "EXPECTED_TERMINATION"}
        id = bytes.fromhex(node.id)
        self._ask("NodeInfo", "UnregisterNode", node_id=id, node_death_info=death)

    def read(self, key: str) -> bytes:
        """Empty if there is no such note."""
        return bytes(self._note("Get", key).value)

    def offer(self, key: str, value: bytes = b"yes") -> None:
        """Leave a note, unless there is one."""
        self._note("Put", key, value=value, overwrite=False)

    def erase_notes(self) -> None:
        for kind in (CLUSTER, FOUND, STOP):
            self._note("Del", kind.format(""), del_by_prefix=True)

    def _note(self, verb: str, key: str, **fields: object) -> Any:
        method = f"InternalKV{verb}"
        return self._ask("InternalKV", method, key=key.encode(), namespace=SPACE, **fields)

    def _ask(self, service: str, method: str, **fields: object) -> Any:
        request = getattr(_messages, f"{method}Request")(**fields)
        options = [("grpc.enable_http_proxy", 0)]
        try:
            with grpc_utils.init_grpc_channel(self.address, options) as channel:
                stub = getattr(_stubs, f"{service}GcsServiceStub")(channel)
                return getattr(stub, method)(request, timeout=PATIENCE_S)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAUTHENTICATED:
                trouble = "refuses this host's token: ~/.ray/auth_token must be the cluster's"
            else:
                trouble = "doesn't answer"
            raise ShoalError("UNAVAILABLE", f"Ray's head at {self.address} {trouble}") from None
