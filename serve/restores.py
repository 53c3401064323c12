"""A backup's way in: a deploy whose state comes from the request's body, in place of an init."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import ConfigDict, Field

from shoal.backups import Answers, Bundle, Decoder, End, Header, Letters, Part, Rows, refusal
from shoal.chains import Chain
from shoal.directory.tables import Access, Deployment
from shoal.errors import ShoalError
from shoal.jobs import Call, Job
from shoal.names import app_name
from shoal.serve import deploys
from shoal.serve.about import BYTES, about
from shoal.serve.intake import Intake
from shoal.serve.routing import AccountRoute, Body, Visit, json_response, shaped
from shoal.waiting import within

# Each holds a bundle and a few parts in memory. One account may have half of them.
MAX_RESTORES = 8
RENEWALS = 4  # in the time that a deploy may take
MEMBERS_NAMED = 20

router = APIRouter(route_class=AccountRoute)

_under_way: Counter[str] = Counter()


class Options(Body):
    """Who reaches an app is for its new owner to say: a name may be another's in this cluster."""

    model_config = ConfigDict(strict=False)  # a query has only text

    name: str | None = None
    replicas: Annotated[int, Field(ge=1)] | None = None
    access: Access | None = None
    organization: str | None = None
    park: bool = False


@router.post("/restore", status_code=201)
@about(
    "Make an app of a backup",
    deploys.MADE,
    body=BYTES,
    query=Options,
    errors=f"{deploys.MAKING} BAD_BACKUP",
)
async def restore(visit: Visit) -> Response:
    options = shaped(Options, dict(visit.query_params))
    with _slot(visit.account):
        async with contextlib.aclosing(_parts(visit)) as parts:
            return json_response(await _Restore(visit, options, parts).run(), 201)


class _Restore:
    def __init__(self, visit: Visit, options: Options, parts: AsyncIterator[Part]) -> None:
        self._visit, self._options, self._parts = visit, options, parts
        self._header: Header
        self._part: Part  # the next to be dealt with

    async def run(self) -> dict[str, Any]:
        visit, options, header = self._visit, self._options, await anext(self._parts)
        assert isinstance(header, Header)
        self._header = header
        wanted = deploys.Create(
            name=app_name(options.name or header.name),
            bundle=await deploys.accept(visit, await self._bundle()),
            replicas=options.replicas,
            access=options.access,
            organization=options.organization,
            metadata=header.metadata,
        )
        return await deploys.make(visit, wanted, self._fill, header.replicas)

    async def _bundle(self) -> bytes:
        bundle, limit = bytearray(), self._visit.settings.max_bundle_bytes
        while isinstance(part := await anext(self._parts), Bundle):
            bundle += part.data
            if len(bundle) > limit:
                raise ShoalError("TOO_LARGE", f"a bundle may take {limit:,} bytes at most")
        self._part = part
        return bytes(bundle)

    async def _fill(self, app: Deployment) -> list[str]:
        """The bundle is staged after this, so none of the app's code sees a part of its state."""
        station, settings = self._visit.station, self._visit.settings
        intake = Intake(app_name(self._header.name), app, self._options.park, settings)
        group, renewed_at = station.line(app).group, time.monotonic()
        entry = await self._next_entry(intake)
        while entry:
            job = Job("call", [Call("__restore", entry)], Chain(), "shoal")
            logged = group.send(job, time.monotonic() + settings.deploy_seconds)
            try:
                entry = await self._next_entry(intake)
                await logged
            finally:
                logged.cancel()
            if not entry or time.monotonic() - renewed_at > settings.deploy_seconds / RENEWALS:
                renewed_at = time.monotonic()
                await self._visit.admit_again()
                await station.directory.run("call", "renew", id=app.id)
        return list(_warnings(self._header, app, intake))

    async def _next_entry(self, intake: Intake) -> bytes | None:
        if isinstance(part := self._part, End):
            return None
        if not isinstance(part, Rows | Answers | Letters):
            raise refusal("a backup's bundle comes right after its header")
        entry = await asyncio.to_thread(intake.entry, part)
        self._part = await anext(self._parts)
        return entry


async def _parts(visit: Visit) -> AsyncGenerator[Part, None]:
    """The last is the end, which is given only once it is known that nothing follows it."""
    decoder, body, wait_s = Decoder(), visit.stream(), visit.settings.deploy_seconds
    while True:
        try:
            data = await within(anext(body, None), wait_s)
        except TimeoutError:
            raise ShoalError("UNAVAILABLE", f"the upload stood still for {wait_s:g} s") from None
        if data is None:
            break
        for part in decoder.feed(data):
            if not isinstance(part, End):
                yield part
    decoder.finish()
    yield End()


def _warnings(old: Header, app: Deployment, intake: Intake) -> Iterator[str]:
    if old.access != app.access:
        yield f"{old.name} had the access {old.access}, and {app.name} has {app.access}"
    if (organization := old.organization) not in (None, app.organization):
        yield f"{old.name} belonged to the organization {organization}, and {app.name} does not"
    if old.members:
        more = ", …" if len(old.members) > MEMBERS_NAMED else ""
        named = ", ".join(old.members[:MEMBERS_NAMED]) + more
        yield f"{old.name} had members, and {app.name} has none until you add them: {named}"
    if intake.parked:
        yield f"Messages that were parked, for you to replay: {intake.parked}"
    if intake.unvouched:
        yield f"Messages that will reach other apps without their caller: {intake.unvouched}"


@contextlib.contextmanager
def _slot(account: str) -> Iterator[None]:
    if _under_way.total() >= MAX_RESTORES or 2 * _under_way[account] >= MAX_RESTORES:
        raise ShoalError("OVERLOADED", "too many restores are under way: wait for one to end")
    _under_way[account] += 1
    try:
        yield
    finally:
        _under_way[account] -= 1
        if not _under_way[account]:
            del _under_way[account]
