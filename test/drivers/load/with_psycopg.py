import psycopg

import load


async def fetch(connection, sql, args):
    return await (await connection.execute(sql, args)).fetchall()


load.main(lambda url: psycopg.AsyncConnection.connect(url, autocommit=True), fetch, lambda n: "%s")
