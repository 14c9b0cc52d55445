"""A write through the pooler invalidates what it may affect before it is acknowledged, and little else."""

import itertools

import pytest

from harness import wire
from harness.cache import HINT, figure, warm
from harness.endpoint import OTHER_USERS, SUPERUSER
from harness.waiting import repeating, wait_for_value, wait_until
from harness.wire import SYNC

READ = HINT + "SELECT sum(n) FROM memo"
BYSTANDER = HINT + "SELECT n FROM bystander"
BUMP = "UPDATE memo SET n = n + 1"

SCHEMA = """
    CREATE TABLE memo (n int); INSERT INTO memo VALUES (1); GRANT ALL ON memo TO PUBLIC;
    CREATE TABLE bystander AS SELECT 0 AS n;
    CREATE VIEW lens AS SELECT n FROM memo; CREATE VIEW outer_lens AS SELECT * FROM lens;
    CREATE MATERIALIZED VIEW snapshot AS SELECT sum(n) AS n FROM memo;
    CREATE FUNCTION total() RETURNS bigint STABLE LANGUAGE sql AS 'SELECT sum(n) FROM memo';
    CREATE FUNCTION bump() RETURNS void LANGUAGE plpgsql AS 'BEGIN UPDATE memo SET n = n + 1; END';
    CREATE FUNCTION atomic_bump() RETURNS void LANGUAGE sql BEGIN ATOMIC UPDATE memo SET n = n + 1; END;
    CREATE FUNCTION dynamic_bump() RETURNS void LANGUAGE plpgsql
        AS $$BEGIN EXECUTE 'UPDATE me' || 'mo SET n = n + 1'; END$$;
    CREATE PROCEDURE bump_and_fail() LANGUAGE plpgsql AS $$BEGIN PERFORM bump(); COMMIT; RAISE 'no'; END$$;
    CREATE FUNCTION bumping() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM bump(); RETURN NEW; END';
    CREATE TABLE triggered (n int); CREATE TRIGGER t AFTER INSERT ON triggered EXECUTE FUNCTION bumping();
    CREATE TABLE deferred (n int);
    CREATE CONSTRAINT TRIGGER t AFTER INSERT ON deferred INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION bumping();
    CREATE TABLE ruled (n int); CREATE RULE r AS ON INSERT TO ruled DO ALSO UPDATE memo SET n = n + 1;
    CREATE TABLE parted (n int) PARTITION BY RANGE (n);
    CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF parted FOR VALUES FROM (10) TO (99);
    CREATE TABLE elder (n int); CREATE TABLE heir () INHERITS (elder);
    CREATE TABLE owner (id int PRIMARY KEY); INSERT INTO owner SELECT generate_series(1, 9);
    CREATE TABLE owned (n int PRIMARY KEY REFERENCES owner ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE nulled (n int REFERENCES owned ON DELETE SET NULL ON UPDATE CASCADE);
    INSERT INTO owned TABLE owner; INSERT INTO nulled TABLE owner;
    CREATE TABLE guarded AS SELECT generate_series(1, 99) AS n;
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE POLICY p ON guarded USING (n <= (SELECT sum(m.n) FROM memo m));
""" + "".join(f"CREATE TABLE t{i} AS SELECT 1 AS n;" for i in range(70)) + "".join(
    f"CREATE SCHEMA s{i} CREATE TABLE namesake (n int);" for i in range(40))

MANY = "(" + " UNION ALL ".join(f"TABLE t{i}" for i in range(70)) + ") many"

