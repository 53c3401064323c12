"""A counter whose every answer, a refusal too, tells what the count was."""

from shoal.sdk import App, AppError, Context

app = App()
counts = app.collection("counts", int)


@app.transition
def bump(ctx: Context, tag: str, only_if_even: bool = False) -> int:
    seen = counts.get("n", 0)
    counts["n"] = seen + 1
    ctx.emit("bumped", {"value": seen + 1, "tag": tag})
    if only_if_even and seen % 2:
        raise AppError("ODD", str(seen))
    return seen + 1


@app.observation
def read(ctx: Context) -> int:
    return counts.get("n", 0)
