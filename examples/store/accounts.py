"""The customers, with their credit."""

from dataclasses import dataclass

from shoal.sdk import App, AppError, Change, Context

app = App()


@dataclass
class Account:
    cents: int = 0
    paid_orders: int = 0


accounts = app.collection("accounts", Account)


@app.transition
def deposit(ctx: Context, customer: str, cents: int) -> Account:
    if cents <= 0:
        raise AppError("BAD_AMOUNT", "deposit at least one cent")
    account = accounts.setdefault(customer, Account())
    account.cents += cents
    return account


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
