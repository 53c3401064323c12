"""The code in the manual does what its page says. That of testing.md runs in tests/testing."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import shoal
from tests.harness import LightCluster, eventually
from tests.manual.pages import ROOT, blocks, run_python, run_shell, type_in

ORDERS = blocks("apps")[0]
PRELUDE = "from shoal.sdk import App, Context\napp = App()\n"
CALLEE = f"""{PRELUDE}
@app.observation
def balance(ctx, id: str): return 10
@app.observation
def of(ctx, id: str): return 5
@app.transition
def charge(ctx, id: str): ctx.emit("charged", id)
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """What `make run` starts. It is not the shared one, where the pages' names may be taken."""
    data = tmp_path_factory.mktemp("manual") / "data"
    with LightCluster(data, ROOT / "examples" / "board") as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def client(running, tmp_path, monkeypatch):
    """Each page is read in an empty folder beside the cluster, and leaves only the board."""
    for name in ("SHOAL_URL", "SHOAL_DATA", "SHOAL_KEY", "SHOAL_OPS_KEY"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / ".shoal").symlink_to(running.data)
    monkeypatch.chdir(tmp_path)
    with shoal.connect() as client:
        yield client
        for name in {app["name"] for app in client.apps()} - {"board"}:
            client.app(name).delete()


def save(name, source):
    Path(f"{name}.py").write_text(source)


def test_writing_apps(client):
    orders, commands, approve = blocks("apps")
    save("orders", orders + approve)
    printed = type_in(commands)
    assert re.search(r"place +transition +id customer \[note\]", printed)
    assert printed.endswith('[\n  "a1"\n]\n')

    save("callee", CALLEE)
    for name in ("accounts", "ratings"):
        client.deploy("callee.py", name, replicas=1)
    client.app("orders").call("approve", id="a1")
    with client.app("accounts").events(0) as events:
        assert next(events)["data"] == "ann"


def test_reading():
    [following] = blocks("reading")
    left = run_python(following)
    assert (left["event"]["kind"], left["before"]) == ("created", left["seen"]["result"])
    assert left["after"]["items"][0]["title"] == left["event"]["data"]["title"]


def test_a_loop_leaves_the_trail_that_is_shown_and_the_fix_ends_it(client):
    _, parked, accounts, receiver, commands, fix, _ = blocks("chains")
    save("orders", ORDERS + receiver)
    save("accounts", accounts)
    printed = type_in(commands)
    assert "Warning: These receivers could close a circle" in printed and "IN A CIRCLE" in printed

    [message] = eventually(client.parked)
    of_all, of_one, replay, discard = parked.splitlines()
    [trail] = re.findall(r"```text\n(.*?)```", (ROOT / "docs/chains.md").read_text(), re.S)
    assert trail in type_in(of_all) and '"customer": "bob"' in type_in(of_one)
    type_in(replay.replace("ID", message["id"]))
    [again] = eventually(lambda: [each for each in client.parked() if each["id"] != message["id"]])
    type_in(discard.replace("ID", again["id"]))

    save("orders", ORDERS + receiver + fix)
    save("accounts", accounts.replace("orders.updated", "orders.paid"))
    type_in(commands.replace("b1", "c1").replace("bob", "cy"))
    orders = client.app("orders")
    eventually(lambda: orders.view("of_customer", customer="cy")["c1"]["note"])
    # Messages keep their order, so a second round for cy would come before this one's reward.
    orders.call("place", id="d1", customer="di")
    orders.call("pay", id="d1")
    eventually(lambda: orders.view("of_customer", customer="di")["d1"]["note"])
    points = client.app("accounts").page("points", prefix="cy")["entities"]
    assert (points, client.parked()) == ([{"key": "cy", "value": 1}], [])


def test_polling_goes_on_past_the_limit_of_a_trail(client):
    deploy, *_, poll = blocks("chains")
    answers = [False] * 4 + [True]

    class Jobs(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"done": answers.pop(0)}).encode())

    with HTTPServer(("127.0.0.1", 0), Jobs) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            host = f"127.0.0.1:{server.server_port}"
            poll = poll.replace("https://api.example.com", f"http://{host}")
            finish = "@app.transition\ndef finish(ctx, job: str): ctx.emit('finished', job)"
            save("jobs", PRELUDE + poll.replace("interval=10", "interval=0.01") + finish)
            type_in(deploy.replace("api.example.com", host))
            with client.app("jobs").events() as events:
                client.app("jobs").call("poll", job="7")
                assert (next(events)["data"], answers) == ("7", [])
        finally:
            server.shutdown()


