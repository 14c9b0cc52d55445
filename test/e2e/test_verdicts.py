"""Verdicts that depend on a real database's catalog, and the probe that notices when they change."""

import subprocess

import pytest

from harness.endpoint import OTHER_USERS, SUPERUSER

READER = OTHER_USERS[1]
# Falsely immutable, so that it is allowed everywhere. The notice shows that it ran.
MARK = """CREATE FUNCTION mark(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
          AS $$ BEGIN PERFORM set_config('mark.ran', 'yes', false); RAISE NOTICE 'ran'; RETURN n; END $$"""
BASICS = [
    MARK,
    "CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM mark(1); RETURN NEW; END'",
    "CREATE TABLE t (n int PRIMARY KEY, m int)",
    "INSERT INTO t VALUES (1, 1), (2, 2)",
    f"GRANT ALL ON t TO {OTHER_USERS[0]}",
]
PARTITIONS = [
    "CREATE TABLE p (n int) PARTITION BY LIST (n)",
    "CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1)",
    "CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2)",
    "INSERT INTO p VALUES (1)",
]
DOMAIN = "CREATE DOMAIN d AS int CHECK (mark(VALUE) > 0)"
MOOD = ["CREATE TYPE mood AS ENUM ('calm')", "CREATE TABLE u AS SELECT 'calm'::mood AS feel"]
SAME = "CREATE FUNCTION same(text, int) RETURNS bool LANGUAGE sql AS 'SELECT mark($2) > 0'"
SECURED = "ALTER TABLE t ENABLE ROW LEVEL SECURITY"
AS_OTHER = f"SET LOCAL ROLE {OTHER_USERS[0]}; "
READ = "SELECT * FROM t"
INSERT = "INSERT INTO t VALUES (3)"
UPDATE = "UPDATE t SET m = 5"
DELETE = "DELETE FROM t"


def trigger(event, table="t", each="ROW"):
    return f"CREATE TRIGGER fire AFTER {event} ON {table} FOR EACH {each} EXECUTE FUNCTION fire()"


def child(action):
    return [f"CREATE TABLE c (n int DEFAULT 2 REFERENCES t {action})", "INSERT INTO c VALUES (1)"]


