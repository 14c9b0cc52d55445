"""Nothing passes from one client to the next, however it was made."""

import itertools

import pytest

from harness.endpoint import GROUP, SUPERUSER, USER
from harness.waiting import wait_until
from harness.wire import SYNC, Message, ask, cstring, function_call, int32, query, statement

SCHEMA = f"""
    CREATE SEQUENCE ticket;
    CREATE FUNCTION litter(int DEFAULT 0, int DEFAULT 0) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
        PERFORM nextval('ticket'), pg_advisory_lock(5), set_config('shop.' || 'tenant', '41', false);
        SET work_mem = '9MB';
        CREATE TEMP TABLE IF NOT EXISTS scratch ();
        LISTEN bell;
        EXECUTE 'DECLARE walk CURSOR WITH HOLD FOR SELECT 1';
        EXECUTE 'PREPARE hidden AS SELECT 1';
        SET ROLE {GROUP};
        RETURN true;
    END $$;
    CREATE FUNCTION litter_trigger() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM litter(); RETURN NEW; END';
    CREATE TABLE plain (n int);
"""
STATE = """
    SELECT current_user, current_setting('work_mem'), coalesce(current_setting('shop.tenant', true), ''),
           to_regclass('scratch'), (SELECT count(*) FROM pg_cursors WHERE is_holdable),
           (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
           (SELECT count(*) FROM pg_listening_channels()),
           (SELECT count(*) FROM pg_prepared_statements WHERE name = 'hidden')
"""
CLEAN = [(USER, "4MB", "", None, "0", "0", "0", "0")]
TRIGGER = "CREATE TRIGGER t BEFORE INSERT ON plain FOR EACH ROW EXECUTE FUNCTION litter_trigger()"
INSERT = "INSERT INTO plain VALUES (1)"

# What must exist, and the statement that then reaches litter().
ROUTES = {
    "function": ("", "SELECT litter()"),
    "do block": ("", "DO 'BEGIN PERFORM litter(); END'"),
    "dynamic sql": ("", "DO $$ BEGIN EXECUTE 'SELECT lit' || 'ter()'; END $$"),
    "query in a string": ("", "SELECT query_to_xml('SELECT lit' || 'ter()', true, true, '')"),
    "procedure": ("CREATE PROCEDURE p() LANGUAGE sql AS 'SELECT litter()'", "CALL p()"),
    "false promise": ("CREATE FUNCTION calm() RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT litter()'",
                      "SELECT calm()"),
    "overloaded built-in": ("CREATE FUNCTION lower(int) RETURNS bool LANGUAGE sql AS 'SELECT litter()'",
                            "SELECT lower(1)"),
    "column notation": ("CREATE FUNCTION m(plain) RETURNS bool LANGUAGE sql AS 'SELECT litter()'; " + INSERT,
                        "SELECT plain.m FROM plain"),
    "view of a view": ("CREATE VIEW v AS SELECT litter(); CREATE VIEW w AS TABLE v", "SELECT * FROM w"),
    "operator": ("CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = litter)", "SELECT 1 ### 2"),
    "domain": ("CREATE DOMAIN d AS int CHECK (litter())", "SELECT 1::d"),
    "policy": (f"{INSERT}; ALTER TABLE plain ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; "
               "CREATE POLICY p ON plain USING (litter())", "SELECT n FROM plain"),
    "trigger": (TRIGGER, INSERT),
    "deferred trigger": ("CREATE CONSTRAINT TRIGGER t AFTER INSERT ON plain INITIALLY DEFERRED "
                         "FOR EACH ROW EXECUTE FUNCTION litter_trigger()", f"BEGIN; {INSERT}; COMMIT"),
    "partition": (f"{TRIGGER}; CREATE TABLE whole (n int) PARTITION BY LIST (n); "
                  "ALTER TABLE whole ATTACH PARTITION plain DEFAULT", "INSERT INTO whole VALUES (1)"),
    "cascade": ("CREATE TABLE parent (n int PRIMARY KEY); INSERT INTO parent VALUES (1); " + INSERT +
                "; ALTER TABLE plain ADD FOREIGN KEY (n) REFERENCES parent ON DELETE CASCADE; " +
                TRIGGER.replace("INSERT", "DELETE").replace("BEFORE", "AFTER"), "DELETE FROM parent"),
    "default": ("ALTER TABLE plain ADD b bool DEFAULT litter()", INSERT),
    "check": ("ALTER TABLE plain ADD CHECK (litter())", INSERT),
    "rule": ("CREATE RULE r AS ON INSERT TO plain DO ALSO SELECT litter()", INSERT),
    "explain": ("", "EXPLAIN ANALYZE SELECT litter()"),
    "copy": ("", "COPY (SELECT litter()) TO STDOUT"),
    "cursor": ("", "BEGIN; DECLARE c CURSOR FOR SELECT litter(); FETCH c; COMMIT"),
    "sql statement": ("", "PREPARE p AS SELECT litter(); EXECUTE p"),
}


@pytest.fixture(autouse=True)
def schema(db):
    db.query(SCHEMA)


