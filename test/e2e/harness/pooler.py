"""A pgcarpool process with its files, log and console."""

import math
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from .endpoint import OTHER_USERS, PASSWORD_USERS, SUPERUSER, USER, Endpoint, password_of
from .system import ACCOUNT, IS_ROOT, LOOPBACK, environment, make_directory, reserve_port, write_file
from .waiting import PATIENCE, wait_for_exit, wait_for_value, wait_until

ADMIN = "operator"
WATCHER = "watcher"  # in stats_users
SANITIZER_REPORT = re.compile(r"\w+Sanitizer|runtime error:")


def _present(mapping):
    return {key: value for key, value in mapping.items() if value is not None}


def _quoted(value, quote):
    return quote + str(value).replace(quote, quote * 2) + quote


def _pairs(keys):
    return " ".join(f"{key}={value if isinstance(value, int | float) else _quoted(value, chr(39))}"
                    for key, value in _present(keys).items())


class Pooler(Endpoint):
    """Until configured otherwise: transaction mode, a pool of 1, trust, and an entry for `database` under
    the database's own name. It is stopped and checked when the ExitStack `owner` closes."""

    def __init__(self, owner, program, workers, database):
        self.program, self.database, self.dbname = program, database, database.dbname
        self.directory = make_directory(owner)  # the working directory, which also holds the socket
        self.ini_path = self.directory / "pgbouncer.ini"
        self.auth_path = self.directory / "userlist.txt"
        self.log_path = self.directory / "stderr"
        self.host, self.port = LOOPBACK, reserve_port(owner)
        self.process = None
        self._expected_status = 0
        self.launcher = []  # a command that ends by executing its arguments
        self.settings = {
            "listen_addr": self.host, "listen_port": self.port, "unix_socket_dir": self.directory,
            "auth_type": "trust", "auth_file": self.auth_path, "admin_users": ADMIN, "stats_users": WATCHER,
            "pool_mode": "transaction", "default_pool_size": 1, "workers": workers,
        }
        self.databases = {self.dbname: {}}
        self.users = {}
        self.peers = {}
        self.rules = {}
        everybody = [SUPERUSER, USER, *OTHER_USERS, *PASSWORD_USERS, ADMIN, WATCHER]
        self.secrets = {user: password_of(user) for user in everybody}
        owner.callback(self._finish)

    # Files

    def configure(self, entry=None, databases=None, users=None, peers=None, secrets=None, rules=None,
                  **settings):
        """Merges changes into the ini file and the auth_file. None, as any value, removes its key.

        `entry` has keys for the standard database entry. `databases`, `users` and `peers` map names to whole
        entries; a database's host, port and dbname default to those of the test's database. `rules` replace
        all earlier ones.
        """
        if entry:
            self.databases[self.dbname].update(entry)
        self.databases.update(databases or {})
        self.users.update(users or {})
        self.peers.update(peers or {})
        self.rules = self.rules if rules is None else rules
        self.secrets.update(secrets or {})
        self.settings.update(settings)
        write_file(self.ini_path, self.ini_text())
        lines = [" ".join(_quoted(field, '"') for field in pair) for pair in _present(self.secrets).items()]
        write_file(self.auth_path, "\n".join(lines) + "\n")
        return self

    def ini_text(self):
        target = {"host": self.database.host, "port": self.database.port, "dbname": self.database.dbname}
        lines = ["[databases]"]
        lines += [f"{name} = {_pairs(target | keys)}" for name, keys in _present(self.databases).items()]
        lines += ["[users]", *(f"{name} = {_pairs(keys)}" for name, keys in _present(self.users).items())]
        if peers := _present(self.peers):
            lines += ["[peers]", *(f"{number} = {_pairs(keys)}" for number, keys in peers.items())]
        if self.rules:
            lines += ["[rules]", *(f"{name} = {_pairs(keys)}" for name, keys in self.rules.items())]
        lines += ["[pgbouncer]", *(f"{key} = {value}" for key, value in _present(self.settings).items())]
        return "\n".join(lines) + "\n"

    def reload(self, **changes):
        self.configure(**changes)
        self.admin("RELOAD")

    # The process

    def _command(self, arguments, switch_user=True):
        user = ["--user", ACCOUNT.pw_name] if IS_ROOT and switch_user else []
        return [str(word) for word in [*self.launcher, self.program, *user, *arguments]]

    def run(self, *arguments, switch_user=True):
        """For a command line that ends by itself. Standard error is folded into the result's `stdout`."""
        result = subprocess.run(self._command(arguments, switch_user), cwd=self.directory, env=environment(),
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=PATIENCE)
        assert not SANITIZER_REPORT.search(result.stdout), result.stdout
        return result

    def start(self, *arguments, ready=None, pass_fds=(), **variables):
        """Starts with the ini file unless there are `arguments`. `variables` go in the environment."""
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(self._command(arguments or [self.ini_path]), cwd=self.directory,
                                            env=environment(**variables), stdout=log, stderr=log,
                                            pass_fds=pass_fds)

        def is_up():
            assert self.running, f"the pooler exited with status {self.process.returncode}"
            return ready() if ready else "process up" in self.log

        wait_until(is_up, "the pooler to start")
        return self

    @property
    def running(self):
        return self.process.poll() is None

    def signal(self, number):
        self.process.send_signal(number)

    def await_exit(self, expected=0):
        """The exit must be a clean one."""
        try:
            status = wait_for_exit(self.process)
        finally:
            self.process.kill()
        assert not SANITIZER_REPORT.search(self.log), "a sanitizer made a report: see the pooler's log"
        assert status == expected, f"the pooler exited with status {status}"
        self._expected_status = expected

    def stop(self):
        self.signal(signal.SIGQUIT)
        self.await_exit(0 if self.running else self._expected_status)

    def _finish(self):
        if self.process:
            try:
                self.stop()
            finally:
                # pytest shows this only for a test that failed.
                print("The pooler's log ends:", *self.log.splitlines()[-200:], sep="\n")

    def proc(self, name):
        return Path(f"/proc/{self.process.pid}/{name}")

    @property
    def is_sanitized(self):
        return re.search(rb"__[at]san_init", self.program.read_bytes()) is not None

    def peak_memory(self):
        """Resident bytes. A sanitizer keeps freed memory, so under one this is always 0."""
        if self.is_sanitized:
            return 0
        return int(re.search(r"VmHWM:\s*(\d+) kB", self.proc("status").read_text())[1]) * 1024

    # The log

    def let_log_settle(self):
        """Threads write the log. This waits until each is idle or stuck, or has been round since the call."""
        def progress(task):
            status = (task / "status").read_text()
            is_busy = re.search(r"State:\s*[RD]", status) or "nanosleep" in (task / "wchan").read_text()
            return int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", status)[1]) if is_busy else math.inf

        with suppress(FileNotFoundError, ProcessLookupError):
            for task in self.proc("task").iterdir() if self.process and self.running else []:
                if (task / "comm").read_text() == "log\n":
                    enough = progress(task) + 3
                    if enough < math.inf:
                        wait_until(lambda: progress(task) >= enough, "the log to be written")

    @property
    def log(self):
        self.let_log_settle()
        return self.log_path.read_text(errors="replace")

    def await_log(self, text):
        wait_until(lambda: text in self.log, f"{text!r} in the log")

    # The console

    def console(self, user=ADMIN, database="pgbouncer"):
        # The Unix socket is the one that stays open during a shutdown.
        return self.connect(user, database=database, host=self.settings.get("unix_socket_dir"))

    def admin(self, command):
        """Runs a command, which must succeed, on a connection of its own."""
        with self.console() as console:
            return console.query(command)

    def show(self, subject, **wanted):
        """The rows of SHOW that have the `wanted` values, as dictionaries of text."""
        return [row for row in self.admin(f"SHOW {subject}").records
                if all(row[column] == str(value) for column, value in wanted.items())]

    def row(self, subject, **wanted):
        (row,) = self.show(subject, **wanted)
        return row

    def config(self, key):
        return self.row("CONFIG", key=key)["value"]

    def await_pool(self, database=None, user=USER, **counts):
        """Waits until the pool's row in SHOW POOLS has these numbers."""
        def read():
            rows = self.show("POOLS", database=database or self.dbname, user=user)
            return rows and {column: int(rows[0][column]) for column in counts}

        wait_for_value(read, counts)

    def enqueue(self, client, *messages, position=1):
        """Sends a request that has to wait for a server, and returns once it is in the queue."""
        client.send(*messages)
        self.await_pool(cl_waiting=position)

    def reconnect(self):
        self.admin("RECONNECT")
