"""A page that an app serves, in Chromium, on a cluster that names no CORS origins."""

import pytest

from tests.harness import ok
from tests.users.conftest import token

SEND = """async ([path, key, body]) => {
  const headers = {"content-type": "application/json", ...(key && {authorization: `Bearer ${key}`})}
  try {
    const response = await fetch(path, {method: "POST", headers, body: JSON.stringify(body)})
    return [response.status, await response.json()]
  } catch {
    return "blocked"
  }
}"""
PEEK = """async () => {
  const frame = document.body.appendChild(document.createElement("iframe"))
  await new Promise(loaded => Object.assign(frame, {onload: loaded, src: "/healthz"}))
  const framed = () => frame.contentWindow.localStorage.key0
  const ways = [() => localStorage.key0, () => document.cookie, framed]
  return ways.map(way => { try { return way() } catch (error) { return error.name } })
}"""
LISTEN = """path => new Promise((opened, failed) => {
  const source = new EventSource(path)
  window.heard = new Promise(hear => source.onmessage = event => hear(JSON.parse(event.data).data))
  Object.assign(source, {onopen: () => opened(), onerror: failed})
})"""
WITH_CLIENT = """async name => {
  const app = (await import("/shoal.js")).connect(name)
  const made = await app.route("POST", "/users", {json: {name: "jess", password: "pw"}})
  app.key = made.token
  await app.call("note", {text: "mine"})
  return new Promise((seen, onError) => app.watch("who", {}, seen, {onError}))
}"""


@pytest.fixture(scope="module")
def page(browser, light, club):
    page = browser.new_page()
    page.goto(f"{light.url}/healthz")
    page.evaluate("localStorage.key0 = 'secret'; document.cookie = 'key=secret'")
    assert page.evaluate(PEEK) == ["secret", "key=secret", "secret"]
    page.goto(f"{light.url}{club.path}/routes/")
    return page


def test_it_runs_scripts_but_cannot_read_what_the_origin_has_stored(page):
    assert (page.title(), page.evaluate("origin")) == ("club", "null")
    assert page.evaluate(PEEK) == ["SecurityError"] * 3


def test_it_signs_up_calls_and_listens_with_a_token(page, club):
    def send(path, key, **body):
        return page.evaluate(SEND, [club.path + path, key, body])

    key = send("/routes/users", None, name="paige", password="pw")[1]["token"]
    assert send("/routes/users", None, name="paige", password="pw")[0] == 409
    assert send("/views", key, method="who")[1]["result"] == ["user:paige", None]
    link = send("/tokens", key, ttl=60)[1]["token"]
    page.evaluate(LISTEN, f"{club.path}/events?token={link}")
    club.call("tell", text="hello", to=["user:paige"])
    assert page.evaluate("heard") == "hello"
    ok(club.cluster.request("DELETE", f"{club.path}/tokens/paige"))
    assert send("/views", key, method="who")[0] == 401


def test_it_loads_the_browser_client_and_uses_it(page, club):
    assert page.evaluate(WITH_CLIENT, club.name) == ["user:jess", None]


def test_its_origin_which_any_site_can_take_reads_nothing_else(light, page, club):
    who = {"method": "who"}
    with light.deploy("club.py", access="anyone", replicas=1) as public:
        assert page.evaluate(SEND, [f"{public.path}/views", None, who]) == "blocked"
    assert page.evaluate(SEND, [f"{club.path}/views", light.key, who]) == "blocked"
    assert page.evaluate(SEND, [f"{club.path}/blobs", token(club, "ann"), {}]) == "blocked"
    assert page.evaluate(SEND, ["/account/keys", light.key, {}]) == "blocked"
