"""The clients. Each driver warms up, then measures a window in which every client is connected."""
import hashlib
import os
import signal
import socket
import ssl
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from .servers import DATABASE, PASSWORD, USER, Endpoint, compiled, postgres_tool, psql_command
from .system import Failure, running
from .workloads import SCALE, WIDE_FILE, WIDE_ROWS, Setup

# A run that takes this much longer than planned is stuck.
PATIENCE_SECONDS = 90


@dataclass(frozen=True)
class Load:
    endpoint: Endpoint
    setup: Setup
    rate: float  # transactions per second; 0 for as many as possible
    warm_up: int
    seconds: int
    scratch: Path
    window: Callable[[], AbstractContextManager[None]]  # entered for the measured time


@dataclass(frozen=True)
class Tally:
    transactions: float
    seconds: float
    latencies_ms: list[float]


@contextmanager
def watched(load: Load, command: list[str | Path]) -> Iterator["subprocess.Popen[str]"]:
    """A client program, killed if it hangs."""
    with running(command, signal.SIGKILL, env=load.endpoint.environment(), cwd=load.scratch,
                 stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        watchdog = threading.Timer(load.warm_up + load.seconds + PATIENCE_SECONDS, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()


def pgbench_command(load: Load) -> list[str | Path]:
    setup = load.setup
    if setup.tenants:
        return [compiled("tenants", load.scratch), setup.tenants_differ_in,
                *map(str, (setup.tenants, setup.clients, 100_000 * SCALE))]
    threads = setup.clients if setup.remote else min(setup.clients, max(2, len(os.sched_getaffinity(0)) // 2))
    command: list[str | Path] = [
        *(["nice", "-n", "19"] if setup.remote else []),
        postgres_tool("pgbench"), "--no-vacuum", f"--client={setup.clients}", f"--jobs={threads}",
        f"--protocol={setup.protocol}", f"--time={load.warm_up + load.seconds + PATIENCE_SECONDS}",
        "--progress=1", "--progress-timestamp", "--log", f"--sampling-rate={setup.sampling}",
        "--define=first=true"]
    if setup.reconnect:
        command.append("--connect")
    if load.rate:
        command.append(f"--rate={load.rate}")
    for number, script in enumerate(setup.scripts):
        if script.builtin:
            command.append(f"--builtin={script.text}@{script.weight}")
        else:
            (load.scratch / f"{number}.sql").write_text(script.text)
            command.append(f"--file={number}.sql@{script.weight}")
    return command


def progress(pgbench: "subprocess.Popen[str]") -> Iterator[tuple[float, float]]:
    """Once a second: the time, and the TPS since the last report."""
    assert pgbench.stderr
    for line in pgbench.stderr:
        if line.startswith("progress:"):
            words = line.split()
            yield float(words[1]), float(words[3])
        elif "error" in line:
            raise Failure(line.strip())
    raise Failure("pgbench hung or ended early")


def logged_latencies(load: Load, start: float, end: float) -> list[float]:
    latencies = []
    for log in load.scratch.glob("pgbench_log.*"):
        with log.open() as lines:
            for line in lines:
                _, _, elapsed_us, script, seconds, microseconds = line.split()[:6]
                wanted = script == "0" or not load.setup.time_first_script_only
                if wanted and start <= int(seconds) + int(microseconds) / 1e6 <= end:
                    latencies.append(int(elapsed_us) / 1000)
    return latencies


def finish(pgbench: "subprocess.Popen[str]") -> None:
    # pgbench takes this for the end of --time, and finishes its transactions and logs.
    pgbench.send_signal(signal.SIGALRM)
    _, complaints = pgbench.communicate()
    if pgbench.returncode != 0:
        raise Failure(f"pgbench hung or failed: {complaints.strip()[:500]}")


def drive_pgbench(load: Load) -> Tally:
    for log in load.scratch.glob("pgbench_log.*"):
        log.unlink()
    with watched(load, pgbench_command(load)) as pgbench:
        reports = progress(pgbench)
        start = end = [next(reports) for _ in range(load.warm_up)][-1][0]
        transactions = 0.0
        with load.window():
            for _ in range(load.seconds):
                now, tps = next(reports)
                transactions += tps * (now - end)
                end = now
        finish(pgbench)
    return Tally(transactions, end - start, logged_latencies(load, start, end))


def repeat_in_psql(load: Load, stop: threading.Event) -> list[tuple[float, float]]:
    """When each repetition began and ended."""
    spans = []
    with watched(load, psql_command()) as psql:
        assert psql.stdin and psql.stderr
        while not stop.is_set():
            began = time.monotonic()
            print(load.setup.psql_command, "\\warn done", sep="\n", file=psql.stdin, flush=True)
            if (reply := psql.stderr.readline().strip()) != "done":
                raise Failure(f"psql hung or failed: {reply}")
            spans.append((began, time.monotonic()))
    return spans


def drive_psql(load: Load) -> Tally:
    (load.scratch / WIDE_FILE).write_text("".join(f"{number}\t{filler}\n" for number, filler in WIDE_ROWS))
    stop = threading.Event()
    with ThreadPoolExecutor(load.setup.clients) as threads:
        try:
            clients = [threads.submit(repeat_in_psql, load, stop) for _ in range(load.setup.clients)]
            time.sleep(load.warm_up)
            with load.window():
                start = time.monotonic()
                time.sleep(load.seconds)
                end = time.monotonic()
        finally:
            stop.set()
    latencies = [(ended - began) * 1000 for client in clients for began, ended in client.result()
                 if start <= ended <= end]
    return Tally(len(latencies), end - start, latencies)


@contextmanager
def storm(load: Load, setup: Setup) -> Iterator[None]:
    beside = replace(load, setup=setup, rate=0, scratch=load.scratch / "storm")
    beside.scratch.mkdir(exist_ok=True)
    with watched(beside, pgbench_command(beside)) as pgbench:
        next(progress(pgbench))
        yield
        finish(pgbench)


def drive(load: Load) -> Tally:
    with storm(load, load.setup.storm) if load.setup.storm else nullcontext():
        return drive_psql(load) if load.setup.psql_command else drive_pgbench(load)


def message(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack("!I", len(body) + 4) + body


def md5_hex(data: bytes) -> bytes:
    return hashlib.md5(data).hexdigest().encode()


def converse(client: socket.socket, request: bytes) -> None:
    """Sends a request and reads up to ReadyForQuery, answering an MD5 challenge on the way."""
    client.sendall(request)
    with client.makefile("rb") as replies:
        while len(header := replies.read(5)) == 5:
            kind, size = struct.unpack("!cI", header)
            body = replies.read(size - 4)
            if kind == b"Z":
                return
            if kind == b"E":
                raise Failure(f"an idle client was refused: {body!r}")
            if kind == b"R" and body[:4] == struct.pack("!I", 5):
                response = md5_hex(md5_hex((PASSWORD + USER).encode()) + body[4:])
                client.sendall(message(b"p", b"md5" + response + b"\0"))
    raise Failure("an idle client was disconnected")


def connect(endpoint: Endpoint, database: str) -> socket.socket:
    client = socket.create_connection((endpoint.host, endpoint.port), PATIENCE_SECONDS)
    names = f"user\0{USER}\0database\0{database}\0\0"
    converse(client, message(b"", struct.pack("!HH", 3, 0) + names.encode()))
    return client


def encrypted(client: socket.socket) -> socket.socket:
    client.sendall(message(b"", struct.pack("!HH", 1234, 5679)))
    if client.recv(1) != b"S":
        raise Failure("an idle client was refused TLS")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return context.wrap_socket(client)


@contextmanager
def idle_clients(endpoint: Endpoint, count: int) -> Iterator[None]:
    """Clients that have logged in and run one query. Bare sockets, which cost this process least."""
    startup = message(b"", struct.pack("!HH", 3, 0) + f"user\0{USER}\0database\0{DATABASE}\0\0".encode())
    with ExitStack() as clients:
        for _ in range(count):
            client = socket.create_connection((endpoint.host, endpoint.port), PATIENCE_SECONDS)
            clients.enter_context(client)
            if endpoint.tls:
                client = clients.enter_context(encrypted(client))
            converse(client, startup)
            converse(client, message(b"Q", b"SELECT 1\0"))
        yield
