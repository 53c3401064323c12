"""Uploaded bundles. One that no app uses is dropped after a day."""

from shoal.directory.tables import Bundle, app, bundles, chunks, uploaders
from shoal.sdk import AppError, Context, key

UNUSED_SECONDS = 24 * 3600
MAX_UNUSED_CHUNKS = 4096  # for one account: a gibibyte
DROPPED_AT_ONCE = 8


def uploaded_by(account: str | None, hash: str) -> bool:
    return key(hash, account or "") in uploaders


def whole_bundle(hash: str, *, allowed: bool) -> Bundle:
    """A hash is no secret, and a backup of any app that runs the bundle holds its source."""
    if not (allowed and hash in bundles and bundles[hash].whole):
        raise AppError("NOT_FOUND", f"you have no bundle {hash}: upload it with POST /bundles")
    return bundles[hash]


def release(ctx: Context, hash: str) -> None:
    """An app has ceased to use it, and may want it back for another day."""
    bundles[hash].apps -= 1
    bundles[hash].uploaded = ctx.now.timestamp()


@app.transition
def begin_bundle(ctx: Context, hash: str, size: int) -> bool:
    """Returns whether its `size` chunks are still to be put."""
    assert ctx.caller
    now = ctx.now.timestamp()
    if hash not in bundles:
        _make_room(ctx.caller, now)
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


def _make_room(account: str, now: float) -> None:
    """Expired bundles don't count: a refusal would undo their dropping, and so last for good."""
    unused = dict(bundles.find(apps=0))
    expired = {hash for hash, each in unused.items() if now - each.uploaded > UNUSED_SECONDS}
    held = [each for hash, each in unused.items() if hash not in expired]
    if sum(each.chunks for each in held if each.uploader == account) >= MAX_UNUSED_CHUNKS:
        raise AppError("OVERLOADED", "too many bundles that no app uses: they go after a day")
    for hash in sorted(expired)[:DROPPED_AT_ONCE]:
        for number in range(bundles.pop(hash).chunks):
            chunks.pop(key(hash, number), None)
        for upload, _ in uploaders.scan(key(hash)):
            del uploaders[upload]
