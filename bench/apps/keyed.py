from shoal.sdk import App, Context

app = App()
counts = app.collection("counts", int)


@app.transition
def add(ctx: Context, key: str) -> int:
    counts[key] = count = counts.get(key, 0) + 1
    return count


@app.observation
def read(ctx: Context, key: str) -> int:
    return counts.get(key, 0)


@app.observation
def total(ctx: Context) -> int:
    return sum(counts.values())


@app.transition
def tell(ctx: Context, text: str) -> None:
    ctx.emit("told", text)
