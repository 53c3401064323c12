import os
import shutil

import pytest

from shoal import sandbox
from tests.harness import Cluster, LightCluster
from tests.hosts import lab
from tests.hosts.cluster import HostCluster


def pytest_generate_tests(metafunc):
    """The mark `ray` makes `light` the real cluster, and `also_on_ray` runs a test on both."""
    if "light" not in metafunc.fixturenames:
        return
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    on_ray = pytest.param("ray", marks=pytest.mark.ray)
    if "ray" in marks or os.environ.get("SHOAL_TEST_ON") == "ray":
        metafunc.parametrize("light", [on_ray], indirect=True)
    elif "also_on_ray" in marks:
        metafunc.parametrize("light", [pytest.param(None, id="light"), on_ray], indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"cluster", "hosts", "own", "harmed"} & set(item.fixturenames):
            item.add_marker("ray")
    # pytest groups tests by their parameters, which would set up a module's fixtures twice.
    places = {item: place for place, item in enumerate(items)}
    yield
    light_files = {item.path for item in items if "light" in item.fixturenames}
    items.sort(key=lambda item: (_stage(item, light_files), _turn_on_hosts(item), places[item]))


def _stage(item, light_files):
    """A shared cluster lasts to the end, so it starts only when the tests without it are done."""
    if not item.get_closest_marker("ray"):
        return 0, item.path in light_files  # a worker takes a whole file
    shares = bool({"light", "cluster"} & set(item.fixturenames))
    return 1, shares, "harmed" in item.fixturenames


def _turn_on_hosts(item):
    """The test that stops the hosts' nodes comes after all others that use them."""
    return len({"hosts", "last_on_hosts"} & set(item.fixturenames))


@pytest.fixture(scope="session", autouse=True)
def runtime():
    sandbox.prepare()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Three nodes with default settings. Tests share it, so only the last ones may harm it."""
    with Cluster(tmp_path_factory.mktemp("cluster") / "data") as running:
        yield running


@pytest.fixture(scope="session")
def light(request, tmp_path_factory):
    """As `cluster`, in this process and without Ray."""
    if getattr(request, "param", None) == "ray":
        cluster = request.getfixturevalue("cluster")
        cluster.box = _NoBox()
        yield cluster
    else:
        with LightCluster(tmp_path_factory.mktemp("light") / "data") as running:
            yield running


class _NoBox:
    def __getattr__(self, name):
        pytest.skip("only the light cluster has a box")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")) and not os.environ.get("CI"):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright  # slow to import

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def can_have_hosts():
    if reason := lab.missing():
        assert not os.environ.get("CI"), reason
        pytest.skip(reason)


@pytest.fixture(scope="session")
def hosts(tmp_path_factory, can_have_hosts):
    """Three test hosts, brought up by `ray up`. A test may harm them, but leaves them whole."""
    with HostCluster(tmp_path_factory.mktemp("hosts")) as running:
        yield running
