"""Prints the rows of each console command that follows the URL, as text and then prepared and in binary."""

import sys

import psycopg

with psycopg.connect(sys.argv[1], autocommit=True) as console:
    for command in sys.argv[2:]:
        for options in [{}, {"prepare": True, "binary": True}]:
            for row in console.execute(command, **options):
                print(*("null" if value is None else value for value in row), sep="|")
