"""The operator sees names, counts and positions, and none of an app's data."""

from prometheus_client.parser import text_string_to_metric_families

from tests.harness import eventually, ok

MARKER = "m4rk3r0fapp"

LOUD = """
import logging
from shoal.sdk import App, AppError
app = App()
things = app.collection("things", str)

@app.transition
async def leak(ctx, text: str, how: str = ""):
    things[text] = text
    ctx.emit(text, text)
    print(text)
    logging.error(text)
    if how == "task":
        for each in ("raise", "refuse"):
            ctx.task(".leak", {"text": text, "how": each}, retry=[])
    if how == "raise":
        raise ValueError(text)
    if how == "refuse":
        raise AppError(text, text)
    if how == "fetch":
        await ctx.fetch(text)
    while how == "hog":
        things[text] *= 16
    return text

app.route("POST", "/{text}", leak)
"""


def samples(cluster):
    text = cluster.get("/ops/metrics", key=cluster.ops_key).text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def value(samples, name, **labels):
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_a_marker_in_an_apps_data_shows_in_no_ops_answer_metric_or_log(cluster):
    with cluster.deploy(LOUD, replicas=1, metadata={"note": MARKER}) as app, app.stream():
        for how in ("", "task", "raise", "refuse", "fetch", "hog"):
            app.intent("leak", {"text": MARKER, "how": how}, idempotencyKey=MARKER + how)
        app.intent(MARKER, {MARKER: MARKER})
        app.intent("leak", {"text": [MARKER]})
        app.post("/intents", content=MARKER)
        ok(app.post(f"/routes/{MARKER}"))
        ok(app.post("/presence", {"state": MARKER}))
        eventually(lambda: len(ok(app.get("/parked"))["parked"]) == 2)
        assert MARKER in app.get("/parked").text
        assert MARKER in app.get("/logs").text

        for route in ("status", "metrics", "parked", "node"):
            answer = cluster.get(f"/ops/{route}", key=cluster.ops_key)
            assert answer.is_success
            assert MARKER not in answer.text
        now = eventually(
            lambda: value(s := samples(cluster), "shoal_replica_up", app=app.name) and s
        )

    assert value(now, "shoal_parked_messages", app=app.name) == 2
    assert value(now, "shoal_elections_total", app=app.name) == 1
    assert value(now, "shoal_entries_total", app=app.name) > 3
    assert value(now, "shoal_streams") >= 1
    assert value(now, "shoal_request_seconds_count", route="/apps/{app}/intents", status="422") >= 5
    assert any(sample.name == "shoal_replica_lag_entries" for sample in now)

    ray_logs = list(cluster.scratch().glob("*/logs/**/*"))
    assert ray_logs
    for log in [cluster.output, cluster.data / "shoal.log", *ray_logs]:
        assert log.is_dir() or MARKER.encode() not in log.read_bytes(), log
