"""A rejected statement does not run, however it is sent, and fails as if the server had refused."""

import pytest

from harness import wire
from harness.crowd import ITEMS, Crowd, item_reads, places, read_item
from harness.endpoint import SUPERUSER

DENIED = "42501"
FORBIDDEN = "INSERT INTO memo VALUES (13)"
NO_13 = {"no": {"pattern": r"(?i)^insert\b.*\b13\b", "reject": "unlucky"}}
LO_CREAT = 957


def allowed(number):
    return f"INSERT INTO memo VALUES ({number})"


@pytest.fixture(params=["transaction", "session"])
def pooler(request, start_pooler, memo):
    return start_pooler(pool_mode=request.param, rules=NO_13)


@pytest.fixture
def client(pooler):
    return pooler.connect()


def outline(reply):
    return reply.kinds, reply.sqlstates, reply.statuses, reply.tags


def test_it_fails_as_a_statement_that_the_server_cannot_parse(client, db, memo):
    """The server's own error for an unknown table comes at the same points."""
    def scenes(bad):
        good, batch = wire.query(allowed(1)), wire.statement
        for ask in [wire.query(bad), batch(bad) + wire.SYNC, wire.parse("s", bad) + wire.SYNC]:
            yield [ask]
            yield [good, ask, good]
            yield [wire.query("BEGIN"), ask, good, wire.query("COMMIT")]
            yield [wire.query("BEGIN"), good, wire.query("SAVEPOINT s"), ask, wire.query("ROLLBACK TO s"),
                   wire.query("COMMIT")]
        yield [batch(allowed(1)) + batch(bad) + batch(allowed(1)) + wire.SYNC, good]
        yield [batch("BEGIN") + batch(bad) + wire.SYNC, good, wire.query("COMMIT")]
        yield [wire.parse("s", bad) + wire.SYNC, wire.bind("s") + wire.execute() + wire.SYNC]

    def play(actor, bad):
        db.query("TRUNCATE memo")
        replies = []
        for requests in scenes(bad):
            replies.append(actor.exchange(*requests, count=len(requests)))
            replies.extend(actor.exchange(request) for request in requests)
        return str([*map(outline, replies)]).replace("42P01", DENIED).split("), ("), memo()

    assert play(client, FORBIDDEN) == play(db.connect(), "INSERT INTO absent VALUES (13)")
    assert client.attempt(FORBIDDEN).error.message == "unlucky"


def test_in_statement_mode(start_pooler, memo, extended):
    client = start_pooler(pool_mode="statement", rules=NO_13).connect()
    requests = [wire.ask(sql, extended) for sql in [allowed(1), FORBIDDEN, allowed(2)]]
    assert client.exchange(*requests, count=3).sqlstates == [DENIED] and memo() == [1, 2]


def test_sent_byte_by_byte_or_flushed(client, memo):
    for request in [wire.query(FORBIDDEN), wire.statement(FORBIDDEN) + wire.SYNC,
                    wire.statement(allowed(1)) + wire.FLUSH + wire.statement(FORBIDDEN) + wire.SYNC]:
        client.send_split(request)
        assert client.read_until().sqlstates == [DENIED]
    assert client.exchange(wire.statement(FORBIDDEN), wire.FLUSH, until="E").sqlstates == [DENIED]
    assert client.exchange(wire.statement(allowed(1)), wire.SYNC).kinds == "Z"
    assert memo() == []


def test_at_the_end_of_a_long_pipeline(client, memo):
    reply = client.exchange(*[wire.statement(allowed(1))] * 100, wire.statement(FORBIDDEN), wire.SYNC)
    assert reply.sqlstates == [DENIED] and memo() == []


def test_behind_other_statements_of_a_query(client, memo):
    for before in [";", "SELECT 1;\n", f"BEGIN; {allowed(1)}; COMMIT; ", "SELECT ';'; /* ; */;"]:
        reply = client.attempt(before + FORBIDDEN)
        assert (reply.sqlstates, reply.statuses) == ([DENIED], "I")
    assert client.value(f"SELECT '; {FORBIDDEN}'") and memo() == []


def test_in_a_large_statement(client, memo, extended):
    def insert(number, size):
        return client.exchange(wire.ask(f"INSERT INTO memo /* {'x' * size} */ VALUES ({number})", extended))

    assert insert(13, 300_000).sqlstates == [DENIED]
    assert insert(1, 300_000).sqlstates == []
    assert "too long" in insert(13, 16 << 20).error.fields["D"]
    assert client.works() and memo() == [1]


