"""The faults that other tests rely on do happen."""

import socket

import pytest

from tests.hosts.lab import Lab

pytestmark = [pytest.mark.ray, pytest.mark.long]


@pytest.fixture
def lab(tmp_path, can_have_hosts):
    with Lab(tmp_path) as made:
        yield made


def greets(host, target):
    script = f"timeout 1 bash -c 'head -1 < /dev/tcp/{target.address}/22'"
    return "SSH" in host.run(script, check=False).stdout


def test_a_cut_parts_two_hosts_until_it_is_healed(lab):
    one, other, third = lab.add(), lab.add(), lab.add()
    assert one.run(f"ssh {other.address} hostname").stdout == "host1\n"
    lab.cut(one, other, one_way=True)
    assert not greets(one, other)
    assert greets(one, third)
    lab.heal()
    assert greets(one, other)


def test_a_paused_host_answers_once_it_is_resumed(lab):
    one, other = lab.add(), lab.add()
    other.pause()
    assert not greets(one, other)
    other.resume()
    assert greets(one, other)


def test_a_crash_sends_no_reset_and_keeps_only_the_home_with_its_small_disk(lab):
    host = lab.add(disk_bytes=1 << 20)
    host.run("touch /tmp/lost; ! head -c 2M /dev/zero > shoal/data/kept")
    with socket.create_connection((host.address, 22), timeout=1) as connection:
        assert connection.recv(100).startswith(b"SSH")
        host.crash()
        with pytest.raises(TimeoutError):
            connection.recv(100)
    host.boot()
    host.run("test ! -e /tmp/lost")
    assert (host.data / "kept").stat().st_size == 1 << 20
