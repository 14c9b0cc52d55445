"""Makes requests ride one server connection, and reads from SHOW SHARING what became of them.

On a busy machine any run can count as slow and any ride can stall, so a test sets its scene in a loop over
`Crowd.attempts`. What must always hold is asserted in every attempt; the counters say when to stop.
"""

import time
from collections import Counter

from .waiting import PATIENCE, wait_for_value
from .wire import query

FIRST = "shared", "first on its connection"
BEHIND = "shared", "behind another request"
FREE = "alone", "a connection was free"
TURNED_OFF = "alone", "sharing is off or in session mode"
NOT_A_READ = "alone", "not a read"
STALLED = "taken back", "the first request stalled"
LARGE = "taken back", "a reply was large"
REFUSED_WRITE = "taken back", "the server refused a write"
NAMED_IN_ERROR = "taken back", "an error named a shared statement"
LOST = "taken back", "the connection was lost"

ITEMS = "CREATE TABLE item AS SELECT n FROM generate_series(0, 99) n; GRANT SELECT ON item TO PUBLIC"


def read_item(number):
    """A short read whose value is `number`."""
    return f"SELECT n FROM item WHERE n = {number}"


def item_reads(clients):
    """Requests by which each client gets its place in the list."""
    return {client: query(read_item(number)) for number, client in enumerate(clients)}


def places(clients):
    """The values that answer `item_reads`."""
    return [str(number) for number in range(len(clients))]


def values(replies):
    return [reply.value for reply in replies]


def sharing_counts(console):
    counts = Counter()
    for row in console.query("SHOW SHARING").records:
        counts[row["outcome"], row["reason"]] += int(row["requests"])
    return counts


class Crowd:
    """Clients of a pooler whose pool has one connection. `requests` map clients to bytes, in queue order."""

    def __init__(self, pooler):
        self.pooler, self.console = pooler, pooler.console()
        self._worker = None
        self.holder = self.connect()
        self._before = Counter()

    def connect(self, **login):
        """Only clients of one worker ride together."""
        while True:
            before = self._clients_by_worker()
            client = self.pooler.connect(**login)
            # Empty if another client of that worker has left meanwhile.
            worker = list(self._clients_by_worker() - before)
            self._worker = self._worker or worker
            if worker and worker == self._worker:
                return client
            client.close()

    def _clients_by_worker(self):
        rows = self.console.query("SHOW WORKERS").records
        return Counter({row["worker"]: int(row["clients"]) for row in rows})

    def clients(self, count, **login):
        return [self.connect(**login) for _ in range(count)]

    def mark(self):
        self._before = sharing_counts(self.console)

    @property
    def counts(self):
        """Since `mark` or `queue`."""
        return sharing_counts(self.console) - self._before

    def attempts(self):
        """Fails unless the loop over it is left in time."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            yield
        raise AssertionError(f"the scene never came about; the last attempt counted {dict(self.counts)}")

    def qualify(self, requests):
        """Repeats each request until it would ride."""
        for client, request in requests.items():
            for attempt, _ in enumerate(self.attempts()):
                # On a busy machine, penalties can come faster than they are worked off. This lifts them.
                if attempt >= 10:
                    self.console.query("SET shared_pipelining = on")
                self.mark()
                client.exchange(request).check()
                if self.counts.keys() & {FREE, FIRST}:
                    break
                for _ in range(10):
                    client.exchange(request).check()

    def queue(self, requests):
        """Occupies the connection, until `release`, and lines the requests up for it."""
        self.holder.query("BEGIN; SELECT 1")
        self.mark()
        for position, (client, request) in enumerate(requests.items(), 1):
            client.send(request)
            wait_for_value(self._waiting, position)

    def _waiting(self):
        return sum(int(row["cl_waiting"]) for row in self.console.query("SHOW POOLS").records)

    def release(self):
        self.holder.query("COMMIT")

    def rush(self, requests):
        """Lets all the requests at the connection at once, and returns their replies."""
        self.queue(requests)
        self.release()
        return [client.read_until() for client in requests]

    def rides(self, requests, practice=None, until=None):
        """Yields the replies of one rush after another, until the counters have the values in `until`.

        By default that is when all the requests rode together to the end. `practice` is for `qualify`.
        """
        until = until or {FIRST: 1, BEHIND: len(requests) - 1, STALLED: 0}
        for _ in self.attempts():
            self.qualify(practice or requests)
            replies = self.rush(requests)
            done = self.counted(until)
            yield replies
            if done:
                return

    def counted(self, wanted):
        counts = self.counts
        return all(counts[event] == number for event, number in wanted.items())
