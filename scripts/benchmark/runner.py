"""Runs a workload against each contender in turn."""
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import pgpool, servers, watchers
from .load import Load, drive, idle_clients
from .servers import Endpoint
from .system import Failure, cpu_seconds, free_port, resident_bytes, running
from .workloads import Contender, Measure, Setup, Target, Workload

Figures = dict[Measure, float]


@dataclass
class Result:
    workload: Workload
    rounds: dict[Contender, list[Figures]] = field(default_factory=dict)
    failures: dict[Contender, str] = field(default_factory=dict)

    def median(self, contender: Contender, measure: Measure) -> float | None:
        values = [figures[measure] for figures in self.rounds.get(contender, []) if measure in figures]
        return statistics.median(values) if values and contender not in self.failures else None

    def ratio(self, measure: Measure, against: Contender | None = None) -> float | None:
        against = against or self.workload.rival
        ours, theirs = self.median(Contender.PGCARPOOL, measure), against and self.median(against, measure)
        return ours / theirs if ours is not None and theirs else None

    def achieved(self, target: Target) -> float | None:
        if target.against:
            return self.ratio(target.measure, target.against)
        return self.median(Contender.PGCARPOOL, target.measure)

    def met(self, target: Target) -> bool:
        value = self.achieved(target)
        return value is not None and (value >= target.bound if target.is_minimum else value <= target.bound)


