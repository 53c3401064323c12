import asyncio
import re
import threading
import time
from pathlib import Path

import pytest
from nacl import pwhash

from shoal import passwords
from shoal.errors import ShoalError
from shoal.runs import PasswordAsk
from tests.harness import error_of, eventually, ok
from tests.rig import in_loop
from tests.users.conftest import keyless, on_disk

SALT = bytes(16)


def answer(password, **fields):
    return passwords.answer(PasswordAsk("", password, **fields), time.monotonic() + 30)


def test_a_stranger_signs_up_and_in_and_no_file_holds_the_password(light, club):
    def post(path, name, password):
        body, headers = {"name": name, "password": password}, {"idempotency-key": "a" * 32}
        return keyless(club, "POST", path, json=body, headers=headers if "users" in path else {})

    made = post("/routes/users", "erin", "correct hörse battery")
    assert made.status_code == 201
    for key in (
        ok(made)["token"],
        ok(post("/routes/sessions", "erin", "correct ho\u0308rse battery")),
    ):
        assert ok(club.viewed("who", key=key))["result"][0] == "user:erin"
    for name, password in [("erin", "wrong battery"), ("nobody", "")]:
        assert error_of(post("/routes/sessions", name, password)) == (401, "APP_ERROR")
    too_long = post("/routes/sessions", "erin", "battery" * 200)
    assert "1,024 characters" in too_long.text
    assert "battery" not in too_long.text + club.get("/logs").text
    assert on_disk(light, "$argon2id$") and not on_disk(light, "battery")


def test_the_manuals_example_runs(light, hurried):
    manual = (Path(__file__).parents[2] / "docs" / "users.md").read_text()
    with light.deploy(re.search(r"```python\n(.*?)```", manual, re.S)[1], replicas=1) as app:
        person = {"name": "ann", "password": "pw"}
        ok(keyless(app, "POST", "/routes/users", json=person))
        key = ok(keyless(app, "POST", "/routes/sessions", json=person))
        ok(app.intent("sign_out_everywhere", key=key))
        eventually(lambda: app.get("/abi", key=key).status_code == 401)


@in_loop
async def test_hashes_are_standard_and_one_that_costs_too_much_is_refused():
    made = await answer("pw", salt=SALT)
    assert pwhash.verify(made.encode(), b"pw")
    assert await answer("pw", hash=pwhash.argon2id.str(b"pw", 1, 8192).decode()) is True
    for bad in (made.replace("m=19456", "m=4000000"), made.replace("t=2", "t=999"), "pw", ""):
        with pytest.raises(ShoalError, match="Argon2id hash"):
            await answer("pw", hash=bad)


@in_loop
async def test_the_loop_goes_on_while_a_few_hash_and_past_the_queue_more_are_refused(monkeypatch):
    released, running = threading.Event(), []
    monkeypatch.setattr(passwords, "_hash", lambda *_: running.append(1) or released.wait(30))
    room = passwords.THREADS + passwords.MAX_WAITING
    waiting = [asyncio.create_task(answer("pw", salt=SALT)) for _ in range(room)]
    while len(running) < passwords.THREADS:
        await asyncio.sleep(0.001)
    with pytest.raises(ShoalError, match="OVERLOADED"):
        await answer("pw", salt=SALT)
    assert len(running) == passwords.THREADS
    released.set()
    assert all(await asyncio.gather(*waiting)) and await answer("pw", salt=SALT)


def test_a_busy_host_answers_429_and_not_that_the_password_is_wrong(club, monkeypatch):
    monkeypatch.setattr(passwords, "_room", threading.Semaphore(0))
    for path in ("/routes/users", "/routes/sessions"):
        response = keyless(club, "POST", path, json={"name": "a", "password": "b"})
        assert error_of(response) == (429, "OVERLOADED")


def test_no_file_holds_enough_to_guess_a_keyed_calls_arguments(light):
    key = "5ca1ab1e" * 4
    with light.deploy("counter.py") as app:
        receipt = ok(app.intent("bump", {"tag": "in the open"}, idempotencyKey=key))["receipt"]
        assert on_disk(light, "in the open")  # in its event, which shows that the search works
        assert not on_disk(light, key) and not on_disk(light, receipt["requestHash"])
