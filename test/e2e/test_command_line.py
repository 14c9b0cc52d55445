"""Starting the program: options, files and the pidfile."""

import os
import re
import socket

import pytest
import yaml

from harness.certificates import Authority
from harness.endpoint import USER, password_of
from harness.system import ACCOUNT, is_listening, needs_root, write_file


@pytest.mark.parametrize("option", ["--version", "-V"])
def test_version_is_the_one_that_the_console_shows(pooler, option):
    result = pooler.run(option)
    first_line = result.stdout.splitlines()[0]
    assert result.returncode == 0
    assert re.fullmatch(r"PgBouncer 1\.25\.2 \(pgcarpool \d+\.\d+\.\d+\)", first_line)
    assert pooler.admin("SHOW VERSION").value == first_line
    assert re.fullmatch(r".*\nlibuv \S+\nadns: c-ares \S+\ntls: OpenSSL .*\n(systemd: yes\n)?", result.stdout)


@pytest.mark.parametrize("option", ["--help", "-h"])
def test_help_names_every_option(new_pooler, option):
    result = new_pooler().run(option)
    assert result.returncode == 0
    for name in ["--check", "--daemon", "--help", "--version", "--quiet", "--verbose", "--user"]:
        assert name in result.stdout


@pytest.mark.parametrize("arguments", [[], ["--no-such-option", "pgbouncer.ini"], ["pgbouncer.ini"] * 2])
def test_bad_usage_points_to_the_help(new_pooler, arguments):
    result = new_pooler().run(*arguments)
    assert result.returncode == 1
    assert re.search("usage|--help", result.stdout, re.IGNORECASE)


def test_missing_file_is_named(new_pooler):
    result = new_pooler().run("absent.ini")
    assert result.returncode == 1
    assert "absent.ini" in result.stdout


def test_bad_file_stops_the_start(new_pooler):
    pooler = new_pooler(pool_mode="sometimes")
    result = pooler.run(pooler.ini_path)
    assert result.returncode == 1
    assert "sometimes" in result.stdout


def test_missing_auth_file_is_logged_but_does_not_stop_the_start(start_pooler):
    pooler = start_pooler(auth_file="absent.txt")
    assert "absent.txt" in pooler.log
    assert pooler.refusal().sqlstate == "28000"


def test_yaml_means_the_same_as_ini(new_pooler, db):
    pooler = new_pooler(entry={"pool_size": 7}, users={USER: {"pool_mode": "session"}},
                        query_wait_timeout=2.5, server_reset_query="RESET ALL")

    def view():
        assert pooler.serves()
        settings = [row for row in pooler.show("CONFIG") if row["key"] != "conffile"]
        return settings, pooler.row("DATABASES", name=db.dbname)["pool_size"], pooler.row(
            "POOLS", database=db.dbname)["pool_mode"]

    pooler.start()
    from_ini = view()
    pooler.stop()
    document = {
        "settings": {key: str(value) for key, value in pooler.settings.items()},
        "databases": {db.dbname: {"host": db.host, "port": db.port, "pool_size": 7}},
        "users": pooler.users,
    }
    pooler.start(write_file(pooler.directory / "pgcarpool.yaml", yaml.safe_dump(document)))
    assert view() == from_ini
    assert from_ini[1:] == ("7", "session")


def test_files_saved_on_windows_work(new_pooler):
    pooler = new_pooler(auth_type="md5", secrets={"postgres": None})
    for path in [pooler.ini_path, pooler.auth_path]:
        write_file(path, "\ufeff" + path.read_text().replace("\n", "\r\n"))
    assert pooler.start().serves()


def test_relative_paths_and_includes_start_from_the_working_directory(new_pooler):
    pooler = new_pooler(auth_file="userlist.txt")
    write_file(pooler.directory / "more.ini", "max_client_conn = 77\n")
    write_file(pooler.ini_path, pooler.ini_text() + "%include more.ini\n")
    assert pooler.start("pgbouncer.ini").serves()
    assert pooler.config("max_client_conn") == "77"


@needs_root
def test_refuses_to_run_as_root(new_pooler):
    pooler = new_pooler()
    result = pooler.run(pooler.ini_path, switch_user=False)
    assert result.returncode == 1
    assert "should not run as root" in result.stdout


@needs_root
def test_user_option_overrides_the_file_and_drops_root_in_every_thread(start_pooler):
    pooler = start_pooler(user="nobody")
    for task in pooler.proc("task").iterdir():
        status = dict(line.split(":", 1) for line in (task / "status").read_text().splitlines())
        assert status["Uid"].split() == [str(ACCOUNT.pw_uid)] * 4
        assert status["Gid"].split() == [str(ACCOUNT.pw_gid)] * 4
        assert "0" not in status["Groups"].split()


def test_unknown_system_user_is_named(new_pooler):
    pooler = new_pooler()
    result = pooler.run("--user", "no-such-account", pooler.ini_path, switch_user=False)
    assert result.returncode == 1
    assert "no-such-account" in result.stdout


