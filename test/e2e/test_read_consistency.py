"""No read from a replica misses a write that its level of consistency covers."""

from contextlib import ExitStack

import pytest

from harness.cluster import Cluster
from harness.routing import NODE, PRIMARY, begin_on_replica, offload
from harness.waiting import in_parallel, wait_until
from harness.wire import COPY_DONE, FLUSH, SYNC, bind, copy_data, execute, parse, query, statement

READ = f"SELECT {NODE}, n FROM tally WHERE id = 0"
BUMP = "UPDATE tally SET n = n + 1 WHERE id = 0"


@pytest.fixture(scope="module")
def cluster(installation):
    with ExitStack() as owner:
        yield Cluster(owner, installation, replicas=2, wal_writer_delay="10ms")


@pytest.fixture
def shop(cluster):
    yield cluster.renew(
        "CREATE TABLE tally AS SELECT id, 0 AS n FROM generate_series(0, 9) id",
        f"CREATE FUNCTION bump() RETURNS void LANGUAGE sql AS '{BUMP}'",
        f"CREATE PROCEDURE bump_and_fail() LANGUAGE plpgsql AS 'BEGIN {BUMP}; COMMIT; PERFORM 1/0; END'")
    for replica in cluster.replicas:
        replica.resume_replay()
        replica.delay_replay(0)


@pytest.fixture
def start_router(start_pooler, cluster, shop):
    def start(*members, **keys):
        entry = cluster.entry(*members or cluster.nodes[:2], read_routing="replicas", **keys)
        return start_pooler(database=shop, entry=entry, default_pool_size=4)

    return start


def readers(router, count, **login):
    clients = router.clients(count, **login)
    for client in clients:
        offload(client, READ)
    return clients


def read(client):
    node, count = client.query(READ).rows[0]
    return node, int(count)


def copy_in(client):
    client.query("DELETE FROM tally")
    client.exchange(query("COPY tally FROM STDIN"), copy_data("0\t1\n"), COPY_DONE).check()


