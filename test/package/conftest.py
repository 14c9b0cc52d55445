"""Ways to install, tried in a private copy of this machine. It needs root: see `scripts/test package`."""

import ctypes
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.postgres import Installation, Postgres, find_programs
from harness.system import CHECKOUT
from installing import run

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000


@pytest.fixture(scope="session")
def scratch():
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="pgcarpool-test-") as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


@pytest.fixture(scope="session", autouse=True)
def private_machine(scratch):
    """From here on, changes to the system stay in memory, and its services and ports are out of reach."""
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWNS | CLONE_NEWNET) != 0:
        pytest.skip(f"no private mounts here: {os.strerror(ctypes.get_errno())}")
    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")
    changes = scratch / "changes"
    changes.mkdir()
    run("mount", "-n", "-t", "tmpfs", "changes", changes)
    for name in ["etc", "usr", "var"]:
        upper, work = changes / name, changes / f"{name}.work"
        upper.mkdir()
        work.mkdir()
        run("mount", "-n", "-t", "overlay", "-o", f"lowerdir=/{name},upperdir={upper},workdir={work}", name,
            f"/{name}")
    # Without /run/systemd, a package's scripts leave the service manager alone.
    run("mount", "-n", "-t", "tmpfs", "run", "/run")
    run("install", "-d", "-m", "2775", "-o", "postgres", "-g", "postgres", "/run/postgresql")
    run("dpkg", "--purge", "--force-depends", "pgcarpool")
    run("rm", "-rf", "/etc/pgcarpool")
    yield
    run("umount", "-n", "--lazy", changes)


@pytest.fixture(scope="session")
def repository(scratch):
    """The checkout as it stands, committed or not, as the only commit of a new repository."""
    path = scratch / "repository"
    run("git", "init", path)
    git = ["git", f"--git-dir={path}/.git", f"--work-tree={CHECKOUT}"]
    run(*git, "add", "--all", cwd=CHECKOUT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@pgcarpool.invalid", "commit", "--message=All")
    run("git", "reset", "--hard", cwd=path)
    return path


@pytest.fixture(scope="session")
def db():
    """On a server that asks for passwords, as Debian's does."""
    with ExitStack() as owner:
        postgres = Postgres(owner, Installation(owner, find_programs()))
        postgres.demand("scram-sha-256")
        yield postgres.create_database()


@pytest.fixture
def cleanup():
    with ExitStack() as owner:
        yield owner
