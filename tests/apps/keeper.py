"""Keeps some of everything that a backup must carry."""

from dataclasses import dataclass
from typing import Any

from shoal.sdk import App, AppError, Context

app = App()


@dataclass
class Note:
    text: str
    tag: str


notes = app.collection("notes", Note, search=["text"], index=["tag"])
diary = app.collection("diary", str, private=True)
brief = app.collection("brief", int, ttl=3600)
counts = app.collection("counts", int)
heard = app.collection("heard", list[Any])


@app.init
def begin(ctx: Context) -> None:
    count(ctx, "inits")


@app.transition
def count(ctx: Context, name: str) -> int:
    counts[name] = counts.get(name, 0) + 1
    ctx.emit("counted", name)
    return counts[name]


@app.transition
def write(ctx: Context, keys: list[str], text: str, tag: str = "") -> None:
    for key in keys:
        notes[key] = Note(text, tag)


@app.transition
def pair(ctx: Context) -> None:
    """Two rows that lie far apart in a backup, and are equal at every index."""
    notes["pair"] = Note(str(count(ctx, "pair")), "")


@app.transition
def keep(ctx: Context, secret: str, blob: str) -> None:
    diary["today"], brief["soon"] = secret, 1
    ctx.blobs.keep(blob)


@app.transition
def later(ctx: Context, endpoint: str, args: dict[str, Any], interval: float) -> str:
    return ctx.delay(endpoint, args, interval=interval)


@app.transition
def cancel(ctx: Context, id: str) -> None:
    ctx.cancel(id)


@app.transition
async def hear(ctx: Context, name: str, onward: str = "") -> None:
    if onward:
        await ctx.call(onward, {"name": name})
    heard.setdefault(name, []).append({"caller": ctx.caller, "trail": ctx.trail})


@app.transition
def picky(ctx: Context) -> None:
    if "ready" not in counts:
        raise AppError("NOT_READY", "count ready first")
    count(ctx, "picky")


@app.observation
def look(ctx: Context) -> dict[str, Any]:
    return {
        "notes": len(notes),
        "tagged": [key for key, _ in notes.find(tag="red")],
        "diary": dict(diary),
        "brief": list(brief),
        "counts": dict(counts),
        "heard": dict(heard),
        "pair": int(notes["pair"].text) if "pair" in notes else 0,
    }


@app.observation
def find(ctx: Context, text: str) -> list[str]:
    return [hit.key for hit in notes.search(text)]
