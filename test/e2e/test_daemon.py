"""Running in the background, and Debian's init script for PgBouncer."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness.system import ACCOUNT, Daemon, environment, make_directory, needs_root, with_mounts, write_file
from harness.waiting import PATIENCE, wait_until

INIT_SCRIPT = Path("/etc/init.d/pgbouncer")


@pytest.fixture
def new_daemon(new_pooler, cleanup):
    def make(**changes):
        pooler = new_pooler(**{"pidfile": "pooler.pid", "logfile": "pooler.log", **changes})
        pooler.pidfile, pooler.log_path = pooler.directory / "pooler.pid", pooler.directory / "pooler.log"
        return pooler

    return make


@pytest.mark.parametrize("options", [["-d"], ["--daemon", "--quiet"], ["-dvv"]], ids=" ".join)
def test_serves_as_soon_as_the_parent_has_exited(new_daemon, cleanup, options):
    pooler = new_daemon()
    result = pooler.run(*options, "pgbouncer.ini")
    daemon = Daemon(cleanup, pooler.pidfile)
    assert (result.returncode, result.stdout) == (0, "")
    assert pooler.serves() and pooler.serves(host=pooler.directory)
    assert f"[{daemon.pid}] LOG process up" in pooler.log
    assert os.getsid(daemon.pid) not in (os.getsid(0), daemon.pid)

    # The file's name is relative, so this also shows that the directory stays.
    pooler.configure(max_client_conn=77)
    daemon.signal(signal.SIGHUP)
    wait_until(lambda: pooler.config("max_client_conn") == "77")
    daemon.signal(signal.SIGINT)
    daemon.await_exit()
    assert not pooler.pidfile.exists()
    assert "server connections dropped, exiting" in pooler.log


@pytest.mark.parametrize("changes, complaint", [
    ({"pidfile": None}, "FATAL daemon needs pidfile configured"),
    ({"pidfile": "absent/pooler.pid"}, "FATAL could not write pidfile 'absent/pooler.pid'"),
    ({"unix_socket_dir": "/absent"}, "FATAL cannot listen on unix:/absent/"),
    ({"client_tls_sslmode": "require"}, "FATAL TLS setup failed: client_tls_cert_file must be set"),
    ({"pool_mode": "sometimes"}, "FATAL cannot load config file"),
], ids=["no pidfile", "pidfile", "socket", "TLS", "setting"])
def test_parent_fails_if_the_daemon_does(new_daemon, changes, complaint):
    pooler = new_daemon(**changes)
    result = pooler.run("-d", pooler.ini_path)
    assert result.returncode == 1
    assert complaint in result.stdout and complaint in pooler.log
    assert not [path for path in pooler.directory.iterdir() if path.is_socket() or path == pooler.pidfile]


def test_quiet_daemon_tells_only_the_logfile_that_its_port_is_taken(new_daemon):
    pooler = new_daemon()
    with socket.create_server((pooler.host, pooler.port)):
        result = pooler.run("-d", "-q", pooler.ini_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert "Address already in use" in pooler.log


@needs_root
@pytest.mark.skipif(not INIT_SCRIPT.exists(), reason="Debian's pgbouncer is not installed")
def test_debians_init_script(new_daemon, cleanup):
    pooler = new_daemon()
    pooler.configure(pidfile=pooler.pidfile, logfile=pooler.log_path)
    program = shutil.copy(pooler.program, pooler.directory / "pgbouncer")
    defaults = write_file(pooler.directory / "defaults", f"""
        DAEMON={program} PIDDIR={pooler.directory} PIDFILE={pooler.pidfile} RUNASUSER={ACCOUNT.pw_name}
        OPTS="-d {pooler.ini_path}"
    """)
    # With an empty /run, the script does not hand its work to systemd.
    launcher = with_mounts((defaults, "/etc/default/pgbouncer"), (make_directory(cleanup), "/run"))

    def service(action):
        return subprocess.call([*launcher, INIT_SCRIPT, action], env=environment(), timeout=PATIENCE)

    assert service("start") == 0
    daemon = Daemon(cleanup, pooler.pidfile)
    assert pooler.serves()
    assert service("status") == 0
    assert service("start") == 0 and pooler.log.count("process up") == 1
    assert service("reload") == 0
    pooler.await_log("got SIGHUP")
    assert service("stop") == 0
    daemon.await_exit()
    assert service("status") == 3
    pooler.configure(unix_socket_dir="/absent")
    assert service("start") != 0
