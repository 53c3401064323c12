"""The fixture `apps`. pytest loads this in every run, so it imports nothing until it is used."""

import faulthandler
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from shoal.testing import Apps


@pytest.hookimpl(trylast=True)
def pytest_configure() -> None:
    # If a conftest has loaded the sandbox, pytest has since taken the signals of its traps.
    if "shoal.sandbox.engine" in sys.modules:
        faulthandler.disable()


@pytest.fixture
def apps(request: pytest.FixtureRequest) -> Iterator["Apps"]:
    """A place to deploy shoal apps, by paths from the test's own folder."""
    from shoal.testing import Apps

    with Apps(request.path.parent) as opened:
        yield opened
