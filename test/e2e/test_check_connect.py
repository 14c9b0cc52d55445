"""--check --connect"""

import socket
from contextlib import ExitStack

import pytest

from harness.certificates import Authority
from harness.cluster import Cluster
from harness.dns import NameServer
from harness.endpoint import OTHER_USERS, PASSWORD_USERS, SUPERUSER, USER, password_of
from harness.postgres import stored_secret
from harness.system import LOOPBACK, make_directory, reserve_port, write_file

PASSED, FAILED, WARNED = 0, 1, 2
NOBODY = dict.fromkeys([SUPERUSER, USER, *OTHER_USERS, *PASSWORD_USERS])


class Report:
    def __init__(self, result):
        self.status, self.text = result.returncode, result.stdout
        assert "Sesame" not in self.text and "SCRAM-SHA-256$" not in self.text

    def has(self, severity, *parts):
        """Whether one finding, with its remedy, holds all the parts."""
        return any(finding.startswith(f"{severity}: ") and all(str(part) in finding for part in parts)
                   for finding in self.text.replace("\n    ", " ").splitlines())

    def __repr__(self):
        return self.text


@pytest.fixture
def check(new_pooler):
    def run(launcher=(), **changes):
        pooler = new_pooler(**changes)
        pooler.launcher = launcher
        return Report(pooler.run("--check", "--connect", pooler.ini_path))

    return run


def test_sound_configuration_passes(check, db):
    report = check(databases={"local": {"host": db.server.directory, "user": USER},
                              "named": {"host": "localhost", "user": USER},
                              "*": {"dbname": None, "user": USER}})
    assert report.status == PASSED, report
    for user in [USER, *PASSWORD_USERS]:
        assert report.has("ok", db.dbname, f"login as {user} works"), report
    assert all(report.has("ok", f"{name}: ", "works") for name in ["local", "named", "*"]), report
    assert report.has("ok", "would take 11 connections", "allows 147"), report


def test_url_is_tried_and_connect_needs_check(new_pooler, db):
    pooler = new_pooler()
    assert Report(pooler.run("--check", "--connect", db.url("by_scram"))).status == PASSED
    assert Report(pooler.run("--check", "--connect", db.url("by_scram", "wrong-Sesame"))).status == FAILED
    assert "--connect goes with --check" in pooler.run("--connect", pooler.ini_path).stdout


def test_each_failure_is_named_with_its_remedy(check, cleanup, db):
    closed = reserve_port(cleanup)
    report = check(databases={
        "absent": {"dbname": "no_such_thing", "user": USER},
        "closed": {"port": closed},
        "closed_too": {"port": closed},
        "half": {"host": f"{LOOPBACK},/nonexistent", "user": USER},
        "locked": {"user": "by_scram", "password": "wrong-Sesame"},
        "mute": {"user": "by_md5"},
        "stranger": {"user": "nobody_here"},
    }, secrets={"by_md5": None})
    assert report.status == FAILED
    assert report.has("error", "absent: ", '"no_such_thing" does not exist', "Correct dbname"), report
    assert report.has("error", f"closed: {LOOPBACK}:{closed}", "refused", "listen_addresses"), report
    assert report.has("error", "closed_too: ", "as for closed"), report
    assert report.has("ok", f"half: {LOOPBACK}") and report.has("error", "half: /nonexistent"), report
    assert report.has("error", "locked: ", "28P01", "Correct the password"), report
    assert report.has("error", "mute: ", "wants a password"), report
    assert report.has("error", "stranger: ", "does not exist", "Create the role"), report
    assert report.has("ok", db.dbname)


def test_name_without_an_address(check, cleanup, db):
    try:
        names = NameServer(cleanup)
    except PermissionError:
        pytest.skip("a name server needs port 53")
    names.addresses["db.pool.test"] = [LOOPBACK]
    resolv_conf = write_file(make_directory(cleanup) / "resolv.conf", f"nameserver {names.address}\n")
    report = check(entry={"host": "db.pool.test,missing.test", "user": USER}, resolv_conf=resolv_conf)
    assert report.has("ok", "db.pool.test", "works"), report
    assert report.status == FAILED and report.has("error", "missing.test", "DNS"), report


def test_silent_hosts_are_waited_for_together(check):
    with ExitStack() as owner:
        listeners = [owner.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(30)]
        entries = {f"d{n}": {"port": each.getsockname()[1]} for n, each in enumerate(listeners)}
        report = check(databases=entries, server_connect_timeout=1)
    assert all(report.has("error", f"{name}: ", "no answer", "firewall") for name in entries), report


def test_libpqs_environment_does_not_help(check):
    report = check(["env", f"PGPASSWORD={password_of('by_scram')}"], entry={"user": "by_scram"},
                   secrets={"by_scram": None})
    assert report.status == FAILED, report


