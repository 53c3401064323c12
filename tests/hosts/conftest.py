import pytest


@pytest.fixture
def app(hosts):
    with hosts.deploy("counter.py") as deployed:
        hosts.whole()
        yield deployed


@pytest.fixture
def last_on_hosts():
    """A test that asks for this runs after all others that use `hosts`."""
