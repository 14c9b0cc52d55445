"""The schema that dialogues run on, and the SQL of each feature.

In a template, <a|b|c> is a random choice, <n> a small random number and <me> the client's number.
"""

import re

from harness.endpoint import GROUP, USER

SHARED_SCHEMA = f"""
    CREATE SCHEMA north;
    CREATE SCHEMA south;
    CREATE TABLE north.ledger AS SELECT 'north' AS tag;
    CREATE TABLE south.ledger AS SELECT 'south' AS tag;
    GRANT USAGE ON SCHEMA north, south TO PUBLIC;
    GRANT SELECT ON north.ledger TO PUBLIC;
    CREATE FUNCTION chatty(n int) RETURNS int LANGUAGE plpgsql
        AS $$ BEGIN RAISE NOTICE 'row %', n; RETURN n; END $$;
    CREATE FUNCTION enter_shop(n int) RETURNS text LANGUAGE sql
        AS $$ SELECT set_config('shop.tenant', n::text, false) $$;
    CREATE FUNCTION widen(n int) RETURNS void LANGUAGE plpgsql
        AS $$ BEGIN EXECUTE format('SET work_mem = %s', 1024 * (n + 1)); END $$;
    CREATE FUNCTION briefly() RETURNS text SET work_mem = '33MB' LANGUAGE sql
        AS $$ SELECT current_setting('work_mem') $$;
    CREATE FUNCTION audit() RETURNS void LANGUAGE plpgsql AS $$ BEGIN SET ROLE {GROUP}; END $$;
    CREATE FUNCTION take(key int) RETURNS bool LANGUAGE sql AS $$ SELECT pg_try_advisory_lock(key) $$;
    CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM set_config('shop.tier', 'stamped ' || NEW.n, false); RETURN NEW; END $$;
    CREATE VIEW doorway AS SELECT enter_shop(77);
"""
CLIENT_SCHEMA = """
    CREATE TABLE cart<me> (id int PRIMARY KEY, note text);
    CREATE TABLE pile<me> (n int, note text);
    CREATE TABLE seat<me> (n int UNIQUE DEFERRABLE INITIALLY DEFERRED);
    CREATE TABLE sale<me> (id serial);
    CREATE TABLE visit<me> (n int);
    CREATE TRIGGER stamp BEFORE INSERT ON visit<me> FOR EACH ROW EXECUTE FUNCTION stamp();
    CREATE PROCEDURE chunk<me>(n int) LANGUAGE plpgsql
        AS $$ BEGIN INSERT INTO public.pile<me> VALUES (n); COMMIT; END $$;
    GRANT ALL ON cart<me>, seat<me>, sale<me>, sale<me>_id_seq, visit<me> TO PUBLIC;
"""

SETTING = "<work_mem|search_path|TimeZone|DateStyle|application_name|shop.tenant|shop.tier|client_encoding>"
ASSIGNMENT = [
    "work_mem = '1<n>MB'", "work_mem TO DEFAULT", "work_mem = 'much'",
    "search_path = <north|south|south, north|''|DEFAULT>", "SCHEMA '<north|south>'",
    "TIME ZONE <'Asia/Tokyo'|'utc'|-<n>|DEFAULT|LOCAL>", "DateStyle = <German|SQL|'ISO, DMY'|DEFAULT>",
    "application_name = '<Till|till|it''s <n>|>'", "IntervalStyle = <iso_8601|postgres>",
    "NAMES '<LATIN1|UTF8>'", "standard_conforming_strings = <on|off>", "extra_float_digits = <0|3>",
    "client_min_messages = <notice|warning|error>", "statement_timeout = '1<n>min'",
    "shop.<tenant|tier> = <<n>|'a;b'|DEFAULT>",
]
LOCK_KEY = "<me>0<1|2>"
STATEMENT_NAME = "<s1|s2|s3>"

# A custom setting reads as '' where it would be NULL once another client has used it on the backend.
PROBE = ("SELECT current_user, current_setting('work_mem'), current_setting('search_path'), "
         "coalesce(current_setting('shop.tenant', true), ''), "
         "coalesce(current_setting('shop.tier', true), '')")

