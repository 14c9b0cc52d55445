"""What the result cache gives, to whom, and for how long. A change made directly in the database shows
whether a reply came from the cache."""

import itertools
import time

import pytest

from harness import wire
from harness.cache import HINT, figure, warm
from harness.crowd import BEHIND, sharing_counts
from harness.endpoint import OTHER_USERS, SUPERUSER, USER
from harness.pooler import WATCHER
from harness.waiting import wait_for_value, wait_until
from harness.wire import SYNC, bind, describe, describe_portal, execute, parse

READ = HINT + "SELECT n FROM memo"
TEXT = HINT + "SELECT n, $1::int AS given, 'x'::text FROM memo, generate_series(1, 3)"


@pytest.fixture
def one(db, memo):
    """memo has the one row 1. `one(n)` changes it behind the pooler's back."""
    db.query("INSERT INTO memo VALUES (1)")
    return lambda n: db.query(f"UPDATE memo SET n = {n}")


def test_only_what_asks_is_cached(one, start_pooler):
    pooler = start_pooler(rules={"hot": {"pattern": "ruled", "cache_ttl": "1h"}})
    client = pooler.connect()
    plain, ruled = "SELECT n FROM memo", "SELECT n AS ruled FROM memo"
    refusing, quoted = "/* pgcarpool: nocache */" + ruled, f"SELECT n FROM memo WHERE '{HINT}' <> ''"
    for sql in [READ, ruled, plain + " -- pgcarpool: CACHE, TTL=60"]:
        warm(pooler, client, sql)
    client.query(plain, refusing, quoted)
    one(2)
    assert [client.value(sql) for sql in [READ, ruled, plain, refusing, quoted]] == list("11222")
    assert figure(pooler, "entries") == 3


def test_hits_are_the_servers_bytes(one, db, pooler):
    requests = [
        wire.query(READ),
        wire.query(READ + "; SELECT 2 WHERE false"),
        parse("", TEXT) + bind("", "7") + execute() + SYNC,
        parse("", TEXT) + bind("", "8") + execute() + SYNC,
        parse("", TEXT) + bind("", None) + execute() + SYNC,
        parse("", TEXT) + bind("", "7") + describe_portal() + execute() + SYNC,
        parse("", TEXT) + describe("") + bind("", "7") + execute() + SYNC,
        parse("", TEXT, [20]) + describe("") + bind("", "7") + execute() + SYNC,
        parse("", TEXT) + bind("", "7", result_formats=[1]) + describe_portal() + execute() + SYNC,
        parse("", TEXT) + bind("", b"1234", formats=[1]) + execute() + SYNC,
        parse("", TEXT) + bind("", "1234") + execute() + SYNC,
        bind("named", "7") + execute() + SYNC,
        bind("named", "7") + execute(rows=2) + SYNC,
        bind("named", "7", result_formats=[0, 1, 0]) + describe_portal() + execute() + SYNC,
        bind("other", "7") + execute() + SYNC,
    ]
    direct, client = db.connect(), pooler.connect()
    for each in [direct, client]:
        each.prepare("named", TEXT)
        each.prepare("other", TEXT + " LIMIT 1")
    for request in requests:
        warm(pooler, client, request)
    expected = [direct.exchange(request) for request in requests]
    one(2)
    assert [client.exchange(request) for request in requests] == expected
    client.send(*requests)
    assert [client.read_until() for _ in requests] == expected

    stranger = pooler.connect(application_name="stranger")
    stranger.prepare("by any name", TEXT)
    assert stranger.run("by any name", "7").rows[0][0] == "1"


def test_hits_leave_the_unnamed_statement_as_the_server_would(one, db, pooler):
    client, again = pooler.connect(), bind("", "9") + execute() + SYNC
    parsed = parse("", TEXT) + bind("", "7") + execute() + SYNC
    for request in [READ, parsed]:
        warm(pooler, client, request)
    script = [parse("", "SELECT $1::text") + SYNC, parsed, again, wire.query(READ), again]
    direct, hits = db.connect(), figure(pooler, "hits")
    assert list(map(client.exchange, script)) == list(map(direct.exchange, script))
    assert figure(pooler, "hits") == hits + 2

    client.exchange(parse("", TEXT), describe(""), SYNC)
    assert warm(pooler, client, again) == direct.exchange(parse("", TEXT), again)[1:]
    assert client.exchange(parse("", "SELECT $1::text"), SYNC, again, count=2).value == "9"


