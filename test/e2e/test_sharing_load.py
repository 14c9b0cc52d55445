"""Sharing under a steady crowd of readers."""

import itertools
import random
import time
from collections import Counter

import pytest

from harness.crowd import BEHIND, ITEMS, STALLED, read_item, sharing_counts
from harness.waiting import repeating, wait_until
from harness.wire import ServerError, ask

READERS = 16


@pytest.fixture(autouse=True)
def items(db):
    db.query(ITEMS)


def readers(pooler):
    def reader(client, number):
        def read():
            assert client.value(read_item(number)) == str(number)

        return read

    return [reader(client, number) for number, client in enumerate(pooler.clients(READERS))]


def await_rides(console, count=20):
    goal = sharing_counts(console)[BEHIND] + count
    wait_until(lambda: sharing_counts(console)[BEHIND] >= goal, "requests to ride")


@pytest.fixture
def slow_pooler(start_pooler, relay):
    """Its server is slower than the readers, so a ride that kept taking them on would never run empty."""
    def dawdle(link, item):
        if item.kind == "Z":
            time.sleep(0.0005)
        return item

    relay.to_client.rewrite = dawdle
    return start_pooler(entry=relay.entry)


def test_writers_transactions_and_other_readers_do_not_starve(slow_pooler, memo):
    console, writer = slow_pooler.console(), slow_pooler.connect()
    stranger = slow_pooler.connect(work_mem="9MB")
    with repeating(*readers(slow_pooler)):
        for n in range(3):
            await_rides(console)
            writer.query(f"INSERT INTO memo VALUES ({n})")
            await_rides(console)
            writer.query("BEGIN", f"INSERT INTO memo VALUES ({n})", "COMMIT")
            await_rides(console)
            assert stranger.value(read_item(50)) == "50"
    assert memo() == [0, 0, 1, 1, 2, 2]


def test_readers_do_not_notice_pause_reload_or_reconnect(slow_pooler, db):
    console = slow_pooler.console()
    with repeating(*readers(slow_pooler)):
        for _ in range(2):
            await_rides(console)
            console.query("PAUSE")
            try:
                db.await_backends(0)
            finally:
                console.query("RESUME")
            await_rides(console)
            console.query("RELOAD")
            await_rides(console)
            (pid,) = db.backends()
            console.query("RECONNECT", "WAIT_CLOSE")
            wait_until(lambda: pid not in db.backends(), "the obsolete connection to close")


class Storm:
    """Readers that check every reply, a writer, and the mishaps that befall them."""

    def __init__(self, pooler, db):
        self.pooler, self.db = pooler, db
        self.committed = 0
        self.mishaps = Counter()
        self._tokens = itertools.count()

    def _reconnecting(self, action):
        client = self.pooler.connect()

        def act():
            nonlocal client
            try:
                client = client or self.pooler.connect()
                action(client)
                if client.socket.fileno() < 0:
                    client = None
            except ServerError as error:
                if error.sqlstate != "57P01" and (error.severity, error.sqlstate) != ("FATAL", "08006"):
                    raise
                client = None
            except ConnectionError:  # a backend was killed in the middle of a message
                client = None

        return act

    def writer(self):
        def write(client):
            self.committed = int(client.value("UPDATE clock SET n = n + 1 RETURNING n"))

        return self._reconnecting(write)

    def reader(self, seed):
        rng = random.Random(seed)

        def read(client):
            mishap = rng.choices([None, "cancel", "leave", "large", "lock"], [60, 2, 1, 1, 4])[0]
            token, oldest, size = next(self._tokens), self.committed, 200_000 if mishap == "large" else 3
            # Several statements, since a mishap costs one of them its standing.
            source = "clock, vault" if mishap == "lock" else "clock"
            sql = f"SELECT {token}, n, repeat('x', {size}) AS c{rng.randrange(4)} FROM {source}"
            client.send(ask(sql, extended=rng.random() < 0.5))
            self.mishaps[mishap] += 1
            if mishap == "leave":
                client.vanish(reset=rng.random() < 0.5)
                return
            if mishap == "cancel":
                client.cancel()
            if mishap == "large":
                time.sleep(0.02)
            reply = client.read_until()
            if mishap == "cancel" and reply.sqlstates == ["57014"]:
                return
            ((echo, seen, padding),) = reply.check().rows
            assert (echo, len(padding), reply.statuses) == (str(token), size, "I")
            assert int(seen) >= oldest

        return self._reconnecting(read)

    def stall(self):
        time.sleep(0.1)
        self.db.query("BEGIN; LOCK vault; SELECT pg_sleep(0.04); COMMIT")
        self.mishaps["stall"] += 1

    def kill(self):
        time.sleep(0.3)
        for pid in self.db.backends()[:1]:
            self.db.server.admin.query(f"SELECT pg_terminate_backend({pid})")
            self.mishaps["kill"] += 1


def test_every_client_gets_its_own_fresh_replies_in_a_storm(start_pooler, db):
    db.query("CREATE TABLE clock AS SELECT 0 AS n; CREATE TABLE vault AS SELECT 0 AS gold")
    pooler = start_pooler(default_pool_size=2)
    storm, console = Storm(pooler, db), pooler.console()

    def has_raged():
        counts = sharing_counts(console)
        return (counts[BEHIND] >= 200 and counts[STALLED] > 0 and storm.committed >= 20
                and all(storm.mishaps[name] >= 3 for name in ["cancel", "leave", "large", "stall", "kill"]))

    with repeating(storm.writer(), storm.stall, storm.kill, *map(storm.reader, range(READERS))):
        wait_until(has_raged, "rides, take-backs and every kind of mishap")
    assert pooler.serves()