# What is read, and a write that changes it.
PRECISE = [
    ("memo", BUMP),
    ("public.\"memo\"", "insert into MEMO values (1)"),
    ("outer_lens", BUMP),
    ("memo", "UPDATE outer_lens SET n = n + 1"),
    ("total() n", BUMP),
    ("guarded", BUMP),
    ("snapshot", "REFRESH MATERIALIZED VIEW snapshot"),
    ("memo", "SELECT bump()"),
    ("memo", "SELECT atomic_bump()"),
    ("memo", "DO 'BEGIN PERFORM bump(); END'"),
    ("memo", "CALL bump_and_fail()"),
    ("memo", "INSERT INTO triggered VALUES (1)"),
    ("memo", "INSERT INTO deferred VALUES (1)"),
    ("memo", "INSERT INTO ruled VALUES (1)"),
    ("memo", f"WITH w AS ({BUMP} RETURNING n) SELECT * FROM w"),
    ("memo", f"EXPLAIN ANALYZE {BUMP}"),
    ("memo", f"COPY ({BUMP} RETURNING n) TO STDOUT"),
    ("memo", "MERGE INTO memo USING (SELECT) s ON true WHEN MATCHED THEN UPDATE SET n = n + 1"),
    ("memo", "EXECUTE p"),
    ("memo", f"BEGIN; {BUMP}; COMMIT"),
    ("parted", "INSERT INTO low VALUES (1)"),
    ("high", "UPDATE parted SET n = 11"),
    ("elder", "INSERT INTO heir VALUES (1)"),
    ("heir", "DELETE FROM elder"),
    ("owned", "DELETE FROM owner WHERE id = 1"),
    ("nulled", "DELETE FROM owner WHERE id = 2"),
    ("nulled", "UPDATE owner SET id = 30 WHERE id = 3"),
    ("nulled", "TRUNCATE owner CASCADE"),
    ("s7.namesake", "INSERT INTO s7.namesake VALUES (1)"),
    (MANY, "UPDATE t69 SET n = 2"),
]
SWEEPING = [
    ("memo", "SELECT dynamic_bump()"),
    ("memo", f"PREPARE q AS {BUMP}; EXECUTE q"),
    ("lens", "CREATE OR REPLACE VIEW lens AS SELECT n + 1 AS n FROM memo"),
    ("total() n",
     "CREATE OR REPLACE FUNCTION total() RETURNS bigint LANGUAGE sql AS 'SELECT sum(n) FROM t1'"),
    ("total() n", "UPDATE t1 SET n = 5"),
    ("guarded", "ALTER POLICY p ON guarded USING (n = 1)"),
    ("t69", "".join(f"UPDATE t{i} SET n = n + 1;" for i in range(70))),
    ("t68", "WITH " + ", ".join(f"w{i} AS (DELETE FROM t{i})" for i in range(70)) + " SELECT"),
]


@pytest.fixture
def tables(db):
    db.query(SCHEMA)


@pytest.fixture
def one(db, memo):
    db.query("INSERT INTO memo VALUES (1)")


@pytest.mark.parametrize("cases", [PRECISE, SWEEPING], ids=["precise", "sweeping"])
def test_what_a_write_reaches(tables, db, pooler, cases):
    reader, writer = pooler.connect(), pooler.connect()
    writer.query(f"PREPARE p AS {BUMP}")
    warm(pooler, reader, BYSTANDER)
    db.query("UPDATE bystander SET n = 1")
    for source, write in cases:
        if write.startswith("MERGE") and int(db.value("SHOW server_version_num")) < 150000:
            continue
        sql = f"SELECT sum(n) FROM {source}"
        before = warm(pooler, reader, HINT + sql).value
        writer.attempt(write)
        assert before != reader.value(HINT + sql) == db.value(sql), write
    assert warm(pooler, reader, BYSTANDER).value == ("0" if cases is PRECISE else "1")


def test_every_way_to_send_a_write(one, db, pooler):
    reader, writer = pooler.connect(), pooler.connect()
    db.query(f"CREATE FUNCTION bump() RETURNS void LANGUAGE sql AS '{BUMP}'")
    writer.prepare("bump", BUMP)
    for request in [
        wire.ask(BUMP, extended=True),
        wire.bind("bump") + wire.execute() + SYNC,
        wire.query("COPY memo FROM STDIN") + wire.copy_data(b"5\n") + wire.message("c"),
        wire.function_call(int(db.value("SELECT 'bump'::regproc::oid"))),
    ]:
        before = warm(pooler, reader, READ).value
        writer.exchange(request).check()
        assert before != reader.value(READ) == db.value(READ), request


