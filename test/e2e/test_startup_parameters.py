"""What a client asks for at login, and what the server reports back."""

import os
import socket

import pytest

from harness.endpoint import SUPERUSER, USER
from harness.wire import query


@pytest.mark.parametrize("parameters", [
    {},
    {"application_name": "till", "client_encoding": "LATIN1", "DateStyle": "sql", "TimeZone": "asia/tokyo"},
    {"client_encoding": "'utf-8'", "datestyle": "ISO", "intervalstyle": "iso_8601"},
    {"options": "-c default_transaction_read_only=yes -c standard_conforming_strings=off"},
    {"application_name": "caf\u00e9"},
    {"application_name": "x" * 100},
], ids=["nothing", "reported", "other spellings", "options", "cleaned name", "long name"])
def test_login_reports_what_the_server_would(pooler, db, parameters):
    expected = db.connect(**parameters).parameters
    pooler.connect(application_name="first", TimeZone="America/Lima").query("SET DateStyle = SQL")
    for client in pooler.clients(2, **parameters):
        assert client.parameters == expected
        assert client.query("SELECT 1").only("S") == []


@pytest.mark.parametrize("mode", ["transaction", "statement"])
@pytest.mark.parametrize("name, first, second", [
    ("application_name", "Till", "till"), ("TimeZone", "Asia/Tokyo", "America/Lima"),
    ("DateStyle", "German, DMY", "SQL, MDY"), ("IntervalStyle", "iso_8601", "sql_standard"),
    ("client_encoding", "LATIN1", "SJIS"), ("standard_conforming_strings", "off", "on"),
    ("default_transaction_read_only", "on", "off"),
])
def test_reported_parameter_follows_its_client(start_endpoint, mode, name, first, second):
    endpoint = start_endpoint(pool_mode=mode)
    a, b, c = endpoint.connect(**{name: first}), endpoint.connect(), endpoint.connect()
    default = c.parameters[name]
    b.query(f"SET {name} = '{second}'")
    for client, value in [(a, first), (b, second), (c, default)] * 2:
        reply = client.query(f"SHOW {name}")
        assert (reply.value, reply.only("S"), client.parameters[name]) == (value, [], value)


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_any_startup_parameter_takes_effect(start_endpoint, mode):
    endpoint = start_endpoint(pool_mode=mode)
    names = ["statement_timeout", "search_path", "shop.tier", "extra_float_digits", "lock_timeout"]
    for _ in range(2):
        with endpoint.connect(options="-c statement_timeout=1h --search_path=north -cshop.tier=gold",
                              extra_float_digits=2, lock_timeout=2000) as a:
            assert [a.setting(name) for name in names] == ["1h", "north", "gold", "2", "2s"]
        with endpoint.connect() as b:
            assert [b.setting(name) for name in names] == ["0", '"$user", public', "", "1", "0"]


def test_statement_timeout_binds_only_its_client(endpoint):
    a, b = endpoint.connect(options="-c statement_timeout=200"), endpoint.connect()
    assert a.sqlstate("SELECT pg_sleep(60)") == "57014"
    assert b.attempt("SELECT pg_sleep(0.3)").sqlstates == []


@pytest.mark.parametrize("parameters, name, value", [
    ({"options": r"-c shop.note=two\ words\\"}, "shop.note", "two words\\"),
    ({"options": "  --work-mem=9MB\t"}, "work_mem", "9MB"),
    ({"options": "-c work_mem=9MB -c WORK_MEM=11MB"}, "work_mem", "11MB"),
    ({"work_mem": "11MB", "options": "-c work_mem=9MB"}, "work_mem", "11MB"),
    ({"options": "-c shop.note=a=b"}, "shop.note", "a=b"),
    ({"options": ""}, "work_mem", "4MB"),
    ({"search_path": '"My Schema",north'}, "search_path", '"My Schema",north'),
    ({"search_path": ""}, "search_path", ""),
    ({"shop.note": "'; SELECT 1/0; --\\"}, "shop.note", "'; SELECT 1/0; --\\"),
    ({"shop.note": "n" * 5000}, "shop.note", "n" * 5000),
    ({"options": "-c role=auditor"}, "role", "auditor"),
    ({"ignore_system_indexes": "on"}, "ignore_system_indexes", "on"),
], ids=["escapes", "dashes", "last wins", "key beats options", "equals", "empty options", "list",
        "empty list", "quotes", "long", "role", "only at backend start"])
def test_spelling_of_startup_parameters(endpoint, parameters, name, value):
    b = endpoint.connect()
    default = b.setting(name)
    a = endpoint.connect(**parameters)
    assert [client.setting(name) for client in [a, b, a]] == [value, default, value]


def test_a_request_can_be_canceled_while_its_new_backend_logs_in(start_pooler, gate, memo):
    gate.open()
    pooler = start_pooler(entry={"connect_query": gate.sql})
    client = pooler.connect(ignore_system_indexes="on")
    assert pooler.connect().works()
    gate.close()
    client.send(query("INSERT INTO memo VALUES (1)"))
    gate.await_arrivals()
    client.cancel()
    assert client.read_until().error.sqlstate == "57014"
    gate.open()
    assert client.works() and memo() == []


