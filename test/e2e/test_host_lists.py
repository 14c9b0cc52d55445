"""Database entries with several hosts."""

import pytest

from harness.certificates import Authority
from harness.system import make_directory
from harness.waiting import wait_until
from harness.wire import Message

DEAD = "127.0.0.9"
BOTH_WAYS = pytest.mark.parametrize("balance", ["round-robin", "disable"])


@pytest.fixture
def hosts(start_relay):
    """The test's server at three addresses with one port."""
    first = start_relay()
    return first, *(start_relay(host=f"127.0.0.{n}", port=first.port) for n in [2, 3])


@pytest.fixture
def start_listed(start_pooler, hosts):
    def start(balance=None, **changes):
        entry = {"host": ",".join(relay.host for relay in hosts), "port": hosts[0].port,
                 "load_balance_hosts": balance}
        return start_pooler(**{"entry": entry, "default_pool_size": 9, "server_login_retry": 600} | changes)

    return start


def occupy(pooler, count, **login):
    """Makes the pooler open that many server connections, one after another."""
    clients = pooler.clients(count, **login)
    for client in clients:
        client.begin()
    return clients


def address_of(pooler, client):
    return pooler.row("SERVERS", remote_pid=client.backend_pid())["addr"]


def attempts(hosts):
    return [len(relay.links) for relay in hosts]


@pytest.mark.parametrize("balance", [None, "round-robin"])
def test_hosts_take_turns(start_listed, hosts, balance):
    pooler = start_listed(balance)
    assert [address_of(pooler, client) for client in occupy(pooler, 6)] == [relay.host for relay in hosts] * 2


def test_each_pool_has_its_own_turn(start_listed, hosts):
    pooler = start_listed()
    clients = [*occupy(pooler, 2), *occupy(pooler, 1, user="ant")]
    assert [address_of(pooler, client) for client in clients] == [hosts[n].host for n in [0, 1, 0]]


def test_without_balancing_a_host_serves_until_it_fails(start_listed, hosts):
    pooler = start_listed("disable")
    occupy(pooler, 3)
    assert attempts(hosts) == [3, 0, 0]
    hosts[0].stop()
    wait_until(lambda: not pooler.show("SERVERS"))
    clients = occupy(pooler, 2)
    hosts[0].start()
    clients += occupy(pooler, 2)
    assert attempts(hosts) == [3, 4, 0]


@BOTH_WAYS
def test_dead_host_is_skipped_at_once(start_pooler, db, balance):
    pooler = start_pooler(entry={"host": f"{DEAD},{db.host}", "load_balance_hosts": balance},
                          default_pool_size=6, server_login_retry=600)
    assert len({client.backend_pid() for client in occupy(pooler, 6)}) == 6
    pooler.await_log("closing because: connect failed")


@BOTH_WAYS
@pytest.mark.parametrize("sqlstate", ["57P03", "53300", "3D000"])
def test_host_that_refuses_the_login_is_skipped(start_listed, hosts, balance, sqlstate):
    def refuse(link, item):
        link.near.sendall(bytes(Message("E", f"SFATAL\0VFATAL\0C{sqlstate}\0Mnot here\0\0".encode())))
        link.cut()
        return b""

    hosts[0].to_server.rewrite = refuse
    assert start_listed(balance).serves()
    assert attempts(hosts) == [1, 1, 0]


def test_silent_host_is_skipped_after_the_connect_timeout(start_listed, hosts):
    hosts[0].to_client.hold()
    pooler = start_listed(server_connect_timeout=0.3, server_login_retry=0.05)
    assert pooler.serves()
    pooler.await_log("closing because: connect timeout")


@BOTH_WAYS
def test_retry_pause_applies_once_every_host_has_failed(start_listed, hosts, balance):
    for relay in hosts:
        relay.hang_up()
    pooler = start_listed(balance, client_login_timeout=1)
    assert pooler.refusal().sqlstate == "08006"
    # The pauses double, so that even a long wait has room for few rounds.
    counts = attempts(hosts)
    assert 1 <= min(counts) and max(counts) <= min(min(counts) + 1, 10)


