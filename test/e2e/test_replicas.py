"""Reads go to replicas, everything else to the primary, and a client cannot tell."""

import signal
from collections import Counter
from contextlib import ExitStack

import pytest

from harness import wire
from harness.cluster import Cluster
from harness.crowd import BEHIND
from harness.endpoint import SUPERUSER
from harness.logins import SCRAM
from harness.postgres import Database
from harness.routing import NODE, PRIMARY, WHERE, begin_on_replica, offload, offloaded, sleep_on
from harness.system import LOOPBACK
from harness.waiting import in_parallel, repeating, wait_until
from harness.wire import SYNC, ask, statement

SCHEMA = """
    CREATE TABLE memo (n int); INSERT INTO memo VALUES (1);
    CREATE SEQUENCE ticket;
    CREATE UNLOGGED TABLE scratchpad AS SELECT 7 AS n;
    CREATE VIEW over_scratchpad AS SELECT n FROM scratchpad;
    CREATE FUNCTION bump() RETURNS int LANGUAGE sql AS 'INSERT INTO memo VALUES (5) RETURNING n';
    CREATE FUNCTION computed(query text) RETURNS int LANGUAGE plpgsql
        AS 'DECLARE n int; BEGIN EXECUTE query INTO n; RETURN n; END';
    CREATE SCHEMA north; CREATE TABLE north.ledger AS SELECT 'north'::text AS tag;
    CREATE SCHEMA south; CREATE TABLE south.ledger AS SELECT 'south'::text AS tag
"""


@pytest.fixture(scope="module")
def cluster(installation):
    with ExitStack() as owner:
        yield Cluster(owner, installation, replicas=2, max_standby_streaming_delay=0)


@pytest.fixture
def shop(cluster):
    return cluster.renew(SCHEMA)


@pytest.fixture
def start_router(start_pooler, cluster, shop):
    """By default with the first replica alone. `keys` go in the entry."""
    def start(*members, settings=None, **keys):
        entry = cluster.entry(*members or cluster.nodes[:2], **{"read_routing": "replicas", **keys})
        return start_pooler(database=shop, entry=entry, **{"default_pool_size": 2, **(settings or {})})

    return start


@pytest.fixture
def router(start_router):
    return start_router()


@pytest.fixture
def client(router):
    made = router.connect()
    offload(made)
    return made


@pytest.fixture
def on_replica(cluster, shop):
    return Database(cluster.replica, shop.dbname)


def send_to_sleep(client, on_replica, extended=False):
    """Leaves the client waiting for a read that sleeps on the replica, and returns that backend's pid."""
    def attempt():
        client.send(ask(sleep_on("node1"), extended))
        wait_until(lambda: client.has_input() or on_replica.backends("wait_event = 'PgSleep'"))
        if client.has_input():
            assert client.read_until().value == PRIMARY
        return on_replica.backends("wait_event = 'PgSleep'")

    return wait_until(attempt, "a read to sleep on the replica")[0]


# What goes where

def test_without_read_routing_everything_goes_to_the_primary(start_router, cluster, on_replica):
    client = start_router(cluster.replica, cluster.primary, read_routing=None).connect()
    assert {client.value(WHERE) for _ in range(200)} == {PRIMARY}
    assert client.query("BEGIN READ ONLY", WHERE).value == PRIMARY
    assert on_replica.backends() == []


def test_a_read_goes_to_a_replica(client, extended):
    request = ask(f"SELECT {NODE}, n FROM memo", extended)
    assert offloaded(lambda: client.exchange(request)).rows == [("node1", "1")]


@pytest.mark.parametrize("sql, check, expected", [
    ("WITH w AS (UPDATE memo SET n = n + 1 RETURNING n) SELECT * FROM w", "SELECT sum(n) FROM memo", "31"),
    ("SELECT * FROM memo FOR NO KEY UPDATE SKIP LOCKED", "SELECT xmax <> '0' FROM memo", "t"),
    ("SELECT nextval('ticket')", "SELECT last_value FROM ticket", "30"),
    ("SELECT bump()", "SELECT count(*) FROM memo", "31"),
    ("SELECT computed('INSERT INTO memo VALUES (2) RETURNING n')", "SELECT count(*) FROM memo", "31"),
    ("SELECT 1 INTO spare{turn}", "SELECT count(*) FROM pg_tables WHERE tablename ~ '^spare'", "30"),
    ("SELECT 1; DELETE FROM memo", "SELECT count(*) FROM memo", "0"),
    ("SELECT 1; UPDATE memo SET n = n + 1", "SELECT n FROM memo", "31"),
])
def test_a_write_that_looks_like_a_read_takes_effect_once(client, shop, on_replica, sql, check, expected):
    logged = on_replica.server.log_path.read_text()
    for turn in range(30):
        client.query(sql.format(turn=turn))
    assert shop.value(check) == expected
    assert "read-only transaction" not in on_replica.server.log_path.read_text().removeprefix(logged)


