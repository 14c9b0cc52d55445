"""What operators do, which clients should not notice, and what goes wrong."""
import random
import signal
import time
from collections.abc import Callable, Iterator

from harness.cluster import Node

from .crowd import BEAT
from .record import Record
from .relay import Relay
from .stage import CLUSTER, PLAIN, USERS, Stage

Fault = Callable[[], None]


class Faults:
    """Each returns once it is over. One thread may use one of these."""

    def __init__(self, stage: Stage, record: Record, seed: str) -> None:
        self.stage, self.record, self.dice = stage, record, random.Random(seed)

    def inflict(self, faults: list[Fault], seconds: float) -> None:
        """Goes on for that long, and until each has had its turn."""
        def shuffled() -> Iterator[Fault]:
            while True:
                yield from self.dice.sample(faults, len(faults))

        end = time.monotonic() + seconds
        pause = min(seconds / len(faults), 3)
        for turn, fault in enumerate(shuffled()):
            if self.record.violations or turn >= len(faults) and time.monotonic() > end:
                return
            time.sleep(self.dice.random() * pause)
            fault()

    def _count(self, name: str, amount: int = 1) -> None:
        self.record.count("faults", name, amount)

    def _moment(self) -> float:
        return self.dice.uniform(0.05, 0.5)

    # Operators

    def reload(self) -> None:
        rules = self.dice.choice([{}, {"apart": {"pattern": "repeat", "pool": "apart"}}])
        self.stage.pooler.reload(max_prepared_statements=self.dice.choice([4, 8, 200]),
                                 server_lifetime=self.dice.choice([5, 20]), rules=rules)
        self._count("RELOAD")

    def pause(self) -> None:
        target = self.dice.choice(["", "", CLUSTER, PLAIN])
        self.stage.pooler.admin(f"PAUSE {target}")
        time.sleep(self._moment() / 2)
        self.stage.pooler.admin(f"RESUME {target}")
        self._count("PAUSE and RESUME")

    def reconnect(self) -> None:
        self.stage.pooler.reconnect()
        self._count("RECONNECT")

    def upgrade(self) -> None:
        self.collect_figures()
        self.stage.upgrade()
        self._count("upgrades")

    def collect_figures(self) -> None:
        """Once for each process. They show that the load has reached what it is meant to."""
        pooler = self.stage.pooler
        for row in pooler.show("SHARING"):
            if row["outcome"] != "alone":
                self.record.count("pooler", f"requests {row['outcome']}", int(row["requests"]))
        for row in pooler.show("CACHE"):
            hits = sum(int(row[kind]) for kind in ["hits", "stale_hits", "shared_hits"])
            self.record.count("pooler", "cache hits", hits)

    # The network

    def _disturb(self, relays: list[Relay], side: str, reset: bool) -> None:
        share, stall = self.dice.choice([0.1, 0.3, 1]), self._moment()
        count = self.dice.choice(relays).disturb(self.dice.random(), share, stall, reset)
        self._count(f"{side} sockets {'reset' if reset else 'stalled'}", count)

    def stall_clients(self) -> None:
        self._disturb([self.stage.client_relay], "client", reset=False)

    def stall_servers(self) -> None:
        self._disturb(self.stage.server_relays, "server", reset=False)

    def reset_clients(self) -> None:
        self._disturb([self.stage.client_relay], "client", reset=True)

    def reset_servers(self) -> None:
        self._disturb(self.stage.server_relays, "server", reset=True)

    # PostgreSQL

    def stall_replay(self) -> None:
        self.stage.cluster.replica.pause_replay()
        time.sleep(self._moment() * 2)
        self.stage.cluster.replica.resume_replay()
        self._count("stalls of the replica's replay")

    def _await_work(self) -> None:
        """So that the fault meets requests in flight."""
        time.sleep(BEAT - time.monotonic() % BEAT + self.dice.random() * 0.02)

    def kill_backends(self) -> None:
        node = self.dice.choice(self.stage.cluster.nodes)
        self._await_work()
        busiest = (f"SELECT pid FROM pg_stat_activity WHERE usename IN {tuple(USERS)} "
                   f"ORDER BY query_start DESC NULLS LAST LIMIT {self.dice.randint(1, 10)}")
        killed = node.admin.query(f"SELECT pg_terminate_backend(pid) FROM ({busiest}) busiest")
        self._count("backends killed", len(killed.rows))

    def _restart(self, node: Node, how: signal.Signals, name: str) -> None:
        self._await_work()
        node.restart(how)
        self._count(name)

    def restart_primary(self) -> None:
        self._restart(self.stage.cluster.primary, signal.SIGINT, "fast restarts of the primary")

    def crash_primary(self) -> None:
        self._restart(self.stage.cluster.primary, signal.SIGQUIT, "immediate restarts of the primary")

    def restart_replica(self) -> None:
        how = self.dice.choice([signal.SIGINT, signal.SIGQUIT])
        self._restart(self.stage.cluster.replica, how, "restarts of the replica")
