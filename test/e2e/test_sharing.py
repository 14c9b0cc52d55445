"""Which requests share a server connection, and that their clients cannot tell."""

import time

import pytest

from harness.crowd import (BEHIND, FIRST, FREE, ITEMS, NAMED_IN_ERROR, NOT_A_READ, REFUSED_WRITE, STALLED,
                           TURNED_OFF, Crowd, item_reads, places, read_item, values)
from harness.endpoint import GROUP, USER
from harness.pooler import WATCHER
from harness.waiting import in_parallel
from harness.wire import SYNC, ask, bind, execute, query, statement


@pytest.fixture(autouse=True)
def items(db):
    db.query(ITEMS)


@pytest.fixture
def crowd(pooler):
    return Crowd(pooler)


def run(name, *parameters):
    return bind(name, *parameters) + execute() + SYNC


def between_riders(crowd, riders, client, request):
    """Yields the replies to a request that is queued between two reads, until those have ridden together."""
    reads = item_reads(riders)
    requests = {riders[0]: reads[riders[0]], client: request, riders[1]: reads[riders[1]]}
    for _ in crowd.attempts():
        crowd.qualify(reads)
        first, reply, last = crowd.rush(requests)
        rode = crowd.counts[BEHIND] > 0
        assert values([first, last]) == places(riders)
        yield reply
        if rode:
            return


# When requests ride

def test_riders_get_what_the_server_would_send_them(crowd, db, extended):
    requests = {client: ask(read_item(n), extended) for n, client in enumerate(crowd.clients(6))}
    expected = [db.owner.exchange(request) for request in requests.values()]
    for replies in crowd.rides(requests):
        assert replies == expected


def test_requests_ride_to_a_distant_server(start_pooler, relay):
    def travel(link, item):
        if item.kind == "Z":
            time.sleep(0.007)
        return item

    relay.to_client.rewrite = travel
    crowd = Crowd(start_pooler(entry=relay.entry))
    clients = crowd.clients(3)
    for replies in crowd.rides(item_reads(clients)):
        assert values(replies) == places(clients)


def test_nothing_rides_while_a_connection_is_free(start_pooler):
    crowd = Crowd(start_pooler(default_pool_size=8))
    clients = crowd.clients(3)
    for _ in crowd.attempts():
        assert in_parallel(lambda n: {clients[n].value(read_item(n)) for _ in range(30)},
                           range(3)) == [{"0"}, {"1"}, {"2"}]
        if crowd.counts[FREE] >= 60:
            break
    assert crowd.counted({FIRST: 0, BEHIND: 0})


def test_sharing_can_be_turned_off_and_on(crowd, db):
    clients = crowd.clients(3)
    requests = item_reads(clients)
    for _ in range(2):
        crowd.pooler.reload(shared_pipelining="on")
        for replies in crowd.rides(requests):
            assert values(replies) == places(clients)
        crowd.pooler.reload(shared_pipelining="off")
        assert values(crowd.rush(requests)) == places(clients)
        assert crowd.counts == {TURNED_OFF: 3}
        assert clients[0].value("SHOW transaction_read_only") == "off"
        assert explain(crowd, read_item(1))["reason"] == TURNED_OFF[1]


# Side effects

TICK = """CREATE SEQUENCE ticks; CREATE FUNCTION tick() RETURNS bigint LANGUAGE plpgsql
          AS $$ BEGIN RETURN nextval('ticks'); END $$"""
# name: (set-up, statement)
TICKING = {
    "nextval": ("", "SELECT nextval('ticks')"),
    "view": ("CREATE VIEW v AS SELECT tick()", "SELECT * FROM v"),
    "policy": ("CREATE TABLE t AS SELECT 1 AS n; CREATE POLICY p ON t USING (tick() > 0); "
               "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY", "SELECT n FROM t"),
    "operator": ("CREATE FUNCTION f(int, int) RETURNS bigint LANGUAGE sql AS 'SELECT tick()'; "
                 "CREATE OPERATOR <=> (function = f, leftarg = int, rightarg = int)", "SELECT 1 <=> 2"),
    "cast": ("CREATE TYPE mood AS ENUM ('calm'); "
             "CREATE FUNCTION f(mood) RETURNS bigint LANGUAGE sql AS 'SELECT tick()'; "
             "CREATE CAST (mood AS bigint) WITH FUNCTION f", "SELECT 'calm'::mood::bigint"),
    "falsely stable": ("CREATE FUNCTION f() RETURNS bigint STABLE LANGUAGE plpgsql AS "
                       "'BEGIN RETURN tick(); END'", "SELECT f()"),
    "shadowed built-in": ("CREATE FUNCTION lower(text) RETURNS bigint LANGUAGE sql AS 'SELECT tick()'",
                          "SELECT lower('A'::text)"),
}
WRITING = {
    "writing CTE": ("", "WITH w AS (INSERT INTO item VALUES (-1) RETURNING n) SELECT n FROM w"),
    "for update": ("", "SELECT n FROM item WHERE n = 7 FOR UPDATE"),
    "select into": ("", "SELECT n INTO copied FROM item"),
}


