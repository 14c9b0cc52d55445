"""COPY in both directions and both query protocols."""

import pytest

from harness.wire import COPY_DONE, FLUSH, SYNC, ask, copy_data, copy_fail, query, statement

COPY_IN = "COPY memo FROM STDIN"
ROWS = copy_data("1\n") + copy_data("2\n")


@pytest.mark.parametrize("wait", [True, False], ids=["waiting", "in one write"])
@pytest.mark.parametrize("data, tags, sqlstates, rows", [
    (ROWS + COPY_DONE, ["COPY 2"], [], 2),
    (COPY_DONE, ["COPY 0"], [], 0),
    (copy_data("1") + SYNC + copy_data("") + FLUSH + copy_data("\n2\n") + COPY_DONE, ["COPY 2"], [], 2),
    (ROWS + copy_fail("changed my mind"), [], ["57014"], 0),
    (copy_data("x\n") + ROWS + COPY_DONE, [], ["22P02"], 0),
], ids=["done", "empty", "sync and flush", "fail", "bad row"])
def test_copy_in_ends_with_one_ready_for_query(endpoint, memo, extended, wait, data, tags, sqlstates, rows):
    a, b = endpoint.clients(2)
    start, rest = ask(COPY_IN, extended), data + (SYNC if extended else b"")
    if wait:
        a.exchange(start, until="G")
    reply = a.exchange(rest if wait else start + rest)
    assert (reply.tags, reply.sqlstates, reply.statuses) == (tags, sqlstates, "I")
    assert b.value("SELECT count(*) FROM memo") == str(rows)
    assert a.query("SELECT 1").kinds == "TDCZ"


def test_data_that_trails_a_failed_copy_is_dropped(endpoint, memo):
    a, b = endpoint.clients(2)
    a.exchange(query(COPY_IN), until="G")
    assert a.exchange(copy_data("x\n")).sqlstates == ["22P02"]
    b.exchange(query(COPY_IN), until="G")
    a.send(ROWS, COPY_DONE)
    assert b.exchange(copy_data("7\n"), COPY_DONE).tags == ["COPY 1"]
    assert b.works() and a.works()
    assert memo() == [7]


def test_sync_counts_again_once_the_copy_has_failed(endpoint, memo):
    a, b = endpoint.clients(2)
    a.exchange(statement(COPY_IN), SYNC, until="G")
    assert a.exchange(copy_data("x\n"), SYNC, ROWS, COPY_DONE, SYNC, count=2).kinds == "EZZ"
    assert b.works() and a.works()


def test_copy_that_never_starts_leaves_its_sync_in_force(endpoint):
    a, b = endpoint.clients(2)
    assert a.exchange(statement(COPY_IN), SYNC, ROWS, COPY_DONE, SYNC, count=2).kinds == "12EZZ"
    assert b.works() and a.works()


def test_several_copies_in_one_query(endpoint, memo):
    a, b = endpoint.clients(2)
    a.exchange(query(f"{COPY_IN}; {COPY_IN}; COPY memo TO STDOUT"), until="G")
    assert a.exchange(ROWS, COPY_DONE, until="G").kinds == "CG"
    assert a.exchange(ROWS, COPY_DONE).kinds == "CHddddcCZ"
    assert b.value("SELECT count(*) FROM memo") == "4"


def test_client_that_vanishes_during_copy_in_leaves_no_rows(endpoint, memo, extended):
    a, b = endpoint.clients(2)
    a.exchange(ask(COPY_IN, extended), until="G")
    a.send(ROWS)
    a.vanish()
    assert b.value("SELECT count(*) FROM memo") == "0"


def test_copy_out(endpoint, extended):
    a, b = endpoint.clients(2)
    reply = a.exchange(ask("COPY (SELECT generate_series(1, 3)) TO STDOUT", extended))
    assert reply.kinds.removeprefix("12") == "HdddcCZ"
    assert [item.body for item in reply.only("d")] == [b"1\n", b"2\n", b"3\n"]
    assert b.works()


def test_error_during_copy_out(endpoint, extended):
    a, b = endpoint.clients(2)
    reply = a.exchange(ask("COPY (SELECT 1 / (3 - n) FROM generate_series(1, 5) n) TO STDOUT", extended))
    assert reply.kinds.removeprefix("12") == "HddEZ"
    assert b.works() and a.works()


def test_client_that_vanishes_during_copy_out_leaves_nothing_for_the_next(endpoint):
    a, b = endpoint.clients(2)
    a.exchange(query("COPY (SELECT generate_series(1, 1e12::int8)) TO STDOUT"), until="d")
    a.vanish()
    assert b.query("SELECT 1").kinds == "TDCZ"
