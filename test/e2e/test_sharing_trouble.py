"""What becomes of riders when the first one stalls, clients give up, connections break or operators act."""

import signal

import pytest

from harness.crowd import (BEHIND, FIRST, ITEMS, LARGE, LOST, STALLED, Crowd, item_reads, places,
                           read_item)
from harness.waiting import wait_until
from harness.wire import cancel_request, query

LOCKED_READ = query("SELECT n FROM vault")
BLOCKED = "wait_event_type = 'Lock'"


class Jam:
    """A ride whose `head` waits for a table lock, with three `riders` behind it."""

    def __init__(self, pooler, relay, db, **login):
        self.pooler, self.relay, self.db, self.login = pooler, relay, db, login
        self.crowd, self._locker = Crowd(pooler), db.owner
        self.head = self.riders = None

    def attempts(self, when_aboard=lambda: None, prepare=lambda: None):
        """Calls `when_aboard` as the head, written together with its riders, passes the relay."""
        for _ in self.crowd.attempts():
            self.head, *self.riders = self.crowd.clients(4, **self.login)
            requests = {self.head: LOCKED_READ, **item_reads(self.riders)}
            self.crowd.qualify(requests)
            self._locker.query("BEGIN; LOCK vault")
            self.crowd.queue(requests)
            prepare()
            self.relay.when_sent(LOCKED_READ, when_aboard)
            self.crowd.release()
            yield

    def form(self):
        """Returns with the head aboard and blocked, and the riders taken back."""
        for _ in self.attempts():
            wait_until(lambda: self.db.backends(BLOCKED) or self.head.has_input(), "the head to block")
            if self.crowd.counted({FIRST: 1, BEHIND: 3}):
                wait_until(lambda: self.crowd.counts[STALLED] == 3, "the riders to be taken back")
                return self
            self.unlock()
            self.head.read_until()
            self.check_riders()

    def unlock(self):
        self._locker.query("COMMIT")

    def check_riders(self, but=None):
        """Each gets its reply, and nothing more before that of its next request."""
        for rider, place in zip(self.riders, places(self.riders)):
            if rider is not but:
                assert rider.read_until().value == place
                assert rider.works()

    def check_head(self):
        assert self.head.read_until().value == "77"


@pytest.fixture(autouse=True)
def tables(db):
    db.query(ITEMS, "CREATE TABLE vault AS SELECT 77 AS n")


@pytest.fixture
def jam(start_pooler, relay, db):
    return Jam(start_pooler(entry=relay.entry), relay, db)


# Stalls

def test_riders_do_not_wait_for_a_blocked_head(jam):
    jam.form()
    jam.pooler.reload(default_pool_size=2)
    jam.check_riders()
    assert not jam.head.has_input()
    jam.unlock()
    jam.check_head()
    jam.crowd.mark()
    assert jam.head.exchange(LOCKED_READ).value == "77"
    assert jam.crowd.counted({FIRST: 0, BEHIND: 0})


def test_replies_to_abandoned_copies_reach_nobody(jam):
    jam.form()
    sent = jam.relay.count_sent(read_item(2))
    jam.unlock()
    jam.check_head()
    jam.check_riders()
    assert jam.head.works()
    assert jam.relay.count_sent(read_item(2)) > sent


def test_abandoned_copy_that_stalls_is_ended(jam, db):
    jam.form()
    (pid,) = db.backends(BLOCKED)
    jam.head.vanish()
    jam.check_riders()
    wait_until(lambda: pid not in db.backends(BLOCKED), "the abandoned query to end")


def test_read_that_is_sent_again_does_not_see_its_clients_next_write(jam, db):
    jam.form()
    rider = jam.riders[0]
    rider.send(query("DELETE FROM item WHERE n = 0"), query(read_item(0)))
    jam.pooler.reload(default_pool_size=2)
    assert rider.read_until(count=3).check().tags == ["SELECT 1", "DELETE 1", "SELECT 0"]


# Clients that give up

def test_cancelled_head_takes_nobody_with_it(jam, db):
    jam.form()
    jam.head.cancel()
    reply = jam.head.read_until()
    assert (reply.sqlstates, reply.statuses) == (["57014"], "I")
    jam.check_riders()
    db.await_backends(0, BLOCKED)
    assert jam.head.works()


