"""What the Python checks share."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

URL, CHECK = sys.argv[1:]
CLIENTS = 6
ROUNDS = 12  # past every driver's threshold for preparing a statement


def same(actual, expected):
    assert actual == expected, f"got {actual!r}, expected {expected!r}"


@contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"expected {kind.__name__}")


def in_threads(function):
    """Calls `function(me)` for every client at once."""
    with ThreadPoolExecutor(CLIENTS) as threads:
        list(threads.map(function, range(CLIENTS)))
