import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import shoal
from shoal import ShoalError
from shoal.launch import Listening
from shoal.node import Node
from shoal.settings import Settings
from shoal.trust.tls import pinned
from tests.client.conftest import TALLY
from tests.harness import Cluster, eventually, kill
from tests.offline import is_offline

PAGE = "https://page.example"


def certificate(folder, host, days=1):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    span = (now - timedelta(2), now + timedelta(days))
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, *span)
    made = made.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
    pem, files = serialization.Encoding.PEM, (folder / f"{host}.crt", folder / f"{host}.key")
    files[0].write_bytes(made.sign(key, hashes.SHA256()).public_bytes(pem))
    plain = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    files[1].write_bytes(key.private_bytes(pem, *plain))
    return files


@pytest.mark.ray
def test_a_cluster_serves_tls_beyond_loopback(tmp_path, monkeypatch):
    assert is_offline(), "this listens on every interface: run the tests with `make test`"
    cert, key = certificate(tmp_path, "localhost")
    options = ["--host", "0.0.0.0", "--tls-cert", cert, "--tls-key", key]
    trusted = pinned(cert.read_text())
    env = {"SHOAL_CORS_ORIGINS": PAGE}
    with Cluster(tmp_path / "data", TALLY, *options, env=env, nodes=1) as own:
        assert own.urls == [f"https://localhost:{own.port}"]
        with shoal.connect(data=own.data, sealed=True, verify=True) as client:
            assert client.app("tally").call("add", name="a") == 1
            assert [(n["url"], n["alive"]) for n in client.status()["nodes"]] == [(own.url, True)]
            kill(client.status()["nodes"][0]["pid"])  # the next gateway has a new sealing key
            assert eventually(
                lambda: httpx.get(f"{own.url}/healthz", verify=trusted, trust_env=False)
            )
            assert client.app("tally").call("add", name="a") == 2
        with shoal.connect(own.url, own.key) as client, pytest.raises(ShoalError, match="CA_FILE"):
            client.account()
        monkeypatch.setenv("SHOAL_CA_FILE", str(cert))
        with shoal.connect(own.url, own.key) as client:
            assert client.account() == own.account

        with httpx.Client(verify=trusted, trust_env=False) as http:
            for origin, allowed in [(PAGE, PAGE), ("https://other.example", None)]:
                asked = {"origin": origin, "access-control-request-method": "POST"}
                answer = http.options(f"{own.url}/apps/tally/intents", headers=asked)
                assert answer.headers.get("access-control-allow-origin") == allowed

        pids = {process.pid for process in own.processes()}
        listening = [
            c.laddr for c in psutil.net_connections() if c.status == "LISTEN" and c.pid in pids
        ]
        assert [a.port for a in listening if not a.ip.endswith(("127.0.0.1", "::1"))] == [own.port]
        assert [
            path for path in [own.data, *own.data.rglob("*")] if path.stat().st_mode & 0o77
        ] == []


def test_cors_is_off_by_default(light):
    answer = light.get("/account", headers={"origin": PAGE})
    assert answer.is_success and "access-control-allow-origin" not in answer.headers


@pytest.mark.parametrize("text", [f"{PAGE}/, http://B:80", json.dumps([PAGE, "http://b"])])
def test_origins_are_listed_with_commas_or_as_json(monkeypatch, text):
    monkeypatch.setenv("SHOAL_CORS_ORIGINS", text)
    assert Settings().cors_origins == [PAGE, "http://b"]
    monkeypatch.setenv("SHOAL_CORS_ORIGINS", "page.example")
    with pytest.raises(ValueError, match="not an origin"):
        Settings()


def test_each_way_to_listen_gives_urls_that_lead_to_the_node(tmp_path):
    def urls(*args, **options):
        listening = Listening(*args, **options)
        (node,) = listening.place([Node("node0", Path(), "", 84)], listening.secure(tmp_path))
        return node.url, node.direct_url

    assert urls("::1") == ("http://[::1]:84",) * 2
    assert urls("0.0.0.0", behind_proxy=True) == ("http://127.0.0.1:84",) * 2
    assert urls("10.0.0.1", behind_proxy=True, urls=[f"{PAGE}/"]) == (PAGE, "http://10.0.0.1:84")
    named = certificate(tmp_path, "a.example")
    assert urls("0.0.0.0", *named) == ("https://a.example:84", "https://127.0.0.1:84")


def test_unsafe_or_broken_ways_to_listen_are_refused(tmp_path):
    (cert, key), (_, other_key) = certificate(tmp_path, "a"), certificate(tmp_path, "b")
    for files, said in [
        ((), "--behind-proxy"),
        ((cert,), "go together"),
        ((cert, other_key), "must be the key of"),
        ((key, key), "holds no certificate"),
        (certificate(tmp_path, "c", days=-1), "valid only from"),
    ]:
        with pytest.raises(ShoalError, match=said):
            Listening("0.0.0.0", *files).secure(tmp_path)
