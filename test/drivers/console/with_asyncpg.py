"""Prints the rows of each console command that follows the URL, twice."""

import asyncio
import sys

import asyncpg


async def main(url, *commands):
    console = await asyncpg.connect(url)
    for command in commands:
        rows = await console.fetch(command)
        for row in [*rows, await console.fetchrow(command), *rows[1:]]:
            print(*("null" if value is None else value for value in row), sep="|")
    await console.close()


asyncio.run(main(*sys.argv[1:]))
