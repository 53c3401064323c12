from shoal.sdk import App, Context

app = App()
counts = app.collection("counts", int)


@app.transition(on="sender.sent")
def hear(ctx: Context) -> None:
    counts["heard"] = heard(ctx) + 1


@app.observation
def heard(ctx: Context) -> int:
    return counts.get("heard", 0)
