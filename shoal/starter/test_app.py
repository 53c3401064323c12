"""Run with `pytest`. The fixture `apps` comes with shoal, and needs no cluster."""

from datetime import timedelta

import pytest

from shoal import AppError
from shoal.testing import Apps


def test_a_todo_is_left_until_it_is_finished(apps: Apps) -> None:
    app = apps.deploy("app.py")
    todo = app.by("ann").call("add", text="Water the plants")
    assert (todo["author"], app.view("left")) == ("ann", [todo])
    app.call("finish", id=todo["id"])
    assert app.view("left") == []
    with pytest.raises(AppError, match="no todo 7"):
        app.call("finish", id=7)


def test_what_is_left_after_a_day_gets_a_reminder(apps: Apps) -> None:
    app = apps.deploy("app.py")
    app.call("add", text="Water the plants")
    app.call("add", text="Buy milk")
    app.call("finish", id=1)
    apps.advance(timedelta(days=1))
    assert [event["data"] for event in app.events("reminder")] == ["Buy milk"]
