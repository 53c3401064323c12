import pytest

from tests.backups.files import taken
from tests.harness import LightCluster


@pytest.fixture(scope="package")
def other(tmp_path_factory):
    """Another cluster, of one node."""
    with LightCluster(tmp_path_factory.mktemp("other") / "data", nodes=1) as running:
        yield running


@pytest.fixture(scope="package")
def small(light):
    """A backup of an app named `small`, which has been deleted since."""
    with light.deploy("keeper.py", "small", replicas=1) as app:
        app.call("write", keys=["a", "b"], text="little")
        return taken(app)
