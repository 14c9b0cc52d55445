"""The machines of etc/high-availability, set up as its comments say."""

import json
import re
import shutil
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

from harness.client import Client
from harness.system import CHECKOUT
from harness.waiting import PATIENCE, wait_for_value, wait_until
from harness.wire import ServerError
from machines import Machine

RECIPE = CHECKOUT / "etc/high-availability"
VIRTUAL_ADDRESS = "10.0.0.20"


def connect(address, port=6432, user="app", database="app"):
    client = Client(address, port)
    client.socket.settimeout(PATIENCE)
    return client.login(user, f"change-me-{user}", database=database)


class RecipeMachine(Machine):
    def install(self, name, path, owner, mode=0o600, **changes):
        """`changes` apply to the paragraphs under "This machine" and "The other"."""
        def adapt(paragraph):
            return re.sub("|".join(map(re.escape, changes)), lambda old: changes[old[0]], paragraph[0])

        text = (RECIPE / name).read_text()
        if changes:
            text = re.sub(r"(?<=[#;] )(This machine|The other)\n(.+\n)+", adapt, text)
        target = self.disk(path)
        target.parent.mkdir(exist_ok=True)
        target.write_text(text)
        target.chmod(mode)
        shutil.chown(target, owner)


class DatabaseMachine(RecipeMachine):
    def __init__(self, owner, number, directory):
        super().__init__(owner, f"db{number}", f"10.0.0.1{number}", directory)
        changes = {"db1": self.name, "10.0.0.11": self.address}
        self.install("etcd.env", "/etc/default/etcd", "root", 0o644, **changes)
        self.install("patroni.yml", "/etc/patroni/config.yml", "postgres", **changes)
        self.disk("/run/postgresql").mkdir()
        for path, account in [("/run/postgresql", "postgres"), ("/var/lib/postgresql", "postgres"),
                              ("/var/lib/etcd", "etcd")]:
            shutil.chown(self.disk(path), account)
        self.boot()

    def boot(self):
        """As Debian's units do."""
        pidfile = self.disk("/var/lib/postgresql/shop/postmaster.pid")
        for lock in [pidfile, *self.disk("/run/postgresql").iterdir()]:
            lock.unlink(missing_ok=True)  # process ids start again from 1
        self.power_on()
        self.start("etcd", "sh", "-ac", ". /etc/default/etcd; exec etcd", user="etcd")
        self.start("patroni", "patroni", "/etc/patroni/config.yml", user="postgres")

    def members(self):
        """Patroni's roles by name, for the members that run."""
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://{self.address}:8008/cluster",
                                                                    timeout=2) as reply:
            return {each["name"]: each["role"] for each in json.load(reply)["members"]
                    if each["state"] in ("running", "streaming")}
        return {}

    def patronictl(self, *arguments):
        self.run("patronictl", "-c", "/etc/patroni/config.yml", *arguments, user="postgres")


class PoolerMachine(RecipeMachine):
    def __init__(self, owner, number, directory, program):
        super().__init__(owner, f"pool{number}", f"10.0.0.2{number}", directory)
        self.install("pgcarpool.ini", "/etc/pgcarpool/pgcarpool.ini", "root", 0o640,
                     **{"peer_id = 1": f"peer_id = {number}"})
        self.install("userlist.txt", "/etc/pgcarpool/userlist.txt", "root", 0o640)
        self.install("keepalived.conf", "/etc/keepalived/keepalived.conf", "root",
                     **{"10.0.0.21": self.address, "10.0.0.22": f"10.0.0.2{3 - number}"})
        self.install("check-pgcarpool", "/etc/keepalived/check-pgcarpool", "root", 0o755)
        shutil.copy(program, self.disk("/run/pgcarpool"))
        self.boot()

    def boot(self):
        self.power_on()
        self.run("systemd-sysusers", "-", input=(RECIPE.parent / "pgcarpool.sysusers").read_text())
        self.run("chgrp", "-R", "pgcarpool", "/etc/pgcarpool")
        self.start_pooler()
        self.start("keepalived", "keepalived", "--dont-fork", "--log-console", "--no-syslog")

    def start_pooler(self):
        self.kill_pooler = self.start("pgcarpool", "/run/pgcarpool", "/etc/pgcarpool/pgcarpool.ini",
                                      user="pgcarpool")

    def hosts(self, column):
        with suppress(OSError, ServerError), connect(self.address, 6432, "admin", "pgbouncer") as console:
            return [row[column] for row in console.query("SHOW HOSTS").records]

    @property
    def has_address(self):
        return f" {VIRTUAL_ADDRESS}/" in self.run("ip", "address", "show", "eth0")

    @property
    def passes_check(self):
        verdicts = re.findall(r"VRRP_Script\(pgcarpool\) (\w+)", self.log_path("keepalived").read_text())
        return verdicts[-1:] == ["succeeded"]


class Site:
    def __init__(self, owner, directory, program):
        self.databases = [DatabaseMachine(owner, number, directory) for number in (1, 2, 3)]
        self._await_patroni()
        self.with_role("leader").run("psql", "--set=ON_ERROR_STOP=1", user="postgres",
                                     input=(RECIPE / "roles.sql").read_text())
        self.poolers = [PoolerMachine(owner, number, directory, program) for number in (1, 2)]

    def _await_patroni(self):
        wait_for_value(lambda: [sorted(machine.members().values()) for machine in self.databases],
                       [["leader", "replica", "sync_standby"]] * 3)

    def with_role(self, role):
        members = wait_until(lambda: max((machine.members() for machine in self.databases), key=len))
        (found,) = [machine for machine in self.databases if members.get(machine.name) == role]
        return found

    def await_health(self):
        """Until every machine does its part, and all agree on who does which."""
        self._await_patroni()
        leader = self.with_role("leader")
        roles = ["primary" if machine is leader else "replica" for machine in self.databases]
        for pooler in self.poolers:
            wait_for_value(lambda: pooler.hosts("role"), roles)
            wait_for_value(lambda: pooler.hosts("allowance"), ["80"] * 3)
            wait_for_value(lambda: pooler.hosts("lag_bytes").count("0"), 2)
            wait_until(lambda: pooler.passes_check, "keepalived's check")
        wait_for_value(lambda: sum(pooler.has_address for pooler in self.poolers), 1)

    def active_and_spare(self):
        return sorted(self.poolers, key=lambda pooler: not pooler.has_address)
