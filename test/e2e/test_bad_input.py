"""Malformed input, from clients and from servers, ends one connection and harms no other."""

import random
import socket
from contextlib import suppress

import pytest

from harness import wire
from harness.endpoint import USER, password_of
from harness.wire import SYNC, Message, int32, message, query, startup

VERSION = int32(wire.PROTOCOL_3_0)


@pytest.mark.parametrize("packet", [
    pytest.param(int32(0), id="length 0"),
    pytest.param(int32(7) + b"abc", id="length 7"),
    pytest.param(int32(-1), id="negative length"),
    pytest.param(int32(1 << 30) + VERSION, id="huge length"),
    pytest.param(b"GET / HTTP/1.1\r\n\r\n", id="http"),
    pytest.param(message("", int32(2 << 16) + b"\0" * 288), id="protocol 2"),
    pytest.param(startup({"user": USER}, version=4 << 16), id="protocol 4"),
    pytest.param(query("SELECT 1"), id="query"),
    pytest.param(message("", int32(wire.CANCEL_CODE)), id="cancel without a key"),
])
def test_bad_first_packet_is_not_waited_on(endpoint, packet):
    client = endpoint.open()
    client.send(packet + b"\0" * 8)
    assert client.read_bytes_to_end()[:1] in (b"", b"E")
    assert endpoint.serves()


@pytest.mark.parametrize("body, sqlstate", [
    (b"user\0rider", "08P01"), (b"user\0rider\0", "08P01"), (b"user\0rider\0database\0\0", "08P01"),
    (b"\0", "28000"), (b"user\0\0\0", "28000"),
], ids=["open value", "no terminator", "no value", "no user", "empty user"])
def test_bad_startup_packet(endpoint, body, sqlstate):
    client = endpoint.open()
    client.send(message("", VERSION + body))
    assert client.fatal().sqlstate == sqlstate


def test_overlong_names_are_refused(endpoint):
    assert endpoint.refusal("u" * 3000).sqlstate[:2] in ("28", "08")
    assert endpoint.refusal(database="d" * 3000).sqlstate[:2] in ("3D", "08")


def test_encryption_is_declined_and_login_goes_on(pooler):
    client = pooler.open()
    for request in [wire.GSS_REQUEST, wire.SSL_REQUEST]:
        client.send(request)
        assert client.read_bytes(1) == b"N"
    assert client.login(USER, database=pooler.dbname).works()


def test_data_behind_an_ssl_request_is_refused(endpoint):
    client = endpoint.open()
    client.send(wire.SSL_REQUEST, startup({"user": USER, "database": endpoint.dbname}))
    assert b"received unencrypted data after SSL request" in client.read_bytes_to_end()


@pytest.mark.parametrize("user, auth_type", [("by_plain", "plain"), ("by_md5", "md5"),
                                             ("by_scram", "scram-sha-256")])
@pytest.mark.parametrize("answer", [
    query("SELECT 1"), message("p"), message("p", b"\0"), message("p", b"unterminated"),
    b"p" + int32(1 << 30), message("p", b"SCRAM-SHA-1\0" + wire.sized("n,,n=,r=abc")),
    message("p", b"SCRAM-SHA-256\0" + wire.sized("nonsense")), message("p", b"SCRAM-SHA-256\0" + int32(999)),
], ids=["query", "no body", "empty", "unterminated", "huge", "mechanism", "nonsense", "short"])
def test_bad_answer_to_a_password_request(start_pooler, user, auth_type, answer):
    pooler = start_pooler(auth_type=auth_type)
    client = pooler.open()
    client.exchange(startup({"user": user, "database": pooler.dbname}), until="R")
    client.send(answer)
    reply = client.read_to_end()
    assert reply.kinds == "E" and reply.error.sqlstate in ("08P01", "28P01")


def test_password_may_come_in_pieces_or_never(start_pooler):
    pooler = start_pooler(auth_type="plain")
    slow, quitter = pooler.open(), pooler.open()
    for client in [slow, quitter]:
        client.exchange(startup({"user": USER, "database": pooler.dbname}), until="R")
    password = message("p", wire.cstring(password_of(USER)))
    slow.send(password[:8])
    quitter.send(wire.TERMINATE)
    assert quitter.read_to_end() == []
    slow.send(password[8:])
    assert slow.finish_login(USER).works()


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("bad", [message("?"), message("\0"), message("p", b"password\0")],
                         ids=["unknown", "zero", "password"])
