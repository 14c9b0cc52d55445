"""A primary, a replica and the pooler, with a relay in front of each."""
import io
import shutil
import tempfile
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from harness.certificates import Authority
from harness.cluster import Cluster
from harness.endpoint import USER
from harness.pooler import SANITIZER_REPORT, Pooler
from harness.postgres import Installation
from harness.system import LOOPBACK
from harness.takeover import take_over

from .bank import SCHEMA
from .record import Broken, Record
from .relay import Relay

WORKERS = 4
USERS = [USER, "ant"]
# Entries for the same database. One has no relay, whose delay could keep reads from counting as short.
CLUSTER, PLAIN, DIRECT, SESSION = "cluster", "plain", "direct", "session"
POOL_SIZES = {CLUSTER: 3, PLAIN: 4, DIRECT: 2, SESSION: 2}  # small, so that clients wait and reads ride

SERVER_SETTINGS = {
    "fsync": "on", "full_page_writes": "on", "synchronous_commit": "on", "autovacuum": "on",
    "client_connection_check_interval": "100ms",  # or a backend would sleep on after a reset
    "max_standby_streaming_delay": "100ms",
}
POOLER_SETTINGS = {
    "auth_type": "scram-sha-256", "scram_iterations": 16, "listen_backlog": 1024, "max_client_conn": 100_000,
    "cache_size": "1MB", "max_prepared_statements": 8, "server_lifetime": 20, "server_login_retry": 0.2,
    "monitor_interval": 0.2, "pin_grace_period": 0.2, "takeover_timeout": 1,
    # No timeout may end a wait that would otherwise be found to hang.
    "query_wait_timeout": 0, "client_login_timeout": 0, "server_connect_timeout": 0, "cancel_wait_timeout": 0,
    "pin_idle_timeout": 0, "monitor_timeout": 60,
}


class Stage:
    """`pooler` is the process in charge. Everything is gone once `owner` closes."""

    def __init__(self, owner: ExitStack, record: Record, binary: Path, programs: Path) -> None:
        self.keeps_logs = False  # even without a violation
        authority = Authority(owner)
        identity = authority.issue()
        self.tls = authority.context()
        self.cluster = Cluster(owner, Installation(owner, programs), **SERVER_SETTINGS)
        self.database = self.cluster.database
        self.database.query(SCHEMA)
        # Server connections with TLS cannot move in an upgrade, and the others can.
        for name, value in reversed(identity.for_postgres().items()):
            self.cluster.replica.alter(name, value)
        self.cluster.catch_up()
        self.server_relays = [Relay(owner, node.port) for node in self.cluster.nodes]

        primary = {"port": self.server_relays[0].port}
        members = [f"{LOOPBACK}:{relay.port}" for relay in self.server_relays]
        entries = {CLUSTER: self.cluster.entry(*members, read_routing="replicas"), PLAIN: primary,
                   DIRECT: {}, SESSION: primary | {"pool_mode": "session"}}
        self._processes = ExitStack()
        self._record = record
        self.pooler = Pooler(self._processes, binary, WORKERS, self.database)
        self.poolers = [self.pooler]  # all that have run
        self._ended = 0  # of those, how many have been checked
        owner.callback(self._finish)
        databases = {name: keys | {"pool_size": POOL_SIZES[name]} for name, keys in entries.items()}
        self.pooler.configure(databases={self.pooler.dbname: None, **databases}, **POOLER_SETTINGS,
                              **identity.for_clients("allow")).start()
        self.client_relay = Relay(owner, self.pooler.port)

    def upgrade(self) -> None:
        self.pooler = take_over(self._processes, self.pooler)
        self.poolers.append(self.pooler)

    def await_old_processes(self) -> None:
        """Each must exit by itself, with status 0 and no sanitizer's report."""
        for old in self.poolers[self._ended:-1]:
            old.await_exit()
            self._ended += 1

    def _finish(self) -> None:
        with self._record.watching("at exit"):
            if self.pooler.process:
                self.pooler.stop()
        logs = sorted(self.pooler.directory.glob("stderr*"))
        for log in logs:
            with self._record.watching(log.name):
                if report := SANITIZER_REPORT.search(text := log.read_text(errors="replace")):
                    raise Broken(text[report.start():][:4000])
        self._record.count("pooler", "processes", len(logs))
        if self._record.violations or self.keeps_logs:
            kept = Path(tempfile.mkdtemp(prefix="pgcarpool-soak-"))
            for log in logs:
                shutil.copy(log, kept)
            for node in self.cluster.nodes:
                shutil.copy(node.log_path, kept / node.name)
            print(f"The logs are in {kept}.")
        with self._record.watching("at exit"), redirect_stdout(io.StringIO()):
            self._processes.close()