# name: (set-up, statements that run mark(), statements that must not be suspected of it)
ROUTES = {
    "call": ([], ["SELECT mark(1)", 'SELECT public."mark"(n) FROM t', "SELECT (1).mark"],
             ["SELECT n AS mark FROM t"]),
    "field": (["CREATE FUNCTION label(t) RETURNS int STABLE LANGUAGE sql AS 'SELECT mark($1.n)'"],
              ["SELECT x.label FROM t x"], [READ]),
    "shadowed built-in": (["CREATE FUNCTION lower(int) RETURNS int LANGUAGE sql AS 'SELECT mark($1)'"],
                          ["SELECT lower(n) FROM t"], ["SELECT upper('a')"]),
    "replaced body": (["CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1'",
                       "CREATE OR REPLACE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT mark(1)'"],
                      ["SELECT f()"], []),
    "argument default": (["CREATE FUNCTION f(a int = mark(1)) RETURNS int LANGUAGE sql AS 'SELECT a'"],
                         ["SELECT f()"], []),
    "procedure": (["CREATE PROCEDURE p() LANGUAGE sql AS 'SELECT mark(1)'"],
                  ["CALL p()", "DO 'BEGIN CALL p(); END'"], []),
    "aggregate": (["CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int, finalfunc = mark)"],
                  ["SELECT total(n) FROM t"], ["SELECT sum(n) FROM t"]),
    "views": (["CREATE VIEW inner_view AS SELECT 1 AS n", "CREATE VIEW v AS SELECT * FROM inner_view",
               "CREATE OR REPLACE VIEW inner_view AS SELECT mark(n) AS n FROM t", "ALTER VIEW v RENAME TO w"],
              ["TABLE w", "COPY (TABLE w) TO STDOUT"], [READ]),
    "set_config in a view": (["CREATE VIEW v AS SELECT set_config('mark.ran', 'yes', false)"],
                             ["TABLE v"], []),
    "materialized view": (["CREATE MATERIALIZED VIEW v AS SELECT mark(n) FROM t"],
                          ["REFRESH MATERIALIZED VIEW v"], ["TABLE v"]),
    "updatable view": (["CREATE VIEW v AS TABLE t", trigger("UPDATE")],
                       ["UPDATE v SET m = 3"], ["TABLE v", "DELETE FROM v"]),
    "select policy": ([SECURED, "CREATE POLICY p ON t USING (mark(n) > 0)"], [AS_OTHER + READ], []),
    "update policy": ([SECURED, "CREATE POLICY r ON t FOR SELECT USING (true)",
                       "CREATE POLICY p ON t FOR UPDATE USING (mark(n) > 0)"],
                      [AS_OTHER + UPDATE, AS_OTHER + READ + " FOR SHARE"], [READ, DELETE]),
    "insert policy": ([SECURED, "CREATE POLICY p ON t FOR INSERT WITH CHECK (mark(n) > 0)"],
                      [AS_OTHER + INSERT], [READ, UPDATE]),
    "update trigger": ([trigger("UPDATE")],
                       [UPDATE, "WITH w AS (UPDATE ONLY (public.t) x SET m = 1) SELECT 1",
                        "INSERT INTO t VALUES (1) ON CONFLICT (n) DO UPDATE SET m = 2"],
                       [READ, INSERT, DELETE, READ + " FOR UPDATE"]),
    "truncate trigger": ([*child(""), trigger("TRUNCATE", "c", "STATEMENT")],
                         ["TRUNCATE t CASCADE"], [DELETE]),
    "deferred trigger": (["CREATE CONSTRAINT TRIGGER fire AFTER INSERT ON t INITIALLY DEFERRED "
                          "FOR EACH ROW EXECUTE FUNCTION fire()", "CREATE TABLE log (n int, m int)"],
                         [INSERT + "; SET CONSTRAINTS ALL IMMEDIATE"], ["INSERT INTO log " + READ]),
    "trigger condition": (["CREATE TRIGGER s BEFORE UPDATE ON t FOR EACH ROW WHEN (mark(NEW.n) > 0) "
                           "EXECUTE FUNCTION suppress_redundant_updates_trigger()"], [UPDATE], [READ]),
    "write in a function": ([trigger("DELETE"), "CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS "
                             "'DECLARE a int; BEGIN DELETE INTO a FROM t WHERE n = 1 RETURNING n; END'",
                             "CREATE FUNCTION g() RETURNS void LANGUAGE sql AS 'UPDATE t SET m = 1'"],
                            ["SELECT f()"], ["SELECT g()"]),
    "partition": ([*PARTITIONS, trigger("INSERT", "p2")],
                  ["INSERT INTO p VALUES (2)", "UPDATE p SET n = 2"],
                  ["TABLE p", "INSERT INTO p1 VALUES (1)"]),
    "partition key": (["CREATE TABLE p (n int) PARTITION BY LIST (mark(n))",
                       "CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1)"],
                      ["INSERT INTO p VALUES (1)", "INSERT INTO p1 VALUES (1)"], ["TABLE p"]),
    "inheritance": (["CREATE TABLE c (n int NOT NULL, m int)", "INSERT INTO c VALUES (7)",
                     trigger("DELETE", "c"), "ALTER TABLE c INHERIT t"], [DELETE], [READ]),
    "cascade": ([*child("ON DELETE CASCADE"), trigger("DELETE", "c")], [DELETE], [READ, UPDATE]),
    "set null": ([*child("ON DELETE SET NULL"), trigger("UPDATE", "c")], [DELETE], [UPDATE]),
    "set default": ([*child("ON UPDATE SET DEFAULT"), "ALTER TABLE c ALTER n SET DEFAULT mark(2)"],
                    ["UPDATE t SET n = 9 WHERE n = 1"], [DELETE]),
    "rule": (["CREATE TABLE log (n int)", trigger("INSERT", "log"),
              "CREATE RULE r AS ON DELETE TO t DO ALSO INSERT INTO log VALUES (OLD.n)"],
             [DELETE], [READ, INSERT]),
    "default": (["ALTER TABLE t ALTER m SET DEFAULT mark(1)"],
                [INSERT, "UPDATE t SET m = DEFAULT"], [READ, UPDATE]),
    "generated column": (["ALTER TABLE t ADD g int GENERATED ALWAYS AS (mark(m)) STORED"],
                         [INSERT, UPDATE], [READ, DELETE]),
    "check": (["ALTER TABLE t ADD CHECK (mark(m) > 0)"], [INSERT, UPDATE], [READ, DELETE]),
    "index": (["CREATE INDEX ON t (mark(m))"], [INSERT, "ANALYZE", "REINDEX TABLE t"], [READ]),
    "domain": ([DOMAIN, "CREATE DOMAIN e AS d", "ALTER TABLE t ALTER m TYPE e",
                "CREATE FUNCTION f(d) RETURNS int LANGUAGE sql AS 'SELECT $1'"],
               ["SELECT 1::e", "SELECT d '1'", "SELECT f(1)", UPDATE, "SELECT '(1,1)'::public.t",
                """SELECT json_populate_record(x, '{"m": 1}') FROM t x""",
                "CREATE TEMP TABLE x AS SELECT 1::d"], [READ, DELETE]),
    "domain in an array": ([DOMAIN, "ALTER TABLE t ADD a d[]"], [READ + " WHERE a = '{1}'"], []),
    "domain default": (["CREATE DOMAIN d AS int DEFAULT mark(1)", "ALTER TABLE t ADD a d"],
                       [INSERT], [READ, UPDATE, "SELECT 1::d"]),
    "operator": ([SAME, "CREATE OPERATOR <=> (function = same, leftarg = text, rightarg = int)",
                  "CREATE VIEW v AS SELECT 'a' <=> n FROM t"],
                 ["SELECT 'a'<=>1", "TABLE v"], ["SELECT 1 <= 2"]),
    "operator behind a keyword": ([SAME,
                                   "CREATE OPERATOR = (function = same, leftarg = text, rightarg = int)"],
                                  ["SELECT 'a'::text IN (1)", "SELECT nullif('a'::text, 1)"], [READ]),
    "implicit cast": ([*MOOD, "CREATE FUNCTION level(mood) RETURNS int LANGUAGE sql AS 'SELECT mark(1)'",
                       "CREATE CAST (mood AS int) WITH FUNCTION level AS IMPLICIT"],
                      ["SELECT feel + 1 FROM u"], [READ]),
    "cast between built-ins": (["CREATE FUNCTION f(date) RETURNS int LANGUAGE sql AS 'SELECT mark(1)'",
                                "CREATE CAST (date AS int) WITH FUNCTION f AS IMPLICIT"],
                               ["SELECT chr(current_date)"], ["SHOW work_mem"]),
    "ordering": (["CREATE TYPE pair AS (n int)", "CREATE TABLE u AS SELECT ROW(n)::pair AS a FROM t",
                  "CREATE FUNCTION cmp(pair, pair) RETURNS int LANGUAGE sql AS 'SELECT mark($1.n) - $2.n'",
                  "CREATE FUNCTION less(pair, pair) RETURNS bool LANGUAGE sql AS 'SELECT $1.n < $2.n'",
                  "CREATE OPERATOR <<< (function = less, leftarg = pair, rightarg = pair)",
                  "CREATE OPERATOR === (function = less, leftarg = pair, rightarg = pair)",
                  "CREATE OPERATOR CLASS o DEFAULT FOR TYPE pair USING btree AS OPERATOR 1 <<<, "
                  "OPERATOR 3 ===, FUNCTION 1 cmp"], ["SELECT * FROM u ORDER BY a"], [READ]),
    "event trigger": (["CREATE FUNCTION e() RETURNS event_trigger LANGUAGE plpgsql AS "
                       "'BEGIN PERFORM mark(1); END'",
                       "CREATE EVENT TRIGGER e ON ddl_command_start EXECUTE FUNCTION e()"],
                      ["COMMENT ON TABLE t IS ''", "SELECT 1 INTO TEMP x"], [READ, INSERT]),
    "temporary table": (["CREATE TEMP TABLE x (n int)", "ALTER TABLE x ADD CHECK (public.mark(n) > 0)",
                         "ALTER TABLE x RENAME TO y"], ["INSERT INTO y VALUES (1)"], ["TABLE y"]),
}


