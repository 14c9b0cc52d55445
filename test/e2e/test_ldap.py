"""Passwords that an LDAP directory checks."""

import re
from contextlib import ExitStack

import pytest

from harness import wire
from harness.certificates import Authority
from harness.client import AUTH_OK, AUTH_PLAIN
from harness.directory import BASE, PEOPLE, READER, READER_PASSWORD, Directory, SilentServer, person, unit
from harness.endpoint import PASSWORD_USERS, SUPERUSER, USER, password_of
from harness.logins import (assert_keeps_secrets, assert_refused, begin_login, failed_exchange, preloading,
                            with_rules)
from harness.pooler import ADMIN
from harness.system import LOOPBACK, reserve_port, write_file
from harness.waiting import in_parallel, wait_for_value, wait_until

SIMPLE = {"prefix": "uid=", "suffix": f",{PEOPLE}"}
SEARCH = {"basedn": BASE}
AWKWARD_NAMES = ["a,b", "a+cn=b", "#a", 'a"b;<c>', "zoë"]
MODES = pytest.mark.parametrize("mode", [SIMPLE, SEARCH], ids=["simple", "search"])
# The answer to a StartTLS request, and the first bytes of the answer to a bind.
TLS_AGREED = bytes.fromhex("300c02010178070a010004000400")
HALF_A_REPLY = bytes.fromhex("300c02010161")


@pytest.fixture(scope="module")
def directory():
    def member(name, *parent, **attributes):
        return person(name, password_of(name), *parent, **attributes)

    with ExitStack() as owner:
        yield Directory(owner, [
            member(USER, description=["driver"], host=["alias"]), unit("guests"),
            *map(member, [ADMIN, *PASSWORD_USERS, *AWKWARD_NAMES, "twin", "a\\b"]),
            member("twin", f"ou=guests,{BASE}"), member("ant", f"ou=hidden,{BASE}"),
            member("moth", f"uid={USER},{PEOPLE}"),
        ])


def options(**keys):
    keys = {"server": LOOPBACK, **keys}
    return " ".join(f'ldap{key}="{value}"' for key, value in keys.items() if value is not None)


@pytest.fixture
def start_with_ldap(new_pooler, directory):
    """`start_with_ldap(keys, **changes)`; `keys` are the LDAP options less their "ldap". Nobody is listed."""
    def start(keys, variables=None, **changes):
        text = options(**{"port": directory.port, **keys})
        pooler = new_pooler(auth_type="ldap", auth_ldap_options=text, auth_file=None, **changes)
        return pooler.start(**{"LDAPTLS_CACERT": str(directory.authority.ca_file), **(variables or {})})

    return start


@MODES
def test_login(start_with_ldap, mode):
    pooler = start_with_ldap(mode)
    client = pooler.connect()
    assert client.auth_requests == [AUTH_PLAIN, AUTH_OK] and client.value("SELECT current_user") == USER
    assert_refused(pooler.refusal(password=password_of("ant")), "LDAP", USER)
    pooler.await_log("Invalid credentials")
    assert failed_exchange(pooler, "twin") == failed_exchange(pooler, "twig") == failed_exchange(pooler, USER)
    assert pooler.refusal(password="").sqlstate == "28P01"


@pytest.mark.parametrize("user", PASSWORD_USERS)
def test_accepted_password_logs_in_to_the_server(start_with_ldap, user):
    pooler = start_with_ldap(SIMPLE)
    client = pooler.connect(user)
    for command in ["RECONNECT", "RELOAD", "RECONNECT"]:
        pooler.refusal(user, "wrong")
        pooler.admin(command)
        assert client.value("SELECT session_user") == user


@MODES
def test_name_stays_text(start_with_ldap, mode):
    pooler = start_with_ldap(mode, entry={"user": USER})
    assert all(map(pooler.serves, AWKWARD_NAMES))
    assert pooler.serves("a\\b") == (mode is SIMPLE)
    for name, owner in [("rid*", USER), ("rider)(uid=rider", USER), ("\\72ider", USER),
                        (f"moth,uid={USER}", "moth")]:
        assert_refused(pooler.refusal(name, password_of(owner)), "LDAP", name)


