"""A little of everything, for tests of the platform."""

import random
import time
import uuid
from typing import Any

from shoal.sdk import App, AppError, Context

app = App()
counts = app.collection("counts", int)
things = app.collection("things", Any)
remembered: list[str] = []


@app.init
def init(ctx: Context, start: int = 0) -> None:
    if start < 0:
        raise AppError("NEGATIVE", "start must not be negative")
    counts["n"] = start


@app.transition
def add(ctx: Context, by: int = 1, name: str = "n", tag: str = "") -> int:
    counts[name] = counts.get(name, 0) + by
    ctx.emit("added", {"value": counts[name], "tag": tag})
    return counts[name]


@app.transition
def take(ctx: Context, amount: int) -> int:
    counts["n"] -= amount
    if counts["n"] < 0:
        raise AppError("TOO_FEW", "there are not so many")
    return counts["n"]


@app.observation
def read(ctx: Context, name: str = "n") -> int:
    return counts.get(name, 0)


@app.transition
def put(ctx: Context, key: str, value: Any, fresh: bool = False) -> Any:
    if fresh and key in things:
        raise AppError("EXISTS", f"{key} exists")
    things[key] = value
    return value


@app.transition
def drop(ctx: Context, key: str) -> None:
    things.pop(key, None)


@app.observation
def get(ctx: Context, key: str) -> Any:
    return things.get(key)


@app.transition
def emit(ctx: Context, kind: str, each: list[Any], audience: list[str] | None = None) -> None:
    for data in each:
        ctx.emit(kind, data, audience)


@app.transition
def remember(ctx: Context, word: str) -> list[str]:
    print("remembering", word)
    remembered.append(word)
    return remembered


@app.transition
def draw(ctx: Context) -> list[str]:
    return [str(random.getrandbits(64)), str(uuid.uuid4())]


@app.computation
def whoami(ctx: Context) -> str | None:
    return ctx.caller


@app.computation
def text(ctx: Context, size: int) -> str:
    return "x" * size


@app.transition(public=False)
def hidden(ctx: Context) -> None:
    counts["n"] = -1


@app.transition
def misbehave(ctx: Context, how: str) -> None:
    counts["n"] = -1
    hoard = []
    while how == "spin":
        pass
    while how == "hog":
        hoard.append(bytearray(1 << 24))
    if how == "sleep":
        time.sleep(60)
    misbehave(ctx, how)
