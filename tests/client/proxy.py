"""A loopback proxy in front of one node, which records requests and spoils those it is told to."""

import contextlib
import http.client
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy(ThreadingHTTPServer):
    """`faults` has, for the last part of a path, what to do with the next requests to it."""

    def __init__(self, node_url):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.node = node_url.removeprefix("http://")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults = {}
        self.requests = []
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.released.set()
        self.shutdown()
        self.server_close()

    def bodies(self, *routes):
        return [request.json for request in self.requests if request.route in routes]


class Exchange(BaseHTTPRequestHandler):
    def serve(self):
        self.route = self.path.partition("?")[0].rpartition("/")[2]
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(self)
        with contextlib.suppress(OSError):
            next(self.server.faults.get(self.route, iter(())), relay)(self)

    do_GET = do_POST = do_PUT = do_DELETE = serve

    @property
    def json(self):
        return json.loads(self.body)

    def log_message(self, *_):
        pass

    @contextlib.contextmanager
    def forwarded(self):
        with contextlib.closing(http.client.HTTPConnection(self.server.node)) as node:
            node.request(self.command, self.path, self.body or None, dict(self.headers))
            yield node.getresponse()

    def begin(self, status, headers=()):
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()


def relay(exchange, limit=2**40):
    with exchange.forwarded() as response:
        exchange.begin(response.status)
        while limit and (chunk := response.read1(min(limit, 65536))):
            exchange.wfile.write(chunk)
            limit -= len(chunk)


def cut_after(size):
    return lambda exchange: relay(exchange, size)


def drop_answer(exchange):
    with exchange.forwarded() as response:
        response.read()


def stay_silent(exchange):
    exchange.server.released.wait()


def hold(exchange):
    """Pass the request on once the proxy is released."""
    exchange.server.released.wait()
    relay(exchange)


def answer(status, body, **headers):
    def send(exchange):
        exchange.begin(status, [(name.replace("_", "-"), text) for name, text in headers.items()])
        exchange.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    return send


def refuse(status, code, **headers):
    return answer(status, {"error": {"code": code, "message": "the proxy says so"}}, **headers)