@dataclass
class Meter:
    """Watches a pooler during the measured time."""
    pid: int | None
    profile: Path | None
    cpu_seconds: float = 0

    @contextmanager
    def window(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.profile:
                stack.enter_context(running(["perf", "record", "--quiet", "--call-graph=dwarf", "--freq=999",
                                             f"--pid={self.pid}", f"--output={self.profile}"], signal.SIGINT))
            before = cpu_seconds(self.pid) if self.pid else 0
            yield
            self.cpu_seconds = cpu_seconds(self.pid) - before if self.pid else 0


@dataclass(frozen=True)
class Runner:
    postgres: Endpoint
    pgbouncer: Path
    pgcarpool: Path
    pgcarpool_settings: dict[str, str]
    scratch: Path
    warm_up: int
    seconds: int
    rounds: int
    with_direct: bool
    profiles: Path | None
    replica: Endpoint | None = None  # while a workload needs one

    @contextmanager
    def serving(self, contender: Contender, setup: Setup) -> Iterator[tuple[Endpoint, int | None]]:
        """Where clients connect, and the process id of the pooler, which is new for each run."""
        with ExitStack() as stack:
            endpoint = stack.enter_context(servers.reached(self.postgres, setup.server, self.scratch))
            pid = None
            if setup.round_trip_us:
                relay = servers.delayed(endpoint, setup.round_trip_us, self.scratch)
                endpoint, _ = stack.enter_context(relay)
            if contender is Contender.PGPOOL:
                hosts = [endpoint, *([self.replica] if self.replica else [])]
                endpoint, pid = stack.enter_context(pgpool.pgpool(setup, hosts, self.scratch))
            elif contender is not Contender.DIRECT:
                program, extra = self.pgcarpool, self.pgcarpool_settings
                if not setup.sharing:
                    extra = {**extra, "shared_pipelining": "off"}
                if setup.adaptive:
                    extra = {**extra, "pool_sizing": "adaptive"}
                if setup.workers:
                    extra = {**extra, "workers": str(setup.workers)}
                http_port = free_port()
                if setup.watched is not None:
                    monitoring = watchers.everything_on(http_port) if setup.watched else watchers.NOTHING_ON
                    extra = monitoring | extra
                if contender is Contender.PGBOUNCER:
                    program, extra = self.pgbouncer, {}
                endpoint, pid = stack.enter_context(
                    servers.pooler(program, setup, endpoint, self.scratch, extra, self.replica))
                if setup.watched:
                    stack.enter_context(watchers.watching(http_port))
            yield (replace(endpoint, host=str(self.scratch)) if setup.unix_socket else endpoint), pid

    @contextmanager
    def counting_reads(self, replica: Endpoint, figures: Figures) -> Iterator[None]:
        """Around a whole run, as a backend reports its scans at the latest when it exits."""
        def reads(host: Endpoint) -> int:
            while host.psql("SELECT sum(numbackends) FROM pg_stat_database") != "1":
                time.sleep(0.05)
            # Each of pgbench's writes scans twice.
            return int(host.psql("SELECT idx_scan - 2 * n_tup_upd FROM pg_stat_user_tables "
                                 "WHERE relname = 'pgbench_accounts'"))

        before = reads(replica), reads(self.postgres)
        yield
        offloaded, kept = reads(replica) - before[0], reads(self.postgres) - before[1]
        figures[Measure.OFFLOAD] = 100 * offloaded / (offloaded + kept)

    def measure(self, contender: Contender, setup: Setup, rate: float,
                profile: Path | None = None) -> Figures:
        figures: Figures = {}
        with ExitStack() as stack:
            if setup.writes:
                stack.callback(self.postgres.psql, "TRUNCATE pgbench_history, events; VACUUM; CHECKPOINT;")
            if self.replica:
                stack.enter_context(self.counting_reads(self.replica, figures))
            endpoint, pid = stack.enter_context(self.serving(contender, setup))
            if pid and setup.idle_clients:
                # The first few clients also pay for the pool, and for each thread's buffers.
                stack.enter_context(idle_clients(endpoint, 50))
                before = resident_bytes(pid)
                stack.enter_context(idle_clients(endpoint, setup.idle_clients))
                figures[Measure.MEMORY] = (resident_bytes(pid) - before) / setup.idle_clients
            for _ in range(setup.busy_loops):
                stack.enter_context(running(["sh", "-c", "while :; do :; done"], signal.SIGKILL))
            meter = Meter(pid, profile)
            tally = drive(Load(endpoint, setup, rate, self.warm_up, self.seconds, self.scratch, meter.window))

        if len(tally.latencies_ms) < 2 or not tally.transactions:
            raise Failure("too few transactions finished; raise --seconds")
        percentiles = statistics.quantiles(tally.latencies_ms, n=100, method="inclusive")
        figures |= {Measure.TPS: tally.transactions / tally.seconds, Measure.P50: percentiles[49],
                    Measure.P99: percentiles[98]}
        if pid:
            figures[Measure.CPU] = meter.cpu_seconds * 1e6 / tally.transactions
        return figures

    def fixed_rate(self, setup: Setup) -> float:
        if not setup.share_of_peak:
            return setup.rate
        peaks = [self.measure(Contender.PGBOUNCER, setup, 0)[Measure.TPS] for _ in range(self.rounds)]
        return setup.share_of_peak * statistics.median(peaks)

    def run(self, workload: Workload) -> Result:
        if workload.setup.replica and not self.replica:
            with servers.replica(self.postgres, self.scratch) as replica:
                return replace(self, replica=replica).run(workload)
        if workload.setup.tenants:
            servers.add_tenants(self.postgres)
        result = Result(workload)
        rate = self.fixed_rate(workload.setup)
        turns = list(workload.contenders(self.with_direct).items())
        for number in range(1, self.rounds + 1):
            for contender, setup in turns:
                if contender in result.failures:
                    continue
                try:
                    figures = self.measure(contender, setup, rate)
                    result.rounds.setdefault(contender, []).append(figures)
                    outcome = f"{figures[Measure.TPS]:,.0f} TPS"
                except (Failure, OSError, subprocess.TimeoutExpired) as failure:
                    outcome = result.failures[contender] = str(failure)
                print(f"{workload.name}, round {number}, {contender.value}: {outcome}", file=sys.stderr)
            turns.reverse()  # so that a drifting machine favours nobody

        # Profiling slows the pooler, so it gets a run of its own.
        if self.profiles and Contender.PGCARPOOL not in result.failures:
            profile = self.profiles / f"{workload.name}.data"
            self.measure(Contender.PGCARPOOL, workload.setup, rate, profile)
            print(f"{workload.name}: perf report --no-children -i {profile}", file=sys.stderr)
        return result
