"""Database entries that name a host."""

import pytest

from harness.dns import NameServer
from harness.endpoint import USER
from harness.system import write_file
from harness.waiting import wait_until
from harness.wire import startup

NAME = "db.pool.test"


@pytest.fixture
def names(cleanup):
    try:
        return NameServer(cleanup)
    except PermissionError:
        pytest.skip("a name server needs port 53")


@pytest.fixture
def servers(start_relay):
    """The test's server at two addresses with one port."""
    first = start_relay(host="127.0.0.1")
    return first, start_relay(host="127.0.0.2", port=first.port)


@pytest.fixture
def start_named_pooler(new_pooler, names, servers):
    def start(**changes):
        pooler = new_pooler(entry={"host": NAME, "port": servers[0].port}, databases={"numeric": {}},
                            resolv_conf="resolv.conf", server_login_retry=0.05, **changes)
        write_file(pooler.directory / "resolv.conf", f"nameserver {names.address}\nsearch test\n")
        return pooler.start()

    return start


def test_name_in_the_hosts_file(new_pooler):
    pooler = new_pooler(entry={"host": "localhost"})
    assert pooler.start().serves()


def test_answer_is_cached_and_its_addresses_take_turns(start_named_pooler, names, servers):
    names.addresses[NAME] = [server.host for server in servers]
    clients = start_named_pooler(default_pool_size=4, dns_max_ttl=600).clients(4)
    for client in clients:
        client.begin()
    assert [len(server.links) for server in servers] == [2, 2]
    assert names.asked == [NAME]


def test_new_servers_follow_a_changed_address(start_named_pooler, names, servers):
    names.addresses[NAME] = [servers[0].host]
    client = start_named_pooler(dns_max_ttl=0.1, server_lifetime=0.05).connect()
    assert client.works() and not servers[1].links
    names.addresses[NAME] = [servers[1].host]
    wait_until(lambda: client.works() and servers[1].links)


def test_service_starts_once_the_name_exists(start_named_pooler, names, servers):
    pooler = start_named_pooler(dns_nxdomain_ttl=0.1, client_login_timeout=0.5)
    assert pooler.refusal().sqlstate == "08006"
    pooler.await_log(f"DNS lookup failed: {NAME}")
    names.addresses[NAME] = [servers[0].host]
    wait_until(pooler.serves)


def test_silent_name_server_stalls_no_other_entry(start_named_pooler, names, servers):
    names.silent = True
    pooler = start_named_pooler(dns_nxdomain_ttl=0.1)
    stalled = pooler.open()
    stalled.send(startup({"user": USER, "database": pooler.dbname}))
    wait_until(lambda: names.asked)
    assert pooler.serves(database="numeric")
    pooler.stop()  # with the look-up still pending
