"""Memory and disk through many writes from the Python client to fixed keys. `WRITES` sets how many.

Each figure is sampled after each tenth of them, once the ring and the log are full.
"""

import asyncio
import os
import sqlite3
import time
from collections import defaultdict
from contextlib import closing

import shoal
from bench.figures import Figure
from bench.gauges import MIB, gateway_pid, memory_mib, stores
from bench.load import source
from shoal.settings import Settings

WRITES = int(os.environ.get("WRITES", 1_000_000))
KEYS = 1000
CALLERS = 256
SAMPLES = 10
TABLES = ("log", "ring", "tickets", "senders", "keyed")
# Memory comes in arenas, and the log is cut a tenth at a time, so nothing is quite level.
MOST_GROWTH_MIB = 8


def run(cluster):
    with cluster.deploy(source("rows")) as app:
        app.settled()
        samples, rates = asyncio.run(_sampled(app))
    yield Figure(f"{WRITES:,} writes, {CALLERS} at a time", rates, "/s")
    for (name, unit), values in samples.items():
        yield Figure(name, values, unit)
        if unit == " MiB":
            growth = max(values[SAMPLES // 2 :]) - max(values[: SAMPLES // 2])
            yield Figure("  second half less first", [growth], unit, at_most=MOST_GROWTH_MIB)


async def _sampled(app):
    settings, samples, rates = Settings(), defaultdict(list), []
    filling = 2 * max(settings.event_ring, settings.log_entries)
    async with shoal.AsyncClient(app.cluster.url, app.cluster.key) as client:
        rows = client.app(app.name)
        await _write(rows, filling)
        for _ in range(SAMPLES):
            began = time.perf_counter()
            await _write(rows, WRITES // SAMPLES)
            rates.append(WRITES // SAMPLES / (time.perf_counter() - began))
            for figure, value in _sample(app).items():
                samples[figure].append(value)
        assert await rows.view("total") == filling + WRITES // SAMPLES * SAMPLES
    return samples, rates


async def _write(rows, count):
    numbers = iter(range(count))

    async def caller():
        for number in numbers:
            await rows.call("add", key=str(number % KEYS))

    await asyncio.gather(*(caller() for _ in range(CALLERS)))


def _sample(app):
    files, replicas = stores(app), app.settled()["replicas"]
    logs = [file.with_name(file.name + "-wal") for file in files]
    sample = {
        ("Memory of the largest replica", " MiB"): max(memory_mib(r["pid"]) for r in replicas),
        ("Memory of the gateway", " MiB"): memory_mib(gateway_pid(app.cluster)),
        ("Memory of the client", " MiB"): memory_mib(os.getpid()),
        ("The largest store", " MiB"): max(file.stat().st_size for file in files) / MIB,
        ("The largest write-ahead log", " MiB"): max(file.stat().st_size for file in logs) / MIB,
    }
    with closing(sqlite3.connect(f"{files[0].as_uri()}?mode=ro", uri=True)) as db:
        for table in TABLES:
            (sample[f"Rows in {table}", ""],) = db.execute(
                f"SELECT count(*) FROM {table}"
            ).fetchone()
    return sample
