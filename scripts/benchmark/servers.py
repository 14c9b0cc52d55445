"""PostgreSQL, the poolers, the delaying relay and the mock server, all on loopback."""
import functools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .system import Command, Failure, free_port, run, running
from .workloads import MAX_DIRECT_CLIENTS, MAX_TENANTS, SCALE, Key, Server, Setup

HERE = Path(__file__).parent
USER = "bench"
PLAIN_USER = "reader"
SCRAM_USER = "bench_scram"
PASSWORD = "bench"
DATABASE = "postgres"
# The servers refuse to run as root.
SERVER_ACCOUNT = "postgres" if os.geteuid() == 0 else None

POSTGRES_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "max_connections": max(MAX_DIRECT_CLIENTS, MAX_TENANTS) + 100,
    "shared_buffers": "512MB",
    "fsync": "off",
    "max_wal_size": "4GB",
}


@functools.cache
def postgres_tool(name: str) -> Path:
    return Path(run(["pg_config", "--bindir"])) / name


@dataclass(frozen=True)
class Endpoint:
    host: str  # an address, or the directory of a Unix socket
    port: int
    user: str = USER
    tls: bool = False

    def environment(self) -> dict[str, str]:
        """For libpq's programs, with none of the caller's own PG variables."""
        return {"PGHOST": self.host, "PGPORT": str(self.port), "PGUSER": self.user, "PGPASSWORD": PASSWORD,
                "PGDATABASE": DATABASE, "PGSSLMODE": "require" if self.tls else "disable",
                "PGGSSENCMODE": "disable", "PGCONNECT_TIMEOUT": "60"}

    def psql(self, script: str) -> str:
        return run(psql_command(), input=script, env=self.environment(), timeout=300)


def psql_command() -> list[str | Path]:
    return [postgres_tool("psql"), "--no-psqlrc", "--quiet", "--tuples-only", "--set=ON_ERROR_STOP=1"]


def wait_until_listening(server: "subprocess.Popen[str]", port: int, log: Path) -> None:
    deadline = time.monotonic() + 60
    probe: Command = [postgres_tool("pg_isready"), "--quiet"]
    while subprocess.run(probe, env=Endpoint("127.0.0.1", port).environment()).returncode != 0:
        if server.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"the server did not start; {log.name} ends:\n{log.read_text()[-1000:]}")
        time.sleep(0.05)


def give_to_servers(path: Path) -> None:
    if SERVER_ACCOUNT:
        shutil.chown(path, SERVER_ACCOUNT)


def as_server_account() -> dict[str, Any]:
    if not SERVER_ACCOUNT:
        return {}
    return {"user": SERVER_ACCOUNT, "group": pwd.getpwnam(SERVER_ACCOUNT).pw_gid, "extra_groups": []}


@contextmanager
def started(data: Path, scratch: Path, name: str) -> Iterator[Endpoint]:
    endpoint = Endpoint("127.0.0.1", free_port())
    settings = {**POSTGRES_SETTINGS, "port": endpoint.port, "unix_socket_directories": scratch,
                "cluster_name": name}
    command: Command = [postgres_tool("postgres"), "-D", data,
                        *(f"--{key}={value}" for key, value in settings.items())]
    log = scratch / f"{name}.log"
    with log.open("w") as output, running(command, signal.SIGINT, stderr=output, cwd=scratch,
                                          start_new_session=True, **as_server_account()) as server:
        wait_until_listening(server, endpoint.port, log)
        yield endpoint


@contextmanager
def replica(primary: Endpoint, scratch: Path) -> Iterator[Endpoint]:
    data = scratch / "replica"
    shutil.rmtree(data, ignore_errors=True)
    run([postgres_tool("pg_basebackup"), "--no-sync", "--checkpoint=fast", "--write-recovery-conf",
         "-D", data], env=primary.environment(), cwd=scratch, **as_server_account())
    with started(data, scratch, "replica") as endpoint:
        yield endpoint


