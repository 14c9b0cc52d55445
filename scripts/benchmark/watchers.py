"""What watches a pgcarpool in production: Prometheus, and someone with the web page open."""
import base64
import http.client
import json
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from .servers import PASSWORD, USER
from .system import Failure

NOTHING_ON = {"leak_detection_threshold": "0"}
PATHS = ("/metrics", "/healthz", "/readyz", "/status", "/panels")


def everything_on(port: int) -> dict[str, str]:
    return {"http_listen": f"127.0.0.1:{port}", "stats_users": USER, "log_format": "json",
            "max_wait_queue": "10000"}


def fetch(connection: http.client.HTTPConnection, method: str, path: str, authorization: str) -> bytes:
    connection.request(method, path, headers={"Authorization": authorization})
    response = connection.getresponse()
    if response.status != 200:
        raise Failure(f"{path} gave status {response.status}")
    return response.read()


@contextmanager
def watching(port: int) -> Iterator[None]:
    """Fetches every path once a second."""
    done = threading.Event()

    def watch() -> None:
        credentials = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            token = json.loads(fetch(connection, "POST", "/login", f"Basic {credentials}"))["token"]
            while not done.wait(1):
                for path in PATHS:
                    fetch(connection, "GET", path, f"Bearer {token}")

    with ThreadPoolExecutor(1) as thread:
        watcher = thread.submit(watch)
        try:
            yield
        finally:
            done.set()
        watcher.result()
