"""Plays a dialogue, and compares what comes back with an earlier playing."""

import itertools
from collections import deque
from contextlib import suppress

from harness import wire
from harness.wire import Message

# For each kind of request, the kinds of reply that complete it.
COMPLETED_BY = {"P": "1", "B": "2", "C": "3", "D": "Tn", "E": "CIs", "Q": "Z", "F": "Z", "S": "Z"}


class Owed:
    """Works out, as PostgreSQL's rules dictate, whether more replies are to come."""

    def __init__(self):
        self.requests = deque()
        self.skipping = False  # after an error in the extended protocol, until Sync
        self.copying = False  # the first request is a COPY that has not had its CopyDone or CopyFail

    def sent(self, data):
        self.requests.extend(item.kind for item in wire.split(data))

    def any(self):
        while self.copying and len(self.requests) > 1:
            self.copying = self.requests[1] not in "cf"
            del self.requests[1]
        answered = "S" if self.skipping else COMPLETED_BY
        while self.requests and self.requests[0] not in answered:
            self.requests.popleft()
        return bool(self.requests) and not self.copying

    def received(self, kind):
        request = self.requests[0]
        if kind == "G":
            self.copying = True
        elif kind in COMPLETED_BY[request] or kind == "E" and request in "PBCDE":
            self.skipping = kind == "E"
            self.requests.popleft()


def without_what_must_differ(item):
    if item.kind == "T":  # the oids of tables
        return Message("T", repr([(*column[:1], bool(column.table), *column[2:])
                                  for column in item.columns]).encode())
    if item.kind in "EN":  # the place in PostgreSQL's source, which an error of the pooler's cannot have
        # A backend names a function in the context field as it was visible to its first caller.
        fields = item.body.replace(b"function public.", b"function ").split(b"\0")
        return Message(item.kind, b"\0".join(field for field in fields
                                             if field[:1] not in (b"F", b"L")))
    if item.kind == "A":  # the notifier's pid
        return Message("A", item.body[4:])
    return Message("K", b"") if item.kind == "K" else item


def normalised(replies):
    """Also sorts each run of ParameterStatus, and puts notifications last."""
    result = []
    ordered = sorted(map(without_what_must_differ, replies), key=lambda item: item.kind == "A")
    for kind, run in itertools.groupby(ordered, key=lambda item: item.kind):
        result += sorted(run) if kind == "S" else run
    return result


def read_replies(client, owed, notifications):
    """Reads what is owed, and at least that many notifications. A failure becomes a last message."""
    replies = []
    try:
        while owed.any():
            replies.append(client.read())
            owed.received(replies[-1].kind)
        while sum(item.kind == "A" for item in replies) < notifications:
            replies.append(client.read())
    except OSError as failure:
        replies.append(Message("!", repr(failure).encode()))
    return normalised(replies)


def play(client, dialogue, expected=None):
    """Returns the replies to the login and then to each step, up to the first that are not `expected`."""
    owed = Owed()
    transcript = [normalised(client.greeting)]
    for step in dialogue.steps:
        if expected and transcript[-1] != expected[len(transcript) - 1]:
            break
        with suppress(ConnectionError):  # reading will show why
            client.send_split(step.data, step.cuts)
        owed.sent(step.data)
        notifications = sum(item.kind == "A" for item in expected[len(transcript)]) if expected else 0
        transcript.append(read_replies(client, owed, notifications))
        assert expected or all(item.kind != "!" for item in transcript[-1]), show(dialogue, transcript)
    return transcript


def show(dialogue, transcript):
    lines = []
    requests = [[f"startup {dialogue.startup}"], *(wire.split(step.data) for step in dialogue.steps)]
    for number, (sent, replies) in enumerate(zip(requests, transcript)):
        lines += [f"step {number}", *(f"  > {item}" for item in sent), *(f"    < {item}" for item in replies)]
    return "\n".join(lines)


def show_difference(dialogue, expected, actual):
    """The transcript up to the first message that differs."""
    wanted, got = expected[len(actual) - 1], actual[-1]
    same = next(index for index, (a, b) in enumerate(itertools.zip_longest(wanted, got)) if a != b)
    return "\n".join([show(dialogue, [*actual[:-1], got[:same]]),
                      "expected next:", *(f"    < {item}" for item in wanted[same:same + 6]),
                      "but got:", *(f"    < {item}" for item in got[same:same + 6])])