def test_http(running):
    [curl] = blocks("http")
    assert "Export to <b>CSV</b>" in run_shell(curl, running.url)


def test_operating(running):
    [status] = blocks("operating")
    printed = run_shell(status, running.url)
    assert "(directory)" in printed and 'shoal_has_leader{app="board"} 1' in printed


def test_security(running):
    [commands] = blocks("security")
    for key in (keys := re.findall(r"shoal_\S+", type_in(commands))):
        with shoal.connect(running.url, key) as holder:
            assert holder.app("board").call("create", title="Hello")["title"] == "Hello"
            with pytest.raises(shoal.ShoalError, match="FORBIDDEN"):
                holder.app("board").delete()
    assert len(keys) == 2


def test_users(running, client):
    shop, curl, secrets = blocks("users")
    save("shop", shop)
    assert '"result":null' in run_shell(curl, running.url)
    assert "\nPAYMENTS_KEY\n" in type_in(secrets, stdin="hush\n")
    assert client.app("shop").secrets() == []


def test_routes(running):
    links, curl = blocks("routes")
    save("links", links)
    printed = run_shell(curl, running.url)
    assert "303 See Other" in printed and "location: https://example.com/" in printed
    assert printed.endswith('["away"]')


def test_blobs(client):
    attach, upload = blocks("blobs")
    save("plans", f"{PRELUDE}files = app.collection('files', str)\n{attach}")
    plans = client.app(client.deploy("plans.py")["name"])
    for content in (b"a first plan", b"a better one"):
        Path("plan.pdf").write_bytes(content)
        assert run_python(upload, board=plans, Path=Path)["data"] == content
    assert plans.storage()["blobs"] == 1


def test_search(client):
    declaration, search = blocks("search")[0].split("\n\n")
    source = f"""{PRELUDE}
from dataclasses import dataclass
@dataclass
class Note:
    title: str
    body: str
    room: str
{declaration}
@app.init
def fill(ctx):
    notes.update({{room: Note("A shoe", "It runs well", room) for room in ("shop", "attic")}})
@app.observation
def find(ctx):
    {search}
    return [hit.key for hit in hits]
"""
    save("notes", source)
    assert client.app(client.deploy("notes.py")["name"]).view("find") == ["shop"]


def test_upgrades(client):
    commands, migration = blocks("upgrades")
    upgrade, dropping = commands.splitlines()
    save("orders", ORDERS)
    orders = client.app(client.deploy("orders.py")["name"])
    orders.call("place", id="a1", customer="Ann Lee", note="Ring twice")

    declared = ORDERS[ORDERS.index("@dataclass") : ORDERS.index("@app.transition")]
    save("orders", split := ORDERS.replace(declared, migration))
    type_in(upgrade)
    stored = {"first": "Ann", "last": "Lee", "note": "Ring twice", "status": "open"}
    assert orders.page("orders")["entities"] == [{"key": "a1", "value": stored}]

    save("orders", split[: split.index("@app.migrate")].replace('    note: str = ""\n', ""))
    with pytest.raises(shoal.ShoalError, match="MIGRATION_FAILED"):
        type_in(upgrade)
    type_in(dropping)
    del stored["note"]
    assert orders.page("orders")["entities"] == [{"key": "a1", "value": stored}]


def test_backups(client):
    commands, python = blocks("backups")
    assert "Restored board-copy" in type_in(commands)
    client.app("board-copy").delete()
    Path("board.backup").unlink()
    run_python(python, client=client)
    assert client.app("board-copy").view("list_issues") == client.app("board").view("list_issues")


def test_the_client(capsys):
    [first] = blocks("client")
    run_python(first)
    assert "'kind': 'created'" in capsys.readouterr().out


def test_trust():
    [sealed] = blocks("trust")
    assert len(run_python(sealed, shoal=shoal)["replicas"]) == 3
