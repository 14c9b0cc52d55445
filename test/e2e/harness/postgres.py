"""Throwaway PostgreSQL servers and the databases on them."""

import itertools
import signal
import subprocess
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from .client import Client
from .endpoint import GROUP, OTHER_USERS, PASSWORD_USERS, SUPERUSER, USER, Endpoint, password_of
from .passwords import md5_secret, scram_secret
from .system import (AS_ACCOUNT, LOOPBACK, environment, make_data_directory, make_directory, reserve_port,
                     run_as_account, write_file)
from .waiting import wait_for_exit, wait_for_value, wait_until
from .wire import ServerError

SETTINGS = {
    "fsync": "off",
    "full_page_writes": "off",
    "synchronous_commit": "off",
    "autovacuum": "off",
    "jit": "off",
    "wal_init_zero": "off",
    "shared_buffers": "32MB",
    "max_connections": 150,
    "timezone": "UTC",
    "log_line_prefix": "%m [%p] %d ",
}


def find_programs():
    """The directory of the newest server installed."""
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    if newest := max(debian, key=lambda path: float(path.parts[-3]), default=None):
        return newest.parent
    return Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())


def stored_secret(user):
    """What the server keeps for one of the standard roles."""
    password = password_of(user)
    return md5_secret(user, password) if user == "by_md5" else scram_secret(password)


class Installation:
    """Runs initdb once. Servers start from copies, which is several times faster."""

    def __init__(self, owner, programs):
        self.programs = programs
        self.template = make_data_directory(owner) / "data"
        self._run("initdb", "-D", self.template, "-U", SUPERUSER, "--auth=trust", "--no-sync",
                  "--encoding=UTF8", "--locale=C", "--wal-segsize=1")
        roles = [f"CREATE ROLE {GROUP}"]
        for user, group in [(USER, GROUP), *((user, USER) for user in [*OTHER_USERS, *PASSWORD_USERS])]:
            roles.append(f"CREATE ROLE {user} LOGIN PASSWORD '{stored_secret(user)}' IN ROLE {group}")
        self._run("postgres", "--single", "-F", "-c", "exit_on_error=on", "-D", self.template, "postgres",
                  input="\n".join(roles))
        rules = [f"{kind} all {user} {address} {method}\n"
                 for user, method in [*PASSWORD_USERS.items(), ("all", "trust")]
                 for kind, address in [("local", ""), ("host", "127.0.0.0/8"), ("host", "::1/128")]]
        (self.template / "pg_hba.conf").write_text("".join(rules))

    def _run(self, program, *arguments, **options):
        result = run_as_account(self.programs / program, *arguments, **options)
        assert result.returncode == 0, result.stderr