def test_behind_a_long_statement_name(client, memo):
    name = "s" * 100_000
    reply = client.exchange(wire.parse(name, FORBIDDEN), wire.bind(name[:63]), wire.execute(), wire.SYNC)
    assert reply.sqlstates == [DENIED] and memo() == []


def test_prepared_before_the_rule_came(pooler, client, memo):
    pooler.reload(rules={})
    client.prepare("bad", FORBIDDEN)
    client.prepare("good", allowed(1))
    client.query(f"PREPARE by_sql AS {FORBIDDEN}")
    pooler.reload(rules={"no": {"pattern": r"\(13\)", "reject": "unlucky"}})
    # A session's own statements are closed instead.
    refused = [DENIED] if pooler.settings["pool_mode"] == "transaction" else ["26000"]
    for name in ["bad", "by_sql"]:
        assert client.run(name).sqlstates == refused
        for sql in [f"EXECUTE {name}", f"SELECT 1; EXPLAIN ANALYZE EXECUTE {name}"]:
            for extended in [False, ";" not in sql]:
                assert client.exchange(wire.ask(sql, extended)).sqlstates == refused
    client.run("good").check()
    assert memo() == [1]


def test_a_client_can_be_held_to_a_list_of_statements(pooler, client, memo):
    pooler.reload(rules={"reads": {"pattern": "^SELECT", "route": "primary"}, "rest": {"reject": "no"}})
    assert client.query("SELECT 1; SELECT 2").column == ["1", "2"]
    client.prepare("read", "SELECT 3")
    assert client.exchange(wire.describe("read"), wire.SYNC).kinds == "tTZ"
    assert client.run("read").value == "3"
    for request in [wire.query(f"SELECT 1; {allowed(1)}"), wire.query("BEGIN"), wire.query("DEALLOCATE read"),
                    wire.statement("BEGIN") + wire.SYNC, wire.function_call(LO_CREAT, -1)]:
        reply = client.exchange(request)
        assert (reply.sqlstates, reply.statuses) == ([DENIED], "I")
    assert client.works() and memo() == []


def test_a_client_that_may_do_nothing_can_still_roll_back(pooler, client, memo, extended):
    client.query("BEGIN", allowed(1))
    pooler.reload(rules={"all": {"reject": "closed"}})
    assert client.sqlstate("COMMIT") == client.sqlstate(f"ROLLBACK; {allowed(2)}") == DENIED
    assert client.exchange(wire.ask("ROLLBACK", extended)).check().statuses == "I"
    assert memo() == []


def test_a_text_that_would_stall_the_search(pooler, client):
    pooler.reload(rules={"slow": {"pattern": "(x+)+[yz]", "reject": "no"}})
    assert client.sqlstate(f"SELECT '{'x' * 100}'") == DENIED
    assert client.value("SELECT 'xxx'") == "xxx"


def test_in_another_encoding(start_pooler):
    pooler = start_pooler(rules={"no": {"pattern": r"\xe9t\xe9", "reject": "no"}})
    client = pooler.connect(client_encoding="LATIN1")
    assert client.attempt("SELECT 'été'".encode("latin-1")).sqlstates == [DENIED]
    assert client.attempt("SELECT 'été'".upper().encode("latin-1")).sqlstates == []


def test_over_a_replication_connection(start_pooler, memo):
    client = start_pooler(rules=NO_13).connect(SUPERUSER, replication="database")
    client.query("IDENTIFY_SYSTEM", allowed(1))
    client.send_split(wire.query(FORBIDDEN))
    assert client.fatal().sqlstate == DENIED and memo() == [1]


def test_among_reads_that_share_a_connection(start_pooler, db):
    db.query(ITEMS)
    crowd = Crowd(start_pooler(rules={"no": {"pattern": "= 13", "reject": "unlucky"}}))
    riders, intruder = crowd.clients(3), crowd.connect()
    for replies in crowd.rides(item_reads(riders)):
        assert [reply.value for reply in replies] == places(riders)
    crowd.queue(item_reads(riders))
    assert intruder.sqlstate(read_item(13)) == DENIED
    crowd.release()
    assert [rider.read_until().value for rider in riders] == places(riders)