def test_service_resumes_on_whichever_host_comes_back(start_listed, hosts):
    for relay in hosts:
        relay.stop()
    pooler = start_listed(server_login_retry=0.05, client_login_timeout=0.3)
    assert pooler.refusal().sqlstate == "08006"
    hosts[2].start()
    wait_until(pooler.serves)


def test_host_that_comes_back_gets_its_turn_again(start_listed, hosts):
    hosts[1].stop()
    client = start_listed(server_login_retry=0.05, server_lifetime=0).connect()
    assert all(client.works() for _ in range(4))
    hosts[1].start()
    wait_until(lambda: client.works() and hosts[1].links)


def test_error_that_every_host_gives_reaches_the_client(start_listed, db):
    pooler = start_listed()
    pooler.reload(entry={"dbname": "absent"})
    assert pooler.refusal().fields == db.refusal(database="absent").fields


def test_listeners_connection_skips_a_dead_host(start_listed, hosts, db):
    hosts[1].stop()
    client = start_listed(default_pool_size=1).connect()
    client.query("LISTEN bell")
    db.query("NOTIFY bell, 'one'")
    assert client.await_notifications(1) == [("bell", "one")]


def test_cancel_goes_to_the_host_of_the_query(start_listed, hosts, gate):
    clients = occupy(start_listed(), 3)
    gate.block(clients[1])
    clients[1].cancel()
    assert clients[1].read_until().sqlstates == ["57014"]
    assert [len(relay.cancel_keys) for relay in hosts] == [0, 1, 0]


def test_unix_sockets_in_a_list(start_pooler, db, cleanup):
    parts = [make_directory(cleanup), db.server.directory, db.host, db.server.abstract_name]
    pooler = start_pooler(entry={"host": ",".join(map(str, parts))}, default_pool_size=3,
                          server_login_retry=600)
    assert [address_of(pooler, client) for client in occupy(pooler, 3)] == ["unix", db.host, "unix"]


def test_console_shows_the_list_and_its_balancing(start_listed, hosts):
    pooler = start_listed("disable", databases={"single": {}})
    assert pooler.serves() and pooler.serves(database="single")
    assert pooler.row("DATABASES", name=pooler.dbname)["host"] == "127.0.0.1,127.0.0.2,127.0.0.3"
    for name, expected in [(pooler.dbname, "disable"), ("single", None)]:
        assert pooler.row("DATABASES", name=name)["load_balance_hosts"] == expected
        assert pooler.row("POOLS", database=name)["load_balance_hosts"] == expected


def test_reload_with_another_balancing_replaces_the_servers(start_listed):
    pooler = start_listed()
    client = pooler.connect()
    pid = client.backend_pid()
    pooler.reload()
    assert client.backend_pid() == pid
    pooler.reload(entry={"load_balance_hosts": "disable"})
    assert client.backend_pid() != pid


def test_reload_shortens_the_list(start_listed, hosts):
    pooler = start_listed("disable")
    hosts[0].stop()
    hosts[1].stop()
    client = pooler.connect()
    hosts[0].start()
    pooler.reload(entry={"host": f"{hosts[0].host},{DEAD}"})
    assert client.works() and hosts[0].links


def test_certificate_is_checked_against_the_name_being_dialled(start_pooler, start_postgres, cleanup):
    authority = Authority(cleanup)
    server = start_postgres(**authority.issue("server", "localhost", DEAD).for_postgres())
    pooler = start_pooler(database=server.create_database(), entry={"host": f"{DEAD},localhost"},
                          server_tls_sslmode="verify-full", server_tls_ca_file=authority.ca_file,
                          default_pool_size=6, server_login_retry=600)
    assert len({client.backend_pid() for client in occupy(pooler, 6)}) == 6

    # The certificate has a name of the list, but not the one that answers.
    pooler.reload(databases={"misnamed": {"host": f"{DEAD},{server.host}"}}, client_login_timeout=0.5)
    assert not pooler.serves(database="misnamed")
    pooler.await_log("TLS handshake error")
