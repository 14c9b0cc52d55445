"""Servers that answer wrongly, fall silent, or fail what the pooler itself asks of them."""

import itertools

import pytest

from harness import wire
from harness.endpoint import SUPERUSER, USER
from harness.waiting import wait_until
from harness.wire import SYNC, Message, ServerError, int32, message, query, startup

RETRY = {"server_login_retry": 0.02}
NOTICE = message("N", b"SNOTICE\0VNOTICE\0C00000\0Mby the way\0\0")


def send_startup(pooler, user=USER):
    client = pooler.open()
    client.send(startup({"user": user, "database": pooler.dbname}))
    return client


# Logging in to the server

def is_request(number):
    return lambda item: item.kind == "R" and item.body[:4] == int32(number)


@pytest.mark.parametrize("matches, answer, cause", [
    (is_request(10), b"HTTP/1.1 400 Bad Request\r\n\r\n", "does not speak PostgreSQL's protocol"),
    (is_request(10), message("D", wire.counted([])), "unexpected packet"),
    (is_request(10), message("Z", b"I"), "did not finish authentication"),
    (is_request(10), message("R", int32(10) + b"SCRAM-SHA-1\0\0"), "does not offer SCRAM-SHA-256"),
    (is_request(10), message("R", int32(10) + b"SCRAM-SHA-2"), "does not offer SCRAM-SHA-256"),
    (is_request(11), message("R", int32(10) + b"SCRAM-SHA-256\0\0"), "unsupported authentication"),
    (is_request(11), message("R", int32(11) + b"r=other,s=c2FsdA==,i=4096"), "server login failed: SCRAM"),
    (is_request(11), message("R", int32(11)), "server login failed: SCRAM"),
], ids=["http", "row", "ready", "mechanism", "open mechanism", "second start", "nonce", "empty challenge"])
def test_bad_answer_at_login_fails_that_attempt_alone(start_pooler, relay, matches, answer, cause):
    relay.to_client.rewrite = lambda link, item: answer if link is relay.links[0] and matches(item) else item
    pooler = start_pooler(entry=relay.entry, **RETRY)
    pooler.serves("by_scram")
    pooler.await_log(cause)
    wait_until(lambda: pooler.serves("by_scram") and relay.links[0].closed)
    assert [item.kind for item in relay.links[0].sent if item.kind not in ("", "p")] == []


def test_login_may_come_in_pieces_and_with_notices(start_pooler, relay):
    def embellish(link, item):
        if link.sent[1:]:
            return item
        link.near.sendall(NOTICE + bytes(item)[:-1])
        pooler.show("SERVERS")  # by now that has been read
        return bytes(item)[-1:] + NOTICE

    pooler = start_pooler(entry=relay.entry)
    relay.to_client.rewrite = embellish
    assert pooler.connect().query("SELECT 1").kinds == "TDCZ"
    assert len(relay.links) == 1


def test_database_that_is_removed_during_a_server_login(start_pooler, relay):
    relay.to_client.hold()
    pooler = start_pooler(entry=relay.entry, databases={"kept": {}})
    client = send_startup(pooler)
    wait_until(lambda: relay.links)
    pooler.reload(databases={pooler.dbname: None})
    relay.to_client.release()
    assert "database removed" in client.fatal().message
    wait_until(lambda: relay.links[0].closed)
    assert pooler.serves(database="kept")


@pytest.mark.parametrize("changes, cause", [
    ({"entry": {"host": None}, "unix_socket_dir": ""}, "the database has no host"),
    ({"entry": {"host": "/" + "d" * 120}}, "File name too long"),
], ids=["no host", "long path"])
def test_entry_that_leads_nowhere_says_why(start_pooler, changes, cause):
    pooler = start_pooler(client_login_timeout=0.2, **changes)
    assert not pooler.serves()
    pooler.await_log(cause)


def test_servers_refusal_is_remembered_between_attempts(start_pooler, relay, db):
    pooler = start_pooler(entry=relay.entry | {"dbname": "absent"}, server_login_retry=600)
    expected = db.refusal(database="absent").fields
    assert [pooler.refusal().fields for _ in range(20)] == [expected] * 20
    assert len(relay.links) < 20


def test_query_fails_at_once_between_attempts_to_reach_the_server(start_pooler, relay):
    pooler = start_pooler(entry=relay.entry, server_login_retry=600)
    clients = pooler.clients(20)
    relay.stop()
    wait_until(lambda: not pooler.show("SERVERS"))

    def is_turned_away():
        client = clients.pop()
        client.send(query("SELECT 1"))
        return client.has_input(within=0.1) and client.fatal()

    error = wait_until(is_turned_away)
    assert error.sqlstate == "08006" and "server login has been failing, cached error" in error.message


