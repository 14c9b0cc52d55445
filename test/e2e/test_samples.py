"""The files in etc/ work, with only their addresses changed."""

import pytest

from harness.endpoint import USER, password_of
from harness.system import CHECKOUT, is_listening, write_file
from harness.waiting import in_parallel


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


def start_sample(pooler, name, replacements):
    path, users = pooler.directory / "etc" / name, pooler.directory / "etc/userlist.txt"
    text = path.read_text()
    for old, new in replacements.items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    write_file(path, text)
    lines = [f'"{user}" "{password_of(user)}"\n' for user in [USER, "admin"]]
    write_file(users, users.read_text() + "".join(lines))
    pooler.start(f"etc/{name}")


def assert_pools_by_transaction(pooler, count, **login):
    pids = in_parallel(lambda client: client.backend_pid(), pooler.clients(count, **login))
    assert len(set(pids)) < count
    assert pooler.refusal(password="wrong", **login).sqlstate == "28P01"
    assert pooler.console("admin").query("RELOAD").tags == ["RELOAD"]


@pytest.mark.parametrize("name", ["web-server.ini", "database-server.yaml"])
def test_sample_passes_the_check_as_shipped(pooler, name):
    result = pooler.run("--check", f"etc/{name}")
    assert result.returncode == 0, result.stdout


def test_beside_the_web_server(pooler, db):
    start_sample(pooler, "web-server.ini", {
        "host=db.example.com port=5432 dbname=app": f"host={db.host} port={db.port} dbname={db.dbname}",
        "unix_socket_dir = /tmp": f"unix_socket_dir = {pooler.directory}",
        "listen_port = 6432": f"listen_port = {pooler.port}",
    })
    assert not is_listening(pooler.host, pooler.port)
    assert_pools_by_transaction(pooler, 15, host=pooler.directory, database="app")


def test_beside_the_database(pooler, postgres):
    start_sample(pooler, "database-server.yaml", {
        'listen_addr: "*"': f"listen_addr: {pooler.host}\n  unix_socket_dir: {pooler.directory}",
        "listen_port: 6432": f"listen_port: {pooler.port}",
        "host: /var/run/postgresql": f"host: {postgres.directory}",
        "port: 5432": f"port: {postgres.port}",
    })
    assert_pools_by_transaction(pooler, 55)