def test_users_of_auth_file(check):
    hashed = {user: stored_secret(user) for user in PASSWORD_USERS}
    report = check(secrets=hashed)
    assert report.status == PASSED and all(report.has("note", user, "not tried") for user in hashed), report
    report = check(secrets={"by_scram": "wrong-Sesame"})
    assert report.status == WARNED and report.has("warning", "by_scram", "28P01"), report
    assert check(secrets=NOBODY | {"by_scram": "wrong-Sesame"}).status == FAILED
    report = check(secrets=hashed, entry={"user": "by_scram"})
    assert report.status == WARNED and report.has("warning", "SCRAM secret", "plain text"), report
    report = check(secrets=NOBODY)
    assert report.status == PASSED and report.has("note", "no user is known"), report


def test_auth_query(check, db):
    db.query("CREATE FUNCTION look_up(text, OUT a text, OUT b text) LANGUAGE sql AS 'SELECT $1, $1'")
    report = check(databases={
        "good": {"auth_user": SUPERUSER},
        "function": {"auth_user": USER, "auth_query": "SELECT * FROM look_up($1)"},
        "denied": {"auth_user": USER},
        "narrow": {"auth_user": USER, "auth_query": "SELECT $1::text"},
        "telling": {"auth_user": SUPERUSER,
                    "auth_query": "SELECT $1::text, max(rolpassword)::int FROM pg_authid"},
        "elsewhere": {"auth_user": USER, "auth_dbname": "nowhere"},
    })
    assert report.status == FAILED
    assert all(report.has("ok", name, "auth_query work") for name in ["good: ", "function: "]), report
    assert report.has("error", "denied: ", "permission denied", "SECURITY DEFINER"), report
    assert report.has("error", "narrow: ", "two columns"), report
    assert report.has("error", "telling: ", "22P02"), report
    assert report.has("error", "elsewhere: ", "auth_dbname nowhere"), report


def test_tls_and_the_limits_of_roles_and_databases(check, cleanup, start_postgres):
    assert check(server_tls_sslmode="require").has("error", "TLS fails", "ssl = on")
    authority = Authority(cleanup)
    server = start_postgres(**authority.issue().for_postgres())
    shop = server.create_database()
    verifying = {"database": shop, "entry": {"user": USER}, "server_tls_sslmode": "verify-full"}
    report = check(**verifying, server_tls_ca_file=authority.ca_file)
    assert report.status == PASSED, report
    report = check(**verifying, server_tls_ca_file=Authority(cleanup).ca_file)
    assert report.status == FAILED and report.has("error", "TLS fails", "certificate"), report

    server.admin.query(f"ALTER ROLE {USER} CONNECTION LIMIT 15",
                       f"ALTER DATABASE {shop.dbname} CONNECTION LIMIT 25")
    pools = {"database": shop, "entry": {"user": USER}, "default_pool_size": 10,
             "databases": {"second": {"user": USER}, "third": {"user": "ant"}}}
    report = check(**pools)
    assert report.status == WARNED
    assert report.has("warning", "take 20 ", f"role {USER} may have 15", "max_user_connections"), report
    assert report.has("warning", "take 30 ", f"database {shop.dbname} may have 25"), report
    assert check(**pools, max_user_connections=15).status == PASSED


def test_pools_together_against_the_server_and_the_descriptors(check, db):
    pools = {"entry": {"user": USER}, "databases": {"alias": {"host": db.server.directory, "user": USER}}}
    report = check(**pools, default_pool_size=74)
    assert report.status == WARNED and report.has("warning", "take 148 ", "allows 147", "pool_size"), report
    assert check(**pools, default_pool_size=74, max_db_connections=73).status == PASSED
    assert check(**pools, default_pool_size=0).has("warning", "any number of")
    report = check(["prlimit", "--nofile=500"], max_client_conn=1000)
    assert report.status == WARNED and report.has("warning", "file descriptors", "500", "LimitNOFILE"), report


def test_every_host_of_a_cluster(check, cleanup, installation):
    cluster = Cluster(cleanup, installation)
    primary, replica = cluster.primary, cluster.replica
    report = check(database=cluster.database, entry=cluster.entry(user=USER))
    assert report.status == PASSED, report
    assert all(report.has("ok", node.address, "monitor_user") for node in [primary, replica]), report
    report = check(database=cluster.database, entry=cluster.entry(user=USER, monitor_dbname="gone"))
    assert report.has("error", replica.address, "monitor_user", "monitor_dbname"), report
    assert check(database=cluster.database, entry=cluster.entry(replica)).has("error", "no primary")
    replica.promote()
    assert check(database=cluster.database, entry=cluster.entry()).has("error", "2 hosts", "primaries")


def test_auth_query_that_hangs(check, gate):
    report = check(auth_type="md5", auth_user=SUPERUSER, auth_query=f"SELECT $1::text, ({gate.sql})",
                   server_connect_timeout=1)
    assert report.status == FAILED and "server_connect_timeout" in report.text, report


def test_only_some_of_many_users_are_tried(check):
    assert check(secrets={f"user{n}": "x" for n in range(30)}).has("note", "only the first 20 users")


def test_entry_without_a_host_needs_a_socket_directory(check, db):
    assert check(entry={"host": None}, unix_socket_dir="").has("error", "the entry has no host")
