"""State that cannot move keeps its client on a server connection, for just as long as it exists."""

import signal

import pytest

from harness.endpoint import USER
from harness.waiting import wait_for_value, wait_until
from harness.wire import query

LOCK = "SELECT pg_advisory_lock(7001)"
TEMP = "CREATE TEMP TABLE scratch AS SELECT 8 AS n"
CURSOR = "DECLARE walk CURSOR WITH HOLD FOR SELECT generate_series(1, 4)"


def await_reasons(pooler, *expected):
    """Waits until SHOW PINS has one row with these reasons, or, given none, no row."""
    def read():
        return [{reason.strip() for reason in row["reason"].split(",")} for row in pooler.show("PINS")]

    wait_for_value(read, [set(expected)] if expected else [])


def test_advisory_lock_belongs_to_its_client_and_ends_with_it(start_endpoint, db):
    a, b = start_endpoint(default_pool_size=2).clients(2)
    a.query(LOCK, LOCK, "BEGIN", "CREATE TABLE crate (n int)", "COMMIT", "ALTER TABLE crate ADD m int")
    outcomes = [b.value("SELECT pg_try_advisory_lock(7001)")]
    for _ in range(2):
        assert a.value("SELECT pg_advisory_unlock(7001)") == "t"
        outcomes.append(b.value("SELECT pg_try_advisory_lock(7001)"))
    assert outcomes == ["f", "f", "t"]
    b.vanish()
    wait_until(lambda: db.value("SELECT pg_try_advisory_lock(7001)") == "t")


def test_temporary_tables_and_held_cursors_are_private_and_last(start_endpoint):
    endpoint = start_endpoint(default_pool_size=2)
    a, b = endpoint.clients(2)
    assert a.query(TEMP, CURSOR, "FETCH 2 FROM walk").column == ["1", "2"]
    assert [b.sqlstate("SELECT * FROM scratch"), b.sqlstate("FETCH 1 FROM walk")] == ["42P01", "34000"]
    endpoint.reconnect()
    assert a.query("SELECT * FROM scratch; FETCH 2 FROM walk").column == ["8", "3", "4"]
    a.close()
    newcomers = endpoint.clients(2)
    assert [client.query("BEGIN", TEMP, CURSOR).statuses for client in newcomers] == ["T", "T"]


PINS = [
    (LOCK, "SELECT pg_advisory_unlock(7001)", "advisory lock"),
    ("SELECT pg_try_advisory_lock_shared(1, 2)", "SELECT pg_advisory_unlock_all()", "advisory lock"),
    ("SELECT take()", "SELECT give_back()", "advisory lock"),
    (f"BEGIN; {LOCK}; ROLLBACK", "DISCARD ALL", "advisory lock"),
    (f"{LOCK}; SELECT 1/0", "DO 'BEGIN PERFORM pg_advisory_unlock_all(); END'", "advisory lock"),
    (TEMP, "DROP TABLE scratch", "temporary object"),
    ("SELECT 1 INTO TEMPORARY scratch", "DISCARD TEMP", "temporary object"),
    ("CREATE TABLE pg_temp.scratch ()", "DISCARD ALL", "temporary object"),
    ("SET search_path = pg_temp; CREATE TABLE scratch ()", "DROP TABLE scratch", "temporary object"),
    ("CREATE TEMP TABLE scratch () ON COMMIT DELETE ROWS", "DROP TABLE scratch", "temporary object"),
    ("CREATE TEMP SEQUENCE s", "DROP SEQUENCE s", "temporary object"),
    ("CREATE FUNCTION pg_temp.f() RETURNS int RETURN 1", "DROP FUNCTION pg_temp.f", "temporary object"),
    ("CREATE TYPE pg_temp.mood AS ENUM ('ok')", "DROP TYPE pg_temp.mood", "temporary object"),
    (CURSOR, "CLOSE walk", "held cursor"),
    (f"BEGIN; {CURSOR}; COMMIT", "CLOSE ALL", "held cursor"),
    ("DO $$ BEGIN EXECUTE 'PREPARE hidden AS SELECT 1'; END $$", "DEALLOCATE ALL", "prepared statement"),
]


@pytest.mark.parametrize("pin, unpin, reason", PINS, ids=[pin[:45] for pin, _, _ in PINS])
def test_pin_lasts_exactly_as_long_as_its_state(start_pooler, db, pin, unpin, reason):
    db.query("CREATE FUNCTION take() RETURNS void LANGUAGE plpgsql "
             "AS 'BEGIN PERFORM pg_advisory_lock(1); END'",
             "CREATE FUNCTION give_back() RETURNS bool LANGUAGE sql AS 'SELECT pg_advisory_unlock(1)'")
    pooler = start_pooler(pin_idle_timeout=600)
    a, b = pooler.clients(2)
    assert a.attempt(pin).sqlstates == ["22012"] * ("1/0" in pin)
    await_reasons(pooler, reason)
    pooler.enqueue(b, query("SELECT 1"))
    assert a.works() and not b.has_input()
    assert len(db.backends()) == 1
    a.query(unpin)
    assert b.read_until().value == "1"
    await_reasons(pooler)


