"""The pooler's CPU time and memory per operation, at two sizes of which one is ten times the other."""
import socket
import statistics
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from . import servers
from .load import PATIENCE_SECONDS, connect, converse, message
from .runner import Runner
from .servers import DATABASE, USER, Endpoint
from .system import Failure, cpu_seconds, resident_bytes
from .workloads import Setup

IDLE_SECONDS = 2
QUERIES = 15_000
SHOWN_ROWS = 75_000
SHARED_CONNECTIONS = 50
STATEMENT_CLIENTS = 16
SYNC = message(b"S", b"")
READ = "SELECT abalance AS a{} FROM pgbench_accounts WHERE aid = 1"


@dataclass
class Trial:
    """One pooler, and what has been measured on it."""
    endpoint: Endpoint
    pid: int
    clients: ExitStack
    figures: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def cpu(self, operation: str, count: int) -> Iterator[None]:
        before = cpu_seconds(self.pid)
        yield
        self.figures[f"{operation}, µs"] = (cpu_seconds(self.pid) - before) * 1e6 / count

    @contextmanager
    def memory(self, item: str, count: int) -> Iterator[None]:
        before = resident_bytes(self.pid)
        yield
        self.figures[f"memory per {item}, bytes"] = (resident_bytes(self.pid) - before) / count

    def connect(self, database: str = DATABASE) -> socket.socket:
        return self.clients.enter_context(connect(self.endpoint, database))


def query(sql: str) -> bytes:
    return message(b"Q", sql.encode() + b"\0")


def await_ready(client: socket.socket) -> bytes:
    reply = bytearray()
    while reply[-6:-1] != b"Z\0\0\0\5":
        if not (more := client.recv(1 << 16)):
            raise Failure(f"a client was disconnected: {bytes(reply[-300:])!r}")
        reply += more
    if b"SERROR\0" in reply:
        raise Failure(f"a request failed: {bytes(reply[-300:])!r}")
    return bytes(reply)


def at_once(clients: Sequence[socket.socket], requests: Sequence[bytes]) -> None:
    for client, request in zip(clients, requests):
        client.sendall(request)
    for client in clients[:len(requests)]:
        await_ready(client)


def in_turn(clients: Sequence[socket.socket], count: int) -> None:
    request = [query(READ.format(0))]
    for number in range(count):
        at_once([clients[number % len(clients)]], request)


def transactions_at_once(clients: Sequence[socket.socket]) -> None:
    """Every client has queued for its BEGIN by the time that its statements come."""
    for client in clients:
        client.sendall(query("BEGIN"))
        await_ready(client)
    at_once(clients, [query(READ.format(0) + "; COMMIT")] * len(clients))


def rest_show_and_leave(trial: Trial, clients: Sequence[socket.socket], item: str) -> None:
    console = trial.connect("pgbouncer")
    with trial.cpu("an idle second", IDLE_SECONDS):
        time.sleep(IDLE_SECONDS)
    idle_ns = trial.figures["an idle second, µs"] * 1e3
    trial.figures[f"an idle second, per {item}, ns"] = idle_ns / len(clients)
    command, repeats = f"SHOW {item.upper()}S", SHOWN_ROWS // len(clients)
    with trial.cpu(f"`{command}`, per row", repeats * len(clients)):
        for _ in range(repeats):
            at_once([console], [query(command)])
    with trial.cpu("disconnect", len(clients)):
        for client in clients:
            client.sendall(message(b"X", b""))
            client.recv(1)


