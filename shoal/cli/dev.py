"""`shoal dev`: deploy an app whenever its source is saved."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from click import argument, option

from shoal.cli import arguments, output, reports
from shoal.cli.connection import PATH, RETRY_SECONDS, name_of
from shoal.client import Client, ShoalError
from shoal.client.credentials import data_folder
from shoal.client.retries import PASSING

POLL_S = 0.1
LOG_EVERY = 5  # polls


@click.command(epilog="ARGS go to the app's init, if the app is new.")
@argument("path", type=PATH)
@argument("args", nargs=-1)
@option("--name", help="By default, the file's or the folder's name.")
@option("--drop", metavar="NAME", multiple=True, help="Let a save lose this field or collection.")
@option("--data", type=PATH, help="The cluster's data folder, if not the nearest .shoal.")
@option("--port", type=click.IntRange(1, 65535), default=8400, help="If it must start a cluster.")
def dev(
    path: Path,
    args: Sequence[str],
    name: str | None,
    drop: Sequence[str],
    data: Path | None,
    port: int,
) -> None:
    """Deploy PATH, and upgrade it on every save, until Ctrl-C. It starts a cluster if none runs."""
    if not path.exists():
        raise ShoalError("BAD_BUNDLE", f"there is no file or folder {path}")
    given = arguments.parse(args, is_text=lambda *_: True)
    loop = Loop(path, name_of(path, name), given, drop)
    try:
        client = _connect(data)
    except ShoalError as error:
        if error.code != "UNAVAILABLE" or (os.environ.get("SHOAL_URL") and not data):
            raise
        _beside_new_cluster(loop, data_folder(data), port)
    else:
        with client:
            loop.run(client)


def _beside_new_cluster(loop: "Loop", folder: Path, port: int) -> None:
    from shoal import launch  # it loads Ray

    threading.Thread(target=lambda: loop.run(_once_up(folder)), daemon=True).start()
    launch.up([], folder, port, None, launch.Listening())


def _connect(data: Path | None) -> Client:
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(Client(data=data, retry_seconds=RETRY_SECONDS))
        client.account()
        stack.pop_all()
    return client


def _once_up(data: Path) -> Client:
    while True:
        with contextlib.suppress(ShoalError):
            return _connect(data)
        time.sleep(POLL_S)


@dataclass
class Loop:
    path: Path
    name: str
    args: dict[str, Any] | None
    drop: Sequence[str]
    logged_until: float = 0
    warned: Sequence[str] = ()  # by the last deploy, so that each save needn't say it again

    def run(self, client: Client) -> None:
        output.line(f"Watching {self.path}. Ctrl-C stops.")
        self.logged_until, handled = time.time(), None
        for count, source in enumerate(self._sources()):
            if source != handled and self._deploy(client):
                handled = source
            if count % LOG_EVERY == 0:
                self._show_log(client)

    def _sources(self) -> Iterator[bytes | str]:
        """The bundle, or why there is none, whenever two looks agree: a save may be under way."""
        from shoal.bundles import pack  # zipfile is slow to load

        last: bytes | str | None = None
        while True:
            try:
                source: bytes | str = pack(self.path)
            except ShoalError as error:
                source = error.message
            if source == last:
                yield source
            last = source
            time.sleep(POLL_S)

    def _deploy(self, client: Client) -> bool:
        """False if the same source should be tried again."""
        try:
            record = client.deploy(self.path, self.name, self.args, drop=self.drop)
        except ShoalError as error:
            output.error(self._located(str(error)))
            if error.code in PASSING:
                time.sleep(1)
                return False
            output.line("Nothing was changed. Save again to retry.")
        else:
            reports.deployed(record, known=self.warned)
            self.args, self.warned = None, record.get("warnings", [])
        return True

    def _show_log(self, client: Client) -> None:
        with contextlib.suppress(ShoalError):
            for line in client.app(self.name).logs():
                if line["time"] > self.logged_until:
                    self.logged_until = line["time"]
                    output.line(f"{line['method']}: {self._located(line['text'])}")

    def _located(self, text: str) -> str:
        """With the author's own paths in place of the bundle's, which an editor can open."""

        def own(found: re.Match[str]) -> str:
            if self.path.is_dir():
                return str(file) if (file := self.path / found[0]).exists() else found[0]
            return str(self.path) if found[0] == "app.py" else found[0]

        return re.sub(r'[\w/-]+\.py(?=:\d|", line )', own, text)
