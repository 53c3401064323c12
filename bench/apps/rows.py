from shoal.sdk import App, Context

app = App()
counts = app.collection("counts", int)
bulk = app.collection("bulk", str)


@app.transition
def add(ctx: Context, key: str) -> int:
    counts[key] = counts.get(key, 0) + 1
    ctx.emit("added", key)
    return counts[key]


@app.observation
def total(ctx: Context) -> int:
    return sum(counts.values())


@app.observation
def size(ctx: Context) -> int:
    return len(bulk)
