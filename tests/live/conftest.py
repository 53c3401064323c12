import pytest


@pytest.fixture(scope="package")
def shelf(light):
    with light.deploy("shelf.py", access="accounts") as app:
        yield app
