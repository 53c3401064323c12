import pytest

from tests.harness import error_of, ok, take


def emit(app, *each, kind="note", **args):
    return ok(app.intent("emit", {"kind": kind, "each": each, **args}))["index"]


def data(blocks, count):
    return [event["data"] for event in take(blocks, count)]


@pytest.mark.also_on_ray
def test_a_stream_replays_from_an_index_and_goes_on_live(app):
    emit(app, "too early")
    index = emit(app, "a", "b")
    with app.stream(node=1, **{"from": index}) as blocks:
        assert next(blocks) == {
            "id": f"{index}:0",
            "data": {"index": index, "seq": 0, "kind": "note", "data": "a"},
        }
        emit(app, "c")
        assert data(blocks, 2) == ["b", "c"]


def test_a_stream_without_a_start_opens_with_an_id_that_loses_nothing(app):
    emit(app, "too early")
    with app.stream(node=2) as blocks:
        opening = next(blocks)
    assert opening.keys() == {"id"}
    emit(app, "while away")
    with app.stream(headers={"last-event-id": opening["id"]}) as blocks:
        assert data(blocks, 1) == ["while away"]


def test_last_event_id_resumes_inside_an_entry_and_overrides_from(app):
    index = emit(app, "first", "second")
    with app.stream(headers={"last-event-id": f"{index}:0"}, **{"from": 0}) as blocks:
        assert data(blocks, 1) == ["second"]


def test_a_stream_from_an_index_yet_to_come_waits_for_it(app):
    index = emit(app, "now")
    with app.stream(**{"from": index + 2}) as blocks:
        emit(app, "skipped")
        emit(app, "awaited")
        assert data(blocks, 1) == ["awaited"]


def test_line_breaks_in_an_event_arrive_whole(app):
    text = "a\nb\rc\r\nd\u2028e\u2029f\u0085g\x0bh\n\ndata: forged"
    with app.stream(**{"from": emit(app, text, kind=text)}) as blocks:
        (event,) = take(blocks, 1)
    assert (event["kind"], event["data"]) == (text, text)


def test_kind_filters_a_stream(app):
    index = emit(app, 1, kind="red")
    emit(app, 2, kind="green")
    with app.stream(kind=["red", "blue"], **{"from": index}) as blocks:
        emit(app, 3, kind="green")
        emit(app, 4, kind="blue")
        assert data(blocks, 2) == [1, 4]


def test_an_addressed_event_reaches_only_its_audience(light, lone):
    account, key = light.new_account()
    ok(light.request("PUT", f"{lone.path}/members/{account}"))
    with lone.stream(node=lone.away, key=key) as theirs, lone.stream(node=lone.away) as ours:
        answers = [
            ok(lone.intent("emit", {"kind": "k", "each": [text], "audience": audience}))
            for text, audience in [
                ("theirs", [account]),
                ("ours", [light.account]),
                ("nobody's", []),
                ("everybody's", None),
            ]
        ]
        assert data(theirs, 2) == ["theirs", "everybody's"]
        assert data(ours, 2) == ["ours", "everybody's"]
    assert [event["data"] for a in answers for event in a["events"]] == ["ours", "everybody's"]
    with lone.stream(node=lone.home, key=key, **{"from": answers[0]["index"]}) as replay:
        assert data(replay, 2) == ["theirs", "everybody's"]
    call = {"method": "emit", "args": {"kind": "k", "each": [1], "audience": [account]}}
    assert ok(lone.post("/batch", {"calls": [call]}))["answers"][0]["events"] == []


def test_a_gap_frame_says_what_the_ring_has_dropped(lone):
    first = emit(lone, *range(6000))
    emit(lone, *range(6000, 12_000))
    with lone.stream(node=lone.away, **{"from": first}) as blocks:
        assert next(blocks) == {"event": "gap", "data": {"oldest": f"{first}:2000"}}
        assert data(blocks, 10_000) == list(range(2000, 12_000))
    with lone.stream(headers={"last-event-id": f"{first}:1999"}) as blocks:
        assert next(blocks)["data"]["data"] == 2000


@pytest.mark.parametrize(
    "options",
    [
        {"params": {"from": "-1"}},
        {"params": {"from": "9" * 30}},
        {"params": {"form": "1"}},
        {"headers": {"last-event-id": "7"}},
    ],
    ids=str,
)
def test_a_bad_start_is_refused(app, options):
    assert error_of(app.get("/events", **options)) == (400, "BAD_REQUEST")
