"""Run with `pytest`. The fixture `apps` comes with shoal: see docs/testing.md."""

from datetime import datetime, timedelta

import pytest

from shoal import AppError


@pytest.fixture
def board(apps):
    return apps.deploy("app.py", "board")


def test_an_issue_has_its_author_and_its_time(apps, board):
    apps.advance(timedelta(days=1))
    issue = board.by("ann").call("create", title="The door sticks")
    assert (issue["author"], datetime.fromisoformat(issue["created"])) == ("ann", apps.now)


def test_only_the_assignee_is_told_that_an_issue_is_theirs(board):
    board.call("create", title="The door sticks")
    board.call("assign", id=1, assignee="bob")
    assert [event["kind"] for event in board.by("bob").events()] == ["created", "assigned", "yours"]
    assert board.by("ann").events("yours") == []


def test_search_finds_other_forms_of_a_word_and_leaves_out_closed_issues(board):
    board.call("create", title="The door sticks")
    board.call("create", title="Both doors squeak")
    board.call("close", id=1)
    assert [match["id"] for match in board.view("search", text="door", status="open")] == [2]
    with pytest.raises(AppError, match="already closed"):
        board.call("close", id=1)
