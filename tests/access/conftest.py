import itertools
from types import SimpleNamespace

import pytest

from tests.harness import ok

SOURCE = """
from shoal.sdk import App, AppError
app = App()
counts = app.collection("counts", int)

@app.transition
def who(ctx):
    return [ctx.caller, ctx.role]

@app.effect
async def relay(ctx, endpoint, args=None):
    return await ctx.call(endpoint, args)

@app.transition
def send(ctx, endpoint, args):
    ctx.task(endpoint, args, retry=[])

@app.transition(confirm=True)
def pay(ctx, amount: int) -> int:
    if amount < 0:
        raise AppError("NEGATIVE", "no")
    counts[ctx.caller] = counts.get(ctx.caller, 0) + amount
    return counts[ctx.caller]

@app.observation(confirm=True)
def reveal(ctx):
    return "revealed"

@app.observation
def paid(ctx):
    return counts.get(ctx.caller, 0)

app.route("POST", "/pay", pay)
"""

_numbers = itertools.count()


@pytest.fixture(scope="module")
def team(light):
    """An organization with an account in each role, an outsider, and an app."""
    name, people = f"team{next(_numbers)}", {}
    for role in ("owner", "admin", "member", "outsider"):
        account, key = light.new_account()
        people[role] = SimpleNamespace(name=account, key=key)
    owner = people["owner"].key
    ok(light.post("/organizations", {"name": name}, key=owner))
    for role in ("admin", "member"):
        path = f"/organizations/{name}/members/{people[role].name}"
        ok(light.request("PUT", path, json={"role": role}, key=owner))
    fields = {"organization": name, "access": "organization", "replicas": 1}
    app = light.deploy(SOURCE, f"{name}.bank", key=owner, **fields)
    yield SimpleNamespace(name=name, app=app, source=SOURCE, **people)
    ok(light.request("DELETE", app.path, key=owner))
