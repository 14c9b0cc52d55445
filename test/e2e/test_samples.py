"""The files in etc/ and Debian's pgbouncer.ini work, with only their addresses changed."""

import re
from pathlib import Path

import pytest

from harness.endpoint import USER, password_of
from harness.system import ACCOUNT, CHECKOUT, is_listening, run_as_account, write_file
from harness.waiting import in_parallel

STOCK_INI = Path("/usr/share/doc/pgbouncer/examples/pgbouncer.ini")
needs_stock_ini = pytest.mark.skipif(not STOCK_INI.exists(), reason="needs Debian's pgbouncer package")


@pytest.fixture
def pooler(new_pooler):
    """Has a copy of etc/ in its working directory."""
    pooler = new_pooler()
    (pooler.directory / "etc").mkdir()
    (pooler.directory / "etc").chmod(0o755)
    for sample in (CHECKOUT / "etc").iterdir():
        if sample.is_file():
            write_file(pooler.directory / "etc" / sample.name, sample.read_text())
    return pooler


def start_sample(pooler, web, name, replacements):
    path, users = pooler.directory / "etc" / name, pooler.directory / "etc/userlist.txt"
    text = re.sub("[;#](?=http_listen)", "", path.read_text())
    for old, new in (replacements | {"127.0.0.1:9632": web.listen}).items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    write_file(path, text)
    lines = [f'"{user}" "{password_of(user)}"\n' for user in [USER, "admin"]]
    write_file(users, users.read_text() + "".join(lines))
    pooler.start(f"etc/{name}")
    assert web.panels(web.log_in("admin"))


def assert_pools_by_transaction(pooler, count, **login):
    pids = in_parallel(lambda client: client.backend_pid(), pooler.clients(count, **login))
    assert len(set(pids)) < count
    assert pooler.refusal(password="wrong", **login).sqlstate == "28P01"
    assert pooler.console("admin").query("RELOAD").tags == ["RELOAD"]


@pytest.mark.parametrize("name", ["web-server.ini", "database-server.yaml", "cluster.yaml"])
def test_sample_passes_the_check_as_shipped(pooler, name):
    result = pooler.run("--check", f"etc/{name}")
    assert result.returncode == 0, result.stdout


def test_beside_the_web_server(pooler, web, db):
    start_sample(pooler, web, "web-server.ini", {
        "host=db.example.com port=5432 dbname=app": f"host={db.host} port={db.port} dbname={db.dbname}",
        "unix_socket_dir = /tmp": f"unix_socket_dir = {pooler.directory}",
        "listen_port = 6432": f"listen_port = {pooler.port}",
    })
    assert not is_listening(pooler.host, pooler.port)
    assert_pools_by_transaction(pooler, 15, host=pooler.directory, database="app")


def test_beside_the_database(pooler, web, postgres):
    start_sample(pooler, web, "database-server.yaml", {
        'listen_addr: "*"': f"listen_addr: {pooler.host}\n  unix_socket_dir: {pooler.directory}",
        "listen_port: 6432": f"listen_port: {pooler.port}",
        "host: /var/run/postgresql": f"host: {postgres.directory}",
        "port: 5432": f"port: {postgres.port}",
    })
    assert_pools_by_transaction(pooler, 55)


def test_hba_and_ident_files(pooler, web, postgres):
    maps = pooler.directory / "etc/pg_ident.conf"
    write_file(maps, maps.read_text() + f"operators {ACCOUNT.pw_name} admin\n")
    pooler.configure(auth_type="hba", auth_hba_file="etc/pg_hba.conf", auth_ident_file=maps,
                     admin_users="admin", secrets={"admin": password_of("admin")}).start()
    assert pooler.serves() and pooler.refusal(password="wrong").sqlstate == "28P01"
    for console in ["pgbouncer", "pgcarpool"]:
        assert pooler.refusal("admin", database=console).sqlstate == "28000"
    result = run_as_account(postgres.programs / "psql", "-XAtw", "-h", pooler.directory, "-p", pooler.port,
                            "-c", "RELOAD", "pgbouncer", "admin")
    assert result.stdout == "RELOAD\n", result.stderr


@needs_stock_ini
def test_debians_file_starts(pooler, db):
    """The file is included as it is. The lines after it keep the test off the machine's paths and port."""
    write_file(pooler.ini_path, f"""%include {STOCK_INI}
        logfile = pooler.log
        pidfile = pooler.pid
        auth_file = {pooler.auth_path}
        unix_socket_dir = {pooler.directory}
        listen_port = {pooler.port}
        [databases]
        * = host={db.host} port={db.port}
        """)
    pooler.start()
    assert pooler.serves() and pooler.refusal(password="wrong").sqlstate == "28P01"
    assert (pooler.directory / "pooler.pid").read_text() == f"{pooler.process.pid}\n"
    assert "pgbouncer.ini:" not in (pooler.directory / "pooler.log").read_text()


@needs_stock_ini
def test_every_example_in_debians_file_is_accepted(pooler):
    text, count = re.subn(r"^;(?=[\w*]+ *=(?! <))", "", STOCK_INI.read_text(), flags=re.MULTILINE)
    assert count > 50
    write_file(pooler.ini_path, f"{text}\nauth_file = {pooler.auth_path}\nresolv_conf =\n")
    result = pooler.run("--check", pooler.ini_path)
    assert result.returncode == 0, result.stdout
