import pytest

from shoal.errors import ShoalError
from shoal.fetch import host_rule, is_allowed
from tests.chains.scripts import results
from tests.harness import eventually


def refusal(app, *step):
    ((kind, message, _),) = results(app, "effect", ["try", ["fetch", *step]])
    assert kind == "FetchError"
    return message


@pytest.mark.also_on_ray
def test_a_fetch_sends_and_receives_and_keeps_no_cookies(a, site):
    options = {"method": "POST", "body": "ping", "headers": {"x-note": "yes"}}
    answers = results(a, "effect", ["fetch", f"{site.url}/a?b=c", options], ["fetch", site.url])
    assert answers == [[200, "ping"], [200, "hello"]]
    (verb, path, headers), (_, _, later) = site.seen
    assert (verb, path, headers["x-note"], later["cookie"]) == ("POST", "/a?b=c", "yes", None)


def test_a_view_may_fetch(a, site):
    assert results(a, "look", ["fetch", site.url, {"method": "POST"}]) == [[200, "hello"]]


def test_only_the_app_that_was_allowed_fetches_and_only_until_that_ends(light, a, b, site):
    assert "allow-fetch" in refusal(b, site.url)
    light.request("PUT", "/ops/apps/a/fetch", json={"hosts": []}, key=light.ops_key)
    eventually(lambda: results(a, "effect", ["try", ["fetch", site.url]])[0][0] == "FetchError")


def test_a_redirect_is_not_followed(a, site):
    for path in ("moved", "moved/oddly"):
        assert results(a, "effect", ["fetch", f"{site.url}/{path}"])[0][0] == 302
    assert len(site.seen) == 2


def test_an_address_that_cannot_be_parsed_is_refused(a, site):
    assert "may fetch" in refusal(a, f"{site.url}/{'🐟' * 8000}")


def test_a_fetch_has_limits_of_time_and_size(a, site):
    assert "within" in refusal(a, f"{site.url}/held", {"timeout": 0.2})
    assert "4,194,304 bytes" in refusal(a, f"{site.url}/large")


def test_a_header_cannot_redirect_or_split_a_request(a, site):
    refusal(a, site.url, {"headers": {"Host": "other.example"}})
    caught = results(a, "effect", ["try", ["fetch", site.url, {"headers": {"a": "b\r\nc: d"}}]])
    assert caught[0][0] in ("FetchError", "ValueError")
    assert site.seen == []


@pytest.mark.parametrize(
    ("rule", "url", "allowed"),
    [
        ("API.example", "https://api.example/x", True),
        ("api.example", "http://api.example:80/", True),
        ("api.example:443", "https://api.example", True),
        ("[::1]:81", "http://[::1]:81/", True),
        ("api.example", "https://api.example:8443", False),
        ("api.example:443", "http://api.example", False),
        ("api.example", "https://api.example.other.example", False),
        ("api.example", "https://api.example@other.example", False),
        ("api.example", "https://sub.api.example", False),
        ("api.example:21", "ftp://api.example:21", False),
        ("api.example", "api.example", False),
    ],
)
def test_a_rule_allows_one_host_and_port(rule, url, allowed):
    assert is_allowed(url, [host_rule(rule)]) == allowed


@pytest.mark.parametrize("rule", ["", "*", "https://a.example", "a.example/x", "a:b", "a:70000"])
def test_what_is_no_host_is_refused(rule):
    with pytest.raises(ShoalError, match="is no host"):
        host_rule(rule)
