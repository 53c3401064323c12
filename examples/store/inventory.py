"""Stock. An order holds some while it is being paid for, and then takes it or gives it back."""

from shoal.sdk import App, AppError, Context

app = App()
stock = app.collection("stock", int)  # what is free, by SKU
holds = app.collection("holds", dict[str, int])  # by order


@app.transition
def restock(ctx: Context, sku: str, count: int) -> int:
    if count <= 0:
        raise AppError("BAD_COUNT", "restock at least one")
    stock[sku] = stock.get(sku, 0) + count
    return stock[sku]


@app.observation
def available(ctx: Context, sku: str) -> int:
    return stock.get(sku, 0)


@app.transition(public=False)
def hold(ctx: Context, order: str, items: dict[str, int]) -> None:
    """All of the items or none: a refusal commits nothing."""
    for sku, count in items.items():
        stock[sku] = stock.get(sku, 0) - count
        if stock[sku] < 0:
            raise AppError("OUT_OF_STOCK", f"there are too few of {sku}")
    holds[order] = items


@app.transition(public=False)
def release(ctx: Context, order: str) -> None:
    for sku, count in holds.pop(order).items():
        stock[sku] += count


@app.transition(public=False)
def take(ctx: Context, order: str) -> None:
    del holds[order]
