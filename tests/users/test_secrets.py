import os
import subprocess
import sys

import pytest

import shoal
from tests.harness import error_of, eventually, ok
from tests.users.conftest import on_disk, works

PEM = "-----BEGIN KEY-----\nswordfish'\\swordfish\n-----END KEY-----"


@pytest.fixture
def app(light, club):
    with shoal.connect(light.url, light.key) as client:
        yield client.app(club.name)


def test_a_secret_is_set_replaced_named_and_deleted(app):
    for value in ("first", "sécond\n"):
        app.set_secret("API_KEY", value)
        assert app.view("secret_is", name="API_KEY", value=value)
    assert "API_KEY" in app.secrets()
    app.delete_secret("API_KEY")
    assert "API_KEY" not in app.secrets() and app.view("secret_is", name="API_KEY", value=None)
    with pytest.raises(shoal.ShoalError, match="no secret API_KEY: set it with"):
        app.call("blurt", name="API_KEY")


def test_no_error_log_or_file_gives_a_secret_back(light, club, app):
    app.set_secret("PEM", PEM)
    errors = [club.intent("blurt", {"name": "PEM"}).text for _ in range(2)]
    assert all("bad key [secret] " in error for error in errors)
    app.call("flash")  # a run of shoal's own prints it too, when it expires
    eventually(lambda: "gone with" in club.get("/logs").text)
    logs = club.get("/logs").text
    assert "plain [secret]" in logs and "stored []" in logs
    assert "swordfish" not in logs + "".join(errors) + club.get("/secrets").text
    assert error_of(club.get("/secrets/PEM")) == (405, "METHOD_NOT_ALLOWED")
    assert on_disk(light, "!secrets") and not on_disk(light, "swordfish")


def test_secrets_are_for_managers_and_have_limits(light, club, app, monkeypatch):
    def put(name, value, **options):
        return light.request("PUT", f"{club.path}/secrets/{name}", json={"value": value}, **options)

    member, key = light.new_account()
    app.add_member(member)
    assert error_of(put("A", "a", key=key)) == error_of(club.get("/secrets", key=key))
    assert error_of(put("A", "a", key=key)) == (403, "FORBIDDEN")
    assert error_of(put("a b", "a")) == error_of(put("A", "")) == (400, "BAD_REQUEST")
    assert error_of(put("A", "é" * 8193)) == (413, "TOO_LARGE")
    monkeypatch.setitem(vars(light.box.settings), "max_secrets", len(app.secrets()) + 1)
    for value in ("the last one", "its next value"):
        ok(put("LAST", value))
    assert error_of(put("ONE_MORE", "too many")) == (413, "TOO_LARGE")


def test_the_client_issues_uses_and_revokes_tokens(light, club, app):
    for subject in ("..", "a/b?c#d é"):
        with shoal.connect(light.url, made := app.token(subject, ttl=60)) as user:
            assert user.app(club.name).call("who") == [f"user:{subject}", None]
        app.revoke(subject)
        assert not works(club, made)


def test_the_command_line_takes_a_secret_from_its_input_only(light, club, app):
    def run(*words, input=b""):
        command = [sys.executable, "-m", "shoal", words[0], words[1], club.name, *words[2:]]
        env = {**os.environ, "SHOAL_DATA": light.data}
        done = subprocess.run(command, env=env, input=input, capture_output=True)
        return done.returncode, (done.stdout + done.stderr).decode().strip()

    assert run("secret", "set", "TYPED", input=b"\xef\xbb\xbfa b \r\n") == (0, "Set TYPED.")
    assert app.view("secret_is", name="TYPED", value="a b ")
    status, said = run("secret", "set", "TYPED", "hunter2")
    assert status == 2 and "pipe the value in" in said and "hunter2" not in said
    assert "TYPED" in run("secret", "list")[1].split()
    assert run("secret", "delete", "TYPED")[0] == 0 and "TYPED" not in app.secrets()
    assert works(club, made := run("token", "create", "typist")[1])
    assert run("token", "revoke", "typist")[0] == 0 and not works(club, made)
