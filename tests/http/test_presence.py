from tests.harness import error_of, eventually, ok, take


def test_an_account_is_present_on_every_node_until_its_time_is_up(light, lone):
    account, key = light.new_account()
    ok(light.request("PUT", f"{lone.path}/members/{account}"))
    ok(lone.post("/presence", {"state": {"page": 1}}, node=lone.away, key=key))
    first = {"account": account, "state": {"page": 1}}
    with lone.stream("/presence/stream", node=lone.away) as blocks:
        assert take(blocks, 1) == [{"present": [first]}]
        for node in range(3):
            assert ok(lone.get("/presence", node=node)) == {"present": [first]}
        index = ok(lone.viewed("read"))["index"]
        ok(lone.post("/presence", {"state": "a\u2028b"}, node=lone.home, key=key))
        assert take(blocks, 2) == [
            {"changed": [{"account": account, "state": "a\u2028b"}], "left": []},
            {"changed": [], "left": [account]},
        ]
    eventually(lambda: ok(lone.get("/presence")) == {"present": []})
    assert ok(lone.viewed("read"))["index"] == index


def test_a_large_state_is_refused(lone):
    assert error_of(lone.post("/presence", {"state": "x" * 4096})) == (413, "TOO_LARGE")
