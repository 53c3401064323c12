"""Links to the console."""

import httpx

from shoal.client.credentials import Credentials
from shoal.client.nodes import Request
from shoal.client.session import Session


def address(node_url: str) -> str:
    """A passkey needs a domain, so loopback goes by its name. A certificate may not have that."""
    url = httpx.URL(f"{node_url}/console")
    local = (url.scheme, url.host) == ("http", "127.0.0.1")
    return str(url.copy_with(host="localhost") if local else url)


async def link(session: Session, keys: Credentials) -> str:
    held = {"/account/codes": keys.key, "/ops/codes": keys.ops_key}
    requests = [Request("POST", path) for path, key in held.items() if key]
    codes = [(await session.change(request, "set"))["code"] for request in requests]
    # Only the node that made a code knows it. A fragment is sent to no server.
    node = session.retries.nodes.addresses.current
    return address(node) + (f"#link={'.'.join(codes)}" if codes else "")
