"""Giving an app another bundle. Its leader does all of it, so this gateway may die at any point."""

import contextlib
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from shoal import wiring
from shoal.chains import Chain
from shoal.directory.tables import Deployment
from shoal.errors import ShoalError
from shoal.serve.about import about
from shoal.serve.apps import RECORD, record
from shoal.serve.deploys import Hash
from shoal.serve.routing import Body, OwnerRoute, Visit, json_response

router = APIRouter(route_class=OwnerRoute)


class Upgrade(Body):
    bundle: Hash
    drop: list[Annotated[str, Field(min_length=1)]] | None = None


@router.post("/apps/{app}/upgrade")
@about(
    "Give an app another bundle",
    RECORD.fields | {"changed": bool, "warnings": [str]},
    body=Upgrade,
    errors="BAD_BUNDLE CONFLICT MIGRATION_FAILED",
)
async def upgrade(visit: Visit) -> Response:
    wanted, group = await visit.parse(Upgrade), visit.line.group
    await visit.directory("call", "hold_bundle", id=group.id, hash=wanted.bundle)
    args = {"bundle": wanted.bundle, "drop": wanted.drop or []}
    chain, wait_s = Chain(visit.account), visit.settings.upgrade_seconds
    try:
        await group.run("strong", "__newest_event")  # without a leader, fail in the usual time
        _, done = await group.run("call", "__upgrade", args, chain=chain, wait_s=wait_s)
    except ShoalError as error:
        if error.code != "TIMEOUT":
            raise
        raise _open("the upgrade may have taken effect") from None
    with contextlib.suppress(ShoalError):
        if (await group.run("strong", "__told", wait_s=visit.settings.deploy_seconds))[1]:
            app, warnings = await _upgraded(visit)
            done["warnings"] += warnings
            return json_response(record(app) | done)
    raise _open(
        "the app runs the new bundle, but the directory, or an app that it hears, has yet to learn "
        "that, which happens by itself"
    )


async def _upgraded(visit: Visit) -> tuple[Deployment, list[str]]:
    """The app's record and its warnings, once the replicas that can be reached have switched."""
    app, *neighbours = await visit.station.directory.wired(visit.deployment.id)
    line = visit.station.line(app)
    await line.group.poll("passes", app.first_index - 1)
    return app, wiring.warnings([app, *neighbours], app, (await line.code.follow()).abi)


def _open(problem: str) -> ShoalError:
    return ShoalError("TIMEOUT", f"{problem}. It is safe to send the same upgrade again")
