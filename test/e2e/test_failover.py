"""Writes follow the primary."""

import itertools
import signal

import psycopg
import pytest

from harness.certificates import Authority
from harness.cluster import MONITOR, Cluster
from harness.endpoint import USER
from harness.routing import NODE, PRIMARY, WHERE, await_roles, begin_on_replica, offload, sleep_on
from harness.system import LOOPBACK
from harness.waiting import repeating, wait_for_value, wait_until
from harness.wire import ServerError, ask, function_call, message, query


@pytest.fixture
def start_cluster(cleanup, installation):
    def start(**options):
        cluster = Cluster(cleanup, installation, **options)
        cluster.renew("CREATE SCHEMA north; CREATE TABLE north.memo (n int); CREATE TABLE memo (n int)")
        return cluster

    return start


@pytest.fixture
def cluster(start_cluster):
    return start_cluster()


@pytest.fixture
def start_router(start_pooler):
    def start(cluster, settings=None, **keys):
        router = start_pooler(database=cluster.database, entry=cluster.entry(**keys),
                              **{"default_pool_size": 3, **(settings or {})})
        await_roles(router, "primary", *["replica"] * len(cluster.replicas))
        return router

    return start


def admits(endpoint, attributes):
    try:
        psycopg.connect(endpoint.url(), target_session_attrs=attributes).close()
    except psycopg.OperationalError:
        return False
    return True


def test_what_a_login_reports_follows_a_promotion(start_pooler, cluster):
    pooler = start_pooler(database=cluster.on(cluster.replica))
    client = pooler.connect()
    assert client.works() and client.parameters["in_hot_standby"] == "on"
    assert admits(pooler, "standby") and not admits(pooler, "read-write")
    cluster.replica.promote()
    wait_until(lambda: admits(pooler, "read-write"))
    assert not admits(pooler, "standby")
    pooler.connect().query("INSERT INTO memo VALUES (1)")
    assert client.works() and client.parameters["in_hot_standby"] == "off"


def test_what_a_login_reports_follows_a_demotion(start_pooler, cluster):
    pooler = start_pooler(database=cluster.database)
    assert pooler.serves() and admits(pooler, "read-write")
    cluster.primary.stop()
    cluster.replica.promote()
    cluster.primary.rejoin(cluster.replica)
    wait_until(lambda: admits(pooler, "standby"))


def test_a_read_only_default_turns_away_a_client_that_wants_to_write(endpoint, db):
    for value in ["on", "off"]:
        db.query(f"ALTER DATABASE {db.dbname} SET default_transaction_read_only = {value}")
        endpoint.reconnect()
        assert endpoint.serves()
        assert admits(endpoint, "read-only") == (value == "on") != admits(endpoint, "read-write")


def test_a_cluster_is_a_primary_to_its_clients(start_router, cluster):
    router = start_router(cluster, read_routing="replicas")
    offload(router.connect())
    assert admits(router, "read-write") and admits(router, "primary") and not admits(router, "standby")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["shutdown", "crash"])
def test_an_idle_client_keeps_its_state_and_a_cut_transaction_fails(start_router, cluster, how):
    cluster.primary.await_commits_on(cluster.replica)
    router = start_router(cluster)
    idle, cut, listener = router.clients(3)
    idle.query("SET search_path = north")
    idle.prepare("add", "INSERT INTO memo VALUES ($1)")
    listener.query("LISTEN bell")
    cut.query("BEGIN", "INSERT INTO memo VALUES (-1)")

    cluster.primary.stop(how)
    cluster.replica.promote()
    cluster.primary.rejoin(cluster.replica, rebuild=how == signal.SIGQUIT)
    for number in range(20):
        assert idle.run("add", number).check().tags == ["INSERT 0 1"]
    assert cut.fatal().sqlstate[:2] in ("57", "08")
    assert "notifications could be missed" in listener.fatal().message
    promoted = cluster.on(cluster.replica)
    assert promoted.value("SELECT count(*) FROM north.memo") == "20"
    assert promoted.value("SELECT count(*) FROM memo") == "0"
    await_roles(router, "replica", "primary")


