"""PostgreSQL's protocol: functions that make a client's messages, and classes that read a server's."""

import struct
from typing import NamedTuple

PROTOCOL_3_0 = 3 << 16
PROTOCOL_3_2 = PROTOCOL_3_0 + 2
CANCEL_CODE, SSL_CODE, GSS_CODE = 80877102, 80877103, 80877104
BOOL, INT8, INT4, TEXT, NUMERIC = 16, 20, 23, 25, 1700


def int16(number):
    return struct.pack("!h", number)


def int32(number):
    return struct.pack("!i", number)


def encode(value):
    return value if isinstance(value, bytes) else str(value).encode()


def decode(data):
    return data.decode(errors="backslashreplace")


def cstring(text):
    return encode(text) + b"\0"


def counted(items):
    items = list(items)
    return struct.pack("!H", len(items)) + b"".join(items)


def sized(value):
    return int32(-1) if value is None else int32(len(encode(value))) + encode(value)


def message(kind, body=b""):
    """`kind` is empty for the packets that open a connection."""
    return kind.encode("latin-1") + int32(len(body) + 4) + body


SYNC, FLUSH, TERMINATE, COPY_DONE = (message(kind) for kind in "SHXc")
SSL_REQUEST, GSS_REQUEST = (message("", int32(code)) for code in (SSL_CODE, GSS_CODE))


def startup(parameters, version=PROTOCOL_3_0):
    pairs = b"".join(cstring(name) + cstring(value) for name, value in parameters.items())
    return message("", int32(version) + pairs + b"\0")


def cancel_request(key):
    return message("", int32(CANCEL_CODE) + key)


def query(sql):
    return message("Q", cstring(sql))


def parse(name, sql, types=()):
    return message("P", cstring(name) + cstring(sql) + counted(map(int32, types)))


def bind(name, *values, portal="", formats=(), result_formats=()):
    return message("B", cstring(portal) + cstring(name) + counted(map(int16, formats))
                   + counted(map(sized, values)) + counted(map(int16, result_formats)))


def describe(name):
    return message("D", b"S" + cstring(name))


def describe_portal(portal=""):
    return message("D", b"P" + cstring(portal))


def execute(portal="", rows=0):
    return message("E", cstring(portal) + int32(rows))


def close(name):
    return message("C", b"S" + cstring(name))


def close_portal(portal=""):
    return message("C", b"P" + cstring(portal))


def copy_data(data):
    return message("d", encode(data))


def copy_fail(reason):
    return message("f", cstring(reason))


def function_call(oid, *arguments):
    """Arguments and result are in text format."""
    return message("F", int32(oid) + counted([]) + counted(map(sized, arguments)) + int16(0))


def statement(sql, *values):
    """Parse, Bind and Execute of the unnamed statement, without Sync."""
    return parse("", sql) + bind("", *values) + execute()


def ask(sql, extended):
    """One whole request, in either protocol."""
    return statement(sql) + SYNC if extended else query(sql)


class Column(NamedTuple):
    name: str
    table: int
    number: int
    type: int
    size: int
    modifier: int
    format: int


class Message(NamedTuple):
    kind: str
    body: bytes

    def __bytes__(self):
        return message(self.kind, self.body)

    def __repr__(self):
        more = f"... ({len(self.body)} bytes)" if len(self.body) > 300 else ""
        return f"{self.kind} {repr(self.body[:300])[1:]}{more}".replace("\\x00", "·")

    @property
    def strings(self):
        """The body of a CommandComplete, a ParameterStatus or a Query."""
        return decode(self.body).split("\0")[:-1]

    @property
    def fields(self):
        """Of an ErrorResponse or a NoticeResponse, by their one-letter codes."""
        return {field[0]: field[1:] for field in self.strings if field}

    @property
    def values(self):
        """Of a DataRow, as text."""
        values, at = [], 2
        while at < len(self.body):
            (size,) = struct.unpack_from("!i", self.body, at)
            values.append(None if size < 0 else decode(self.body[at + 4:at + 4 + size]))
            at += 4 + max(size, 0)
        return tuple(values)

    @property
    def columns(self):
        """Of a RowDescription."""
        columns, rest = [], self.body[2:]
        while rest:
            name, rest = rest.split(b"\0", 1)
            columns.append(Column(decode(name), *struct.unpack_from("!IhIhih", rest)))
            rest = rest[18:]
        return columns


def split(data):
    """The typed messages in `data`."""
    messages, at = [], 0
    while at < len(data):
        end = at + 1 + int.from_bytes(data[at + 1:at + 5], "big")
        messages.append(Message(chr(data[at]), data[at + 5:end]))
        at = end
    return messages


class ServerError(Exception):
    """An ErrorResponse."""

    def __init__(self, response):
        self.fields = response.fields
        self.severity, self.sqlstate, self.message = (self.fields[code] for code in "SCM")
        super().__init__(f"{self.severity} {self.sqlstate}: {self.message}")


class Reply(list):
    """A run of messages from the server."""

    def only(self, kind):
        return [item for item in self if item.kind == kind]

    def check(self):
        if self.errors:
            raise self.errors[0]
        return self

    @property
    def kinds(self):
        """The type bytes, without those of the messages that may come at any time."""
        return "".join(item.kind for item in self if item.kind not in "NSA")

    @property
    def rows(self):
        return [item.values for item in self.only("D")]

    @property
    def column(self):
        """The first value of every row."""
        return [row[0] for row in self.rows]

    @property
    def value(self):
        """The only value of the only row."""
        ((value,),) = self.check().rows
        return value

    @property
    def columns(self):
        return self.only("T")[0].columns

    @property
    def records(self):
        names = [column.name for column in self.columns]
        return [dict(zip(names, row, strict=True)) for row in self.rows]

    @property
    def tags(self):
        return [item.strings[0] for item in self.only("C")]

    @property
    def statuses(self):
        """The transaction status of every ReadyForQuery."""
        return "".join(decode(item.body) for item in self.only("Z"))

    @property
    def notices(self):
        return [item.fields["M"] for item in self.only("N")]

    @property
    def errors(self):
        return [ServerError(item) for item in self.only("E")]

    @property
    def sqlstates(self):
        return [error.sqlstate for error in self.errors]

    @property
    def error(self):
        """The only error."""
        assert len(self.errors) == 1, f"expected one error in {self}"
        return self.errors[0]