@pytest.mark.parametrize("sql", [
    "SELECT pg_advisory_xact_lock(1), pg_try_advisory_xact_lock_shared(2)",
    f"{LOCK}; SELECT pg_advisory_unlock(7001)",
    "SELECT pg_try_advisory_lock(99)",
    "BEGIN; CREATE TEMP TABLE scratch () ON COMMIT DROP; COMMIT",
    f"BEGIN; {TEMP}; {CURSOR}; ROLLBACK",
    "BEGIN; DECLARE walk CURSOR FOR SELECT 1; FETCH walk; COMMIT",
    "DO 'BEGIN END'", "PREPARE p AS SELECT 1", "LISTEN bell",
])
def test_what_does_not_pin(start_pooler, db, sql):
    db.query("SELECT pg_advisory_lock(99)")
    pooler = start_pooler(pin_idle_timeout=600)
    a, b = pooler.clients(2)
    a.query(sql)
    assert b.works() and a.works()
    await_reasons(pooler)


def test_show_pins_names_the_client_and_every_reason(pooler, db):
    client = pooler.connect(application_name="migrator")
    client.query(LOCK, TEMP, CURSOR)
    await_reasons(pooler, "advisory lock", "temporary object", "held cursor")
    row = pooler.row("PINS")
    assert [*row] == "id user database addr port application_name remote_pid reason age".split()
    assert [*row.values()][:7] == [pooler.row("CLIENTS", port=client.port)["id"], USER, db.dbname,
                                   "127.0.0.1", str(client.port), "migrator", str(client.backend_pid())]
    assert 0 <= float(row["age"]) < 60
    client.query("DISCARD TEMP", "CLOSE ALL")
    await_reasons(pooler, "advisory lock")


def test_pinned_server_outlives_the_garbage_collector(start_pooler):
    pooler = start_pooler(default_pool_size=2, server_lifetime=0.1, server_idle_timeout=0.1,
                          pin_idle_timeout=0.1)
    pinned = pooler.connect()
    pinned.query(TEMP)
    assert pooler.serves()
    wait_until(lambda: len(pooler.show("SERVERS")) == 1)
    assert not pinned.has_input(within=0.3)
    assert pinned.value("SELECT n FROM scratch") == "8"


def test_longest_idle_pin_gives_way_but_never_a_lock(start_pooler, db):
    pooler = start_pooler(default_pool_size=3, pin_idle_timeout=0.2)
    locker, older, newer, waiter = pooler.clients(4)
    locker.query(LOCK, TEMP)
    newer.query(CURSOR)
    older.query(TEMP)
    assert not older.has_input(within=0.1)
    assert newer.works()
    assert waiter.value("SELECT to_regclass('scratch')") is None
    error = older.fatal()
    assert error.sqlstate == "53300" and "temporary" in " ".join(error.fields.values())
    assert newer.value("FETCH walk") == "1"
    assert locker.value("SELECT pg_advisory_unlock(7001)") == "t"


def test_reserve_is_used_before_a_pin_gives_way(start_pooler):
    pooler = start_pooler(reserve_pool_size=1, reserve_pool_timeout=0.4, pin_idle_timeout=0.05)
    pinned = pooler.connect()
    pinned.query(TEMP)
    assert pooler.serves()
    assert pinned.value("SELECT n FROM scratch") == "8"


def test_lock_holders_that_fill_the_pool_are_named_in_the_log(start_pooler):
    pooler = start_pooler(pin_idle_timeout=0.1)
    locker, waiter = pooler.clients(2)
    locker.query(LOCK)
    pooler.enqueue(waiter, query("SELECT 1"))
    wait_until(lambda: any(f":{locker.port}" in line and "advisory lock" in line
                           for line in pooler.log.splitlines()))
    assert not waiter.has_input()
    assert locker.value("SELECT pg_advisory_unlock(7001)") == "t"
    assert waiter.read_until().value == "1"


@pytest.mark.parametrize("action", ["PAUSE", "WAIT_CLOSE", "SIGINT"])
@pytest.mark.parametrize("sql", [LOCK, "LISTEN bell"], ids=["pinned", "listening"])
def test_grace_period_ends_with_a_disconnect(start_pooler, db, sql, action):
    pooler = start_pooler(pin_grace_period=0.2)
    client = pooler.connect()
    client.query(sql)
    if action == "SIGINT":
        pooler.signal(signal.SIGINT)
        pooler.await_exit()
    else:
        if action == "WAIT_CLOSE":
            pooler.reconnect()
        pooler.admin(action)
    assert client.fatal().sqlstate == "57P01"
    db.await_backends(0)


def test_pinned_client_may_finish_within_the_grace_period(start_pooler):
    pooler = start_pooler(pin_grace_period=600)
    client, console = pooler.connect(), pooler.console()
    client.query(LOCK)
    console.send(query("PAUSE"))
    assert not console.has_input(within=0.2)
    assert client.value("SELECT pg_advisory_unlock(7001)") == "t"
    assert console.read_until().tags == ["PAUSE"]
    console.query("RESUME")
    assert client.works()


def test_pinned_client_is_told_when_its_server_is_lost(start_pooler, relay):
    client = start_pooler(entry=relay.entry).connect()
    client.query(LOCK, "SELECT 1")
    relay.cut()
    assert client.fatal().sqlstate == "08006"
