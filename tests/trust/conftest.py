import json

import pytest

import shoal
from tests.client.conftest import TALLY, name, no_cluster_named, proxies, proxy  # noqa: F401


@pytest.fixture(scope="module")
def root(light):
    return json.loads((light.data / "credentials.json").read_text())["rootKey"]


@pytest.fixture(scope="module")
def tally(light):
    with shoal.connect(data=light.data) as client:
        app = client.app(client.deploy(TALLY, name="trusted")["name"])
        yield app
        app.delete()
