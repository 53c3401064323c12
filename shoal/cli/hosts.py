"""The commands that run on a host of a cluster."""

import os
from collections.abc import Sequence
from pathlib import Path

import click
from click import option

from shoal.cli.connection import PATH
from shoal.errors import ShoalError

home_option = option(
    "--home",
    default="~/shoal",
    show_default=True,
    help="Where each host keeps its data, its log and its plan.",
)


@click.command()
@option("--address", envvar="RAY_ADDRESS", help="Ray's head. By default, that of this host.")
@option("--on", metavar="IP", multiple=True, help="A host for a node. By default, all of Ray's.")
@option(
    "--cluster-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="For cluster.yaml: start Ray too, on the hosts of this file, which `ray up` has left.",
)
@home_option
@option("--port", type=click.IntRange(1, 65535), default=8400, show_default=True, help="Of each.")
@option("--tls-cert", type=PATH, help="A certificate and its chain, in place of shoal's own.")
@option("--tls-key", type=PATH, help="The certificate's key, in PEM.")
@option("--behind-proxy", is_flag=True, help="Listen without TLS: a proxy ends it.")
@option("--url", multiple=True, help="Where clients reach a node. Give it once for each host.")
def start(
    address: str | None,
    on: Sequence[str],
    cluster_file: Path | None,
    home: str,
    port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    behind_proxy: bool,
    url: Sequence[str],
) -> None:
    """Run a node on each host of a Ray cluster, until `shoal stop`."""
    from shoal.launch import fleet  # it loads Ray

    if not home.startswith("~"):
        home = str(Path(home).absolute())
    options = fleet.Options(home, port, tls_cert, tls_key, behind_proxy, url)
    if cluster_file:
        from shoal.launch.launched import Launched

        fleet.start(Launched(cluster_file), options)
    else:
        from shoal.launch.existing import Existing

        fleet.start(Existing(address, on), options)


@click.command()
@home_option
@option("--here", is_flag=True, help="End this host's node only.")
def stop(home: str, here: bool) -> None:
    """End every node of the cluster that this host belongs to. The data stays."""
    from shoal.launch import host
    from shoal.launch.plan import PLAN, Plan

    folder = Path(home).expanduser().absolute()
    if not (plan := Plan.read(folder / PLAN)):
        raise ShoalError(
            "NOT_FOUND",
            f"no node runs from {folder}: run this on a host of the cluster. "
            "Ctrl-C stops `shoal up`",
        )
    if here:
        host.resign(folder)
        click.echo(f"Stopped {plan.address}. The data stays in {plan.data}", err=True)
        return
    os.environ.update({"RAY_AUTH_MODE": "token"} | plan.ray_security)  # Ray reads them as it loads
    from shoal.launch import fleet

    fleet.stop(plan)


COMMANDS = [start, stop]
