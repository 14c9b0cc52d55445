"""lastval() and currval() give the client's own value, or none."""

import pytest

from harness.waiting import in_parallel
from harness.wire import ask

INSERT = "INSERT INTO sale (n) VALUES (1) RETURNING id"
READERS = ["SELECT lastval()", "SELECT currval('sale_id_seq')"]


@pytest.fixture(autouse=True)
def sale(db):
    db.query("CREATE TABLE sale (id serial, n int)")


@pytest.mark.parametrize("writer", [
    INSERT, "SELECT nextval('sale_id_seq')", "SELECT setval('sale_id_seq', 5)",
    "INSERT INTO badge DEFAULT VALUES", "INSERT INTO front (n) VALUES (1)", f"BEGIN; {INSERT}; ROLLBACK",
])
def test_other_client_gets_no_value(endpoint, db, writer):
    db.query("CREATE TABLE badge (id int GENERATED ALWAYS AS IDENTITY); CREATE VIEW front AS TABLE sale",
             "CREATE FUNCTION peek() RETURNS int8 LANGUAGE sql AS 'SELECT lastval()'")
    a, b = endpoint.clients(2)
    for reader in [*READERS, "SELECT peek()"] * 3:
        a.query(writer)
        assert b.works()
        assert b.sqlstate(reader) == "55000"


@pytest.mark.parametrize("reader", READERS)
def test_value_asked_for_in_the_same_write_or_transaction(start_endpoint, reader, extended):
    def work(client):
        for _ in range(10):
            own, read = client.exchange(ask(INSERT, extended), ask(reader, extended), count=2).check().column
            assert read == own
            assert client.query("BEGIN", INSERT).value == client.value(reader)
            client.query("COMMIT")

    in_parallel(work, start_endpoint(default_pool_size=2).clients(4))


def test_last_insert_id_as_pdo_asks_for_it_under_load(start_endpoint):
    def work(client):
        answered = 0
        for _ in range(15):
            client.prepare("pdo_stmt_1", INSERT)
            own = client.run("pdo_stmt_1").value
            reply = client.attempt("SELECT LASTVAL()")
            assert reply.column == [own] or reply.sqlstates == ["55000"]
            answered += len(reply.rows)
            client.query("DEALLOCATE pdo_stmt_1")
        return answered

    # A client that the machine holds up for long enough loses its value, so this cannot ask for all.
    assert sum(in_parallel(work, start_endpoint(default_pool_size=2).clients(6))) > 45


def test_late_question_gets_the_own_value_or_an_error(pooler):
    a, b = pooler.clients(2)
    for reader in READERS:
        own = a.value(INSERT)
        b.query(INSERT)
        reply = a.attempt(reader)
        assert reply.column == [own] or reply.sqlstates == ["55000"]
    assert b.value(INSERT) == "5"  # so the sequence was never wound back


def test_late_question_is_answered_while_the_pool_has_other_connections(start_pooler, db):
    db.query("CREATE TABLE ticket (id serial); GRANT ALL ON ticket, ticket_id_seq TO PUBLIC")
    pooler = start_pooler(default_pool_size=2, workers=1)
    buyer, other = pooler.clients(2)
    other.begin()
    buyer.query("INSERT INTO ticket DEFAULT VALUES")
    other.query("COMMIT")
    pooler.await_pool(sv_idle=2)
    assert other.works()
    assert buyer.query("SELECT lastval()").value == "1"


def test_insert_after_another_clients_is_committed(endpoint, db, extended):
    db.query("CREATE TABLE numbered (id serial)")
    for count, client in enumerate(endpoint.clients(2) * 3, 1):
        assert client.exchange(ask("INSERT INTO numbered DEFAULT VALUES", extended)).statuses == "I"
        assert db.value("SELECT count(*) FROM numbered") == str(count)