def test_an_open_transaction_counts_from_its_commit(one, start_pooler):
    pooler = start_pooler(default_pool_size=2)
    reader, writer = pooler.connect(), pooler.connect()
    warm(pooler, reader, READ)
    writer.query("BEGIN", BUMP)
    assert warm(pooler, reader, READ).value == "1"
    writer.query("COMMIT AND CHAIN")
    assert [reader.value(READ), reader.value(READ)] == ["2", "2"]
    writer.query(BUMP, "END")
    assert reader.value(READ) == warm(pooler, reader, READ).value == "3"


def test_a_transaction_from_before_the_first_hint(one, start_pooler):
    pooler = start_pooler(default_pool_size=2)
    reader, writer = pooler.connect(), pooler.connect()
    writer.query("BEGIN", BUMP)
    assert warm(pooler, reader, READ).value == "1"
    writer.query("COMMIT")
    assert reader.value(READ) == "2"


def test_a_commit_that_is_not_yet_acknowledged(one, db, gate, start_pooler):
    pooler = start_pooler(default_pool_size=2)
    reader, writer = pooler.connect(), pooler.connect()
    warm(pooler, reader, READ)
    writer.send(wire.query(f"BEGIN; {BUMP}; COMMIT; {gate.sql}"))
    gate.await_arrivals()
    assert [reader.value(READ), reader.value(READ)] == ["2", "2"]


def test_a_commit_whose_connection_is_lost(one, db, gate, relay, start_pooler):
    pooler = start_pooler(default_pool_size=2, entry=relay.entry)
    reader, writer = pooler.connect(), pooler.connect()
    warm(pooler, reader, READ)
    sql = f"{BUMP} WHERE EXISTS ({gate.sql})"
    writer.send(wire.query(sql))
    gate.await_arrivals()
    next(link for link in relay.links if any(sql.encode() in item.body for item in link.sent)).cut()
    writer.fatal()
    probes = relay.count_sent("pg_stat_get_activity")
    wait_until(lambda: reader.value(READ) == "1" and relay.count_sent("pg_stat_get_activity") >= probes + 2)
    assert reader.value(READ) == "1"
    gate.open()
    wait_for_value(lambda: db.value(READ), "2")
    assert reader.value(READ) == warm(pooler, reader, READ).value == "2"


def test_a_write_that_waited_for_ddl(tables, db, start_pooler):
    pooler = start_pooler(default_pool_size=3)
    reader, writer, migrator = (pooler.connect() for _ in range(3))
    warm(pooler, reader, READ)
    migrator.query("BEGIN", "CREATE TRIGGER t AFTER INSERT ON t1 EXECUTE FUNCTION bumping()")
    writer.query("BEGIN")
    writer.send(wire.query("INSERT INTO t1 VALUES (1)"))
    db.await_backends(1, "wait_event_type = 'Lock'")
    migrator.query("COMMIT")
    writer.read_until().check()
    assert warm(pooler, reader, READ).value == "1"
    writer.query("COMMIT")
    assert reader.value(READ) == "2"


def test_ddl_behind_the_poolers_back_is_noticed(tables, db, pooler):
    reader = pooler.connect()
    warm(pooler, reader, HINT + "SELECT n FROM lens")
    db.query("CREATE OR REPLACE VIEW lens AS SELECT 9 AS n")
    wait_for_value(lambda: reader.value(HINT + "SELECT n FROM lens"), "9")


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_writes_through_another_entry(tables, start_pooler, mode):
    pooler = start_pooler(databases={"alias": {"pool_mode": mode}})
    reader, writer = pooler.connect(), pooler.connect(database="alias")
    writes = [BUMP, BUMP, "CREATE TRIGGER t AFTER INSERT ON t1 EXECUTE FUNCTION bumping(); " + BUMP,
              "INSERT INTO t1 VALUES (1)"]
    for expected, write in enumerate(writes, 2):
        warm(pooler, reader, READ)
        writer.query(write)
        assert reader.value(READ) == str(expected)


