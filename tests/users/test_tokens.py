import time
from types import SimpleNamespace

import pytest

from shoal import tokens
from shoal.serve import gate
from tests.harness import error_of, eventually, ok, take
from tests.users.conftest import keyless, noting, token, works

UNKNOWN, FORBIDDEN = (401, "UNAUTHENTICATED"), (403, "FORBIDDEN")


@pytest.fixture(scope="module")
def other(light):
    with light.deploy("club.py", replicas=1) as app:
        yield app


def test_a_user_has_a_name_a_private_space_and_idempotency_keys_of_their_own(club):
    ann, bob = token(club, "ann@example.com"), token(club, "bob")
    assert ok(club.viewed("who", key=ann, node=1))["result"] == ["user:ann@example.com", None]
    for key, text in [(ann, "a"), (bob, "b"), (ann, "a")]:
        answer = club.intent("note", {"text": text}, key=key, idempotencyKey="same")
        assert ok(answer)["result"] == [text]
    assert error_of(club.intent("grave", key=ann)) == FORBIDDEN


def test_audiences_and_presence_know_users(club):
    ann = token(club, "ann")
    with club.stream(key=ann, node=1) as blocks:
        for text, to in [("for bob", ["user:bob"]), ("an account", ["ann"]), ("hi", ["user:ann"])]:
            club.call("tell", text=text, to=to)
        assert take(blocks, 1)[0]["data"] == "hi"
    ok(club.post("/presence", {"state": 1}, key=ann))
    assert ok(club.get("/presence", key=ann))["present"] == [{"account": "user:ann", "state": 1}]


def test_a_token_is_for_one_incarnation_of_one_app(light, other):
    with light.deploy("club.py", replicas=1) as first:
        made = [token(first, "ann"), token(first)]
        assert all(works(first, each) and not works(other, each) for each in made)
    with light.deploy("club.py", first.name, replicas=1) as second:
        assert not any(works(second, each) for each in made)


def test_a_token_that_was_altered_is_refused(club):
    ann, bob = (token(club, name).split(".") for name in ("ann", "bob"))
    for parts in [[*ann[:2], bob[2]], ann[:2], [ann[0], "A", ""], ["shoal_token2", *ann[1:]]]:
        assert not works(club, ".".join(parts))
    headers = {"authorization": f"Bearer {ann[0]}.é.é".encode()}
    assert error_of(keyless(club, "GET", "/presence", headers=headers)) == UNKNOWN


def test_another_app_never_takes_a_user_for_its_own(club, other):
    ann, away = token(club, "ann"), f"{club.name}/user:ann"

    def relay(endpoint, args=None):
        return ok(club.intent("relay", {"endpoint": endpoint, "args": args}, key=ann))["result"]

    assert relay(".who") == ["user:ann", None]
    assert relay(f"{other.name}.who") == [away, None]
    assert relay(f"{other.name}.relay", {"endpoint": f"{club.name}.who"}) == ["user:ann", None]
    ok(other.intent("note", {"text": "hers"}, key=token(other, "ann")))
    assert relay(f"{other.name}.note", {"text": "mine"}) == ["mine"]

    ok(club.intent("send", {"endpoint": f"{other.name}.witness", "args": {"text": "t"}}, key=ann))
    assert eventually(lambda: other.view("witnessed", text="t")) == away
    ok(club.viewed("hand_over", {"endpoint": f"{other.name}.announce"}, key=ann))
    (line,) = eventually(lambda: ok(other.get("/logs"))["lines"])
    assert line["text"] == f"announced to {away}"


def test_only_a_manager_names_a_subject_and_a_token_mints_only_a_short_one(light, club):
    member, key = light.new_account()
    ok(light.request("PUT", f"{club.path}/members/{member}"))
    ann = ok(club.post("/tokens", {"subject": "ann", "ttl": 30}))
    for holder in (key, ann["token"], token(club)):
        assert error_of(club.post("/tokens", {"subject": "b", "ttl": 9}, key=holder)) == FORBIDDEN
    assert error_of(club.post("/tokens", {"ttl": 61}, key=token(club, "ann"))) == FORBIDDEN
    short = ok(club.post("/tokens", {"ttl": 60}, key=ann["token"]))
    assert short["expires"] == ann["expires"]
    assert ok(club.viewed("who", key=short["token"]))["result"] == ["user:ann", None]
    for body in ({"ttl": 0}, {"ttl": 1e9}, {}, {"subject": "", "ttl": 1}):
        assert error_of(club.post("/tokens", body)) == (400, "BAD_REQUEST")


def test_an_accounts_token_ends_with_its_key_and_with_its_membership(light, club):
    member, key = light.new_account()
    ok(light.request("PUT", f"{club.path}/members/{member}"))
    second = ok(light.post("/account/keys", key=key))
    lasting, doomed = token(club, key=key), token(club, key=second["key"])
    assert ok(club.viewed("who", key=doomed))["result"] == [member, None]
    ok(light.request("DELETE", f"/account/keys/{second['id']}", key=key))
    assert works(club, lasting) and not works(club, doomed)
    ok(light.request("DELETE", f"{club.path}/members/{member}"))
    assert not works(club, lasting)


def test_only_a_short_token_goes_in_a_url_and_only_to_read(light, club):
    short = token(club, "ann", ttl=tokens.LINK_SECONDS)
    headers = {"referer": f"http://localhost/?token={short}"}
    response = keyless(
        club, "GET", "/routes/echo", params={"token": short, "id": 7}, headers=headers
    )
    assert (ok(response)["caller"], ok(response)["request"]["query"]) == ("user:ann", "id=7")
    assert short not in response.text
    assert keyless(club, "HEAD", "/routes/echo", params={"token": short}).status_code == 200
    for verb, key in [("POST", short), ("GET", token(club, "ann", ttl=61)), ("GET", light.key)]:
        assert error_of(keyless(club, verb, "/routes/echo", params={"token": key})) == UNKNOWN
    assert ok(club.get("/routes/echo", params={"token": "its own"}))["token"] == "its own"


def test_a_stream_outlasts_the_token_in_its_url_but_not_the_credential_behind_it(
    light, club, hurried, monkeypatch
):
    def pass_time(seconds):
        clock = SimpleNamespace(time=lambda: time.time() + seconds, monotonic=time.monotonic)
        monkeypatch.setattr(gate, "time", clock)

    link = token(club, ttl=60, key=token(club, "ann", ttl=3600))
    path, checks = f"/events?token={link}", []
    with light.http.stream("GET", light.url + club.path + path) as response:
        pass_time(61)
        assert not works(club, link) and error_of(keyless(club, "GET", path)) == UNKNOWN
        monkeypatch.setattr(gate.Gate, "renew", noting(gate.Gate.renew, checks))
        eventually(lambda: len(checks) > 1)
        club.call("tell", text="later")
        told = (line for line in response.iter_lines() if line.startswith("data"))
        assert "later" in next(told)
        pass_time(3601)
        assert list(told) == []


def test_a_view_of_a_method_that_writes_gives_no_token_that_works(club):
    """Or a sign-up that is run as a view would give a name's token, and leave the name free."""
    assert not any(works(club, each) for each in club.view("renew", name="unborn"))
    assert works(club, club.call("renew", name="unborn")[1])


def test_nor_does_a_view_that_such_a_method_calls(club):
    user = {"name": "relayed", "password": "correct horse"}
    assert keyless(club, "POST", "/routes/users", json=user).status_code == 201
    assert not works(club, club.view("relay", endpoint=".sign_in", args=user))
    assert works(club, club.call("relay", endpoint=".sign_in", args=user))
