"""Debian's pgpool-II."""
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import servers
from .servers import PASSWORD, USER, Endpoint
from .system import Command, free_port, running
from .workloads import Setup

PROGRAM = Path("/usr/sbin/pgpool")


def settings_for(setup: Setup, hosts: list[Endpoint], port: int, scratch: Path) -> dict[str, object]:
    """It needs a process for each client, and each process has its own connection to every host."""
    settings: dict[str, object] = {
        "backend_clustering_mode": "streaming_replication", "load_balance_mode": "on",
        "listen_addresses": "127.0.0.1", "port": port, "socket_dir": scratch,
        "pcp_listen_addresses": "", "pcp_port": free_port(), "pcp_socket_dir": scratch,
        "wd_ipc_socket_dir": scratch, "logdir": scratch, "pid_file_name": scratch / "pgpool.pid",
        "num_init_children": setup.clients + 4, "pool_passwd": scratch / "pool_passwd",
        "sr_check_user": USER, "sr_check_password": PASSWORD, "sr_check_period": 10,
    }
    if setup.cache:
        settings |= {"memory_cache_enabled": "on", "memqcache_oiddir": scratch / "oids"}
    for number, host in enumerate(hosts):
        settings |= {f"backend_hostname{number}": host.host, f"backend_port{number}": host.port,
                     f"backend_weight{number}": 1}
    return settings


@contextmanager
def pgpool(setup: Setup, hosts: list[Endpoint], scratch: Path) -> Iterator[tuple[Endpoint, int]]:
    """Gives its endpoint and the id of its first process."""
    port = free_port()
    settings = settings_for(setup, hosts, port, scratch)
    (scratch / "pgpool.conf").write_text("".join(f"{key} = '{value}'\n" for key, value in settings.items()))
    (scratch / "pool_passwd").write_text(f"{USER}:TEXT{PASSWORD}\n")
    servers.give_to_servers(scratch / "pool_passwd")
    log = scratch / "pgpool.log"
    command: Command = [PROGRAM, "--dont-detach", "--discard-status", "-f", scratch / "pgpool.conf"]
    with log.open("w") as output, running(command, signal.SIGINT, stderr=output, cwd=scratch,
                                          start_new_session=True, **servers.as_server_account()) as process:
        servers.wait_until_listening(process, port, log)
        yield Endpoint("127.0.0.1", port), process.pid
