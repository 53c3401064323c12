"""The customers, with their credit, which they buy from a payment provider."""

import hmac
import json
from dataclasses import dataclass

from shoal.sdk import App, AppError, Change, Context

app = App()

MAX_WEBHOOK_AGE_S = 300


@dataclass
class Account:
    cents: int = 0
    paid_orders: int = 0


accounts = app.collection("accounts", Account)
payments = app.collection("payments", int)  # the cents that were credited, by the provider's id


@app.transition
def deposit(ctx: Context, customer: str, cents: int) -> Account:
    if cents <= 0:
        raise AppError("BAD_AMOUNT", "deposit at least one cent")
    account = accounts.setdefault(customer, Account())
    account.cents += cents
    return account


@app.effect
async def top_up(ctx: Context, customer: str, cents: int) -> str:
    """The address at which the customer pays. The credit comes with the provider's webhook."""
    if cents <= 0:
        raise AppError("BAD_AMOUNT", "pay at least one cent")
    headers = {
        "authorization": f"Bearer {ctx.secrets['PAYMENTS_KEY']}",
        "idempotency-key": ctx.idempotency_key,
    }
    payment = {"customer": customer, "cents": cents}
    made = await ctx.fetch(ctx.secrets["PAYMENTS_URL"], "POST", headers, json=payment)
    if made.status >= 300:
        raise AppError("PROVIDER", f"the payment provider answered {made.status}", status=502)
    return str(made.json()["url"])


@app.transition(public=False)
def payment_webhook(ctx: Context) -> None:
    """A provider sends an event until it is acknowledged, and so may send it twice."""
    event = json.loads(verified_body(ctx))
    if event["status"] == "paid" and event["id"] not in payments:
        payments[event["id"]] = event["cents"]
        deposit(ctx, event["customer"], event["cents"])


def verified_body(ctx: Context) -> bytes:
    request = ctx.request
    time, signature = (request.headers.get(name, "") for name in ("x-time", "x-signature"))
    key = ctx.secrets.get("PAYMENTS_KEY", "").encode()
    expected = hmac.new(key, time.encode() + b"." + request.body, "sha256").hexdigest()
    if not (key and hmac.compare_digest(signature.encode(), expected.encode())):
        raise AppError("BAD_SIGNATURE", "the signature doesn't fit the body", status=401)
    if abs(ctx.now.timestamp() - int(time)) > MAX_WEBHOOK_AGE_S:
        raise AppError("TOO_OLD", "the signature is too old", status=401)
    return request.body


@app.observation
def get(ctx: Context, customer: str) -> Account:
    return accounts.get(customer, Account())


@app.transition(public=False)
def charge(ctx: Context, order: str, customer: str, cents: int) -> None:
    account = accounts.setdefault(customer, Account())
    if account.cents < cents:
        raise AppError("DECLINED", f"{customer} has too little credit for the order {order}")
    account.cents -= cents


@app.transition(on="orders.paid")
def count_order(ctx: Context, event: Change) -> None:
    accounts[event.after["customer"]].paid_orders += 1


app.route("GET", "/{customer}", get)
app.route("POST", "/{customer}/top-ups", top_up)
app.route("POST", "/webhook", payment_webhook, raw=True, access="anyone")