@pytest.mark.parametrize("hiding_place", TICKING | WRITING)
def test_side_effect_happens_once(start_pooler, relay, db, hiding_place):
    setup, sql = (TICKING | WRITING)[hiding_place]
    db.query(TICK, setup)
    crowd = Crowd(start_pooler(entry=relay.entry))
    client, *riders = crowd.clients(3, search_path="public, pg_catalog")
    runs = 0

    def count_run(reply):
        nonlocal runs
        reply.check()
        runs += 1
        db.query("DROP TABLE IF EXISTS copied")

    for _ in range(5):
        count_run(client.attempt(sql))
    for reply in between_riders(crowd, riders, client, query(sql)):
        count_run(reply)
    assert crowd.counted({NOT_A_READ: 1, REFUSED_WRITE: 0})
    assert relay.count_sent(sql) == runs
    if hiding_place in TICKING:
        assert db.value("SELECT last_value FROM ticks") == str(runs)


def test_view_that_begins_to_write_while_its_readers_wait_runs_once_for_each(crowd, db, memo, extended):
    db.query("CREATE FUNCTION note() RETURNS int LANGUAGE sql AS 'INSERT INTO memo VALUES (1) RETURNING n'")
    requests = dict.fromkeys(crowd.clients(3), ask("SELECT n FROM v", extended))
    for _ in crowd.attempts():
        db.query("CREATE OR REPLACE VIEW v AS SELECT 0 AS n", "DELETE FROM memo")
        crowd.qualify(requests)
        crowd.queue(requests)
        db.query("CREATE OR REPLACE VIEW v AS SELECT note() AS n")
        crowd.release()
        assert [client.read_until().value for client in requests] == ["1"] * 3
        assert memo() == [1] * 3
        if crowd.counted({BEHIND: 2, REFUSED_WRITE: 3}):
            break
    assert values(crowd.rush(requests)) == ["1"] * 3
    assert crowd.counted({FIRST: 0, BEHIND: 0})
    assert memo() == [1] * 6


# The read-only mode in which riders run

def test_no_question_reveals_the_read_only_mode(crowd, db):
    db.query("CREATE VIEW mode AS SELECT current_setting('transaction_read_only')",
             "CREATE FUNCTION look(text) RETURNS text STABLE LANGUAGE sql AS 'SELECT current_setting($1)'")
    client, *riders = crowd.clients(3)
    # Each is first asked about a harmless setting, which may well earn it the right to ride.
    questions = [
        lambda name: query(f"SHOW {name}"),
        lambda name: query(f"SELECT current_setting('{name}')"),
        lambda name: query(f"SELECT current_setting('{name.upper()}', true)"),
        lambda name: query(f"SELECT current_setting('{name[:-3]}' || '{name[-3:]}')"),
        lambda name: query(f"SELECT look('{name}')"),
        lambda name: query(f"SELECT setting FROM pg_settings WHERE name = '{name}'"),
        lambda name: statement("SELECT current_setting($1)", name) + SYNC,
        lambda name: query("TABLE mode"),
    ]
    for question in questions * 4:
        client.exchange(question("work_mem")).check()
    for question in questions:
        for name in ["transaction_read_only", "default_transaction_read_only"]:
            for reply in between_riders(crowd, riders, client, question(name)):
                assert (reply.value, reply.only("S")) == ("off", []), question(name)


