"""The recipes of etc/high-availability, in network namespaces. It needs root: see `scripts/test ha`."""

import os
import re
from contextlib import ExitStack

import pytest

from harness import waiting

waiting.PATIENCE = 120  # Patroni takes its time. The other modules read this when they are imported.

from harness.system import CHECKOUT, make_directory  # noqa: E402
from machines import enter_private_network  # noqa: E402
from recipe import Site  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--pgcarpool", default="build/pgcarpool", help="absolute or within the checkout")


@pytest.fixture(scope="session")
def directory():
    os.umask(0o022)
    with ExitStack() as owner:
        yield make_directory(owner)


@pytest.fixture(scope="session")
def whole_site(pytestconfig, directory):
    enter_private_network()
    with ExitStack() as owner:
        yield Site(owner, directory, CHECKOUT / pytestconfig.getoption("pgcarpool"))


@pytest.fixture
def logs(directory):
    """pytest shows them only for a test that failed."""
    yield
    for path in sorted(directory.glob("*/*.log")):
        lines = [line for line in path.read_text().splitlines() if not re.search("no action| C-0x", line)]
        print(f"== {path.relative_to(directory)}", *lines[-40:], sep="\n")


@pytest.fixture
def site(logs, request):
    """Healthy at the start. A test repairs what it breaks."""
    site = request.getfixturevalue("whole_site")
    site.await_health()
    return site