@pytest.mark.parametrize("keys, user, owner, admitted", [
    ({"searchattribute": "host"}, "alias", USER, True),
    ({"searchattribute": "host"}, USER, USER, False),
    ({"searchfilter": "(|(uid=$username)(host=$username))"}, "alias", USER, True),
    ({"searchfilter": "(&(uid=$username)(description=driver))"}, "by_md5", "by_md5", False),
    ({}, "ant", "ant", False),
    ({"binddn": READER, "bindpasswd": READER_PASSWORD}, "ant", "ant", True),
])
def test_search_options(start_with_ldap, keys, user, owner, admitted):
    pooler = start_with_ldap(SEARCH | keys, entry={"user": USER})
    assert pooler.serves(user, password_of(owner)) == admitted


@pytest.mark.parametrize("scope, admitted", [("sub", [USER, "moth"]), ("one", [USER]), ("base", [])])
def test_url(start_with_ldap, directory, scope, admitted):
    url = f"ldap://{LOOPBACK}:{directory.port}/{PEOPLE}?uid?{scope}"
    pooler = start_with_ldap({"url": url, "server": None, "port": None})
    assert list(filter(pooler.serves, [USER, "moth"])) == admitted


@pytest.mark.parametrize("keys, user, cause", [
    ({}, "twin", "more than one LDAP entry matches (uid=twin)"),
    ({}, "myth", "no LDAP entry matches (uid=myth)"),
    ({"basedn": f"ou=absent,{BASE}"}, USER, "check ldapbasedn"),
    ({"binddn": READER, "bindpasswd": "old-Sesame"}, USER, "check ldapbinddn and ldapbindpasswd"),
])
def test_only_the_log_has_the_cause(start_with_ldap, keys, user, cause):
    pooler = start_with_ldap(SEARCH | keys, entry={"user": USER})
    error = pooler.refusal(user)
    assert_refused(error, "LDAP", user)
    pooler.await_log(cause)
    assert cause not in str(error.fields) and "Sesame" not in pooler.log


def test_referral_is_not_followed(start_with_ldap, cleanup):
    elsewhere = SilentServer(cleanup)
    dn, attributes = unit("away")
    referring = Directory(cleanup, [(dn, attributes | {"objectClass": ["referral", "extensibleObject"],
                                                       "ref": [f"ldap://{LOOPBACK}:{elsewhere.port}/{dn}"]})])
    pooler = start_with_ldap({"port": referring.port, "basedn": dn})
    assert_refused(pooler.refusal(), "LDAP", USER)
    pooler.await_log("Referral")
    assert elsewhere.connections == []


def test_no_secret_is_logged_or_shown(start_with_ldap):
    pooler = start_with_ldap(SEARCH | {"binddn": READER, "bindpasswd": READER_PASSWORD}, verbose=2)
    assert pooler.serves("by_scram") and not pooler.serves("by_scram", "wrong-Sesame")
    assert_keeps_secrets(pooler)


@pytest.fixture(params=["ldaps", "StartTLS"])
def encrypted(request, directory):
    ways = {"ldaps": {"scheme": "ldaps", "port": directory.tls_port}, "StartTLS": {"tls": 1}}
    return SIMPLE | ways[request.param]


def test_tls(start_with_ldap, directory, encrypted):
    pooler = start_with_ldap(encrypted)
    earlier = len(directory.log)
    assert all(in_parallel(pooler.serves, [USER] * 8))
    strengths = re.findall(r"BIND .* ssf=(\d+)", directory.log[earlier:])
    assert len(strengths) == 8 and "0" not in strengths


def test_password_is_not_sent_to_an_untrusted_server(start_with_ldap, directory, cleanup, encrypted):
    pooler = start_with_ldap(encrypted, {"LDAPTLS_CACERT": str(Authority(cleanup).ca_file)})
    binds = directory.log.count("BIND")
    assert_refused(pooler.refusal(), "LDAP", USER)
    pooler.await_log("TLS_CACERT")
    assert directory.log.count("BIND") == binds