@pytest.mark.parametrize("write", [
    query("INSERT INTO memo VALUES (1)"),
    statement("INSERT INTO memo VALUES (1)") + SYNC,
    query("BEGIN") + query("INSERT INTO memo VALUES (1)") + query("COMMIT"),
], ids=["simple", "extended", "transaction"])
def test_write_right_after_a_ride(crowd, memo, write):
    clients = crowd.clients(2)
    for rides, replies in enumerate(crowd.rides(item_reads(clients)), 1):
        replies.append(clients[0].exchange(write, count=3 if b"BEGIN" in write else 1).check())
        assert [reply.only("S") for reply in replies] == [[]] * 3
        assert memo() == [1] * rides
        assert crowd.pooler.connect().parameters.get("default_transaction_read_only", "off") == "off"


def test_client_that_asked_for_read_only_keeps_it(crowd, memo):
    clients = crowd.clients(2, default_transaction_read_only="on")
    for _ in crowd.rides(item_reads(clients)):
        assert clients[0].sqlstate("INSERT INTO memo VALUES (1)") == "25006"
        crowd.holder.query("INSERT INTO memo VALUES (2)")
    assert set(memo()) == {2}


# Settings

SECRETS = f"""CREATE TABLE secret AS SELECT unnest(ARRAY['north', 'south', '{USER}', '{GROUP}']) AS tag;
              GRANT SELECT ON secret TO PUBLIC;
              ALTER TABLE secret ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
              CREATE POLICY own ON secret USING """
# name: (set-up, read, {how a client differs: what it must get})
DIFFERENCES = {
    "time zone": ("", "SELECT to_timestamp(0)", {"SET TimeZone = 'Asia/Tokyo'": "1970-01-01 09:00:00+09",
                                                 "": "1970-01-01 00:00:00+00"}),
    "search path": ("", "SELECT tag FROM ledger",
                    {f"SET search_path = {name}": name for name in ["north", "south"]}),
    "role": (SECRETS + "(tag = current_user)", "SELECT tag FROM secret",
             {f"SET ROLE {GROUP}": GROUP, "": USER}),
    "tenant": (SECRETS + "(tag = current_setting('app.tenant'))", "SELECT tag FROM secret",
               {f"SELECT set_config('app.tenant', '{name}', false)": name for name in ["north", "south"]}),
}


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_clients_ride_only_with_those_whose_settings_are_the_same(start_pooler, db, ledgers, difference):
    setup, sql, kinds = DIFFERENCES[difference]
    db.query(setup)
    crowd = Crowd(start_pooler())
    clients = crowd.clients(4)
    for client, change in zip(clients, [*kinds] * 2):
        client.query(change)
    for replies in crowd.rides(dict.fromkeys(clients, query(sql)), until={FIRST: 2, BEHIND: 2, STALLED: 0}):
        assert values(replies) == [*kinds.values()] * 2


def test_clients_that_differ_in_application_name_ride_together_and_keep_their_own(crowd):
    names = ["till", "stock", ""]
    clients = [crowd.connect(application_name=name) for name in names]
    for sql in ["SHOW application_name", "SELECT current_setting('application_name')",
                "SELECT application_name FROM pg_stat_activity WHERE pid = pg_backend_pid()"]:
        for replies in crowd.rides(item_reads(clients)):
            assert values(replies) == places(clients)
            assert [client.parameters["application_name"] for client in clients] == names
        for _ in range(4):
            assert values(crowd.rush(dict.fromkeys(clients, query(sql)))) == names


# Prepared statements and errors

def test_unnamed_statement_after_a_ride(crowd):
    a, b, simple, failing = crowd.clients(4)
    requests = {a: statement("SELECT $1::int + 100", 1) + SYNC,
                b: statement("SELECT $1::int + 200", 1) + SYNC,
                simple: query(read_item(3)), failing: statement("SELECT 'x'::int") + SYNC}
    for _ in crowd.attempts():
        crowd.qualify(requests | {failing: statement("SELECT '1'::int") + SYNC})
        for client in requests:
            client.prepare("", "SELECT 'earlier'")
        *replies, failure = crowd.rush(requests)
        rode = crowd.counted({BEHIND: 3, STALLED: 0})
        assert (values(replies), failure.sqlstates) == (["101", "201", "3"], ["22P02"])
        assert [simple.run("").sqlstates, failing.run("").sqlstates] == [["26000"]] * 2
        assert values([a.run("", 2), b.run("", 2)]) == ["102", "202"]
        if rode:
            break


