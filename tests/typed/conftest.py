import pytest


@pytest.fixture(scope="module")
def forest(light):
    with light.deploy("forest.py", replicas=1) as app:
        yield app