class Postgres:
    """A server on loopback and on Unix sockets. It is gone once the ExitStack `owner` closes."""

    def __init__(self, owner, installation, **settings):
        self.programs = installation.programs
        self.directory = make_directory(owner)  # also holds its socket
        self.data = make_data_directory(owner) / "data"
        self.log_path = self.directory / "log"
        self.abstract_name = "@" + self.directory.name
        self.host, self.port = LOOPBACK, reserve_port(owner)
        self.settings = {**SETTINGS, "listen_addresses": self.host, "port": self.port,
                         "unix_socket_directories": f"{self.directory},{self.abstract_name}", **settings}
        self.process = None
        self._numbers = itertools.count(1)
        self._spare = None
        run_as_account("cp", "-a", installation.template, self.data, check=True)
        owner.callback(self.stop, signal.SIGQUIT)
        self.start()

    def start(self):
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen([self.programs / "postgres", "-D", self.data, *options], cwd="/",
                                            env=environment(), stdout=log, stderr=log, **AS_ACCOUNT)
        self.admin = wait_until(self._try_to_connect, "PostgreSQL to start")

    def _try_to_connect(self):
        assert self.process.poll() is None, self.log_path.read_text()
        try:
            return Client(self.directory, self.port).login(SUPERUSER, database="postgres")
        except (OSError, ServerError):
            return None

    def stop(self, how=signal.SIGINT):
        """SIGINT is a fast shutdown and SIGQUIT an immediate one."""
        if self.process:
            self.process.send_signal(how)
            wait_for_exit(self.process)
            self.process = None

    def restart(self, how=signal.SIGINT):
        self.stop(how)
        self.start()

    def demand(self, method):
        """From now on every login over TCP needs `method`. `admin` is still trusted."""
        self.use_rules("local all all trust", f"host all all all {method}")

    def use_rules(self, *rules):
        """Replaces pg_hba.conf. The rules must trust the superuser on the Unix socket."""
        def loaded_at():
            return self._try_to_connect().value("SELECT pg_conf_load_time()")

        before = loaded_at()
        write_file(self.data / "pg_hba.conf", "\n".join(rules) + "\n")
        self.admin.query("SELECT pg_reload_conf()")
        wait_until(lambda: loaded_at() != before, "PostgreSQL to reload")

    def _new_name(self):
        return f"shop{next(self._numbers)}"

    def create_database(self):
        name = self._new_name()
        self.admin.query(f"CREATE DATABASE {name} OWNER {USER}")
        return Database(self, name)

    @contextmanager
    def empty_database(self):
        """Making and dropping one would be a third of a short test's work. So if nothing was written
        anywhere on the server meanwhile, it serves again under a new name."""
        if spare := self._spare:
            database, self._spare = Database(self, self._new_name()), None
            self.admin.query(f"ALTER DATABASE {spare.dbname} RENAME TO {database.dbname}")
        else:
            database = self.create_database()
        transaction = int(self.admin.value("SELECT pg_current_xact_id()"))
        yield database
        database.end_sessions()
        untouched = f"pg_current_xact_id() = '{transaction + 1}' AND NOT EXISTS (TABLE pg_replication_slots)"
        if self.admin.value(f"SELECT {untouched}") == "t":
            self._spare = database
        else:
            database.drop()


class Database(Endpoint):
    """Connecting to this goes straight to the server."""

    def __init__(self, server, name):
        self.server, self.dbname = server, name
        self.host, self.port = server.host, server.port

    @property
    def database(self):
        return self

    def end_sessions(self):
        sql = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{self.dbname}'"
        wait_until(lambda: not self.server.admin.query(sql).rows, "the database's sessions to end")

    def drop(self):
        self.end_sessions()  # for which the server itself would sleep a tenth of a second
        self.server.admin.query(f"DROP DATABASE {self.dbname} WITH (FORCE)")

    def reconnect(self):
        """Stands in for Pooler.reconnect, which clients must not notice."""

    @cached_property
    def owner(self):
        """A direct connection for setting up and for looking at results. `backends` leaves it out."""
        return self.connect(application_name="test observer")

    def query(self, *statements):
        return self.owner.query(*statements)

    def value(self, sql):
        return self.owner.value(sql)

    def backends(self, condition="true"):
        """The sorted pids of this database's rows in pg_stat_activity that meet the condition."""
        reply = self.server.admin.query(
            f"SELECT pid FROM pg_stat_activity WHERE datname = '{self.dbname}' AND ({condition}) "
            "AND backend_type = 'client backend' AND application_name <> 'test observer' ORDER BY pid")
        return [int(pid) for pid in reply.column]

    def await_backends(self, count, condition="true"):
        wait_for_value(lambda: len(self.backends(condition)), count)

    def await_sleeper(self):
        """Waits until a backend is inside pg_sleep, and returns its pid."""
        return wait_until(lambda: self.backends("wait_event = 'PgSleep'"), "a query to sleep")[0]

    def terminate(self, pid):
        self.server.admin.query(f"SELECT pg_terminate_backend({pid})")
        wait_until(lambda: pid not in self.backends(), "the backend to exit")
