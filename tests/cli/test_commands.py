import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

import shoal
from shoal.settings import Settings
from tests.harness import App

TALLY = Path(__file__).parents[1] / "client" / "tally.py"
HOSTILE = "[bold]x[/] \x1b[2J\x9b\u202e :smile:"
SHOWN = r"[bold]x[/] \u001b[2J\u009b\u202e :smile:"


class Shell:
    def __init__(self, light):
        self.env = {name: text for name, text in os.environ.items() if "SHOAL_" not in name}
        self.env |= {"SHOAL_DATA": str(light.data), "PYTHONUTF8": "1"}

    def start(self, *words, **env):
        command = [sys.executable, "-m", "shoal", *map(str, words)]
        return subprocess.Popen(
            command, env=self.env | env, stdin=PIPE, stdout=PIPE, stderr=PIPE, encoding="utf-8"
        )

    def run(self, *words, **env):
        process = self.start(*words, **env)
        return (*process.communicate(), process.returncode)

    def out(self, *words, **env):
        out, error, code = self.run(*words, **env)
        assert (error, code) == ("", 0)
        return out

    def json(self, *words):
        return json.loads(self.out(*words, "--json"))

    def error(self, *words, **env):
        out, error, code = self.run(*words, **env)
        assert (out, error.count("\n"), bool(code)) == ("", 1, True)
        return error


@pytest.fixture(scope="module")
def shell(light):
    shell = Shell(light)
    assert shell.out("deploy", TALLY, "first:=5", "--name", "cli").startswith("Deployed cli on ")
    yield shell
    assert shell.out("delete", "cli") == "Deleted cli.\n"
    assert "APP_NOT_FOUND" in shell.error("view", "cli", "count")


@pytest.fixture(scope="module")
def app(light, shell):
    with shoal.connect(light.url, light.key) as client:
        yield client.app("cli")


@pytest.mark.also_on_ray
def test_a_call_and_a_view_print_their_result(shell):
    assert shell.out("call", "cli", "add", '{"name": "first"}', "--idempotency-key", "k") == "6\n"
    answer = shell.json("call", "cli", "add", "name=first", "--idempotency-key", "k")
    assert answer["result"] == 6
    stale = ["--stale", "--min-index", answer["index"]]
    assert shell.out("view", "cli", "count", "name=first", *stale) == "6\n"


def test_a_call_loads_nothing_heavy(shell):
    out, imports, _ = shell.run("call", "cli", "count", "name=a", PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.split()[-1] for line in imports.splitlines()}
    assert (out, "httpx" in loaded) == ("0\n", True)
    assert not {"ray", "pydantic", "wasmtime", "rich"} & loaded


def test_pairs_are_read_by_the_methods_abi(shell):
    words = ["text=42", "number=42", "choice=1", "method=[true]"]
    assert shell.json("view", "cli", "echo", *words)["result"] == ["42", 42, "1", [True]]
    words = ["text:=null", "choice=2", "method=a=b"]
    assert shell.json("view", "cli", "echo", *words)["result"] == [None, 0, 2, "a=b"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["call", "cli", "refuse", "message=two\nlines"], r"shoal: NO: two\nlines"),
        (["call", "cli", "echo", "number=many"], "INVALID_ARGS"),
        (["call", "cli"], "Missing argument"),
        (["deploy", "missing.py"], "Can't read missing.py"),
        (["deploy", "My App.py"], "Choose one with --name"),
        (["apps", "--data", "nowhere"], "shoal up"),
    ],
)
def test_a_failure_is_one_line(shell, words, said):
    assert said in shell.error(*words)


def test_methods_are_listed_with_their_arguments(shell, light):
    source = """
from shoal.sdk import App
app = App()

@app.transition
def hold(ctx, seat: int, minutes: int = 10):
    'Keep a seat.\\n\\nIt is freed later.'

@app.transition(public=False)
def free(ctx): ...
"""
    with light.deploy(source, replicas=1) as app:
        _, *rows = [" ".join(row.split()) for row in shell.out("methods", app.name).splitlines()]
    assert rows == ["hold transition seat [minutes] Keep a seat."]


def test_dev_gives_a_warning_once(shell, light, tmp_path):
    circle = "from shoal.sdk import App\napp = App()\n@app.transition(on='.sync')\ndef on(ctx): ..."
    (path := tmp_path / "warned.py").write_text(circle)
    with App(light, "warned"), shell.start("dev", path) as dev:
        try:
            assert any("could close a circle" in line for line in dev.stdout)
            for version in (1, 2):
                path.write_text(f"{circle}\n# {version}")
                assert dev.stdout.readline().startswith("Upgraded")
        finally:
            dev.send_signal(signal.SIGINT)


def test_a_bad_bundle_is_refused_with_its_line(shell, tmp_path):
    (tmp_path / "broken.py").write_text("x = 1\ndef (\n")
    assert "app.py:2" in shell.error("deploy", tmp_path / "broken.py")


def test_users_text_stays_text(shell, app):
    index = app.intent("say", kind=HOSTILE, texts=[HOSTILE])["index"]
    follow = ["events", "cli", "--from", index, "--count", 1]
    assert shell.out(*follow) == f'{index}:0  {SHOWN}  "{SHOWN}"\n'
    assert shell.json(*follow)["data"] == HOSTILE
    assert shell.out("logs", "cli").endswith(f"say  {SHOWN}\n")
    assert SHOWN in shell.error("call", "cli", "refuse", f"message={HOSTILE}")


@pytest.mark.also_on_ray
def test_apps_and_status_list_the_app(shell, light):
    keys = {"SHOAL_URL": light.url, "SHOAL_DATA": "nowhere"}
    listed = shell.out("apps", **keys, SHOAL_KEY=light.key).splitlines()
    assert ["cli", light.account, "members"] in [row.split()[:3] for row in listed]
    rows = [
        r.split() for r in shell.out("status", **keys, SHOAL_OPS_KEY=light.ops_key).splitlines()
    ]
    assert [row[1] for row in rows if row[:1] == ["cli"]] == ["node0", "node1", "node2"]
    assert [node["url"] for node in shell.json("status")["nodes"]] == light.urls


def test_ctrl_c_and_a_closed_pipe_end_a_stream_quietly(shell, app):
    index = app.intent("say", kind="first", texts=["1"])["index"]
    interrupted, piped = (shell.start("events", "cli", "--from", index) for _ in range(2))
    for process in (interrupted, piped):
        assert "first" in process.stdout.readline()
    interrupted.send_signal(signal.SIGINT)
    assert (interrupted.communicate()[1], interrupted.returncode) == ("", 130)
    piped.stdout.close()
    app.call("say", kind="second", texts=["2"])
    with piped:
        assert piped.stderr.read() == ""


def test_a_gap_is_reported_and_the_stream_goes_on(shell, app):
    for _ in range(3):
        app.call("flood", events=Settings().event_ring // 2)
    out, error, code = shell.run("events", "cli", "--from", 0, "--count", 2)
    assert (out.count("flood"), "EVENT_GAP" in error, code) == (2, True, 0)