def test_unknown_message_type_is_fatal(endpoint, memo, bad, in_transaction):
    a, b = endpoint.clients(2)
    if in_transaction:
        a.query("BEGIN", "INSERT INTO memo VALUES (1)")
    a.send(bad)
    assert a.fatal().sqlstate == "08P01"
    assert b.value("SELECT count(*) FROM memo") == "0"


@pytest.mark.parametrize("length", [0, 3, -1, 2**31 - 1])
def test_impossible_length_ends_the_connection(endpoint, length):
    a, b = endpoint.clients(2)
    a.send(b"Q" + int32(length) + b"SELECT 1\0")
    assert a.read_to_end().sqlstates in ([], ["08P01"])
    assert b.works()


@pytest.mark.parametrize("kind, body", [
    ("Q", b"SELECT 1"), ("Q", b"SELECT 1\0more\0"), ("Q", b""), ("P", b"name"), ("P", b"name\0SELECT 1\0"),
    ("P", b"name\0SELECT 1\0\0\5"), ("B", b""), ("B", b"\0q"), ("B", b"\0q\0\0\0\0\1\x7f\0\0\0"), ("D", b""),
    ("D", b"?q\0"), ("E", b"\0"), ("C", b"Sq"), ("C", b"?q\0"), ("F", b"\0"),
], ids=repr)
def test_malformed_message_is_a_protocol_violation(endpoint, kind, body):
    a, b = endpoint.clients(2)
    a.prepare("q", "SELECT $1::int")
    assert a.exchange(message(kind, body), SYNC, until="E").error.sqlstate == "08P01"
    a.close()
    assert b.works()


@pytest.mark.parametrize("size", [30, 300_000])
def test_half_a_message_never_reaches_the_next_client(endpoint, memo, size):
    a, b = endpoint.clients(2)
    a.send(query("INSERT INTO memo VALUES (1)" + " " * 2 * size)[:size + 5])
    a.socket.shutdown(socket.SHUT_WR)
    a.read_to_end()
    assert b.value("SELECT count(*) FROM memo") == "0"


@pytest.mark.parametrize("seed", range(3))
def test_corrupted_dialogues_harm_nobody_else(start_pooler, seed):
    pooler = start_pooler(default_pool_size=2)
    bystander = pooler.connect()
    login = startup({"user": USER, "database": pooler.dbname, "options": "-c work_mem=9MB"})
    requests = b"".join([
        query("SELECT 1; SET shop.tier = 'a' /* b */"), wire.parse("q", "SELECT $1, $$x$$", [wire.INT4]),
        wire.describe("q"), wire.bind("q", 1, portal="p"), wire.execute("p", 1), wire.close("q"), SYNC,
        query("BEGIN"), wire.function_call(177, 1, 2), query("COMMIT")])
    rng = random.Random(seed)
    for _ in range(40):
        data = bytearray(login + requests)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 0x7F, 0xFF, ord("'"), rng.randrange(256)])
        client = pooler.open()
        client.send(data)
        client.has_input(within=0.05)
        with suppress(OSError):  # the pooler may have closed first
            client.socket.shutdown(socket.SHUT_WR)
        client.read_bytes_to_end()
    assert bystander.setting("work_mem") == "4MB"
    assert bystander.setting("shop.tier") == ""


@pytest.mark.parametrize("garbage", [
    b"D" + int32(2), message("Z"), message("Z", b"?"), message("S", b"open"), message("1"),
], ids=["length", "empty status", "unknown status", "parameter", "reply to nothing"])
def test_garbage_from_the_server_ends_only_that_connection(start_pooler, relay, garbage):
    pooler = start_pooler(entry=relay.entry, server_login_retry=0.05)
    a, b = pooler.clients(2)
    marker = Message("D", wire.counted([wire.sized("marker")]))
    relay.to_client.rewrite = lambda link, item: garbage if item == marker else item
    a.send(query("SELECT 'marker'"))
    assert a.fatal().sqlstate.startswith("08")
    assert b.works()