# connect_query

def test_connect_query_that_leaves_a_transaction_open_is_refused(start_pooler):
    pooler = start_pooler(entry={"connect_query": "BEGIN"}, client_login_timeout=1, **RETRY)
    assert "connect_query left a transaction open" in str(pooler.refusal().fields)


@pytest.mark.parametrize("sql, cause", [
    ("COPY memo FROM STDIN", "unexpected COPY from server"),
    ("SELECT pg_terminate_backend(pg_backend_pid())", "terminating connection"),
], ids=["copy", "fatal error"])
def test_connection_that_ends_in_connect_query_is_a_failed_login(start_pooler, relay, memo, sql, cause):
    pooler = start_pooler(entry=relay.entry | {"connect_query": sql}, client_login_timeout=0.5)
    assert not pooler.serves()
    pooler.await_log(f"closing because: {cause}")
    assert len(relay.links) <= 10  # as the pauses double


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_every_client_has_the_temporary_table_of_connect_query(start_pooler, db, mode):
    entry = {"connect_query": "CREATE TEMP TABLE scratch AS SELECT 8 AS n"}
    pooler = start_pooler(entry=entry, pool_mode=mode)
    for _ in range(2):
        with pooler.connect() as client:
            assert client.query("SELECT n, current_setting('work_mem') FROM scratch").rows == [("8", "4MB")]
            pid = client.query("SET work_mem = '9MB'", "BEGIN", "SELECT pg_backend_pid()").value
        db.await_backends(0, f"pid = {pid}")


# The pooler's own requests

def test_server_that_does_not_answer_a_check_is_replaced(start_pooler, relay):
    def swallow(link, item):
        return b"" if link is relay.links[0] and b"'check'" in item.body else item

    pooler = start_pooler(entry=relay.entry)
    client = pooler.connect()
    pid = client.backend_pid()
    relay.to_server.rewrite = swallow
    pooler.reload(server_check_query="SELECT 'check'", server_check_delay=0.05, server_connect_timeout=0.3,
                  **RETRY)
    pooler.await_log("closing because: server does not answer")
    pooler.reload(server_connect_timeout=None)
    assert client.backend_pid() != pid


def test_clients_stay_apart_when_the_catalog_cannot_be_read(pooler, db):
    db.query("CREATE VIEW trap AS SELECT set_config('work_mem', '9MB', false)")
    db.connect(SUPERUSER).query("REVOKE SELECT (ev_action) ON pg_rewrite FROM PUBLIC",
                                "REVOKE SELECT ON pg_rewrite FROM PUBLIC")
    a, b = pooler.clients(2)
    wait_until(lambda: a.works() and "could not read the catalog" in pooler.log)
    for _ in range(5):
        a.query("RESET work_mem", "TABLE trap")
        assert [client.setting("work_mem") for client in [b, a]] == ["4MB", "9MB"]


def test_cancel_that_hits_the_scrub_is_the_clients_error(start_pooler, relay, memo):
    def cancel_instead(link, item):
        if item.kind != "P" or b"pg_advisory_unlock_all" not in item.body:
            return item
        relay.to_server.rewrite = lambda link, item: item
        name = item.body.split(b"\0")[0]
        return wire.parse(name, "SELECT pg_sleep(600)")

    pooler = start_pooler(entry=relay.entry)
    a, b = pooler.clients(2)
    relay.to_server.rewrite = cancel_instead
    a.query("DO $$ BEGIN EXECUTE 'SET work_mem = 9216'; END $$")
    b.send(query("INSERT INTO memo VALUES (1)"))
    pooler.database.await_sleeper()
    b.cancel()
    reply = b.read_until()
    assert (reply.sqlstates, reply.statuses, memo()) == (["57014"], "I", [])
    assert b.setting("work_mem") == "4MB"


def test_surplus_cancels_are_answered_and_dropped(start_pooler, relay, gate):
    relay.cancels.hold()
    pooler = start_pooler(entry=relay.entry)
    client = pooler.connect()
    gate.block(client)
    carriers = [client.start_cancel() for _ in range(6)]
    wait_until(lambda: sum(carrier.has_input() for carrier in carriers) == 2 and len(relay.cancel_keys) == 4)
    relay.cancels.release()
    assert [carrier.read_to_end() for carrier in carriers] == [[]] * 6
    assert client.read_until().sqlstates == ["57014"]
    assert client.works()


# The connection that listens

