"""Checkout: hold the stock, charge the customer, and give the stock back if the charge fails.

Each step is a task that commits with the step before it, so no crash can leave an order half done.
"""

from dataclasses import dataclass
from typing import Any, Literal

from shoal.sdk import App, AppError, Context

app = App()


@dataclass
class Order:
    customer: str
    items: dict[str, int]
    cents: int
    status: Literal["holding", "charging", "paid", "failed"] = "holding"
    reason: str = ""


orders = app.collection("orders", Order)
app.event("paid", on="updated", when=lambda change: change.after["status"] == "paid")


@app.transition
async def checkout(ctx: Context, order: str, customer: str, items: dict[str, int]) -> Order:
    if not items or min(items.values()) <= 0:
        raise AppError("BAD_ITEMS", "order at least one of each item")
    # Reads are safe to await. What moves money or stock goes in a task.
    products = await ctx.gather(*(ctx.call("catalog.product", {"sku": sku}) for sku in items))
    if order in orders:
        raise AppError("EXISTS", f"the order {order} exists", status=409)
    cents = sum(p["cents"] * count for p, count in zip(products, items.values(), strict=True))
    orders[order] = Order(customer, items, cents)
    ctx.task("inventory.hold", {"order": order, "items": items}, on_success=held, on_failure=failed)
    return orders[order]


@app.transition(public=False)
def held(ctx: Context, order: str) -> None:
    this = orders[order]
    this.status = "charging"
    charge = {"order": order, "customer": this.customer, "cents": this.cents}
    ctx.task("accounts.charge", charge, on_success=charged, on_failure=failed)


@app.transition(public=False)
def charged(ctx: Context, order: str) -> None:
    orders[order].status = "paid"
    ctx.task("inventory.take", {"order": order})
    ctx.emit("settled", {"order": order, "status": "paid"})


@app.transition(public=False)
def failed(ctx: Context, order: str, error: dict[str, Any]) -> None:
    this = orders[order]
    if this.status == "charging":
        ctx.task("inventory.release", {"order": order})
    this.status, this.reason = "failed", error["message"]
    ctx.emit("settled", {"order": order, "status": "failed"})


@app.observation
def get(ctx: Context, order: str) -> Order:
    if order not in orders:
        raise AppError("NOT_FOUND", f"there is no order {order}", status=404)
    return orders[order]


app.route("GET", "/{order}", get)
app.route("PUT", "/{order}", checkout)
