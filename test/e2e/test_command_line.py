"""Starting the program: options, files, the pidfile and the log."""

import re
import socket

import pytest
import yaml

from harness.endpoint import USER, password_of
from harness.system import ACCOUNT, IS_ROOT, is_listening, write_file
from harness.waiting import wait_until

needs_root = pytest.mark.skipif(not IS_ROOT, reason="only root can change user")


@pytest.mark.parametrize("option", ["--version", "-V"])
def test_version_is_the_one_that_the_console_shows(pooler, option):
    result = pooler.run(option)
    first_line = result.stdout.splitlines()[0]
    assert result.returncode == 0
    assert re.fullmatch(r"PgBouncer 1\.25\.2 \(pgcarpool \d+\.\d+\.\d+\)", first_line)
    assert pooler.admin("SHOW VERSION").value == first_line


@pytest.mark.parametrize("option", ["--help", "-h"])
def test_help_names_every_option(new_pooler, option):
    result = new_pooler().run(option)
    assert result.returncode == 0
    for name in ["--check", "--help", "--version", "--quiet", "--verbose", "--user"]:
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


def test_second_instance_leaves_the_socket_of_the_first_alone(pooler):
    result = pooler.run(pooler.ini_path)
    assert result.returncode == 1
    assert "unix socket is in use" in result.stdout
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


def test_log_lines_have_pgbouncers_shape(pooler, db):
    with pooler.connect() as client:
        port = client.port
        assert client.works()
    pooler.refusal(database="absent")
    pooler.await_log("closing because: client close request")
    pooler.await_log("pooler error")
    stamp = rf"^\d{{4}}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{{3}} \S+ \[{pooler.process.pid}\] "
    pool = f"0x[0-9a-f]+: {db.dbname}/{USER}@127.0.0.1"
    for line in [
        r"LOG kernel file descriptor limit: \d+ \(hard: \d+\); "
        r"max_client_conn: 100, max expected fd use: \d+",
        f"LOG listening on 127.0.0.1:{pooler.port}",
        f"LOG listening on unix:{pooler.directory}/.s.PGSQL.{pooler.port}",
        "LOG process up: PgBouncer .*",
        f"LOG C-{pool}:{port} login attempt: db={db.dbname} user={USER} tls=no replication=no",
        rf"LOG S-{pool}:{db.port} new connection to server \(from 127.0.0.1:\d+\)",
        rf"LOG C-{pool}:{port} closing because: client close request \(age=\d+s\)",
        "WARNING C-0x.* pooler error: .*no such database: absent.*",
    ]:
        assert re.search(stamp + line + "$", pooler.log, re.MULTILINE), line


def test_connection_logging_can_be_turned_off(start_pooler):
    pooler = start_pooler(log_connections=0, log_disconnections=0, log_pooler_errors=0)
    assert pooler.serves()
    pooler.refusal(database="absent")
    pooler.stop()
    for text in ["login attempt", "new connection to server", "closing because", "pooler error"]:
        assert text not in pooler.log


def test_client_text_cannot_forge_a_log_line(pooler):
    pooler.refusal(database="x\nforged")
    pooler.await_log("forged")
    assert "\nforged" not in pooler.log


def test_statistics_line(start_pooler):
    pooler = start_pooler(stats_period=1)
    line = ("LOG stats: N xacts/s, N queries/s, N client parses/s, N server parses/s, N binds/s, "
            "in N B/s, out N B/s, xact N us, query N us, wait N us").replace("N", r"\d+")
    assert wait_until(lambda: re.search(line, pooler.log), "the statistics line")