def test_a_request_waits_until_its_new_backend_has_its_settings(start_pooler, gate):
    gate.open()
    pooler = start_pooler(entry={"connect_query": gate.sql})
    client = pooler.connect(ignore_system_indexes="on", work_mem="7MB")
    assert pooler.connect().works()
    gate.close()
    client.send(query("SHOW work_mem"))
    gate.await_arrivals()
    client.send(query("SHOW work_mem"))
    pooler.show("CLIENTS")  # by now it has been read
    gate.open()
    assert client.read_until(count=2).column == ["7MB", "7MB"]


@pytest.mark.parametrize("parameters, sqlstate", [
    ({"options": "-c statement_timeout=soon"}, "22023"), ({"options": "-c no_such_knob=1"}, "42704"),
    ({"no_such_knob": "1"}, "42704"), ({"client_encoding": "klingon"}, "22023"),
    ({"log_statement": "all"}, "42501"), ({"shared_buffers": "1GB"}, "55P02"),
    ({"options": "-c role=postgres"}, "42501"), ({"options": "-c work_mem"}, "42601"),
    ({"options": "nonsense"}, "42601"),
], ids=str)
def test_bad_startup_parameter_is_refused_at_login(endpoint, parameters, sqlstate):
    bystander = endpoint.connect()
    assert [endpoint.refusal(**parameters).sqlstate for _ in range(2)] == [sqlstate] * 2
    assert bystander.works()


def test_what_one_user_may_set_is_not_taken_for_granted_for_another(endpoint):
    assert endpoint.serves(SUPERUSER, log_statement="ddl")
    assert endpoint.refusal(USER, log_statement="ddl").sqlstate == "42501"


def test_ignored_parameters_are_dropped(start_pooler):
    pooler = start_pooler(ignore_startup_parameters="no_such_knob, Extra_Float_Digits, work_mem")
    client = pooler.connect(no_such_knob=1, extra_float_digits=3,
                            options="-c work_mem=much -c lock_timeout=5s")
    assert [client.setting(name) for name in ["extra_float_digits", "work_mem", "lock_timeout"]] == [
        "1", "4MB", "5s"]


def test_ignoring_options_never_causes_a_refusal(start_pooler):
    pooler = start_pooler(ignore_startup_parameters="options")
    client = pooler.connect(options="-c no_such_knob=1 -c work_mem=9MB")
    assert client.setting("work_mem") == "4MB"


def test_known_parameters_need_no_free_server(pooler):
    holder = pooler.connect(options="-c work_mem=9MB")
    holder.begin()
    late = pooler.connect(options="-c work_mem=9MB")
    pooler.enqueue(late, query("SHOW work_mem"))
    holder.query("COMMIT")
    assert late.read_until().value == "9MB"


def test_unchecked_bad_parameter_fails_the_first_query(pooler, memo):
    holder = pooler.connect()
    holder.begin()
    late = pooler.connect(options="-c work_mem=much")
    pooler.enqueue(late, query("INSERT INTO memo VALUES (1)"))
    holder.query("COMMIT")
    assert late.fatal().sqlstate == "22023"
    assert holder.works() and memo() == []


def test_entrys_parameters_are_defaults_that_a_client_may_override(start_pooler):
    pooler = start_pooler(entry={"client_encoding": "LATIN1", "datestyle": "SQL, DMY",
                                 "timezone": "Asia/Tokyo", "application_name": "shop"})
    names = ["client_encoding", "DateStyle", "TimeZone", "application_name"]
    own = ["UTF8", "ISO, MDY", "UTC", "till"]
    a, b = pooler.connect(**dict(zip(names, own))), pooler.connect()
    for client, values in [(a, own), (b, ["LATIN1", "SQL, DMY", "Asia/Tokyo", "shop"])] * 2:
        assert [client.setting(name) for name in names] == values
        assert [client.parameters[name] for name in names] == values


def test_defaults_of_the_database_apply_and_a_reconnect_renews_them(pooler, db):
    db.query(f"ALTER DATABASE {db.dbname} SET TimeZone = 'Asia/Tokyo'")
    assert pooler.connect().parameters["TimeZone"] == "Asia/Tokyo"
    db.query(f"ALTER DATABASE {db.dbname} SET TimeZone = 'America/Lima'")
    pooler.reconnect()
    client = pooler.connect()
    assert client.setting("TimeZone") == client.parameters["TimeZone"] == "America/Lima"


def test_application_name_add_host(start_pooler):
    pooler = start_pooler(application_name_add_host=1)
    named, unnamed = pooler.connect(application_name="till"), pooler.connect()
    local = pooler.connect(host=pooler.directory)
    assert named.setting("application_name") == f"till - 127.0.0.1:{named.port}"
    assert unnamed.setting("application_name") == f"app - 127.0.0.1:{unnamed.port}"
    expected = f"app - unix({os.getpid()}@{socket.gethostname()}):{pooler.port}"
    assert local.setting("application_name") == expected[:63]
    named.query("SET application_name = 'plain'")
    assert unnamed.works() and named.setting("application_name") == "plain"


def test_application_name_that_is_not_valid_text(endpoint):
    assert endpoint.connect(application_name=b"caf\xe9").setting("application_name").startswith("caf")
