"""Seeing that a cluster serves, and writing down the way in."""

import json
from pathlib import Path
from typing import Any, Self

import httpx

from shoal.client.credentials import FILE
from shoal.disk import write_private
from shoal.node import FIRST_ACCOUNT, Identity
from shoal.trust.forms import as_text
from shoal.trust.keys import NodeKeys
from shoal.trust.tls import pinned

START_S = 180


class Probe:
    """Asks gateways as the operator."""

    def __init__(self, identity: Identity, certificate: str | None) -> None:
        self._identity = identity
        self._generations: dict[str, int] = {}
        headers = {"authorization": f"Bearer {identity.key('ops')}"}
        tls = pinned(certificate)
        self._http = httpx.Client(headers=headers, timeout=10, trust_env=False, verify=tls)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def first_key(self, urls: list[str]) -> str | None:
        """The first account's key, once each node has learnt it from the directory."""
        for url in urls:
            if url not in self._generations:
                if (generation := self._get(f"{url}/ops/node").get("keyGeneration")) is None:
                    return None
                self._generations[url] = generation
        return self._identity.first_key(max(self._generations.values()))

    def holds_directory(self, url: str, names: list[str]) -> bool:
        """Whether each of these nodes votes in the directory, or was drained of it."""
        status = self._get(f"{url}/ops/status")
        replicas = status.get("directory", {}).get("replicas", [])
        voters = {each["node"] for each in replicas if each["role"] in ("leader", "follower")}
        drained = {each["node"] for each in status.get("nodes", []) if each["drained"]}
        return {*names} <= voters | drained

    def _get(self, url: str) -> dict[str, Any]:
        try:
            return dict(self._http.get(url).raise_for_status().json())
        except httpx.HTTPError:
            return {}


def write_credentials(
    folder: Path, identity: Identity, urls: list[str], key: str, certificate: str | None
) -> None:
    credentials = {
        "url": urls[0],
        "nodes": urls,
        "account": FIRST_ACCOUNT,
        "key": key,
        "opsKey": identity.key("ops"),
        "rootKey": as_text(NodeKeys(identity).root),
    }
    if certificate:
        credentials["certificate"] = certificate
    write_private(folder / FILE, json.dumps(credentials, indent=2).encode() + b"\n")
