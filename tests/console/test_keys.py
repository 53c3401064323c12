"""Signing in, and who can't get at the key."""

import io
from urllib.parse import urlencode

import pytest
from playwright.sync_api import Error, expect

from shoal.launch import banner
from shoal.serve import links
from tests.harness import error_of, eventually, ok

PRYING = """async () => {
  const found = {}
  const tries = {
    session: () => JSON.stringify(sessionStorage),
    opener: () => JSON.stringify(opener.sessionStorage),
    window: () => JSON.stringify(open("/console").sessionStorage),
  }
  for (const [name, attempt] of Object.entries(tries)) {
    try { found[name] = attempt() } catch (error) { found[name] = error.name }
  }
  const channel = new BroadcastChannel("shoal console")
  channel.onmessage = ({ data }) => (window.heard = data)
  channel.postMessage("who")
  return found
}"""


@pytest.mark.also_on_ray
def test_a_link_signs_in_once_and_no_address_ever_holds_a_key(stranger, light):
    link, page = stranger.link(), stranger.page
    assert link.startswith(f"{stranger.origin}/console#link=")
    page.goto(link)
    stranger.shows(light.account, ".who")
    assert "link=" not in page.url
    stranger.go("cluster").reload()
    stranger.shows("leader")

    other = stranger.context.new_page()
    other.goto(f"{stranger.origin}/console/")
    other.get_by_role("button", name="Sign out").click()
    stranger.shows("Sign in")
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0
    page.goto(link)
    stranger.shows("has been used")
    assert all(url.startswith(stranger.origin) for url in stranger.requested)
    assert not any("shoal_" in url for url in [link, *stranger.requested])


def test_the_ops_key_alone_shows_the_cluster_and_no_app_data(stranger, light, desk):
    desk.call("post", key="confidential")
    eventually(lambda: ok(desk.get("/parked"))["parked"])
    (page := stranger.page).goto(f"{stranger.origin}/console")
    for key, shown in (("shoal_wrong", "not known"), (light.ops_key, desk.name)):
        page.get_by_label("paste").fill(key)
        page.keyboard.press("Enter")
        stranger.shows(shown)
    expect(page.locator("tr", has_text=desk.name).locator(".replica")).to_have_count(3)
    stranger.go("cluster", "parked")
    stranger.shows(f"{desk.name}.take")
    assert "confidential" not in page.content()
    stranger.go("apps", desk.name, "state")
    stranger.shows("This takes an account's key")


def test_a_page_that_an_app_serves_reaches_neither_the_key_nor_the_console(console, desk):
    def served(type, body):
        return f"{console.origin}{desk.path}/routes/page?{urlencode({'type': type, 'body': body})}"

    page, html = console.page, served("text/html", "<p>An app's page")
    with pytest.raises(Error, match="Failed to fetch"):
        page.evaluate("url => import(url)", served("text/javascript", "export default 1"))
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")

    # In the console's own tab, which has the key in its storage, while another tab would share it.
    other = console.context.new_page()
    other.goto(page.url)
    expect(other.locator(".who")).to_contain_text("Sign out")
    page.goto(html)
    with console.context.expect_page() as opened:
        found = page.evaluate(PRYING)
    assert found == {"session": "SecurityError", "opener": "TypeError", "window": "SecurityError"}
    expect(opened.value.locator(".who")).to_contain_text("Sign out")  # so the keys were sent round
    assert page.evaluate("window.heard") is None

    with page.expect_event("console", lambda message: "frame-ancestors" in message.text):
        page.goto(served("text/html", "<iframe src=/console></iframe>"))


def test_a_code_needs_a_key_and_is_forgotten_when_old_or_crowded_out(light, desk, monkeypatch):
    def code():
        return {"code": ok(light.post("/account/codes"))["code"]}

    token = ok(desk.post("/tokens", {"ttl": 60}))["token"]
    for path, key in (
        ("/account/codes", token),
        ("/account/codes", light.ops_key),
        ("/ops/codes", None),
    ):
        assert error_of(light.post(path, key=key))[0] == 401
    light.box.gateways["node0"].station.codes.clear()
    monkeypatch.setattr(links, "MAX_CODES", 2)
    crowded, kept = code(), code()
    monkeypatch.setattr(links, "LINK_SECONDS", -1)
    for spoilt in (code(), crowded):
        assert error_of(light.post("/console/key", spoilt)) == (401, "UNAUTHENTICATED")
    assert ok(light.post("/console/key", kept)) == {"key": light.key}


@pytest.mark.parametrize("terminal", [True, False])
def test_the_banner_has_a_code_only_on_a_terminal(light, monkeypatch, terminal):
    monkeypatch.setattr("sys.stdout", output := io.StringIO())
    output.isatty = lambda: terminal
    banner.ready(list(light.box.nodes.values()), light.data, [])
    assert f"http://localhost:{light.port}/console" in output.getvalue()
    assert ("#link=" in output.getvalue()) == terminal
