"""Driving tests/apps/agent.py."""

from tests.harness import eventually, ok


def run(app, method, *script, **fields):
    return app.intent(method, {"script": script}, **fields)


def results(app, method, *script):
    return ok(run(app, method, *script))["result"]


def error(response, status, code):
    assert (response.status_code, response.json()["error"]["code"]) == (status, code), response.text
    return response.json()["error"]


def through(endpoints, *last):
    """A step that calls each endpoint from the one before, and ends with the steps `last`."""
    return ["call", endpoints[0], [through(endpoints[1:], *last)] if endpoints[1:] else last]


def count_reaches(app, name, count):
    eventually(lambda: app.view("read", name=name) >= count, 60)
    assert app.view("read", name=name) == count


def take_parked(app):
    """The app's one parked message, which is then discarded."""
    (message,) = eventually(lambda: ok(app.get("/parked"))["parked"])
    ok(app.cluster.request("DELETE", f"{app.path}/parked/{message['id']}"))
    return message
