"""shoal.js in Chromium, on a page of another origin."""

import http.server
import threading

import pytest

from tests.harness import LightCluster, ok

SOURCE = """
from shoal.sdk import App, AppError, Response
app = App()
counts = app.collection("counts", int)

@app.transition
def add(ctx, by: int = 1):
    if by < 0:
        raise AppError("NEGATIVE", "no", status=409)
    counts["n"] = counts.get("n", 0) + by
    ctx.emit("added", f"{counts['n']}: é\\u2028")
    return counts["n"]

@app.observation
def read(ctx):
    if counts.get("n") == 13:
        raise AppError("UNLUCKY", "no")
    return counts.get("n", 0)

@app.observation
def words(ctx, word: list[str]):
    return Response(body=" ".join([ctx.caller, *word]))

app.route("POST", "/add", add)
app.route("GET", "/words", words)
"""
START = """async ({url, name, key, ...options}) => {
  const { connect } = await import(`${url}/shoal.js`)
  window.app = connect(name, { key, ...options })
  window.seen = { results: [], events: [], errors: [], present: [] }
  window.outcome = (promise) => promise.catch(({ code, details }) => [code, details.appCode])
}"""


class Blank(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def origin():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def welcoming(origin, tmp_path_factory):
    env = {"SHOAL_CORS_ORIGINS": origin}
    with LightCluster(tmp_path_factory.mktemp("cors") / "data", env=env) as cluster:
        yield cluster


@pytest.fixture
def app(welcoming):
    with welcoming.deploy(SOURCE) as app:
        yield app


@pytest.fixture
def page(browser, origin, app):
    with browser.new_page() as page:
        start(page, origin, app)
        yield page


def start(page, origin, app, **options):
    key = ok(app.post("/tokens", {"subject": "ann", "ttl": 600}))["token"]
    page.goto(origin)
    page.evaluate(START, {"url": app.cluster.url, "name": app.name, "key": key, **options})


def test_calls_views_routes_and_links_work_from_named_origins_only(page, app, origin):
    assert page.evaluate("app.call('add', { by: 2 })") == 2
    assert page.evaluate("app.route('POST', '/add', { json: { by: 3 } })") == 5
    assert page.evaluate("app.view('read', {}, { consistency: 'strong' })") == 5
    assert page.evaluate("outcome(app.call('add', { by: -1 }))") == ["APP_ERROR", "NEGATIVE"]
    words = "app.route('GET', '/words', { query: { word: ['a&', 'b'] } }).then((b) => b.text())"
    assert page.evaluate(words) == "user:ann a& b"
    link = page.evaluate("app.link('/words', { word: 'c' })")
    assert app.cluster.http.get(link).text == "user:ann c"

    start(page, origin.replace("127.0.0.1", "localhost"), app, retrySeconds=0)
    assert page.evaluate("outcome(app.call('add'))") == ["TIMEOUT", None]
    assert app.view("read") == 5


def test_a_call_whose_answer_is_lost_takes_effect_once(page, app):
    def lose(route):
        assert route.fetch().ok
        route.abort()

    for count, (path, call) in enumerate(
        [("intents", "app.call('add')"), ("routes/add", "app.route('POST', '/add')")], 1
    ):
        page.route(f"**/{path}", lose, times=1)
        assert page.evaluate(call) == app.view("read") == count


def test_streams_and_calls_go_on_when_their_node_is_lost(page, app):
    with page.expect_response("**/nodes"):
        page.evaluate("""() => {
          const onError = (error) => seen.errors.push(error.details.appCode ?? error.code)
          window.watching = app.watch("read", {}, (n) => seen.results.push(n), { onError })
          const events = app.events(({ data }) => seen.events.push(data))
          app.presence((present) => (seen.present = present))
          window.announcing = app.announce("here")
          return Promise.all([watching.ready, events.ready])
        }""")
    app.call("add")
    page.wait_for_function("seen.results.length == 2 && seen.present[0]?.state == 'here'")

    app.cluster.box.stop_node("node0")
    try:
        assert page.evaluate("app.call('add', { by: 12 })") == 13
        page.wait_for_function("seen.errors.length")
        page.evaluate("announcing.update('there'), app.call('add')")
        page.wait_for_function("seen.events.length == 3 && seen.results.length == 3")
        page.wait_for_function("seen.present[0]?.state == 'there'")
        assert page.evaluate("seen") == {
            "results": [0, 1, 14],
            "events": [f"{n}: é\u2028" for n in (1, 13, 14)],
            "errors": ["UNLUCKY"],
            "present": [{"account": "user:ann", "state": "there"}],
        }
        ok(app.cluster.request("DELETE", f"{app.path}/tokens/ann", node=1))
        page.wait_for_function("watching.closed && seen.errors[1] == 'UNAUTHENTICATED'")
    finally:
        app.cluster.box.start_node("node0")
