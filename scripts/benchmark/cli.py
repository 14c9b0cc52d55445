"""Compares pgcarpool with PgBouncer, pgpool-II and a direct connection, on a PostgreSQL server of its own."""
import argparse
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import chart, drivers, failover, report, scale, servers, sizing, sizing_chart, stale_reads, upgrades
from .runner import Runner
from .system import Failure, run
from .workloads import SCALE, WORKLOADS, Workload

SCRIPTS = Path(__file__).resolve().parent.parent
DEFAULTS = "256 clients over TCP, transaction mode and a pool of 20 unless stated"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key.strip() or not equals or "\n" in text:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip().lower(), value.strip()


def program(text: str) -> Path:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a program")
    return Path(found).absolute()


def workloads_named(prefix: str) -> list[Workload]:
    if not (found := [workload for workload in WORKLOADS if workload.name.startswith(prefix)]):
        raise argparse.ArgumentTypeError(f"no workload's name starts with {prefix!r}; --help lists them")
    return found


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {workload.name:23}{workload.description}" for workload in WORKLOADS)
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"workloads ({DEFAULTS}):\n{listing}",
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("workloads", nargs="*", type=workloads_named, metavar="WORKLOAD",
        help="name or prefix (default: all)")
    add("--seconds", type=positive, default=5, metavar="N", help="measured time of a run (default: 5)")
    add("--warm-up", type=positive, default=2, metavar="N", help="seconds of load before that (default: 2)")
    add("--rounds", type=positive, default=3, metavar="N", help="runs behind each median (default: 3)")
    add("--drivers", action="store_true", help="measure real drivers with and without sharing instead")
    add("--stale-reads", type=positive, metavar="N", help="count them in N write-then-read pairs instead")
    add("--upgrades", action="store_true", help="measure the stalls of ten upgrades in place instead")
    add("--failover", action="store_true", help="time failovers instead")
    add("--scale", nargs="*", choices=[each.name for each in scale.DIMENSIONS],
        help="measure CPU and memory per operation at two sizes instead (default: of all three)")
    add("--sizing", type=Path, metavar="FILE.json",
        help="compare adaptive and fixed pool sizes instead; measures what FILE does not hold yet")
    add("--no-direct", action="store_true", help="leave out the direct connection")
    add("--binary", type=program, metavar="FILE", help="the pgcarpool to measure (default: build it)")
    add("--pgbouncer", type=program, metavar="FILE", help="the PgBouncer to measure (default: Debian's)")
    add("--keep", type=Path, metavar="DIR", help="keep the cluster in DIR, and reuse one that is there")
    add("--set", type=setting, action="append", default=[], metavar="KEY=VALUE",
        help="an extra setting for pgcarpool; may be repeated")
    add("--perf", action="store_true", help="profile pgcarpool in one more run of each workload")
    add("--json", action="store_true", help="print every round as JSON; the table goes to standard error")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the TPS ratios, or the sweep of --sizing")
    arguments = parser.parse_intermixed_args()
    if arguments.perf and not shutil.which("perf"):
        parser.error("--perf needs perf, from the package linux-perf")
    if arguments.chart and not arguments.chart.parent.is_dir():
        parser.error(f"--chart: there is no directory {arguments.chart.parent}")
    return arguments


def script(name: str, *arguments: str) -> str:
    done = subprocess.run([SCRIPTS / name, *arguments], stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise Failure(f"scripts/{name} failed")
    return done.stdout.strip()


def conditions(runner: Runner) -> str:
    postgres = runner.postgres.psql("SHOW server_version").split()[0]
    ours, theirs = (run([each, "--version"]).splitlines()[0] for each in (runner.pgcarpool, runner.pgbouncer))
    extra = "".join(f", {key} = {value}" for key, value in runner.pgcarpool_settings.items())
    return (f"{ours}{extra} against {theirs}; PostgreSQL {postgres} at scale {SCALE}; "
            f"{len(os.sched_getaffinity(0))} cores for everything. "
            f"Medians of {runner.rounds} × {runner.seconds} s; {DEFAULTS}.")


@contextmanager
def prepared_runner(arguments: argparse.Namespace, scratch: Path) -> Iterator[Runner]:
    script("install", "test" if arguments.drivers else "bench")
    pgcarpool = arguments.binary or Path(script("build"))
    with servers.postgres((arguments.keep or scratch).absolute() / "data", scratch) as postgres:
        yield Runner(
            postgres=postgres, pgbouncer=arguments.pgbouncer or Path("/usr/sbin/pgbouncer"),
            pgcarpool=pgcarpool, pgcarpool_settings=dict(arguments.set), scratch=scratch,
            warm_up=arguments.warm_up, seconds=arguments.seconds, rounds=arguments.rounds,
            with_direct=not arguments.no_direct,
            profiles=Path(tempfile.mkdtemp(prefix="pgcarpool-perf.")) if arguments.perf else None)


def main() -> int:
    """A missed target is a finding; only a run that failed makes the exit status 1."""
    arguments = parse_arguments()
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    os.umask(0o022)  # the servers may run under another account
    try:
        with tempfile.TemporaryDirectory(prefix="pgcarpool-bench.", dir="/tmp") as scratch:
            servers.give_to_servers(Path(scratch))
            with prepared_runner(arguments, Path(scratch)) as runner:
                if arguments.drivers:
                    print(drivers.report(runner))
                    return 0
                if arguments.failover:
                    print(failover.report(runner))
                    return 0
                if arguments.stale_reads:
                    print(stale_reads.report(runner, arguments.stale_reads))
                    return 0
                if arguments.upgrades:
                    print(upgrades.report(runner))
                    return 0
                if arguments.scale is not None:
                    print(scale.report(runner, arguments.scale))
                    return 0
                if arguments.sizing:
                    findings = sizing.measure(runner, arguments.sizing)
                    print(sizing.report(findings))
                    if arguments.chart:
                        arguments.chart.write_text(sizing_chart.svg(findings), encoding="utf-8")
                    return 0
                described = conditions(runner)
                chosen = dict.fromkeys(each for group in arguments.workloads or [WORKLOADS] for each in group)
                results = [runner.run(workload) for workload in chosen]
        print(report.markdown(results, described), file=sys.stderr if arguments.json else sys.stdout)
        if arguments.json:
            print(report.as_json(results, described))
        if arguments.chart:
            arguments.chart.write_text(chart.svg(results), encoding="utf-8")
    except (Failure, OSError) as failure:
        print(f"bench: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 1 if any(result.failures for result in results) else 0
