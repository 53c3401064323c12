"""A backup between a cluster and a file. Neither way is more than a piece of it in memory."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from pathlib import Path
from typing import IO
from urllib.parse import urlencode

import httpx

from shoal import disk
from shoal.backups import MEDIA_TYPE, Decoder, Header
from shoal.client.nodes import Request
from shoal.client.retries import Retries
from shoal.client.session import Session
from shoal.client.wire import Json
from shoal.errors import ShoalError

ATTEMPTS = 3
PIECE_BYTES = 256 * 1024
PATIENCE_S = 60

Progress = Callable[[int, int], object]  # the bytes so far, and in all


async def download(
    retries: Retries, app: str, path: Path, overwrite: bool, progress: Progress | None
) -> Json:
    request = Request("GET", f"/apps/{app}/backup", stream=True, extra_s=PATIENCE_S)
    with _saying("write", path):
        if not overwrite and (path.exists() or path.is_symlink()):
            raise FileExistsError
        for _ in range(ATTEMPTS):
            with _draft(path) as file, contextlib.suppress(httpx.RequestError):
                async with contextlib.aclosing(await retries.send(request)) as response:
                    header = await _receive(response, file, progress)
                size = file.tell()
                file.flush()
                put = disk.replace if overwrite else disk.add
                await asyncio.to_thread(put, Path(file.name), path)
                if progress:
                    progress(size, size)
                return {"app": header.name, "index": header.index, "bytes": size}
    raise ShoalError("UNAVAILABLE", "the backup's download kept breaking off: try again")


async def upload(
    session: Session, path: Path, options: Mapping[str, object], progress: Progress | None
) -> Json:
    async def pieces() -> AsyncIterator[bytes]:
        sent = 0
        with path.open("rb") as file:
            while data := await asyncio.to_thread(file.read, PIECE_BYTES):
                yield data
                sent += len(data)
                if progress:
                    progress(sent, max(size, sent))

    with _saying("read", path):
        size = path.stat().st_size
        query = urlencode({name: value for name, value in options.items() if value is not None})
        request = Request("POST", f"/restore?{query}", None, {"content-type": MEDIA_TYPE})
        request.upload, request.extra_s = pieces, PATIENCE_S
        record: Json = await session.change(request, "once")
    return record


async def _receive(response: httpx.Response, file: IO[bytes], progress: Progress | None) -> Header:
    decoder = Decoder()
    async for data in response.aiter_bytes(PIECE_BYTES):
        list(decoder.feed(data))
        await asyncio.to_thread(file.write, data)
        if progress and decoder.header:
            progress(file.tell(), max(decoder.header.size, file.tell() + 1))
    return decoder.finish()


@contextlib.contextmanager
def _draft(path: Path) -> Iterator[IO[bytes]]:
    """A file beside `path` that only its owner can read. It goes unless it is moved."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".backup-", delete=False) as file:
        try:
            yield file
        finally:
            Path(file.name).unlink(missing_ok=True)


@contextlib.contextmanager
def _saying(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise ShoalError("EXISTS", f"{path} exists: choose another file, or overwrite it") from None
    except OSError as error:
        raise ShoalError("BAD_REQUEST", f"can't {verb} {path}: {error.strerror}") from None
