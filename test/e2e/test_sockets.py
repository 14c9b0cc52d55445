"""TCP and Unix sockets on both sides."""

import grp
import os
import socket
import stat
from contextlib import suppress

import pytest

from harness.endpoint import USER
from harness.system import ACCOUNT, has_ipv6, is_listening, make_directory, run_as_account
from harness.waiting import wait_until
from harness.wire import startup

needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="no IPv6 loopback")


@pytest.mark.parametrize("addresses", [["127.0.0.1", "127.0.0.2"], ["localhost"],
                                       pytest.param(["127.0.0.1", "::1"], marks=needs_ipv6)], ids=str)
def test_listens_on_the_addresses_given_and_no_other(start_pooler, addresses):
    pooler = start_pooler(listen_addr=", ".join(addresses))
    assert all(pooler.serves(host=address) for address in addresses)
    assert not is_listening("127.0.0.3", pooler.port)


def test_address_that_is_taken_is_only_a_warning_while_another_works(new_pooler):
    pooler = new_pooler(listen_addr="127.0.0.2,127.0.0.1")
    with socket.create_server(("127.0.0.2", pooler.port)):
        assert pooler.start().serves()
    assert any("WARNING" in line and "127.0.0.2" in line for line in pooler.log.splitlines())


def test_unix_socket_alone(start_pooler):
    pooler = start_pooler(listen_addr="")
    assert pooler.serves(host=pooler.directory)
    assert not is_listening(pooler.host, pooler.port)


def test_tcp_alone(start_pooler):
    pooler = start_pooler(unix_socket_dir="")
    assert pooler.serves()
    assert "listening on unix" not in pooler.log


def test_abstract_socket(new_pooler):
    pooler = new_pooler()
    name = "@" + pooler.directory.name
    assert pooler.configure(unix_socket_dir=name).start().serves(host=name)
    assert not [path for path in pooler.directory.iterdir() if path.is_socket()]


@pytest.mark.parametrize("setting, mode", [(None, 0o777), ("0760", 0o760)])
def test_socket_mode_and_group(new_pooler, setting, mode):
    pooler = new_pooler(unix_socket_mode=setting, unix_socket_group=grp.getgrgid(ACCOUNT.pw_gid).gr_name)
    # Where this process has another group, new files in the directory get that one by default.
    for other in {os.getegid(), *os.getgroups()} - {ACCOUNT.pw_gid}:
        os.chown(pooler.directory, -1, other)
    pooler.directory.chmod(0o755 | stat.S_ISGID)
    status = (pooler.start().directory / f".s.PGSQL.{pooler.port}").stat()
    assert (stat.S_IMODE(status.st_mode), status.st_gid) == (mode, ACCOUNT.pw_gid)


def test_socket_directory_that_is_missing_or_too_long_is_fatal(new_pooler, cleanup):
    long_one = make_directory(cleanup) / ("d" * 120)
    run_as_account("mkdir", long_one, check=True)
    for directory in [long_one.parent / "absent", long_one]:
        pooler = new_pooler(unix_socket_dir=directory)
        assert pooler.run(pooler.ini_path).returncode == 1


def test_cancel_over_a_unix_socket(start_pooler, postgres, gate):
    pooler = start_pooler(entry={"host": postgres.directory})
    client = pooler.connect(host=pooler.directory)
    gate.block(client)
    client.cancel()
    assert client.read_until().sqlstates == ["57014"]


@pytest.mark.parametrize("kind", ["directory", "abstract", "default"])
def test_server_on_a_unix_socket(start_pooler, postgres, kind):
    hosts = {"directory": postgres.directory, "abstract": postgres.abstract_name, "default": None}
    pooler = start_pooler(entry={"host": hosts[kind]}, unix_socket_dir=postgres.directory)
    assert pooler.connect().value("SELECT inet_server_addr()") is None


@needs_ipv6
def test_server_on_ipv6(start_pooler, start_relay):
    relay = start_relay(host="::1")
    assert start_pooler(entry=relay.entry).serves()
    assert relay.links


def test_two_processes_share_a_port(start_pooler):
    first = start_pooler(so_reuseport=1, entry={"application_name": "first"})
    start_pooler(so_reuseport=1, entry={"application_name": "second"}, listen_port=first.port)
    seen = set()
    wait_until(lambda: seen.add(first.connect().setting("application_name")) or seen == {"first", "second"})


def test_service_resumes_after_running_out_of_descriptors(pooler):
    settled = pooler.connect()
    assert settled.works()
    run_as_account("prlimit", f"--pid={pooler.process.pid}", "--nofile=64:", check=True)
    crowd = [pooler.open() for _ in range(80)]
    for client in crowd:
        with suppress(ConnectionError):
            client.send(startup({"user": USER, "database": pooler.dbname}))
    wait_until(lambda: "too many open files" in pooler.log.lower())
    assert settled.works()
    for client in crowd:
        client.vanish()

    def has_recovered():
        with suppress(ConnectionError):
            return pooler.serves()

    wait_until(has_recovered)
