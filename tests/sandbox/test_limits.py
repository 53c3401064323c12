import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from shoal.sandbox.engine import TICKER
from tests.sandbox.harness import Driver, results, run
from tests.sandbox.test_runs import SOURCE, searching

SPIN = "while True: pass"
C_RECURSION = "import sys; sys.setrecursionlimit(10**8)\ndef f(_): list(map(f, [1]))\nf(1)"


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        (SPIN, "TRAP", "more than 1 s"),
        ("import re; re.match('(a*)*b', 'a' * 99)", "TRAP", "more than 1 s"),
        ("import time; time.sleep(600)", "APP_ERROR", "can't sleep"),
        ("import asyncio; asyncio.run(asyncio.sleep(600))", "APP_ERROR", "can't sleep"),
        ("import select; select.select([], [], [], 600)", "TRAP", "can't sleep"),
        ("def f(): f()\nf()", "APP_ERROR", "RecursionError"),
        (C_RECURSION, "TRAP", "stack"),
        ("x = []\nwhile True: x.append(bytearray(10**7))", "TRAP", "out of memory: it may use 96"),
        ("import os; os._exit(1)", "TRAP", "crashed"),
    ],
)
def test_a_runaway_fails_alone_in_any_thread(code, error, message):
    driver = Driver(SOURCE, run_seconds=1, run_memory_bytes=96 << 20)
    runs = [run("add"), run("do", code="counts['n'] = 99\n" + code), run("add")]
    with ThreadPoolExecutor(1) as pool:
        outcomes = pool.submit(driver.batch, runs).result()
    assert results(outcomes) == [1, error, 2]
    assert message in outcomes[1].failure.message


def test_a_slow_run_has_its_full_time_in_a_batch():
    slow = run("do", code="import time\nt = time.time()\nwhile time.time() < t + 0.4: pass")
    outcomes = Driver(SOURCE, run_seconds=30).batch([run("add"), slow, run("add")])
    assert results(outcomes) == [1, None, 2]


def test_time_in_search_is_not_the_runs_but_the_rest_is():
    driver = searching(lambda query: time.sleep(0.7) or [], run_seconds=0.5)
    assert driver.call("do", code="result = notes.search('a')") == []
    assert driver.failure("do", code=f"notes.search('a')\n{SPIN}").code == "TRAP"


def test_a_loop_of_searches_ends():
    driver = searching(lambda query: time.sleep(0.01) or [], run_seconds=0.2)
    assert driver.failure("do", code="while True: notes.search('a')").code == "TRAP"


def test_python_and_other_guests_go_on_while_one_spins():
    """The spinner ends only once the other thread has got a run through and told it so."""
    spinner, other, spinning = Driver(SOURCE, run_seconds=60), Driver(SOURCE), threading.Event()
    spinner.state.count = lambda space: spinning.set() or 0
    code = "len(counts)\nwhile not list(counts): sum(range(10**5))"
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(spinner.call, "do", code=code)
        spinning.wait()
        spinner.state.apply(other.outcome("add").writes)
        assert ended.result() is None


def test_the_ticker_parks_when_no_guest_runs():
    Driver(SOURCE).call("add")
    while sys._current_frames()[TICKER._thread.ident].f_code.co_name != "wait":
        time.sleep(0.01)
    assert not TICKER._needed.is_set()


def test_randomness_never_repeats_across_instances():
    code = (
        "import random, secrets, uuid\n"
        "result = [random.random(), secrets.token_hex(), uuid.uuid4(), random.Random().random()]"
    )
    one, other = Driver(SOURCE), Driver(SOURCE)
    seen = one.call("do", code=code) + other.call("do", code=code)
    one.failure("do", code="import os; os._exit(1)")
    assert len({*seen, *one.call("do", code=code)}) == 12


def test_an_app_has_no_files_environment_or_sockets(tmp_path):
    (tmp_path / "file").write_text("private")
    driver = Driver(SOURCE)
    assert driver.call("do", code="import os; result = dict(os.environ)") == {}
    assert "FileNotFound" in driver.failure("do", code=f"open('{tmp_path}/file')").message
    assert "PermissionError" in driver.failure("do", code="import socket; socket.socket()").message


def test_the_standard_library_is_there_with_its_data():
    code = """if True:
        import csv, difflib, email.mime.text, hashlib, hmac, html.parser, statistics, tomllib
        import unicodedata, urllib.parse, xml.etree.ElementTree, zlib, zoneinfo
        from datetime import datetime
        noon = datetime.strptime("2026-07-01 12", "%Y-%m-%d %H")
        result = [
            noon.replace(tzinfo=zoneinfo.ZoneInfo("Europe/Berlin")),
            "é".encode("cp1252").hex() + "\\N{BULLET}" + "bücher".encode("idna").decode(),
            hashlib.sha256(b"").hexdigest()[:4],
        ]"""
    expected = ["2026-07-01T12:00:00+02:00", "e9•xn--bcher-kva", "e3b0"]
    assert Driver(SOURCE).call("do", code=code) == expected


def test_reading_more_than_the_memory_limit_over_many_runs_is_fine():
    driver = Driver(SOURCE, run_memory_bytes=64 << 20)
    note = b'{"text":"%s","room":"hall"}' % (b"x" * 500_000)
    driver.state.apply([("notes", str(n), note) for n in range(160)])
    runs = [run("do", code=f"result = len(notes['{n}'].text)") for n in range(160)]
    assert results(driver.batch(runs)) == [500_000] * 160
