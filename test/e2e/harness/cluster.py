"""A primary with streaming replicas, and what can befall them."""

import shutil
import signal

from .postgres import Database, Postgres
from .relay import Relay
from .system import run_as_account, write_file
from .waiting import wait_for_value, wait_until

MONITOR = "lookout"  # a member of pg_monitor
BARE_MONITOR = "bystander"  # may only log in

SETTINGS = {
    "synchronous_commit": "on",
    "wal_keep_size": "1GB",  # so that a copy of the template can always catch up
    "wal_retrieve_retry_interval": "20ms",
}


class Node(Postgres):
    """A server of a cluster. It starts as a standby if it has an `upstream`."""

    def __init__(self, owner, installation, name, upstream=None, relayed=False, **settings):
        self.name, self._template, self._upstream = name, installation.template, upstream
        self._is_new = True
        super().__init__(owner, installation, **{**SETTINGS, "cluster_name": name, **settings})
        self.relay = Relay(owner, self) if relayed else None

    def start(self):
        if self._is_new:
            with (self.data / "pg_hba.conf").open("a") as rules:
                rules.write("host replication all 127.0.0.0/8 trust\n")
            if self._upstream:
                self._write_standby_files(self._upstream)
            self._is_new = False
        super().start()

    def _write_standby_files(self, upstream):
        write_file(self.data / "standby.signal", "")
        write_file(self.data / "postgresql.auto.conf", f"primary_conninfo = '{upstream.conninfo}'\n")

    @property
    def conninfo(self):
        return f"host={self.host} port={self.port} user=postgres"

    @property
    def listed_port(self):
        """The port that a pooler knows it by."""
        return (self.relay or self).port

    @property
    def address(self):
        return f"{self.host}:{self.listed_port}"

    def row_in(self, pooler):
        """Its row in SHOW HOSTS."""
        return pooler.row("HOSTS", database=pooler.dbname, port=self.listed_port)

    def monitors(self, user=MONITOR):
        """The pids of the monitors' backends."""
        return self.admin.query(f"SELECT pid FROM pg_stat_activity WHERE usename = '{user}' "
                                "AND application_name LIKE 'pgcarpool monitor%'").column

    def alter(self, name, value):
        """Changes a setting, and waits until it is in force."""
        self.admin.query(f"ALTER SYSTEM SET {name} = '{value}'")
        before = self.admin.value("SELECT pg_conf_load_time()")
        self.admin.query("SELECT pg_reload_conf()")
        wait_until(lambda: self.admin.value("SELECT pg_conf_load_time()") != before, "the reload")

    # Replay

    def pause_replay(self):
        self.admin.query("SELECT pg_wal_replay_pause()")
        wait_for_value(lambda: self.admin.value("SELECT pg_get_wal_replay_pause_state()"), "paused")

    def resume_replay(self):
        self.admin.query("SELECT pg_wal_replay_resume()")

    def delay_replay(self, seconds):
        self.alter("recovery_min_apply_delay", f"{round(seconds * 1000)}ms")

    def catch_up_with(self, primary):
        """Waits until all that the primary has written so far is replayed here."""
        primary.admin.query("SET synchronous_commit = local")
        position = primary.admin.value("SELECT pg_logical_emit_message(true, 'flush', '')")
        wait_until(lambda: self.admin.value(f"SELECT pg_last_wal_replay_lsn() > '{position}'") == "t",
                   f"{self.name} to catch up")

    def await_commits_on(self, replica):
        """Makes the replica synchronous, or none for None."""
        self.alter("synchronous_standby_names", replica.name if replica else "")
        states = "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'"
        wait_for_value(lambda: self.admin.value(states), "1" if replica else "0")

    # Roles

    def promote(self):
        """Returns once it takes writes. Other nodes stay as they are."""
        self.admin.query("SELECT pg_promote(false)")
        wait_for_value(lambda: self.admin.value("SELECT pg_is_in_recovery()"), "f")

    def follow(self, upstream):
        """Points a running standby at another server."""
        self.alter("primary_conninfo", upstream.conninfo)

    def rejoin(self, upstream, rebuild=False):
        """Restarts it as a standby. Unless it was stopped cleanly before the promotion, it has WAL that
        the upstream lacks, and needs `rebuild`."""
        self.stop(signal.SIGQUIT if rebuild else signal.SIGINT)
        if rebuild:
            shutil.rmtree(self.data)
            run_as_account("cp", "-a", self._template, self.data, check=True)
            self._is_new, self._upstream = True, upstream
        else:
            self._write_standby_files(upstream)
        self.start()
        self.catch_up_with(upstream)

    # The network between a pooler and a relayed node. Replication does not pass through it.

    def black_hole(self):
        """Connections stay open and new ones are accepted, but no message passes until `heal`."""
        self.relay.to_server.hold()
        self.relay.to_client.hold()

    def heal(self):
        self.relay.to_server.release()
        self.relay.to_client.release()


class Cluster:
    """`primary` and `replicas` name the nodes by their first roles. `database` is on the first primary.

        cluster = Cluster(cleanup, installation, replicas=2)
        pooler = start_pooler(database=cluster.database, entry=cluster.entry(read_routing="replicas"))
    """

    def __init__(self, owner, installation, replicas=1, relayed=False, **settings):
        self.primary = Node(owner, installation, "node0", None, relayed, **settings)
        self.primary.admin.query(f"CREATE ROLE {MONITOR} LOGIN IN ROLE pg_monitor",
                                 f"CREATE ROLE {BARE_MONITOR} LOGIN")
        self.database = self.primary.create_database()
        self.replicas = [Node(owner, installation, f"node{number}", self.primary, relayed, **settings)
                         for number in range(1, replicas + 1)]
        self.nodes = [self.primary, *self.replicas]
        self.catch_up()

    @property
    def replica(self):
        return self.replicas[0]

    def entry(self, *members, **keys):
        """For a pooler's database entry. `members` are nodes or texts; by default all the nodes."""
        listed = ",".join(getattr(member, "address", member) for member in members or self.nodes)
        return {"host": None, "port": None, "cluster": listed, "monitor_user": MONITOR, **keys}

    def on(self, node):
        """The database, straight on that node."""
        return Database(node, self.database.dbname)

    def await_roles(self, pooler, *roles):
        """Waits until SHOW HOSTS has these roles, in the order of the pooler's entry."""
        def read():
            return tuple(row["role"] for row in pooler.show("HOSTS", database=pooler.dbname))

        wait_for_value(read, roles)

    def catch_up(self):
        for replica in self.replicas:
            replica.catch_up_with(self.primary)

    def renew(self, *statements):
        """Empties the database, which is much quicker than replicating a new one, and fills it again."""
        found = self.database.query("SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_)'")
        self.database.query(f"DROP SCHEMA {', '.join(found.column)} CASCADE", "CREATE SCHEMA public",
                            *statements)
        self.catch_up()
        return self.database
