"""One fetch for many misses, refreshing in the background, and fetches from replicas."""

import itertools

import pytest

from harness import wire
from harness.cache import HINT, figure, warm
from harness.cluster import Cluster
from harness.routing import NODE, PRIMARY
from harness.takeover import await_end, take_over
from harness.waiting import wait_for_value, wait_until

READ = HINT + "SELECT 12 / n FROM memo, turnstile"


class Turnstile:
    """Reads of the table turnstile block between `close` and `open`, and stay reads."""

    def __init__(self, db):
        db.query("CREATE TABLE turnstile AS SELECT; CREATE TABLE memo AS SELECT 1 AS n")
        self._db, self._keeper = db, db.connect()

    def close(self):
        self._keeper.query("BEGIN", "LOCK turnstile")

    def await_arrivals(self, count=1):
        self._db.await_backends(count, "wait_event_type = 'Lock'")

    def open(self):
        self._keeper.query("COMMIT")


@pytest.fixture
def turnstile(db):
    return Turnstile(db)


def await_waiters(pooler, count):
    wait_for_value(lambda: len(pooler.show("CLIENTS", state="waiting")), count)


@pytest.fixture
def herd(turnstile, start_pooler):
    """`herd(count)` leaves a fetch of READ at the turnstile, with clients waiting for it."""
    def gather(count, sql=READ, **settings):
        pooler = start_pooler(default_pool_size=10, **settings)
        fetcher, *waiters = (pooler.connect() for _ in range(count + 1))
        warm(pooler, fetcher, sql + " -- another text")
        turnstile.close()
        fetcher.send(wire.query(sql))
        turnstile.await_arrivals()
        for waiter in waiters:
            waiter.send(wire.query(sql))
        await_waiters(pooler, count)
        return pooler, fetcher, waiters

    return gather


def test_one_fetch_serves_all(herd, turnstile):
    pooler, fetcher, waiters = herd(8)
    misses = figure(pooler, "misses")
    turnstile.open()
    expected = fetcher.read_until()
    assert [waiter.read_until() for waiter in waiters] == [expected] * 8
    assert (figure(pooler, "shared_hits"), figure(pooler, "misses")) == (8, misses)


@pytest.mark.parametrize("fate", ["cancel", "vanish"])
def test_waiters_outlive_their_fetcher(herd, turnstile, fate):
    pooler, fetcher, waiters = herd(5)
    getattr(fetcher, fate)()
    await_waiters(pooler, 4)
    turnstile.open()
    assert [waiter.read_until().value for waiter in waiters] == ["12"] * 5


def test_each_waiter_gets_its_own_error(herd, db, turnstile):
    pooler, fetcher, waiters = herd(3)
    db.query("UPDATE memo SET n = 0")
    turnstile.open()
    assert [client.read_until().sqlstates for client in [fetcher, *waiters]] == [["22012"]] * 4
    assert figure(pooler, "shared_hits") == 0


def test_a_reply_too_large_to_keep_reaches_every_waiter(herd, turnstile):
    pooler, fetcher, waiters = herd(3, HINT + "SELECT repeat('x', 50000) FROM turnstile")
    pooler.admin("SET cache_max_entry_size = 40000")
    turnstile.open()
    assert [len(client.read_until().value) for client in [fetcher, *waiters]] == [50000] * 4


def test_waiters_do_not_wait_for_a_fetcher_that_reads_nothing(herd, turnstile):
    _, _, waiters = herd(1, HINT + "SELECT repeat('x', 12000000) FROM turnstile", cache_max_entry_size="16MB")
    turnstile.open()
    assert len(waiters[0].read_until().value) == 12000000


def test_a_waiter_can_be_cancelled_or_leave(herd, turnstile):
    pooler, _, (cancelled, leaving, staying) = herd(3)
    cancelled.cancel()
    assert cancelled.read_until().sqlstates == ["57014"]
    leaving.vanish()
    await_waiters(pooler, 1)
    turnstile.open()
    assert staying.read_until().value == cancelled.value(READ) == "12"


def test_a_waiter_times_out(herd):
    pooler, _, _ = herd(0)
    pooler.reload(default_pool_size=1, query_wait_timeout=0.2)
    waiter = pooler.connect()
    waiter.send(wire.query(READ))
    assert waiter.fatal().message == "query_wait_timeout"


