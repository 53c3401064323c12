from contextlib import ExitStack

from shoal import revocations
from shoal.serve import revoked
from tests.harness import LightCluster, error_of, eventually, ok, take
from tests.users.conftest import noting, token, works


def revoke(app, subject):
    ok(app.cluster.request("DELETE", f"{app.path}/tokens/{subject}"))


def test_the_owner_ends_a_subjects_tokens_and_streams_on_every_node_and_no_others(club):
    old, other = token(club, "a/b"), token(club, "a")
    link = token(club, ttl=60, key=old)
    assert all(works(club, old, node) for node in range(3))
    with club.stream(key=old, node=1) as ended, club.stream(key=other, node=1) as lasting:
        revoke(club, "a%2Fb")
        new = token(club, "a/b", node=2)
        assert all(works(club, new, node) for node in range(3))
        assert not works(club, old) and not works(club, link)
        assert take(ended, 1) == []
        assert not works(club, old, 1) and not works(club, old, 2)
        club.call("tell", text="still here")
        assert take(lasting, 1)[0]["data"] == "still here"


def test_an_app_revokes_what_came_before_and_only_if_its_run_commits(club, hurried):
    spared = token(club, "spared")
    assert error_of(club.intent("renew", {"name": "spared", "then": "fail"}))[0] == 422
    club.call("renew", name="spared", then="discard")
    club.view("renew", name="spared")
    calls = [{"method": "renew", "args": {"name": "cat"}}] * 2
    answers = ok(club.post("/batch", {"calls": calls}))["answers"]
    *dead, last = (each for answer in answers for each in answer["result"])
    eventually(lambda: not any(works(club, each) for each in dead))
    assert works(club, last) and works(club, spared)


def test_each_attempt_of_a_run_gets_the_same_token(club, hurried):
    old = token(club, "dan")
    made, sent = club.call("renew_and_send", name="dan")
    eventually(lambda: not works(club, old))
    assert made == sent and works(club, made)


def test_many_users_cost_the_directory_and_the_app_no_call_each(light, club, monkeypatch):
    made = [token(club, f"user{number}") for number in range(30)]
    for name in ("RENEW_S", "TRUST_S"):
        monkeypatch.setattr(revoked, name, 600)
    station, asked = light.box.gateways["node1"].station, []
    monkeypatch.setattr(station.gate, "_ask", noting(station.gate._ask, asked))
    monkeypatch.setattr(revoked.Revoked, "_read", noting(revoked.Revoked._read, asked))
    assert all(works(club, each, node=1) for each in made)
    assert len(asked) < len(made) / 3


def test_a_full_table_ends_the_oldest_tokens_and_a_restart_forgets_nothing(tmp_path, monkeypatch):
    for module in (revocations, revoked):
        monkeypatch.setattr(module, "PAGE_ROWS", 2)
    with LightCluster(tmp_path / "data", env={"SHOAL_MAX_REVOCATIONS": "3"}, nodes=1) as own:
        app = own.deploy("club.py")
        dead = [token(app, name) for name in ("early", *"abcd")]
        revoke(app, "a")
        living = [token(app, "a"), token(app, "late")]
        dead += [token(app, name) for name in "bcd"]
        for name in "bbc":
            revoke(app, name)
        assert works(app, dead[0])
        revoke(app, "d")
        own.stop()
        own.start()
        assert [works(app, each) for each in dead + living] == [False] * 8 + [True] * 2
        revoke(app, "a")
        assert not works(app, living[0]) and works(app, token(app, "a"))


def test_a_users_stream_lets_the_app_sleep_and_a_revocation_holds_there(tmp_path, hurried):
    with ExitStack() as stack:
        env = {"SHOAL_IDLE_SECONDS": "0.5"}
        own = stack.enter_context(LightCluster(tmp_path / "data", env=env, nodes=1))
        app = own.deploy("club.py")
        blocks = stack.enter_context(app.stream(key=token(app, "ann")))
        eventually(lambda: {group for group, _ in own.box.replicas} == {"directory"})
        app.call("tell", text="awake")
        assert take(blocks, 1)[0]["data"] == "awake"
        revoke(app, "ann")
        assert take(blocks, 1) == []


def test_a_node_that_is_cut_off_serves_a_user_only_stale_views(light, club, monkeypatch):
    ann = token(club, "ann")
    assert works(club, ann, node=2)
    club.settled()
    for name in ("RENEW_S", "TRUST_S", "PATIENCE_S"):
        monkeypatch.setattr(revoked, name, 0.01)
    station = light.box.gateways["node2"].station
    monkeypatch.setattr(
        station, "settings", station.settings.model_copy(update={"request_seconds": 1})
    )
    light.box.cut_off.add("node2")
    try:
        assert (
            ok(club.viewed("who", key=ann, node=2, consistency="stale"))["result"][0] == "user:ann"
        )
        assert error_of(club.viewed("who", key=ann, node=2)) == (503, "UNAVAILABLE")
    finally:
        light.box.cut_off.clear()
    club.settled()
    eventually(lambda: works(club, ann, node=2))
