"""The app that the tests of the client and the command line talk to."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Any, Literal
from uuid import UUID

from shoal.sdk import App, AppError, Context

app = App()
counts = app.collection("counts", int)


class Size(Enum):
    SMALL = 1
    LARGE = 2


@dataclass
class Parcel:
    id: UUID
    sent: datetime
    price: Decimal
    size: Size
    label: bytes


@app.init
def start(ctx: Context, first: int = 0) -> None:
    counts["first"] = first


@app.transition
def add(ctx: Context, name: str, padding: Any = None) -> int:
    counts[name] = counts.get(name, 0) + 1
    return counts[name]


@app.observation
def count(ctx: Context, name: str) -> int:
    return counts.get(name, 0)


@app.transition
def say(ctx: Context, kind: str, texts: list[str]) -> None:
    for text in texts:
        print(text)
        ctx.emit(kind, text)


@app.transition
def flood(ctx: Context, events: int) -> None:
    for number in range(events):
        ctx.emit("flood", number)


@app.transition
def refuse(ctx: Context, message: str = "not today") -> None:
    raise AppError("NO", message, 409)


@app.transition
def crash(ctx: Context) -> None:
    raise KeyError("lost")


@app.computation
def describe(ctx: Context, parcel: Parcel) -> str:
    return f"{parcel.id.int} {parcel.sent:%Y %Z} {parcel.price * 2} {parcel.size} {parcel.label!r}"


@app.computation
def echo(
    ctx: Context,
    text: str | None = None,
    number: int = 0,
    choice: Literal["1", 2] = 2,
    method: Any = None,
) -> list[Any]:
    return [text, number, choice, method]
