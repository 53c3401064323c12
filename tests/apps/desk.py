"""An app with one of everything that the console draws."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from shoal.sdk import App, AppError, Context, Response

app = App()
texts = app.collection("texts", str)
counts = app.collection("counts", int)


@dataclass
class Line:
    sku: str
    count: int = 1


@dataclass
class Tree:
    name: str
    children: "list[Tree]" = field(default_factory=list)


@app.observation
def echo(
    ctx: Context,
    size: Literal["small", "large"],
    lines: list[Line],
    prices: dict[str, float],
    note: str | None,
    at: tuple[int, bool],
    either: int | str = 0,
    tree: Tree | None = None,
    when: datetime | None = None,
    limit: int | None = 20,
    anything=None,
):
    """Give the arguments back."""
    return locals() | {"ctx": None}


@app.transition
def say(ctx: Context, text: str, fail: bool = False) -> str:
    print(text)
    if fail:
        raise AppError("REFUSED", text)
    texts[text] = text
    ctx.emit("said", {text: text})
    return text


@app.transition
def fill(ctx: Context, count: int) -> None:
    for number in range(count):
        counts[f"{number:03}"] = number


@app.transition
def count(ctx: Context) -> int:
    counts["calls"] = counts.get("calls", 0) + 1
    return counts["calls"]


@app.effect
async def circle(ctx: Context) -> None:
    await ctx.call(".circle")


@app.transition
def post(ctx: Context, key: str) -> None:
    ctx.task(".take", {"key": key})


@app.transition(public=False)
def take(ctx: Context, key: str) -> None:
    if key not in texts:
        raise AppError("MISSING", f"there is no {key}")
    del texts[key]


@app.transition(confirm=True)
def pay(ctx: Context, amount: int) -> int:
    counts["paid"] = counts.get("paid", 0) + amount
    return counts["paid"]


@app.transition(on=".created", when=lambda change: change.key == "never")
def hear(ctx: Context) -> None:
    pass


@app.observation
def page(ctx: Context, type: str, body: str) -> Response:
    return Response(200, {"content-type": type}, body)


app.route("GET", "/page", page, access="anyone")
