"""Types and routes of every kind that a typed client or a model must cope with."""

from __future__ import annotations

from dataclasses import dataclass, field, make_dataclass
from datetime import date
from typing import Literal

from shoal.sdk import App, AppError, Context, Response

app = App()


@dataclass
class Tree:
    name: str
    height: int = 1
    planted: date | None = None
    branches: list[Tree] = field(default_factory=list)


@dataclass
class Add:
    op: Literal["add"]
    terms: list[Add | Negate | int]


@dataclass
class Negate:
    op: Literal["negate"]
    term: Add | Negate | int


@dataclass
class Receipt:  # shoal has a type of this name too
    paid: int


@dataclass
class Size:
    least: int


Plot = make_dataclass("Tree", [("area", float)])  # another type named Tree

trees = app.collection("trees", Tree)


@app.transition
def plant(ctx: Context, tree: Tree, water: int = 1) -> Tree:
    """Plant a tree."""
    if tree.name in trees:
        raise AppError("TAKEN", f"{tree.name} stands there already", status=409)
    trees[tree.name] = tree
    ctx.emit("planted", tree.name)
    return tree


@app.transition(public=False)
def fell(ctx: Context, id: str) -> None:
    trees.pop(id, None)


@app.transition(confirm=True)
def sell(ctx: Context) -> Receipt:
    trees["sold"] = Tree("sold")
    return Receipt(1)


@app.observation
def look(ctx: Context, name: str) -> Tree | None:
    return trees.get(name)


@app.observation
def find(ctx: Context, heights: list[int], size: Size | None = None, limit: int = 9) -> list[str]:
    least = size.least if size else 0
    return [t.name for t in trees.values() if t.height in heights and t.height >= least][:limit]


@app.observation
def who(ctx):
    return ctx.caller


@app.computation
def evaluate(ctx: Context, term: Add | Negate | int) -> int:
    if isinstance(term, Add):
        return sum(evaluate(ctx, each) for each in term.terms)
    return -evaluate(ctx, term.term) if isinstance(term, Negate) else term


@app.computation
def größe(ctx: Context, plot: Plot) -> tuple[Plot, str]:
    return plot, "m²"


@app.observation(public=False)
async def meddle(ctx: Context) -> None:
    await ctx.call(".fell", {"id": "oak"})


@app.observation(public=False)
def sign(ctx: Context, name: str) -> Response:
    return Response(200 if name in trees else 404, body=f"<b>{name}</b>", content_type="text/html")


@app.transition(public=False)
def hook(ctx: Context, source: str) -> list[str]:
    return [source, ctx.request.method, ctx.request.path, ctx.request.body.decode()]


app.route("GET", "/", who)
app.route("GET", "/trees", find)
app.route("POST", "/trees", plant)
app.route("GET", "/trees/{name}", look)
app.route("DELETE", "/trees/{id}", fell)
app.route("GET", "/trees/{id}/felling", fell, readonly=False)
app.route("GET", "/trees/{id}/mistake", fell)
app.route("GET", "/trees/{name}/sign", sign)
app.route("POST", "/search", find, readonly=True)
app.route("POST", "/meddle", meddle, readonly=True)
app.route("POST", "/sale", sell)
app.route("POST", "/hooks/{source}", hook, raw=True, access="anyone")