def test_pidfile_and_socket_last_as_long_as_the_process(start_pooler):
    pooler = start_pooler(pidfile="pooler.pid")
    pidfile, socket_file = pooler.directory / "pooler.pid", pooler.directory / f".s.PGSQL.{pooler.port}"
    assert pidfile.read_text() == f"{pooler.process.pid}\n"
    assert pidfile.stat().st_mode & 0o777 == 0o644
    assert socket_file.is_socket()
    pooler.stop()
    assert not pidfile.exists() and not socket_file.exists()


def test_starts_over_the_remains_of_a_killed_process(start_pooler):
    pooler = start_pooler(pidfile="pooler.pid")
    pooler.process.kill()
    pooler.process.wait()
    pooler.start()
    assert "stale pidfile, removing" in pooler.log
    assert pooler.serves(host=pooler.directory)


def test_live_pidfile_stops_a_second_instance(start_pooler, new_pooler):
    first = start_pooler(pidfile="pooler.pid")
    pidfile = first.directory / "pooler.pid"
    second = new_pooler(pidfile=pidfile)
    result = second.run(second.ini_path)
    assert result.returncode == 1
    assert "another instance running?" in result.stdout
    assert pidfile.read_text() == f"{first.process.pid}\n"


def test_second_instance_leaves_the_sockets_of_the_first_alone(start_pooler):
    pooler = start_pooler(so_reuseport=1, pidfile="pooler.pid")
    result = pooler.run(pooler.ini_path)
    assert result.returncode == 1
    assert "FATAL unix socket is in use, cannot continue" in result.stdout
    assert "listening on" not in result.stdout
    assert pooler.serves(host=pooler.directory)


def test_nowhere_to_listen_is_fatal(new_pooler):
    pooler = new_pooler(listen_addr="", unix_socket_dir="")
    result = pooler.run(pooler.ini_path)
    assert result.returncode == 1
    assert "nowhere to listen on" in result.stdout


def test_only_port_being_taken_is_fatal(new_pooler):
    pooler = new_pooler(unix_socket_dir="")
    with socket.create_server((pooler.host, pooler.port)):
        result = pooler.run(pooler.ini_path)
    assert result.returncode == 1
    assert "already in use" in result.stdout


def test_quiet_silences_standard_error_but_not_the_logfile(new_pooler):
    pooler = new_pooler(logfile="pooler.log")
    pooler.start("--quiet", pooler.ini_path, ready=lambda: is_listening(pooler.directory, pooler.port))
    assert pooler.serves()
    pooler.stop()
    assert pooler.log == ""
    assert "login attempt" in (pooler.directory / "pooler.log").read_text()


def test_unopenable_logfile_is_fatal(new_pooler):
    pooler = new_pooler(logfile="absent/pooler.log")
    result = pooler.run(pooler.ini_path)
    assert result.returncode == 1
    assert "absent/pooler.log" in result.stdout


@pytest.mark.parametrize("options", [[], ["--verbose"], ["-vv"]])
def test_verbose_adds_debug_lines_and_no_secret(new_pooler, options):
    pooler = new_pooler(auth_type="plain")
    pooler.start(*options, pooler.ini_path)
    assert pooler.serves("by_plain")
    pooler.stop()
    assert (" DEBUG " in pooler.log) == bool(options)
    assert password_of("by_plain") not in pooler.log


@needs_root
def test_tls_files_are_read_before_the_switch_of_user(new_pooler, cleanup):
    authority = Authority(cleanup)
    identity = authority.issue()
    os.chown(identity.key_file, 0, 0)
    pooler = new_pooler(logfile="pooler.log", **identity.for_clients()).start()
    assert pooler.serves(tls=authority.context())
    assert (pooler.directory / "pooler.log").owner() == ACCOUNT.pw_name


@pytest.mark.parametrize("content", ["", "soon\n", "-1\n", "4294967296\n"])
def test_pidfile_without_a_pid_stops_the_start(new_pooler, content):
    pooler = new_pooler(pidfile="pooler.pid")
    pidfile = write_file(pooler.directory / "pooler.pid", content)
    result = pooler.run(pooler.ini_path)
    assert result.returncode == 1
    assert "FATAL pidfile 'pooler.pid' exists, another instance running?" in result.stdout
    assert pidfile.read_text() == content


def test_lock_file_of_postgresql_stops_the_start(new_pooler):
    pooler = new_pooler()
    write_file(pooler.directory / f".s.PGSQL.{pooler.port}.lock", "")
    result = pooler.run(pooler.ini_path)
    assert result.returncode == 1
    assert f"FATAL unix port {pooler.port} is in use" in result.stdout


def test_messages_use_the_name_that_the_program_has(new_pooler):
    pooler = new_pooler()
    link = pooler.directory / "pgbouncer"
    link.symlink_to(pooler.program)
    pooler.program = link
    assert f"\n  {link} [OPTION]... CONFIG_FILE\n" in pooler.run("--help").stdout
    assert pooler.run().stdout == (f"{link}: no configuration file specified\n"
                                   f'Try "{link} --help" for more information.\n')


def test_closed_standard_streams_do_no_harm(new_pooler):
    pooler = new_pooler(logfile="pooler.log")
    pooler.launcher = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    pooler.start(ready=lambda: is_listening(pooler.directory, pooler.port))
    assert pooler.serves()
    pooler.stop()
    assert (pooler.directory / "pooler.log").read_text().count("process up") == 1