def test_tenants_never_see_each_other(db, ledgers, start_pooler):
    first, second = OTHER_USERS[:2]
    db.query(f"""CREATE TABLE secrets (owner text, tenant text);
                 INSERT INTO secrets SELECT o, t
                     FROM unnest('{{{first},{second}}}'::text[]) o, unnest('{{a,b}}'::text[]) t;
                 ALTER TABLE secrets ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
                 CREATE POLICY own ON secrets
                     USING (owner = current_user AND tenant = current_setting('app.tenant'))""")
    pooler = start_pooler()
    secrets, ledger = HINT + "SELECT owner || tenant FROM secrets", HINT + "SELECT tag FROM ledger"
    for user in [first, second]:
        for tenant in "ab":
            at_login = pooler.connect(user, options=f"-c app.tenant={tenant}")
            assert warm(pooler, at_login, secrets).value == user + tenant
    changing = pooler.connect(SUPERUSER)
    for role, tenant in [(first, "a"), (first, "b"), (second, "b"), (first, "a")]:
        changing.query(f"SET ROLE {role}", f"SELECT set_config('app.tenant', '{tenant}', false)")
        assert changing.value(secrets) == warm(pooler, changing, secrets).value == role + tenant
    client = pooler.connect()
    for schema in ["north", "south", "north"]:
        client.query(f"SET search_path = {schema}")
        assert client.value(ledger) == warm(pooler, client, ledger).value == schema


def test_databases_are_apart(postgres, cleanup, one, start_pooler):
    other = postgres.create_database()
    cleanup.callback(other.drop)
    other.query("CREATE TABLE memo AS SELECT 5 AS n")
    pooler = start_pooler(databases={"other": {"dbname": other.dbname}})
    here, there = pooler.connect(), pooler.connect(database="other")
    assert [warm(pooler, client, READ).value for client in [here, there]] == ["1", "5"]
    one(2)
    there.query("ALTER TABLE memo ADD m int")
    assert here.value(READ) == "1"


def test_a_statement_keeps_the_meaning_of_its_parse(pooler):
    sql, clients = HINT + "SELECT '01/02/2020'::date::text", {}
    for style in ["MDY", "DMY"]:
        client = clients[style] = pooler.connect(DateStyle=f"ISO, {style}")
        client.prepare("day", sql)
        client.query("SET DateStyle = 'ISO, YMD'")
    values = [warm(pooler, client, bind("day") + execute() + SYNC).value for client in clients.values()]
    assert values == ["2020-01-02", "2020-02-01"]


def test_what_a_client_left_on_its_backend_is_not_stored(pooler):
    sql = HINT + "SELECT coalesce(current_setting('app.hidden', true), '')"
    client, other = pooler.connect(), pooler.connect()
    warm(pooler, client, HINT + "SELECT 1")
    for number in range(5):
        warm(pooler, client, sql + f" -- warming {number}")
        client.query("SELECT set_config(reverse('neddih.ppa'), 'mine', false)", sql + f" -- {number}")
        assert other.value(sql + f" -- {number}") == ""


def test_temporary_tables_and_transactions_go_to_the_server(one, start_pooler):
    pooler = start_pooler(default_pool_size=2)
    client, shadowed = pooler.connect(), pooler.connect()
    shadowed.query("CREATE TEMP TABLE memo AS SELECT 7 AS n")
    assert warm(pooler, client, READ).value == "1"
    assert [each.value(READ) for each in [shadowed, client, shadowed, client]] == list("7171")
    one(2)
    assert client.query("BEGIN", READ).value == "2"
    assert client.query("UPDATE memo SET n = 3", READ).value == "3"
    assert client.query("ROLLBACK", READ).value == "2"


UNSTEADY = [
    "now()", "CURRENT_TIMESTAMP", "current_date", "LOCALTIME(2)", "clock_timestamp()", "random()",
    "gen_random_uuid()", "'now'::timestamptz", "' Today '::date", "age('2020-01-01'::timestamp)",
    "pg_backend_pid()", "pg_sleep(0)", "txid_current_snapshot()", "nextval('counter')",
    "current_setting('application_name')", "count(*) FROM memo TABLESAMPLE BERNOULLI (50)",
    "last_value FROM counter", "count(*) FROM pg_class", "count(*) FROM pg_stat_activity",
    "count(*) FROM information_schema.tables", "pg_relation_size('memo')", "lo_get(4711)",
    "* FROM clocked", "* FROM dated", "* FROM sampled", "* FROM old_style", "* FROM catalogued",
    "* FROM expiring", "dice()", "stamp()", "literal()", "defaulted()", "alias()", "writer()",
    "n FROM memo FOR SHARE",
]
STEADY = [
    "to_char(timestamptz '2020-01-01' + interval '1 day', 'YYYY')",
    "date_trunc('day', timestamptz '2020-01-01')",
    "json_agg(m), concat(count(*), 'x'), current_user, current_setting('search_path') FROM memo m",
    "p.age, p.attributes, version FROM people p", "* FROM calm", "doubled(n) FROM memo",
]


