"""What `shoal up` prints."""

import json
import shlex
import shutil
import sys
from pathlib import Path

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


def _short(path: Path) -> str:
    return shlex.quote(
        str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    )