def test_listen_times_out_when_it_cannot_get_a_connection(start_pooler):
    pooler = start_pooler(max_db_connections=1)
    listener, bystander = pooler.clients(2)
    listener.query("SELECT pg_advisory_lock(1)")
    pooler.reload(query_wait_timeout=0.3)
    listener.send(query("LISTEN bell"))
    error = listener.fatal()
    assert error.sqlstate == "53300" and "LISTEN needs a server connection" in error.fields["D"]
    pooler.reload(query_wait_timeout=None)
    assert bystander.works()


def test_listeners_are_told_when_their_connection_falls_silent(start_pooler, relay):
    pooler = start_pooler(entry=relay.entry)
    client = pooler.connect()
    client.query("LISTEN bell")
    relay.to_server.hold()
    pooler.reload(server_check_delay=0.05, server_connect_timeout=0.2)
    assert "notifications could be missed" in client.fatal().message


def test_listener_whose_channels_could_not_be_read_goes_on_hearing(start_pooler, relay, db):
    pooler = start_pooler(entry=relay.entry)
    client, other = pooler.clients(2)
    Fault(relay.to_server, 1, lambda item: b"pg_listening_channels" in item.body, make_fail)
    client.query("LISTEN bell")
    relay.connect_delay = 0.2
    for count in range(1, 4):
        assert client.works()
        db.query("NOTIFY bell")
        client.await_notifications(count)
    client.query("UNLISTEN bell")
    assert other.works()


# A fault at every step

class Fault:
    """Calls `strike` on the nth message that `matches`, and sends what that returns."""

    def __init__(self, direction, nth, matches, strike):
        self.struck = False
        numbers = itertools.count(1)

        def rewrite(link, item):
            if not matches(item) or next(numbers) != nth:
                return item
            self.struck = True
            return strike(link, item)

        direction.rewrite = rewrite


def cut(link, item):
    link.cut()
    return b""


def make_fail(link, item):
    return query("SELECT 1/0") if item.kind == "Q" else wire.execute("no such portal")


FAULTS = {
    "lost request": ("to_server", lambda item: item.kind in ("", "Q", "S"), cut),
    "lost reply": ("to_client", lambda item: item.kind == "Z", cut),
    "failed statement": ("to_server", lambda item: item.kind in ("Q", "E") and b"mine" not in item.body,
                         make_fail),
    "stray reply": ("to_client", lambda item: item.kind == "Z",
                    lambda link, item: message("2") + bytes(item)),
    "short row": ("to_client", lambda item: item.kind == "D" and b"mine" not in item.body,
                  lambda link, item: Message("D", item.body[:4])),
}


def visit(pooler, db, number):
    """Uses each kind of state. A FATAL error may end it anywhere, but nothing may come out wrong."""
    with pooler.connect(options="-c lock_timeout=5s") as client:
        client.query("SET work_mem = '9MB' -- mine")
        client.prepare("q", "SELECT 'mine', current_setting('work_mem'), current_setting('lock_timeout'), "
                            "current_setting('DateStyle')")
        client.query(f"INSERT INTO memo VALUES ({number}) -- mine", "LISTEN bell -- mine")
        reply = client.exchange(wire.bind("q", portal="mine"), wire.execute("mine"), SYNC)
        assert reply.check().rows == [("mine", "9MB", "5s", "SQL, MDY")]
        db.query("NOTIFY bell")
        if client.read_until("AE").errors:
            return
        client.query("BEGIN -- mine", "INSERT INTO memo VALUES (-1) -- mine")


@pytest.mark.parametrize("kind", FAULTS)
def test_fault_at_any_step_ends_at_most_its_client(start_pooler, relay, db, memo, kind):
    direction, matches, strike = FAULTS[kind]
    pooler = start_pooler(entry=relay.entry | {"connect_query": "SET DateStyle = SQL -- mine"}, **RETRY)
    view = "SELECT 'mine', current_setting('work_mem'), current_setting('DateStyle')"
    for nth in itertools.count(1):
        fault = Fault(getattr(relay, direction), nth, matches, strike)
        try:
            visit(pooler, db, nth)
            assert nth in memo()
        except ServerError as error:
            assert fault.struck and error.severity == "FATAL", (nth, error)
        pooler.await_pool(cl_active=0, cl_waiting=0, sv_active=0, sv_tested=0)
        getattr(relay, direction).rewrite = lambda link, item: item
        wait_until(pooler.serves)
        reply = pooler.connect().query(view)
        assert (reply.rows, reply.statuses) == ([("mine", "4MB", "SQL, MDY")], "I"), nth
        assert memo().count(nth) <= 1 and -1 not in memo()
        if not fault.struck:
            break
        pooler.reconnect()
    assert nth > 5
