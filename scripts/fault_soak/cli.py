"""The options of scripts/soak, and its rounds."""
import argparse
import random
import resource
import signal
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from harness.postgres import find_programs
from harness.system import CHECKOUT

from .bank import Bank
from .baseline import Baseline
from .crowd import Crowd
from .faults import Fault, Faults
from .record import Record
from .stage import Stage

ROUND_SECONDS = 30
GENTLE_SHARE = 0.4  # of a round, before anything is made to fail


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Runs money transfers and tagged reads through pgcarpool while everything around it "
                    "fails, on servers of its own. Exits with 1 if a check fails.")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6),
                        help="chooses the requests and faults, but not their timing (default: any)")
    parser.add_argument("--duration", type=float, default=60, help="in seconds (default: 60)")
    parser.add_argument("--clients", type=int, default=300, help="(default: 300)")
    parser.add_argument("--binary", type=Path, default=CHECKOUT / "build/pgcarpool",
                        help="(default: build/pgcarpool)")
    parser.add_argument("--pg-bin", type=Path, help="PostgreSQL's programs (default: the newest installed)")
    parser.add_argument("--keep-logs", action="store_true", help="even if no check fails")
    options = parser.parse_args()
    if not options.binary.is_file():
        parser.error(f"there is no {options.binary}: run scripts/build")
    if options.duration <= 0 or options.clients <= 0:
        parser.error("--duration and --clients must be above 0")
    return options


class Soak:
    def __init__(self, stage: Stage, record: Record, options: argparse.Namespace) -> None:
        self.stage, self.record, self.options = stage, record, options
        self.bank = Bank()
        self.operator = Faults(stage, record, f"{options.seed}/operator")
        self.nature = Faults(stage, record, f"{options.seed}/nature")

    def run(self) -> None:
        self._gather("warm-up").dismiss()
        baseline = Baseline(self.stage)
        duration, started, elapsed, number = self.options.duration, time.monotonic(), 0.0, 0
        while elapsed < duration:
            number += 1
            # One process lives through the second half, so that a leak adds up.
            self._play_round(str(number), min(duration - elapsed, ROUND_SECONDS), elapsed < duration / 2)
            if self.record.violations:
                return
            baseline.check()
            transfers = self.bank.audit(self.stage.database)
            memory = baseline.resident_memory()
            size = f", {memory >> 10:,} kB (at first {baseline.memory >> 10:,})" if memory else ""
            elapsed = time.monotonic() - started
            print(f"round {number}, {elapsed:.0f} s: {transfers.total():,} transfers audited, "
                  f"{baseline.descriptors} descriptors{size}", flush=True)
        self.operator.collect_figures()
        for outcome, count in transfers.items():
            self.record.count("transfers", outcome, count)

    def _gather(self, name: str) -> Crowd:
        return Crowd(self.stage, self.record, self.bank, self.options.clients, f"{self.options.seed}/{name}")

    def _play_round(self, name: str, seconds: float, upgrades: bool) -> None:
        operator, nature = self.operator, self.nature
        chores = [operator.reload, operator.pause, operator.reconnect, *[operator.upgrade] * upgrades]
        stalls = [nature.stall_clients, nature.stall_servers, nature.stall_replay]
        failures = [nature.reset_clients, nature.reset_servers, nature.kill_backends, nature.restart_primary,
                    nature.crash_primary, nature.restart_replica]
        crowd = self._gather(name)
        self._side_by_side(chores, stalls, seconds * GENTLE_SHARE)
        crowd.is_harsh = True
        self._side_by_side(chores, failures, seconds * (1 - GENTLE_SHARE))
        crowd.dismiss()

    def _side_by_side(self, chores: list[Fault], failures: list[Fault], seconds: float) -> None:
        def operate() -> None:
            with self.record.watching("the operator"):
                self.operator.inflict(chores, seconds)

        thread = threading.Thread(target=operate, daemon=True)
        thread.start()
        self.nature.inflict(failures, seconds)
        thread.join()


def main() -> int:
    options = parse_arguments()
    print(f"{options.binary}: seed {options.seed}, {options.clients} clients", flush=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    record = Record()
    with ExitStack() as owner:
        stage = Stage(owner, record, options.binary.resolve(), (options.pg_bin or find_programs()).resolve())
        stage.keeps_logs = options.keep_logs
        with record.watching("the soak"):
            Soak(stage, record, options).run()
    print(record.report())
    return 1 if record.violations else 0
