"""examples/chat, as its users meet it."""

import base64
import contextlib
import hashlib
import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

import shoal
from tests.harness import App, error_of, eventually, kill, ok, take

CHAT = Path(__file__).parents[2] / "examples" / "chat"
PASSWORD = "correct horse"
HTML = "<img src=x onerror='document.title=1'><b>bold</b>"
PIXEL = base64.b64decode("R0lGODlhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs=")

expect.set_options(timeout=30_000)


def deploy(cluster):
    with shoal.connect(data=cluster.data) as client:
        chat = App(cluster, client.deploy(CHAT)["name"])
    for url in cluster.urls:
        eventually(lambda url=url: cluster.http.get(f"{url}{chat.path}/routes/").is_success, 60)
    return chat


@contextlib.contextmanager
def visitor(browser, chat, name, node=0):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: error.name == "ShoalError" or errors.append(error))
        page.goto(f"{chat.cluster.url_of(node)}{chat.path}/routes/")
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign up").click()
        expect(page.locator("#me")).to_have_text(name)
        yield page
        assert not errors


def submit(page, label, text):
    field = page.get_by_label(label, exact=True)
    field.fill(text)
    field.press("Enter")


def texts(page):
    return page.locator("#messages article p")


def open_room(host, name, guest):
    submit(host, "New room", name)
    expect(host.locator("#title")).to_have_text(name)
    host.once("dialog", lambda dialog: dialog.accept(guest))
    host.get_by_role("button", name="Invite").click()


def sign_up(chat, name):
    return ok(chat.post("/routes/users", {"name": name, "password": PASSWORD}))


def test_two_users_chat_while_the_leader_is_killed_and_a_third_reads_nothing(browser, cluster):
    with (
        deploy(cluster) as chat,
        visitor(browser, chat, "ann") as ann,
        visitor(browser, chat, "bob", node=1) as bob,
    ):
        eve = sign_up(chat, "eve")
        with (
            chat.stream(key=eve, **{"from": 0}) as events,
            chat.stream("/watch", method="my_rooms", key=eve) as rooms,
            chat.stream("/watch", method="search", args='{"text":"secret"}', key=eve) as hits,
        ):
            open_room(ann, "Plans", "bob")
            bob.get_by_role("button", name="Plans").click()
            said = {ann: [HTML], bob: []}
            submit(ann, "Message", HTML)
            pid = next(r["pid"] for r in chat.settled()["replicas"] if r["role"] == "leader")
            for number in range(6):
                for name, page in [("ann", ann), ("bob", bob)]:
                    said[page].append(f"secret {number} of {name}")
                    submit(page, "Message", said[page][-1])
                if number == 2:
                    kill(pid)
            for page in said:
                expect(texts(page)).to_have_count(13)
            shown = texts(ann).all_text_contents()
            assert shown == texts(bob).all_text_contents()
            assert all([text for text in shown if text in own] == own for own in said.values())
            assert bob.locator("#messages p *").count() == 0 and bob.title() == "Chat"
            assert chat.replica("leader")["pid"] != pid

            ann.locator("#file").set_input_files(
                {"name": "secret.gif", "mimeType": "image/gif", "buffer": PIXEL}
            )
            expect(bob.get_by_alt_text("secret.gif")).to_have_js_property("naturalWidth", 1)
            check_outsider(chat, eve)

            # What reaches her streams next is her own, so nothing came before it.
            room = ok(chat.intent("create_room", {"name": "Own"}, key=eve))["result"]
            ok(chat.intent("say", {"room": room, "text": "my secret"}, key=eve))
            assert [[r["name"] for r in each["result"]] for each in take(rooms, 2)] == [[], ["Own"]]
            found = [[hit["text"] for hit in each["result"]] for each in take(hits, 2)]
            assert found == [[], ["my secret"]]
            ok(chat.cluster.request("DELETE", f"{chat.path}/tokens/eve"))
            assert take(events, 1) == []


def check_outsider(chat, key):
    room = {"room": "1"}
    refused = [
        chat.viewed("history", room, key=key),
        chat.get("/watch", params={"method": "history", "args": json.dumps(room)}, key=key),
        chat.intent("invite", room | {"name": "eve"}, key=key),
        chat.intent("say", room | {"text": "hello"}, key=key),
        chat.get("/routes/rooms/1/files/14", key=key),
        chat.post("/routes/rooms/1/files?name=a", content=b"a", key=key),
    ]
    assert [each.json()["error"]["appCode"] for each in refused] == ["NO_ROOM"] * len(refused)
    assert ok(chat.viewed("search", {"text": "secret"}, key=key))["result"] == []
    for path in (f"/blobs/{hashlib.sha256(PIXEL).hexdigest()}", "/logs", "/storage"):
        assert chat.get(path, key=key).status_code in (401, 403)
    keyless = chat.cluster.http.get(f"{chat.cluster.url}{chat.path}/routes/rooms/1/files/14")
    assert error_of(keyless) == (401, "UNAUTHENTICATED")


@pytest.fixture(scope="module")
def chat(light):
    with deploy(light) as app:
        yield app


def test_the_page_counts_pages_searches_downloads_and_signs_in(browser, chat):
    with visitor(browser, chat, "cat") as cat:
        dan = sign_up(chat, "dan")
        room = ok(chat.intent("create_room", {"name": "Notes"}, key=dan))["result"]
        ok(chat.intent("invite", {"room": room, "name": "cat"}, key=dan))
        calls = [{"method": "say", "args": {"room": room, "text": f"n{n}"}} for n in range(60)]
        ok(chat.post("/batch", {"calls": calls}, key=dan))
        upload = {"params": {"name": "a ü.html"}, "headers": {"content-type": "text/html"}}
        ok(chat.post(f"/routes/rooms/{room}/files", content=b"<p>", key=dan, **upload))
        expect(cat.locator(".unread")).to_have_text("61")

        cat.get_by_label("Search your rooms").fill("n59")
        cat.get_by_role("button", name="dan in Notes n59").click()
        expect(texts(cat)).to_have_count(49)
        expect(cat.locator(".unread")).to_have_count(0)
        expect(cat.locator("#members .online")).to_have_text(["cat"])
        cat.get_by_role("button", name="Show earlier").click()
        expect(texts(cat)).to_have_text([f"n{n}" for n in range(60)])
        with cat.expect_download() as arriving:
            cat.get_by_role("button", name="a ü.html").click()
        assert arriving.value.path().read_bytes() == b"<p>"

        cat.get_by_role("button", name="Sign out").click()
        expect(cat.locator("#door")).to_be_visible()
        cat.get_by_label("Name").fill("cat")
        submit(cat, "Password", "incorrect horse")
        expect(cat.get_by_role("alert")).to_have_text("The name or the password is wrong.")
        submit(cat, "Password", PASSWORD)
        expect(cat.locator("#rooms")).to_have_text("Notes")


def test_a_user_is_never_in_more_rooms_than_a_search_can_filter_on(chat):
    key = sign_up(chat, "eve")
    calls = [{"method": "create_room", "args": {"name": "One more"}}] * 201
    *_, last, refused = ok(chat.post("/batch", {"calls": calls}, key=key))["answers"]
    assert refused["error"]["appCode"] == "FULL"
    ok(chat.intent("say", {"room": last["result"], "text": "Found it"}, key=key))
    assert len(ok(chat.viewed("search", {"text": "found"}, key=key))["result"]) == 1
