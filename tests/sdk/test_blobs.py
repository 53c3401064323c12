"""What a run can do with blobs."""

import hashlib
import json
import random
import time

import pytest

from shoal import blobs
from shoal.chunks import CHUNK_BYTES
from shoal.settings import MIB, Settings
from tests.sandbox.harness import Driver, results, run, settle
from tests.sandbox.test_components import ASK, component

SOURCE = """
    import hashlib, random
    counts = app.collection("counts", int)

    def evaluate(ctx, code): return eval(code, globals(), {"ctx": ctx, "blobs": ctx.blobs})

    @app.transition
    def do(ctx, code): return evaluate(ctx, code)

    @app.effect
    def effect(ctx, code): return evaluate(ctx, code)

    @app.observation
    def look(ctx, code): return evaluate(ctx, code)

    @app.computation
    def compute(ctx, code): return evaluate(ctx, code)

    @app.transition
    async def slowly(ctx):
        id = ctx.blobs.put(b"hello")
        await ctx.call("other.read")
        await ctx.call("other.read")
        return ctx.blobs.stat(id).references
"""
HELLO = hashlib.sha256(b"hello").hexdigest()
PUT, STAT = "blobs.put(b'hello')", f"blobs.stat('{HELLO}')"
KEEP, DELETE, GET = (f"blobs.{verb}('{HELLO}')" for verb in ("keep", "delete", "get"))


@pytest.fixture
def driver():
    return Driver(SOURCE)


def upload(state, data):
    changes = blobs.Changes(state, Settings(), time.time())
    name, id = changes.begin(), hashlib.sha256(data).hexdigest()
    for number, start in enumerate(range(0, len(data), CHUNK_BYTES)):
        changes.add(name, number, data[start : start + CHUNK_BYTES])
    changes.finish(name, id, len(data))
    changes.hold(id)
    state.apply(changes.writes())
    return id


def sweep(state, after_s):
    while (due := blobs.next_due(state)) is not None and due <= time.time() + after_s:
        changes = blobs.Changes(state, Settings(), time.time() + after_s)
        changes.sweep()
        assert len(changes.writes()) <= blobs.SWEPT_CHUNKS + 2
        state.apply(changes.writes())


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, CHUNK_BYTES + 1, 5 * MIB])
def test_a_blob_comes_back_as_it_was_put_and_goes_with_its_reference(driver, size):
    id = hashlib.sha256(random.Random(1).randbytes(size)).hexdigest()
    assert driver.call("do", code=f"blobs.put(random.Random(1).randbytes({size}))") == id
    assert driver.call("look", code=f"hashlib.sha256(blobs.get('{id}')).hexdigest()") == id
    driver.call("do", code=f"blobs.delete('{id}')")
    sweep(driver.state, 61)
    assert driver.state.spaces == {}


def test_runs_that_arrive_together_count_references_in_order(driver):
    codes = [PUT, PUT, KEEP, STAT, DELETE, DELETE, STAT, DELETE, STAT, KEEP, DELETE, GET]
    ended = results(driver.batch([run("do", code=code) for code in codes]))
    assert (ended[3], ended[6]) == ({"size": 5, "references": 3}, {"size": 5, "references": 1})
    assert ended[8:] == [None, "APP_ERROR", "APP_ERROR", "APP_ERROR"]
    assert driver.state.count(blobs.CHUNKS) == 1


def test_a_failure_a_discard_and_a_view_leave_nothing(driver):
    driver.failure("do", code=f"{PUT}, 1 / 0")
    driver.failure("do", code=f"{PUT}, 'x' * 2_000_000")  # which only the host refuses
    assert driver.call("do", code=f"{PUT}, ctx.discard(), {STAT}")[2] is None
    assert driver.call("look", code=f"blobs.get({PUT}).decode()") == "hello"
    viewer = Driver(SOURCE, views=True, state=driver.state)
    assert results(viewer.batch([run("do", code=PUT), run("do", code=STAT)])) == [HELLO, None]
    assert driver.state.spaces == {}


