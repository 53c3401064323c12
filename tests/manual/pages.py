"""The manual's code blocks, and a reader who types them in."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from shoal.cli.commands import commands

ROOT = Path(__file__).parents[2]


def blocks(page):
    """Its Python and shell blocks. A test unpacks them all, so none can be added without a step."""
    text = (ROOT / "docs" / f"{page}.md").read_text()
    return re.findall(r"^```(?:python|sh)\n(.*?)^```", text, re.S | re.M)


def type_in(block, stdin=None):
    """What lines of `shoal ...` print. They run in this process, which saves starting Python."""
    printed = ""
    for line in block.splitlines():
        program, *words = shlex.split(line, comments=True)
        assert program == "shoal"
        result = CliRunner().invoke(commands, words, input=stdin, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        printed += result.stdout
    return printed


def run_shell(block, url):
    """What any other block prints, with the cluster at `url`. A refused request fails it."""
    script = 'curl() { command curl -sS --fail-with-body --noproxy "*" "$@"; }\n'
    script += block.replace("http://127.0.0.1:8400", url)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.check_output(
        ["sh", "-ec", script], env=os.environ | {"PATH": path}, text=True
    )


def run_python(block, **names):
    """The names that it leaves."""
    exec(block, names)
    return names
