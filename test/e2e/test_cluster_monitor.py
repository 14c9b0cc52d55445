"""What the monitor finds out about a cluster's hosts, and the console's commands for them."""

import signal
from contextlib import ExitStack

import pytest

from harness import wire
from harness.certificates import Authority
from harness.cluster import BARE_MONITOR, MONITOR, Cluster, Node
from harness.dns import NameServer
from harness.endpoint import USER, password_of
from harness.pooler import WATCHER
from harness.postgres import Installation
from harness.system import LOOPBACK, needs_root, reserve_port, write_file
from harness.takeover import upgrade
from harness.waiting import wait_for_value, wait_until

PORT = "SELECT current_setting('port')"
ON_STANDBY = "SELECT current_setting('cluster_name') <> 'node0'"
# A busy machine must not make a host look down.
BRISK = {"monitor_interval": 0.02, "monitor_timeout": 60}


@pytest.fixture(scope="module")
def shared(installation):
    """Its tests leave the roles as they are."""
    with ExitStack() as owner:
        cluster = Cluster(owner, installation, relayed=True)
        cluster.database.query("CREATE TABLE memo (n int); GRANT ALL ON memo TO PUBLIC")
        cluster.catch_up()
        yield cluster


@pytest.fixture
def new_cluster(cleanup, installation):
    return lambda **options: Cluster(cleanup, installation, **options)


@pytest.fixture
def watch(start_pooler):
    def start(cluster, *members, entry=None, **settings):
        return start_pooler(database=cluster.database, entry=cluster.entry(*members, **entry or {}),
                            **BRISK | settings)

    return start


def await_cell(pooler, node, column, expected):
    wait_for_value(lambda: node.row_in(pooler)[column], expected)


def await_error(pooler, node, text):
    wait_until(lambda: text in (node.row_in(pooler)["last_error"] or ""), f"{text!r} as the last error")


def await_offload(client):
    wait_for_value(lambda: client.value(ON_STANDBY), "t")


# Roles, positions and lag

@pytest.mark.parametrize("user", [MONITOR, BARE_MONITOR])
def test_show_hosts(shared, watch, user):
    pooler = watch(shared, f"{shared.replica.address}*3", shared.primary, entry={"monitor_user": user})
    shared.await_roles(pooler, "replica", "primary")
    shared.catch_up()
    wait_for_value(lambda: shared.replica.row_in(pooler)["position"] ==
                   shared.replica.admin.value("SELECT pg_last_wal_replay_lsn()"), True)
    client = pooler.connect()
    client.begin()
    expected = {"database": pooler.dbname, "host": LOOPBACK, "port": str(shared.replica.listed_port),
                "role": "replica", "timeline": "1", "position": "", "lag_bytes": "0", "lag_seconds": "0.000",
                "weight": "3", "drained": "0", "connections": "0", "load": "0", "allowance": None,
                "instances": None, "last_error": None}
    wait_for_value(lambda: shared.replica.row_in(pooler) | {"position": ""}, expected)
    primary = shared.primary.row_in(pooler)
    assert (primary["connections"], primary["load"], primary["lag_bytes"]) == ("1", "1", None)
    assert f"host {shared.primary.address} is now primary (was unknown): it takes writes" in pooler.log


def test_a_plain_entry_has_no_monitor(pooler):
    assert pooler.show("HOSTS") == []
    assert "monitor" not in [(task / "comm").read_text().strip() for task in pooler.proc("task").iterdir()]


def test_lag_grows_while_replay_is_paused(shared, watch, cleanup):
    pooler = watch(shared)
    await_cell(pooler, shared.replica, "lag_bytes", "0")
    shared.replica.pause_replay()
    cleanup.callback(shared.replica.resume_replay)
    shared.database.query("INSERT INTO memo SELECT generate_series(1, 100)")
    wait_until(lambda: float(shared.replica.row_in(pooler)["lag_seconds"]) > 0.2)
    assert int(shared.replica.row_in(pooler)["lag_bytes"]) > 100 * 24
    latecomer = watch(shared)
    wait_until(lambda: float(shared.replica.row_in(latecomer)["lag_seconds"] or 0) > 0.2)
    shared.replica.resume_replay()
    await_cell(pooler, shared.replica, "lag_seconds", "0.000")


