import json
import re

from playwright.sync_api import expect

from tests.console.conftest import Console
from tests.harness import LightCluster, eventually, ok

MARKUP = '<img src=x onerror="alert(1)"></pre><b>bold</b>'


def result(page):
    return json.loads(page.locator(".answer pre").inner_text())


def test_a_form_gives_nested_values_and_keeps_them_through_json(console, desk):
    page = console.go("apps", desk.name, "methods", "echo")
    page.get_by_label("size").select_option("large")
    for name in ("Add to lines", "Add to lines", "Remove lines 1", "Add to prices"):
        console.press(name)
    page.get_by_label("at 2").select_option("true")
    page.get_by_label("either").select_option("string")
    page.get_by_label("limit").select_option("null")
    for name in ("Give tree", "Give tree children"):
        page.get_by_label(name, exact=True).check()
    console.press("Add to tree children")
    texts = {"lines 2 sku": "mug", "prices 1 key": "__proto__", "prices 1 value": "2.5"}
    texts |= {"either value": "5", "tree name": "top", "tree children 1 name": "leaf"}
    console.fill(**texts, **{"at 1": "9007199254740993"}, anything="[1, {}]")
    console.press("View")
    expect(page.get_by_label("at 1")).to_be_focused()  # and not rounded
    for _ in range(2):  # a mistake loses nothing on the way to JSON and back
        page.get_by_label("JSON", exact=True).click()
    expect(page.get_by_label("at 1")).to_have_value("9007199254740993")
    console.fill(**{"at 1": "-7"})

    page.get_by_label("JSON", exact=True).check()
    given = {"size": "large", "lines": [{"sku": "mug"}], "prices": {"__proto__": 2.5}, "note": None}
    given |= {"at": [-7, True], "either": "5", "limit": None, "anything": [1, {}]}
    given["tree"] = {"name": "top", "children": [{"name": "leaf"}]}
    assert json.loads(page.get_by_label("Arguments as JSON").input_value()) == given
    page.get_by_label("JSON", exact=True).uncheck()
    page.get_by_label("tree name").press("Enter")
    assert result(page) == desk.view("echo", **given)


def test_json_that_the_form_cannot_hold_stays_and_is_sent_as_it_is(console, desk):
    page = console.go("apps", desk.name, "methods", "post")
    page.get_by_label("JSON", exact=True).check()
    console.fill(**{"Arguments as JSON": '{"key": 5}'})
    page.get_by_label("JSON", exact=True).click()
    expect(page.get_by_label("Arguments as JSON")).to_have_value(re.compile('"key": 5'))
    console.press("Call")
    console.shows("INVALID_ARGS")


def test_text_stays_text_in_answers_errors_state_events_and_logs(console, desk):
    def stays_text(text=MARKUP[:30]):
        console.shows(text.partition('"')[0])
        assert page.locator("main img, main b").count() == 0

    page = console.go("apps", desk.name, "methods", "say")
    console.fill(text=MARKUP)
    console.press("Dry run")
    console.shows("nothing was kept")
    assert ok(desk.get("/collections/texts", params={"prefix": "<"}))["entities"] == []
    console.press("Call")
    console.shows("said")
    assert result(page) == MARKUP
    page.get_by_label("fail").select_option("true")
    console.press("Call")
    console.shows("REFUSED")
    stays_text()
    for tab, column in (("state", "Value"), ("logs", "Method"), ("events", "Kind")):
        console.go("apps", desk.name, tab)
        console.shows(column)
        stays_text()
    desk.call("say", text="a later one")
    console.shows("a later one", "tbody tr:first-child")


def test_a_call_whose_answers_were_lost_is_not_repeated_by_pressing_again(stranger, desk):
    def lose(route):
        route.fetch()
        route.abort()

    stranger.page.clock.install()
    page = stranger.sign_in().go("apps", desk.name, "methods", "count")
    page.route("**/intents", lose)
    stranger.press("Call")
    eventually(lambda: page.clock.fast_forward(3000) or page.locator(".problem").count())
    stranger.shows("TIMEOUT")
    page.unroute_all(behavior="ignoreErrors")
    for expected in ("1", "2"):
        stranger.press("Call")
        expect(page.locator(".answer pre")).to_have_text(expected)


