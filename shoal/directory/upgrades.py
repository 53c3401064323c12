"""An app's log decides which bundle it runs. The directory follows."""

from shoal.directory.apps import existing
from shoal.directory.bundles import release, uploaded_by, whole_bundle
from shoal.directory.tables import Bundle, Receiver, Upgrade, app, bundles, deployments
from shoal.sdk import Context


@app.transition
def hold_bundle(ctx: Context, id: str, hash: str) -> None:
    """Keep it for another day, though the app that is to get it doesn't use it yet."""
    deployment = existing(id)
    last = deployment.last_upgrade
    allowed = hash in (deployment.bundle, last and last.previous) or any(
        uploaded_by(account, hash) for account in (ctx.caller, deployment.owner)
    )
    whole_bundle(hash, allowed=allowed).uploaded = ctx.now.timestamp()


@app.observation
def first_index(ctx: Context, id: str) -> int:
    return deployments[id].first_index if id in deployments else 0


@app.transition
def upgraded(
    ctx: Context,
    id: str,
    upgrade: Upgrade,
    size: int,
    receivers: list[Receiver],
    narrower: list[str],
    has_open_routes: bool,
) -> None:
    """Note a switch, unless a later one is known."""
    deployment = existing(id)
    if upgrade.index > deployment.first_index:
        release(ctx, deployment.bundle)
        # If the news is more than a day late, the bundle's chunks may have gone.
        absent = Bundle(size, deployment.owner, upgrade.time)
        bundles.setdefault(upgrade.bundle, absent).apps += 1
        deployment.bundle, deployment.first_index = upgrade.bundle, upgrade.index
        deployment.receivers, deployment.narrower = receivers, narrower
        deployment.has_open_routes, deployment.last_upgrade = has_open_routes, upgrade
        deployment.revision += 1
