"""How long clients stand still while a pooler is replaced under load."""
import os
import select
import signal
import subprocess
import time
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from . import servers
from .load import Load, finish, pgbench_command, progress, watched
from .runner import Runner
from .system import Failure, running
from .workloads import Script, Setup

UPGRADES = 10
PAUSE_SECONDS = 0.3  # after the old process has gone, and again before the next upgrade
PATIENCE_SECONDS = 10
Span = tuple[float, float]

SELECT = Setup(protocol="prepared", sampling=1)
# A thread serves no other client while it waits for a Parse, so with transactions each needs its own.
TPCB = replace(SELECT, scripts=(Script("tpcb-like", builtin=True),), remote=True)


@dataclass(frozen=True)
class Windows:
    upgrades: list[Span]  # from the start of the new process until the pause after the old one's exit is over
    quiet: list[Span]
    drains: list[float]  # seconds until the old process had gone


def await_exit(pid: int) -> None:
    with open(os.pidfd_open(pid)) as handle:
        if not select.select([handle], [], [], PATIENCE_SECONDS)[0]:
            raise Failure("the old process did not exit")


def upgrade_repeatedly(program: Path, pid: int, scratch: Path, processes: ExitStack) -> Windows:
    windows = Windows([], [], [])
    for _ in range(UPGRADES):
        calm = time.time()
        time.sleep(PAUSE_SECONDS)
        began = time.time()
        new = processes.enter_context(running(servers.pooler_command(program, "-R"), signal.SIGKILL,
                                              cwd=scratch, stderr=subprocess.DEVNULL))
        await_exit(pid)
        windows.drains.append(time.time() - began)
        time.sleep(PAUSE_SECONDS)
        windows.quiet.append((calm, began))
        windows.upgrades.append((began, time.time()))
        pid = new.pid
    return windows


def logged_transactions(scratch: Path) -> list[Span]:
    """Each one's end and duration, in order."""
    transactions = []
    for log in scratch.glob("pgbench_log.*"):
        with log.open() as lines:
            for line in lines:
                _, _, elapsed_us, _, seconds, microseconds = line.split()[:6]
                transactions.append((int(seconds) + int(microseconds) / 1e6, int(elapsed_us) / 1e6))
        log.unlink()
    return sorted(transactions)


def worst(transactions: list[Span], windows: list[Span]) -> tuple[float, float]:
    """In milliseconds: the longest time in which no transaction ended, and the longest transaction."""
    gaps, durations = [], []
    for (previous, _), (end, duration) in zip(transactions, transactions[1:]):
        if any(start <= end < stop for start, stop in windows):
            gaps.append(end - previous)
            durations.append(duration)
    return max(gaps) * 1000, max(durations) * 1000


def measure(runner: Runner, program: Path, setup: Setup) -> str:
    """pgbench fails the run on any error."""
    settings = runner.pgcarpool_settings if program == runner.pgcarpool else {}
    runner.postgres.psql("TRUNCATE pgbench_history")
    with servers.pooler(program, setup, runner.postgres, runner.scratch, settings) as (endpoint, pid):
        load = Load(endpoint, setup, 0, runner.warm_up, 0, runner.scratch, nullcontext)
        with ExitStack() as processes, watched(load, pgbench_command(load)) as pgbench:
            reports = progress(pgbench)
            for _ in range(runner.warm_up):
                next(reports)
            windows = upgrade_repeatedly(program, pid, runner.scratch, processes)
            finish(pgbench)
    transactions = logged_transactions(runner.scratch)
    committed = int(runner.postgres.psql("SELECT count(*) FROM pgbench_history"))
    if setup == TPCB and committed != len(transactions):
        raise Failure(f"{len(transactions)} transactions were acknowledged, and {committed} committed")
    cells = [f"{during:.0f} ({otherwise:.0f})" for during, otherwise
             in zip(worst(transactions, windows.upgrades), worst(transactions, windows.quiet))]
    return " | ".join([f"{len(transactions):,}", *cells, f"{max(windows.drains) * 1000:.0f}"])


def report(runner: Runner) -> str:
    """Debian's PgBouncer cannot run prepared statements, so the two meet on the extended protocol."""
    extended = replace(SELECT, protocol="extended")
    ours = [("-S -M prepared", SELECT), ("-M prepared", TPCB), ("-S -M extended", extended)]
    rows = [f"| pgcarpool | `{name}` | {measure(runner, runner.pgcarpool, setup)} |" for name, setup in ours]
    try:
        theirs = measure(runner, runner.pgbouncer, extended)
    except (Failure, ProcessLookupError) as failure:
        theirs = f"failed: {str(failure).splitlines()[0]} | | |"
    return "\n".join([
        "| pooler | pgbench | transactions | longest standstill | longest transaction | old process gone |",
        "|---|---|--:|--:|--:|--:|", *rows, f"| PgBouncer | `-S -M extended` | {theirs} |",
        f"\nMilliseconds: the worst of {UPGRADES} upgrades, and in brackets the worst between them."])
