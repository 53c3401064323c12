from shoal.sdk import App, Context

app = App()
cells = app.collection("cells", int)


@app.transition
def add(ctx: Context) -> int:
    cells["hot"] = cells.get("hot", 0) + 1
    return cells["hot"]


@app.observation
def read(ctx: Context, key: str) -> int:
    return cells.get(key, 0)


@app.observation
def under(ctx: Context, key: str) -> list[int]:
    return [value for _, value in cells.scan(key)]