def test_named_statements_ride_and_stay_their_clients(crowd):
    clients = crowd.clients(3)
    for hundreds, client in zip([100, 200, 100], clients):
        client.prepare("q", f"SELECT n + {hundreds} FROM item WHERE n = $1")
    for replies in crowd.rides({client: run("q", n) for n, client in enumerate(clients)}):
        assert values(replies) == ["100", "201", "102"]
        assert [client.value("EXECUTE q(5)") for client in clients] == ["105", "205", "105"]
    clients[0].query("DEALLOCATE q")
    assert clients[0].run("q", 1).sqlstates == ["26000"]
    assert values([client.run("q", 1) for client in clients[1:]]) == ["201", "101"]


def test_error_reaches_its_rider_alone(crowd, db, extended):
    def divisions(divisors):
        return {client: ask(f"SELECT 6 / (n - {2 - by}) FROM item WHERE n = 2", extended)
                for client, by in zip(clients, divisors)}

    clients = crowd.clients(4)
    requests = divisions([0, 1, 0, 2])
    expected = [db.owner.exchange(request) for request in requests.values()]
    assert [reply.sqlstates for reply in expected] == [["22012"], [], ["22012"], []]
    for replies in crowd.rides(requests, practice=divisions([1] * 4)):
        assert replies == expected


def test_error_names_the_statement_as_its_client_does(crowd, db):
    clients = crowd.clients(3)
    for client in [*clients, db.owner]:
        client.prepare("mine", "SELECT n FROM item WHERE n = $1")
    practice = {client: run("mine", n) for n, client in enumerate(clients)}
    requests = practice | {clients[1]: run("mine")}
    expected = [db.owner.exchange(request) for request in requests.values()]
    assert '"mine"' in expected[1].error.message
    for replies in crowd.rides(requests, practice, until={BEHIND: 2, NAMED_IN_ERROR: 1}):
        assert replies == expected


# The console

def explain(crowd, sql):
    (row,) = crowd.console.query(f"EXPLAIN {crowd.pooler.dbname} {sql}").records
    return row


def test_show_sharing_counts_for_each_pool(start_pooler, db):
    crowd = Crowd(start_pooler(databases={"other": {}}))
    assert crowd.pooler.serves(database="other")
    for _ in crowd.rides(item_reads(crowd.clients(3))):
        pass
    reply = crowd.pooler.console(WATCHER).query("SHOW SHARING")
    assert [column.name for column in reply.columns] == ["database", "user", "outcome", "reason", "requests"]
    counts = {row[:4]: int(row[4]) for row in reply.rows}
    assert len(counts) == len(reply.rows)
    assert {outcome for _, _, outcome, _ in counts} == {"shared", "alone", "taken back"}
    assert counts[db.dbname, USER, *BEHIND] >= 2
    assert counts["other", USER, *BEHIND] == 0
    assert sum(count for key, count in counts.items() if key[0] == "other") == 1


def test_explain_tells_whether_a_statement_would_ride(start_pooler, db):
    db.query(TICK, "CREATE VIEW v AS SELECT tick()")
    crowd = Crowd(start_pooler())
    for _ in crowd.rides(item_reads(crowd.clients(2))):
        pass
    for _ in crowd.attempts():
        crowd.qualify(item_reads([crowd.holder]))
        if (row := explain(crowd, read_item(42)))["shared"] == "yes":
            break
    assert list(row) == ["shared", "reason", "verdict", "effects"] and row["verdict"] == "read"
    for sql, reason in {"SELECT max(n), 'never; run' FROM item": "not known to be short",
                        "SELECT * FROM v": "not a read", "DELETE FROM item": "not a read",
                        read_item(1) + " FOR UPDATE": "not a read", "BEGIN": "transaction block"}.items():
        row = explain(crowd, sql)
        assert (row["shared"], row["reason"]) == ("no", reason), sql
    assert db.query("SELECT count(*), (SELECT is_called FROM ticks) FROM item").rows == [("100", "f")]
    for command in ["EXPLAIN", "EXPLAIN absent SELECT 1"]:
        assert crowd.console.attempt(command).error.severity == "ERROR"
