import asyncpg

import load

load.main(asyncpg.connect, lambda connection, sql, args: connection.fetch(sql, *args), lambda n: f"${n}")
