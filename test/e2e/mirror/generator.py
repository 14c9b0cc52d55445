"""Makes one client's dialogue from a seed."""

import random
import re
from dataclasses import dataclass, field

from harness.wire import (COPY_DONE, FLUSH, SYNC, bind, close, close_portal, copy_data, copy_fail, describe,
                          describe_portal, execute, function_call, parse, query, statement)

from .vocabulary import (PROBE, SHORT_READS, STARTUP, STATEMENT_NAME, STATEMENTS, TABLE_READS, TABLE_WRITES,
                         WITH_PARAMETER, expand)

INT4PL, INT4DIV, SET_CONFIG = 177, 154, 2078


@dataclass
class Step:
    """Whole messages that the client writes before it reads every reply that it is owed."""

    data: bytes
    # Kept apart from other steps, and written in one piece.
    alone: bool = False
    cuts: list = field(default_factory=list)  # offsets at which the write is split


@dataclass
class Dialogue:
    startup: dict
    steps: list


class Generator:
    """A dialogue is a run of episodes. An episode is a list of steps, and leaves no exchange unfinished."""

    def __init__(self, seed, me, features, server_version):
        self.rng, self.me, self.features = random.Random(f"{seed} {me} {features}"), me, features
        self.arity = {}  # statement name -> number of values in its last Parse, which may have failed
        # Episodes that leave the transaction block, if there is one, open.
        self.anywhere = [self.simple] * 4 + [self.batch] * 4 + [
            self.several_statements, self.several_statements, self.portal, self.copy_in, self.function_call]
        # Version 18 itself answers the request after this one with an internal error.
        if server_version < 180000:
            self.anywhere += [self.query_before_sync]
        if "prepared" in features:
            self.anywhere += [self.named_statements] * 8
        # Episodes that start and end outside a transaction block.
        self.between_transactions = [self.transaction] * 4 + [self.transaction_in_one_query]
        if "listen" in features:
            self.between_transactions += [self.notify] * 4
        if "sequences" in features:
            self.between_transactions += [self.last_value] * 4
        if "reads" in features:
            self.between_transactions += [self.short_reads] * 16
        if "cache" in features:
            self.between_transactions += [self.rereads] * 200

    def dialogue(self, episodes):
        startup = {name: self.text(value)
                   for feature in self.features for choice in STARTUP.get(feature, []) if self.chance(0.35)
                   for name, value in choice.items()}
        steps = [Step(query("SELECT lastval()"))] if "sequences" in self.features else []
        for _ in range(episodes):
            steps += self.rng.choice(self.anywhere + self.between_transactions)()
        steps = self.pipelined([*steps, Step(query(PROBE))])
        for step in steps:
            if not step.alone and self.chance(0.4):
                step.cuts = sorted({self.rng.randrange(1, len(step.data)) for _ in range(self.count(5))})
        return Dialogue(startup, steps)

    def pipelined(self, steps):
        """Joins some neighbours, so that the client writes on without waiting."""
        joined = steps[:1]
        for step in steps[1:]:
            if step.alone or joined[-1].alone or self.chance(0.7):
                joined.append(step)
            else:
                joined[-1] = Step(joined[-1].data + step.data)
        return joined

    # Choices

    def chance(self, probability):
        return self.rng.random() < probability

    def count(self, most):
        return self.rng.randint(1, most)

    def maybe(self, data, probability=0.3):
        return data if self.chance(probability) else b""

    def text(self, template):
        return expand(template, self.rng, self.me)

    def sql(self, table=STATEMENTS):
        feature = self.rng.choice(["protocol", *self.features * 2])
        return self.text(self.rng.choice(table.get(feature, table["protocol"])))

    def sql_and_arity(self, with_parameter):
        return (self.sql(WITH_PARAMETER), 1) if with_parameter else (self.sql(), 0)

    def values(self, arity):
        return [self.count(6) for _ in range(arity)]

    def request(self, template):
        """A step that runs one statement in either protocol."""
        sql = self.text(template)
        return Step(query(sql) if self.chance(0.6) else statement(sql) + SYNC)

    # Episodes

    def simple(self):
        return [Step(query(self.sql()))]

    def several_statements(self):
        return [Step(query("; ".join(self.sql() for _ in range(1 + self.count(3)))))]

    def unnamed(self):
        sql, arity = self.sql_and_arity(self.chance(0.3))
        self.arity[""] = arity
        if re.search("EXECUTE|FETCH", sql):
            del self.arity[""]
        return (parse("", sql) + self.maybe(describe(""), 0.2) + bind("", *self.values(arity))
                + self.maybe(describe_portal()) + execute())

    def exchange(self, parts):
        """Follows each part with a Sync, a Flush or nothing, and ends with a Sync."""
        steps, data = [], b""
        for part in parts:
            data += part
            if ending := self.rng.choice([SYNC, FLUSH, b"", b""]):
                steps.append(Step(data + ending))
                data = b""
        return [*steps, Step(data + SYNC)]

    def batch(self):
        return self.exchange(self.unnamed() for _ in range(self.count(4)))

    def query_before_sync(self):
        return [Step(self.unnamed() + query(self.sql())), Step(SYNC)]

    def portal(self):
        name = self.text("<|page>")
        sql = self.text("SELECT <n|public.chatty(n)|6 / (5 - n)> FROM generate_series(1, <n>) n")
        pages = [execute(name, self.count(3)) for _ in range(self.count(4))]
        return self.exchange([parse("", sql) + bind("", portal=name), describe_portal(name), *pages,
                              close_portal(name)])

    def copy_in(self):
        sql = self.text("COPY public.<pile<me>|pile<me>|pile<me>|absent> FROM STDIN")
        text = "".join(self.text("<<n>|<n>|<n>|<n>|<n>|<n>|<n>|bad>\tnote\n") for _ in range(self.count(4)))
        middle = self.rng.randrange(len(text))
        data = copy_data(text[:middle]) + self.maybe(FLUSH) + copy_data(text[middle:])
        data += COPY_DONE if self.chance(0.75) else copy_fail("changed my mind")
        if self.chance(0.5):
            return [Step(query(sql)), Step(data)]
        # Under a name that no other episode binds, or that one would start a COPY and send it no data.
        name = "load" if "prepared" in self.features else ""
        start = close(name) + parse(name, sql) + bind(name) + execute()
        return [Step(start + self.rng.choice([SYNC, FLUSH])), Step(data + SYNC)]

    def function_call(self):
        calls = [function_call(INT4PL, *self.values(2)), function_call(INT4DIV, 6, self.count(2) - 1)]
        if "settings" in self.features:
            calls.append(function_call(SET_CONFIG, "shop.tenant", self.count(6), "false"))
        return [Step(self.rng.choice(calls))]

    def transaction(self):
        steps = [self.request("<BEGIN|BEGIN|BEGIN|START TRANSACTION|BEGIN READ ONLY>")]
        if self.chance(0.2):
            steps.append(self.request("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
        for _ in range(self.rng.randint(0, 3)):
            guarded = self.chance(0.5)
            if guarded:
                steps.append(self.request("SAVEPOINT p"))
            steps += self.rng.choice(self.anywhere)()
            if guarded:
                steps.append(self.request("<ROLLBACK TO p|ROLLBACK TO p|RELEASE p|COMMIT AND CHAIN>"))
        return [*steps, self.request("<COMMIT|COMMIT|END|ROLLBACK>")]

    def transaction_in_one_query(self):
        parts = [self.sql(), "BEGIN", self.sql(), self.text("<COMMIT|ROLLBACK>"), self.sql()]
        return [Step(query("; ".join(parts[self.count(2) - 1:2 + self.count(3)]))), self.request("COMMIT")]

    def named_statements(self):
        def part():
            name = self.text(f"<|{STATEMENT_NAME}|{STATEMENT_NAME}|{STATEMENT_NAME}|command>")
            action = self.rng.choices(["parse", "run", "describe", "close"], [2, 8, 1, 1])[0]
            if action == "parse" or name not in self.arity and (not name or self.chance(0.9)):
                sql, arity = self.sql_and_arity(self.chance(0.6))
                if re.search("EXECUTE|FETCH", sql):
                    sql = "SELECT 1"  # PostgreSQL describes it by an object that may be long gone
                elif name and re.search("PREPARE|DEALLOCATE|RESET|DISCARD|DEFAULT", sql):
                    name = "command"  # out of reach of SQL's EXECUTE, where the pooler would not follow it
                self.arity[name] = arity
                return self.maybe(close(name), 0.7) + parse(name, sql)
            if action == "run":
                return bind(name, *self.values(self.arity.get(name, 0))) + execute()
            if action == "describe":
                return describe(name)
            self.arity.pop(name, None)
            return close(name)

        return self.exchange(part() for _ in range(self.count(4)))

    def rereads(self):
        """The same request again and again, around writes that may change its reply."""
        read = self.request(self.rng.choice(TABLE_READS)).data
        self.arity.pop("", None)
        steps = []
        for _ in range(self.count(3)):
            steps += [Step(read, alone=self.chance(0.8)) for _ in range(1 + self.count(3))]
            steps.append(self.request(self.rng.choice(TABLE_WRITES)))
        return [*steps, Step(read)]

    def short_reads(self):
        """One whole request at a time, which is what may share a connection."""
        def read():
            sql = self.text(self.rng.choice(SHORT_READS))
            if self.chance(0.5):
                self.arity.pop("", None)
                return query(sql)
            self.arity[""] = 0
            return parse("", sql) + bind("") + self.maybe(describe_portal()) + execute() + SYNC

        requests = [read() for _ in range(self.count(6))]
        if "prepared" in self.features and self.chance(0.4):
            requests.append(close("lookup") + parse("lookup", "SELECT tag, $1::int FROM north.ledger") + SYNC)
            requests += [bind("lookup", *self.values(self.rng.choice([1, 1, 1, 0]))) + execute() + SYNC
                         for _ in range(self.count(6))]
        return [Step(request, alone=True) for request in requests]

    def notify(self):
        """A pooled notification may trail its ReadyForQuery, so the client awaits it before going on."""
        def notification():
            return self.text("<NOTIFY bell<me>, '<n>'|SELECT pg_notify('<bell|horn><me>', '<n>')>")

        def action():
            return notification() if self.chance(0.6) else self.text(self.rng.choice(STATEMENTS["listen"]))

        actions = [action() for _ in range(self.count(3))]
        if self.chance(0.5):
            return [Step(query("; ".join(actions)), alone=True)]
        ending = self.text("<COMMIT|COMMIT|ROLLBACK>")
        return [*(Step(query(sql)) for sql in ["BEGIN", *actions]), Step(query(ending), alone=True)]

    def last_value(self):
        """The question is in the insert's transaction or write, so that timing cannot make it late."""
        insert = self.text("INSERT INTO public.sale<me> DEFAULT VALUES")
        question = self.text("SELECT <lastval()|currval('public.sale<me>_id_seq')>")
        return self.rng.choice([
            [Step(query(f"{insert}; {question}"))],
            [Step(statement(insert) + statement(question) + close("") + SYNC)],
            [self.request(sql) for sql in ["BEGIN", insert, question]] + [Step(query("COMMIT"))],
            [Step(query(f"BEGIN READ WRITE; {insert}; COMMIT") + query(question), alone=True)],
        ])
