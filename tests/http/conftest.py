import pytest


@pytest.fixture(scope="module")
def app(cluster):
    with cluster.deploy("ledger.py") as deployed:
        yield deployed


@pytest.fixture(scope="module")
def lone(cluster):
    """An app with one replica, and a node that has none."""
    with cluster.deploy("ledger.py", replicas=1) as deployed:
        (home,) = deployed.get().json()["replicas"]
        deployed.home, deployed.away = home, "node1" if home == "node0" else "node0"
        yield deployed
