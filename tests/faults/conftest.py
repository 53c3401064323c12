import pytest

from tests.faults.parts import whole
from tests.harness import Cluster


@pytest.fixture(scope="module")
def harmed(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("faults") / "data") as running:
        yield running


@pytest.fixture
def victim(harmed):
    """A cluster that a test may harm. It has recovered from the test before."""
    whole(harmed)
    return harmed


@pytest.fixture
def app(victim):
    with victim.deploy("ledger.py") as deployed:
        deployed.settled()
        yield deployed
        whole(victim)
