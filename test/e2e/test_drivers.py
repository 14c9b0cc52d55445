"""Real drivers on their default settings, with more connections than the pool has.

A program in test/drivers/checks takes a URL and the name of one of its checks, and fails if an answer is
wrong. `scripts/install test` installs the drivers.
"""

import os
import re
import signal
import subprocess

import pytest

from harness.system import CHECKOUT, environment
from harness.waiting import PATIENCE, in_parallel

CHECKS = CHECKOUT / "test/drivers/checks"
LOAD = CHECKOUT / "test/drivers/load"
INTERPRETERS = {".py": "/usr/bin/python3", ".mjs": "node", ".php": "php", ".rb": "ruby"}
JARS = ":".join(f"/usr/share/java/{jar}.jar" for jar in ["postgresql", "HikariCP", "slf4j-api", "slf4j-nop"])
# A short run gains nothing from the optimising compiler or a parallel collector.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def run(*command):
    """The standard output of a command that must succeed."""
    with subprocess.Popen([str(word) for word in command], env=environment(JAVA_TOOL_OPTIONS=JAVA_OPTIONS),
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                          start_new_session=True) as process:
        try:
            output, errors = process.communicate(timeout=2 * PATIENCE)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            pytest.fail("it hung:\n" + "".join(process.communicate()))
    if process.returncode != 0:
        pytest.fail(f"exit status {process.returncode}:\n{output}{errors}")
    return output


def checks_in(*names):
    """Runs the test for each check that these programs define."""
    return pytest.mark.parametrize("program, check", [
        pytest.param(CHECKS / name, check, id=f"{name.split('.')[0]}-{check}")
        for name in names for check in re.findall(r"\bcheck[A-Z_]\w+", (CHECKS / name).read_text())])


@pytest.fixture
def url(start_endpoint, db):
    db.query((CHECKS / "schema.sql").read_text())
    # With two, a client moves between server connections, and one is left while a query sleeps.
    return start_endpoint(default_pool_size=2, auth_type="scram-sha-256").url()


@pytest.fixture(scope="session")
def java_classes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("classes")
    run("javac", "-cp", JARS, "-d", directory, CHECKS / "WithPgjdbc.java")
    return directory


@checks_in("with_psycopg.py", "with_asyncpg.py", "with_sqlalchemy.py", "with_django.py", "with_pdo.php",
           "with_node_postgres.mjs", "with_postgres_js.mjs", "with_prisma.mjs", "with_ruby_pg.rb")
def test_driver(url, program, check):
    run(INTERPRETERS[program.suffix], program, url, check)


@checks_in("WithPgjdbc.java")
def test_pgjdbc_under_hikaricp(url, java_classes, program, check):
    run("java", "-cp", f"{JARS}:{java_classes}", program.stem, url, check)


def test_psql(url, postgres):
    def client(me):
        output = run(postgres.programs / "psql", "-XAtq", f"-vme={me}", "-f", CHECKS / "with_psql.sql", url)
        assert output.split() == (f"{100 + me} 23505 t 1 2 {me} {me} {me} owner|integer owner|integer||| "
                                  f"LATIN1 {200 + me} 26000").split()

    in_parallel(client, range(6))


def test_parallel_dump_and_restore(start_endpoint, postgres, db, cleanup, tmp_path):
    def dump(database):
        text = run(postgres.programs / "pg_dump", database.url())
        return re.sub(r"(?m)^\\(un)?restrict .*", "", text)  # has a random key

    db.query((CHECKS / "schema.sql").read_text(), (LOAD / "schema.sql").read_text(),
             "ALTER TABLE notes NO FORCE ROW LEVEL SECURITY", "SELECT lo_from_bytea(0, 'large')",
             "INSERT INTO items (owner, label) VALUES (1, 'one')")
    copy = postgres.create_database()
    cleanup.callback(copy.drop)
    # pg_dump's leader and each of its jobs stay in a transaction throughout.
    source = start_endpoint(default_pool_size=3)
    target = copy if source is db else start_endpoint(database=copy, default_pool_size=2)
    run(postgres.programs / "pg_dump", "--jobs=2", "--format=directory", "--no-sync",
        "--file", tmp_path / "dump", source.url())
    run(postgres.programs / "pg_restore", "--jobs=3", "--exit-on-error", "--dbname", target.url(),
        tmp_path / "dump")
    assert dump(copy) == dump(db)
    # Both programs empty their search_path.
    for endpoint in [source, target]:
        assert endpoint.connect().value("SELECT label FROM items") == "one"


@pytest.mark.parametrize("driver", ["asyncpg", "psycopg", "pgjdbc", "node-postgres", "prisma"])
def test_load_program(start_endpoint, db, driver):
    db.query((LOAD / "schema.sql").read_text())
    assert int(run(LOAD / "run", driver, start_endpoint(default_pool_size=2).url(), 8, 0.4)) >= 8
