"""The parts of a host's launcher that need no Ray."""

import io
import json
import ssl

import pytest

from shoal.directory import DIRECTORY
from shoal.errors import ShoalError
from shoal.launch import folder
from shoal.launch.authority import certify
from shoal.launch.plan import Plan
from shoal.launch.supervising import keep_log
from shoal.node import Identity
from shoal.settings import Settings
from shoal.trust.tls import trusting


def shake_hands(pem_file, authority, name):
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(pem_file)
    calling = trusting(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), authority)
    calling.verify_flags |= ssl.VERIFY_X509_STRICT
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = calling.wrap_bio(back, there, server_hostname=name)
    for end in (client, serving.wrap_bio(there, back, server_side=True)):
        with pytest.raises(ssl.SSLWantReadError):
            end.do_handshake()
    client.do_handshake()


def test_one_authority_vouches_for_each_node_of_its_cluster_at_its_own_names(tmp_path):
    def certified(node, secret):
        return certify(Identity(node, ["a"], secret, node.encode()), ["10.0.0.2", "b.example"])

    pem, authority = certified("b", b"ours")
    assert authority == certified("a", b"ours")[1]
    (file := tmp_path / "tls.pem").write_text(pem)
    shake_hands(file, authority, "10.0.0.2")
    shake_hands(file, authority, "b.example")
    for trusted, name in [(authority, "10.0.0.3"), (certified("b", b"theirs")[1], "10.0.0.2")]:
        with pytest.raises(ssl.SSLCertVerificationError):
            shake_hands(file, trusted, name)


@pytest.mark.parametrize("renames", [0, 1])
def test_a_founding_that_is_cut_short_holds_whole_or_leaves_nothing(tmp_path, monkeypatch, renames):
    def rename(draft, target):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(draft.replace(target))

    done = []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folder, "replace", rename)
        folder.found_alone(tmp_path, "a", Settings())
    folder.finish_founding(tmp_path)
    left = sorted(path.name for path in tmp_path.iterdir())
    assert left == (["groups", "node.json"] if renames else [])
    assert (tmp_path / "groups" / DIRECTORY).exists() == bool(renames)


def test_a_newer_plan_is_refused_untouched(tmp_path):
    (file := tmp_path / "plan.json").write_text(text := json.dumps({"format": 99}))
    with pytest.raises(ShoalError, match="newer shoal"):
        Plan.read(file)
    assert file.read_text() == text


def test_the_log_keeps_its_latest_lines_in_three_bounded_files(tmp_path):
    lines = b"".join(b"line %d is 100%%s \xff\n" % number for number in range(1000))
    keep_log(io.BytesIO(lines), tmp_path / "shoal.log", max_bytes=2000)
    assert [path.stat().st_size < 2100 for path in tmp_path.iterdir()] == [True] * 3
    assert (tmp_path / "shoal.log").read_text().endswith("line 999 is 100%s \ufffd\n")
