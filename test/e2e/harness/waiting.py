"""Waiting for conditions, and running clients side by side."""

import os
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

# Seconds after which a wait counts as a hang. It is no measure of speed: a sanitizer build on a busy
# machine has to fit.
PATIENCE = int(os.environ.get("PGCARPOOL_PATIENCE", 20))


def wait_until(condition, what=None):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + PATIENCE
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what or 'a condition'}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def wait_for_value(read, expected):
    """Polls until `read()` equals `expected`. A failure shows the last value."""
    last = None

    def matches():
        nonlocal last
        last = read()
        return last == expected

    try:
        wait_until(matches)
    except AssertionError as failure:
        raise AssertionError(f"expected {expected!r}, last saw {last!r}") from failure


def wait_for_exit(process):
    """Returns its status. With a timeout, Popen.wait would poll and oversleep."""
    if process.poll() is None:
        with open(os.pidfd_open(process.pid)) as handle:
            poller = select.poll()
            poller.register(handle, select.POLLIN)
            poller.poll(PATIENCE * 1000)
    return process.wait(0.1)


def in_parallel(function, items):
    """Calls `function` on every item, each in its own thread, and returns the results."""
    items = list(items)
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(function, items))


@contextmanager
def repeating(*actions):
    """Repeats each action in its own thread, at least once, for as long as the block runs."""
    done = threading.Event()

    def repeat(action):
        action()
        while not done.is_set():
            action()

    with ThreadPoolExecutor(len(actions)) as threads:
        futures = [threads.submit(repeat, action) for action in actions]
        try:
            yield
        finally:
            done.set()
    for future in futures:
        future.result()