def test_what_depends_on_time_chance_or_the_backend_is_never_cached(one, db, start_pooler):
    db.query("""
        CREATE SEQUENCE counter; SELECT lo_from_bytea(4711, 'x');
        CREATE TABLE people (age int, attributes text, version int);
        CREATE VIEW calm AS SELECT to_json(n)::text, current_user, n::text::int FROM memo;
        CREATE VIEW clocked AS SELECT now(); CREATE VIEW dated AS SELECT localtimestamp(1);
        CREATE VIEW sampled AS SELECT * FROM memo TABLESAMPLE SYSTEM (50);
        CREATE VIEW old_style AS SELECT 'now'::text::timestamptz;
        CREATE VIEW catalogued AS SELECT count(*) FROM pg_class;
        CREATE TABLE expiring (until date); ALTER TABLE expiring ENABLE ROW LEVEL SECURITY;
        CREATE POLICY fresh ON expiring USING (until > current_date);
        CREATE FUNCTION doubled(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 2 * n; END';
        CREATE FUNCTION dice() RETURNS float IMMUTABLE LANGUAGE sql AS 'SELECT random()';
        CREATE FUNCTION stamp() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN current_time; END';
        CREATE FUNCTION literal() RETURNS date LANGUAGE sql AS $$SELECT 'today'::date$$;
        CREATE FUNCTION defaulted(t timestamptz = now()) RETURNS text LANGUAGE sql AS 'SELECT t::text';
        CREATE FUNCTION writer() RETURNS void LANGUAGE sql AS 'INSERT INTO people VALUES (1)'""")
    with db.connect(SUPERUSER) as root:
        root.query("CREATE FUNCTION alias() RETURNS timestamptz LANGUAGE internal AS 'now'")
    pooler = start_pooler()
    client = pooler.connect()
    for tail in STEADY:
        warm(pooler, client, f"{HINT}SELECT {tail}")
    requests = [wire.query(f"{HINT}SELECT {tail}") for tail in UNSTEADY]
    requests += [wire.query(HINT + "EXPLAIN ANALYZE SELECT 1"),
                 wire.statement(HINT + "SELECT $1::date", "now") + SYNC]
    for request in requests:
        def is_refused():
            with pooler.connect() as fresh:
                before = figure(pooler, "uncacheable")
                fresh.exchange(request).check()
                return figure(pooler, "uncacheable") > before

        wait_until(is_refused, f"{request!r} to count as uncacheable")


def test_errors_and_notices_are_not_kept(one, db, pooler, extended):
    db.query("CREATE FUNCTION noisy() RETURNS int LANGUAGE plpgsql "
             "AS $$BEGIN RAISE NOTICE 'hello'; RETURN 1; END$$")
    client = pooler.connect()
    failing, noisy = (wire.ask(HINT + sql, extended)
                      for sql in ["SELECT 6 / (n - 1) FROM memo", READ + ", noisy()"])
    client.exchange(failing, noisy, count=2)
    warm(pooler, client, READ)
    for _ in range(3):
        assert client.exchange(failing).sqlstates == ["22012"]
        assert len(client.exchange(noisy).notices) == 1
    one(4)
    assert [client.exchange(request).value for request in [failing, noisy]] == ["2", "4"]


def test_a_result_is_never_older_than_its_ttl(one, pooler):
    client, sql = pooler.connect(), "/* pgcarpool: cache ttl=500ms */ SELECT n FROM memo"
    warm(pooler, client, sql)
    one(2)
    changed_at = time.monotonic()

    def is_new():
        asked_at = time.monotonic()
        value = client.value(sql)
        assert value == "2" or asked_at < changed_at + 0.5
        return value == "2"

    wait_until(is_new)


def test_a_bad_hint_gives_a_notice(pooler):
    client = pooler.connect()
    for hint, detail in [("cache", "needs a ttl"), ("cache ttl=soon", "A duration is"),
                         ("cache ttl=-1", "A duration is"), ("cache ttl=30 ms", "A duration is"),
                         ("cache ttl=1h sw=1", "options are"), ("cash ttl=1h", "is missing"),
                         ("cache ttl=1h tag=a'b", "up to 8 tags"),
                         ("cache ttl=1h" + " tag=a" * 9, "up to 8 tags")]:
        reply = client.query(f"/* pgcarpool: {hint} */ SELECT 1")
        assert reply.value == "1" and detail in reply.only("N")[0].fields["D"]


def test_a_rejection_wins_over_a_hit(one, pooler):
    client = pooler.connect()
    warm(pooler, client, READ)
    pooler.reload(rules={"stop": {"pattern": "memo", "reject": "not now"}})
    assert client.sqlstate(READ) == "42501"