def test_new_work_waits_for_a_primary(start_router, cluster):
    router = start_router(cluster)
    client = router.connect()
    cluster.primary.stop()
    await_roles(router, "down", "replica")
    router.enqueue(client, query(f"INSERT INTO memo VALUES (1) RETURNING {NODE}"))
    newcomer = router.connect()
    router.enqueue(newcomer, query(WHERE), position=2)
    cluster.replica.promote()
    assert client.read_until().value == newcomer.read_until().value == "node1"


def test_a_wait_without_a_primary_ends_with_its_cause(start_router, cluster):
    router = start_router(cluster, {"query_wait_timeout": 0.3})
    client = router.connect()
    cluster.primary.stop()
    await_roles(router, "down", "replica")
    client.send(query("INSERT INTO memo VALUES (1)"))
    assert "no primary" in client.read_until("E").error.fields["D"]


def test_reads_go_on_without_a_primary(start_router, cluster):
    router = start_router(cluster, read_routing="replicas", max_replica_lag=0)
    client = router.connect()
    offload(client)
    cluster.primary.stop()
    await_roles(router, "down", "replica")
    assert {client.value(WHERE) for _ in range(20)} == {"node1"}
    assert {client.value(f"{WHERE} AS never_proven_{number}") for number in range(3)} == {"node1"}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["shutdown", "crash"])
def test_a_read_in_flight_is_sent_again_and_a_write_is_not(start_router, cluster, how, extended):
    router = start_router(cluster)
    reader, writer = router.clients(2)
    reader.send(ask(sleep_on(PRIMARY), extended))
    writer.send(ask(f"INSERT INTO memo SELECT 1 FROM ({sleep_on(PRIMARY)}) s", extended))
    cluster.database.await_backends(2, "wait_event = 'PgSleep'")
    cluster.primary.stop(how)
    cluster.replica.promote()
    reply = reader.read_until()
    assert (reply.value, reply.statuses, reply.notices) == ("node1", "I", [])
    assert reader.parameters["default_transaction_read_only"] == "off"
    reader.query("INSERT INTO memo VALUES (2)")
    assert writer.fatal().sqlstate[:2] in ("57", "08")
    assert cluster.on(cluster.replica).query("SELECT n FROM memo").column == ["2"]


def test_a_function_call_in_flight_is_not_sent_again(start_router, cluster):
    cluster.renew(f"CREATE FUNCTION nap() RETURNS text LANGUAGE sql AS $${sleep_on(PRIMARY)}$$")
    client = start_router(cluster).connect()
    client.send(function_call(int(cluster.database.value("SELECT 'nap'::regproc::oid"))))
    cluster.database.await_sleeper()
    cluster.primary.stop(signal.SIGINT)
    cluster.replica.promote()
    assert client.read_until("EZ").sqlstates in (["57P01"], ["08006"])


def test_a_begin_that_is_lost_with_its_replica_goes_to_the_primary(start_router, start_cluster):
    cluster = start_cluster(relayed=True)
    router = start_router(cluster, read_routing="replicas", read_consistency="eventual")
    client = router.connect()
    offload(client)
    cluster.replica.black_hole()
    client.query("BEGIN READ ONLY")
    await_roles(router, "primary", "down")
    reply = client.query(WHERE)
    assert (reply.value, reply.statuses) == (PRIMARY, "T")


def test_a_read_outlives_its_connection_to_a_replica(start_router, start_cluster):
    cluster = start_cluster(relayed=True)
    client = start_router(cluster, read_routing="replicas").connect()
    begin_on_replica(client)
    request = query(f"{WHERE} -- cut")
    cluster.replica.relay.to_server.rewrite = (
        lambda link, item: link.cut() or b"" if bytes(item) == bytes(request) else bytes(item))
    assert client.exchange(request).value == PRIMARY


def test_each_host_is_reached_over_verified_tls(start_router, start_cluster, cleanup):
    ca = Authority(cleanup)
    cluster = start_cluster(**ca.issue("db", LOOPBACK).for_postgres())
    tls = {"server_tls_sslmode": "verify-full", "server_tls_ca_file": ca.ca_file}
    client = start_router(cluster, tls, read_routing="replicas").connect()
    encrypted = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    assert client.value(encrypted) == "t"
    offload(client)
    sql = f"SELECT bool_and(ssl) FROM pg_stat_ssl NATURAL JOIN pg_stat_activity WHERE usename = '{USER}'"
    assert cluster.replica.admin.value(sql) == "t"


