"""Loops are refused, and what only looks like one is not."""

from tests.chains.scripts import count_reaches, error, results, run, take_parked, through

A, B = "default.a.write", "shop.b.write"


def test_fifty_calls_to_one_endpoint_pass_in_a_loop_and_at_once(a, b):
    fifty = [["ask", "shop.b.add", {"name": "fifty"}]] * 50
    assert results(a, "write", *fifty) == list(range(1, 51))
    assert sorted(results(a, "write", ["gather", *fifty])[0]) == list(range(51, 101))


def test_the_third_visit_is_refused_and_what_ran_before_stays(a, b):
    last = [["add", "refused"], ["emit", "never"]]
    response = run(
        a, "write", ["ask", "shop.b.add", {"name": "before"}], through([B, A, B, A], *last)
    )
    refusal = error(response, 500, "LOOP")
    assert refusal["message"] == "'default.a.write' is hop 3 of this chain"
    assert refusal["trail"] == ["exposition", A, B, A, B, A]
    assert (a.view("read", name="refused"), b.view("read", name="before")) == (0, 1)


def test_a_loop_exception_is_raised_at_the_await_with_its_trail(a):
    ((caught,),) = results(a, "write", through([A], ["try", through([A])]))
    assert caught == ["LoopException", f"'{A}' is hop 3 of this chain", ["exposition", A, A, A]]


def chain_of(hops):
    """An app with a row of methods, each of which calls the next."""
    methods = "".join(
        f"@app.computation\nasync def m{n}(ctx):\n    return await ctx.call('.m{n + 1}')\n"
        for n in range(hops)
    )
    last = f"@app.computation\ndef m{hops}(ctx):\n    return len(ctx.trail)\n"
    return f"from shoal.sdk import App\napp = App()\n{methods}{last}"


def test_thirty_two_hops_pass_and_thirty_three_do_not(light):
    with light.deploy(chain_of(31), replicas=1) as app:
        assert app.view("m1") == 32
        refusal = error(app.viewed("m0"), 500, "LOOP")
        assert (refusal["message"], len(refusal["trail"])) == ("Call chain is 33 hops deep", 33)


def test_an_unchained_method_starts_a_trail_of_its_own(a, b):
    assert a.view("walk", depth=5) == 5
    assert a.view("walk", depth=40) == 40
    assert results(a, "write", ["call", ".afresh", [["context"]]])[0][0]["trail"] == [
        "default.a.afresh"
    ]
    error(run(a, "afresh", through([B, B, B])), 500, "LOOP")  # a circle elsewhere still counts


def test_a_method_that_delays_a_call_to_itself_runs_twice(a):
    a.call("rearm", name="chained", unchained=False)
    message = take_parked(a)
    assert (message["code"], message["attempts"]) == ("LOOP", 1)
    assert message["trail"] == ["exposition", *["default.a.rearm"] * 3]
    assert a.view("read", name="chained") == 2


def test_an_unchained_delay_goes_on(a):
    a.call("rearm", name="unchained", unchained=True)
    count_reaches(a, "unchained", 6)


def test_a_client_cannot_set_the_trail_or_the_flag(a):
    for field in ("trail", "readonly", "chain"):
        error(run(a, "write", **{field: []}), 400, "BAD_REQUEST")
