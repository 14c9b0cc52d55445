"""auth_type = hba: which rule a login meets, and the methods that only rules have."""

import os
import pwd

import pytest

from harness.certificates import Authority
from harness.client import AUTH_MD5, AUTH_OK, AUTH_PLAIN, AUTH_SASL
from harness.endpoint import SUPERUSER, USER
from harness.logins import SCRAM, assert_refused, assert_wrong_password, failed_exchange, with_rules
from harness.pooler import ADMIN
from harness.system import LOOPBACK, has_ipv6, write_file
from harness.wire import ServerError

CONSOLE = f"local pgbouncer {ADMIN} trust"
SYSTEM_NAME = pwd.getpwuid(os.geteuid()).pw_name


@pytest.fixture
def start_with_rules(new_pooler):
    return lambda *rules, maps=None, **changes: with_rules(new_pooler(**changes), *rules, maps=maps).start()


@pytest.mark.parametrize("method, request_code", [("password", AUTH_PLAIN), ("md5", AUTH_MD5),
                                                  (SCRAM, AUTH_SASL)])
def test_password_method(start_with_rules, method, request_code):
    pooler = start_with_rules(f"host all all {LOOPBACK}/32 {method}")
    client = pooler.connect()
    assert client.auth_requests[0] == request_code and client.works()
    assert_wrong_password(pooler.refusal(password="wrong"), USER)
    assert failed_exchange(pooler, "moth") == failed_exchange(pooler, "myth")


def test_first_matching_rule_decides(start_with_rules):
    pooler = start_with_rules("host all ant all reject", "host all ant,moth all md5",
                              "host all all all trust")
    assert not pooler.serves("ant") and pooler.connect("wasp").auth_requests == [AUTH_OK]
    assert pooler.serves("moth") and not pooler.serves("moth", "wrong")
    assert_refused(pooler.refusal("myth"), '"trust"', "myth")


@pytest.mark.parametrize("rule, reason", [("host all all all reject", "login rejected"),
                                          ("host all ant all trust", "no authentication method is found")])
@pytest.mark.parametrize("over", ["tcp", "unix"])
def test_refusal_is_postgresqls(start_with_rules, start_postgres, rule, reason, over):
    server = start_postgres()
    database = server.create_database()
    rules = [f"local all {SUPERUSER} trust", rule, rule.replace("host", "local").replace(" all ", " ", 1)]
    pooler = start_with_rules(*rules, database=database)
    server.use_rules(*rules)
    pooled = pooler.refusal(host=pooler.directory if over == "unix" else None)
    direct = database.refusal(host=server.directory if over == "unix" else None)
    assert (pooled.sqlstate, pooled.message) == (direct.sqlstate, direct.message)
    assert reason in pooled.fields["D"]
    pooler.await_log(f"closing because: {reason}")
    assert failed_exchange(pooler, "moth") == failed_exchange(pooler, "myth")


def test_kind_of_connection(start_with_rules, cleanup):
    authority = Authority(cleanup)
    pooler = start_with_rules("local all ant trust", "hostssl all moth all trust",
                              "hostnossl all wasp all trust", f"host all {USER} all trust",
                              **authority.issue().for_clients("allow"))

    def admitted(**way):
        return [user for user in ["ant", "moth", "wasp", USER] if pooler.serves(user, **way)]

    assert admitted(host=pooler.directory) == ["ant"]
    assert admitted(tls=authority.context()) == ["moth", USER]
    assert admitted() == ["wasp", USER]


def test_ipv4_address(start_with_rules):
    pooler = start_with_rules("host all ant 127.0.0.0/8 trust", "host all moth 127.0.0.2/31 trust",
                              "host all wasp 127.0.0.0 255.255.255.0 trust", f"host all {USER} ::/0 trust")
    assert list(filter(pooler.serves, ["ant", "moth", "wasp", USER])) == ["ant", "wasp"]


@pytest.mark.skipif(not has_ipv6(), reason="no IPv6 on loopback")
def test_ipv6_address(start_with_rules):
    pooler = start_with_rules("host all ant ::1/128 trust", "host all moth 0.0.0.0/0 trust",
                              listen_addr="::1")
    assert pooler.serves("ant", host="::1") and not pooler.serves("moth", host="::1")