def test_a_transaction_goes_on_when_its_replica_is_promoted(start_router, cluster):
    router = start_router(cluster, read_routing="replicas")
    reader, writer = router.clients(2)
    begin_on_replica(reader)
    reader.query("SAVEPOINT p")
    cluster.primary.stop(signal.SIGINT)
    cluster.replica.promote()
    await_roles(router, "down", "primary")
    writer.query("INSERT INTO memo VALUES (1)")
    assert reader.query("SELECT n FROM memo").column == ["1"]


def test_a_write_that_a_rule_sends_to_a_promoted_replica_is_read_by_all(start_router, start_cluster):
    cluster = start_cluster(replicas=2)
    heir, other = cluster.replicas
    # Or it could get further than the heir before that is promoted.
    other.follow(heir)
    wait_for_value(lambda: heir.admin.value("SELECT count(*) FROM pg_stat_replication"), "1")
    heir.catch_up_with(cluster.primary)
    rules = {"off": {"hint": "off", "route": heir.address, "read_consistency": "eventual"}}
    router = start_router(cluster, {"rules": rules, "monitor_interval": 0.05}, read_routing="replicas")
    writer, reader = router.clients(2)
    read = f"SELECT {NODE}, count(*) FROM memo"
    offload(reader, read)
    offload(writer, "/* pgcarpool: off */ " + read)
    router.reload(monitor_interval=600, monitor_timeout=1200, max_replica_lag=0)
    heir.promote()
    keeper = cluster.on(heir).connect()
    keeper.query("BEGIN", "LOCK memo IN SHARE MODE")
    writer.send(query("/* pgcarpool: off */ INSERT INTO memo VALUES (1)"))
    wait_until(lambda: cluster.on(heir).backends("wait_event_type = 'Lock'") or writer.has_input())
    cluster.primary.stop(signal.SIGQUIT)
    other.catch_up_with(heir)
    router.reload(monitor_interval=0.05)
    await_roles(router, "down", "primary", "replica")
    offload(reader, read, primary=heir.name)
    other.pause_replay()
    keeper.query("COMMIT")
    writer.read_until().check()
    assert reader.query(read).rows == [(heir.name, "1")]


def test_a_cancel_that_came_too_late_spares_the_next_read_of_the_transaction(start_router, start_cluster):
    cluster = start_cluster(relayed=True)
    router = start_router(cluster, {"monitor_timeout": 600}, read_routing="replicas")
    relay = cluster.replica.relay
    writer, reader = router.clients(2)
    begin_on_replica(reader)
    relay.cancels.hold()
    relay.to_client.hold()
    reader.send(query("SELECT 'outrun'"))
    wait_until(lambda: relay.count_sent("outrun"))
    canceller = reader.start_cancel()
    wait_until(lambda: relay.cancel_keys)
    relay.to_client.release()
    assert reader.read_until().value == "outrun"
    relay.cancels.release()
    assert canceller.read_to_end() == []
    cluster.replica.pause_replay()
    writer.query("INSERT INTO memo VALUES (1)")
    assert reader.query("SELECT n FROM memo").column == ["1"]


def test_a_shutdown_right_behind_the_last_reply_costs_the_client_nothing(start_pooler, relay):
    client = start_pooler(entry=relay.entry).connect()
    fatal = bytes(message("E", b"SFATAL\0VFATAL\0C57P01\0Mterminating connection\0\0"))

    def arm():
        relay.to_client.rewrite = lambda link, item: bytes(item) + fatal * ((link, item.kind) == last_reply)

    assert client.works()
    last_reply = relay.links[0], "Z"
    relay.when_sent(bytes(query("SELECT 42")), arm)
    assert client.value("SELECT 42") == "42"
    assert client.works()


