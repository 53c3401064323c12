"""Files that everyone shares, and notes that each caller has alone."""

import hashlib
import random

from shoal.sdk import App, AppError, BlobStat, Context

app = App()
files = app.collection("files", str)
counts = app.collection("counts", int)
notes = app.collection("notes", str, private=True)


@app.transition
def add(ctx: Context) -> int:
    counts["n"] = counts.get("n", 0) + 1
    return counts["n"]


@app.transition
def note(ctx: Context, name: str, text: str) -> None:
    notes[name] = text


@app.observation
def my_notes(ctx: Context) -> dict[str, str]:
    return dict(notes)


@app.transition
def file(ctx: Context, name: str, id: str) -> None:
    ctx.blobs.keep(id)
    files[name] = id


@app.transition
def make(ctx: Context, name: str, size: int, fail: bool = False) -> str:
    files[name] = ctx.blobs.put(random.Random(size).randbytes(size))
    if fail:
        raise AppError("FAILED", "as asked")
    return files[name]


@app.transition
def remove(ctx: Context, name: str) -> None:
    ctx.blobs.delete(files.pop(name))


@app.observation
def stat(ctx: Context, id: str) -> BlobStat | None:
    return ctx.blobs.stat(id)


@app.observation
def ends(ctx: Context, id: str) -> tuple[int, str]:
    """A blob's length, and the hash of its first and last kibibyte."""
    data = ctx.blobs.get(id)
    return len(data), hashlib.sha256(data[:1024] + data[-1024:]).hexdigest()
