import pytest

from shoal.serve import gate, revoked
from tests.harness import ok


@pytest.fixture(scope="package")
def club(light):
    with light.deploy("club.py") as app:
        yield app


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(gate, "QUIET_S", 0.1)
    monkeypatch.setattr(revoked, "GLANCE_S", 0.05)
    monkeypatch.setattr(revoked, "RENEW_S", 0.1)


def token(app, subject=None, ttl=3600, **options):
    return ok(app.post("/tokens", {"subject": subject, "ttl": ttl}, **options))["token"]


def keyless(app, verb, path, node=0, **options):
    return app.cluster.http.request(verb, app.cluster.url_of(node) + app.path + path, **options)


def works(app, key, node=0):
    response = app.viewed("who", key=key, node=node)
    assert response.status_code in (200, 401), response.text
    return response.is_success


def noting(function, calls):
    return lambda *args: calls.append(args) or function(*args)


def on_disk(cluster, text):
    files = (path for path in cluster.data.rglob("*") if path.is_file())
    return any(text.encode() in path.read_bytes() for path in files)
