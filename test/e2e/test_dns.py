"""Database entries that name a host."""

import pytest

from harness.dns import NameServer
from harness.endpoint import USER
from harness.system import write_file
from harness.waiting import wait_for_value, wait_until
from harness.wire import query, startup

ZONE = "pool.test"
NAME, OTHER_NAME = f"db.{ZONE}", f"spare.{ZONE}"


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
    def start(host=NAME, **changes):
        pooler = new_pooler(entry={"host": host, "port": servers[0].port}, databases={"numeric": {}},
                            resolv_conf="resolv.conf", server_login_retry=0.05).configure(**changes)
        write_file(pooler.directory / "resolv.conf", f"nameserver {names.address}\nsearch test\n")
        return pooler.start()

    return start


def server_addresses(pooler):
    return sorted(row["addr"] for row in pooler.show("SERVERS", database=pooler.dbname))


def await_polls(names):
    """Returns when a poll that began after the call has been dealt with."""
    seen = len(names.polled)
    wait_until(lambda: len(names.polled) >= seen + 2)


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


def test_failure_is_cached(start_named_pooler, names, servers):
    pooler = start_named_pooler(f"{NAME}.", dns_max_ttl=0, dns_nxdomain_ttl=600, client_login_timeout=0.3)
    pooler.refusal()
    wait_until(lambda: pooler.log.count("closing because: server DNS lookup failed") >= 2)
    names.addresses[NAME] = [servers[0].host]
    assert not pooler.serves() and names.asked == [NAME]
    pooler.reload(dns_nxdomain_ttl=0, client_login_timeout=None)
    wait_until(pooler.serves)


def test_look_ups_recover_from_silence_and_denial(start_named_pooler, names, servers):
    names.silent = True
    pooler = start_named_pooler(host=f"{NAME}.", dns_max_ttl=0.1, dns_nxdomain_ttl=0.1,
                                client_login_timeout=0.5, server_lifetime=0)
    assert pooler.refusal().sqlstate == "08006"
    wait_until(lambda: pooler.serves(database="numeric"))

    names.silent = False
    pooler.await_log(f"DNS lookup failed: {NAME}")
    assert pooler.refusal().sqlstate == "08006"
    for server in servers:
        names.addresses[NAME] = [server.host]
        wait_until(lambda: pooler.serves() and server.links)


@pytest.mark.parametrize("host", [NAME, f"{NAME},{NAME}"], ids=["alone", "in a list"])
def test_servers_on_a_vanished_address_are_retired(start_named_pooler, names, servers, host):
    old, new = servers
    names.addresses[NAME] = [old.host]
    pooler = start_named_pooler(host, default_pool_size=3, dns_max_ttl=0)
    busy, mover, bystander = *pooler.clients(2), pooler.connect(database="numeric")
    pid, bystanders_pid = busy.begin(), bystander.backend_pid()
    names.addresses[NAME] = [new.host]
    mover.begin()
    wait_for_value(lambda: pooler.row("SERVERS", remote_pid=pid)["close_needed"], "1")
    assert pooler.row("SERVERS", addr=new.host)["close_needed"] == "0"
    assert busy.query("COMMIT").tags == ["COMMIT"]
    wait_for_value(lambda: server_addresses(pooler), [new.host])
    assert bystander.backend_pid() == bystanders_pid  # the same address, but not by that name


def test_failed_look_up_retires_no_server(start_named_pooler, names, servers):
    names.addresses[NAME] = [servers[0].host]
    pooler = start_named_pooler(default_pool_size=2, dns_max_ttl=0, dns_nxdomain_ttl=0)
    holder, waiter = pooler.clients(2)
    pid = holder.begin()
    del names.addresses[NAME]
    waiter.send(query("SELECT pg_backend_pid()"))
    pooler.await_log("DNS lookup failed")
    holder.query("COMMIT")
    assert waiter.read_until().value == str(pid)

    # The next answer is compared with the one before the failure.
    names.addresses[NAME] = [servers[1].host]
    holder.begin()
    assert waiter.works()
    holder.query("COMMIT")
    wait_until(lambda: servers[0].host not in server_addresses(pooler))


