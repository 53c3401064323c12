import os
import re
import shlex
import signal
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

import shoal
from shoal import AppError, bundles

BOARD = Path(__file__).parents[1] / "examples" / "board"


@pytest.fixture(scope="module")
def env(light):
    return {**os.environ, "SHOAL_URL": light.url, "SHOAL_KEY": light.key}


@pytest.fixture(scope="module")
def client(light):
    with shoal.connect(light.url, light.key) as client:
        yield client


@pytest.fixture
def board(client):
    board = client.app(client.deploy(BOARD, replicas=1)["name"])
    yield board
    board.delete()


def pages(board, method, **args):
    found, after = [], None
    while True:
        page = board.view(method, after=after, limit=2, **args)
        found.append([item["id"] for item in page["items"]])
        if (after := page["next"]) is None:
            return found


def test_only_python_files_are_packed():
    assert list(bundles.sources(bundles.pack(BOARD), 10**6)) == ["app.py", "test_app.py"]


def test_an_issue_is_edited_closed_and_reopened(board, light):
    assert board.call("create", title=" Slow ")["author"] == light.account
    board.call("edit", id=1, body="Very")
    board.call("close", id=1)
    for code, method, args in [
        ("UNCHANGED", "close", {"id": 1}),
        ("NO_ISSUE", "reopen", {"id": 2}),
        ("BAD_TITLE", "edit", {"id": 1, "title": " "}),
        ("EMPTY", "comment", {"id": 1, "text": ""}),
        ("BAD_LIMIT", "list_issues", {"limit": 0}),
    ]:
        with pytest.raises(AppError, match=code):
            board.call(method, **args)
    board.call("reopen", id=1)
    issue = board.view("get", id=1)
    assert (issue["title"], issue["body"], issue["status"]) == ("Slow", "Very", "open")
    with board.events(0) as events:
        assert [e["kind"] for e in islice(events, 4)] == ["created", "edited", "closed", "reopened"]


def test_issues_and_comments_come_in_pages(board):
    for id in range(1, 12):
        board.call("create", title=f"Issue {id}")
        board.call("assign", id=id, assignee="ann" if id % 2 else None)
    for id in (3, 10, 11):
        board.call("close", id=id)
        board.call("comment", id=1, text=f"see {id}")
    board.call("comment", id=10, text="elsewhere")
    assert pages(board, "list_issues") == [[11, 10], [9, 8], [7, 6], [5, 4], [3, 2], [1]]
    assert pages(board, "list_issues", status="closed") == [[11, 10], [3]]
    assert pages(board, "list_issues", assignee="ann", status="open") == [[9, 7], [5, 1]]
    assert pages(board, "list_comments", id=1) == [[1, 2], [3]]
    assert pages(board, "list_comments", id=2) == [[]]


def test_search_finds_words_by_their_stems_and_marks_them(board):
    board.call("create", title="Crash", body="It crashes when <script> is searched")
    board.call("create", title="Searching is slow")
    board.call("close", id=2)
    assert {match["id"] for match in board.view("search", text="search")} == {1, 2}
    [match] = board.view("search", text="search", status="open")
    assert "&lt;script&gt; is <b>searched</b>" in match["snippet"]


def test_only_the_assignee_hears_that_an_issue_is_theirs(board, light):
    account, key = light.new_account()
    board.add_member(account)
    board.call("create", title="Slow")
    board.call("assign", id=1, assignee=account)
    board.call("close", id=1)
    with shoal.connect(light.url, key) as assignee:
        for app, third in [(assignee.app("board"), "yours"), (board, "closed")]:
            with app.events(0) as events:
                assert [e["kind"] for e in islice(events, 3)] == ["created", "assigned", third]


@pytest.mark.ray
def test_the_readmes_commands_and_script_work(board, light, env):
    commands = re.findall(r"^shoal (.*)$", (BOARD / "README.md").read_text(), re.MULTILINE)
    printed = [
        subprocess.check_output([sys.executable, "-m", "shoal", *shlex.split(command)], env=env)
        for command in commands
    ]
    assert b"<b>slow</b>" in printed[4]
    assert b"closed" in printed[-1]
    script = [sys.executable, BOARD / "looking", "1"]
    with subprocess.Popen(script, env=env, stdout=subprocess.PIPE, text=True) as looking:
        seen = f"{light.account} is looking at #1\n" in looking.stdout
        looking.send_signal(signal.SIGINT)
    assert (seen, looking.returncode) == (True, 0)
