from shoal.sdk import App, Context

app = App()
counts = app.collection("counts", int)


@app.transition
def add(ctx: Context) -> int:
    counts["added"] = counts.get("added", 0) + 1
    return counts["added"]


@app.transition
async def add_after_reading(ctx: Context) -> int:
    await ctx.call("receiver.heard")
    return add(ctx)


@app.transition
def send(ctx: Context) -> int:
    counts["sent"] = counts.get("sent", 0) + 1
    ctx.emit("sent")
    return counts["sent"]
