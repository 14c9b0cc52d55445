"""Machines made of namespaces, on a network that leads nowhere else."""

import ctypes
import itertools
import os
import signal
import subprocess
from pathlib import Path

from harness.system import environment
from harness.waiting import wait_until

CLONE_NEWNET = 0x40000000
OWN_ADDRESS = "10.0.0.1"
# What each machine has for itself.
PRIVATE = ["/run", "/etc/keepalived", "/etc/patroni", "/var/lib/etcd", "/var/lib/postgresql", "/dev/shm"]
CUT = """table inet cut {{
    chain arriving {{ type filter hook input priority 0; ip saddr {{ {0} }} iif != lo drop; }}
    chain leaving {{ type filter hook output priority 0; ip daddr {{ {0} }} oif != lo drop; }}
}}"""
_links = itertools.count()


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=120,
                          cwd="/", env=environment(), **options)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


def enter_private_network():
    """For the calling thread, and the threads and processes that it starts from now on."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    run("ip", "-batch", "-", input="link set lo up\nlink add name switch type bridge\n"
        f"address add {OWN_ADDRESS}/24 dev switch\nlink set switch up\n")


class Machine:
    """Its processes all end with it, when the ExitStack `owner` closes at the latest. Its files and logs
    are kept in `directory`."""

    def __init__(self, owner, name, address, directory):
        self.name, self.address, self.directory = name, address, directory / name
        self._holder, self._programs = None, []
        for path in [*PRIVATE, "/tmp", "/etc", "/overlay"]:
            self.disk(path).mkdir(parents=True, exist_ok=True)
        self.disk("/tmp").chmod(0o1777)
        self.disk("/dev/shm").chmod(0o1777)
        owner.callback(self.power_off)

    def disk(self, path):
        """Where a file of the machine is kept, even while it is off."""
        return self.directory / "disk" / str(path).lstrip("/")

    def power_on(self):
        # /tmp comes last, as it may hide the disk.
        mounts = [f"mount -t overlay etc -o lowerdir=/etc,upperdir={self.disk('/etc')},"
                  f"workdir={self.disk('/overlay')} /etc",
                  *(f"mount --bind {self.disk(path)} {path}" for path in [*PRIVATE, "/tmp"])]
        script = " && ".join([*mounts, "echo up", "while :; do sleep 1; done"])
        with self.log_path("boot").open("a") as log:
            self._holder = subprocess.Popen(["unshare", "--net", "--mount", "--ipc", "--pid", "--mount-proc",
                                             "--kill-child", "bash", "-c", script],
                                            stdout=subprocess.PIPE, stderr=log)
        with self._holder.stdout as output:
            assert output.readline() == b"up\n", f"{self.name} did not come up"
        self._init = int(Path(f"/proc/{self._holder.pid}/task/{self._holder.pid}/children").read_text())
        self._link = f"port{next(_links)}"
        run("ip", "link", "add", "name", self._link, "up", "master", "switch", "type", "veth",
            "peer", "name", "eth0", "address", f"02:00:00:00:00:{self.address[-2:]}", "netns", self._init)
        self.run("ip", "-batch", "-", input=f"link set lo up\naddress add {self.address}/24 dev eth0\n"
                 "link set eth0 up\n")

    @property
    def is_on(self):
        return self._holder is not None

    def power_off(self):
        """Nobody is told: the cable goes first."""
        if not self.is_on:
            return
        run("ip", "link", "delete", self._link)
        os.kill(self._init, signal.SIGKILL)
        for process in [*self._programs, self._holder]:
            process.wait()
        self._holder, self._programs = None, []

    def _inside(self, command, user):
        if user:
            command = ["setpriv", "--reuid", user, "--regid", user, "--init-groups", "--reset-env", *command]
        return ["nsenter", "--target", str(self._init), "--net", "--mount", "--ipc", "--pid", *command]

    def run(self, *command, user=None, **options):
        return run(*self._inside(command, user), **options)

    def start(self, name, *command, user=None):
        """Returns a function that kills the program."""
        with self.log_path(name).open("a") as log:
            process = subprocess.Popen(self._inside(command, user), stdout=log, stderr=log, env=environment())
        self._programs.append(process)
        pid = int(wait_until(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text))

        def kill():
            os.kill(pid, signal.SIGKILL)
            process.wait()

        return kill

    def log_path(self, name):
        return self.directory / f"{name}.log"

    def cut_off(self, *machines):
        """Drops the packets to and from these machines, or all."""
        addresses = ", ".join(machine.address for machine in machines) or "0.0.0.0/0"
        self.run("nft", "-f", "-", input=CUT.format(addresses))

    def heal(self):
        self.run("nft", "flush", "ruleset")
