"""Uploaded bundles. One that no app uses is dropped after a day."""

from shoal.directory.tables import Bundle, app, bundles, chunks, uploaders
from shoal.sdk import AppError, Context, key

UNUSED_SECONDS = 24 * 3600
MAX_UNUSED_CHUNKS = 4096  # for one account: a gibibyte


def uploaded_by(account: str | None, hash: str) -> bool:
    return key(hash, account or "") in uploaders


def whole_bundle(hash: str, *, allowed: bool) -> Bundle:
    """A hash is no secret, and a backup of any app that runs the bundle holds its source."""
    if not (allowed and hash in bundles and bundles[hash].whole):
        raise AppError("NOT_FOUND", f"you have no bundle {hash}: upload it with POST /bundles")
    return bundles[hash]


@app.transition
def begin_bundle(ctx: Context, hash: str, size: int) -> bool:
    """Returns whether its `size` chunks are still to be put."""
    assert ctx.caller
    now = ctx.now.timestamp()
    if hash not in bundles:
        unused = dict(bundles.find(apps=0))
        for old in [h for h, bundle in unused.items() if now - bundle.uploaded > UNUSED_SECONDS][
            :8
        ]:
            for number in range(unused.pop(old).chunks):
                chunks.pop(key(old, number), None)
            for upload, _ in uploaders.scan(key(old)):
                del uploaders[upload]
            del bundles[old]
        if sum(b.chunks for b in unused.values() if b.uploader == ctx.caller) >= MAX_UNUSED_CHUNKS:
            raise AppError("OVERLOADED", "too many bundles that no app uses: they go after a day")
        bundles[hash] = Bundle(size, ctx.caller, now)
    bundles[hash].uploaded, uploaders[key(hash, ctx.caller)] = now, True
    return not bundles[hash].whole


@app.transition
def put_chunk(ctx: Context, hash: str, number: int, data: str) -> None:
    """An upload puts its chunks in order, so the last makes the bundle whole."""
    chunks[key(hash, number)] = data
    bundles[hash].whole |= number + 1 == bundles[hash].chunks


@app.observation
def get_chunk(ctx: Context, hash: str, number: int) -> str | None:
    return chunks.get(key(hash, number))
