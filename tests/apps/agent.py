"""Does what a test's script says, so that one app can play any part in a chain.

A script is a list of steps. Each is a list that begins with its name.
"""

import random
from typing import Any

from shoal.sdk import App, AppError, Context, OutcomeUnknown

app = App()
counts = app.collection("counts", int)
notes = app.collection("notes", list[Any])

Script = list[list[Any]]


async def play(ctx: Context, script: Script) -> list[Any]:
    return [await step(ctx, *each) for each in script]


async def step(ctx: Context, name: str, *args: Any) -> Any:
    match name:
        case "add":
            counts[args[0]] = counts.get(args[0], 0) + 1
            return counts[args[0]]
        case "read":
            return counts.get(args[0], 0)
        case "note":
            notes.setdefault(args[0], []).append(await step(ctx, *args[1]))
        case "context":
            return {"caller": ctx.caller, "trail": ctx.trail, "readonly": ctx.readonly}
        case "now":
            return ctx.now.timestamp()
        case "random":
            return random.random()
        case "call":
            return await ctx.call(args[0], {"script": args[1]})
        case "ask":
            return await ctx.call(args[0], args[1])
        case "pass":
            return await ctx.call(args[0], {"script": [["value", await step(ctx, *args[1])]]})
        case "value":
            return args[0]
        case "text":
            return "x" * args[0]
        case "gather":
            return await ctx.gather(*(step(ctx, *each) for each in args))
        case "task":
            ctx.task(args[0], {"script": args[1]}, **(args[2] if args[2:] else {}))
        case "delay":
            return ctx.delay(args[0], {"script": args[1]}, **args[2])
        case "cancel":
            ctx.cancel(args[0])
        case "emit":
            ctx.emit(*args)
        case "discard":
            ctx.discard()
        case "doubt":
            raise OutcomeUnknown("as when a callee is silent")
        case "refuse":
            raise AppError(args[0], "refused on purpose")
        case "crash":
            raise ValueError("crashed on purpose")
        case "try":
            try:
                return await step(ctx, *args[0])
            except Exception as error:
                return [type(error).__name__, str(error), getattr(error, "trail", None)]
        case "either":
            try:
                return await step(ctx, *args[0])
            except AppError:
                return await step(ctx, *args[1])
        case "need":
            if not counts.get(args[0]):
                raise AppError("MISSING", args[0])
        case "fetch":
            response = await ctx.fetch(args[0], **(args[1] if args[1:] else {}))
            return [response.status, response.body.decode()]
        case "locked":
            async with ctx.lock(args[0]):
                return await play(ctx, args[1])
    return None


@app.transition
async def write(ctx: Context, script: Script) -> list[Any]:
    return await play(ctx, script)


@app.effect
async def effect(ctx: Context, script: Script) -> list[Any]:
    return await play(ctx, script)


@app.unmanaged
async def repair(ctx: Context, script: Script) -> list[Any]:
    return await play(ctx, script)


@app.observation
async def look(ctx: Context, script: Script) -> list[Any]:
    return await play(ctx, script)


@app.transition(unchained=True)
async def afresh(ctx: Context, script: Script) -> list[Any]:
    return await play(ctx, script)


@app.computation(unchained=True)
async def walk(ctx: Context, depth: int) -> int:
    return 0 if depth == 0 else int(await ctx.call(".walk", {"depth": depth - 1})) + 1


@app.computation
async def descend(ctx: Context, depth: int) -> int:
    """The length of the trail at the bottom."""
    return int(await ctx.call(".descend", {"depth": depth - 1})) if depth else len(ctx.trail)


@app.transition
async def increment(ctx: Context, name: str, callee: str) -> int:
    """Reads, awaits a write, and only then writes."""
    seen = counts.get(name, 0)
    await ctx.call(callee, {"name": name})
    counts[name] = seen + 1
    return counts[name]


@app.transition
def add(ctx: Context, name: str) -> int:
    counts[name] = counts.get(name, 0) + 1
    return counts[name]


@app.transition
def rearm(ctx: Context, name: str, unchained: bool) -> None:
    counts[name] = counts.get(name, 0) + 1
    if counts[name] < 6:
        args = {"name": name, "unchained": unchained}
        ctx.delay(".rearm", args, interval=0.01, unchained=unchained)


@app.transition(public=False)
def succeeded(ctx: Context, script: Script, result: Any) -> None:
    notes.setdefault("handled", []).append({"script": script, "result": result})


@app.transition(public=False)
def failed(ctx: Context, args: Any, error: Any) -> None:
    notes.setdefault("handled", []).append({"args": args, "error": error})


@app.transition(public=False)
def measured(ctx: Context, result: list[str]) -> None:
    counts["measured"] = counts.get("measured", 0) + len(result[0])


@app.observation
def read(ctx: Context, name: str) -> int:
    return counts.get(name, 0)


@app.observation
def noted(ctx: Context, name: str) -> list[Any]:
    return notes.get(name, [])