def test_database_is_the_name_that_the_client_asked_for(start_with_rules, db):
    pooler = start_with_rules("host sameuser all all trust", f"host {db.dbname} wasp all trust",
                              'host "all" moth all trust', databases={"ant": {}, "all": {}})
    pairs = [(user, name) for user in ["ant", "moth", "wasp"] for name in ["ant", "all", db.dbname]]
    admitted = [(user, name) for user, name in pairs if pooler.serves(user, database=name)]
    assert admitted == [("ant", "ant"), ("moth", "all"), ("wasp", db.dbname)]


def test_physical_replication_needs_a_rule_of_its_own(start_with_rules):
    pooler = start_with_rules("host replication all all password", "host all all all md5")

    def request(replication):
        client = pooler.open()
        with pytest.raises(ServerError):
            client.login(USER, "wrong", database=pooler.dbname, replication=replication)
        return client.auth_requests[0]

    assert list(map(request, ["true", "database", "false"])) == [AUTH_PLAIN, AUTH_MD5, AUTH_MD5]


def test_console_follows_the_rules(start_with_rules):
    pooler = start_with_rules("local pgbouncer all md5")
    assert pooler.console().auth_requests[0] == AUTH_MD5
    assert pooler.refusal(ADMIN, database="pgbouncer").sqlstate == "28000"


def test_reload_reads_the_rules_and_the_files_they_name(new_pooler):
    pooler = new_pooler()
    names = write_file(pooler.directory / "names", "ant\nmoth # and no more\n")
    with_rules(pooler, CONSOLE, "host all @names all trust").start()
    inside = pooler.connect("ant")
    assert pooler.serves("moth") and not pooler.serves("wasp")
    write_file(names, "wasp, moth\n")
    with_rules(pooler, CONSOLE, "host all moth all reject", "host all @names all trust").reload()
    assert list(filter(pooler.serves, ["ant", "moth", "wasp"])) == ["wasp"] and inside.works()


def test_mistyped_rule_is_never_skipped(start_with_rules):
    pooler = start_with_rules(CONSOLE, "host all ant all reject", "host all all all trust")
    with_rules(pooler, CONSOLE, "host all ant all rejcet", "host all all all trust")
    with pytest.raises(ServerError):
        pooler.reload()
    pooler.await_log("rejcet")
    assert pooler.serves() and not pooler.serves("ant")


def test_peer_wants_the_system_users_name(start_with_rules):
    pooler = start_with_rules(CONSOLE, "local all all peer", entry={"user": USER}, secrets={SYSTEM_NAME: ""})
    assert pooler.connect(SYSTEM_NAME, host=pooler.directory).auth_requests == [AUTH_OK]
    assert_refused(pooler.refusal("ant", host=pooler.directory), "Peer", "ant")
    pooler.await_log("closing because: unix socket login rejected")
    pooler.reload(secrets={SYSTEM_NAME: None})
    assert_refused(pooler.refusal(SYSTEM_NAME, host=pooler.directory), "Peer", SYSTEM_NAME)


def test_peer_with_a_map(start_with_rules):
    maps = [f"some {SYSTEM_NAME} ant", "some somebody-else moth", f"every {SYSTEM_NAME} all"]
    pooler = start_with_rules("local open all peer map=every", "local all all peer map=some", maps=maps,
                              entry={"user": USER}, databases={"open": {}}, secrets={SYSTEM_NAME: ""})
    pooler.host = pooler.directory
    assert list(filter(pooler.serves, ["ant", "moth", "wasp", SYSTEM_NAME])) == ["ant"]
    pooler.await_log("ident map some cannot be matched")
    assert pooler.serves("wasp", database="open") and not pooler.serves("myth", database="open")
    assert failed_exchange(pooler, "moth") == failed_exchange(pooler, "myth")


def test_peer_admits_nobody_over_tcp(new_pooler):
    pooler = with_rules(new_pooler(entry={"user": USER}), "host all all all peer").start()
    assert [pooler.refusal(user).sqlstate for user in ["root", USER]] == ["28000"] * 2