def test_the_keyboard_alone_leads_from_an_app_to_an_answer(console, desk):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(30):
            if target.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        raise AssertionError("the keyboard never got there")

    page = console.go("apps", desk.name, "methods", "echo")
    tab_to(link := page.get_by_role("link", name="fill"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("count")).to_be_visible()
    expect(link).to_be_focused()
    tab_to(page.get_by_label("count"))
    page.keyboard.type("1\n")
    assert result(page) is None


def test_a_loop_is_drawn_with_its_visits(console, desk):
    page = console.go("apps", desk.name, "methods", "circle")
    console.press("Call")
    hop = f"{desk.name}.circle"
    expect(page.locator(".trail li")).to_have_text(["exposition", hop, f"{hop} ×2", f"{hop} ×3"])


def test_state_is_paged_narrowed_and_compared(console, desk):
    desk.call("fill", count=60)
    keys = console.go("apps", desk.name, "state", "counts").locator("tbody td:first-child")
    expect(keys).to_have_count(50)
    console.press("Next")
    expect(keys.first).to_have_text("050")
    console.fill(**{"Key prefix": "01"})
    expect(keys).to_have_text([f"01{digit}" for digit in range(10)])
    console.press("Compare replicas")
    console.shows("hold the same state")


def test_parked_messages_are_replayed_and_discarded(console, desk):
    for key in ("wanted", "unwanted"):
        desk.call("post", key=key)
    eventually(lambda: len(ok(desk.get("/parked"))["parked"]) == 2)
    desk.call("say", text="wanted")
    page = console.go("apps", desk.name, "parked")
    page.on("dialog", lambda dialog: dialog.accept())
    for key, verb, done in (
        ("wanted", "Replay", "Sent again"),
        ("unwanted", "Discard", "Discarded"),
    ):
        page.locator("article", has_text=f"no {key}").get_by_role("button", name=verb).click()
        console.shows(done)
    eventually(lambda: not ok(desk.get("/collections/texts?prefix=wanted"))["entities"])
    assert ok(desk.get("/parked"))["parked"] == []


def test_a_wire_runs_from_its_event_to_its_receiver(console, desk):
    page = console.go("wiring")
    console.shows("could close a circle")
    mine = page.locator(
        ".diagram section", has=page.get_by_role("link", name=desk.name, exact=True)
    )
    boxes = [port.bounding_box() for port in mine.locator("li").all()]
    wires = page.locator("path.warn.dashed").evaluate_all(
        """paths => paths.map(path => [0, path.getTotalLength()].map(
            at => path.getPointAtLength(at).matrixTransform(path.getScreenCTM()).y))"""
    )
    middles = [box["y"] + box["height"] / 2 for box in boxes]
    assert any(all(abs(y - m) < 1 for y, m in zip(w, middles, strict=True)) for w in wires)


def test_a_passkey_is_added_confirms_a_call_and_is_removed(stranger, light, desk):
    console = stranger.sign_in(key=light.new_account()[1])
    tools = console.context.new_cdp_session(page := console.page)
    tools.send("WebAuthn.enable")
    options = {"protocol": "ctap2", "transport": "internal"}
    tools.send("WebAuthn.addVirtualAuthenticator", {"options": options})
    console.go("apps", desk.name, "methods", "pay")
    expect(page.locator(".tabs a")).to_have_text(["Methods", "Events"])  # it is not the owner
    console.fill(amount="5")
    console.press("Call")
    console.shows("the account has none")

    console.go("passkeys")
    console.fill(Name="laptop")
    console.press("Add a passkey")
    console.shows("laptop", "tbody")
    console.go("apps", desk.name, "methods", "pay")
    console.press("Call")
    assert result(page) == 5
    console.go("passkeys")
    console.press("Remove")
    console.shows("has no passkey")


def test_looking_wakes_no_app_and_an_open_tab_lets_it_sleep(browser, tmp_path):
    with LightCluster(tmp_path / "data", env={"SHOAL_IDLE_SECONDS": "0.5"}, nodes=1) as cluster:
        app, console = cluster.deploy("desk.py"), Console(browser, cluster).sign_in()
        app.call("say", text="goodnight")
        console.go("apps", app.name, "events")
        console.shows("goodnight")
        eventually(lambda: app.status()["asleep"])
        console.go("apps", app.name, "logs")
        console.shows("The app is asleep")
        (slept,) = app.status()["replicas"]
        for section in ("cluster", "apps"):
            console.go(section)
            console.shows("asleep", "tbody")
        console.close()
        # Each time that it falls asleep takes an entry.
        assert (slept["role"], app.status()["replicas"]) == ("asleep", [slept])
