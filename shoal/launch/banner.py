"""What `shoal up` prints."""

import contextlib
import json
import shlex
import shutil
import sys
from pathlib import Path

from shoal.client import connect, console
from shoal.errors import ShoalError
from shoal.node import Node

BOARD = """\
  {shoal} call board create title='The search is slow'{data}
  {shoal} view board search text=slow{data}
  {shoal} events board --from 0{data}

  KEY=$(python3 -c "import json, sys; print(json.load(sys.stdin)['key'])" < {credentials})
  curl -H "Authorization: Bearer $KEY" {url}/apps/board/intents -d {body}
"""


def step(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def not_upgraded(name: str, path: Path, reason: str) -> None:
    step(f"{name}: {reason}. It goes on serving. To try again: shoal deploy {_short(path)}")


def ready(cluster: list[Node], data: Path, apps: list[str]) -> None:
    """Say where the cluster is, with commands that can be pasted into another terminal."""
    program = Path(sys.executable).with_name("shoal")
    shoal = "shoal" if shutil.which("shoal") == str(program) else _short(program)
    option = "" if data == Path.cwd() / ".shoal" else f" --data {_short(data)}"
    text = f"\nshoal is ready at {', '.join(node.url for node in cluster)}\n"
    text += f"The console is at {_console(cluster[0], data, f'{shoal} console{option}')}\n"
    text += "Ctrl-C stops it. In another terminal, in this folder, try:\n\n"
    text += f"  {shoal} status{option}\n"
    if "board" in apps:
        body = shlex.quote(json.dumps({"method": "create", "args": {"title": "Hello"}}))
        credentials = _short(data / "credentials.json")
        text += BOARD.format(
            shoal=shoal, data=option, credentials=credentials, url=cluster[0].url, body=body
        )
    else:
        text += f"  {shoal} apps{option}\n"
    if "chat" in apps:
        text += f"\nThe chat's page is at {cluster[0].url}/apps/chat/routes/\n"
    print(text, flush=True)


def _console(node: Node, data: Path, command: str) -> str:
    if sys.stdout.isatty():  # a link that signs in must not lie in a log
        with contextlib.suppress(ShoalError), connect(data=data, retry_seconds=0) as client:
            return (
                f"{client.console_link()}\nThat link signs in once, and `{command}` makes another."
            )
    return f"{console.address(node.url)}, and `{command}` makes a link that signs in."


def _short(path: Path) -> str:
    return shlex.quote(
        str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    )
