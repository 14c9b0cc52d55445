"""What the pooler holds when nobody uses it."""
import os
import re
from collections.abc import Callable
from contextlib import ExitStack

from harness.routing import await_roles
from harness.waiting import wait_for_value

from .record import Broken
from .stage import POOL_SIZES, USERS, Stage

# The allocator keeps what the busiest moment needed, each thread comes to keep 1 MB of spare buffers, and
# the tables of statements and results fill.
MEMORY_ALLOWANCE = 16 << 20
OBJECTS = ["client_cache", "server_cache", "outstanding_request_cache", "iobuf_cache"]


def settle(what: str, read: Callable[[], object], wanted: object) -> None:
    try:
        wait_for_value(read, wanted)
    except AssertionError as failure:
        raise Broken(f"{what}: {failure}") from None


class Baseline:
    """Made and checked while no client is connected."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self._empty_pools()
        self.descriptors = self._descriptors()
        self.objects = self._objects()
        self.memory = self.resident_memory()

    def check(self) -> None:
        self.stage.await_old_processes()
        self._fill_pools()
        self._empty_pools()
        settle("objects in use", self._objects, self.objects)
        settle("descriptors", self._descriptors, self.descriptors)
        if (memory := self.resident_memory()) > self.memory + MEMORY_ALLOWANCE:
            raise Broken(f"resident memory has grown from {self.memory:,} to {memory:,} bytes")

    def resident_memory(self) -> int:
        """Under a sanitizer, which keeps freed memory, 0. LeakSanitizer looks at each exit instead."""
        pooler = self.stage.pooler
        pages = int(pooler.proc("statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") if pooler.peak_memory() else 0

    def _fill_pools(self) -> None:
        """It would hang if a pool still counted a connection that is gone."""
        self.stage.pooler.reconnect()
        for entry, size in POOL_SIZES.items():
            for user in USERS:
                with ExitStack() as clients:
                    for client in self.stage.pooler.clients(size, user=user, database=entry):
                        clients.enter_context(client).begin()

    def _empty_pools(self) -> None:
        def counts() -> dict[str, str]:
            self.stage.pooler.reconnect()
            return {f"{row['database']} {row['user']} {column}": value
                    for row in self.stage.pooler.show("POOLS") for column, value in row.items()
                    if re.match("cl_|sv_", column) and value != "0" and row["database"] != "pgbouncer"}

        settle("SHOW POOLS", counts, {})
        await_roles(self.stage.pooler, "primary", "replica")
        for node in self.stage.cluster.nodes:
            settle(f"backends on {node.name}", self.stage.cluster.on(node).backends, [])

    def _objects(self) -> dict[str, str]:
        return {row["name"]: row["used"] for row in self.stage.pooler.show("MEM") if row["name"] in OBJECTS}

    def _descriptors(self) -> int:
        return len(os.listdir(self.stage.pooler.proc("fd")))
