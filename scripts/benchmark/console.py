"""Measures how long the console's large SHOWs take, and hold up a client, in pgcarpool and PgBouncer.

    cd scripts && /usr/bin/python3 -m benchmark.console
"""
import argparse
import multiprocessing
import os
import resource
import signal
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from . import servers
from .cli import positive, program, script, setting
from .load import connect, converse, idle_clients, message
from .servers import DATABASE, PASSWORD, USER, Endpoint
from .system import Failure, run
from .workloads import Setup

READY = message(b"Z", b"I")
QUIET = "nothing, for 50 ms"
Span = tuple[float, float]
# For each command and round: its time and the longest ping, in milliseconds.
Figures = dict[str, list[tuple[float, float]]]


def timed(client: socket.socket, sql: str, space: bytearray) -> Span:
    """Drops the reply unparsed, so that this process takes as little of the cores as it can."""
    began, tail = time.monotonic(), b""
    client.sendall(message(b"Q", sql.encode() + b"\0"))
    while not tail.endswith(READY):
        size = client.recv_into(space)
        if size == 0 or (not tail and space[0] == ord("E")):
            raise Failure(f"{sql} failed: {bytes(space[:size])!r}")
        tail = (tail + space[max(0, size - len(READY)):size])[-len(READY):]
    return began, time.monotonic()


def ping(endpoint: Endpoint, parent: Connection) -> None:
    spans, space = [], bytearray(1024)
    with connect(endpoint, DATABASE) as client:
        parent.send(timed(client, "SELECT 1", space))
        while not parent.poll(0.0005):
            spans.append(timed(client, "SELECT 1", space))
    parent.send(spans)


@contextmanager
def pinging(endpoint: Endpoint) -> Iterator[list[Span]]:
    """The list is filled when the block ends."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=ping, args=(endpoint, theirs))
    process.start()
    theirs.close()
    try:
        ours.recv()
        spans: list[Span] = []
        yield spans
        ours.send("stop")
        spans += ours.recv()
    except EOFError:
        raise Failure("the pinging client failed") from None
    finally:
        process.kill()
        process.join()


def measure(endpoint: Endpoint, commands: list[str], rounds: int) -> Figures:
    runs: list[tuple[str, Span]] = []
    space = bytearray(1 << 20)
    with connect(endpoint, "pgbouncer") as console, pinging(endpoint) as pings:
        for _ in range(rounds):
            for command in commands:
                runs.append((command, timed(console, command, space)))
                time.sleep(0.05)
            began = time.monotonic()
            time.sleep(0.05)
            runs.append((QUIET, (began, time.monotonic())))
    figures: Figures = {}
    for command, (start, end) in runs:
        stall = max((ended - began for began, ended in pings if began <= end and ended >= start), default=0)
        figures.setdefault(command, []).append(((end - start) * 1000, stall * 1000))
    return figures


def add_users_and_databases(endpoint: Endpoint, server: Endpoint, scratch: Path, users: int,
                            databases: list[str]) -> None:
    with (scratch / "users.txt").open("a") as file:
        file.writelines(f'"user{number}" "{PASSWORD}"\n' for number in range(users))
    with (scratch / "pooler.ini").open("a") as file:
        file.write("[databases]\n")
        file.writelines(f"{name} = host={server.host} port={server.port} dbname={DATABASE}\n"
                        for name in databases)
    with connect(endpoint, "pgbouncer") as console:
        converse(console, message(b"Q", b"RELOAD\0"))


def measure_pooler(binary: Path, extra: dict[str, str], server: Endpoint, scratch: Path,
                   arguments: argparse.Namespace) -> dict[str, Figures]:
    settings = {"admin_users": USER, "max_user_connections": "20", "log_connections": "0", **extra}
    setup = Setup(idle_clients=max(arguments.clients, arguments.pools))
    results = {}
    with servers.pooler(binary, setup, server, scratch, settings) as (endpoint, _):
        with idle_clients(endpoint, arguments.clients):
            results[f"{arguments.clients:,} clients"] = measure(
                endpoint, ["SHOW CLIENTS", "SHOW SOCKETS"], arguments.rounds)
    with servers.pooler(binary, setup, server, scratch, settings) as (endpoint, _), ExitStack() as clients:
        databases = [f"db{number}" for number in range(arguments.pools)]
        add_users_and_databases(endpoint, server, scratch, arguments.users, databases)
        for name in databases:
            clients.enter_context(connect(endpoint, name))
        results[f"{arguments.users:,} users, {arguments.pools:,} pools"] = measure(
            endpoint, [f"SHOW {name}" for name in ["USERS", "DATABASES", "POOLS", "STATS", "LISTS"]],
            arguments.rounds)
    return results


def table(ours: dict[str, Figures], theirs: dict[str, Figures]) -> str:
    lines = ["| With | Command | Time | PgBouncer's | Longest ping | PgBouncer's |",
             "|---|---|--:|--:|--:|--:|"]
    for scene, figures in ours.items():
        for command in figures:
            both = [figures[command], theirs[scene][command]]
            times, stalls = [], []
            for rounds in both:
                took, stalled = zip(*rounds)
                times.append("" if command == QUIET else f"{statistics.median(took):.1f}")
                stalls.append(f"{statistics.median(stalled):.1f} ({max(stalled):.1f})")
            lines.append("| " + " | ".join([scene, command, *times, *stalls]) + " |")
    return "\n".join(lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in [("clients", 15_000), ("users", 50_000), ("pools", 5_000), ("rounds", 15)]:
        parser.add_argument(f"--{name}", type=positive, default=default, metavar="N",
                            help=f"default: {default}")
    parser.add_argument("--binary", type=program, metavar="FILE", help="the pgcarpool (default: build it)")
    parser.add_argument("--pgbouncer", type=program, default="/usr/sbin/pgbouncer", metavar="FILE")
    parser.add_argument("--set", type=setting, action="append", default=[], metavar="KEY=VALUE",
                        help="an extra setting for pgcarpool; may be repeated")
    return parser.parse_args()


def compare(arguments: argparse.Namespace, scratch: Path) -> str:
    binary = arguments.binary or Path(script("build"))
    servers.give_to_servers(scratch)
    with servers.postgres(scratch / "data", scratch) as server:
        ours = measure_pooler(binary, dict(arguments.set), server, scratch, arguments)
        theirs = measure_pooler(arguments.pgbouncer, {}, server, scratch, arguments)
    versions = " against ".join(run([each, "--version"]).splitlines()[0]
                                for each in (binary, arguments.pgbouncer))
    return (f"{table(ours, theirs)}\n\n{versions}; {len(os.sched_getaffinity(0))} cores for everything. "
            f"Milliseconds: medians of {arguments.rounds} rounds, and in brackets the worst.")


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    os.umask(0o022)  # the servers may run under another account
    try:
        with tempfile.TemporaryDirectory(prefix="pgcarpool-bench.", dir="/tmp") as scratch:
            print(compare(arguments, Path(scratch)))
    except (Failure, OSError) as failure:
        print(f"bench: {failure}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
