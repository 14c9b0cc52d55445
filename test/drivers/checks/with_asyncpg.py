import asyncio
import io

import asyncpg

from checks import CHECK, CLIENTS, ROUNDS, URL, raises, same

INSERT = "INSERT INTO items (owner, label) VALUES ($1, $2)"


async def each_client(pool, function):
    async def run(me):
        async with pool.acquire() as connection:
            await function(connection, me)

    await asyncio.gather(*map(run, range(CLIENTS)))


async def check_preparing_under_own_settings(pool):
    async def client(connection, me):
        same(await connection.fetchval("SHOW search_path"), '"$user", public')  # the pool resets it
        await connection.execute(f"SET search_path = home{me}, public")
        statement = await connection.prepare("SELECT owner + $1 FROM whose")
        for n in range(ROUNDS):
            same(await statement.fetchval(n), me + n)
            # A type that is new to the connection is looked up between Parse and Bind.
            same(await connection.fetchval("SELECT $1::mood[]", ["calm"]), ["calm"])

    for _ in range(3):
        await each_client(pool, client)


async def check_server_settings_outlive_reset(_):
    async def client(me):
        settings = {"search_path": f"home{me}"}
        async with asyncpg.create_pool(URL, min_size=1, server_settings=settings) as pool:
            for _ in range(ROUNDS):
                same(await pool.fetchval("SELECT owner FROM whose"), me)
                await pool.execute("SET search_path = public")

    await asyncio.gather(*map(client, range(CLIENTS)))


async def check_eviction(pool):
    async def client(connection, me):
        for n in [*range(110), *range(10)]:
            same(await connection.fetchval(f"SELECT {n} + $1", me), n + me)

    await each_client(pool, client)


async def check_transactions(pool):
    async def client(connection, me):
        labels = [f"{me}/{n}" for n in range(200)]
        async with connection.transaction():
            await connection.executemany(INSERT, [(me, label) for label in labels])
            with raises(asyncpg.UniqueViolationError):
                async with connection.transaction():
                    await connection.execute(INSERT, me, labels[0])
        with raises(asyncpg.UniqueViolationError):
            await connection.executemany(INSERT, [(me, f"{me}/undone"), (me, labels[0])])
        async with connection.transaction(isolation="repeatable_read", readonly=True):
            cursor = connection.cursor("SELECT label FROM items WHERE owner = $1 ORDER BY id", me)
            same([row["label"] async for row in cursor], labels)

    await each_client(pool, client)


async def check_migration(pool):
    for change, shape in [("ADD sides int DEFAULT 3", (1, 3)), ("ALTER sides TYPE text", (1, "3")),
                          ("DROP id", ("3",))]:
        async def client(connection, me):
            for _ in range(ROUNDS):
                same(tuple(await connection.fetchrow("SELECT * FROM shapes")), shape)

        await pool.execute(f"ALTER TABLE shapes {change}")
        await each_client(pool, client)


async def check_advisory_lock_ends_on_release(pool):
    async def client(connection, me):
        await connection.execute("SELECT pg_advisory_lock($1)", 7)
        await connection.execute("UPDATE counter SET n = $1", await connection.fetchval("TABLE counter") + 1)

    for _ in range(ROUNDS):
        await each_client(pool, client)
    same(await pool.fetchval("TABLE counter"), CLIENTS * ROUNDS)


async def check_copy(pool):
    async def client(connection, me):
        labels = [f"{me}/{n}" for n in range(500)]
        await connection.copy_records_to_table("items", records=[(me, label) for label in labels],
                                               columns=["owner", "label"])
        output = io.BytesIO()
        await connection.copy_from_query("SELECT label FROM items WHERE owner = $1 ORDER BY id", me,
                                         output=output)
        same(output.getvalue().decode().split(), labels)

    await each_client(pool, client)


async def check_listen(pool):
    async def client(connection, me):
        heard = asyncio.Queue()

        def hear(_connection, _pid, _channel, payload):
            heard.put_nowait(payload)

        await connection.add_listener(f"news{me}", hear)
        for n in range(ROUNDS):
            await pool.execute("SELECT pg_notify($1, $2)", f"news{me}", str(n))
        same([int(await heard.get()) for _ in range(ROUNDS)], list(range(ROUNDS)))
        await connection.remove_listener(f"news{me}", hear)

    await each_client(pool, client)


async def check_cancel(pool):
    async def watch(connection, me):
        while not await connection.fetchval("SELECT count(*) FROM sleepers"):
            pass

    async with pool.acquire() as sleeper:
        sleep = asyncio.create_task(sleeper.fetch("SELECT pg_sleep($1)", 60))
        await each_client(pool, watch)
        sleep.cancel()
        with raises(asyncio.CancelledError):
            await sleep
        same(await sleeper.fetchval("SELECT count(*) FROM sleepers"), 0)


async def main():
    pool = await asyncpg.create_pool(URL)
    await globals()[CHECK](pool)
    await pool.close()


asyncio.run(main())