def test_only_the_attempt_that_commits_adds_a_reference(driver):
    outcome, rounds = settle(driver, run("slowly"), lambda ask: None)
    assert (outcome.result, len(rounds), driver.state.count(blobs.CHUNKS)) == (b"1", 2, 1)


def test_an_effect_only_reads_blobs_and_a_computation_has_none(driver):
    driver.call("do", code=PUT)
    assert driver.call("effect", code=f"{GET}.decode()") == "hello"
    for code in (PUT, KEEP, DELETE):
        assert "An effect can't change blobs" in driver.failure("effect", code=code).message
    assert "A computation has no blobs" in driver.failure("compute", code=GET).message


def test_an_upload_lasts_a_day_unless_it_is_kept(driver):
    upload(driver.state, b"hello")
    other = upload(driver.state, b"other")
    sweep(driver.state, 23 * 3600)
    assert driver.call("do", code=f"{STAT}, {KEEP}")[0] == {"size": 5, "references": 0}
    assert driver.state.get(blobs.BLOBS, other)
    sweep(driver.state, 25 * 3600)
    assert list(driver.state.spaces[blobs.BLOBS]) == [HELLO]


def test_an_upload_outlives_the_references_from_before_it(driver):
    driver.call("do", code=PUT)
    upload(driver.state, b"hello")
    driver.call("do", code=DELETE)
    sweep(driver.state, 3600)
    assert driver.call("do", code=f"{GET}.decode(), {DELETE}, {STAT}") == ["hello", None, None]


def test_chunks_whose_run_never_committed_are_dropped(driver):
    [outcome] = driver.program.run([run("do", code=PUT)], driver.state, warm=False)
    driver.state.apply(outcome.staged)
    assert driver.state.count(blobs.CHUNKS) == 1
    sweep(driver.state, 25 * 3600)
    assert driver.state.spaces == {}


def test_the_largest_blob_fits_in_the_guest():
    driver = Driver(SOURCE, run_seconds=30)
    id = upload(driver.state, bytes(47 * MIB))
    assert driver.call("look", code=f"len(blobs.get('{id}'))") == 47 * MIB


def test_getting_blobs_without_end_still_runs_out_of_time():
    driver = Driver(SOURCE, run_seconds=0.1, max_blob_bytes=5)
    upload(driver.state, b"hello")
    forever = f"all(map(blobs.get, iter(lambda: {HELLO!r}, None)))"
    assert driver.failure("do", code=forever).code == "TRAP"


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("blobs.put(bytes(600)), blobs.put(bytes(601))", "TOO_LARGE", "1,200 bytes"),
        ("list(map(blobs.put, [b''] * 1001))", "TOO_LARGE", "1,000 times"),
        ("blobs.put('text')", "APP_ERROR", "encode it first"),
        ("blobs.get(5)", "APP_ERROR", "A blob's id"),
        ("blobs.keep('nothing')", "APP_ERROR", "KeyError: 'nothing'"),
    ],
)
def test_a_misuse_is_named(code, error, message):
    failure = Driver(SOURCE, max_put_bytes=1200).failure("do", code=code)
    assert failure.code == error and message in failure.message


def test_a_context_that_was_kept_cannot_act_for_another_run(driver):
    driver.call("do", code=f"globals().update(old=ctx), {PUT}")
    for code in ("old.blobs.put(b'')", "old.discard()"):
        assert "run in progress" in driver.failure("do", code=code).message


def test_the_host_ends_a_components_batch_at_a_change_of_blobs():
    question = json.dumps({"op": "putBlob", "run": 0, "data": "aGVsbG8="})
    driver = Driver(component('{"outcomes": [{}, {}]}', question=question, body=ASK))
    [outcome] = driver.program.run([run("go"), run("go")], driver.state, warm=False)
    assert (blobs.BLOBS, HELLO) in [write[:2] for write in outcome.writes]
