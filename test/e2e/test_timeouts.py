"""The timeouts that end a client's connection.

To show that a timeout spares one client, these tests let it end another that started later, or wait for
several times its length. A timeout that could hit the set-up is turned on by a reload.
"""

import time

import pytest

from harness.endpoint import USER
from harness.waiting import wait_until
from harness.wire import ask, query, startup

SHORT = 0.2


def globally(name):
    return {name: SHORT}


def for_the_user(name):
    return {"users": {USER: {name: SHORT}}}


SCOPES = pytest.mark.parametrize("scope", [globally, for_the_user])


def assert_ended(client, sqlstate, text):
    error = client.fatal()
    assert error.sqlstate == sqlstate and text in error.message, error


def test_query_wait_timeout(pooler, memo, extended):
    holder, waiter = pooler.clients(2)
    holder.begin()
    pooler.reload(query_wait_timeout=SHORT)
    sent_at = time.monotonic()
    waiter.send(ask("INSERT INTO memo VALUES (1)", extended))
    assert_ended(waiter, "53300", "query_wait_timeout")
    assert time.monotonic() - sent_at > SHORT / 2
    assert holder.query("COMMIT").tags == ["COMMIT"]
    assert memo() == []


def test_query_wait_timeout_spares_a_running_query(pooler, gate):
    runner, waiter = pooler.clients(2)
    gate.block(runner)
    pooler.reload(query_wait_timeout=SHORT)
    waiter.send(query("SELECT 1"))
    assert waiter.fatal().sqlstate == "53300"
    gate.open()
    assert runner.read_until().value == "through"


def test_query_wait_notify_tells_a_waiter_once(pooler):
    holder, waiter = pooler.clients(2)
    holder.begin()
    pooler.reload(query_wait_notify=0.1)
    (notice,) = waiter.exchange(query("SELECT 1"), until="N").notices
    assert "client being queued" in notice
    assert not waiter.has_input(within=0.4)
    holder.query("COMMIT")
    assert waiter.read_until().value == "1"


@SCOPES
def test_query_timeout_ends_a_running_query(start_pooler, db, scope):
    pooler = start_pooler()
    client = pooler.connect()
    assert client.works()
    pooler.reload(**scope("query_timeout"))
    client.send(query("SELECT pg_sleep(60)"))
    error = client.fatal()
    assert error.sqlstate == "57014" and "query timeout" in error.message.replace("_", " ")
    db.await_backends(0, "wait_event = 'PgSleep'")


def test_query_timeout_ends_a_queued_query_but_spares_a_pause_in_a_transaction(pooler):
    holder, waiter = pooler.clients(2)
    holder.begin()
    pooler.reload(query_timeout=SHORT)
    waiter.send(query("SELECT 1"))
    assert_ended(waiter, "57014", "query_timeout")
    pooler.reload(query_timeout=0)
    assert holder.query("COMMIT").tags == ["COMMIT"]


@SCOPES
@pytest.mark.parametrize("sql", ["BEGIN", "BEGIN; INSERT INTO memo VALUES (1)", "BEGIN; SELECT 1/0"])
def test_idle_transaction_timeout(start_pooler, db, memo, scope, sql):
    pooler = start_pooler(**scope("idle_transaction_timeout"))
    idle, offender = pooler.clients(2)
    assert idle.works()
    offender.attempt(sql)
    assert_ended(offender, "25P03", "idle transaction timeout")
    reply = idle.query("SELECT count(*) FROM memo")
    assert (reply.value, reply.statuses) == ("0", "I")


def test_idle_transaction_timeout_spares_a_running_query(start_pooler):
    client = start_pooler(idle_transaction_timeout=SHORT).connect()
    reply = client.exchange(query("BEGIN"), query(f"SELECT pg_sleep({3 * SHORT}); COMMIT"), count=2)
    assert reply.check().tags == ["BEGIN", "SELECT 1", "COMMIT"]


@SCOPES
@pytest.mark.parametrize("then", ["SELECT 1", "SELECT pg_sleep(60)"], ids=["idle", "running"])
def test_transaction_timeout(start_pooler, memo, scope, then):
    client = start_pooler(**scope("transaction_timeout")).connect()
    client.send(query(f"BEGIN; INSERT INTO memo VALUES (1); {then}"))
    assert_ended(client, "25P04", "transaction timeout")
    assert memo() == []


def test_transaction_timeout_is_not_put_off_by_activity(start_pooler):
    client = start_pooler(transaction_timeout=SHORT).connect()
    client.send(query("BEGIN"), query("SELECT pg_sleep(0.02)") * 1000)
    reply = client.read_to_end()
    assert reply.sqlstates == ["25P04"]


def test_transaction_timeout_spares_a_session_between_transactions(start_pooler):
    pooler = start_pooler(pool_mode="session", default_pool_size=2)
    idle, offender = pooler.clients(2)
    idle.query("BEGIN", "SELECT 1", "COMMIT")
    pooler.reload(transaction_timeout=SHORT)
    offender.send(query("BEGIN"))
    assert offender.fatal().sqlstate == "25P04"
    pooler.reload(transaction_timeout=0)
    assert idle.works()


@SCOPES
def test_client_idle_timeout(start_pooler, scope):
    assert_ended(start_pooler(**scope("client_idle_timeout")).connect(), "57P05", "client_idle_timeout")


def test_client_idle_timeout_spares_other_users_and_busy_clients(pooler):
    other_user, holder, waiter = pooler.connect("ant"), pooler.connect(), pooler.connect()
    holder.begin()
    pooler.enqueue(waiter, query("SELECT 1"))
    pooler.reload(**for_the_user("client_idle_timeout"))
    assert pooler.connect().fatal().sqlstate == "57P05"
    assert other_user.works()
    holder.query("COMMIT")
    assert waiter.read_until().value == "1"


@pytest.mark.parametrize("length", [3, None], ids=["in the startup packet", "before the password"])
def test_client_login_timeout(start_pooler, length):
    pooler = start_pooler(auth_type="md5")
    settled = pooler.connect()
    pooler.reload(client_login_timeout=SHORT)
    slow = pooler.open()
    slow.send(startup({"user": USER, "database": pooler.dbname})[:length])
    assert_ended(slow, "57014", "client_login_timeout")
    assert settled.works()


def test_client_login_timeout_while_the_server_is_silent(start_pooler, relay):
    relay.to_client.hold()
    pooler = start_pooler(entry=relay.entry, client_login_timeout=SHORT)
    error = wait_until(lambda: (refusal := pooler.refusal()).sqlstate != "57014" and refusal)
    assert error.sqlstate == "08006" and "client_login_timeout (server down)" in error.message


def test_server_connect_timeout(start_pooler, relay):
    relay.to_client.hold()
    pooler = start_pooler(entry=relay.entry, server_connect_timeout=SHORT, server_login_retry=0.05)
    client = pooler.open()
    client.send(startup({"user": USER, "database": pooler.dbname}))
    pooler.await_log("closing because: connect timeout")
    wait_until(lambda: relay.links[0].closed)
    relay.to_client.release()
    wait_until(pooler.serves)