STATEMENTS = {
    "protocol": [
        "SELECT <n>, 'text', NULL", "SELECT generate_series(1, <n>)", "SELECT repeat('wide', <n>000)",
        "SELECT public.chatty(n) FROM generate_series(1, <n>) n", "SELECT ';' /* ; */, $$'$$ AS \"a;b\"",
        "SELECT * FROM public.cart<me> ORDER BY id", "SELECT count(*), sum(n) FROM public.pile<me>",
        "INSERT INTO public.cart<me> VALUES (<n>, 'new')", "INSERT INTO public.seat<me> VALUES (<n><n>)",
        "UPDATE public.cart<me> SET note = 'seen' WHERE id = <n> RETURNING *",
        "DELETE FROM public.cart<me> WHERE id = <n>", "INSERT INTO public.pile<me> VALUES (<n>)",
        "SELECT 6 / (<n> - n) FROM generate_series(1, 4) n", "<SELEC 1|SELECT * FROM absent|SELECT 1/0|>",
        "COPY (SELECT 6 / (<n> - n) FROM generate_series(1, 4) n) TO STDOUT",
        "<VACUUM public.seat<me>|CALL public.chunk<me>(<n>)|SHOW transaction_isolation>",
    ],
    "settings": [
        *(f"SET <|||SESSION|LOCAL> {assignment}" for assignment in ASSIGNMENT),
        f"RESET {SETTING}", "RESET ALL", "DISCARD <ALL|ALL|PLANS>",
        "SET SESSION CHARACTERISTICS AS TRANSACTION <READ ONLY|READ WRITE|READ WRITE>",
        "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL <REPEATABLE READ|READ COMMITTED>",
        "SELECT set_config('<shop.tenant|application_name|search_path>', '<north|south>', <true|false>)",
        *[PROBE] * 4, "SELECT tag FROM ledger", "SHOW <statement_timeout|default_transaction_read_only>",
        "SELECT to_timestamp(86400), make_interval(1), pi(), chr(233)", r"SELECT 'a\tb'",
    ],
    "roles": [
        f"SET <|LOCAL> ROLE <{GROUP}|{GROUP}|NONE|absent>", "RESET <ROLE|SESSION AUTHORIZATION|ALL>",
        f"SET SESSION AUTHORIZATION <{USER}|DEFAULT>", f"SELECT set_config('role', '{GROUP}', <true|false>)",
        "DISCARD ALL", *["SELECT session_user, current_user"] * 3, "TABLE <north|south>.ledger",
    ],
    "routines": [
        "SELECT public.enter_shop(<n>)", "SELECT public.widen(<n>)", "SELECT public.briefly()",
        "SELECT public.audit()", "RESET ROLE", "TABLE public.doorway",
        "INSERT INTO public.visit<me> VALUES (<n>)",
        "DO $$ BEGIN SET <|LOCAL> work_mem = '2<n>MB'; END $$",
        "DO $$ BEGIN PERFORM set_config('shop.tier', '<n>', false); PERFORM 1 / <0|1|1>; END $$",
        "DO $$ BEGIN SET search_path = south; RAISE 'no'; "
        "EXCEPTION WHEN OTHERS THEN RAISE NOTICE 'undone'; END $$",
        "DO $$ BEGIN SET TimeZone = 'Etc/GMT+<n>'; END $$", *[PROBE] * 5,
    ],
    "prepared": [
        *[f"PREPARE {STATEMENT_NAME} AS SELECT <1|2|<me>0>"] * 2, *[f"EXECUTE {STATEMENT_NAME}"] * 3,
        f"PREPARE {STATEMENT_NAME}(int) AS INSERT INTO public.pile<me> VALUES ($1) RETURNING n",
        f"EXECUTE {STATEMENT_NAME}(<n>)", "DEALLOCATE <|PREPARE> <s1|s2|s3|s1|s2|s3|ALL>",
    ],
    "locks": [
        f"SELECT <pg_advisory_lock|pg_try_advisory_lock|public.take|pg_advisory_xact_lock>({LOCK_KEY})",
        f"SELECT pg_advisory_unlock({LOCK_KEY})", "SELECT pg_advisory_unlock_all()",
        "SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid() ORDER BY 1",
    ],
    "temporary": [
        "CREATE TEMP TABLE scratch <|ON COMMIT DROP|ON COMMIT DELETE ROWS> AS SELECT <me> AS n",
        "INSERT INTO scratch VALUES (<n>)", "SELECT n FROM scratch ORDER BY n",
        "SELECT to_regclass('scratch')", "<DROP TABLE IF EXISTS scratch|DISCARD TEMP>",
    ],
    "cursors": [
        "DECLARE <walk|stroll> CURSOR <WITH HOLD|WITH HOLD|> FOR SELECT generate_series(<me>0, <me>9)",
        *["<FETCH|FETCH|MOVE> 2 FROM <walk|stroll>"] * 2, "CLOSE <walk|stroll|ALL>",
        "SELECT name FROM pg_cursors WHERE is_holdable ORDER BY 1",
    ],
    # NOTIFY and lastval() are not free to appear anywhere: the generator has episodes for them.
    "listen": ["LISTEN <bell|horn><me>", "LISTEN bell<me>", "UNLISTEN <bell<me>|horn<me>|*>"],
    "sequences": ["INSERT INTO public.sale<me> DEFAULT VALUES RETURNING id"],
}
FEATURES = [*STATEMENTS]

