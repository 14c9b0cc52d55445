"""What the ways to install have in common."""

import os
import signal
import subprocess
from pathlib import Path

from harness.client import Client
from harness.endpoint import USER, password_of
from harness.relay import Relay
from harness.system import LOOPBACK, environment
from harness.waiting import PATIENCE, wait_until
from harness.wire import ServerError

CONFIGURATION = Path("/etc/pgcarpool/pgcarpool.ini")
USER_LIST = Path("/etc/pgcarpool/userlist.txt")
LOG = Path("/var/log/pgcarpool/pgcarpool.log")


def run(*command, cwd="/", **variables):
    """The command must succeed. Returns all that it printed."""
    surroundings = {name: value for name, value in environment().items() if not name.startswith("GIT_")}
    done = subprocess.run([str(word) for word in command], cwd=cwd, stdin=subprocess.DEVNULL, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          env=surroundings | {"GIT_CONFIG_GLOBAL": os.devnull} | variables)
    assert done.returncode == 0, f"{command}: {done.stdout}"
    return done.stdout


def start_default_configuration(owner, command, db):
    """Returns the process. Port 5432 leads to `db`, so the file needs no change."""
    Relay(owner, db, host=LOOPBACK, port=5432)
    LOG.unlink(missing_ok=True)
    process = subprocess.Popen([str(word) for word in command], cwd="/", env=environment())
    owner.callback(process.wait, PATIENCE)
    owner.callback(process.send_signal, signal.SIGQUIT)

    def is_up():
        assert process.poll() is None, "the pooler has exited"
        return LOG.exists() and "process up" in LOG.read_text()

    wait_until(is_up, "the pooler to start")
    return process


def admits_user(db):
    with Client(LOOPBACK, 6432) as client:
        try:
            client.login(USER, password=password_of(USER), database=db.dbname)
        except ServerError as error:
            assert error.sqlstate == "28P01"
            return False
    return True


def add_user(process, db):
    with USER_LIST.open("a") as users:
        users.write(f'"{USER}" "{password_of(USER)}"\n')
    process.send_signal(signal.SIGHUP)
    wait_until(lambda: admits_user(db), "the reload")


def assert_pgbench_runs(db):
    def pgbench(*options):
        return run(db.server.programs / "pgbench", "--port=6432", f"--username={USER}", *options, db.dbname,
                   PGPASSWORD=password_of(USER))

    pgbench("--host=localhost", "--initialize", "--init-steps=dtGp")
    # Without a host, libpq looks for a socket in /run/postgresql.
    report = pgbench("--no-vacuum", "--protocol=prepared", "--client=4", "--jobs=4", "--transactions=10")
    assert "processed: 40/40" in report
    assert db.value("SELECT count(*) FROM pgbench_history") == "40"