def test_a_plain_transaction_stays_on_the_primary(client, shop):
    assert client.query("BEGIN", WHERE).value == PRIMARY
    client.query("INSERT INTO memo VALUES (2)", "COMMIT")
    assert shop.value("SELECT count(*) FROM memo") == "2"


@pytest.mark.parametrize("source", ["scratchpad", "over_scratchpad"])
def test_an_unlogged_table_is_read_on_the_primary(client, source):
    assert {client.query(f"SELECT {NODE}, n FROM {source}").rows[0] for _ in range(100)} == {(PRIMARY, "7")}


def test_a_sequence_is_read_on_the_primary(client):
    client.query("SELECT nextval('ticket')")
    assert {client.value("SELECT last_value FROM ticket") for _ in range(200)} == {"1"}


def test_a_temporary_table_keeps_its_client_on_the_primary(client):
    client.query("CREATE TEMP TABLE memo AS SELECT 9 AS n")
    assert {client.value("SELECT n FROM memo") for _ in range(100)} == {"9"}
    client.query("DROP TABLE memo")
    assert offload(client, f"SELECT {NODE}, n FROM memo") == ("node1", "1")


def test_a_hint_keeps_a_read_on_the_primary(client):
    assert {client.value(f"/* pgcarpool: primary */ {WHERE}") for _ in range(100)} == {PRIMARY}


def test_a_session_stays_on_the_primary(start_router):
    client = start_router(pool_mode="session").connect()
    assert {client.value(WHERE) for _ in range(100)} == {PRIMARY}


def test_replicas_share_the_reads_by_weight(start_router, cluster):
    router = start_router(cluster.primary, f"{cluster.replicas[0].address}*0", cluster.replicas[1])
    client = router.connect()
    offload(client)
    assert "node1" not in {client.value(WHERE) for _ in range(100)}


def test_a_read_avoids_a_busy_replica(start_router, cluster, on_replica):
    router = start_router(*cluster.nodes, settings={"default_pool_size": 20})
    busy = router.clients(8)
    for client in busy:
        offload(client)
    seen = Counter()
    with repeating(*(lambda client=client: seen.update([client.value(f"{WHERE} FROM pg_sleep(0.01)")])
                     for client in busy)):
        wait_until(lambda: min(seen["node1"], seen["node2"]) >= 20, "both replicas to be used")


def test_a_drained_replica_gets_no_reads(router, client, cluster, on_replica):
    router.admin(f"DRAIN '{cluster.replica.address}'")
    assert {client.value(WHERE) for _ in range(50)} == {PRIMARY}
    on_replica.await_backends(0)
    router.admin(f"RESTORE '{cluster.replica.address}'")
    assert offload(client) == ("node1",)


def test_each_host_has_a_row_among_the_pools(router, client, cluster, shop):
    router.await_pool(f"{shop.dbname}@{cluster.replica.address}", cl_active=0, sv_idle=1)
    router.await_pool(cl_active=1)
    before = int(router.row("STATS", database=shop.dbname)["total_query_count"])
    for _ in range(10):
        client.query(WHERE)
    assert int(router.row("STATS", database=shop.dbname)["total_query_count"]) == before + 10


# State

def test_settings_follow_a_client_across_hosts(router, client):
    other = router.connect(options="-c search_path=south")
    client.query("SET search_path = north")
    for _ in range(5):
        assert offload(client, f"SELECT {NODE}, tag FROM ledger") == ("node1", "north")
        assert offload(other, f"SELECT {NODE}, tag FROM ledger") == ("node1", "south")
    client.query("SET ROLE auditor")
    assert offload(client, f"SELECT {NODE}, current_user") == ("node1", "auditor")
    assert offload(other, f"SELECT {NODE}, current_user") == ("node1", "rider")


def test_a_setting_made_on_a_replica_follows_to_the_primary(router, client):
    begin_on_replica(client)
    client.query("SET work_mem = '9MB'", "COMMIT")
    assert client.query("BEGIN", "SHOW work_mem").value == "9MB"
    assert offload(router.connect(), f"SELECT {NODE}, current_setting('work_mem')") == ("node1", "4MB")


