import os

import pytest

from shoal import sandbox
from tests.harness import Cluster
from tests.offline import is_offline


def pytest_collection_modifyitems(items):
    """Tests that start a cluster of their own go first, so that only one runs at a time."""
    items.sort(key=lambda item: "cluster" in item.fixturenames)


@pytest.fixture(scope="session", autouse=True)
def runtime():
    sandbox.prepare()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Three nodes with default settings. Tests share it, so none may harm it."""
    assert is_offline() or os.environ.get("SHOAL_TEST_ONLINE"), "run the tests with `make test`"
    with Cluster(tmp_path_factory.mktemp("cluster") / "data") as running:
        yield running
