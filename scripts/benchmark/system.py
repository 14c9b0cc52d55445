"""Processes, and what /proc says about them."""
import signal
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]


class Failure(Exception):
    """Something that the user needs to be told, without a traceback."""


def run(command: Command, **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode != 0:
        raise Failure(f"{Path(command[0]).name} failed: {(done.stderr or done.stdout).strip()}")
    return str(done.stdout).strip()


@contextmanager
def running(command: Command, stop_with: int = signal.SIGTERM,
            **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """A process that is gone when the block ends."""
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(stop_with)
            try:
                process.wait(timeout=30)
            except subprocess.TimeoutExpired:
                process.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def cpu_seconds(pid: int) -> float:
    """Summed over all threads and children. schedstat counts nanoseconds, and stat only ticks."""
    return sum(int((thread / "schedstat").read_text().split()[0]) / 1e9
               + sum(cpu_seconds(int(child)) for child in (thread / "children").read_text().split())
               for thread in Path(f"/proc/{pid}/task").iterdir())


def resident_bytes(pid: int) -> int:
    """Anonymous memory only: pages of code come in with the first clients, whatever their number."""
    fields = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
    return int(fields[fields.index("Anonymous:") + 1]) * 1024
