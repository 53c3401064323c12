"""What the README shows works as it is written."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(command, cluster, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "SHOAL_DATA": str(cluster.data), "PATH": path}
    return subprocess.check_output(command, env=environment, cwd=folder, text=True)


def test_the_readmes_app_is_deployed_and_used(cluster, tmp_path):
    _, app, shell, python = re.findall(r"```\w+\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    (tmp_path / "guestbook.py").write_text(app)
    printed = run(["sh", "-ec", shell.replace("source .venv/bin/activate", "")], cluster, tmp_path)
    assert all(words in printed for words in ("What a café", '"likes": 1', "signed", "leader"))
    assert run([sys.executable, "-c", python], cluster, tmp_path) == "2\n"
    cluster.request("DELETE", "/apps/guestbook")