def test_records_that_no_commit_follows_are_flushed(shared, watch):
    """PostgreSQL itself would get to them after up to 15 s."""
    pooler = watch(shared)
    await_cell(pooler, shared.replica, "lag_bytes", "0")
    flushes = shared.primary.relay.count_sent("txid_current")
    writer = shared.database.connect()

    def leave_a_tail():
        writer.query("BEGIN", "INSERT INTO memo VALUES (1)")
        await_cell(pooler, shared.replica, "lag_bytes", "0")
        return shared.primary.relay.count_sent("txid_current") > flushes

    wait_until(leave_a_tail)


def test_a_position_at_the_start_of_a_segment_is_reached(shared, watch):
    pooler = watch(shared)
    shared.primary.admin.query("SELECT pg_logical_emit_message(false, 'x', '')", "SELECT pg_switch_wal()")
    wait_until(lambda: (shared.primary.row_in(pooler)["position"] or "").endswith("00000"))
    await_cell(pooler, shared.replica, "lag_bytes", "0")


def test_entries_with_the_same_hosts_share_connections_to_them(shared, watch):
    wait_for_value(shared.primary.monitors, [])
    pooler = watch(shared, databases={"twin": shared.entry()})
    wait_for_value(lambda: [row["role"] for row in pooler.show("HOSTS")], ["primary", "replica"] * 2)
    assert len(shared.primary.monitors()) == 1
    pooler.reload(entry={"cluster": None, "monitor_user": None, **shared.primary.relay.entry},
                  databases={"twin": None})
    wait_for_value(lambda: shared.primary.monitors() + shared.replica.monitors(), [])


def test_a_cascading_standby_takes_reads(new_cluster, watch, cleanup, installation):
    cluster = new_cluster()
    leaf = Node(cleanup, installation, "leaf", cluster.replica)
    leaf.catch_up_with(cluster.primary)
    client = watch(cluster, cluster.primary, leaf, read_routing="replicas").connect()
    await_offload(client)
    leaf.pause_replay()
    client.query("CREATE TABLE fresh AS SELECT 1")
    assert client.query(f"{ON_STANDBY} FROM fresh").column == ["f"]
    leaf.resume_replay()
    await_offload(client)


# Hosts that fail

def test_a_silent_host_is_down_and_comes_back(shared, watch, cleanup):
    pooler = watch(shared, monitor_timeout=0.5)
    shared.await_roles(pooler, "primary", "replica")
    shared.replica.black_hole()
    cleanup.callback(shared.replica.heal)
    shared.await_roles(pooler, "primary", "down")
    assert f"host {shared.replica.address} is now down (was replica): no answer within" in pooler.log
    shared.replica.heal()
    shared.await_roles(pooler, "primary", "replica")


def test_hosts_that_are_silent_or_closed_from_the_start_do_not_hold_up_the_others(shared, watch, cleanup):
    shared.replica.black_hole()
    cleanup.callback(shared.replica.heal)
    closed = f"{LOOPBACK}:{reserve_port(cleanup)}"
    pooler = watch(shared, shared.replica, closed, "/nowhere:1", shared.primary)
    assert pooler.connect().value(PORT) == str(shared.primary.port)
    shared.await_roles(pooler, "unknown", "down", "down", "primary")
    assert "is now down (was unknown): Connection refused" in pooler.log


@needs_root
def test_names_and_an_outage_of_dns(shared, new_pooler, cleanup):
    names = NameServer(cleanup)
    names.addresses["first.test"] = [LOOPBACK]
    members = [f"first.test:{shared.primary.port}", f"second.test:{shared.replica.port}"]
    pooler = new_pooler(database=shared.database, entry=shared.entry(*members), resolv_conf="resolv.conf",
                        dns_max_ttl=0.01, dns_nxdomain_ttl=0.01, **BRISK)
    write_file(pooler.directory / "resolv.conf", f"nameserver {names.address}\n")
    shared.await_roles(pooler.start(), "primary", "down")
    assert "DNS lookup failed" in pooler.log
    names.addresses["second.test"] = [LOOPBACK]
    shared.await_roles(pooler, "primary", "replica")

    names.addresses.clear()
    (before,) = wait_until(shared.primary.monitors)
    shared.primary.admin.query(f"SELECT pg_terminate_backend({before})")
    wait_until(lambda: set(shared.primary.monitors()) - {before}, "the monitor to come back")
    assert "was primary" not in pooler.log