def with_clients(trial: Trial, count: int) -> None:
    first = [trial.connect() for _ in range(100)]
    transactions_at_once(first)
    with trial.cpu("login", count), trial.memory("client", count):
        clients = [trial.connect() for _ in range(count)]
    with trial.cpu("query, one client after another", QUERIES):
        in_turn(clients, QUERIES)
    with trial.cpu("query, all clients at once", QUERIES):
        for _ in range(QUERIES // count):
            at_once(clients, [query(READ.format(0))] * count)
    with trial.cpu("transaction, all clients at once", QUERIES):
        for _ in range(QUERIES // count):
            transactions_at_once(clients)
    rest_show_and_leave(trial, clients, "client")


def log_in_as(trial: Trial, user: str) -> socket.socket:
    address = trial.endpoint.host, trial.endpoint.port
    client = trial.clients.enter_context(socket.create_connection(address, PATIENCE_SECONDS))
    names = f"user\0{user}\0database\0{DATABASE}\0\0"
    converse(client, message(b"", struct.pack("!HH", 3, 0) + names.encode()))
    return client


def with_pools(trial: Trial, count: int) -> None:
    in_turn([trial.connect()], 100)
    with trial.cpu("first login, with a server login", count), trial.memory("pool and its client", count):
        clients = [log_in_as(trial, f"tenant_{number}") for number in range(count)]
    with trial.cpu("query, on a connected pool", QUERIES):
        in_turn(clients[-10:], QUERIES)
    with trial.cpu("query, all pools at once, with a server login", count):
        at_once(clients, [query(READ.format(0))] * count)
    rest_show_and_leave(trial, clients, "pool")


def run_all(trial: Trial, clients: Sequence[socket.socket], operation: str,
            requests: Sequence[bytes]) -> None:
    with trial.cpu(operation, len(requests)):
        for start in range(0, len(requests), len(clients)):
            at_once(clients, requests[start:start + len(clients)])


def with_statements(trial: Trial, count: int) -> None:
    clients = [trial.connect() for _ in range(STATEMENT_CLIENTS)]
    transactions_at_once(clients)
    simple = [query(READ.format(number)) for number in range(count)]
    with trial.memory("simple statement", count):
        run_all(trial, clients, "simple, first run", simple)
        run_all(trial, clients, "simple, second run", simple)
    texts = [READ.format(count + number).encode() for number in range(count)]
    parses = [message(b"P", b"s%d\0%s\0\0\0" % each) for each in enumerate(texts)]
    runs = [message(b"B", b"\0s%d\0" % number + bytes(6)) + message(b"E", bytes(5)) + SYNC
            for number in range(count)]
    with trial.memory("prepared statement", count):
        run_all(trial, clients, "prepared, first run", [parse + run for parse, run in zip(parses, runs)])
        run_all(trial, clients, "prepared, second run", runs)


@dataclass(frozen=True)
class Dimension:
    name: str
    sizes: tuple[int, int]
    measure: Callable[[Trial, int], None]
    settings: dict[str, str] = field(default_factory=dict)


DIMENSIONS = [
    Dimension("clients", (1_500, 15_000), with_clients),
    Dimension("pools", (500, 5_000), with_pools,
              {"auth_type": "trust", "max_db_connections": str(SHARED_CONNECTIONS)}),
    Dimension("statements", (10_000, 100_000), with_statements),
]


def measure(runner: Runner, dimension: Dimension, size: int) -> dict[str, float]:
    setup = Setup(idle_clients=size if dimension.name == "clients" else 0)
    if dimension.name == "pools":
        setup = replace(setup, tenants=size)
        servers.add_tenants(runner.postgres, size)
    settings = {"admin_users": USER, **dimension.settings, **runner.pgcarpool_settings}
    with (ExitStack() as clients,
          servers.pooler(runner.pgcarpool, setup, runner.postgres, runner.scratch, settings) as started):
        trial = Trial(*started, clients)
        dimension.measure(trial, size)
    return trial.figures


def table(runner: Runner, dimension: Dimension) -> str:
    rounds = [[measure(runner, dimension, size) for size in dimension.sizes] for _ in range(runner.rounds)]
    lines = [f"| {dimension.name.capitalize()} | {dimension.sizes[0]:,} | {dimension.sizes[1]:,} | Ratio |",
             "|---|--:|--:|--:|"]
    for figure in rounds[0][0]:
        small, large = (statistics.median(each[figure] for each in same_size) for same_size in zip(*rounds))
        cells = [f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}" for value in (small, large)]
        lines.append(f"| {figure} | {' | '.join(cells)} | {f'{large / small:.2f}' if small > 0 else ''} |")
    return "\n".join(lines)


def report(runner: Runner, names: Sequence[str]) -> str:
    return "\n\n".join(table(runner, each) for each in DIMENSIONS if not names or each.name in names)
