"""An app with users, routes and secrets of its own."""

from typing import Any

from shoal.sdk import App, AppError, Context, Response

app = App()
hashes = app.collection("hashes", str)
notes = app.collection("notes", Any, private=True)
seen = app.collection("seen", Any)
fleeting = app.collection("fleeting", int, ttl=0.05)
app.event("gone", on="deleted", when=lambda change: print("gone with", *kept.values()))
kept = {}


@app.transition(public=False)
async def sign_up(ctx: Context, name: str, password: str) -> Response:
    hashed = await ctx.hash_password(password)
    if name in hashes:
        raise AppError("TAKEN", "that name is taken", status=409)
    hashes[name] = hashed
    return Response(201, json={"token": ctx.token(name, 3600)})


@app.observation(public=False)
async def sign_in(ctx: Context, name: str, password: str) -> str:
    if not await ctx.check_password(password, hashes.get(name)):
        raise AppError("WRONG", "wrong name or password", status=401)
    return ctx.token(name, 3600)


@app.observation
def who(ctx: Context) -> list[str | None]:
    return [ctx.caller, ctx.role]


@app.transition
def note(ctx: Context, text: Any) -> list[Any]:
    notes[str(len(notes))] = text
    return list(notes.values())


@app.transition
def tell(ctx: Context, text: str, to: list[str] | None = None) -> None:
    ctx.emit("told", text, audience=to)


@app.transition
def renew(ctx: Context, name: str, then: str = "") -> list[str]:
    """Tokens from before a revocation and from after it."""
    before = ctx.token(name, 3600)
    ctx.revoke(name)
    if then == "fail":
        raise AppError("NO", "no")
    if then == "discard":
        ctx.discard()
    return [before, ctx.token(name, 3600)]


@app.transition
async def renew_and_send(ctx: Context, name: str) -> list[Any]:
    """Were the token not the same in each attempt, this would be a conflict."""
    ctx.revoke(name)
    token = ctx.token(name, 3600)
    await ctx.call(".renew", {"name": "bystander"})
    return [token, await ctx.call(".witness", {"text": token})]


@app.transition
def witness(ctx: Context, text: str) -> str:
    seen[text] = ctx.caller
    return text


@app.observation
def witnessed(ctx: Context, text: str) -> Any:
    return seen.get(text)


@app.computation
def announce(ctx: Context) -> None:
    print("announced to", ctx.caller)


@app.effect
async def relay(ctx: Context, endpoint: str, args: Any = None) -> Any:
    return await ctx.call(endpoint, args)


@app.transition
def send(ctx: Context, endpoint: str, args: Any = None) -> None:
    ctx.task(endpoint, args)


@app.observation
def hand_over(ctx: Context, endpoint: str) -> None:
    ctx.task(endpoint)


@app.transition(confirm=True)
def grave(ctx: Context) -> None:
    pass


@app.transition
def echo(ctx: Context, id: str = "", token: str = "") -> dict[str, Any]:
    return {"request": ctx.request, "caller": ctx.caller, "id": id, "token": token}


@app.transition
def respond(ctx: Context, fields: Any, forged: Any = None) -> Response:
    seen["responded"] = fields
    response = Response(**fields)
    response.headers.update(forged or {})
    return response


@app.computation
def mirror(ctx: Context, value: Any) -> Any:
    return value


@app.observation
def download(ctx: Context, id: str) -> Response:
    if ctx.caller != "user:reader":
        raise AppError("NOT_YOURS", "this is not yours", status=403)
    return Response(blob=id, content_type="image/png")


@app.computation
def page(ctx: Context) -> Response:
    return Response(body="<!doctype html><title>club</title>", content_type="text/html")


@app.computation
def secret_is(ctx: Context, name: str, value: str | None) -> bool:
    return ctx.secrets.get(name) == value


@app.transition
def flash(ctx: Context) -> None:
    fleeting["it"] = 1


@app.unmanaged
def blurt(ctx: Context, name: str) -> None:
    """It has the secret from an earlier run, if there was one."""
    value = kept[name] = kept.get(name) or ctx.secrets[name]
    print("plain", value, "quoted", repr(value), "stored", list(ctx.storage.items()))
    raise ValueError(f"bad key {value}")


app.route("POST", "/users", sign_up, access="anyone")
app.route("POST", "/sessions", sign_in, access="anyone")
app.route("GET", "/", page, access="anyone")
app.route("POST", "/hook/{id}", echo, raw=True, access="anyone")
app.route("POST", "/hook/closed", echo)
app.route("GET", "/hook/{id}", download)
app.route("POST", "/echo", echo)
app.route("GET", "/echo", echo, readonly=False)
app.route("POST", "/respond", respond)
app.route("POST", "/mirror", mirror)
app.route("GET", "/files/{id}", download)