@needs_root
def test_the_monitor_follows_a_name_to_its_new_address(shared, new_pooler, start_relay, cleanup):
    old = start_relay(shared.primary)
    new = start_relay(shared.primary, host="127.0.0.2", port=old.port)
    names = NameServer(cleanup)
    names.addresses["db.test"] = [old.host]
    pooler = new_pooler(database=shared.database, entry=shared.entry(f"db.test:{old.port}"),
                        resolv_conf="resolv.conf", dns_max_ttl=0.01, server_lifetime=0, **BRISK)
    write_file(pooler.directory / "resolv.conf", f"nameserver {names.address}\n")
    client = pooler.start().connect()
    names.addresses["db.test"] = [new.host]
    wait_until(lambda: client.works() and new.count_sent(MONITOR), "the monitor to move")
    wait_until(lambda: all(link.closed for link in old.links), "the old address to be left")


@pytest.mark.parametrize("when", ["from the start", "later"])
def test_a_host_whose_answers_make_no_sense_harms_no_other(shared, watch, start_relay, when):
    def garble(link, item):
        return wire.Message(item.kind, wire.counted([])) if item.kind in "TD" else item

    relay = start_relay(shared.replica)
    if when == "from the start":
        relay.to_client.rewrite = garble
    pooler = watch(shared, shared.primary, f"{relay.host}:{relay.port}")
    if when == "later":
        shared.await_roles(pooler, "primary", "replica")
        relay.to_client.rewrite = garble
    wait_until(lambda: "not that of PostgreSQL" in str(pooler.row("HOSTS", port=relay.port)))
    assert pooler.serves()
    relay.to_client.rewrite = lambda link, item: item
    shared.await_roles(pooler, "primary", "replica")


def test_a_primary_that_the_monitor_has_yet_to_see_demoted_takes_no_client(shared, watch, start_relay):
    relay = start_relay(shared.primary)
    pooler = watch(shared, f"{relay.host}:{relay.port}", client_login_timeout=0.5)
    shared.await_roles(pooler, "primary")
    relay.target = shared.replica.host, shared.replica.port  # for new connections only
    assert not pooler.serves()
    shared.await_roles(pooler, "replica")


def test_a_host_that_has_no_slot_for_the_monitor_keeps_its_role(shared, watch, cleanup):
    pooler = watch(shared)
    client = pooler.connect()
    client.begin()
    admin = shared.primary.admin
    admin.query(f"ALTER ROLE {MONITOR} CONNECTION LIMIT 0")
    cleanup.callback(admin.query, f"ALTER ROLE {MONITOR} CONNECTION LIMIT -1")
    admin.query(*(f"SELECT pg_terminate_backend({pid})" for pid in shared.primary.monitors()))
    await_error(pooler, shared.primary, "too many connections")
    attempts = len(shared.primary.relay.links)
    wait_until(lambda: len(shared.primary.relay.links) > attempts + 2)
    assert shared.primary.row_in(pooler)["role"] == "primary"
    assert client.works()
    assert pooler.log.count(f"host {shared.primary.address} refuses the monitor") == 1


def test_a_connection_that_leads_nowhere_is_replaced(shared, watch):
    pooler = watch(shared, monitor_timeout=4)
    shared.await_roles(pooler, "primary", "replica")
    relay = shared.primary.relay
    stuck, before = list(relay.links), set(shared.primary.monitors())
    relay.to_client.rewrite = lambda link, item: b"" if link in stuck else item
    wait_until(lambda: (now := set(shared.primary.monitors())) and not now & before)
    assert "was primary" not in pooler.log


def test_a_primary_that_is_shutting_down_is_down(new_cluster, watch):
    cluster = new_cluster(replicas=0)
    pooler = watch(cluster, monitor_interval=600, monitor_timeout=6000)
    cluster.await_roles(pooler, "primary")
    cluster.primary.stop()
    cluster.await_roles(pooler, "down")
    cluster.primary.start()
    cluster.await_roles(pooler, "primary")

    # In a smart shutdown only new connections can tell.
    cluster.primary.process.send_signal(signal.SIGTERM)
    wait_until(lambda: not cluster.database.serves())
    pooler.open().send(wire.startup({"user": USER, "database": pooler.dbname}))
    pooler.await_log("is now down (was primary): the database system is shutting down")
    wait_for_value(cluster.primary.monitors, [])


# More than one primary