@pytest.mark.parametrize("how", ["cancel", "leave"])
def test_rider_that_gives_up_disturbs_nobody(jam, db, how):
    carriers = []

    def give_up():
        if how == "cancel":
            carriers[-1].send(cancel_request(jam.riders[1].key))
        else:
            jam.riders[1].vanish(reset=True)

    for _ in jam.attempts(give_up, prepare=lambda: carriers.append(jam.pooler.open())):
        quitter = jam.riders[1]
        db.await_backends(1, BLOCKED)
        wait_until(lambda: jam.crowd.counts[STALLED] or not jam.crowd.counts[BEHIND], "a stall")
        # The request of a client that has left is given a moment to finish, so it is taken back too.
        was_aboard = jam.crowd.counted({FIRST: 1, BEHIND: 3, STALLED: 2 if how == "cancel" else 3})
        if was_aboard and how == "cancel":
            reply = quitter.read_until()
            assert (reply.kinds, reply.sqlstates, reply.statuses) == ("EZ", ["57014"], "I")
        jam.unlock()
        jam.check_head()
        jam.check_riders(but=quitter)
        if was_aboard:
            break
    assert how == "leave" or quitter.works()
    assert not any(link.is_cancel for link in jam.relay.links)


# Large replies

# The reply must begin before the ride counts as stalled, so a single row cannot be very large.
@pytest.mark.parametrize("sql, kilobytes", [
    ("SELECT repeat('x', 1000 * {})", 100),
    ("SELECT repeat('x', 1000) FROM generate_series(1, {})", 12_000),
], ids=["one row", "many rows"])
def test_riders_do_not_wait_for_a_large_reply_or_its_slow_reader(start_pooler, sql, kilobytes):
    crowd = Crowd(start_pooler(default_pool_size=2))
    reader, *riders = crowd.clients(3)
    reads = item_reads(riders)
    for _ in crowd.attempts():
        crowd.qualify({reader: query(sql.format(1)), **reads})
        with crowd.connect() as other:
            other.query("BEGIN; SELECT 1")
            crowd.queue({reader: query(sql.format(kilobytes)), **reads})
            crowd.release()
            wait_until(reader.has_input)
            taken_back = crowd.counted({LARGE: 2})
            other.query("COMMIT")
        assert [rider.read_until().value for rider in riders] == places(riders)
        assert "".join(reader.read_until().check().column) == "x" * 1000 * kilobytes
        if taken_back:
            break
    crowd.mark()
    reader.query(sql.format(1))
    assert crowd.counted({FIRST: 0, BEHIND: 0})


# Lost connections

def test_riders_do_not_notice_a_broken_connection(jam, db):
    for _ in jam.attempts(when_aboard=jam.relay.cut):
        wait_until(lambda: jam.head.has_input() or jam.crowd.counts[LOST], "the connection to break")
        were_aboard = jam.crowd.counts[LOST] >= 3
        jam.unlock()
        if were_aboard:
            jam.check_riders()
            break
        for client in [jam.head, *jam.riders]:
            client.read_until("ZE")
    # The head is sent again only if the server was not known to have started it.
    reply = jam.head.read_until("ZE")
    if jam.crowd.counts[LOST] == 4:
        assert reply.value == "77"
    else:
        assert reply.sqlstates == ["08006"]


def test_terminated_query_gets_its_error_and_the_riders_do_not(jam, db):
    # A stopped pooler wakes to the server's last words, however long they took, instead of to a stall.
    for _ in jam.attempts(when_aboard=lambda: jam.pooler.signal(signal.SIGSTOP)):
        try:
            db.await_backends(1, BLOCKED)
            db.terminate(*db.backends(BLOCKED))
            wait_until(lambda: all(link.closed for link in jam.relay.links), "the connection to end")
        finally:
            jam.pooler.signal(signal.SIGCONT)
        assert jam.head.fatal().sqlstate == "57P01"
        jam.check_riders()
        jam.unlock()
        if jam.crowd.counted({LOST: 3}):
            break


