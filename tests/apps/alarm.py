"""Notes when it is rung."""

from shoal.sdk import App, Context

app = App()
rings = app.collection("rings", int)
notes = app.collection("notes", str, ttl=3)


@app.transition
def ring(ctx: Context, name: str) -> None:
    rings[name] = rings.get(name, 0) + 1
    print("rang", name)
    ctx.emit("rang", name)


@app.transition
def ring_later(ctx: Context, name: str, seconds: float, endpoint: str = ".ring") -> None:
    ctx.delay(endpoint, {"name": name}, interval=seconds)


@app.effect
async def ring_now(ctx: Context, name: str, endpoint: str) -> None:
    await ctx.call(endpoint, {"name": name})


@app.transition
def note(ctx: Context) -> None:
    notes["note"] = "soon gone"


@app.observation
def rung(ctx: Context) -> dict[str, int]:
    return dict(rings)
