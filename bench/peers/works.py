"""The kinds of work, each measured on whichever system has a request for it."""

import asyncio
import json
import resource
import selectors
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from bench.load import CONNECTIONS, wrk
from bench.peers.systems import BATCH, KEYS
from shoal import AsyncClient

SECONDS = 3
TASKS = 256
READERS = 1000


def measure(system):
    """By work: a rate each second, or a median in ms, and the 99th percentile if there is one."""
    for name, work, options in [
        ("one key", "write", {}),
        ("many keys", "write", {"keys": KEYS}),
        ("strong", "strong", {}),
        ("stale", "stale", {}),
        ("batch", "batch", {}),
        ("lone write", "write", {"connections": 1}),
        ("lone view", "strong", {"connections": 1}),
    ]:
        if work in system.requests:
            done = _checked_flood(system, work, **options)
            rate = done.per_second * (BATCH if work == "batch" else 1)
            yield name, done.median_ms if name.startswith("lone") else rate, done.p99_ms
    if system.data:
        yield "client", asyncio.run(_client_rate(system)), None
    if system.stream:
        yield "events", _event_rate(system), None


def _checked_flood(system, work, keys=1, connections=CONNECTIONS):
    requests = system.numbered(work, keys)
    each = {"write": 1, "batch": system.batch_counts}.get(work, 0)
    before = each and _settled(system)
    warming, done = (
        wrk(requests, system.key, seconds=s, connections=connections) for s in (1, SECONDS)
    )
    if each:
        # wrk leaves one request unanswered on each connection, and a refused one may count.
        least = warming.answered + done.answered
        most = least + warming.refused + done.refused + 2 * CONNECTIONS
        added = _settled(system) - before
        assert least * each <= added <= most * each, f"{work}: answered {least}, and added {added}"
    return done


def _settled(system):
    last = None
    while (count := system.count()) != last:
        last = count
        time.sleep(0.2)
    return count


async def _client_rate(system):
    async def call_until(end):
        calls = 0
        while time.monotonic() < end:
            await app.call("add", key="0000")
            calls += 1
        return calls

    async with AsyncClient(data=system.data) as client:
        app = client.app("keyed")
        before, began = await app.view("total"), time.monotonic()
        calls = sum(await asyncio.gather(*(call_until(began + SECONDS) for _ in range(TASKS))))
        took = time.monotonic() - began
        assert await app.view("total") == before + calls
    return calls / took


def _event_rate(system):
    """Writers go as fast as they are answered, and the time runs until all readers have all."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with selectors.DefaultSelector() as selector, ThreadPoolExecutor(1) as thread:
        heard = dict.fromkeys((_open_stream(system) for _ in range(READERS)), 0)
        for reader in heard:
            selector.register(reader, selectors.EVENT_READ)
        began = last = time.monotonic()
        writing = thread.submit(wrk, [system.requests["tell"]], system.key, seconds=1)
        while time.monotonic() - last < 2 or not writing.done():
            for key, _ in selector.select(0.1):
                if events := key.fileobj.recv(1 << 18).count(b"+"):
                    heard[key.fileobj] += events
                    last = time.monotonic()
        for reader in heard:
            reader.close()
    (each,) = set(heard.values())
    assert writing.result().answered <= each <= writing.result().answered + CONNECTIONS
    return each * READERS / (last - began)


def _open_stream(system):
    verb, url, body = system.stream
    url, text = urlsplit(url), json.dumps(body) if body else ""
    headers = f"host: {url.netloc}\r\ncontent-length: {len(text)}\r\n"
    headers += f"authorization: Bearer {system.key}\r\n" if system.key else ""
    reader = socket.create_connection((url.hostname, url.port), 30)
    reader.sendall(f"{verb} {url.path} HTTP/1.1\r\n{headers}\r\n{text}".encode())
    opening = b""
    while not opening.partition(b"\r\n\r\n")[2]:
        opening += reader.recv(4096)
    assert opening.startswith(b"HTTP/1.1 200"), opening
    return reader