# Timeouts

def test_statement_timeout_ends_only_the_slow_query(jam):
    jam.login = {"statement_timeout": "250ms"}
    for _ in jam.attempts():
        reply = jam.head.read_until()
        assert reply.sqlstates == ["57014"] and "statement timeout" in reply.error.message
        rode = jam.crowd.counts[STALLED] >= 3
        jam.check_riders()
        assert jam.head.works()
        jam.unlock()
        if rode:
            break


def test_query_timeout_ends_only_the_slow_query(jam, db):
    jam.form()
    jam.pooler.reload(default_pool_size=2)
    jam.check_riders()
    jam.pooler.reload(query_timeout=0.05)
    error = jam.head.fatal()
    assert error.sqlstate == "57014" and "query timeout" in error.message
    db.await_backends(0, BLOCKED)
    jam.pooler.reload(query_timeout=0)
    assert all(rider.works() for rider in jam.riders)


# Operators

def test_pause_waits_for_the_ride_and_queues_those_taken_back(jam, db):
    jam.form()
    console = jam.pooler.console()
    console.send(query("PAUSE"))
    jam.pooler.await_log("PAUSE command issued")
    assert not console.has_input(within=0.05)
    jam.unlock()
    jam.check_head()
    assert console.read_until().tags == ["PAUSE"]
    db.await_backends(0)
    assert not any(rider.has_input() for rider in jam.riders)
    jam.pooler.admin("RESUME")
    jam.check_riders()


@pytest.mark.parametrize("command", ["RECONNECT", "RELOAD"])
def test_obsolete_connection_finishes_its_ride_and_is_then_closed(jam, db, command):
    jam.form()
    (pid,) = db.backends(BLOCKED)
    if command == "RELOAD":
        jam.pooler.configure(entry={"port": db.port})
    jam.pooler.admin(command)
    jam.unlock()
    jam.check_head()
    jam.check_riders()
    wait_until(lambda: pid not in db.backends(), "the obsolete connection to close")


def test_shutdown_that_waits_for_clients_serves_every_rider(jam):
    jam.form()
    jam.pooler.admin("SHUTDOWN WAIT_FOR_CLIENTS")
    jam.unlock()
    jam.check_head()
    jam.check_riders()
    for client in [jam.head, *jam.riders, jam.crowd.holder, jam.crowd.console]:
        client.close()
    jam.pooler.await_exit()


def test_shutdown_that_waits_for_servers_lets_the_ride_finish(jam):
    jam.form()
    jam.pooler.admin("SHUTDOWN WAIT_FOR_SERVERS")
    assert [rider.fatal().sqlstate for rider in jam.riders] == ["57P01"] * 3
    jam.unlock()
    jam.check_head()
    jam.pooler.await_exit()


def test_immediate_shutdown_during_a_ride(jam):
    jam.form()
    jam.pooler.stop()
    for client in [jam.head, *jam.riders]:
        reply = client.read_to_end()
        assert reply.rows == [] and reply.sqlstates in ([], ["57P01"])


def test_short_reads_pass_while_slow_requests_fill_the_pool(start_pooler):
    pooler = start_pooler(default_pool_size=8, workers=1)
    crowd = Crowd(pooler)
    readers, holders, writer = crowd.clients(2), crowd.clients(7), crowd.connect()
    for holder in holders:
        holder.begin()
    requests = {reader: query("SELECT 17") for reader in readers}
    for _ in crowd.attempts():
        crowd.qualify(requests)
        crowd.queue({**requests, writer: query("BEGIN; SELECT 1")})
        wait_until(lambda: any(int(row["maxwait_us"]) > 200_000 for row in pooler.show("POOLS")))
        crowd.release()
        assert [reader.read_until().value for reader in readers] == ["17", "17"]
        readers[0].send(query("SELECT 17"))
        # With nothing else moving, the transaction must get the connection in the end.
        assert writer.read_until().statuses == "T"
        passed_the_writer = readers[0].has_input(within=0)
        writer.query("COMMIT")
        assert readers[0].read_until().value == "17"
        if passed_the_writer:
            return
