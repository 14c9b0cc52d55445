"""Huge messages, long pipelines and back-pressure."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.wire import COPY_DONE, SYNC, bind, copy_data, execute, parse, query, statement

MB = 1 << 20
HUGE = 48 * MB
ALLOWED_GROWTH = HUGE // 2


@pytest.fixture
def client(pooler):
    """A client of a pooler whose memory must not grow with the test's traffic."""
    client = pooler.connect()
    assert client.works()
    before = pooler.peak_memory()
    yield client
    assert client.works()
    assert pooler.peak_memory() - before < ALLOWED_GROWTH


def pattern(size):
    """Has a period that no buffer size divides, so that a lost or repeated piece shows."""
    return (b"abcdefghijklmnopqrstuvw" * (size // 23 + 1))[:size]


def digest(data):
    return hashlib.md5(data).hexdigest()


PATTERN_SQL = f"repeat(repeat('abcdefghijklmnopqrstuvw', 1024), {HUGE // 23 // 1024})"
PATTERN_SIZE = HUGE // 23 // 1024 * 23 * 1024


def test_huge_row(client):
    (row,) = client.query(f"SELECT {PATTERN_SQL}").only("D")
    assert digest(row.body[6:]) == digest(pattern(PATTERN_SIZE))


def test_huge_notice(client):
    (notice,) = client.query(f"DO $$ BEGIN RAISE NOTICE '%', {PATTERN_SQL}; END $$").notices
    assert digest(notice.encode()) == digest(pattern(PATTERN_SIZE))


@pytest.mark.parametrize("form", ["query", "unnamed", "named"])
def test_huge_request_after_a_change_of_owner(pooler, client, form):
    text = pattern(HUGE)
    client.prepare("hash", "SELECT md5($1)")
    pooler.reconnect()
    pooler.connect().query("SET work_mem = '9MB'")
    if form == "query":
        request = query(b"SELECT md5('" + text + b"')")
    elif form == "unnamed":
        request = statement("SELECT md5($1)", text) + SYNC
    else:
        request = bind("hash", text) + execute() + SYNC
    assert client.exchange(request).value == digest(text)


def test_huge_copy_message(client, db):
    db.query("CREATE TABLE page (body text)")
    client.exchange(query("COPY page FROM STDIN WHERE md5(body) = '" + digest(pattern(MB)) + "'"), until="G")
    rows = pattern(MB) + b"\n" + (b"y" * (MB - 1) + b"\n") * (HUGE // MB) + pattern(MB) + b"\n"
    assert client.exchange(copy_data(rows), COPY_DONE).tags == ["COPY 2"]


def test_slow_reader_holds_the_server_back(client, db):
    client.send(query(f"SELECT repeat('x', 65536) FROM generate_series(1, {HUGE // 65536})"))
    db.await_backends(1, "wait_event = 'ClientWrite'")
    assert not db.backends("state = 'idle'")
    assert len(client.read_until().only("D")) == HUGE // 65536


@pytest.mark.parametrize("queued", [False, True], ids=["server is busy", "client is queued"])
def test_fast_writer_is_held_back(pooler, client, gate, queued):
    blocked = pooler.connect() if queued else client
    gate.block(blocked)
    count = HUGE // 65536
    with ThreadPoolExecutor() as threads:
        writing = threads.submit(client.send, statement("SELECT length($1)", "x" * 65536) * count, SYNC)
        with pytest.raises(TimeoutError):
            writing.result(timeout=0.3)
        gate.open()
        assert blocked.read_until().value == "through"
        assert client.read_until().column == ["65536"] * count


def test_stalled_reader_does_not_stall_others(start_pooler, db):
    stalled, other = start_pooler(default_pool_size=2).clients(2)
    stalled.send(query("SELECT repeat('x', 65536) FROM generate_series(1, 100000)"))
    db.await_backends(1, "wait_event = 'ClientWrite'")
    assert other.works()


@pytest.mark.parametrize("separator", [b"", SYNC], ids=["one sync", "a sync each"])
@pytest.mark.parametrize("name", ["", "q"], ids=["unnamed", "named"])
def test_long_pipeline_written_before_reading(endpoint, name, separator):
    """The requests overflow every socket buffer on the way. The replies fit, as they must on a direct
    connection too."""
    client = endpoint.connect()
    count, padding = 1000, "x" * 16384
    requests = b"".join(bind(name, n, padding) + execute() + separator for n in range(count))
    reply = client.exchange(parse(name, "SELECT $1::int WHERE $2 <> ''"), requests, SYNC,
                            count=1 + count * bool(separator))
    assert reply.column == [str(n) for n in range(count)]


def test_very_many_small_requests_in_flight(endpoint):
    client = endpoint.connect()
    count = 10_000
    with ThreadPoolExecutor() as threads:
        threads.submit(client.send, *(statement("SELECT $1::int", n) + SYNC for n in range(count)))
        assert client.read_until(count=count).column == [str(n) for n in range(count)]


def test_request_past_max_packet_size_is_refused(start_pooler):
    pooler = start_pooler(max_packet_size=100_000)
    client = pooler.connect()
    assert client.value(f"SELECT length('{'x' * 90_000}')") == "90000"
    client.send(query("x" * 110_000)[:100])
    assert client.fatal().sqlstate == "08P01"
    assert pooler.serves()


def test_reply_past_max_packet_size_ends_the_connection(start_pooler):
    pooler = start_pooler(max_packet_size=100_000)
    client = pooler.connect()
    client.send(query("SELECT repeat('x', 110000)"))
    assert client.fatal().sqlstate.startswith("08")
    assert pooler.serves()