def test_servers_are_tried_in_turn(start_with_ldap, directory, cleanup):
    unasked = SilentServer(cleanup)
    servers = f"{LOOPBACK}:{reserve_port(cleanup)} {LOOPBACK} {LOOPBACK}:{unasked.port}"
    pooler = start_with_ldap(SIMPLE | {"server": servers})
    assert pooler.serves() and not pooler.serves(password="wrong")
    assert unasked.connections == []


def test_servers_are_found_in_dns(start_with_ldap, directory):
    records = write_file(directory.authority.directory / "records",
                         f"SRV _ldap._tcp.carpool.test localhost {directory.port}\nA localhost {LOOPBACK}\n")
    variables = preloading("libresolv_wrapper.so") | {"RESOLV_WRAPPER_HOSTS": str(records)}
    pooler = start_with_ldap(SEARCH | {"server": None, "port": None}, variables)
    assert pooler.serves()
    write_file(records, "")
    assert_refused(pooler.refusal(), "LDAP", USER)
    pooler.await_log("no SRV record for _ldap._tcp.carpool.test")


def test_rule_has_its_own_options_or_the_global_ones(new_pooler, directory):
    pooler = new_pooler(auth_ldap_options=options(port=directory.port, **SIMPLE))
    own = options(port=directory.port, prefix="uid=", suffix=f",ou=hidden,{BASE}")
    with_rules(pooler, f"host all ant all ldap {own}", "host all all all ldap").start()
    assert pooler.serves("ant") and pooler.serves() and not pooler.serves("wasp")


def test_auth_user_is_a_mistake(start_with_ldap):
    pooler = start_with_ldap(SIMPLE, entry={"auth_user": SUPERUSER})
    error = pooler.refusal()
    assert (error.sqlstate, error.message) == ("F0000", "bouncer config error")
    pooler.await_log("together with database authentication")


def test_every_kind_of_hang_ends(new_pooler, directory, cleanup):
    def silent(reply=b""):
        return SilentServer(cleanup, reply).port

    hangs = {
        "bind": {"port": silent()},
        "reply": {"port": silent(HALF_A_REPLY)},
        "ldaps": {"port": silent(), "scheme": "ldaps"},
        "request": {"port": silent(), "tls": 1},
        "handshake": {"port": silent(TLS_AGREED), "tls": 1},
    }
    spare = {USER: {"server": f"{LOOPBACK}:{silent()} {LOOPBACK}:{directory.port}"}}
    rules = [f"host all {user} all ldap {options(**SIMPLE, **keys)}"
             for user, keys in (hangs | spare).items()]
    pooler = with_rules(new_pooler(), *rules).start()
    assert in_parallel(pooler.serves, [*hangs, USER]) == [False] * len(hangs) + [True]
    wait_for_value(lambda: pooler.log.count("Timed out"), len(hangs))


def test_hung_directory_stalls_nobody_else(new_pooler, directory, cleanup):
    hung = SilentServer(cleanup)
    pooler = with_rules(new_pooler(), f"host all ant all ldap {options(port=hung.port, **SIMPLE)}",
                        f"host all {USER} all ldap {options(port=directory.port, **SIMPLE)}",
                        "host all all all scram-sha-256", "local all all trust").start()
    established = pooler.connect()
    stuck = [begin_login(pooler, "ant", "any") for _ in range(80)]
    wait_until(lambda: len(hung.connections) >= 16)
    assert established.works() and pooler.serves() and pooler.serves("by_scram")
    pooler.reload()
    # The threads have yet to time out four times before they can come to most of these.
    waiting = [client for client in stuck if not client.has_input()]
    assert len(waiting) > 16

    for client in waiting[::2]:
        client.vanish(reset=True)
    hung.stop()
    for client in waiting[1::2]:
        with pytest.raises(wire.ServerError, match="LDAP authentication failed"):
            client.finish_login("ant")


def test_pooler_exits_while_a_check_hangs(start_with_ldap, cleanup):
    hung = SilentServer(cleanup)
    pooler = start_with_ldap(SIMPLE | {"port": hung.port})
    client = begin_login(pooler, USER, "any")
    wait_until(lambda: hung.connections)
    pooler.stop()
    assert "R" not in [item.kind for item in client.read_to_end()]