def test_a_prepared_statement_follows_across_hosts(client):
    client.prepare("look", f"SELECT {NODE}, n + $1 FROM memo")
    assert offloaded(lambda: client.run("look", 1)).rows == [("node1", "2")]
    client.query("BEGIN")
    assert client.run("look", 2).rows == [(PRIMARY, "3")]


def test_a_client_is_never_told_of_a_standby(router, client):
    begin_on_replica(client)
    client.query("COMMIT")
    for told in [client, router.connect()]:
        assert told.parameters["in_hot_standby"] == told.parameters["default_transaction_read_only"] == "off"
    assert client.value("SHOW in_hot_standby") == "off"
    assert client.value("SELECT pg_is_in_recovery()") == "f"


def test_a_listener_hears_while_it_reads_from_a_replica(router, client):
    client.query("LISTEN bell")
    offload(client)
    router.connect().query("NOTIFY bell, 'one'")
    assert client.await_notifications(1) == [("bell", "one")]


def test_reads_share_a_connection_to_a_replica(start_router, cluster, shop):
    router = start_router(settings={"default_pool_size": 1})
    branch = f"{shop.dbname}@{cluster.replica.address}"

    def read(client, number):
        assert client.value(f"SELECT n + {number} FROM memo") == str(number + 1)

    def rode():
        rows = router.show("SHARING", database=branch, outcome=BEHIND[0], reason=BEHIND[1])
        return any(int(row["requests"]) > 0 for row in rows)

    with repeating(*(lambda pair=pair: read(pair[1], pair[0]) for pair in enumerate(router.clients(24)))):
        wait_until(rode, "reads to share a connection")


def test_a_pipeline_mixes_hosts_in_order(client, shop):
    count = statement(f"SELECT {NODE}, count(*) FROM memo") + SYNC
    insert = statement("INSERT INTO memo VALUES (2)") + SYNC
    offloaded(lambda: client.exchange(count))
    for total in range(1, 20, 2):
        reply = client.exchange(count, insert, count, insert, count, count=5).check()
        assert [int(row[1]) for row in reply.rows] == [total, total + 1, total + 2]


def test_a_large_result_comes_whole_from_a_replica(client, extended):
    sql = f"SELECT {NODE}, repeat('x', 1000) FROM generate_series(1, 2000)"
    assert len(offloaded(lambda: client.exchange(ask(sql, extended))).rows) == 2000


def test_an_error_on_a_replica_is_the_clients(client, extended):
    offload(client, f"SELECT {NODE}, 1 / (n - 0) FROM memo")
    reply = client.exchange(ask(f"SELECT {NODE}, 1 / (n - 1) FROM memo", extended))
    assert (reply.error.sqlstate, reply.statuses) == ("22012", "I")


def test_a_read_on_a_replica_can_be_canceled(client, on_replica):
    send_to_sleep(client, on_replica)
    client.cancel()
    assert client.read_until().error.sqlstate == "57014"
    assert client.works()


# Read-only transactions

@pytest.mark.parametrize("begin, level", [
    ("BEGIN READ ONLY", "read committed"),
    ("start transaction isolation level repeatable read, read only", "repeatable read"),
    ("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY NOT DEFERRABLE", "read committed"),
])
def test_a_read_only_transaction_goes_to_a_replica(client, begin, level):
    assert begin_on_replica(client, begin) == "node1"
    assert client.value("SELECT pg_is_in_recovery()") == "t"
    assert client.value("SHOW transaction_isolation") == level
    assert client.query("COMMIT").statuses == "I"


def test_a_prepared_begin_goes_to_a_replica(client):
    client.prepare("begin", "BEGIN READ ONLY")

    def transaction():
        reply = client.exchange(wire.bind("begin"), wire.execute(), statement(WHERE), SYNC)
        assert reply.statuses == "T"
        client.query("COMMIT")
        return reply

    assert offloaded(transaction).rows == [("node1",)]


def test_a_read_only_session_has_its_transactions_on_a_replica(client, shop):
    client.query("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY")
    begin_on_replica(client, "BEGIN")
    client.query("COMMIT", "BEGIN", "SET TRANSACTION READ WRITE", "INSERT INTO memo VALUES (2)", "COMMIT")
    assert shop.value("SELECT count(*) FROM memo") == "2"


