from shoal.sdk import App, Context

app = App()
counts = app.collection("counts", int)


@app.transition
def add(ctx: Context) -> int:
    counts["n"] = counts.get("n", 0) + 1
    return counts["n"]


@app.observation
def read(ctx: Context) -> int:
    return counts.get("n", 0)
