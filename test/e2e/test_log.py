"""The log: its lines, its file, syslog, and pgBadger as its reader."""

import json
import re
import signal
import subprocess

import pytest

from harness.endpoint import USER
from harness.system import Mailbox, make_directory, needs_program, with_mounts
from harness.waiting import PATIENCE, wait_until

STATISTICS = ("LOG stats: N xacts/s, N queries/s, N client parses/s, N server parses/s, N binds/s, "
              "in N B/s, out N B/s, xact N us, query N us, wait N us\n").replace("N", r"(\d+)")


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
        r"LOG process up: PgBouncer 1\.25\.2 .*, libuv \S+ \(epoll\), adns: c-ares \S+, tls: OpenSSL .*",
        f"LOG C-{pool}:{port} login attempt: db={db.dbname} user={USER} tls=no replication=no",
        rf"LOG S-{pool}:{db.port} new connection to server \(from 127.0.0.1:\d+\)",
        rf"LOG C-{pool}:{port} closing because: client close request \(age=\d+s\)",
        "WARNING C-0x.* pooler error: .*no such database: absent.*",
    ]:
        assert re.search(stamp + line + "$", pooler.log, re.MULTILINE), line


def test_json_lines_have_the_connections_fields(start_pooler, db):
    pooler = start_pooler(log_format="json")
    with pooler.connect(application_name='a "b"') as client:
        port, pid = client.port, client.backend_pid()
    pooler.refusal(database=b'x"\\\n\x01\xff\xc3\xa9')
    pooler.await_log("pooler error")
    pooler.await_log("client close request")
    pooler.stop()
    records = [json.loads(line) for line in pooler.log_path.read_bytes().decode().split("\n")[:-1]]
    assert all(re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", record["time"]) for record in records)

    def found(text, **fields):
        return any(text in record["message"] and record.items() >= fields.items() for record in records)

    assert found("process up", level="LOG", pid=pooler.process.pid)
    assert found("client close request", connection="client", database=db.dbname, user=USER, addr="127.0.0.1",
                 port=port, application_name='a "b"')
    assert found("closing because", connection="server", port=db.port, backend_pid=pid)
    assert found("no such database", level="WARNING", database='x"\\\n\x01\\xff\xe9')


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


def test_times_are_local(new_pooler):
    assert re.match(r"\S+ \S+ XYZ \[", new_pooler().start(TZ="XYZ-3").log)


def test_expected_descriptors_count_every_pool(start_pooler):
    def expected(**changes):
        return int(re.search(r"max expected fd use: (\d+)", start_pooler(**changes).log)[1])

    more = {"forced": {"user": USER, "pool_size": 50}, "capped": {"pool_size": 50, "max_db_connections": 7}}
    assert expected(databases=more, max_client_conn=1100) - expected() == 1000 + 50 + 7


def await_busy_period(pooler):
    """Keeps a client busy until a statistics line has no zero for it."""
    with pooler.connect() as client:
        def is_counted():
            client.query("BEGIN", "SELECT pg_sleep(0.002)", "COMMIT")
            periods = [[int(number) for number in line] for line in re.findall(STATISTICS, pooler.log)]
            return next((period for period in periods if all(period[:2] + period[5:9])), None)

        return wait_until(is_counted, "a statistics line that is not all zeroes")


def test_statistics_line_follows_a_new_period(pooler):
    pooler.reload(stats_period=1)
    transactions, queries, *_, transaction_time, query_time, _ = await_busy_period(pooler)
    assert queries > transactions
    assert transaction_time >= 2000 and transaction_time > query_time


def test_verbose_setting_overrides_the_flag_until_it_is_removed(new_pooler):
    pooler = new_pooler(verbose=0)
    assert pooler.start("-v", pooler.ini_path).serves()
    pooler.await_log("closing because")
    assert " DEBUG " not in pooler.log
    pooler.reload(verbose=None)
    assert pooler.serves()
    pooler.await_log(" DEBUG ")
    assert pooler.config("verbose") == "1"


def test_rotation_works_even_if_the_reload_fails(start_pooler):
    pooler = start_pooler(logfile="pooler.log")
    logfile = pooler.directory / "pooler.log"
    rotated = logfile.rename(pooler.directory / "pooler.log.1")
    pooler.configure(pool_mode="sometimes").signal(signal.SIGHUP)
    pooler.await_log("WARNING config file loading failed")
    wait_until(lambda: "sometimes" in logfile.read_text())
    assert rotated.read_text().endswith("LOG got SIGHUP, re-reading config\n")


def test_truncated_logfile_starts_over(start_pooler):
    pooler = start_pooler(logfile="pooler.log")
    logfile = pooler.directory / "pooler.log"
    pooler.let_log_settle()
    logfile.write_text("")
    pooler.stop()
    assert re.match(r"[-\d]+ .* got SIGQUIT", logfile.read_text())


def test_logfile_that_cannot_be_opened_leaves_the_old_one_in_use(start_pooler):
    pooler = start_pooler(logfile="pooler.log")
    console = pooler.console()
    pooler.configure(logfile="absent/pooler.log", max_client_conn=5)
    assert "RELOAD failed" in console.attempt("RELOAD").error.message
    assert "SET failed" in console.attempt("SET logfile = 'absent/pooler.log'").error.message
    assert (pooler.config("logfile"), pooler.config("max_client_conn")) == ("pooler.log", "100")
    pooler.let_log_settle()
    assert "ERROR Cannot open logfile: 'absent/pooler.log'" in (pooler.directory / "pooler.log").read_text()
    console.query("SET logfile = 'other.log'")
    pooler.stop()
    assert "got SIGQUIT" in (pooler.directory / "other.log").read_text()


@pytest.fixture
def syslog(cleanup):
    """Is /dev/log to a pooler that has its `launcher`."""
    devices = make_directory(cleanup)
    (devices / "null").touch()
    mailbox = Mailbox(cleanup, devices / "log")
    mailbox.launcher = with_mounts(("/dev/null", devices / "null"), (devices, "/dev"))
    return mailbox


def test_syslog_gets_the_message_alone(new_pooler, syslog):
    pooler = new_pooler(syslog=1, verbose=1)
    pooler.launcher = syslog.launcher
    pooler.start("--quiet", pooler.ini_path, ready=lambda: syslog.await_message("process up"))
    assert pooler.serves()
    pooler.refusal(database="100%s\r")
    pooler.stop()
    header = rf"\w+ +\d+ [\d:]+ pgbouncer\[{pooler.process.pid}\]: "
    assert re.fullmatch(f"<30>{header}got SIGQUIT, fast exit", syslog.await_message("SIGQUIT"))
    assert re.match(rf"<28>{header}C-0x\w+: 100%s\\x0d/", syslog.await_message("pooler error"))
    assert not [message for message in syslog.messages() if message.startswith("<31>")]
    assert pooler.log == ""


def test_syslog_follows_reloads(syslog, new_pooler):
    pooler = new_pooler()
    pooler.launcher = syslog.launcher
    pooler.start()

    def header(**changes):
        pooler.reload(**changes)
        mark = f"mark{len(pooler.log)}"
        pooler.refusal(database=mark)
        pooler.await_log(f"pooler error: no such database: {mark}")
        pooler.let_log_settle()
        lines = [each for each in syslog.messages() if f"pooler error: no such database: {mark}" in each]
        return lines and re.match(r"<(\d+)>\w+ +\d+ [\d:]+ (\w+)\[", lines[0]).groups()

    assert not header()
    assert header(syslog=1, syslog_facility="local3", syslog_ident="ferry") == ("156", "ferry")
    assert header(syslog_facility="AUTHPRIV", syslog_ident=None) == ("84", "pgbouncer")
    assert header(syslog_facility="local8") == ("28", "pgbouncer")
    assert 'WARNING syslog_facility "local8" is not' in pooler.log
    assert not header(syslog=0)


@needs_program("pgbadger")
def test_pgbadger_reads_the_log(start_pooler, db):
    pooler = start_pooler(stats_period=1)
    await_busy_period(pooler)
    assert pooler.serves("ant") and pooler.serves("ant", host=pooler.directory)
    pooler.refusal(database="absent")
    pooler.stop()

    def report(text):
        copy = pooler.directory / "copy.log"
        copy.write_text(text)
        result = subprocess.run(["pgbadger", "--quiet", "--extension=json", "--outfile=-",
                                 f"--pid-dir={pooler.directory}", copy],
                                capture_output=True, text=True, timeout=PATIENCE, check=True)
        assert result.stderr == ""
        return json.loads(result.stdout)

    found = report(pooler.log)
    assert found["pgb_connection_info"]["database_user"][db.dbname] == {USER: 1, "ant": 2}
    assert any("no such database" in error for error in found["pgb_error_info"])

    # pgBadger 12.0 knows the statistics line only without its counts of parses and binds, and a session's
    # age only without its unit.
    found = report(re.sub(r"\d+ client parses/s, .* binds/s, |(?<=\d)s(?=\)\n)", "", pooler.log))
    assert found["pgb_session_info"]["user"]["ant"]["count"] >= 2
    busiest = max(int(line[1]) for line in re.findall(STATISTICS, pooler.log))
    assert max(int(peak.get("t_req", 0)) for peak in found["pgb_overall_stat"]["peak"].values()) == busiest
