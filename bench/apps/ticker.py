from shoal.sdk import App, Context

app = App()


@app.transition
def tick(ctx: Context, number: int) -> None:
    ctx.emit("tick", {"number": number, "time": ctx.now.timestamp()})
