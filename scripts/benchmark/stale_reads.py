"""Counts stale reads behind writes, on a replica whose lag keeps changing."""
import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import servers
from .runner import Runner
from .servers import Endpoint
from .system import run
from .workloads import Setup

THREADS = 64
DELAYS_MS = (0, 1, 0, 3, 0, 50)


@contextmanager
def changing_lag(replica: Endpoint) -> Iterator[None]:
    stop = threading.Event()

    def change() -> None:
        for delay in itertools.takewhile(lambda _: not stop.wait(0.5), itertools.cycle(DELAYS_MS)):
            replica.psql(f"ALTER SYSTEM SET recovery_min_apply_delay = {delay}; SELECT pg_reload_conf();")

    thread = threading.Thread(target=change)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def count(runner: Runner, program: Path, replica: Endpoint, level: str, pairs: int) -> str:
    setup = Setup(clients=2 * THREADS, replica=True, consistency=level)
    with servers.pooler(runner.pgcarpool, setup, runner.postgres, runner.scratch, runner.pgcarpool_settings,
                        replica) as (endpoint, _):
        counts = run([program, str(THREADS), str(pairs)], env=endpoint.environment())
    stale, offloaded = map(int, counts.split())
    return f"| `{level}` | {pairs:,} | {offloaded:,} | {stale:,} |"


def report(runner: Runner, pairs: int) -> str:
    """The `eventual` level promises nothing, and shows that a stale read would be noticed."""
    program = servers.compiled("pairs", runner.scratch)
    runner.postgres.psql("DROP TABLE IF EXISTS tally; CREATE TABLE tally (id int PRIMARY KEY, n int);"
                         f"INSERT INTO tally SELECT generate_series(0, {THREADS}), 0")
    with servers.replica(runner.postgres, runner.scratch) as replica, changing_lag(replica):
        rows = [count(runner, program, replica, "global", pairs),
                count(runner, program, replica, "eventual", max(pairs // 20, 1))]
    return "\n".join(["| read_consistency | pairs | reads on the replica | stale reads |",
                      "|---|--:|--:|--:|", *rows])