def test_privileges_and_prepared_transactions(start_postgres, start_pooler):
    server, guest = start_postgres(max_prepared_transactions=1), OTHER_USERS[0]
    db, elsewhere = server.create_database(), server.create_database()
    pooler = start_pooler(database=db, databases={
        "elsewhere": {"dbname": elsewhere.dbname},
        "session": {"dbname": elsewhere.dbname, "pool_mode": "session"}})
    reader, root = pooler.connect(guest), pooler.connect(SUPERUSER)
    root.query("CREATE TABLE memo AS SELECT 1 AS n", "CREATE ROLE readers", "GRANT SELECT ON memo TO readers")
    far, session = (pooler.connect(SUPERUSER, database=name) for name in ["elsewhere", "session"])
    leave = f"REVOKE readers FROM {guest}"
    for client, sql in [(far, leave), (session, leave), (far, f"DO $$BEGIN EXECUTE '{leave}'; END$$"),
                        (root, "REVOKE SELECT ON memo FROM readers")]:
        root.query(f"GRANT readers TO {guest}")
        warm(pooler, reader, READ)
        client.query(sql)
        assert reader.sqlstate(READ) == "42501", sql

    root.query("BEGIN", BUMP, "PREPARE TRANSACTION 'later'")
    assert warm(pooler, root, READ).value == "1"
    root.query("COMMIT PREPARED 'later'")
    assert root.value(READ) == "2"


def test_another_server_has_other_rows(one, db, pooler):
    reader = pooler.connect()
    for expected, upheaval in enumerate([pooler.reconnect, lambda: db.terminate(reader.backend_pid())], 2):
        warm(pooler, reader, READ)
        db.query(BUMP)
        upheaval()
        wait_for_value(lambda: reader.value(READ), str(expected))


def test_no_stale_row_under_concurrent_writers(db, start_pooler):
    """A read shows at least what had been acknowledged, or read by anyone in any way, before it was sent."""
    db.query("CREATE TABLE a AS SELECT 0 AS n; CREATE TABLE b AS SELECT 0 AS n;"
             "CREATE VIEW via_a AS TABLE a; CREATE VIEW via_b AS TABLE b")
    pooler = start_pooler(default_pool_size=3)
    known, reads = {"a": [0], "b": [0]}, itertools.count()

    def writer(table, before, after):
        client, last = pooler.connect(), [0]

        def write():
            if (turn := next(reads)) - last[0] > 60:
                last[0] = turn
                for sql in before:
                    client.query(sql)
                value = int(client.value(f"UPDATE {table} SET n = n + 1 RETURNING n"))
                for sql in after:
                    client.query(sql)
                known[table].append(value)
            client.query("SELECT 1")
        return write

    def reader(number):
        client, table = pooler.connect(), "ab"[number % 2]
        hint = ["", HINT, HINT, "/* pgcarpool: cache ttl=2ms swr=1h */"][number // 2 % 4]

        def read():
            next(reads)
            least = max(known[table][-20:])
            value = int(client.exchange(wire.ask(f"{hint} SELECT n FROM via_{table}", number > 7)).value)
            assert value >= least
            if value > least:
                known[table].append(value)
        return read

    with repeating(writer("a", [], []), writer("b", ["BEGIN"], ["COMMIT"]), *map(reader, range(16))):
        wait_until(lambda: min(known["a"][-1], known["b"][-1]) >= 40 and figure(pooler, "hits") >= 500)
