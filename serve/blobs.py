"""Blobs in and out. A transfer holds a few chunks in memory, whatever the blob's size."""

import asyncio
import contextlib
import hashlib
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import Any

import msgspec
from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from shoal.blobs import Blob
from shoal.chains import Chain
from shoal.chunks import CHUNK_BYTES
from shoal.errors import ShoalError
from shoal.group import Group
from shoal.jobs import Call, Job, pack, read_answer
from shoal.serve.about import BYTES, about
from shoal.serve.gate import no_key
from shoal.serve.routing import AccountRoute, Visit, json_response

# Chunks under way for one transfer. More would only keep the app's calls waiting behind them.
WINDOW = 4

router = APIRouter(route_class=AccountRoute)


@router.post("/apps/{app}/blobs")
@about("Upload a blob", {"id": str}, body=BYTES, optional=True, keyed=True)
async def upload(visit: Visit) -> Response:
    group = _group(visit)
    _check_size(visit, int(visit.headers.get("content-length", 0)))

    async def step(method: str, *args: object) -> Any:
        job = Job("call", [Call(method, pack(args))], Chain(visit.account), "shoal")
        answer = await group.send(job, time.monotonic() + visit.settings.request_seconds)
        return msgspec.json.decode(read_answer(answer).result)

    name = await step("__begin_upload")
    digest, size = hashlib.sha256(), 0
    try:
        with _window() as adding:
            async for data in _chunks(visit):
                number, size = size // CHUNK_BYTES, size + len(data)
                _check_size(visit, size)
                await visit.admit_again()
                digest.update(data)
                adding.append(asyncio.create_task(step("__add_chunk", name, number, data)))
                if len(adding) == WINDOW:
                    await adding.popleft()
            while adding:
                await adding.popleft()
    except Exception:
        visit.station.tasks.start(_quietly(step("__abandon_upload", name)))
        raise
    await step("__finish_upload", name, digest.hexdigest(), size)
    return json_response({"id": digest.hexdigest()})


@router.get("/apps/{app}/blobs/{id}")
@about("Download a blob", BYTES, keyed=True)
async def download(visit: Visit) -> Response:
    _group(visit)
    return await send(visit, visit.path_params["id"])


async def send(visit: Visit, id: str) -> Response:
    """A blob, to a caller who has been allowed it."""
    group = visit.line.group
    index, found = await group.run("strong", "__blob", {"id": id})
    blob = msgspec.convert(found, Blob)

    async def read(number: int) -> bytes:
        """From the nearest replica, unless that is behind."""
        args = {"stack": blob.stack, "number": number}
        try:
            _, data = await group.run("stale", "__chunk", args, min_index=index)
        except ShoalError:
            _, data = await group.run("strong", "__chunk", args)
        return msgspec.convert(data, bytes)

    async def body() -> AsyncIterator[bytes]:
        with _window() as reading:
            for number in range(0 if visit.method == "HEAD" else blob.chunks):
                await visit.admit_again()
                reading.append(asyncio.create_task(read(number)))
                if len(reading) == WINDOW:
                    yield await reading.popleft()
            while reading:
                yield await reading.popleft()

    headers = {"content-length": str(blob.size), "x-content-type-options": "nosniff"}
    return StreamingResponse(body(), headers=headers, media_type="application/octet-stream")


def _group(visit: Visit) -> Group:
    if visit.grant.account is None:
        raise no_key()
    return visit.line.group


def _check_size(visit: Visit, size: int) -> None:
    if size > (limit := visit.settings.max_blob_bytes):
        raise ShoalError("TOO_LARGE", f"a blob may take {limit:,} bytes at most")


async def _chunks(visit: Visit) -> AsyncIterator[bytes]:
    waiting = bytearray()
    async for part in visit.stream():
        waiting += part
        while len(waiting) >= CHUNK_BYTES:
            yield bytes(waiting[:CHUNK_BYTES])
            del waiting[:CHUNK_BYTES]
    if waiting:
        yield bytes(waiting)


@contextlib.contextmanager
def _window() -> Iterator[deque[asyncio.Task[Any]]]:
    """Tasks in order. Those that are left at the end are given up."""
    tasks: deque[asyncio.Task[Any]] = deque()
    try:
        yield tasks
    finally:
        for task in tasks:
            if not task.cancel() and not task.cancelled():
                task.exception()  # or asyncio would log that nobody looked


async def _quietly(step: Awaitable[object]) -> None:
    with contextlib.suppress(ShoalError):  # the upload then goes when it is due
        await step
