"""Servers that are down, restarting or refusing, and clients that vanish."""

import signal
import time

import pytest

from harness.endpoint import USER
from harness.waiting import wait_until
from harness.wire import FLUSH, Message, cstring, query, startup, statement

RETRY = {"server_login_retry": 0.1}


def test_servers_own_idle_timeout_is_relayed_alone(endpoint):
    a, b = endpoint.clients(2)
    a.query("SET idle_in_transaction_session_timeout = 100")
    a.send(query("BEGIN"), query("SELECT 1"))
    error = a.fatal()
    assert error.sqlstate == "25P03"
    assert error.message == "terminating connection due to idle-in-transaction timeout"
    assert b.setting("idle_in_transaction_session_timeout") == "0"


def test_terminated_backend_is_relayed_alone(endpoint, db):
    a, b = endpoint.clients(2)
    a.send(query("SELECT pg_sleep(60)"))
    db.terminate(db.await_sleeper())
    error = a.fatal()
    assert (error.sqlstate, error.message) == ("57P01", "terminating connection due to administrator command")
    assert b.works()


def test_idle_server_that_dies_is_replaced_unseen(pooler, db):
    client = pooler.connect()
    client.query("SET work_mem = '9MB'")
    pid = client.backend_pid()
    pooler.await_pool(sv_active=0)
    db.terminate(pid)
    wait_until(lambda: not pooler.show("SERVERS", remote_pid=pid))
    assert client.setting("work_mem") == "9MB"


def test_session_client_shares_the_fate_of_its_server(start_pooler, db):
    client = start_pooler(pool_mode="session").connect()
    db.terminate(client.backend_pid())
    assert client.fatal().sqlstate == "57P01"


def test_missing_database_gives_the_servers_error_to_every_waiter(start_pooler, relay, db):
    relay.to_client.hold()
    pooler = start_pooler(entry=relay.entry | {"dbname": "absent"})
    waiters = [pooler.open() for _ in range(4)]
    for client in waiters:
        client.send(startup({"user": USER, "database": pooler.dbname}))
    wait_until(lambda: pooler.log.count("login attempt") == 4)
    relay.to_client.release()
    expected = db.refusal(database="absent").fields
    assert expected["C"] == "3D000"
    assert [client.fatal().fields for client in waiters] == [expected] * 4


@pytest.mark.parametrize("state", ["running", "in a transaction"])
def test_lost_server_is_an_error_for_its_client_only(start_pooler, relay, gate, memo, state):
    pooler = start_pooler(entry=relay.entry, **RETRY)
    a, b = pooler.clients(2)
    a.query("BEGIN", "INSERT INTO memo VALUES (1)")
    if state == "running":
        gate.block(a)
    pooler.enqueue(b, query("SELECT count(*) FROM memo"))
    relay.cut()
    assert a.fatal().sqlstate == "08006"
    assert b.read_until().value == "0"


def test_write_whose_reply_is_lost_is_not_repeated(start_pooler, relay, memo):
    def lose_reply(link, item):
        if item == Message("C", cstring("INSERT 0 1")):
            link.cut()
        return item

    relay.to_client.rewrite = lose_reply
    client = start_pooler(entry=relay.entry, **RETRY).connect()
    client.send(query("INSERT INTO memo VALUES (1)"))
    assert client.fatal().sqlstate == "08006"
    assert memo() == [1]


def test_no_error_is_spliced_into_a_message_that_was_cut_short(start_pooler, relay):
    def cut_short(link, item):
        if len(item.body) > 500_000:
            link.near.sendall(bytes(item)[:-20])
            link.cut()
        return item

    relay.to_client.rewrite = cut_short
    client = start_pooler(entry=relay.entry).connect()
    client.send(query("SELECT repeat('x', 1000000)"))
    assert client.read_to_end().rows == []


def test_server_that_is_down_at_the_start(start_pooler, relay):
    relay.stop()
    pooler = start_pooler(entry=relay.entry, databases={"healthy": {}}, client_login_timeout=0.5, **RETRY)
    assert pooler.refusal().sqlstate == "08006"
    wait_until(lambda: pooler.serves(database="healthy"))
    relay.start()
    wait_until(pooler.serves)


