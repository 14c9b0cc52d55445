"""A pooler's HTTP server, and what it says."""

import http.client
import json
import re
from base64 import b64encode
from collections import namedtuple

from .endpoint import password_of
from .pooler import WATCHER
from .system import LOOPBACK, open_socket, reserve_port
from .waiting import PATIENCE, wait_for_value

Response = namedtuple("Response", "status headers text")
Sample = namedtuple("Sample", "name labels value")

_LABEL = re.compile(r'(\w+)="((?:[^"\\\n]|\\[\\"n])*)",?')
_SAMPLE = re.compile(rf"pgcarpool_(\w+)(?:\{{((?:{_LABEL.pattern})+)\}})? (?P<value>\d+(\.\d+)?)")


def _sample(line):
    parts = _SAMPLE.fullmatch(line)
    assert parts, line
    labels = {name: re.sub(r"\\(.)", lambda escape: escape[1].replace("n", "\n"), value)
              for name, value in _LABEL.findall(parts[2] or "")}
    return Sample(parts[1], labels, float(parts["value"]))


class Metrics:
    """One scrape. Names go without their prefix."""

    def __init__(self, text):
        self.text = text
        self.samples = [_sample(line) for line in text.split("\n")[:-1] if not line.startswith("#")]
        series = {(sample.name, *sample.labels.items()) for sample in self.samples}
        assert len(series) == len(self.samples), "a series comes twice"

    def matching(self, name, **labels):
        return [each for each in self.samples if each.name == name and each.labels.items() >= labels.items()]

    def sum(self, name, **labels):
        """None if there is no such series."""
        found = self.matching(name, **labels)
        return sum(sample.value for sample in found) if found else None

    def by(self, name, label):
        """The sums that are not zero."""
        sums = {value: self.sum(name, **{label: value})
                for value in {sample.labels[label] for sample in self.matching(name)}}
        return {value: total for value, total in sums.items() if total}


class Web:
    """`listen` is the value for http_listen. Any address of 127/8 can be a request's `source`."""

    def __init__(self, owner):
        self.host, self.port = LOOPBACK, reserve_port(owner)
        self.listen = f"{self.host}:{self.port}"
        self.url = f"http://{self.listen}/"

    def open(self):
        return open_socket(self.host, self.port)

    def connection(self, source=None):
        return http.client.HTTPConnection(self.host, self.port, PATIENCE, source and (source, 0))

    def request(self, path, method="GET", authorization=None, source=None, headers=None, body=None):
        connection = self.connection(source)
        try:
            headers = (headers or {}) | ({"Authorization": authorization} if authorization else {})
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def get(self, path, **options):
        response = self.request(path, **options)
        assert response.status == 200, response
        return response.text

    def metrics(self):
        return Metrics(self.get("/metrics"))

    def status(self):
        return json.loads(self.get("/status"))

    def await_metric(self, name, expected, **labels):
        wait_for_value(lambda: self.metrics().sum(name, **labels), expected)

    def await_readiness(self, text, query=""):
        wait_for_value(lambda: self.request("/readyz" + query)[::2],
                       (200 if text == "ready" else 503, text + "\n"))

    def try_login(self, user=WATCHER, password=None, **options):
        credentials = f"{user}:{password_of(user) if password is None else password}"
        return self.request("/login", "POST", "Basic " + b64encode(credentials.encode()).decode(), **options)

    def log_in(self, *credentials, **options):
        """Gives the value of the Authorization header."""
        response = self.try_login(*credentials, **options)
        assert response.status == 200, response
        return "Bearer " + json.loads(response.text)["token"]

    def panels(self, authorization):
        """Each topic's rows, as dictionaries."""
        return {panel["topic"]: [dict(zip([column["name"] for column in panel["columns"]], row))
                                 for row in panel["rows"]]
                for panel in json.loads(self.get("/panels", authorization=authorization))}
