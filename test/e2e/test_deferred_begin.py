"""A plain BEGIN is answered before a server has seen it."""

import pytest

from harness.waiting import wait_until
from harness.wire import INT4, SYNC, ask, bind, describe, execute, parse, query, statement

INSERT = "INSERT INTO memo VALUES (1)"


@pytest.mark.parametrize("sql, tag", [("BEGIN", "BEGIN"), ("begin work;", "BEGIN"),
                                      ("START TRANSACTION", "START TRANSACTION")])
def test_begin_is_answered_while_the_pool_is_full(pooler, memo, sql, tag):
    holder, client = pooler.clients(2)
    holder.begin()
    reply = client.query(sql)
    assert (reply.tags, reply.statuses) == ([tag], "T")
    holder.query("COMMIT")
    assert client.query(INSERT).kinds == "CZ"
    client.query("ROLLBACK")
    assert memo() == []


@pytest.mark.parametrize("then, tags, notices, status", [
    ("COMMIT", ["COMMIT"], 0, "I"), ("ROLLBACK", ["ROLLBACK"], 0, "I"), ("BEGIN", ["BEGIN"], 1, "T"),
    ("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", ["SET"], 0, "T"), ("SAVEPOINT p", ["SAVEPOINT"], 0, "T"),
    ("", [], 0, "T"), ("SELEC", [], 0, "E"), ("VACUUM", [], 0, "E"), ("EXECUTE absent", [], 0, "E"),
])
def test_what_follows_begin_is_inside_the_transaction(endpoint, extended, then, tags, notices, status):
    client = endpoint.connect(options="-c work_mem=9MB")
    endpoint.connect().query("DO 'BEGIN END'")
    assert client.exchange(ask("BEGIN", extended)).statuses == "T"
    reply = client.exchange(ask(then, extended))
    assert (reply.tags, len(reply.notices), reply.statuses) == (tags, notices, status)


@pytest.mark.parametrize("messages, kinds, status", [
    (parse("", "BEGIN", [INT4]) + bind("", 1) + execute(), "12CZ", "T"),
    (parse("b", "BEGIN", [INT4]) + describe("b"), "1tnZ", "I"),
    (parse("", "BEGIN"), "1Z", "I"),
    (parse("", "BEGIN") + bind("", 1) + execute(), "1EZ", "I"),
    (parse("", "BEGIN") + bind("", portal="p") + execute("p"), "12CZ", "T"),
    (parse("", "BEGIN") + bind("") + execute("other"), "12EZ", "I"),
    (parse("", "BEGIN") + bind("") + describe("") + execute(), "12tnCZ", "T"),
], ids=["parameter", "described", "parsed only", "surplus value", "portal", "wrong portal", "describe"])
def test_begin_in_an_unusual_form_gets_the_servers_answer(endpoint, messages, kinds, status):
    reply = endpoint.connect().exchange(messages, SYNC)
    assert (reply.kinds, reply.statuses) == (kinds, status)


def test_lone_sync_and_a_refused_bind_after_begin(endpoint):
    client = endpoint.connect()
    client.query("BEGIN")
    assert client.exchange(SYNC).statuses == "T"
    assert client.run("absent").statuses == "E"
    assert client.sqlstate("SELECT 1") == "25P02"


def test_begin_reaches_the_server_alone_if_nothing_follows(endpoint, db):
    client = endpoint.connect()
    client.query("BEGIN")
    db.await_backends(1, "state = 'idle in transaction'")
    later = db.value("SELECT clock_timestamp()")
    assert client.value(f"SELECT now() < '{later}'") == "t"


def test_client_that_leaves_after_begin_leaves_nothing_open(endpoint):
    a, b = endpoint.clients(2)
    a.query("BEGIN")
    a.vanish()
    assert b.query("SELECT 1").statuses == "I"


@pytest.mark.parametrize("begin", ["answered", "queued"])
def test_cancel_in_the_queue_after_begin_aborts_the_transaction(pooler, memo, begin):
    holder, client = pooler.clients(2)
    holder.begin()
    if begin == "answered":
        client.query("BEGIN")
        pooler.enqueue(client, query(INSERT))
    else:
        pooler.enqueue(client, statement("BEGIN ISOLATION LEVEL SERIALIZABLE"), statement(INSERT), SYNC)
    # The pooler may be waiting on behalf of the BEGIN alone, and not have read the insert yet.
    wait_until(lambda: client.cancel() or client.has_input(within=0.2))
    reply = client.read_until()
    assert (reply.sqlstates, reply.statuses) == (["57014"], "E")
    holder.query("COMMIT")
    assert client.sqlstate("INSERT INTO memo VALUES (2)") == "25P02"
    assert client.query("COMMIT").tags == ["ROLLBACK"]
    assert client.works() and memo() == []


def test_request_behind_a_queued_begin_can_be_cancelled(pooler, memo):
    holder, client = pooler.clients(2)
    holder.begin()
    client.query("BEGIN")
    pooler.await_pool(cl_waiting=1)
    client.send(query(INSERT))
    wait_until(lambda: any(int(row["wait_us"]) for row in pooler.show("CLIENTS")))
    client.cancel()
    reply = client.read_until()
    assert (reply.sqlstates, reply.statuses) == (["57014"], "E")
    holder.query("COMMIT")
    assert client.query("COMMIT").tags == ["ROLLBACK"]
    assert memo() == []


@pytest.mark.parametrize("command", ["PAUSE", "SHUTDOWN WAIT_FOR_SERVERS"])
def test_transaction_may_finish_though_a_command_comes_straight_after_its_begin(start_pooler, memo, command):
    pooler = start_pooler(workers=1)
    client, console = pooler.connect(), pooler.console()
    pooler.await_pool(sv_idle=1)
    client.query("BEGIN")
    console.send(query(command))
    pooler.await_log(f"{command} command issued")
    client.query(INSERT, "COMMIT")
    assert memo() == [1] and console.read_until().check()
