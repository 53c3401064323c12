"""A virtual object for each key."""

import restate

counts = restate.VirtualObject("counts")


@counts.handler()
async def add(ctx: restate.ObjectContext, _: dict) -> int:
    ctx.set("n", count := (await ctx.get("n") or 0) + 1)
    return count


@counts.handler(kind="shared")
async def read(ctx: restate.ObjectSharedContext, _: dict) -> int:
    return await ctx.get("n") or 0


app = restate.app([counts])
