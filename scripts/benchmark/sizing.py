"""pool_sizing = adaptive against the best fixed size, which a sweep finds."""
import json
import re
import statistics
import sys
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from . import servers
from .load import Load, finish, pgbench_command, progress, watched
from .runner import Runner
from .servers import Endpoint
from .workloads import Script, Setup

LIMIT = 200
SIZES = (1, 2, 4, 8, 16, 32, 64, 128, LIMIT)
POINTS_PER_STAGE = 8  # an adaptive pool has that many times as long as a point of the sweep
SMOOTHING_SECONDS = 3
TARGET = 0.9

THINKING = """\\set account random(1, 1000000)
BEGIN;
SELECT abalance FROM pgbench_accounts WHERE aid = :account;
\\sleep 10 ms
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :account;
COMMIT;
"""
BASE = Setup(pool_size=LIMIT, sampling=0.001)
LOADS = {
    "CPU-bound reads": BASE,
    "contended TPC-B": replace(BASE, scripts=(Script("tpcb-like", builtin=True),), writes=True),
    "think time": replace(BASE, scripts=(Script(THINKING),), writes=True),
}


@dataclass
class Stage:
    """One load on an adaptive pool, and straight afterwards on a pool of the best fixed size."""
    load: str
    after: str | None
    rates: list[float]  # one for each second
    sizes: list[int]  # at its start, and after each change
    fixed_rate: float

    @property
    def settled_rate(self) -> float:
        """Over the last third."""
        return statistics.mean(self.rates[len(self.rates) * 2 // 3:])

    @property
    def seconds_to_follow(self) -> int | None:
        """Until the target is reached, and held on average from then on."""
        for second in range(len(self.rates) - SMOOTHING_SECONDS):
            rest = self.rates[second:]
            held = min(statistics.mean(rest[:SMOOTHING_SECONDS]), statistics.mean(rest))
            if held >= TARGET * self.fixed_rate:
                return second
        return None


@dataclass
class Findings:
    sweeps: list[dict[str, list[float]]] = field(default_factory=list)  # for each load, a rate for each size
    chains: list[list[Stage]] = field(default_factory=list)

    def curve(self, load: str) -> dict[int, float]:
        return {size: statistics.median(sweep[load][index] for sweep in self.sweeps)
                for index, size in enumerate(SIZES)}

    def best_size(self, load: str) -> int:
        curve = self.curve(load)
        return max(curve, key=curve.__getitem__)

    def stages(self, load: str) -> list[Stage]:
        return [stage for chain in self.chains for stage in chain if stage.load == load]


def read_findings(path: Path) -> Findings:
    if not path.exists():
        return Findings()
    saved = json.loads(path.read_text())
    return Findings(saved["sweeps"], [[Stage(**stage) for stage in chain] for chain in saved["chains"]])


def rates(runner: Runner, endpoint: Endpoint, setup: Setup, seconds: int) -> list[float]:
    load = Load(endpoint, setup, 0, 0, seconds, runner.scratch, nullcontext)
    with watched(load, pgbench_command(load)) as pgbench:
        reports = progress(pgbench)
        measured = [next(reports)[1] for _ in range(seconds)]
        finish(pgbench)
    return measured


def tidy(runner: Runner, setup: Setup) -> None:
    if setup.writes:
        runner.postgres.psql("TRUNCATE pgbench_history; VACUUM pgbench_branches, pgbench_tellers;")


def fixed_rate(runner: Runner, setup: Setup, size: int, seconds: int) -> float:
    scratch = runner.scratch / "fixed"  # an adaptive pooler may be running too
    scratch.mkdir(exist_ok=True)
    servers.give_to_servers(scratch)
    with servers.pooler(runner.pgcarpool, replace(setup, pool_size=size), runner.postgres, scratch,
                        runner.pgcarpool_settings) as (endpoint, _):
        return statistics.mean(rates(runner, endpoint, setup, runner.warm_up + seconds)[runner.warm_up:])


def sweep(runner: Runner, backwards: bool) -> dict[str, list[float]]:
    curves = {}
    for name, setup in LOADS.items():
        curve = {}
        for size in sorted(SIZES, reverse=backwards):
            curve[size] = fixed_rate(runner, setup, size, runner.seconds)
            tidy(runner, setup)
            print(f"{name}, pool of {size}: {curve[size]:,.0f} TPS", file=sys.stderr)
        curves[name] = [curve[size] for size in SIZES]
    return curves


def chain(runner: Runner, findings: Findings, names: list[str]) -> list[Stage]:
    """One pooler, which starts at the limit, meets each load in turn."""
    def sizes() -> list[int]:
        log = (runner.scratch / "pooler.log").read_text()
        return [LIMIT, *map(int, re.findall(r"size is now (\d+)", log))]

    stages: list[Stage] = []
    settings = {**runner.pgcarpool_settings, "pool_sizing": "adaptive"}
    with servers.pooler(runner.pgcarpool, BASE, runner.postgres, runner.scratch, settings) as (endpoint, _):
        for name in names:
            first = len(sizes()) - 1
            adaptive = rates(runner, endpoint, LOADS[name], POINTS_PER_STAGE * runner.seconds)
            path = sizes()[first:]
            fixed = fixed_rate(runner, LOADS[name], findings.best_size(name), 2 * runner.seconds)
            tidy(runner, LOADS[name])
            stages.append(Stage(name, stages[-1].load if stages else None, adaptive, path, fixed))
            print(f"{name}, adaptive: {stages[-1].settled_rate:,.0f} TPS, sizes {path}; "
                  f"fixed: {fixed:,.0f} TPS", file=sys.stderr)
    return stages


def measure(runner: Runner, path: Path) -> Findings:
    """Adds to the file what it lacks, so that a run that was interrupted can be continued."""
    def save() -> None:
        path.write_text(json.dumps(asdict(findings)))

    findings = read_findings(path)
    while len(findings.sweeps) < runner.rounds:
        findings.sweeps.append(sweep(runner, backwards=len(findings.sweeps) % 2 == 1))
        save()
    names = list(LOADS)
    while (first := len(findings.chains)) < len(names):
        findings.chains.append(chain(runner, findings, names[first:] + names[:first]))
        save()
    return findings


def report(findings: Findings) -> str:
    def row(*cells: object) -> str:
        return "| " + " | ".join(map(str, cells)) + " |"

    lines = [row("TPS with a fixed pool of", *SIZES), row("---", *["---:"] * len(SIZES))]
    lines += [row(name, *(f"{rate:,.0f}" for rate in findings.curve(name).values())) for name in LOADS]
    lines += ["", row("Load", "Starts from", "Sizes", "Adaptive TPS", "Best fixed size",
                      "Its TPS afterwards", "Ratio", "Ratio to the sweep", f"Within {1 - TARGET:.0%} after"),
              row("---", "---", "---", *["---:"] * 6)]
    for name in LOADS:
        for stage in findings.stages(name):
            seconds = stage.seconds_to_follow
            lines.append(row(name, stage.after or "the limit", " → ".join(map(str, stage.sizes)),
                             f"{stage.settled_rate:,.0f}", findings.best_size(name),
                             f"{stage.fixed_rate:,.0f}", f"{stage.settled_rate / stage.fixed_rate:.2f}",
                             f"{stage.settled_rate / max(findings.curve(name).values()):.2f}",
                             f"more than {len(stage.rates)} s" if seconds is None else f"{seconds} s"))
    return "\n".join(lines)
