import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.harness import ok


@pytest.fixture(scope="module")
def a(light):
    with light.deploy("agent.py", "a") as app:
        yield app


@pytest.fixture(scope="module")
def b(light):
    with light.deploy("agent.py", "shop.b", replicas=1) as app:
        yield app


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.seen.append((self.command, self.path, self.headers))
        body = self.rfile.read(int(self.headers.get("content-length", 0))) or b"hello"
        if self.path == "/held":
            server.released.wait(30)
        body = b"x" * 5 * 2**20 if self.path == "/large" else body
        self.send_response(302 if self.path.startswith("/moved") else 200)
        self.send_header("location", "mailto:a@b" if self.path == "/moved/oddly" else "/elsewhere")
        self.send_header("set-cookie", "session=1")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    """A server on loopback. /held answers once it is released."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Site)
    server.seen, server.released = [], threading.Event()
    server.handle_error = lambda *_: None
    server.host = f"127.0.0.1:{server.server_port}"
    server.url = f"http://{server.host}"
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    yield server
    server.released.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def site(light, a, server):
    """A server that the app `a` may fetch from."""
    allowed = {"hosts": [server.host]}
    ok(light.request("PUT", "/ops/apps/a/fetch", json=allowed, key=light.ops_key))
    return server
