"""`git clone` and `meson install`, with clang and without any optional feature."""

import re
import shutil
import subprocess

import pytest

from installing import CONFIGURATION, LOG, USER_LIST, add_user, assert_pgbench_runs, run
from installing import start_default_configuration


@pytest.fixture(scope="module")
def prefix(repository, scratch):
    """The clone is gone by the time that the program runs."""
    clone, prefix = scratch / "clone", scratch / "prefix"
    run("git", "clone", repository.as_uri(), clone)
    run("meson", "setup", "build", f"--prefix={prefix}", "--auto-features=disabled", "--buildtype=plain",
        "--werror", "-Db_lto=false", cwd=clone, CC="clang")
    run("meson", "install", "-C", "build", cwd=clone)
    shutil.rmtree(clone)
    return prefix


def test_default_configuration_carries_pgbench(prefix, db, cleanup):
    for directory in [CONFIGURATION.parent, LOG.parent]:
        run("install", "-d", "-o", "postgres", directory)
        cleanup.callback(shutil.rmtree, directory)
    for path in [CONFIGURATION, USER_LIST]:
        shutil.copy(prefix / "share/doc/pgcarpool/examples" / path.name, path)
    command = [prefix / "bin/pgcarpool", "--user=postgres", CONFIGURATION]
    add_user(start_default_configuration(cleanup, command, db), db)
    assert_pgbench_runs(db)


def test_no_optional_library_is_linked(prefix):
    needed = re.findall(r"NEEDED +lib([a-z]+)", run("objdump", "-p", prefix / "bin/pgcarpool"))
    assert "uv" in needed and not {"microhttpd", "uring", "pam", "ldap", "systemd"} & set(needed)


@pytest.mark.parametrize("name", ["web-server.ini", "database-server.yaml", "cluster.yaml"])
def test_sample_needs_no_optional_feature(prefix, repository, name):
    sample = prefix / "share/doc/pgcarpool/examples" / name
    assert "is valid" in run(prefix / "bin/pgcarpool", "--check", sample, cwd=repository)


@pytest.mark.parametrize("line, cause", [
    ("http_listen = 127.0.0.1:9632", "built without libmicrohttpd"),
    ("auth_type = pam", "needs a pgcarpool that was built with it"),
    ("auth_type = ldap", "needs a pgcarpool that was built with it"),
])
def test_setting_of_an_absent_feature_is_refused(prefix, tmp_path, line, cause):
    path = tmp_path / "pgcarpool.ini"
    path.write_text(f"[pgbouncer]\n{line}\n")
    result = subprocess.run([prefix / "bin/pgcarpool", "--check", path], capture_output=True, text=True)
    assert result.returncode == 1 and cause in result.stderr