def test_timeouts_run_while_a_read_waits_for_word_of_its_host(start_router, start_cluster):
    cluster = start_cluster(replicas=0, relayed=True)
    router = start_router(cluster, {"monitor_timeout": 600, "query_wait_timeout": 0})
    client = router.connect()
    wait_until(lambda: client.query(sleep_on("no node")) and
               router.admin(f"EXPLAIN {router.dbname} {sleep_on(PRIMARY)}").records[0]["verdict"] == "read")
    client.send(query(sleep_on(PRIMARY)))
    cluster.database.await_sleeper()
    cluster.primary.black_hole()
    for link in cluster.primary.relay.links:
        if MONITOR.encode() not in link.sent[0].body:
            link.cut()
    router.reload(query_wait_timeout=0.1)
    error = client.fatal()
    assert (error.sqlstate, error.message) == ("08006", "query_wait_timeout")


def test_terminating_a_backend_on_the_primary_ends_its_client(start_router, cluster):
    client = start_router(cluster).connect()
    client.send(query(sleep_on(PRIMARY)))
    cluster.database.terminate(cluster.database.await_sleeper())
    assert client.fatal().sqlstate == "57P01"


def test_the_higher_timeline_wins_while_the_old_primary_runs(start_router, cluster):
    router = start_router(cluster)
    client, stranded = router.clients(2)
    stranded.query("BEGIN", "INSERT INTO memo VALUES (-1)")
    cluster.replica.promote()
    await_roles(router, "refused", "primary")
    assert client.value(f"INSERT INTO memo VALUES (1) RETURNING {NODE}") == "node1"
    stranded.send(query("COMMIT"))
    assert stranded.fatal().sqlstate == "08006"
    assert cluster.database.value("SELECT count(*) FROM memo") == "0"


def test_writes_wait_while_two_primaries_cannot_be_told_apart(start_router, start_cluster):
    cluster = start_cluster(replicas=2)
    router = start_router(cluster)
    client = router.connect()
    cluster.primary.stop()
    first, second = cluster.replicas
    first.promote()
    second.promote()
    await_roles(router, "down", "refused", "refused")
    router.enqueue(client, query(f"INSERT INTO memo VALUES (1) RETURNING {NODE}"))
    first.stop()
    assert client.read_until().value == "node2"


def test_a_primary_that_falls_silent_is_left(start_router, start_cluster):
    cluster = start_cluster(relayed=True)
    router = start_router(cluster, monitor_timeout=1)
    reader, writer = router.clients(2)
    writer.query("BEGIN", "INSERT INTO memo VALUES (-1)")
    assert reader.value(WHERE) == PRIMARY
    cluster.primary.black_hole()
    reader.send(query(WHERE))
    writer.send(query("COMMIT"))
    assert writer.fatal().sqlstate == "08006"
    cluster.replica.promote()
    assert reader.read_until().value == "node1"


@pytest.mark.parametrize("routing", ["primary", "replicas"])
def test_switchovers_under_load_fail_no_read_and_lose_no_write(start_router, cluster, routing):
    router = start_router(cluster, read_routing=routing)
    numbers, acknowledged, reads = itertools.count(1), [], []

    def write():
        try:
            with router.connect() as client:
                for number in itertools.islice(numbers, 20):
                    client.query(f"INSERT INTO memo VALUES ({number})")
                    acknowledged.append(number)
        except ServerError as error:
            assert error.severity == "FATAL"

    def read(client, extended):
        number = acknowledged[-1] if acknowledged else 0
        reply = client.exchange(ask(f"SELECT count(*) FROM memo WHERE n = {number}", extended))
        assert reply.value == str(int(number > 0))
        reads.append(number)

    def await_progress():
        goals = len(acknowledged) + 50, len(reads) + 50
        wait_until(lambda: len(acknowledged) > goals[0] and len(reads) > goals[1], "the load to go on")

    old, new = cluster.nodes
    readers = [lambda client=client, extended=n % 2: read(client, extended)
               for n, client in enumerate(router.clients(6))]
    with repeating(write, write, *readers):
        for _ in range(2):
            await_progress()
            old.stop()
            new.promote()
            old.rejoin(new)
            old, new = new, old
        await_progress()
    stored = [int(n) for n in cluster.on(old).query("SELECT n FROM memo").column]
    assert len(stored) == len(set(stored)) and set(acknowledged) <= set(stored)
