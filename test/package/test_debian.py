"""The Debian package, built by gcc with every feature from the archive that `meson dist` makes."""

import re
import shlex
from pathlib import Path

import pytest

from harness.system import CHECKOUT, LOOPBACK
from harness.waiting import wait_until
from installing import CONFIGURATION, LOG, USER_LIST, add_user, admits_user, assert_pgbench_runs, run
from installing import start_default_configuration

PROGRAM = Path("/usr/bin/pgcarpool")
UNIT = Path("/lib/systemd/system/pgcarpool.service")
AS_SERVICE = ["setpriv", "--reuid=pgcarpool", "--regid=pgcarpool", "--init-groups", "--no-new-privs"]


@pytest.fixture(scope="module")
def package(repository, scratch):
    run("meson", "setup", "build", "-Dtests=disabled", cwd=repository)
    run("meson", "dist", "-C", "build", "--no-tests", "--formats=gztar", cwd=repository)
    (archive,) = repository.glob("build/meson-dist/pgcarpool-*.tar.gz")
    run("tar", "-xf", archive, cwd=scratch)
    source = scratch / archive.name.removesuffix(".tar.gz")
    return Path(run(source / "scripts/package", CC="gcc", DEB_CFLAGS_APPEND="-Werror").splitlines()[-1])


def install(package):
    # Container images tell dpkg to leave out man pages. Triggers would only index those of the machine.
    run("dpkg", "--path-include=*", "--no-triggers", "--install", package)


def purge():
    run("dpkg", "--no-triggers", "--purge", "pgcarpool")


@pytest.fixture(scope="module")
def installed(package):
    install(package)
    yield
    purge()


def start_service(owner, db):
    command = shlex.split(re.search("^ExecStart=(.*)", UNIT.read_text(), re.M)[1])
    return start_default_configuration(owner, AS_SERVICE + command, db)


def read_man_page(section):
    return run("man", "--warnings", "--no-hyphenation", "-l",
               f"/usr/share/man/man{section}/pgcarpool.{section}.gz", MANWIDTH="100")


def long_options():
    return set(re.findall(r"--\w+", run(PROGRAM, "--help")))


def test_lintian_has_no_objection(package):
    run("lintian", "--allow-root", "--fail-on=error,warning", package)


def test_default_configuration_admits_nobody_and_then_carries_pgbench(installed, db, cleanup):
    process = start_service(cleanup, db)
    listeners = re.findall(r"(\S+):\d+ .*pgcarpool", run("ss", "--listening", "--tcp", "--numeric", "-p"))
    assert listeners and set(listeners) <= {LOOPBACK, "[::1]"}
    assert not admits_user(db)
    add_user(process, db)
    assert_pgbench_runs(db)
    assert "pgcarpool.ini:" not in LOG.read_text()


def test_log_is_rotated_under_the_running_service(installed, db, cleanup, tmp_path):
    process = start_service(cleanup, db)
    run("logrotate", "--force", f"--state={tmp_path}/state", "/etc/logrotate.d/pgcarpool")
    assert "process up" in run("zcat", f"{LOG}.1.gz")
    add_user(process, db)
    wait_until(lambda: "got SIGHUP" in LOG.read_text(), "new lines in the log")
    assert re.match(r"\d{4}-", LOG.read_text()) and "process up" not in LOG.read_text()


def test_only_root_and_the_service_can_read_secrets(installed):
    modes = run("stat", "--format=%U:%G %a", CONFIGURATION.parent, CONFIGURATION, USER_LIST, LOG.parent)
    assert modes.splitlines() == ["root:pgcarpool 750", "root:pgcarpool 640", "root:pgcarpool 640",
                                  "pgcarpool:pgcarpool 750"]


def test_units_are_valid_and_hardened_and_only_the_service_is_enabled(installed):
    assert "pgcarpool" not in run("systemd-analyze", "verify", "--man=no", UNIT, UNIT.with_suffix(".socket"))
    run("systemd-analyze", "security", "--offline=yes", "--threshold=22", UNIT)
    assert [link.name for link in Path("/etc/systemd/system").glob("*.wants/pgcarpool.*")] == [UNIT.name]


def test_man_pages_have_every_option_and_setting(installed):
    commands, settings = read_man_page(1), read_man_page(5)
    assert long_options() <= set(re.findall(r"--\w+", commands))
    for table in (CHECKOUT / "include/config").glob("*.def"):
        names = set(re.findall(r"^[A-Z]+\((\w+),", table.read_text(), re.M))
        assert names and names <= {line.strip() for line in settings.splitlines()}
    assert not re.search(r"troff:|\]\(|`|\|---", commands + settings)


@pytest.mark.parametrize("line, expected", [
    ("--ta", {"--takeover"}), ("-u pgc", {"pgcarpool"}), ("--check /etc/pgcarpool/", {str(CONFIGURATION)}),
])
def test_bash_completes(installed, line, expected):
    script = """source /usr/share/bash-completion/bash_completion; _completion_loader pgcarpool
        COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _pgcarpool /usr/bin/pgcarpool; echo "${COMPREPLY[@]}" """
    assert set(run("bash", "-c", script, "bash", f"pgcarpool {line}").split()) == expected


def test_upgrade_and_removal_keep_the_users_files_and_purge_leaves_nothing(installed, package):
    files = [Path(name) for name in run("dpkg", "--listfiles", "pgcarpool").split() if "pgcarpool" in name]
    USER_LIST.write_text('"app" "secret"\n')
    LOG.touch()
    install(package)
    run("dpkg", "--no-triggers", "--remove", "pgcarpool")
    assert not PROGRAM.exists() and LOG.exists()
    assert "secret" in USER_LIST.read_text() and USER_LIST.stat().st_mode & 0o777 == 0o640
    purge()
    assert not [path for path in files if path.exists()]
    assert not list(Path("/etc/systemd/system").glob("*.wants/pgcarpool.*"))
    assert "pgcarpool" not in run("dpkg-statoverride", "--list")
    install(package)
