"""Options and fixtures of the end-to-end tests.

pytest finds the options only if this directory is on its command line:

    pytest test/e2e -n 3 --build-dir=build --workers=4
"""

from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.gate import Gate  # noqa: E402
from harness.pooler import Pooler  # noqa: E402
from harness.postgres import Installation, Postgres, find_programs  # noqa: E402
from harness.relay import Relay  # noqa: E402
from harness.system import CHECKOUT  # noqa: E402
from harness.web import Web  # noqa: E402


def pytest_addoption(parser):
    group = parser.getgroup("pgcarpool")
    group.addoption("--build-dir", default="build", help="build directory, absolute or within the checkout")
    group.addoption("--workers", type=int, default=1, help="the pooler's `workers` setting")
    group.addoption("--pg-bin", help="directory of PostgreSQL's programs (default: the newest installed)")
    group.addoption("--mirror-seeds", metavar="N|FIRST-LAST",
                    help="how many seeds, or which, each mirror test runs (default: a few)")
    group.addoption("--pooled-only", action="store_true",
                    help="leave out the direct runs, which only prove what the tests expect")


def pytest_collection_modifyitems(config, items):
    def is_direct(item):
        return hasattr(item, "callspec") and item.callspec.params.get("start_endpoint") == "direct"

    if config.getoption("pooled_only"):
        items[:] = [item for item in items if not is_direct(item)]


@pytest.fixture(scope="session")
def build_dir(pytestconfig):
    return CHECKOUT / pytestconfig.getoption("build_dir")


@pytest.fixture(scope="session")
def installation(pytestconfig):
    with ExitStack() as owner:
        yield Installation(owner, Path(pytestconfig.getoption("pg_bin") or find_programs()).resolve())


@pytest.fixture(scope="session")
def postgres(installation):
    """The server that this process's tests share. They must leave it running and its roles unchanged."""
    with ExitStack() as owner:
        yield Postgres(owner, installation)


@pytest.fixture
def db(postgres):
    """An empty database."""
    with postgres.empty_database() as database:
        yield database


@pytest.fixture
def cleanup(db):
    """An ExitStack that closes when the test ends, while its database still exists."""
    with ExitStack() as owner:
        yield owner


@pytest.fixture
def start_postgres(cleanup, installation):
    """`start_postgres(**settings)` gives a server that the test may stop, restart or alter."""
    return lambda **settings: Postgres(cleanup, installation, **settings)


@pytest.fixture
def new_pooler(cleanup, build_dir, pytestconfig, db):
    """`new_pooler(**changes)` writes a pooler's files but does not start it. See Pooler.configure."""
    def make(database=db, **changes):
        made = Pooler(cleanup, build_dir / "pgcarpool", pytestconfig.getoption("workers"), database)
        return made.configure(**changes)

    return make


@pytest.fixture
def start_pooler(new_pooler):
    """`start_pooler(**changes)` gives a running pooler in front of `db`, or of `database=`."""
    return lambda **changes: new_pooler(**changes).start()


@pytest.fixture
def pooler(start_pooler):
    """Transaction mode with a pool of 1."""
    return start_pooler()


@pytest.fixture(params=["direct", "pooled"])
def start_endpoint(request, db, start_pooler):
    """Runs the test twice: against `db` itself, which proves what it expects, and through a pooler."""
    return start_pooler if request.param == "pooled" else lambda **changes: db


@pytest.fixture
def endpoint(start_endpoint):
    return start_endpoint()


@pytest.fixture
def start_relay(cleanup, db):
    """`start_relay(target=db, host=, port=)`. A pooler goes through it with `entry=relay.entry`."""
    return lambda target=db, **address: Relay(cleanup, target, **address)


@pytest.fixture
def relay(start_relay):
    return start_relay()


@pytest.fixture
def web(cleanup):
    """Talks to a pooler that has `http_listen=web.listen`."""
    return Web(cleanup)


@pytest.fixture
def gate(db):
    return Gate(db)


@pytest.fixture
def memo(db):
    """Creates the table memo(n int). `memo()` gives its committed rows."""
    db.query("CREATE TABLE memo (n int); GRANT ALL ON memo TO PUBLIC")
    return lambda: [int(n) for n in db.query("SELECT n FROM memo ORDER BY n").column]


@pytest.fixture
def ledgers(db):
    """Creates the schemas north and south, each with a table ledger(tag) that holds the schema's name."""
    for name in ["north", "south"]:
        db.query(f"CREATE SCHEMA {name}; CREATE TABLE {name}.ledger AS SELECT '{name}'::text AS tag")


@pytest.fixture(params=[False, True], ids=["simple", "extended"])
def extended(request):
    """Runs the test once for each query protocol. See wire.ask."""
    return request.param