def test_name_that_does_not_exist_is_skipped_in_a_list(start_named_pooler, names, servers):
    names.addresses[NAME] = [servers[0].host]
    assert start_named_pooler(f"{OTHER_NAME},{NAME}", server_login_retry=600).serves()


def test_dead_address_of_a_name_is_got_past(start_named_pooler, names, servers):
    names.addresses[NAME] = [server.host for server in servers]
    servers[0].stop()
    clients = start_named_pooler(default_pool_size=3).clients(3)
    assert len({client.begin() for client in clients}) == 3


@pytest.mark.parametrize("serial", [8, 3, 2**32 - 1], ids=["higher", "lower", "highest"])
def test_new_serial_makes_the_zones_names_resolve_again(start_named_pooler, names, servers, serial):
    old, new = servers
    names.addresses[NAME], names.serials[ZONE] = [old.host], 7
    pooler = start_named_pooler(dns_max_ttl=600, dns_zone_check_period=0.02)
    client = pooler.connect()
    await_polls(names)
    wait_for_value(lambda: pooler.show("DNS_ZONES"), [{"zonename": ZONE, "serial": "7", "count": "1"}])
    await_polls(names)

    names.addresses[NAME] = [new.host]
    await_polls(names)
    assert server_addresses(pooler) == [old.host]
    names.serials[ZONE] = serial
    wait_until(lambda: old.host not in server_addresses(pooler))
    pooler.await_log(f"zone '{ZONE}' serial changed: old=7 new={serial}")
    assert client.works() and server_addresses(pooler) == [new.host]


def test_zones_are_polled_only_on_request(start_named_pooler, names, servers):
    names.addresses[NAME] = [servers[0].host]
    pooler = start_named_pooler()
    assert pooler.serves() and names.polled == []
    pooler.reload(dns_zone_check_period=0.02)
    await_polls(names)  # of a zone that has no SOA record
    assert set(names.polled) == {ZONE} and names.asked == [NAME]
    assert pooler.row("DNS_ZONES")["serial"] == "0"


def test_console_lists_the_cache_and_a_reload_prunes_it(start_named_pooler, names, servers):
    names.addresses = {NAME: [server.host for server in servers], OTHER_NAME: [servers[0].host]}
    spare = {"host": f"127.0.0.3,{OTHER_NAME}", "port": servers[0].port}
    pooler = start_named_pooler(dns_max_ttl=600, databases={"spare": spare})
    assert pooler.show("DNS_HOSTS") == pooler.show("DNS_ZONES") == []
    assert pooler.serves(database="spare") and pooler.serves()
    pooler.reload()
    rows = pooler.show("DNS_HOSTS")
    assert [(row["hostname"], row["addrs"]) for row in rows] == [(NAME, "127.0.0.1:0,127.0.0.2:0"),
                                                                 (OTHER_NAME, "127.0.0.1:0")]
    assert all(500 < int(row["ttl"]) <= 600 for row in rows)
    assert pooler.row("DNS_ZONES", zonename=ZONE)["count"] == "2"
    assert [pooler.row("LISTS", list=name)["items"] for name in ["dns_names", "dns_zones"]] == ["2", "1"]

    pooler.reload(databases={"spare": None})
    assert pooler.row("DNS_HOSTS")["hostname"] == NAME and pooler.row("DNS_ZONES")["count"] == "1"
    pooler.reload(entry={"host": servers[0].host})
    assert pooler.show("DNS_HOSTS") == pooler.show("DNS_ZONES") == []


def test_name_is_dropped_while_it_is_being_looked_up(start_named_pooler, names, servers):
    names.addresses[NAME], names.serials[ZONE], names.silent = [servers[0].host], 7, True
    pooler = start_named_pooler(dns_zone_check_period=0.02)
    client = pooler.open()
    client.send(startup({"user": USER, "database": pooler.dbname}))
    wait_until(lambda: names.asked and names.polled)
    wait_until(lambda: pooler.row("LISTS", list="dns_queries")["items"] == "2")
    pooler.reload(entry={"host": servers[1].host})
    names.silent = False
    assert client.finish_login(USER).works()
    wait_for_value(lambda: pooler.row("LISTS", list="dns_queries")["items"], "0")
    assert pooler.show("DNS_HOSTS") == pooler.show("DNS_ZONES") == []
    wait_for_value(lambda: server_addresses(pooler), [servers[1].host])
