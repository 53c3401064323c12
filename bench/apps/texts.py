from shoal.sdk import App, Context

app = App()
texts = app.collection("texts", str)


@app.transition
def put(ctx: Context, key: str, text: str) -> None:
    texts[key] = text


@app.transition
def fill(ctx: Context, first: int, count: int) -> None:
    for number in range(first, first + count):
        texts[str(number)] = "x" * 100


@app.observation
def get(ctx: Context, key: str) -> str:
    return texts[key]
