"""Thousands of stream readers on one thread, each cheap enough not to hide the gateway's cost."""

import json
import resource
import selectors
import socket
import time
from urllib.parse import urlsplit

import httptools

PATIENCE_S = 60


class Reader:
    """One connection. It reads only when `receive` is called, so it can stall."""

    def __init__(self, app, path, node):
        url = urlsplit(app.cluster.url_of(node))
        self.socket = socket.create_connection((url.hostname, url.port), PATIENCE_S)
        self.socket.sendall(
            f"GET {app.path}{path} HTTP/1.1\r\nhost: {url.netloc}\r\n"
            f"authorization: Bearer {app.cluster.key}\r\n\r\n".encode()
        )
        self.status = None
        self.frames = []  # those with data, each with the time at which it arrived
        self._parser = httptools.HttpResponseParser(self)
        self._rest = b""

    def receive(self):
        data = self.socket.recv(65_536)
        assert data, "the gateway closed the stream"
        self._parser.feed_data(data)

    def on_headers_complete(self):
        self.status = self._parser.get_status_code()

    def on_body(self, body):
        *frames, self._rest = (self._rest + body).split(b"\n\n")
        self.frames += [(time.time(), frame) for frame in frames if b"data: " in frame]

    def data(self, first=0):
        return [json.loads(frame.partition(b"data: ")[2]) for _, frame in self.frames[first:]]


class Crowd:
    def __init__(self, app, node=0):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_000 if most == resource.RLIM_INFINITY else most
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
        self._app, self._node = app, node
        self._everyone = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for reader in self._everyone:
            reader.socket.close()

    def join(self, path, count):
        """So many open streams. A refused one tries again, as a slot may be about to be freed."""
        joined, deadline = [], time.monotonic() + PATIENCE_S
        while missing := count - len(joined):
            assert time.monotonic() < deadline, f"only {len(joined)} of {count} streams opened"
            wave = [Reader(self._app, path, self._node) for _ in range(min(missing, 128))]
            self._everyone += wave
            listen(wave, lambda reader: reader.status)
            for reader in wave:
                if reader.status == 200:
                    joined.append(reader)
                else:
                    assert reader.status == 429
                    reader.socket.close()
        return joined


def listen(readers, satisfied):
    """Let each reader read until it is satisfied."""
    deadline = time.monotonic() + PATIENCE_S
    with selectors.DefaultSelector() as selector:
        for reader in readers:
            if not satisfied(reader):
                selector.register(reader.socket, selectors.EVENT_READ, reader)
        while waiting := len(selector.get_map()):
            assert time.monotonic() < deadline, f"{waiting} readers are still waiting"
            for key, _ in selector.select(1):
                key.data.receive()
                if satisfied(key.data):
                    selector.unregister(key.fileobj)
