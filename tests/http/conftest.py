import pytest


@pytest.fixture(scope="module")
def app(light):
    with light.deploy("ledger.py") as deployed:
        yield deployed


@pytest.fixture(scope="module")
def lone(light):
    """An app with one replica, and a node that has none."""
    with light.deploy("ledger.py", replicas=1) as deployed:
        (home,) = deployed.get().json()["replicas"]
        deployed.home, deployed.away = home, "node1" if home == "node0" else "node0"
        yield deployed