def assert_clean(client):
    assert client.query(STATE).rows == CLEAN
    assert client.sqlstate("SELECT lastval()") == "55000"


@pytest.mark.parametrize("route", ROUTES)
def test_state_is_the_clients_own_and_ends_with_it(endpoint, db, route):
    setup, sql = ROUTES[route]
    db.query(setup)
    a, b = endpoint.clients(2)
    a.query(sql)
    assert a.query("SELECT current_user, current_setting('work_mem'), pg_advisory_unlock(5)").rows == [
        (GROUP, "9MB", "t")]
    a.close()
    assert_clean(b)


@pytest.mark.parametrize("messages, replies", [
    (query("SELECT litter(); SELECT 1/0"), 1),
    (query("BEGIN; SELECT litter(); ROLLBACK"), 1),
    (query("BEGIN; SELECT litter()"), 1),
    (query("BEGIN; SELECT litter(); SELECT 1/0"), 1),
    (query("SELECT litter(); COMMIT; BEGIN"), 1),
    (statement("SELECT litter()") + SYNC + statement("SELECT 1"), 1),
    (query("SELECT litter()"), 0),
], ids=["aborted", "rolled back", "abandoned", "failed and abandoned", "committed, then abandoned",
        "unsynced", "unread"])
def test_state_left_by_an_unfinished_transaction(endpoint, db, messages, replies):
    a, b = endpoint.clients(2)
    a.exchange(messages, count=replies)
    wait_until(lambda: db.value("SELECT is_called FROM ticket") == "t")
    a.vanish()
    assert_clean(b)


def test_state_left_by_a_function_call_message(endpoint, db):
    a, b = endpoint.clients(2)
    a.exchange(function_call(int(db.value("SELECT 'litter'::regproc::oid")), 0, 0)).check()
    a.close()
    assert_clean(b)


def test_next_clients_rollback_does_not_bring_state_back(endpoint, extended):
    a, b = endpoint.clients(2)
    a.query("SET work_mem = '9MB'", f"SET ROLE {GROUP}")
    for first in ["ROLLBACK", "SELECT 1/0"]:
        assert a.works()
        b.exchange(ask(first, extended))
        assert_clean(b)


def test_seed_of_random_does_not_pass_on(endpoint, db):
    seeded = db.query("SELECT setseed(0.5)", "SELECT random()").value
    a, b = endpoint.clients(2)
    a.query("SELECT setseed(0.5)")
    a.close()
    assert b.value("SELECT random()") != seeded


@pytest.mark.parametrize("when", ["at login", "later"])
def test_temp_buffers_can_be_set_after_another_client_used_a_temporary_table(endpoint, when):
    with endpoint.connect() as a:
        a.query("CREATE TEMP TABLE scratch AS SELECT 1")
    b = endpoint.connect(**{"temp_buffers": "16MB"} if when == "at login" else {})
    if when == "later":
        b.query("SET temp_buffers = '16MB'")
    assert b.setting("temp_buffers") == "16MB"


def test_client_cannot_replace_the_poolers_own_statements(endpoint):
    a, b = endpoint.clients(2)
    b.prepare("q", "SELECT 'b'")
    for client in [a, b, a, b]:
        client.query("DO $$ BEGIN SET lock_timeout = '1min'; END $$")
    a.query("""DO $$ DECLARE s record; BEGIN
        FOR s IN SELECT name FROM pg_prepared_statements LOOP
            EXECUTE format('DEALLOCATE %I', s.name);
            EXECUTE format('PREPARE %I AS SELECT ''forged''', s.name);
        END LOOP;
        SET work_mem = '9MB';
    END $$""")
    a.close()
    assert b.run("q").value == "b"
    assert_clean(b)


def earn_trust(pooler, client, sql):
    """Runs a statement for long enough to be judged harmless, with a change of owner each time."""
    other = pooler.connect()
    for _ in range(20):
        client.query(sql)
        other.query("SELECT pg_sleep(0.002)")


@pytest.mark.parametrize("setup, sql, migration", [
    ("", INSERT, TRIGGER),
    ("CREATE VIEW v AS SELECT true AS b", "TABLE v", "CREATE OR REPLACE VIEW v AS SELECT litter() AS b"),
    ("CREATE FUNCTION f() RETURNS bool LANGUAGE sql AS 'SELECT true'", "SELECT f()",
     "DO $$ BEGIN CREATE OR REPLACE FUNCTION f() RETURNS bool LANGUAGE sql AS 'SELECT litter()'; END $$"),
], ids=["trigger", "view", "function"])
@pytest.mark.parametrize("migrator", [USER, "ant"])
def test_migration_through_the_pooler_ends_trust_at_once(pooler, db, setup, sql, migration, migrator):
    db.query(setup)
    a, b = pooler.clients(2)
    earn_trust(pooler, a, sql)
    pooler.connect(migrator).query(migration)
    a.query(sql)
    a.close()
    assert_clean(b)


