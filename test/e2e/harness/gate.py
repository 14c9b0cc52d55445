"""A query that runs for exactly as long as a test wants."""

import itertools

from . import wire

_keys = itertools.count(900_000)


class Gate:
    """`sql` blocks on the server until `open` is called, and then returns "through"."""

    def __init__(self, database):
        self._database, self._key = database, next(_keys)
        self.sql = f"SELECT 'through' FROM pg_advisory_xact_lock_shared({self._key})"
        self.close()

    def close(self):
        self._database.query(f"SELECT pg_advisory_lock({self._key})")

    def await_arrivals(self, count=1):
        self._database.await_backends(
            count, f"pid IN (SELECT pid FROM pg_locks WHERE objid = {self._key} AND NOT granted)")

    def block(self, client):
        """Leaves the client waiting for the reply to `sql`."""
        client.send(wire.query(self.sql))
        self.await_arrivals()

    def open(self):
        self._database.query(f"SELECT pg_advisory_unlock({self._key})")
