"""A backup's way out: one replica writes it, and the gateway passes it on."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from shoal.backups import MEDIA_TYPE, Header
from shoal.errors import Failure, ShoalError
from shoal.network import Unreachable
from shoal.serve.about import Media, about
from shoal.serve.routing import OwnerRoute, Visit
from shoal.waiting import within

# A replica waits two seconds to catch up, and then says that it hasn't.
BEGIN_S = 2.5

router = APIRouter(route_class=OwnerRoute)


@router.get("/apps/{app}/backup")
@about("Download a backup", Media(MEDIA_TYPE), errors="NOT_CAUGHT_UP")
async def backup(visit: Visit) -> Response:
    app, group = visit.deployment, visit.line.group
    members = await visit.directory("strong", "list_members", id=app.id)
    header = Header(app.name, app.access, app.organization, members, app.replicas, app.metadata)
    index, _ = await group.run("strong", "__newest_event")
    failure = Failure("UNAVAILABLE", "no replica of the app could begin a backup: try again")
    for node in group.nodes:
        match await _ask(visit, node, "begin_backup", header, index, wait_s=BEGIN_S):
            case str(id):
                return _Download(visit, node, id)
            case Failure() as refused:
                failure = refused
    raise failure.error()


class _Download(StreamingResponse):
    """If it can't go on, the connection is dropped, so that no client takes a part for all."""

    def __init__(self, visit: Visit, node: str, id: str) -> None:
        self._visit, self._node, self._id = visit, node, id
        saved_as = f'attachment; filename="{visit.deployment.name}.backup"'
        headers = {"content-disposition": saved_as, "cache-control": "no-store"}
        super().__init__(self._pieces(), headers=headers, media_type=MEDIA_TYPE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with contextlib.suppress(ShoalError):
                await super().__call__(scope, receive, send)
        finally:
            self._visit.station.tasks.start(_ask(self._visit, self._node, "end_backup", self._id))

    async def _pieces(self) -> AsyncIterator[bytes]:
        visit, offset = self._visit, 0
        while data := await _ask(visit, self._node, "read_backup", self._id, offset):
            await visit.admit_again()
            if not visit.grant.manages:
                break
            yield data
            offset += len(data)
        if data != b"":
            raise ShoalError("UNAVAILABLE", "the backup broke off")


async def _ask(visit: Visit, node: str, method: str, *args: Any, wait_s: float = 0) -> Any:
    """A replica's answer, or None if it gives none."""
    with contextlib.suppress(Unreachable, TimeoutError):
        asked = visit.line.group.ask(node, method, *args)
        return await within(asked, wait_s or visit.settings.backup_seconds)
    return None
