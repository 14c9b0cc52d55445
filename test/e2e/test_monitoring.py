"""Real drivers and monitoring tools on the console."""

import subprocess
import urllib.request

import pytest
from prometheus_pgbouncer_exporter import collectors, utils

from harness.endpoint import USER, password_of
from harness.pooler import WATCHER
from harness.system import CHECKOUT, LOOPBACK, environment, is_listening, reserve_port
from harness.waiting import PATIENCE, wait_until
from harness.wire import query
from test_drivers import INTERPRETERS, JARS, run

PROGRAMS = CHECKOUT / "test/drivers/console"


@pytest.mark.parametrize("program", sorted(path.name for path in PROGRAMS.glob("[wW]ith*")))
def test_driver_reads_the_console(start_pooler, program):
    pooler = start_pooler(auth_type="scram-sha-256", entry={"host": "localhost"}, dns_max_ttl=0,
                          stats_period=3600)
    pooler.connect().query("SELECT repeat('x', 123456)")
    console = pooler.console()
    console.query("PAUSE")
    pooler.await_pool(cl_active=0)
    commands = ["SHOW VERSION", "SHOW CONFIG", "SHOW DATABASES", "SHOW DNS_HOSTS", "SHOW STATS_TOTALS"]

    def steady(lines):
        return [line for line in lines if not line.startswith("pgbouncer|")]

    path = PROGRAMS / program
    launcher = ["java", "-cp", JARS] if path.suffix == ".java" else [INTERPRETERS[path.suffix]]
    url = f"postgresql://{WATCHER}:{password_of(WATCHER)}@{pooler.host}:{pooler.port}/pgbouncer"
    assert steady(run(*launcher, path, url, *commands).splitlines()) == steady(
        "|".join("null" if value is None else value for value in row)
        for command in commands for row in console.query(command).rows * 2)
    assert "ERROR" not in pooler.log


@pytest.fixture
def busy_pooler(pooler):
    active, waiting = pooler.clients(2)
    active.begin()
    pooler.enqueue(waiting, query("SELECT 1"))
    yield pooler


def test_debians_exporter_scrapes_the_lists(busy_pooler, cleanup, tmp_path):
    """Its figures for a database need total_requests and reserve_pool, which PgBouncer 1.25 has not got
    either. So it is asked for no database that exists."""
    port, log = reserve_port(cleanup), tmp_path / "log"
    with log.open("w") as output:
        exporter = subprocess.Popen(
            ["prometheus-pgbouncer-exporter", f"--host={LOOPBACK}", f"--port={port}", "--database=none",
             f"--pgbouncer-host={busy_pooler.host}", f"--pgbouncer-port={busy_pooler.port}",
             f"--pgbouncer-user={WATCHER}"], env=environment(), stdout=output, stderr=output)
    cleanup.callback(exporter.wait)
    cleanup.callback(exporter.kill)
    wait_until(lambda: exporter.poll() is not None or is_listening(LOOPBACK, port))
    assert exporter.poll() is None, log.read_text()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    lines = direct.open(f"http://{LOOPBACK}:{port}/metrics", timeout=PATIENCE).read().decode().splitlines()
    assert {*lines} >= {f"pgbouncer_{name} {count:.1f}" for name, count in dict(
        databases=2, pools=2, users=len(busy_pooler.secrets) + 1, used_clients=3, used_servers=1).items()}
    assert not any(word in log.read_text() + busy_pooler.log for word in ["ERROR", "Traceback"])


def test_debians_exporters_collector_reads_the_pools(busy_pooler):
    connection = utils.get_connection(WATCHER, busy_pooler.port, busy_pooler.host)
    families = [*collectors.PoolsCollector([busy_pooler.dbname], connection).collect()]
    connection.close()
    labels = {"database": busy_pooler.dbname, "user": USER}
    assert [sample[:3] for family in families for sample in family.samples] == [
        ("pgbouncer_active_clients", labels, 1), ("pgbouncer_waiting_clients", labels, 1)]
