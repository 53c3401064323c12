"""`shoal up` from start to end. A start is slow, so each test checks several things."""

import contextlib
import ipaddress
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from shoal.launch.processes import is_alive
from shoal.sandbox import cache_folder
from tests.harness import APPS, App, Cluster, eventually
from tests.launch import installing
from tests.launch.installing import ROOT, run
from tests.offline import is_offline

pytestmark = pytest.mark.ray


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def survivors(cluster):
    """Ray's processes, orphaned or not, are known by their working folder."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if is_alive(process) and Path(process.cwd()) == cluster.data / "ray":
                found.append(process)
    return found


def end(cluster, number):
    """Signal the launcher, and see that it leaves neither processes nor Ray's files."""
    processes = cluster.processes()
    assert survivors(cluster)
    words = " ".join(word for process in processes for word in command_line(process))
    scratch = Path(re.search(r"(/tmp/shoal\w+)/session_", words)[1])
    cluster.process.send_signal(number)
    code = cluster.process.wait(30)
    patience_s = 30 if number == signal.SIGKILL else 0
    eventually(lambda: not any(map(is_alive, processes)) and not survivors(cluster), patience_s)
    assert not scratch.exists()
    assert code == (-number if number == signal.SIGKILL else 0)


def command_line(process):
    with contextlib.suppress(psutil.Error):
        return process.cmdline()
    return []


def test_from_a_wheel_the_printed_commands_work_and_sigint_ends_all(tmp_path):
    program = installing.install(installing.wheel(tmp_path), tmp_path / "venv")
    home = tmp_path / "home"
    home.mkdir()
    env = {"HOME": str(home), "SHOAL_CACHE": str(cache_folder())}
    data = tmp_path / "my shoal's data"
    with Cluster(data, ROOT / "examples" / "board", env=env, command=[program]) as cluster:
        printed = eventually(lambda: "curl" in (text := cluster.output.read_text()) and text)
        lines = [line for line in printed.splitlines() if line.startswith("  ")]
        # Following events would never end.
        script = [line + " --count 1" * (" events " in line) for line in lines]
        said = run("sh", "-ec", "\n".join(script), cwd=tmp_path, env=cluster.env, timeout=120)
        assert said.count("The search is slow") >= 2
        assert "Hello" in json.dumps(json.loads(said.splitlines()[-1])["result"])
        assert "export function connect" in cluster.get("/shoal.js").text
        assert (data / "credentials.json").stat().st_mode & 0o777 == 0o600
        for file in ("", "/main.js", "/base.css", "/icon.svg"):
            assert cluster.get(f"/console{file}").is_success

        second = subprocess.run(cluster.command, env=cluster.env, capture_output=True, text=True)
        assert second.returncode == 1
        assert "in use by another `shoal up`" in " ".join(second.stderr.split())
        assert (data / "credentials.json").exists()

        listening = [
            (process.name(), connection.laddr.ip)
            for process in cluster.processes()
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        ]
        assert listening and [found for found in listening if not is_loopback(found[1])] == []
        end(cluster, signal.SIGINT)
    assert list(home.iterdir()) == []


@pytest.mark.long
def test_from_a_git_url_one_node_serves_and_sigterm_ends_all_despite_a_frozen_reader(tmp_path):
    program = installing.install(installing.git_url(tmp_path), tmp_path / "venv")
    with Cluster(tmp_path / "data", APPS / "ledger.py", command=[program], nodes=1) as cluster:
        app = App(cluster, "ledger")
        assert app.call("add") == 1
        assert [replica["role"] for replica in app.status()["replicas"]] == ["leader"]
        with socket.create_connection(("127.0.0.1", cluster.port)) as reader:
            request = f"GET {app.path}/events?from=0 HTTP/1.1\r\nhost: localhost\r\n"
            reader.sendall(f"{request}authorization: Bearer {cluster.key}\r\n\r\n".encode())
            assert reader.recv(12) == b"HTTP/1.1 200"
            for _ in range(30):  # more than the sockets' buffers hold
                app.call("emit", kind="large", each=["x" * 50_000] * 8)
            end(cluster, signal.SIGTERM)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["TERM", "KILL"])
def test_a_signal_in_the_middle_of_starting_ends_all(tmp_path, number):
    cluster = Cluster(tmp_path / "data")
    cluster.launch()
    try:
        eventually(
            lambda: any("raylet" in "".join(command_line(p)[:1]) for p in survivors(cluster)), 120
        )
        end(cluster, number)
    finally:
        cluster.stop()


def test_nothing_is_sent_beyond_loopback_and_sigkill_ends_all(tmp_path):
    if not (shutil.which("strace") and is_offline()):
        assert not os.environ.get("CI"), "CI must have strace and a network namespace"
        pytest.skip("it needs strace and a network namespace: use `make test`")
    trace = tmp_path / "trace"
    cluster = Cluster(tmp_path / "data", APPS / "ledger.py")
    # With -D the tracer is no parent, so the launcher can be signalled as in the other tests.
    strace = ["strace", "-D", "-f", "--seccomp-bpf", "-o", trace]
    cluster.command[:0] = [*strace, "-e", "trace=connect,sendto,sendmsg,sendmmsg"]
    with cluster:
        assert App(cluster, "ledger").call("add") == 1
        status = Path(f"/proc/{cluster.process.pid}/status").read_text()
        tracer = psutil.Process(int(re.search(r"TracerPid:\s*(\d+)", status)[1]))
        end(cluster, signal.SIGKILL)
    eventually(lambda: not is_alive(tracer))
    text = trace.read_text()
    assert f"htons({cluster.port})" in text
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', text))
    assert addresses and [address for address in addresses if not is_loopback(address)] == []
