"""A cancel request hits its own client's query, and never another's."""

import random
import time

import pytest

from harness import wire
from harness.gate import Gate
from harness.waiting import repeating, wait_until
from harness.wire import FLUSH, SYNC, ask, query, statement

INSERT = "INSERT INTO memo VALUES (20)"


@pytest.mark.parametrize("mode", ["session", "transaction", "statement"])
def test_cancel_ends_a_running_query_although_the_pool_is_full(start_endpoint, gate, mode, extended):
    client = start_endpoint(pool_mode=mode, max_db_connections=1).connect()
    client.send(ask(gate.sql, extended))
    gate.await_arrivals()
    client.cancel()
    reply = client.read_until()
    assert (reply.sqlstates, reply.statuses) == (["57014"], "I")
    assert client.works()


def test_cancel_works_at_the_client_limit(start_pooler, gate):
    client = start_pooler(max_client_conn=1).connect()
    gate.block(client)
    client.cancel()
    assert client.read_until().sqlstates == ["57014"]


def test_cancel_aborts_a_transaction(endpoint, gate):
    client = endpoint.connect()
    client.query("BEGIN")
    gate.block(client)
    client.cancel()
    assert client.read_until().statuses == "E"
    assert client.query("COMMIT").tags == ["ROLLBACK"]


def test_cancel_spares_the_rest_of_a_pipeline(endpoint, gate):
    client = endpoint.connect()
    client.send(statement(gate.sql), SYNC, statement("SELECT 2"), SYNC)
    gate.await_arrivals()
    client.cancel()
    reply = client.read_until(count=2)
    assert (reply.sqlstates, reply.column) == (["57014"], ["2"])


def test_wrong_key_and_another_clients_key_do_nothing(endpoint, gate):
    idle, busy, gone = endpoint.clients(3)
    assert idle.works() and gone.works()
    gone.close()
    gate.block(busy)
    for position in [3, 4, 7]:
        wrong = bytearray(busy.key)
        wrong[position] ^= 0x40
        busy.cancel(bytes(wrong))
    idle.cancel()
    gone.cancel()
    assert not busy.has_input(within=0.1)
    gate.open()
    assert busy.read_until().value == "through"
    assert idle.works()


def test_keys_are_distinct_and_their_pids_positive(pooler):
    keys = [client.key for client in pooler.clients(50)]
    assert len({key[4:] for key in keys}) == 50
    assert all(len(key) == 8 and key[0] < 0x80 for key in keys)


def test_slow_cancel_does_not_land_on_the_next_owner(start_pooler, relay, db):
    relay.cancels.hold()
    a, b = start_pooler(entry=relay.entry).clients(2)
    first, second = Gate(db), Gate(db)
    first.block(a)
    canceller = a.start_cancel()
    wait_until(lambda: relay.cancel_keys)
    first.open()
    b.send(query(second.sql))
    assert not b.has_input(within=0.2)
    relay.cancels.release()
    assert canceller.read_to_end() == []
    assert a.read_until().value == "through"
    second.await_arrivals()
    second.open()
    assert b.read_until().value == "through"


def test_cancels_racing_with_the_end_of_their_queries(start_pooler, relay):
    a, b = start_pooler(entry=relay.entry).clients(2)
    relay.connect_delay = 0.015
    rng = random.Random(1)
    with repeating(lambda: b.query("SELECT pg_sleep(0.01)")):
        for _ in range(40):
            a.send(query("SELECT pg_sleep(0.01)"))
            time.sleep(rng.uniform(0, 0.025))
            a.cancel()
            assert a.read_until().sqlstates in ([], ["57014"])
    assert a.query("SELECT 1").kinds == "TDCZ"


def test_cancel_wait_timeout_gives_up_on_the_server_connection(start_pooler, relay, gate):
    relay.cancels.hold()
    pooler = start_pooler(entry=relay.entry, cancel_wait_timeout=0.2)
    a, b = pooler.clients(2)
    pid = a.backend_pid()
    gate.block(a)
    a.cancel()
    pooler.await_log("cancel_wait_timeout")
    gate.open()
    assert a.read_until().value == "through"
    # The request may yet arrive, so that backend is safe for nobody else.
    assert b.backend_pid() != pid