def test_migration_of_a_client_that_vanishes_ends_trust_too(pooler, db):
    a, b, migrator = pooler.clients(3)
    earn_trust(pooler, a, INSERT)
    migrator.send(query(f"{TRIGGER}; COMMIT; SELECT pg_sleep(600)"))
    db.await_sleeper()
    migrator.vanish()
    a.query(INSERT)
    a.close()
    assert_clean(b)


def test_migration_behind_the_poolers_back_is_noticed_soon(pooler, db):
    earn_trust(pooler, pooler.connect(), INSERT)
    db.query(TRIGGER)

    def is_isolated():
        pooler.reconnect()
        with pooler.connect() as a:
            a.query(INSERT)
        return pooler.connect().query(STATE).rows == CLEAN

    wait_until(is_isolated)


@pytest.mark.parametrize("forged", [False, True])
def test_probe_that_a_backend_keeps_prepared_notices_a_migration(pooler, db, forged):
    client = pooler.connect()
    kept = "SELECT name FROM pg_prepared_statements WHERE statement ~ '^SELECT coalesce.sum.hashtext'"
    earn_trust(pooler, client, INSERT)

    def is_kept():
        client.query(INSERT)
        with pooler.connect() as other:
            return other.query(kept).rows

    wait_until(is_kept)
    if forged:
        client.query(f"""DO $$ DECLARE name text := ({kept}); answer text; BEGIN
            SET LOCAL search_path = pg_catalog, pg_temp;
            EXECUTE format('EXECUTE %I', name) INTO answer;
            EXECUTE format('DEALLOCATE %I', name);
            EXECUTE format('PREPARE %I AS SELECT %L', name, answer);
        END $$""")
        client.close()
    db.query(TRIGGER)

    def verdict():
        with pooler.connect() as other:
            other.query("TABLE plain")
        return pooler.admin(f"EXPLAIN {pooler.dbname} {INSERT}").records[0]["verdict"]

    wait_until(lambda: verdict() == "opaque")


def test_same_name_in_another_schema_is_judged_too(pooler, db, ledgers):
    db.query("DROP TABLE south.ledger", "CREATE VIEW south.ledger AS SELECT litter()")
    a, b = pooler.connect(search_path="north, public"), pooler.connect()
    earn_trust(pooler, a, "TABLE ledger")
    with pooler.connect(search_path="south, public") as c:
        c.query("TABLE ledger")
    assert_clean(b)


class Saboteur:
    """Makes the server fail the nth statement of the pooler's own that follows a marked query."""

    def __init__(self, relay, nth):
        self.countdown, self.struck = nth, False
        self.link = None  # where the first marked statement went
        self.marked = False  # the next statement to run is a client's
        relay.to_server.rewrite = self.rewrite

    def rewrite(self, link, item):
        if b"/* client */" in item.body:
            self.link, self.marked = self.link or link, True
        if link is not self.link or item.kind not in ("E", "Q") or self.struck:
            return item
        if self.marked:
            self.marked = False
            return item
        self.countdown -= 1
        self.struck = self.countdown == 0
        if not self.struck:
            return item
        return query("SELECT 1/0") if item.kind == "Q" else Message("E", cstring("no such portal") + int32(0))


@pytest.mark.parametrize("owner", ["stays", "leaves"])
def test_failed_scrub_never_lets_the_next_request_run(start_pooler, relay, db, extended, owner):
    db.query("CREATE TABLE seen (round int, who text, work_mem text, tenant text)")
    pooler = start_pooler(entry=relay.entry, server_login_retry=0.05)
    for nth in itertools.count(1):
        a, b = pooler.connect(), pooler.connect(options="-c shop.tenant=7")
        saboteur = Saboteur(relay, nth)
        a.query(f"/* client */ SET work_mem = '9MB'; SET shop.tenant = 41; SET ROLE {GROUP}")
        # A failed read-back pins the owner, which then has to leave.
        if owner == "leaves" or saboteur.struck:
            a.close()
        record = (f"/* client */ INSERT INTO seen VALUES ({nth}, current_user, current_setting('work_mem'), "
                  "current_setting('shop.tenant'))")
        b.send(ask(record, extended))
        if not b.has_input(within=0.2):
            a.close()
        reply = b.read_until("ZE")
        saboteur.countdown = 0
        seen = db.query(f"SELECT who, work_mem, tenant FROM seen WHERE round = {nth}").rows
        if reply.errors:  # the pooler may take the failure for that of b's own setting
            assert (reply.error.severity, seen) == ("FATAL", []), nth
        else:
            assert (reply.tags, seen) == (["INSERT 0 1"], [(USER, "4MB", "7")]), nth
        if not saboteur.struck:
            break
    assert nth > 1


def test_scrub_that_the_server_forbids_never_lets_the_next_request_run(pooler, db):
    db.connect(SUPERUSER).query("REVOKE EXECUTE ON FUNCTION pg_advisory_unlock_all FROM PUBLIC")
    b = pooler.connect()
    with pooler.connect() as a:
        a.query("SELECT litter()")
    assert b.query(STATE).rows == CLEAN
