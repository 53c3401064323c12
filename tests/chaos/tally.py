"""The app under test. All that takes effect in it adds one to a count, and says so in an event."""

from typing import Any

from shoal.sdk import App, AppError, Context

# The suite rewrites these for each deploy.
NAME = "tally"
PEERS: list[str] = []
BEAT_S = 0
VERSION = 0

app = App()
Count = str if VERSION % 2 else int  # so that an upgrade has to migrate
counts = app.collection("counts", Count)
# Rows for a snapshot to carry, and to take room on a disk.
latest = app.collection("latest", str)


@app.migrate("counts")
def convert(key: str, old: Any) -> Any:
    return Count(old)


def _next(name: str) -> int:
    counts[name] = Count(int(counts.get(name, 0)) + 1)
    return int(counts[name])


def _emit(ctx: Context, kind: str, **data: Any) -> None:
    ctx.emit(kind, {"serial": _next("events"), **data})


def _count(ctx: Context, tag: str) -> int:
    value = _next("n")
    latest[str(value % 500)] = tag * 20
    _emit(ctx, "counted", tag=tag, value=value, at=ctx.now.timestamp(), version=VERSION)
    return value


@app.transition
def bump(
    ctx: Context, tag: str, if_even: bool = False, send: str = "", to: str = "", delay_s: float = 0
) -> int:
    value = _count(ctx, tag)
    if send == "task":
        ctx.task(f"{to}.receive", {"tag": tag})
    elif send == "delay":
        ctx.delay(f"{to}.receive", {"tag": tag}, interval=delay_s)
    elif send == "event":
        _emit(ctx, f"for_{to}", tag=tag)
    if if_even and value % 2 == 0:  # all of the above must now be undone
        raise AppError("ODD", str(value - 1))
    return value


@app.transition
async def relay(ctx: Context, tag: str, to: str) -> list[int]:
    theirs = await ctx.call(f"{to}.receive", {"tag": tag})
    return [_count(ctx, tag), theirs]


@app.transition
def receive(ctx: Context, tag: str) -> int:
    return _count(ctx, f"{tag}>")


@app.observation
def read(ctx: Context) -> int:
    return int(counts.get("n", 0))


def _hear(peer: str) -> None:
    def hear(ctx: Context, event: dict[str, Any]) -> None:
        _count(ctx, f"{event['tag']}>")

    hear.__name__ = f"hear_{peer}"
    app.transition(on=f"{peer}.for_{NAME}")(hear)


for peer in PEERS:
    _hear(peer)

if BEAT_S:

    @app.transition(every=BEAT_S)
    async def beat(ctx: Context) -> None:
        """As it is async, `ctx.now` is when it came due, however late it runs."""
        _count(ctx, f"beat {ctx.now.timestamp()}")
