import pytest

from tests.faults.parts import whole


@pytest.fixture(scope="session")
def harmed(cluster):
    """The shared cluster. Tests that use this run after all the others."""
    return cluster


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
