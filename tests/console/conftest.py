import pytest
from playwright.sync_api import expect

import shoal

expect.set_options(timeout=20_000)

FOLLOW = """url => new Promise(done => {
  addEventListener("hashchange", () => done(), { once: true })
  location = url
})"""


class Console:
    """A browser's window, which notes what it asks for, and what goes wrong in it."""

    def __init__(self, browser, cluster):
        self.cluster, self.context = cluster, browser.new_context()
        self.origin = f"http://localhost:{cluster.port}"
        self.requested, self.faults = [], []
        self.context.on("request", lambda request: self.requested.append(request.url))
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.faults.append(error.message))

    def link(self, **keys):
        keys = keys or {"key": self.cluster.key, "ops_key": self.cluster.ops_key}
        with shoal.connect(self.cluster.url, **keys) as client:
            return client.console_link()

    def sign_in(self, **keys):
        self.page.goto(self.link(**keys))
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()
        return self

    def go(self, *parts):
        """Returns when the new page has replaced the old one."""
        if (url := f"{self.origin}/console#/{'/'.join(parts)}") != self.page.url:
            self.page.evaluate(FOLLOW, url)
        expect(self.page.locator("main")).to_have_attribute("aria-busy", "false")
        return self.page

    def fill(self, **texts):
        for name, text in texts.items():
            self.page.get_by_label(name, exact=True).fill(text)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def shows(self, text, within="main"):
        expect(self.page.locator(within)).to_contain_text(text)

    def close(self):
        self.context.close()
        assert self.faults == []


@pytest.fixture(scope="module")
def desk(light):
    with light.deploy("desk.py", access="accounts") as app:
        yield app


@pytest.fixture
def stranger(browser, light):
    console = Console(browser, light)
    yield console
    console.close()


@pytest.fixture(scope="module")
def console(browser, light):
    console = Console(browser, light).sign_in()
    yield console
    console.close()
