"""How soon writes resume after a promotion, and how soon a silent host is noticed."""
import os
import random
import re
import signal
import socket
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from . import servers
from .load import PATIENCE_SECONDS, connect, converse, message
from .runner import Runner
from .servers import DATABASE, Endpoint
from .system import Failure
from .workloads import Setup

WRITE = message(b"Q", b"UPDATE pgbench_branches SET bbalance = 0 WHERE bid = 1\0")
PROMOTED = "database system is ready to accept connections"


def logged_at(log: Path, text: str) -> float:
    """Waits for the line. Both programs give local time, to the millisecond."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := re.search(rf"^(\S+ \S+) .*{re.escape(text)}", log.read_text(), re.MULTILINE)):
        if time.monotonic() > deadline:
            raise Failure(f"{log.name} never said {text!r}")
        time.sleep(0.02)
    return datetime.fromisoformat(found[1]).timestamp()


@dataclass(frozen=True)
class Scene:
    """The pooler reaches the primary through a relay, and what befalls that seems to befall the primary."""
    pooler: Endpoint
    replica: Endpoint
    relay_pid: int
    scratch: Path

    def noticed_at(self) -> float:
        return logged_at(self.scratch / "pooler.log", "is now down (was primary)")

    def promote(self) -> float:
        self.replica.psql("SELECT pg_promote(false)")
        return logged_at(self.scratch / "replica.log", PROMOTED)

    def first_write_at(self, client: socket.socket) -> float:
        """A write that went to the old primary fails with its connection, and is tried again."""
        try:
            converse(client, WRITE)
        except Failure:
            with connect(self.pooler, DATABASE) as second:
                converse(second, WRITE)
        return time.time()


@contextmanager
def fresh_scene(runner: Runner) -> Iterator[tuple[Scene, socket.socket]]:
    with servers.replica(runner.postgres, runner.scratch) as replica, \
            servers.delayed(runner.postgres, 0, runner.scratch) as (primary, relay_pid), \
            servers.pooler(runner.pgcarpool, Setup(replica=True), primary, runner.scratch,
                           runner.pgcarpool_settings, replica) as (pooler, _), \
            connect(pooler, DATABASE) as client:
        converse(client, WRITE)
        time.sleep(random.random())  # anywhere between two of the monitor's rounds
        yield Scene(pooler, replica, relay_pid, runner.scratch), client


def resumption(runner: Runner, fault: signal.Signals) -> float:
    with fresh_scene(runner) as (scene, client), ThreadPoolExecutor() as thread:
        os.kill(scene.relay_pid, fault)
        write = thread.submit(scene.first_write_at, client)
        promoted_at = scene.promote()
        return write.result() - promoted_at


def silence(runner: Runner) -> float:
    with fresh_scene(runner) as (scene, _):
        os.kill(scene.relay_pid, signal.SIGSTOP)
        stopped_at = time.time()
        return scene.noticed_at() - stopped_at


def report(runner: Runner) -> str:
    rounds = range(runner.rounds)
    figures = {
        "promotion to first acknowledged write, old primary dead":
            [resumption(runner, signal.SIGKILL) for _ in rounds],
        "promotion to first acknowledged write, old primary silent and not yet down":
            [resumption(runner, signal.SIGSTOP) for _ in rounds],
        "silence to `down`": [silence(runner) for _ in rounds],
    }
    return "\n".join([f"| Milliseconds, in {runner.rounds} rounds | Median | Worst |", "|---|--:|--:|",
                      *(f"| {name} | {statistics.median(times) * 1000:,.0f} | {max(times) * 1000:,.0f} |"
                        for name, times in figures.items())])