class Judge:
    """Reads the catalog as a role with no privileges, while `admin` changes it."""

    def __init__(self, program, db):
        self.program, self.db = program, db
        self.admin = db.connect(SUPERUSER)
        self.prober = db.connect(READER, options="-c search_path=pg_catalog,pg_temp")
        self.probe_query = self.run("--probe")

    def run(self, *arguments):
        return subprocess.check_output([self.program, *arguments], text=True)

    def verdicts(self, statements):
        where = f"host={self.db.host} port={self.db.port} dbname={self.db.dbname} user={READER}"
        return dict(zip(statements, self.run(where, *statements).splitlines(), strict=True))

    def expect(self, expected):
        assert self.verdicts(expected) == expected

    def probe(self):
        return self.prober.value(self.probe_query)


@pytest.fixture
def judge(build_dir, db):
    made = Judge(build_dir / "test/unit/sql/print_verdicts", db)
    made.admin.query(*BASICS)
    return made


def runs_mark(client, statement):
    # A cached plan would hold the result of mark(1) instead of the call.
    client.query("DISCARD PLANS", "BEGIN", "SET mark.ran = no")
    ran = bool(client.query(statement).notices) or client.setting("mark.ran") == "yes"
    client.query("ROLLBACK")
    return ran


@pytest.mark.parametrize("route", ROUTES)
def test_hidden_effect_is_found(judge, route):
    steps, guilty, innocent = ROUTES[route]
    verdicts, probe = judge.verdicts(guilty + innocent), judge.probe()
    for step in steps:
        announced = "ddl" in judge.verdicts([step])[step].split()
        judge.admin.query(step)
        previous, previous_probe = verdicts, probe
        verdicts, probe = judge.verdicts(guilty + innocent), judge.probe()
        if verdicts != previous:
            assert probe != previous_probe, step
            assert announced, step
    for statement in guilty:
        assert runs_mark(judge.admin, statement), statement
        assert {"sets_custom", "[mark.ran]"} <= set(verdicts[statement].split()), statement
    for statement in innocent:
        assert "[mark.ran]" not in verdicts[statement], statement


