"""What the Python load programs share. See `run` and schema.sql."""

import asyncio
import itertools
import re
import sys
import time

TENANTS = 4


def main(connect, fetch, placeholder):
    """`connect(url)` and `fetch(connection, sql, args)` are async. `placeholder(n)` spells parameter n."""
    url, connections, seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
    traces = itertools.count()

    def translate(sql):
        numbers = itertools.count(1)
        return re.sub(r"\?", lambda _: placeholder(next(numbers)), sql)

    async def read_requests(connection, tenant):
        rows = await fetch(connection, translate(
            "SELECT sql, args, answer FROM requests WHERE tenant = ? ORDER BY position"), [tenant])
        return [(translate(sql), args, answer) for sql, args, answer in rows]

    async def open_client(number):
        connection = await connect(url)
        await connection.execute(f"SET app.tenant = {number % TENANTS}")
        return connection

    async def drive(connection, requests, first, deadline):
        for completed in itertools.count(1):
            sql, args, answer = requests[(first + completed) % len(requests)]
            rows = await fetch(connection, sql.replace("@", f"{next(traces):032x}"), args)
            got = ",".join(str(value) for row in rows for value in row)
            if got != answer:
                raise AssertionError(f"{sql} with {args} gave {got!r}, not {answer!r}")
            if time.monotonic() >= deadline:
                return completed

    async def run():
        clients = [await open_client(number) for number in range(connections)]
        requests = [await read_requests(client, tenant) for tenant, client in enumerate(clients[:TENANTS])]
        deadline = time.monotonic() + seconds
        counts = await asyncio.gather(*(drive(client, requests[number % TENANTS], number * 37, deadline)
                                        for number, client in enumerate(clients)))
        for client in clients:
            await client.close()
        print(sum(counts))

    asyncio.run(run())
