"""What a cluster's processes and stores take."""

import contextlib
from urllib.parse import urlsplit

import psutil

MIB = 2**20


def memory_mib(pid):
    """What the process alone holds. Ray's object store is shared, and has a fixed size."""
    info = psutil.Process(pid).memory_info()
    return (info.rss - getattr(info, "shared", 0)) / MIB


def gateway_pid(cluster):
    """Of the first node."""
    port = urlsplit(cluster.url).port
    for process in cluster.processes():
        with contextlib.suppress(psutil.Error):
            if any(
                c.status == "LISTEN" and c.laddr.port == port for c in process.net_connections()
            ):
                return process.pid
    raise LookupError("no process listens on the first node's port")


def stores(app):
    return sorted(app.cluster.data.glob(f"nodes/*/groups/{app.status()['id']}/store.db"))