def test_ordinary_application_is_plain_reads_and_writes(judge):
    judge.admin.query("""
        CREATE EXTENSION citext; CREATE EXTENSION hstore;
        CREATE EXTENSION pg_trgm; CREATE EXTENSION pgcrypto;
        CREATE TYPE status AS ENUM ('new', 'paid');
        CREATE DOMAIN price AS numeric(10, 2) CHECK (VALUE >= 0);
        CREATE TABLE users (id serial PRIMARY KEY, email citext UNIQUE, tags hstore,
            "update" text, share int);
        CREATE TABLE orders (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), tenant int, state status,
            total price, changed timestamptz DEFAULT now(),
            user_id int REFERENCES users ON UPDATE CASCADE ON DELETE CASCADE);
        CREATE TABLE events (id int GENERATED ALWAYS AS IDENTITY, note text) PARTITION BY HASH (id);
        CREATE INDEX ON users USING gin (lower(email) gin_trgm_ops);
        ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON orders USING (tenant = current_setting('app.tenant', true)::int);
        CREATE VIEW totals AS SELECT email, sum(total) FROM users u JOIN orders ON user_id = u.id GROUP BY 1;
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN NEW.changed = clock_timestamp(); RETURN NEW; END';
        CREATE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION touch();
        CREATE FUNCTION spent(who int) RETURNS numeric LANGUAGE plpgsql AS 'DECLARE s numeric;
            BEGIN SELECT sum(total) INTO s FROM orders WHERE user_id = who; RETURN coalesce(s, 0); END';
        CREATE FUNCTION pay(uuid) RETURNS void LANGUAGE sql AS
            $$UPDATE orders SET state = 'paid' WHERE id = $1$$
    """)
    judge.expect({
        """SELECT "users"."id", "users"."update", share FROM "users" WHERE "users"."email" = $1::citext
           AND tags -> 'a' IN ('x', 'y') AND email % 'bob' LIMIT 21 /*controller='users'*/""": "read",
        "SELECT o.*, rank() OVER (ORDER BY total), age(changed) FROM orders o WHERE state = ANY($1)": "read",
        "SELECT *, spent(1), crypt('a', gen_salt('bf')), current_schema(), version() FROM totals": "read",
        "SELECT * FROM information_schema.columns, pg_tables, pg_type t, pg_get_expr(NULL, 0)": "read",
        "SELECT * FROM never_seen, never_seen_either()": "read",
        "SELECT pay($1)": "writes",
        "INSERT INTO orders (user_id) SELECT id FROM users": "writes",
        "UPDATE users SET share = share + 1": "writes",
        "UPDATE events SET note = ''": "writes",
        "DELETE FROM users": "writes",
        "INSERT INTO users (email) VALUES ($1) RETURNING id": "writes advances",
        "COPY events FROM STDIN": "writes advances",
        "CREATE TEMP TABLE scratch AS SELECT * FROM users": "writes temp",
        "CREATE TEMP TABLE scratch (LIKE users INCLUDING ALL)": "writes advances temp ddl",
        "CREATE INDEX ON orders (tenant)": "writes temp",
        "VACUUM ANALYZE": "writes",
    })