@contextmanager
def postgres(data: Path, scratch: Path) -> Iterator[Endpoint]:
    """Runs the cluster in `data`, creating and filling it if need be."""
    if not (data / "PG_VERSION").exists():
        data.mkdir(parents=True, exist_ok=True)
        give_to_servers(data)
        (scratch / "password").write_text(PASSWORD)
        # With SCRAM, the clients' own hashing would be most of what a connection per query measures.
        run([postgres_tool("initdb"), "--no-sync", "--locale=C.UTF-8", "--auth=md5", f"--username={USER}",
             "--pwfile=password", data], cwd=scratch, **as_server_account())

    with started(data, scratch, "primary") as endpoint:
        if endpoint.psql("SELECT to_regclass('wide') IS NULL") == "t":
            run([postgres_tool("pgbench"), "--initialize", f"--scale={SCALE}"], env=endpoint.environment())
            endpoint.psql(f"BEGIN;\n{(HERE / 'schema.sql').read_text()}COMMIT;")
        endpoint.psql(f"SET password_encryption = 'scram-sha-256'; DROP ROLE IF EXISTS {SCRAM_USER};"
                      f"CREATE ROLE {SCRAM_USER} LOGIN PASSWORD '{PASSWORD}' IN ROLE {USER}")
        yield endpoint


def add_tenants(server: Endpoint, count: int = MAX_TENANTS) -> None:
    server.psql(f"""SET password_encryption = md5;
        SELECT format('CREATE ROLE %s LOGIN PASSWORD %L IN ROLE {USER}', name, '{PASSWORD}')
        FROM generate_series(0, {count - 1}) n, concat('tenant_', n) name
        WHERE to_regrole(name) IS NULL \\gexec""")


def certificate(key: Key, scratch: Path) -> Path:
    """With its key, in one file."""
    path = scratch / f"{key.name}.pem"
    if not path.exists():
        run(["openssl", "req", "-x509", "-nodes", *key.value, "-subj", "/CN=localhost",
             "-keyout", path, "-out", path])
        give_to_servers(path)
    return path


def tls_settings(key: Key, scratch: Path) -> dict[str, str]:
    path = str(certificate(key, scratch))
    return {"client_tls_sslmode": "allow", "client_tls_cert_file": path, "client_tls_key_file": path}


@contextmanager
def offering_tls(server: Endpoint, scratch: Path) -> Iterator[None]:
    """Only for a while, as pgcarpool would by default take the offer, and PgBouncer 1.18 would not."""
    def reload(changes: str, ssl: str) -> None:
        server.psql(f"{changes}; SELECT pg_reload_conf();")
        while server.psql("SHOW ssl") != ssl:
            time.sleep(0.05)

    path = certificate(Key.RSA_2048, scratch)
    reload(f"ALTER SYSTEM SET ssl_cert_file = '{path}'; ALTER SYSTEM SET ssl_key_file = '{path}';"
           "ALTER SYSTEM SET ssl = on", "on")
    try:
        yield
    finally:
        reload("ALTER SYSTEM RESET ALL", "off")


def tenants(setup: Setup, kind: str) -> list[str]:
    return [f"tenant_{number}" for number in range(setup.tenants) if setup.tenants_differ_in == kind]


def entry(setup: Setup, server: Endpoint, standby: Endpoint | None) -> str:
    if not standby:
        return f"host={server.host} port={server.port}"
    return (f"cluster={server.host}:{server.port},{standby.host}:{standby.port} monitor_user={USER} "
            "read_routing=replicas" + (f" read_consistency={setup.consistency}" if setup.consistency else ""))