# Each takes one small number. None fails while it is planned: whether that happens at Bind or Execute
# depends on how often the server has seen the statement, which other clients add to.
WITH_PARAMETER = {
    "protocol": [
        "SELECT $1::int + <1|2>", "SELECT generate_series(1, $1::int)",
        "SELECT 6 / ($1 - n) FROM generate_series(1, 4) n", "SELECT note FROM public.cart<me> WHERE id = $1",
        "INSERT INTO public.cart<me> VALUES ($1, 'bound')",
    ],
    "settings": [
        "SELECT set_config('shop.<tenant|tier>', $1, <true|false>)", "SELECT tag, $1::int FROM ledger",
    ],
    "routines": ["SELECT public.<enter_shop|widen>($1)"],
}

# For the feature "reads". They are few, so that each is soon known to be short, but for the last, whose reply
# is sometimes too large for a rider.
SHORT_READS = [
    "SELECT <me>, <n>", "SELECT tag, <me> FROM <|north.|south.>ledger", "SELECT public.chatty(<me>)",
    "SELECT count(*) FROM public.pile<me>", "SELECT 6 / (<n> - n) FROM generate_series(1, 2) n",
    "SELECT current_user, to_timestamp(<me>), chr(233)", PROBE,
    "SELECT current_setting('<work_mem|TimeZone|application_name|transaction_read_only>')",
    "SELECT repeat('long', <1|2|3|4|5|6|7|8|9|9000>) AS varied",
]

# For the feature "cache".
TABLE_READS = [
    "SELECT * FROM public.cart<me> ORDER BY id", "SELECT count(*), sum(n) FROM public.pile<me>",
    "SELECT tag, (SELECT count(*) FROM public.pile<me>) FROM <|north.|south.>ledger", PROBE,
    "SELECT 6 / (count(*) % 2) FROM public.pile<me>", "SELECT current_user, to_timestamp(1), chr(233)",
]
TABLE_WRITES = [
    "INSERT INTO public.cart<me> VALUES (<n>, 'new')", "DELETE FROM public.cart<me> WHERE id = <n>",
    *["INSERT INTO public.pile<me> VALUES (<n>)"] * 2, "CALL public.chunk<me>(<n>)",
    "TRUNCATE public.pile<me>",
]

STARTUP = {
    "settings": [
        {"application_name": "start <me>"}, {"TimeZone": "America/Lima"}, {"datestyle": "<sql|dmy>"},
        {"search_path": "<north|south>"}, {"options": "-c work_mem=7MB --shop.tenant=<me>"},
    ],
    "roles": [{"role": GROUP}],
}


def expand(template, rng, me):
    def replace(match):
        if match[1] == "me":
            return str(me)
        return str(rng.randint(1, 6)) if match[1] == "n" else rng.choice(match[1].split("|"))

    while "<" in template:
        template = re.sub(r"<([^<>]*)>", replace, template)
    return template


def schema(clients):
    return SHARED_SCHEMA + "".join(expand(CLIENT_SCHEMA, None, me) for me in clients)