def test_a_fetch_that_a_write_overtook_is_neither_joined_nor_kept(herd, db, turnstile):
    db.query("CREATE FUNCTION pass() RETURNS int LANGUAGE plpgsql "
             "AS 'BEGIN PERFORM FROM turnstile; RETURN 0; END'")
    sql = HINT + "SELECT n + pass() FROM memo"
    pooler, fetcher, (early,) = herd(1, sql)
    late = pooler.connect()
    late.query("UPDATE memo SET n = 2")
    late.send(wire.query(sql))
    turnstile.await_arrivals(2)
    turnstile.open()
    assert [fetcher.read_until().value, late.read_until().value] == ["1", "2"]
    assert early.read_until().value in "12"
    assert early.value(sql) == "2"


@pytest.mark.parametrize("prepared", [False, True])
def test_stale_while_revalidate(db, turnstile, start_pooler, prepared):
    pooler = start_pooler(default_pool_size=3, max_db_client_connections=2, max_user_client_connections=2)
    client = pooler.connect(options="-c app.factor=10")
    sql = ("/* pgcarpool: cache ttl=1ms swr=1h */ "
           "SELECT n * current_setting('app.factor')::int FROM memo, turnstile")
    client.prepare("read", sql)

    def read():
        return client.run("read").value if prepared else client.value(sql)

    wait_until(lambda: read() and figure(pooler, "stale_hits") > 0)
    turnstile.close()
    db.query("UPDATE memo SET n = 2")
    wait_until(lambda: read() == "10" and db.backends("wait_event_type = 'Lock'"))
    assert [read() for _ in range(20)] == ["10"] * 20
    turnstile.await_arrivals(1)
    assert pooler.serves()  # the refresh is no second client
    misses = figure(pooler, "misses")
    turnstile.open()
    wait_for_value(read, "20")
    assert figure(pooler, "misses") == misses
    client.query("UPDATE memo SET n = 3")
    assert read() == "30"
    wait_for_value(lambda: len(pooler.show("CLIENTS", database=db.dbname)), 1)


def test_nothing_is_served_across_a_takeover(db, turnstile, cleanup, start_pooler):
    old = start_pooler(default_pool_size=3)
    reader, writer = old.connect(), old.connect()
    warm(old, reader, READ)
    writer.query("BEGIN", "UPDATE memo SET n = 2")
    new = take_over(cleanup, old)
    assert {reader.value(READ) for _ in range(50)} == {"12"}
    writer.query("COMMIT")
    assert reader.value(READ) == "6"
    await_end(old, new)
    assert warm(new, reader, READ).value == "6"


def test_replicas(cleanup, installation, start_pooler):
    cluster = Cluster(cleanup, installation)
    cluster.renew("CREATE TABLE memo AS SELECT 1 AS n")
    pooler = start_pooler(database=cluster.database, default_pool_size=3, max_replica_lag=0,
                          entry=cluster.entry(read_routing="replicas", read_consistency="eventual"),
                          databases={"standby": {"port": cluster.replica.port}})
    cluster.await_roles(pooler, "primary", "replica")
    sql = f"SELECT {NODE}, n FROM memo"
    writer = pooler.connect()

    def is_cached_from_replica():
        pooler.admin("FLUSH TAG any")
        reply = warm(pooler, pooler.connect(), "/* pgcarpool: cache ttl=1h tag=any */" + sql)
        return reply.rows[0][0] != PRIMARY

    wait_until(is_cached_from_replica)
    cluster.replica.pause_replay()
    writer.query("UPDATE memo SET n = 2")
    texts = (f"{HINT}{sql} -- {number}" for number in itertools.count())

    def read_from_replica():
        text = next(texts)
        return text if pooler.connect().query(text).rows == [("node1", "1")] else None

    lagging = [wait_until(read_from_replica) for _ in range(3)]
    standby = pooler.connect(database="standby")
    replies = [standby.query(HINT + sql).rows for _ in range(100)]
    assert replies == [[("node1", "1")]] * 100
    cluster.replica.resume_replay()
    cluster.catch_up()
    assert [pooler.connect().query(text).rows[0][1] for text in lagging] == ["2"] * 3
    assert standby.query(HINT + sql).rows[0][1] == "2"
