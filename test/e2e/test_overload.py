"""max_wait_queue, query_wait_timeout as an ERROR, and the work of clients that have left."""

from collections import Counter

import pytest

from harness.crowd import ITEMS, STALLED, Crowd, item_reads
from harness.endpoint import SUPERUSER, USER
from harness.waiting import in_parallel, wait_until
from harness.wire import FLUSH, SYNC, ask, bind, execute, parse, query, statement

INSERT = "INSERT INTO memo VALUES (1)"


class Overloaded:
    """A pool of one that turns the next request away, until `relieve`."""

    def __init__(self, pooler, cause):
        self.pooler, self.cause = pooler, cause
        self.holder, self.filler, self.client = pooler.clients(3)

    def begin(self):
        self.holder.begin()
        if self.cause == "max_wait_queue":
            self.pooler.enqueue(self.filler, query("SELECT 1"))
        else:
            self.pooler.reload(query_wait_timeout=0.1)
        return self.client

    def check(self, reply, status="I"):
        assert (reply.kinds, reply.sqlstates, reply.statuses) == ("EZ", ["53300"], status)
        assert reply.error.severity == "ERROR" and self.cause in reply.error.message

    def relieve(self):
        self.pooler.reload(query_wait_timeout=None)
        self.holder.query("COMMIT")
        if self.cause == "max_wait_queue":
            assert self.filler.read_until().value == "1"


@pytest.fixture(params=["max_wait_queue", "query_wait_timeout"])
def overloaded(request, start_pooler):
    return Overloaded(start_pooler(max_wait_queue=1), request.param)


def test_request_fails_and_the_client_goes_on(overloaded, memo):
    client = overloaded.begin()
    overloaded.check(client.attempt(INSERT))
    overloaded.check(client.exchange(statement(INSERT), statement(INSERT), SYNC))
    assert client.exchange(parse("s", INSERT), FLUSH, until="E").sqlstates == ["53300"]
    overloaded.pooler.await_log(f"{overloaded.cause} ")
    overloaded.relieve()
    assert client.exchange(bind("s"), execute(), query(INSERT), SYNC).kinds == "Z"
    assert client.run("s").sqlstates == ["26000"]
    assert memo() == []


def test_no_part_of_a_transaction_commits(overloaded, memo, extended):
    client = overloaded.begin()
    client.query("BEGIN")
    overloaded.check(client.exchange(ask(INSERT, extended)), "E")
    overloaded.check(client.attempt(f"ROLLBACK; {INSERT}"), "E")
    overloaded.relieve()
    assert client.sqlstate(INSERT) == "25P02"
    assert client.query("COMMIT").tags == ["ROLLBACK"]
    assert client.works() and memo() == []


def test_aborted_transaction_ends_without_a_server(overloaded):
    overloaded.client.prepare("old", "ROLLBACK")
    client = overloaded.begin()
    for request, kinds in [(query("rollback work;"), "CZ"), (query("END"), "CZ"),
                           (ask("COMMIT", True), "12CZ"), (bind("old") + execute() + SYNC, "2CZ"),
                           (parse("new", "ABORT") + bind("new") + execute() + SYNC, "12CZ")]:
        client.query("BEGIN")
        overloaded.check(client.attempt("SELECT 1"), "E")
        reply = client.exchange(request)
        assert (reply.kinds, reply.tags, reply.statuses) == (kinds, ["ROLLBACK"], "I")
    overloaded.relieve()
    client.begin()
    assert client.run("new").statuses == "I"


def test_begin_that_was_answered_gets_no_error_out_of_turn(overloaded, memo):
    client = overloaded.begin()
    client.query("BEGIN")
    assert not client.has_input(within=0.4)
    overloaded.relieve()
    assert client.query(INSERT).statuses == "T"
    client.query("ROLLBACK")
    assert memo() == []


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_queue_keeps_its_bound_and_its_order(start_pooler, mode):
    pooler = start_pooler(pool_mode=mode, max_wait_queue=100, entry={"max_wait_queue": 3})
    holder, *waiters = pooler.clients(4)
    holder.begin()
    for position, waiter in enumerate(waiters, 1):
        pooler.enqueue(waiter, query("SELECT 1"), position=position)
    late = pooler.clients(8) + [pooler.connect(application_name="never seen before", search_path="public")]
    assert in_parallel(lambda client: client.sqlstate("SELECT 1"), late) == ["53300"] * len(late)
    pooler.await_pool(cl_waiting=3)
    holder.close()
    for waiter in waiters:
        assert waiter.read_until().value == "1"
        waiter.close()
    assert late[0].works()


