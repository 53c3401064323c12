import pytest

from tests.chains.scripts import error
from tests.harness import App, ok

SOURCE = """
from shoal.sdk import App, AppError, Context
app = App()
counts = app.collection("counts", int)

@app.transition
def touch(ctx: Context, id: str) -> int:
    counts[id] = counts.get(id, 0) + 1
    return counts[id]

@app.observation
def get(ctx: Context, id: str) -> int:
    if id not in counts:
        raise AppError("MISSING", "never touched", status=404)
    return counts[id]

@app.observation
async def summary(ctx: Context, id: str) -> None:
    await ctx.call(".touch", {"id": id})

@app.computation
def echo(ctx: Context, n: int, text: str = "", on: bool = False, ids: list[int] | None = None):
    return [n, text, on, ids, ctx.readonly]

@app.computation
def fixed(ctx: Context) -> str:
    return "fixed"

app.route("GET", "/items/{id}", get)
app.route("GET", "/items/all", fixed)
app.route("DELETE", "/items/{id}", touch)
app.route("GET", "/items/{id}/touch", touch)
app.route("GET", "/items/{id}/summary", summary)
app.route("GET", "/items/{id}/confirmation", touch, readonly=False)
app.route("GET", "/echo/{n}", echo)
app.route("POST", "/echo/{n}", echo)
reports = app.routes("/reports", readonly=True)
reports.route("POST", "/{id}", touch)
reports.route("PUT", "/{id}", touch, readonly=False)
"""


@pytest.fixture(scope="module")
def app(light):
    record = ok(light.create(SOURCE, replicas=1))
    with App(light, record["name"]) as deployed:
        deployed.warnings = record["warnings"]
        yield deployed


def visit(app, verb, path, **options):
    return app.cluster.request(verb, f"{app.path}/routes{path}", **options)


def test_get_and_head_to_a_writer_answer_500_and_change_nothing(app):
    refusal = error(visit(app, "GET", "/items/a/touch"), 500, "SAFETY")
    assert refusal["message"] == f"'{app.name}.touch' may change state, and this call may only read"
    assert visit(app, "HEAD", "/items/a/touch").status_code == 500
    error(visit(app, "GET", "/items/a/summary"), 500, "SAFETY")
    assert error(visit(app, "GET", "/items/a"), 404, "APP_ERROR")["appCode"] == "MISSING"


def test_delete_writes_and_so_do_get_and_head_that_say_so(app):
    assert ok(visit(app, "DELETE", "/items/b")) == 1
    assert ok(visit(app, "GET", "/items/b/confirmation")) == 2
    head = visit(app, "HEAD", "/items/b/confirmation")
    assert (head.status_code, head.content) == (200, b"")
    assert ok(visit(app, "GET", "/items/b")) == 3


def test_readonly_is_inherited_and_the_nearest_setting_wins(app):
    error(visit(app, "POST", "/reports/c"), 500, "SAFETY")
    assert ok(visit(app, "PUT", "/reports/c")) == 1


def test_deploy_warns_of_each_read_only_route_to_a_writer(app):
    routes = [warning.split(" may only read")[0] for warning in app.warnings]
    assert routes == ["GET /items/{id}/touch", "POST /reports/{id}"]


def test_path_query_and_body_become_the_arguments_by_their_annotations(app):
    assert ok(visit(app, "GET", "/echo/5?text=7&on=true&ids=1&ids=2")) == [
        5,
        "7",
        True,
        [1, 2],
        True,
    ]
    assert ok(visit(app, "POST", "/echo/5", json={"text": "x"}))[:2] == [5, "x"]
    assert ok(visit(app, "DELETE", "/items/a%2Fb%20%C3%A9")) == app.view("get", id="a/b é") == 1
    assert ok(visit(app, "GET", "/items/all")) == "fixed"


def test_a_route_takes_an_idempotency_key(app):
    keyed = {"headers": {"idempotency-key": "k"}}
    assert [ok(visit(app, "DELETE", "/items/k", **keyed)) for _ in range(2)] == [1, 1]


@pytest.mark.parametrize(
    ("verb", "path", "options", "status", "code"),
    [
        ("GET", "/echo/five", {}, 422, "INVALID_ARGS"),
        ("GET", "/echo/5?unknown=1", {}, 422, "INVALID_ARGS"),
        ("GET", "/echo/5?n=6", {}, 400, "BAD_REQUEST"),
        ("POST", "/echo/5", {"json": {"n": 6}}, 400, "BAD_REQUEST"),
        ("POST", "/echo/5", {"json": []}, 400, "BAD_REQUEST"),
        ("GET", "/nowhere", {}, 404, "NOT_FOUND"),
        ("PATCH", "/echo/5", {}, 405, "METHOD_NOT_ALLOWED"),
    ],
)
def test_a_bad_request_is_refused(app, verb, path, options, status, code):
    error(visit(app, verb, path, **options), status, code)