def test_code_that_cannot_be_read_is_not_trusted(judge):
    judge.admin.query("""
        CREATE EXTENSION dblink; CREATE EXTENSION tablefunc; CREATE EXTENSION file_fdw;
        CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE far (n int) SERVER files OPTIONS (filename 'far.csv');
        CREATE FUNCTION grab(bigint) RETURNS void IMMUTABLE LANGUAGE internal AS 'pg_advisory_lock_int8';
        CREATE FUNCTION run(q text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE q; END';
        CREATE LANGUAGE other HANDLER plpgsql_call_handler;
        CREATE FUNCTION strange() RETURNS int IMMUTABLE LANGUAGE other AS 'set a.b'
    """)
    judge.expect({
        "SELECT dblink_connect('')": "writes opaque",
        "SELECT * FROM crosstab('') x (a int)": "anything",
        "TABLE far": "writes",
        "SELECT grab(1)": "writes locks",
        "SELECT run('SET app.tenant = 1')": "anything [app.tenant]",
        "SELECT strange()": "anything [a.b]",
        "SELECT pg_promote()": "anything",
    })


def test_built_ins_count_inside_stored_queries(judge):
    judge.admin.query("""
        CREATE VIEW locking AS SELECT * FROM (SELECT * FROM t) s FOR UPDATE;
        CREATE VIEW mode AS SELECT current_setting('transaction_read_only');
        CREATE VIEW brief AS SELECT set_config('a.b', (SELECT m::text AS "}" FROM t), true);
        CREATE VIEW sessions AS SELECT pid FROM pg_stat_activity;
        CREATE VIEW xid AS SELECT txid_current();
        CREATE VIEW odd AS SELECT 1 AS ":funcid", 2 AS "1574", random();
        CREATE RULE ring AS ON DELETE TO t DO ALSO NOTIFY bell
    """)
    judge.expect({
        "TABLE locking": "writes",
        "TABLE mode": "bound",
        "TABLE brief": "sets_local",
        "TABLE sessions": "bound",
        "TABLE xid": "writes",
        "TABLE odd": "read",
        "TABLE pg_settings": "bound",
        "SELECT inet_server_port()": "bound",
        "UPDATE pg_settings SET setting = 1": "writes sets_any sets_parsing bound",
        DELETE: "writes notifies",
    })


def test_newer_syntax_is_followed(judge):
    if int(judge.admin.setting("server_version_num")) < 150000:
        pytest.skip("MERGE and BEGIN ATOMIC are newer than this server")
    merge = "MERGE INTO t USING (SELECT 1) s ON true WHEN MATCHED THEN "
    judge.admin.query(trigger("DELETE"), f"""
        CREATE FUNCTION reads() RETURNS int RETURN (SELECT max(n) FROM t);
        CREATE FUNCTION updates() RETURNS void BEGIN ATOMIC {UPDATE}; END;
        CREATE FUNCTION merges() RETURNS void BEGIN ATOMIC {merge} DELETE; END""")
    judge.expect({
        "SELECT reads()": "read",
        "SELECT updates()": "writes",
        "SELECT merges()": "writes sets_custom [mark.ran]",
        merge + "DELETE": "writes sets_custom [mark.ran]",
        merge + "UPDATE SET m = 1": "writes",
    })


def test_probe_ignores_what_cannot_matter(judge):
    before = judge.probe()
    for step in ["CREATE TEMP TABLE x (n int PRIMARY KEY CHECK (n > 0), at timestamptz DEFAULT now(), "
                 "kind varchar(9) DEFAULT 'a', price numeric(10, 2) DEFAULT 0)",
                 "CREATE INDEX ON x (at)", "CREATE TEMP TABLE y AS TABLE t", "DROP TABLE x", "TRUNCATE t",
                 "CREATE INDEX ON t (m)", "VACUUM FULL t", "ANALYZE", "DISCARD TEMP"]:
        judge.admin.query(step)
        assert judge.probe() == before, step


def test_reading_the_catalog_waits_for_no_migration(judge):
    judge.admin.query("CREATE VIEW v AS SELECT mark(n) FROM t", "ALTER TABLE t ADD id serial CHECK (id > 0)")
    before = judge.probe()
    judge.admin.query("BEGIN", "LOCK t, v")
    assert judge.probe() == before
    judge.expect({"TABLE v": "sets_custom [mark.ran]", INSERT: "writes advances"})