def pooler_ini(setup: Setup, database: str, port: int, scratch: Path, extra: dict[str, str]) -> str:
    settings = {
        "listen_addr": "127.0.0.1",
        "listen_port": port,
        "unix_socket_dir": scratch,
        "logfile": scratch / "pooler.log",
        "auth_type": "scram-sha-256" if setup.scram else "md5",
        "auth_file": scratch / "users.txt",
        "pool_mode": setup.pool_mode,
        "default_pool_size": setup.pool_size,
        "max_client_conn": setup.clients + setup.idle_clients + setup.tenants + 100,
        **(tls_settings(setup.tls, scratch) if setup.tls else {}),
        **({"server_tls_sslmode": "require"} if setup.server is Server.TLS else {}),
        **extra,
    }
    lines = ["[databases]", f"{DATABASE} = {database}",
             *(f"{name} = {database} dbname={DATABASE}" for name in tenants(setup, "dbname"))]
    if rules := [*setup.rules, *(["cache_ttl=1h"] if setup.cache else [])]:
        lines += ["[rules]", *(f"rule{number} = {rule}" for number, rule in enumerate(rules))]
    lines.append("[pgbouncer]")
    return "\n".join(lines + [f"{key} = {value}" for key, value in settings.items()]) + "\n"


def pooler_command(program: Path, *options: str) -> Command:
    account = ["--user", SERVER_ACCOUNT] if SERVER_ACCOUNT else []
    return [program, "--quiet", *account, *options, "pooler.ini"]


@contextmanager
def pooler(program: Path, setup: Setup, server: Endpoint, scratch: Path, extra: dict[str, str],
           standby: Endpoint | None = None) -> Iterator[tuple[Endpoint, int]]:
    """Runs either pooler, and gives its endpoint and process id."""
    port = free_port()
    secrets = {**dict.fromkeys([USER, PLAIN_USER, *tenants(setup, "user")], PASSWORD),
               SCRAM_USER: server.psql(f"SELECT rolpassword FROM pg_authid WHERE rolname = '{SCRAM_USER}'")}
    (scratch / "users.txt").write_text("".join(f'"{user}" "{secret}"\n' for user, secret in secrets.items()))
    ini = pooler_ini(setup, entry(setup, server, standby), port, scratch, extra)
    (scratch / "pooler.ini").write_text(ini)
    log = scratch / "pooler.log"
    log.unlink(missing_ok=True)
    with log.open("a") as output:
        give_to_servers(log)
        with running(pooler_command(program), signal.SIGKILL, stderr=output, cwd=scratch) as process:
            wait_until_listening(process, port, log)
            user = SCRAM_USER if setup.scram else USER
            yield Endpoint("127.0.0.1", port, user, bool(setup.tls)), process.pid


def compiled(name: str, scratch: Path) -> Path:
    """One of the C programs in this folder."""
    program = scratch / name
    if not program.exists():
        run(["cc", "-O2", "-D_GNU_SOURCE", "-pthread", "-o", program, HERE / f"{name}.c",
             *run(["pkg-config", "--cflags", "--libs", "libpq"]).split()])
    return program


@contextmanager
def in_front_of(server: Endpoint, program: Path, *arguments: str) -> Iterator[tuple[Endpoint, int]]:
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        endpoint = Endpoint("127.0.0.1", listener.getsockname()[1])
        with running([program, str(server.port), *arguments], signal.SIGKILL, stdin=listener) as process:
            listener.close()
            yield endpoint, process.pid


def delayed(server: Endpoint, round_trip_us: int,
            scratch: Path) -> AbstractContextManager[tuple[Endpoint, int]]:
    """The same server, further away, and the process id of the relay."""
    return in_front_of(server, compiled("relay", scratch), str(round_trip_us // 2))


@contextmanager
def reached(server: Endpoint, how: Server, scratch: Path) -> Iterator[Endpoint]:
    if how is Server.MOCK:
        with in_front_of(server, compiled("mock", scratch)) as (endpoint, _):
            yield endpoint
    else:
        with offering_tls(server, scratch) if how is Server.TLS else nullcontext():
            yield replace(server, host=str(scratch)) if how is Server.UNIX_SOCKET else server
