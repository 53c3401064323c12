"""A cluster, as the async client reaches it."""

import asyncio
import ssl
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from shoal.client import backups, console, credentials, tables
from shoal.client.app import AsyncApp
from shoal.client.backups import Progress
from shoal.client.credentials import StrPath
from shoal.client.nodes import Request, Security
from shoal.client.session import Sessions
from shoal.client.tables import Table
from shoal.client.verifying import Trust
from shoal.client.wire import Json
from shoal.errors import ShoalError
from shoal.names import app_name, source_name
from shoal.trust.checks import root_key
from shoal.trust.forms import ReplicaClaim

RETRY_SECONDS = 30.0
# A node that is running answers within five seconds.
ATTEMPT_SECONDS = 7.0
DEPLOY_S = 30
UPGRADE_S = 3600  # a node gives up on a migration by itself, and says so


class AsyncClient:
    """Takes the arguments of `connect`."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        ops_key: str | None = None,
        data: StrPath | None = None,
        retry_seconds: float = RETRY_SECONDS,
        attempt_seconds: float = ATTEMPT_SECONDS,
        sealed: bool = False,
        verify: bool = False,
        root: str | None = None,
        ca: StrPath | ssl.SSLContext | None = None,
    ) -> None:
        tls, ca_file = (ca, None) if isinstance(ca, ssl.SSLContext) else (None, ca)
        found = credentials.find(url, key, ops_key, data, root, ca_file)
        self.url, self._root, self._found = found.url, found.root_key, found
        security = Security(root_key(self._root) if sealed else None, tls)
        trust = Trust(root_key(self._root) if verify else None)
        self._sessions = Sessions(found, retry_seconds, attempt_seconds, security, trust)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections and end the streams."""
        await self._sessions.close()

    def app(self, name: str) -> AsyncApp:
        return AsyncApp(app_name(name), self._sessions)

    async def nodes(self) -> Table:
        """The nodes, and which are alive. It needs the ops key."""
        return tables.nodes(await self.status())

    async def apps(self) -> Table:
        """The record of each app that this account reaches."""
        return tables.apps((await self._sessions.current().get("/apps"))["apps"])

    async def verify_app(self, app: str, root: str | None = None) -> list[ReplicaClaim]:
        """What `verify_app_cluster` does."""
        retries = self._sessions.current().retries
        return await retries.verify_cluster(app_name(app), root_key(root or self._root))

    async def deploy(
        self,
        path: StrPath,
        name: str | None = None,
        args: Mapping[str, object] | None = None,
        replicas: int | None = None,
        access: str | None = None,
        allow_fetch: Sequence[str] = (),
        organization: str | None = None,
        drop: Sequence[str] = (),
    ) -> Json:
        """Make an app of a .py file, a folder, a .zip or a .wasm, and give its record.

        An app that exists is upgraded, and its record then says whether it `changed`. `drop` names
        the stored fields and collections that it may lose.
        """
        from shoal.bundles import pack  # zipfile is slow to load, and only this needs it

        source, session = Path(path), self._sessions.current()
        bundle = await asyncio.to_thread(pack, source)
        name = app_name(source_name(source) if name is None else name)
        if allow_fetch:  # what would stop the last step must stop the first
            from shoal.fetch import host_rule

            allow_fetch = list(map(host_rule, allow_fetch))
            await session.get("/ops/node")
        binary = {"content-type": "application/octet-stream"}
        upload = Request("POST", "/bundles", bundle, binary, extra_s=DEPLOY_S)
        hash = (await session.change(upload, "set"))["bundle"]
        fixed = {"args": args and dict(args), "replicas": replicas, "organization": organization}
        try:
            await session.get(f"/apps/{name}")
        except ShoalError as error:
            if error.code != "APP_NOT_FOUND":
                raise
            body = session.encoder.body(name=name, bundle=hash, access=access, **fixed)
            create = Request("POST", "/apps", body, extra_s=DEPLOY_S)
            record: Json = await session.retries.send(create, "once")
            self._sessions.seen.pop(name, None)
        else:
            record = await self._upgrade(name, hash, drop, access, fixed)
        if allow_fetch:
            await self.allow_fetch(name, allow_fetch)
        return record

    async def restore(
        self,
        path: StrPath,
        name: str | None = None,
        *,
        replicas: int | None = None,
        access: str | None = None,
        organization: str | None = None,
        park: bool = False,
        progress: Progress | None = None,
    ) -> Json:
        """Make a new app of a backup, by default under its old name, and give its record.

        With `park`, its pending messages are parked, and not delivered.
        """
        options = {"replicas": replicas, "access": access, "organization": organization}
        options |= {"name": name and app_name(name), "park": "true" if park else None}
        record = await backups.upload(self._sessions.current(), Path(path), options, progress)
        self._sessions.seen.pop(record["name"], None)
        return record

    async def _upgrade(
        self, name: str, bundle: str, drop: Sequence[str], access: str | None, fixed: Json
    ) -> Json:
        """`fixed` is what only a new app takes."""
        session, path = self._sessions.current(), f"/apps/{name}"
        body = session.encoder.body(
            bundle=bundle, drop=[drop] if isinstance(drop, str) else [*drop]
        )
        upgrade = Request("POST", f"{path}/upgrade", body, extra_s=UPGRADE_S)
        record: Json = await session.change(upgrade, "set")
        if access and access != record["access"]:
            configure = Request("PATCH", path, session.encoder.body(access=access))
            record |= await session.change(configure, "set")
        has = {"replicas": len(record["replicas"]), "organization": record["organization"]}
        if unused := [field for field, given in fixed.items() if given and given != has.get(field)]:
            record["warnings"].append(f"{name} exists, so these had no effect: {', '.join(unused)}")
        return record

    async def allow_fetch(self, app: str, hosts: Sequence[str]) -> None:
        """Set the hosts that an app may fetch from. It needs the ops key."""
        session = self._sessions.current()
        body = session.encoder.body(hosts=list(hosts))
        await session.change(Request("PUT", f"/ops/apps/{app_name(app)}/fetch", body), "set")

    async def request(self, verb: str, path: str, /, **fields: object) -> Any:
        """The answer of any other route. Keyword arguments make its JSON body."""
        session = self._sessions.current()
        if verb == "GET":
            return await session.get(path)
        request = Request(verb, path, session.encoder.body(**fields))
        return await session.change(request, "set" if verb == "PUT" else "once")

    async def graph(self) -> Json:
        """Which receivers of this account's apps hear which events, and the circles in that."""
        graph: Json = await self._sessions.current().get("/graph")
        return graph

    async def parked(self, app: str | None = None) -> list[Json]:
        """An app's parked messages, with payloads. Without an app, those that the ops key sees."""
        session = self._sessions.current()
        page = await session.get(_parked(app))
        messages = list(page["parked"])
        while page.get("next"):
            page = await session.get(f"{_parked(app)}?after={page['next']}")
            messages += page["parked"]
        return messages

    async def replay(self, id: str, app: str | None = None) -> None:
        """Try a parked message again: as the owner of `app`, or else with the ops key."""
        request = Request("POST", f"{_parked(app)}/{quote(id, safe='')}/replay")
        await self._sessions.current().change(request, "once")

    async def discard(self, id: str, app: str | None = None) -> None:
        request = Request("DELETE", f"{_parked(app)}/{quote(id, safe='')}")
        await self._sessions.current().change(request, "once")

    async def account(self) -> str:
        """The name of the account whose key this client has."""
        return str((await self._sessions.current().get("/account"))["account"])

    async def console_link(self) -> str:
        """A link that signs a browser in with this client's keys: once, within 15 minutes."""
        return await console.link(self._sessions.current(), self._found)

    async def status(self) -> Json:
        """The nodes, and the replicas of every app. It needs the ops key."""
        status: Json = await self._sessions.current().get("/ops/status")
        return status

    async def hand_over(self, app: str, node: str) -> Json:
        """Make the replica on `node` lead. This, `move` and `drain` need the ops key."""
        return await AsyncApp(app, self._sessions).hand_over(node)

    async def move(self, app: str, source: str, target: str) -> Json:
        """Begin to move a replica. It has arrived when `status()` shows the app as `settled`."""
        fields = {"from": source, "to": target}
        moving: Json = await self.request("POST", f"/ops/apps/{app_name(app)}/move", **fields)
        return moving

    async def drain(self, node: str) -> Json:
        """Begin to move all off a node. `staying` names the apps that have nowhere to go yet."""
        draining: Json = await self._sessions.current().change(Request("POST", _drain(node)), "set")
        return draining

    async def undrain(self, node: str) -> None:
        await self._sessions.current().change(Request("DELETE", _drain(node)), "set")

    async def create_account(self, name: str) -> Json:
        """A new `{account, key}`. It needs the ops key, and the new key can't be had again."""
        session = self._sessions.current()
        request = Request("POST", "/ops/accounts", session.encoder.body(name=name))
        created: Json = await session.change(request, "once")
        return created


def _parked(app: str | None) -> str:
    return f"/apps/{app_name(app)}/parked" if app else "/ops/parked"


def _drain(node: str) -> str:
    return f"/ops/nodes/{quote(node, safe='')}/drain"
