import pytest

from shoal import sandbox
from tests.harness import Cluster, LightCluster


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that start a cluster of their own go first, so that only one runs at a time."""
    items.sort(key=lambda item: "cluster" in item.fixturenames)
    for item in items:
        if {"cluster", "own", "harmed"} & set(item.fixturenames):
            item.add_marker("ray")


@pytest.fixture(scope="session", autouse=True)
def runtime():
    sandbox.prepare()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Three nodes with default settings. Tests share it, so none may harm it."""
    with Cluster(tmp_path_factory.mktemp("cluster") / "data") as running:
        yield running


@pytest.fixture(scope="session")
def light(tmp_path_factory):
    """As `cluster`, in this process and without Ray."""
    with LightCluster(tmp_path_factory.mktemp("light") / "data") as running:
        yield running