def test_memory_is_bounded_and_a_scan_evicts_only_itself(one, start_pooler):
    pooler = start_pooler(cache_size="256kB", cache_max_entry_size="16kB")
    client, large = pooler.connect(), HINT + "SELECT n, repeat('x', 17000) FROM memo"
    hot = [f"{READ} WHERE {number} >= 0" for number in range(20)]
    for sql in hot:
        warm(pooler, client, sql)
    for number in range(300):
        client.query(f"{HINT}SELECT repeat('x', 4000), {number}")
    client.query(large, large)
    assert figure(pooler, "evictions") > 0 and figure(pooler, "bytes") <= 256 * 1024
    one(2)
    assert {client.value(sql) for sql in hot} == {"1"}
    assert client.query(large).rows == [("2", "x" * 17000)]
    pooler.admin("SET cache_size = 0")
    assert client.value(hot[0]) == "2"
    wait_for_value(lambda: (figure(pooler, "entries"), figure(pooler, "bytes")), (0, 0))


def test_flushing(one, db, start_pooler):
    pooler = start_pooler(rules={"hot": {"pattern": "ruled", "cache_ttl": 3600, "cache_tags": "shop, all"}})
    client = pooler.connect()
    reads = ["/* pgcarpool: cache ttl=1h tag=user:7 tag=all */ SELECT n FROM memo",
             "SELECT n ruled FROM memo", READ]
    for command, flushed in [("FLUSH TAG user:7", [0]), ("flush tag 'shop';", [1]), ("FLUSH TAG all", [0, 1]),
                             ("FLUSH TAG none", []), (f"FLUSH CACHE {db.dbname}", [0, 1, 2]),
                             ("FLUSH CACHE", [0, 1, 2])]:
        pooler.admin("FLUSH CACHE")
        one(1)
        for sql in reads:
            warm(pooler, client, sql)
        one(2)
        pooler.admin(command)
        assert figure(pooler, "entries") == 3 - len(flushed)
        assert [client.value(sql) for sql in reads] == ["2" if i in flushed else "1" for i in range(3)]
    console, watcher = pooler.console(), pooler.console(WATCHER)
    for command in ["FLUSH", "FLUSH TAG", "FLUSH CACHE nowhere", "FLUSH ALL"]:
        assert console.attempt(command).errors
    assert watcher.attempt("FLUSH CACHE").errors and watcher.query("SHOW CACHE").rows


def test_misses_ride(pooler):
    clients, console, numbers = pooler.clients(16), pooler.console(), itertools.count()
    warm(pooler, clients[0], HINT + "SELECT 0")

    def has_stored_riders():
        before = sharing_counts(console)[BEHIND], figure(pooler, "hits")
        asked = [(client, str(next(numbers) + 1)) for client in clients]
        for client, number in asked:
            client.send(wire.query(f"{HINT}SELECT {number}"))
        assert all(client.read_until().value == number for client, number in asked)
        assert all(clients[0].value(f"{HINT}SELECT {number}") == number for _, number in asked)
        return sharing_counts(console)[BEHIND] > before[0] and figure(pooler, "hits") == before[1] + 16

    wait_until(has_stored_riders)


def test_metrics_and_the_page_have_the_consoles_figures(one, start_pooler, web):
    pooler = start_pooler(http_listen=web.listen)
    client = pooler.connect()
    warm(pooler, client, READ)
    client.query(READ, HINT + "SELECT now()")
    metrics = web.metrics()
    for name in ["hits_total", "misses_total", "uncacheable_total", "entries", "bytes"]:
        assert metrics.sum("cache_" + name) == figure(pooler, name.removesuffix("_total")) > 0
    assert "hit_percent" in web.get("/panels", authorization=web.log_in())


def test_session_mode_is_never_served(one, start_pooler):
    pooler = start_pooler(users={USER: {"pool_mode": "session"}})
    warm(pooler, pooler.connect(SUPERUSER), READ)
    one(2)
    assert pooler.connect().value(READ) == "2"


@pytest.mark.parametrize("changes, problem", [
    ({"cache_size": "lots"}, "expected bytes"), ({"cache_max_entry_size": "1GB"}, "up to 256 MB"),
    ({"rules": {"r": {"cache_swr": 5}}}, "no effect without cache_ttl"),
    ({"rules": {"r": {"cache_ttl": 5, "cache_tags": "a/b"}}}, "up to 8 tags"),
])
def test_bad_configuration(new_pooler, changes, problem):
    pooler = new_pooler(**changes)
    result = pooler.run("--check", pooler.ini_path)
    assert result.returncode != 0 and problem in result.stdout
