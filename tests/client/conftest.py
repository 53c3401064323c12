import json
import os
import uuid
from pathlib import Path

import pytest

import shoal
from tests.client.proxy import Proxy

TALLY = Path(__file__).with_name("tally.py")


@pytest.fixture(autouse=True)
def no_cluster_named(monkeypatch):
    for name in ("SHOAL_URL", "SHOAL_KEY", "SHOAL_OPS_KEY", "SHOAL_DATA"):
        if name in os.environ:
            monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def client(light):
    with shoal.connect(light.url, light.key, ops_key=light.ops_key) as client:
        yield client


@pytest.fixture(scope="module")
def tally(client):
    app = client.app(client.deploy(TALLY)["name"])
    yield app
    app.delete()


@pytest.fixture
def name():
    """A counter or a kind of event that no other test uses."""
    return uuid.uuid4().hex


@pytest.fixture
def proxies(light):
    started = [Proxy(url) for url in light.urls[:2]]
    yield started
    for proxy in started:
        proxy.stop()


@pytest.fixture
def proxy(proxies):
    return proxies[0]


@pytest.fixture
def through(light, tally, tmp_path):
    """Gives the tally app, to a new client whose only nodes are some proxies."""
    clients = []

    def connect(*proxies, **options):
        urls = [proxy.url for proxy in proxies]
        credentials = {"url": urls[0], "nodes": urls, "key": light.key}
        (tmp_path / "credentials.json").write_text(json.dumps(credentials))
        clients.append(shoal.connect(data=tmp_path, **options))
        return clients[-1].app(tally.name)

    yield connect
    for client in clients:
        client.close()