@pytest.mark.parametrize("statements", [
    ["BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY"],
    ["SET default_transaction_isolation = serializable", "BEGIN READ ONLY"],
    ["BEGIN READ ONLY", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"],
])
def test_a_serializable_transaction_goes_to_the_primary(client, statements):
    for _ in range(10):
        client.query(*statements)
        assert client.query(f"SELECT {NODE}, current_setting('transaction_isolation')").rows == [
            (PRIMARY, "serializable")]
        client.query("COMMIT")


def test_a_serializable_database_stays_on_the_primary(start_router, shop, cluster, cleanup):
    shop.query(f"ALTER DATABASE {shop.dbname} SET default_transaction_isolation = serializable")
    cleanup.callback(shop.query, f"ALTER DATABASE {shop.dbname} RESET ALL")
    cluster.catch_up()
    client = start_router().connect()
    assert {client.value(WHERE) for _ in range(200)} == {PRIMARY}
    assert client.query("BEGIN READ ONLY", WHERE).value == PRIMARY


def test_a_write_in_a_read_only_transaction_fails_as_on_the_primary(client):
    begin_on_replica(client)
    reply = client.attempt("INSERT INTO memo VALUES (2)")
    assert (reply.error.sqlstate, reply.statuses) == ("25006", "E")
    assert client.query("COMMIT").tags == ["ROLLBACK"]


@pytest.mark.parametrize("sql", ["SELECT n FROM scratchpad", "SELECT computed('SELECT n FROM scratchpad')",
                                 "SELECT 7 FROM pg_advisory_xact_lock(1)",
                                 "SELECT 7 WHERE pg_current_wal_lsn() IS NOT NULL"])
def test_a_read_committed_transaction_moves_to_the_primary_when_it_must(client, sql, extended):
    begin_on_replica(client)
    reply = client.exchange(ask(sql, extended))
    assert (reply.value, reply.statuses) == ("7", "T")
    assert client.value(WHERE) == PRIMARY
    assert client.value("SHOW transaction_read_only") == "on"
    assert client.query("COMMIT").tags == ["COMMIT"]


def test_a_transaction_with_a_snapshot_never_moves(client, shop):
    begin_on_replica(client, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    shop.query("INSERT INTO memo VALUES (2)")
    assert client.value("SELECT count(*) FROM memo") == "1"
    reply = client.attempt("SELECT pg_advisory_xact_lock(1)")
    assert (reply.error.sqlstate, reply.statuses) == ("0A000", "E")


def test_a_held_cursor_is_never_left_behind_on_a_replica(client):
    begin_on_replica(client, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    client.send(*map(wire.query, ["DECLARE walk CURSOR WITH HOLD FOR SELECT 1", "COMMIT"]))
    reply = client.read_until("EZ", count=2)
    assert reply.sqlstates == ["0A000"]
    assert "pgcarpool: primary" in reply.error.fields["H"]


def test_a_read_only_transaction_sees_what_is_committed_meanwhile(router, client):
    writer = router.connect()
    for count in range(2, 30):
        begin_on_replica(client)
        writer.query("INSERT INTO memo VALUES (2)")
        assert client.value("SELECT count(*) FROM memo") == str(count)
        client.query("COMMIT")


def test_a_transaction_that_cannot_move_waits_for_its_replica(router, client, cluster):
    begin_on_replica(client)
    client.query("SAVEPOINT p")
    cluster.replica.pause_replay()
    try:
        router.connect().query("INSERT INTO memo VALUES (2)")
        client.send(ask(f"SELECT {NODE}, count(*) FROM memo", False))
        assert not client.has_input(within=0.05)
    finally:
        cluster.replica.resume_replay()
    assert client.read_until().rows == [("node1", "2")]


def test_a_transaction_that_moves_waits_its_turn_however_old_it_is(router, client):
    router.reload(default_pool_size=1, query_wait_timeout=2)
    holder = router.connect()
    begin_on_replica(client)
    client.query("SELECT pg_sleep(2.1)")
    holder.begin()
    client.send(wire.query("SELECT n FROM scratchpad"))
    assert not client.has_input(within=0.25)
    holder.query("COMMIT")
    assert client.read_until().value == "7"


def test_cursors_and_savepoints_work_on_a_replica(client):
    begin_on_replica(client)
    client.query("DECLARE walk CURSOR FOR SELECT generate_series(1, 4)", "SAVEPOINT p")
    assert client.sqlstate("SELECT 1/0") == "22012"
    assert client.query("ROLLBACK TO p", "FETCH 2 FROM walk").column == ["1", "2"]
    assert client.query("COMMIT").tags == ["COMMIT"]


def test_a_transaction_on_a_replica_outlives_its_cluster(router, client, cluster):
    begin_on_replica(client, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    router.reload(entry={"cluster": None, "read_routing": None, "monitor_user": None,
                         "host": LOOPBACK, "port": cluster.primary.port})
    assert client.value(WHERE) == "node1"
    client.query("COMMIT")
    assert client.value(WHERE) == PRIMARY


# Second attempts

def test_a_read_that_recovery_cancels_is_run_on_the_primary(client, shop, on_replica, extended):
    sql = f"SELECT {NODE} FROM memo, pg_sleep(CASE {NODE} WHEN 'node1' THEN 600 ELSE 0 END)"

    def conflict():
        client.send(ask(sql, extended))
        wait_until(lambda: client.has_input() or on_replica.backends("wait_event = 'PgSleep'"))
        asleep = not client.has_input()
        shop.query("BEGIN; LOCK memo; SELECT pg_logical_emit_message(true, '', ''); COMMIT")
        assert client.read_until().value == PRIMARY
        return asleep

    wait_until(conflict, "a conflict with recovery")


def test_terminating_a_backend_on_a_replica_ends_its_client(client, on_replica):
    on_replica.terminate(send_to_sleep(client, on_replica))
    assert client.fatal().sqlstate == "57P01"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["shutdown", "crash"])
def test_reads_outlive_a_replica(router, client, cluster, on_replica, how, extended):
    in_transaction, with_snapshot = router.clients(2)
    begin_on_replica(in_transaction)
    router.reload(default_pool_size=3)
    begin_on_replica(with_snapshot, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    send_to_sleep(client, on_replica, extended)
    cluster.replica.stop(how)
    try:
        assert client.read_until().value == PRIMARY
        assert with_snapshot.fatal().sqlstate[:2] in ("57", "08")
        assert in_transaction.query(WHERE).value == PRIMARY
        assert in_transaction.query("COMMIT").tags == ["COMMIT"]
        assert client.query("BEGIN READ ONLY", "SELECT pg_is_in_recovery()").value == "f"
        client.query("COMMIT")
    finally:
        cluster.replica.start()
    assert offload(client) == ("node1",)


def test_a_replica_that_refuses_the_login_is_passed_over(start_router, cluster):
    cluster.replica.use_rules("local all all trust", "host all rider all reject", "host all all all trust")
    try:
        router = start_router()
        client = router.connect()

        def refused():
            assert client.value(WHERE) == PRIMARY
            return "server login failed" in router.log

        wait_until(refused)
        assert in_parallel(lambda other: other.value(WHERE), router.clients(4)) == [PRIMARY] * 4
    finally:
        cluster.replica.use_rules("local all all trust", "host all all all trust")


def test_a_replica_that_refuses_a_clients_own_backend_is_passed_over(router, cluster, cleanup):
    special = router.connect(ignore_system_indexes="on")
    offload(router.connect())
    cluster.replica.use_rules("local all all trust", "host all rider all reject", "host all all all trust")
    cleanup.callback(cluster.replica.use_rules, "local all all trust", "host all all all trust")
    wait_until(lambda: special.value(WHERE) != PRIMARY or "server login failed" in router.log)
    assert special.value(WHERE) == PRIMARY


# Logins

@pytest.mark.parametrize("settings", [
    {"auth_type": SCRAM, "auth_user": SUPERUSER}, {"auth_type": "passthrough"},
], ids=["auth_query", "passthrough"])
def test_a_password_that_was_learnt_serves_on_replicas(start_pooler, cluster, shop, cleanup, settings):
    for node in cluster.nodes[:2]:
        node.use_rules("local all all trust", f"host all by_scram all {SCRAM}", "host all all all trust",
                       "host replication all all trust")
        cleanup.callback(node.use_rules, "local all all trust", "host all all all trust",
                         "host replication all all trust")
    entry = cluster.entry(*cluster.nodes[:2], read_routing="replicas", dbname=None)
    router = start_pooler(database=shop, databases={shop.dbname: None, "*": entry},
                          secrets={"by_scram": None}, **settings)
    router.host = router.directory
    assert not router.serves("by_scram", "wrong")
    assert offload(router.connect("by_scram"), f"{WHERE}, session_user") == ("node1", "by_scram")