WRITES = {
    "update": lambda client: client.query(BUMP),
    "asynchronous": lambda client: client.query("SET synchronous_commit = off", BUMP),
    "transaction": lambda client: client.query("BEGIN", BUMP, "COMMIT"),
    "chained": lambda client: client.query("BEGIN", BUMP, "COMMIT AND CHAIN"),
    "inside a query": lambda client: client.query(f"BEGIN; {BUMP}; COMMIT; BEGIN"),
    "function": lambda client: client.query("SELECT bump()"),
    "block": lambda client: client.query(f"DO 'BEGIN EXECUTE ''{BUMP}''; END'"),
    "failing procedure": lambda client: client.attempt("CALL bump_and_fail()"),
    "prepared": lambda client: client.prepare("b", BUMP) and client.run("b").check(),
    "executed": lambda client: client.query(f"PREPARE b AS {BUMP}", "EXECUTE b"),
    "copy": copy_in,
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_is_seen_by_every_client_while_replay_is_paused(start_router, cluster, write):
    router = start_router()
    writer, reader = readers(router, 2)
    cluster.replica.pause_replay()
    write(writer)
    assert read(reader) == read(router.connect()) == (PRIMARY, 1)
    cluster.replica.resume_replay()
    assert offload(reader, READ) == ("node1", "1")


@pytest.mark.parametrize("keys", [{"pool_mode": "session"}, {}], ids=["session mode", "transaction mode"])
def test_a_write_through_another_entry_for_the_database_counts(start_router, cluster, keys):
    router = start_router()
    router.reload(databases={"plain": keys})
    (reader,) = readers(router, 1)
    cluster.replica.pause_replay()
    router.connect(database="plain").query(BUMP)
    assert read(reader) == (PRIMARY, 1)


def test_a_listener_sees_the_write_that_it_was_told_of(start_router, cluster, shop):
    (listener,) = readers(start_router(), 1)
    listener.query("LISTEN bell")
    offload(listener, READ)
    cluster.replica.pause_replay()
    shop.query(f"{BUMP}; NOTIFY bell")
    listener.await_notifications(1)
    assert read(listener) == (PRIMARY, 1)


def test_a_write_that_a_session_was_told_of_is_seen(start_router, cluster, shop):
    router = start_router()
    router.reload(databases={"plain": {"pool_mode": "session"}})
    listener = router.connect(database="plain")
    listener.query("LISTEN bell")
    (reader,) = readers(router, 1)
    cluster.replica.pause_replay()
    shop.query(f"{BUMP}; NOTIFY bell")
    listener.await_notifications(1)
    assert read(reader) == (PRIMARY, 1)


@pytest.mark.parametrize("before, until, after", [
    ([parse("r", READ), FLUSH], "1", [bind("r"), execute(), SYNC]),
    ([statement(READ), FLUSH], "C", [query(READ)]),
], ids=["prepared before", "without a Sync"])
def test_a_statement_behind_a_flush_sees_later_writes(start_router, cluster, before, until, after):
    writer, reader = readers(start_router(), 2)
    begin_on_replica(reader)
    reader.exchange(*before, until=until).check()
    cluster.replica.pause_replay()
    writer.query(BUMP)
    reader.send(*after)
    assert not reader.has_input(within=0.1)
    cluster.replica.resume_replay()
    assert reader.read_until().rows == [("node1", "1")]


def test_a_commit_behind_a_flush_waits_for_nothing(start_router, cluster):
    writer, reader = readers(start_router(), 2)
    begin_on_replica(reader)
    reader.exchange(parse("r", READ), FLUSH, until="1")
    cluster.replica.pause_replay()
    writer.query(BUMP)
    assert reader.query("COMMIT").tags == ["COMMIT"]


def test_a_snapshot_is_fresh_whichever_statement_takes_it(start_router, cluster):
    writer, reader = readers(start_router(), 2)

    def begins_on_replica():
        reader.query("ROLLBACK", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        return wait_until(lambda: [node for node in cluster.nodes[:2] if cluster.on(node).backends(
            "state = 'idle in transaction'")]) == [cluster.replica]

    wait_until(begins_on_replica)
    cluster.replica.pause_replay()
    writer.query(BUMP)
    reader.query("SELECT 1")
    cluster.replica.resume_replay()
    assert read(reader)[1] == 1


def test_a_snapshot_behind_a_flushed_begin_is_kept(start_router, cluster):
    writer, reader = readers(start_router(), 2)
    reader.exchange(statement("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"), FLUSH, until="C")
    assert reader.exchange(statement(READ), SYNC).rows[0][1] == "0"
    writer.query(BUMP)
    reply = reader.attempt("SELECT n FROM tally, pg_advisory_xact_lock(1) WHERE id = 0")
    assert reply.rows == [("0",)] or reply.sqlstates == ["0A000"]


def test_a_statement_that_waits_for_its_replica_can_be_canceled(start_router, cluster):
    router = start_router()
    writer, reader = readers(router, 2)
    begin_on_replica(reader)
    reader.query("SAVEPOINT p")
    cluster.replica.pause_replay()
    writer.query(BUMP)
    reader.send(query(READ))
    wait_until(lambda: reader.cancel() or reader.has_input(within=0.05))
    reply = reader.read_until()
    assert (reply.sqlstates, reply.statuses) == (["57014"], "E")
    cluster.replica.resume_replay()
    assert reader.query("ROLLBACK TO p", READ).rows == [("node1", "1")]


@pytest.mark.parametrize("timeout, sqlstate", [("query_timeout", "57014"), ("query_wait_timeout", "40001")])
def test_timeouts_run_while_a_read_waits_for_a_replica(start_router, cluster, timeout, sqlstate):
    router = start_router()
    writer, reader = readers(router, 2)
    begin_on_replica(reader)
    reader.query("SAVEPOINT p")
    cluster.replica.pause_replay()
    writer.query(BUMP)
    router.reload(**{timeout: 0.1})
    assert reader.exchange(query(READ), until="E").sqlstates == [sqlstate]


def test_a_rule_can_ask_for_more_than_its_database(start_router, cluster):
    router = start_router(read_consistency="eventual")
    router.reload(rules={"own": {"hint": "own", "read_consistency": "client"}})
    (writer,) = readers(router, 1)
    cluster.replica.pause_replay()
    writer.query(BUMP)
    assert read(writer) == ("node1", 0)
    assert writer.query(f"{READ} -- pgcarpool: own").rows == [(PRIMARY, "1")]


def test_a_read_beside_a_write_is_never_followed_by_an_older_one(start_router, cluster):
    (client,) = readers(start_router(read_consistency="eventual"), 1)
    cluster.replica.pause_replay()
    assert client.query("BEGIN", BUMP, READ).rows == [(PRIMARY, "1")]
    client.query("COMMIT")
    assert read(client) == (PRIMARY, 1)


def test_at_the_client_level_only_the_writer_leaves_the_replica(start_router, cluster):
    writer, reader = readers(start_router(read_consistency="client"), 2)
    cluster.replica.pause_replay()
    writer.query(BUMP)
    assert read(writer) == (PRIMARY, 1)
    assert read(reader) == ("node1", 0)


def test_a_read_that_a_replica_refuses_for_a_grant_it_lacks_goes_to_the_primary(start_router, cluster, shop):
    shop.query("CREATE TABLE crate AS SELECT 1 AS n", "REVOKE ALL ON crate FROM CURRENT_USER")
    cluster.catch_up()
    router = start_router(read_consistency="eventual")
    readers(router, 1)
    cluster.replica.pause_replay()
    shop.query("GRANT SELECT ON crate TO CURRENT_USER")

    def has_been_refused():
        with router.connect() as client:
            assert client.value("SELECT n FROM crate") == "1"
        return "permission denied for table crate" in cluster.replica.log_path.read_text()

    wait_until(has_been_refused, "the replica to be asked")


def test_at_the_eventual_level_even_the_writer_stays(start_router, cluster):
    (writer,) = readers(start_router(read_consistency="eventual"), 1)
    cluster.replica.pause_replay()
    writer.query(BUMP)
    assert read(writer) == ("node1", 0)


@pytest.mark.parametrize("level", ["global", "client", "eventual"])
def test_a_read_on_the_primary_is_never_followed_by_an_older_one(start_router, cluster, shop, level):
    (client,) = readers(start_router(read_consistency=level), 1)
    cluster.replica.pause_replay()
    shop.query(BUMP)
    assert client.query(f"/* pgcarpool: primary */ {READ}").rows == [(PRIMARY, "1")]
    assert {read(client) for _ in range(20)} == {(PRIMARY, 1)}


def test_reads_never_go_back_in_time_between_replicas(start_router, cluster, shop):
    router = start_router(*cluster.nodes, read_consistency="eventual")
    behind, ahead = cluster.replicas
    router.admin(f"DRAIN '{behind.address}'")
    (client,) = readers(router, 1)
    behind.pause_replay()
    shop.query(BUMP)
    wait_until(lambda: read(client) == ("node2", 1))
    router.admin(f"RESTORE '{behind.address}'")
    router.admin(f"DRAIN '{ahead.address}'")
    assert {read(client) for _ in range(20)} == {(PRIMARY, 1)}


def test_a_replica_past_max_replica_lag_gets_no_reads(start_router, cluster, shop):
    router = start_router(read_consistency="eventual", max_replica_lag=1)
    (client,) = readers(router, 1)
    cluster.replica.pause_replay()
    shop.query(BUMP)
    wait_until(lambda: read(client) == (PRIMARY, 1), "the replica to be left")
    assert read(router.connect()) == (PRIMARY, 1)


@pytest.mark.parametrize("level", ["global", "client"])
@pytest.mark.parametrize("commit", ["on", "off"])
def test_no_stale_read_on_replicas_that_lag(start_router, cluster, level, commit):
    cluster.replica.delay_replay(0.02)
    router = start_router(*cluster.nodes, read_consistency=level)

    def write_and_read(number):
        writer = router.connect(options=f"-c synchronous_commit={commit}")
        reader = router.connect() if level == "global" else writer
        for count in range(1, 100):
            writer.query(f"UPDATE tally SET n = {count} WHERE id = {number}")
            assert reader.value(f"SELECT n FROM tally WHERE id = {number}") == str(count)
        assert offload(reader, f"SELECT {NODE}, n FROM tally WHERE id = {number}")[1] == "99"

    in_parallel(write_and_read, range(4))