def test_cancel_between_transactions_spares_a_later_query(start_pooler, relay):
    def hold_what_follows_the_set(link, item):
        if b"SET work_mem" in item.body:
            relay.to_server.hold()
        return item

    client = start_pooler(entry=relay.entry).connect()
    relay.to_server.rewrite = hold_what_follows_the_set
    client.query("SET work_mem = '7MB'")
    client.send(wire.SYNC)
    client.cancel()
    relay.to_server.release()
    assert client.read_until().kinds == "Z" and client.works()


def test_cancel_of_a_queued_query(pooler, memo, extended):
    holder, waiter = pooler.clients(2)
    holder.begin()
    pooler.enqueue(waiter, ask(INSERT, extended))
    waiter.cancel()
    reply = waiter.read_until()
    assert (reply.kinds, reply.sqlstates, reply.statuses) == ("EZ", ["57014"], "I")
    assert reply.error.severity == "ERROR"
    assert holder.query("COMMIT").tags == ["COMMIT"]
    assert waiter.value("SELECT count(*) FROM memo") == "0"


def test_cancel_of_a_queued_exchange_discards_up_to_a_later_sync(pooler, memo):
    holder, waiter = pooler.clients(2)
    holder.begin()
    pooler.enqueue(waiter, wire.parse("q", INSERT), FLUSH)
    waiter.cancel()
    assert waiter.read_until("E").sqlstates == ["57014"]
    holder.query("COMMIT")
    assert waiter.exchange(statement(INSERT), query(INSERT), SYNC).kinds == "Z"
    assert waiter.run("q").sqlstates == ["26000"]
    assert memo() == []


def test_cancel_of_a_queued_query_spares_the_next_one(pooler, memo):
    holder, waiter = pooler.clients(2)
    holder.begin()
    pooler.enqueue(waiter, query(INSERT), query("INSERT INTO memo VALUES (21)"))
    waiter.cancel()
    assert waiter.read_until().sqlstates == ["57014"]
    holder.query("COMMIT")
    waiter.read_until().check()
    assert memo() == [21]


@pytest.mark.parametrize("reset", [False, True], ids=["close", "reset"])
def test_query_of_a_vanished_client_is_stopped(pooler, db, reset):
    bystander = pooler.connect()
    sleeping = "wait_event = 'PgSleep'"
    for number in range(11):
        client = pooler.connect()
        client.send(query(f"SELECT pg_sleep(600), {number}"))
        db.await_backends(1, f"{sleeping} AND query LIKE '%, {number}'")
        assert len(db.backends(sleeping)) == 1
        client.vanish(reset)
    assert bystander.value("SELECT 1 FROM pg_sleep(0.05)") == "1"
    assert db.backends(sleeping) == []
    db.await_backends(1)


def test_console_shows_a_cancel_on_its_way(start_pooler, relay, gate):
    def states(subject):
        return sorted(row["state"] for row in pooler.show(subject) if row["database"] != "pgbouncer")

    relay.cancels.hold()
    pooler = start_pooler(entry=relay.entry)
    client = pooler.connect()
    gate.block(client)
    carrier = client.start_cancel()
    pooler.await_pool(cl_active_cancel_req=1, cl_waiting_cancel_req=0, sv_active_cancel=1, sv_active=1)
    assert states("CLIENTS") == ["active", "active_cancel_req"]
    assert states("SERVERS") == ["active", "active_cancel"]

    gate.open()
    assert client.read_until().value == "through"
    pooler.await_pool(sv_being_canceled=1, sv_active=0, sv_idle=0)
    assert states("SERVERS") == ["active_cancel", "being_canceled"]
    assert not carrier.has_input()

    relay.cancels.release()
    assert carrier.read_to_end() == []
    pooler.await_pool(cl_active_cancel_req=0, sv_active_cancel=0, sv_being_canceled=0, sv_idle=1)


def test_log_says_what_became_of_each_cancel(pooler, gate):
    client, console = pooler.connect(), pooler.console()
    for key, reason in [(client.key, "cancel request for idle client"),
                        (console.key, "cancel request for console client"),
                        (bytes(8), "failed cancel request"),
                        (client.key[:3], "bad cancel request")]:
        client.cancel(key)
        pooler.await_log(f"closing because: {reason}")
    gate.block(client)
    client.cancel()
    pooler.await_log("closing because: successfully sent cancel request")