def test_query_while_the_server_is_down(start_pooler, relay):
    pooler = start_pooler(entry=relay.entry, **RETRY)
    first, second, patient = pooler.clients(3)
    pooler.await_pool(sv_active=0)
    relay.stop()
    wait_until(lambda: not pooler.show("SERVERS"))
    pooler.reload(query_wait_timeout=0.5)
    first.send(query("SELECT 1"))
    assert first.fatal().sqlstate in ("08006", "53300")  # it may wait, in case the server comes back
    second.send(query("SELECT 1"))
    assert second.fatal().sqlstate == "08006"
    relay.start()
    pooler.reload(query_wait_timeout=None)
    wait_until(pooler.serves)
    assert patient.works()


def test_retries_back_off(start_pooler, relay):
    def refuse(link, item):
        link.cut()
        return b""

    relay.to_server.rewrite = refuse
    pooler = start_pooler(entry=relay.entry | {"user": USER}, default_pool_size=5, min_pool_size=5,
                          server_login_retry=0.4, client_login_timeout=0.02)
    wait_until(lambda: relay.links)
    started = time.monotonic()
    while (elapsed := time.monotonic() - started) < 1:
        assert not pooler.serves()
    assert len(relay.links) <= 15 + elapsed * 5


def test_pool_makes_do_when_the_server_allows_no_more_connections(start_pooler, db):
    db.server.admin.query(f"ALTER DATABASE {db.dbname} CONNECTION LIMIT 1")
    pooler = start_pooler(default_pool_size=3, **RETRY)
    a, b = pooler.clients(2)
    a.begin()
    pooler.enqueue(b, query("SELECT 1"))
    pooler.await_log("too many connections for database")
    a.query("COMMIT")
    assert b.read_until().value == "1"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["fast", "immediate"])
def test_idle_client_rides_out_a_restart(start_pooler, start_postgres, how):
    server = start_postgres()
    pooler = start_pooler(database=server.create_database(), default_pool_size=2, **RETRY)
    idle, busy = pooler.clients(2)
    idle.query("SET work_mem = '9MB'")
    idle.prepare("q", "SELECT current_setting('work_mem')")
    busy.begin()
    assert idle.works()
    server.restart(how)
    assert busy.fatal().sqlstate == ("57P01" if how == signal.SIGINT else "08006")
    wait_until(pooler.serves)
    assert idle.run("q").value == "9MB"


def test_waiters_outlast_a_server_that_is_starting_up(start_pooler, relay):
    starting_up = Message("E", b"SFATAL\0VFATAL\0C57P03\0Mthe database system is starting up\0\0")

    def refuse_twice(link, item):
        if link not in relay.links[:2]:
            return item
        link.near.sendall(bytes(starting_up))
        link.cut()
        return b""

    relay.to_server.rewrite = refuse_twice
    assert start_pooler(entry=relay.entry, **RETRY).serves()
    assert len(relay.links) == 3


@pytest.mark.parametrize("leave", ["close", "vanish"])
@pytest.mark.parametrize("work, until", [
    (query("BEGIN; INSERT INTO memo VALUES (1)"), "Z"),
    (query("BEGIN; INSERT INTO memo VALUES (1); SELECT 1/0"), "Z"),
    (statement("INSERT INTO memo VALUES (1)") + FLUSH, "C"),
    (statement("INSERT INTO memo VALUES (1)") + statement("SELECT 1/0"), "E"),
], ids=["open", "failed", "unsynced", "unsynced and failed"])
def test_work_of_a_client_that_leaves_is_rolled_back(endpoint, memo, work, until, leave):
    a, b = endpoint.clients(2)
    a.exchange(work, until=until)
    getattr(a, leave)()
    reply = b.query("BEGIN; LOCK memo; SELECT count(*) FROM memo; COMMIT")
    assert (reply.column, reply.notices, reply.statuses) == (["0"], [], "I")