def test_the_higher_timeline_wins_and_a_tie_has_no_winner(new_cluster, watch):
    cluster = new_cluster(replicas=2)
    old, first, second = cluster.nodes
    pooler = watch(cluster)
    client = pooler.connect()
    cluster.await_roles(pooler, "primary", "replica", "replica")
    first.promote()
    cluster.await_roles(pooler, "refused", "primary", "replica")
    assert client.value(PORT) == str(first.port)
    assert "has been promoted, and takes writes on timeline 2" in pooler.log
    assert "it acts as a primary on timeline 1, and the cluster is on timeline 2" in pooler.log

    first.stop()
    cluster.await_roles(pooler, "refused", "down", "replica")
    first.start()
    second.promote()
    cluster.await_roles(pooler, "refused", "refused", "refused")
    await_error(pooler, first, "another host also acts as a primary on timeline 2")

    # Both promotions turn out to have been mistakes.
    first.rejoin(old, rebuild=True)
    second.rejoin(old, rebuild=True)
    cluster.await_roles(pooler, "primary", "replica", "replica")
    assert client.value(PORT) == str(old.port)


def test_a_standby_gets_reads_only_on_the_primarys_timeline(new_cluster, watch):
    cluster = new_cluster(replicas=2)
    old, new, standby = cluster.nodes
    pooler = watch(cluster, read_routing="replicas", read_consistency="eventual")
    bare = watch(cluster, entry={"monitor_user": BARE_MONITOR})
    client = pooler.connect()
    await_offload(client)
    standby.pause_replay()
    new.promote()
    await_error(pooler, standby, "it shows timeline 1, and the primary is on 2")
    await_error(bare, standby, "grant pg_monitor to monitor_user")
    assert client.value(PORT) == str(new.port)

    # It gets further than the new primary, along the other branch.
    standby.resume_replay()
    cluster.on(old).query("CREATE TABLE lost AS SELECT generate_series(1, 1000)")
    standby.catch_up_with(old)
    await_cell(pooler, standby, "position", standby.admin.value("SELECT pg_last_wal_replay_lsn()"))
    assert client.value(PORT) == str(new.port)

    standby.rejoin(new, rebuild=True)
    wait_for_value(lambda: client.value(PORT), str(standby.port))


def test_a_host_of_another_system_is_refused(shared, watch, cleanup, installation):
    stranger = Node(cleanup, Installation(cleanup, installation.programs), "stranger")
    stranger.admin.query(f"CREATE ROLE {MONITOR} LOGIN")
    pooler = watch(shared, stranger, *shared.nodes)
    shared.await_roles(pooler, "refused", "primary", "replica")
    await_error(pooler, stranger, "its system identifier is")


# Logging in

def test_a_changed_password_follows_a_reload(shared, watch):
    pooler = watch(shared, entry={"monitor_user": "by_scram", "monitor_password": "not-the-password"})
    await_error(pooler, shared.primary, "password authentication failed")
    shared.await_roles(pooler, "unknown", "unknown")
    pooler.reload(entry={"monitor_password": password_of("by_scram")})
    shared.await_roles(pooler, "primary", "replica")

    working = shared.primary.monitors("by_scram")
    pooler.reload(entry={"monitor_password": "not-the-password"})
    wait_for_value(lambda: pooler.log.count(f"{shared.primary.address} refuses the monitor"), 2)
    assert shared.primary.monitors("by_scram") == working
    assert pooler.connect().works()
    assert "not-the-password" not in pooler.log and password_of("by_scram") not in pooler.log


def test_the_monitor_follows_the_server_tls_settings(new_cluster, watch, cleanup):
    ca, other_ca = Authority(cleanup), Authority(cleanup, "other root")
    cluster = new_cluster(replicas=0, **ca.issue("db", LOOPBACK).for_postgres(), ssl_ca_file=ca.ca_file,
                          listen_addresses=f"{LOOPBACK},127.0.0.2")
    node, identity = cluster.primary, ca.issue(MONITOR)
    identity.key_file.chmod(0o644)  # which libpq would not take
    pooler = watch(cluster, server_tls_sslmode="verify-full", server_tls_ca_file=other_ca.ca_file)
    await_error(pooler, node, "certificate verify failed")

    def await_tls(column, expected, **settings):
        pooler.reload(**settings)
        sql = f"SELECT {column} FROM pg_stat_ssl NATURAL JOIN pg_stat_activity WHERE usename = '{MONITOR}'"
        wait_for_value(lambda: node.admin.query(sql).column, [expected])

    await_tls("cipher", "TLS_CHACHA20_POLY1305_SHA256", server_tls_ca_file=ca.ca_file,
              server_tls13_ciphers="TLS_CHACHA20_POLY1305_SHA256")
    await_tls("version", "TLSv1.2", server_tls_protocols="tlsv1.2")
    await_tls(f"client_dn LIKE '%={MONITOR}'", "t", **identity.for_servers())
    pooler.reload(entry={"cluster": f"127.0.0.2:{node.port}"})
    await_error(pooler, node, "certificate verify failed")
    await_tls("ssl", "t", server_tls_sslmode="verify-ca")
    await_tls("ssl", "f", server_tls_sslmode="disable")

    node.use_rules("local all all trust", "hostssl all all all reject", "host all all all trust")
    pooler.reload(server_tls_sslmode="prefer")
    await_error(pooler, node, "pg_hba.conf rejects connection")  # and it is not tried again in the clear


