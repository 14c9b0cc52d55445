from concurrent.futures import ThreadPoolExecutor

import psycopg
from psycopg import errors

from checks import CHECK, CLIENTS, ROUNDS, URL, in_threads, raises, same

INSERT = "INSERT INTO items (owner, label) VALUES (%s, %s)"


def connect():
    return psycopg.connect(URL, autocommit=True)


def value(connection, sql, *args):
    return connection.execute(sql, args).fetchone()[0]


def labels(connection, me):
    return value(connection, "SELECT array_agg(label ORDER BY id) FROM items WHERE owner = %s", me)


def each_client(function):
    def run(me):
        with connect() as connection:
            function(connection, me)

    in_threads(run)


def check_preparing_under_own_settings():
    @each_client
    def _(connection, me):
        connection.execute(f"SET search_path = home{me}")
        connection.execute("SELECT set_config('app.me', %s, false)", [str(me)])
        connection.execute(f"SET TIME ZONE 'Etc/GMT+{me + 1}'")
        for n in range(ROUNDS):
            same(value(connection, f"SELECT %s + {me}", n), n + me)
            same(value(connection, "SELECT owner FROM whose"), me)
            same(value(connection, "SELECT current_setting('app.me')"), str(me))
            same(value(connection, "SELECT now()").utcoffset().total_seconds(), -3600 * (me + 1))


def check_eviction():
    @each_client
    def _(connection, me):
        for n in [*range(connection.prepared_max + 10), *range(10)]:
            same(connection.execute(f"SELECT {n} + %s", [me], prepare=True).fetchone(), (n + me,))


def check_transactions():
    @each_client
    def _(connection, me):
        connection.autocommit = False
        for n in range(ROUNDS):
            connection.execute(INSERT, [me, f"{me}/{n}"])
            with raises(errors.UniqueViolation), connection.transaction():
                connection.execute(INSERT, [me, f"{me}/{n}"])
            connection.commit()
        connection.execute(INSERT, [me, f"{me}/undone"])
        connection.rollback()  # also sends DEALLOCATE ALL
        connection.read_only = True
        same(labels(connection, me), [f"{me}/{n}" for n in range(ROUNDS)])
        with raises(errors.ReadOnlySqlTransaction):
            connection.execute(INSERT, [me, "refused"])


def check_pipeline():
    @each_client
    def _(connection, me):
        with connection.pipeline() as pipeline:
            connection.execute(f"SET search_path = home{me}, public")
            cursors = []
            for n in range(ROUNDS):
                connection.execute(INSERT, [me, f"{me}/{n}"])
                cursors.append(connection.execute("SELECT owner + %s FROM whose", [n]))
                if n % 3 == 2:
                    pipeline.sync()
            same([cursor.fetchone()[0] for cursor in cursors], [me + n for n in range(ROUNDS)])
        with raises(errors.UniqueViolation), connection.pipeline():
            connection.execute(INSERT, [me, f"{me}/undone"])
            connection.execute(INSERT, [me, f"{me}/0"])
        with connection.pipeline(), connection.transaction():
            connection.cursor().executemany(INSERT, [(me, f"{me}/{n}") for n in range(ROUNDS, 50)])
        same(labels(connection, me), [f"{me}/{n}" for n in range(50)])


def check_migration():
    connections = [connect() for _ in range(CLIENTS)]
    for connection in connections * ROUNDS:
        same(connection.execute("SELECT * FROM shapes").fetchall(), [(1,)])
    with connect() as migrator:
        migrator.execute("ALTER TABLE shapes ADD sides int DEFAULT 3")
    for connection in connections:
        connection.autocommit = False
        with raises(errors.FeatureNotSupported):
            connection.execute("SELECT * FROM shapes")
        connection.rollback()
        for _ in range(ROUNDS):
            same(connection.execute("SELECT * FROM shapes").fetchall(), [(1, 3)])
            connection.commit()


def check_copy_and_held_cursor():
    @each_client
    def _(connection, me):
        rows = [(me, f"{me}/{n}") for n in range(500)]
        connection.execute("CREATE TEMP TABLE staging (owner int, label text)")
        with connection.cursor().copy("COPY staging FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        with raises(errors.QueryCanceled), connection.cursor().copy("COPY staging FROM STDIN") as copy:
            copy.write_row((me, "undone"))
            raise InterruptedError
        with connection.cursor().copy("COPY staging TO STDOUT (FORMAT binary)") as copy:
            copy.set_types(["int4", "text"])
            same(list(copy.rows()), rows)
        with connection.cursor("pages", withhold=True) as cursor:
            same(list(cursor.execute("SELECT * FROM staging")), rows)
        connection.execute("DROP TABLE staging")


def check_listen():
    with connect() as listener:
        listener.execute("LISTEN news")
        each_client(lambda connection, me: connection.execute("SELECT pg_notify('news', %s)", [str(me)]))
        notifications = listener.notifies()
        same(sorted(int(next(notifications).payload) for _ in range(CLIENTS)), list(range(CLIENTS)))


def check_cancel():
    with connect() as sleeper, ThreadPoolExecutor() as threads:
        sleep = threads.submit(sleeper.execute, "SELECT pg_sleep(60)")

        @each_client
        def _(connection, me):
            while not value(connection, "SELECT count(*) FROM sleepers"):
                pass

        sleeper.cancel()
        with raises(errors.QueryCanceled):
            sleep.result()
        same(value(sleeper, "SELECT 1"), 1)


globals()[CHECK]()