def test_look_up_that_finds_the_queue_full_ends_its_login(start_pooler):
    pooler = start_pooler(max_wait_queue=1, auth_type="md5", auth_user=SUPERUSER, secrets={USER: None})
    holder, filler = pooler.clients(2, user=SUPERUSER)
    holder.begin()
    filler.send(query("SELECT 1"))
    pooler.await_pool(user=SUPERUSER, cl_waiting=1)
    assert pooler.refusal().sqlstate == "53300"
    holder.query("COMMIT")
    assert filler.read_until().value == "1" and pooler.serves()


def test_requests_that_the_pool_has_room_for_are_no_queue(start_pooler, gate):
    pooler = start_pooler(default_pool_size=8, max_wait_queue=1)
    clients = pooler.clients(9)
    for client in clients:
        client.send(query(gate.sql))
    gate.await_arrivals(8)
    gate.open()
    assert [client.read_until().value for client in clients] == ["through"] * 9


def test_every_request_under_overload_runs_once_or_is_refused(start_pooler, memo):
    pooler = start_pooler(default_pool_size=2, max_wait_queue=2)
    clients = pooler.clients(12)

    def work(number):
        sql = f"INSERT INTO memo SELECT {number} FROM pg_sleep(0.002)"
        return Counter("".join(clients[number].attempt(sql).sqlstates) or "done" for _ in range(30))

    outcomes = in_parallel(work, range(len(clients)))
    assert sum(outcomes, Counter()).keys() == {"done", "53300"}
    assert Counter(memo()) == Counter({number: each["done"] for number, each in enumerate(outcomes)})


@pytest.mark.parametrize("settings, severity", [
    ({}, "FATAL"), ({"query_wait_disconnect": 0}, "ERROR"),
    ({"max_wait_queue": 5, "query_wait_disconnect": 1}, "FATAL")])
def test_query_wait_disconnect(start_pooler, settings, severity):
    pooler = start_pooler(**settings)
    holder, waiter = pooler.clients(2)
    holder.begin()
    pooler.reload(query_wait_timeout=0.1)
    error = waiter.exchange(query("SELECT 1"), until="E").error
    assert (error.severity, error.sqlstate, error.message) == (severity, "53300", "query_wait_timeout")
    pooler.await_log("pooler error: query_wait_timeout")


# Clients that have left

@pytest.mark.parametrize("leave", ["close", "vanish"])
@pytest.mark.parametrize("size", [1, 3000], ids=["short", "more than is read ahead"])
def test_queued_requests_are_never_sent(start_pooler, relay, memo, leave, size):
    pooler = start_pooler(entry=relay.entry)
    holder, quitter = pooler.clients(2)
    holder.begin()
    pooler.enqueue(quitter, query(INSERT) * size)
    getattr(quitter, leave)()
    pooler.await_pool(cl_waiting=0)
    assert holder.query("COMMIT") and holder.works()
    assert relay.count_sent(INSERT) == 0


def test_rest_of_a_pipeline_is_never_sent(start_pooler, relay, memo, gate):
    pooler = start_pooler(entry=relay.entry)
    # Its settings go ahead of its first request, so the second has to wait for their confirmation.
    other, quitter = pooler.connect(), pooler.connect(search_path="public")
    assert other.works()
    quitter.send(query(f"BEGIN; {gate.sql}"), query(INSERT), query("COMMIT"))
    gate.await_arrivals()
    quitter.close()
    pooler.admin("SHOW CLIENTS")  # by which time its worker has seen that
    pooler.admin("SHOW CLIENTS")
    gate.open()
    assert other.works()
    assert relay.count_sent(INSERT) == 0 and memo() == []


def test_rider_that_is_taken_back_is_not_sent_again(start_pooler, relay, db):
    db.query(ITEMS, "CREATE TABLE vault AS SELECT 77 AS n")
    crowd = Crowd(start_pooler(entry=relay.entry))
    for _ in crowd.attempts():
        head, rider = crowd.clients(2)
        requests = {head: query("SELECT n FROM vault"), **item_reads([rider])}
        crowd.qualify(requests)
        db.query("BEGIN; LOCK vault")
        crowd.queue(requests)
        before, port = relay.count_sent("FROM item"), rider.port
        relay.when_sent(requests[head], rider.vanish)
        crowd.release()
        wait_until(lambda: rider.socket.fileno() < 0)
        wait_until(lambda: crowd.counts[STALLED] or not crowd.pooler.show("CLIENTS", port=port))
        crowd.pooler.admin("SHOW CLIENTS")
        db.query("COMMIT")
        assert head.read_until().value == "77" and head.works()
        assert relay.count_sent("FROM item") <= before + 1
        if relay.count_sent("FROM item") == before + 1:
            break