def test_the_monitor_keeps_its_password_from_a_host_without_channel_binding(shared, watch):
    pooler = watch(shared, server_channel_binding="require",
                   entry={"monitor_user": "by_plain", "monitor_password": password_of("by_plain")})
    await_error(pooler, shared.primary, "channel binding")
    shared.await_roles(pooler, "unknown", "unknown")


def test_the_monitor_ignores_libpqs_environment(shared, new_pooler):
    pooler = new_pooler(database=shared.database, entry=shared.entry(), **BRISK)
    shared.await_roles(pooler.start(PGSERVICE="absent"), "primary", "replica")


# Draining

def test_a_drained_replica_finishes_its_work_and_gets_no_more(shared, watch):
    pooler = watch(shared, read_routing="replicas", read_consistency="eventual", default_pool_size=2)
    reader, client = pooler.clients(2)
    await_offload(reader)
    reader.query("BEGIN READ ONLY")
    assert reader.value(ON_STANDBY) == "t"
    pooler.admin(f"DRAIN {shared.replica.address}")
    assert client.value(ON_STANDBY) == "f"
    assert reader.value(ON_STANDBY) == "t"
    reader.query("COMMIT")
    await_cell(pooler, shared.replica, "connections", "0")

    pooler.reload(entry=shared.entry(shared.replica, shared.primary))
    shared.await_roles(pooler, "replica", "primary")
    assert [row["drained"] for row in pooler.show("HOSTS")] == ["1", "0"]
    assert client.value(ON_STANDBY) == "f"
    pooler.admin(f"restore '{shared.replica.address}';")
    await_offload(client)


def test_work_waits_while_the_primary_is_drained(shared, watch):
    pooler = watch(shared)
    client = pooler.connect()
    pooler.admin(f"DRAIN {LOOPBACK}")
    assert [row["drained"] for row in pooler.show("HOSTS")] == ["1", "1"]
    pooler.enqueue(client, wire.query(PORT))
    pooler.admin(f"RESTORE {shared.primary.address}")
    assert client.read_until().column == [str(shared.primary.port)]


def test_a_drain_can_be_lifted_while_its_host_is_not_listed(shared, watch):
    pooler = watch(shared)
    pooler.admin(f"DRAIN {shared.replica.address}")
    pooler.reload(entry=shared.entry(shared.primary))
    pooler.admin(f"RESTORE {shared.replica.address}")
    pooler.reload(entry=shared.entry())
    assert shared.replica.row_in(pooler)["drained"] == "0"


def test_drains_that_are_refused(shared, watch):
    pooler = watch(shared)
    with pooler.console() as console:
        for command, message in [("DRAIN", "a host is required"), ("DRAIN elsewhere:1", "no such host"),
                                 (f"RESTORE {LOOPBACK}:1", "no such host"), ("DRAIN a b", "invalid command"),
                                 ("DRAIN " + "x" * 5000, "bad arguments")]:
            assert message in console.attempt(command).error.message
    with pooler.console(WATCHER) as console:
        assert console.attempt(f"DRAIN {LOOPBACK}").error
        assert [row["drained"] for row in console.query("SHOW HOSTS").records] == ["0", "0"]


def test_a_takeover_keeps_drains_and_server_connections(shared, watch, cleanup):
    old = watch(shared)
    client = old.connect()
    backend = client.backend_pid()
    old.admin(f"DRAIN {shared.replica.address}")
    new = upgrade(cleanup, old)
    assert [row["drained"] for row in new.show("HOSTS")] == ["0", "1"]
    assert client.backend_pid() == backend
