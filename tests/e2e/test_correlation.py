"""Generated subqueries that read the columns of any query around them give SQLite's answers.

QUERY_COUNT and QUERY_SEED in the environment make a longer or another run.
"""

import os
import random
import sqlite3

import pytest
from lakedex import Server

COUNT = int(os.environ.get("QUERY_COUNT", 150))
SEED = int(os.environ.get("QUERY_SEED", 0))
TABLES = {
    "a": "(1, 1), (1, 2), (2, 2), (3, NULL), (NULL, 0), (0, 3)",
    "b": "(1, 0), (1, 0), (2, NULL), (4, 1), (NULL, NULL)",
    "c": "(2, 3), (3, 1), (0, 0)",
}


class Nest:
    """`scope` lists the aliases that are visible, with the innermost last."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.pick = self.chance.choice
        self.aliases = (f"t{number}" for number in range(10000))

    def column(self, scope):
        return f"{self.pick(scope + scope[-1:])}.{self.pick('kx')}"

    def value(self, scope, depth):
        form = self.chance.randrange(9 if depth else 7)
        if form >= 7:
            return f"({self.scalar(scope, depth - 1)})"
        a, b = self.column(scope), self.column(scope)
        return [a, a, a, a, f"{a} + {b}", f"coalesce({a}, {b})", self.pick("012")][form]

    def condition(self, scope, depth):
        form = self.chance.randrange(10 if depth else 6)
        if form < 3:
            operator = self.pick(["=", "=", "=", "<", "<>", "IS NOT DISTINCT FROM"])
            return f"{self.column(scope)} {operator} {self.value(scope, depth)}"
        if form == 3:
            return f"{self.value(scope, depth)} IS {self.pick(['', 'NOT '])}NULL"
        if form < 6:
            joiner = self.pick([" AND ", " AND ", " OR "])
            return f"({self.condition(scope, depth)}{joiner}{self.condition(scope, 0)})"
        negation, rows = self.pick(["", "NOT "]), self.rows(scope, depth - 1)
        if form < 8:
            return f"{negation}EXISTS ({rows})"
        return f"{self.value(scope, 0)} {negation}IN ({rows})"

    def table(self, scope, depth):
        if depth and self.chance.random() < 0.25:
            return f"(SELECT v AS k, v + 1 AS x FROM ({self.rows(scope, depth - 1)}))"
        return self.pick(list(TABLES))

    def source(self, outer, depth):
        """FROM and WHERE, and their aliases."""
        own = [next(self.aliases)]
        text = f"FROM {self.table(outer, depth)} {own[0]}"
        if self.chance.random() < 0.3:
            own.append(next(self.aliases))
            kind = self.pick(["", "LEFT", "LEFT", "RIGHT", "FULL"])
            on = self.condition(outer + own, depth)
            text += f" {kind} JOIN {self.pick(list(TABLES))} {own[1]} ON {on}"
        return f"{text} WHERE {self.condition(outer + own, depth)}", own

    def rows(self, outer, depth):
        source, own = self.source(outer, depth)
        item, key = self.value(outer + own, depth), self.column(own)
        other, others = self.source(outer, 0)
        plain = f"SELECT {item} AS v {source}"
        return self.pick(
            [plain] * 4
            + [
                f"SELECT DISTINCT {item} AS v {source}",
                f"SELECT count(*) AS v {source}",
                f"SELECT max({self.column(own)}) AS v {source} GROUP BY {key} HAVING count(*) < 3",
                f"SELECT rank() OVER (ORDER BY {key}) AS v {source}",
                f"SELECT v FROM ({plain}) ORDER BY v LIMIT 2 OFFSET {self.pick('01')}",
                f"{plain} {self.pick(['UNION', 'UNION ALL', 'EXCEPT', 'INTERSECT'])}"
                f" SELECT {self.column(others)} {other}",
            ]
        )

    def scalar(self, outer, depth):
        if self.chance.random() < 0.3:
            return f"SELECT v FROM ({self.rows(outer, depth)}) ORDER BY v DESC LIMIT 1"
        source, own = self.source(outer, depth)
        call = f"{self.pick(['count', 'sum', 'min'])}({self.column(own)})"
        return f"SELECT {call}{self.pick(['', '', ' + 1'])} {source}"

    def query(self):
        source, own = self.source([], 2)
        return f"SELECT {own[0]}.k, {own[-1]}.x, ({self.scalar(own, 2)}) {source} ORDER BY 1, 2, 3"

    def long_query(self):
        """One whose subqueries stand side by side, more than one stage of them."""
        scope, parts = ["t"], range(self.chance.randrange(17, 40))

        def value():
            return f"({self.scalar(scope, 0)})"

        def test():
            return f"({self.condition(scope, 1)} AND t.k = {self.pick('01239999')})"

        def case():
            return f"CASE {' '.join(f'WHEN {test()} THEN {value()}' for _ in parts)} END"

        def either():
            return " OR ".join(test() for _ in parts)

        forms = [
            lambda: f", {', '.join(value() for _ in parts)} FROM a t",
            lambda: f", CASE WHEN t.x > 1 THEN {case()} ELSE {value()} END, {case()} FROM a t",
            lambda: f", coalesce({', '.join(f'nullif({value()}, t.k)' for _ in parts)}) FROM a t",
            lambda: f", CASE {either()} WHEN true THEN 1 WHEN false THEN 0 END FROM a t",
            lambda: f" FROM a t WHERE {either()}",
            lambda: f" FROM a t WHERE {' AND '.join(f'{test()} IS NOT TRUE' for _ in parts)}",
        ]
        return f"SELECT t.k, t.x{self.pick(forms)()} ORDER BY 1, 2"


def guarded_queries():
    """Each subquery divides by zero, which SQLite allows, for the row that the one before takes."""
    zeros = [f"(SELECT min(c.k % (t.k - {i - 1})) FROM c)" for i in range(40)]
    hits = [f"t.k + {zero} = {i}" for i, zero in enumerate(zeros)]
    case = "CASE " + " ".join(f"WHEN {hit} THEN {z}" for hit, z in zip(hits, zeros)) + " END"
    rows = "(VALUES (NULL, 1), " + ", ".join(f"({k}, 1)" for k in range(45)) + ", (-1, NULL))"
    start = f"WITH t (k, x) AS {rows} SELECT"
    for value in (
        case,
        f"CASE WHEN {' OR '.join(hits)} THEN 1 END",
        f"CASE WHEN {' AND '.join(f'NOT {hit}' for hit in hits)} THEN 1 END",
        f"coalesce({', '.join(f'CASE WHEN {hit} THEN t.k END' for hit in hits)})",
        "CASE WHEN 7 % (t.k + 1) > 0 THEN CAST(7 % (t.k + 1) IN (SELECT k FROM c) AS INT) END",
    ):
        yield f"{start} k, CASE WHEN x > 0 THEN {value} END FROM t ORDER BY 1"
    for kind in ("LEFT", "RIGHT", "FULL"):
        for on in (
            "t.k = c.x AND t.k > 0 AND (SELECT min(b.k % t.k) FROM b) = 0",
            "t.k = c.k + 1 AND t.k > 1 AND (SELECT max(b.k % c.k) FROM b) > 1",
            "CASE WHEN t.k > c.k THEN 7 % (t.k - c.k) IN (SELECT k FROM b) END",
            "t.k = c.k AND (SELECT x FROM b WHERE b.k = t.k) IS NULL",
        ):
            yield f"{start} t.k, t.x, c.k FROM t {kind} JOIN c ON {on} ORDER BY 1, 2, 3"
    yield f"{start} sum({case}) FILTER (WHERE x > 0) FROM t"
    call = "count(*) FILTER (WHERE 7 % coalesce(c.k, 0) > 0)"
    yield f"{start} k, (SELECT {call} FROM c WHERE c.k > 0 AND c.k < t.k) FROM t ORDER BY 1"


@pytest.mark.parametrize(
    "statements",
    [
        (Nest(seed).query() for seed in range(SEED, SEED + COUNT)),
        (Nest(seed).long_query() for seed in range(SEED, SEED + COUNT // 5)),
        guarded_queries(),
    ],
    ids=["nested", "long", "guarded"],
)
def test_answers_are_sqlites(statements):
    peer, faults = sqlite3.connect(":memory:"), []
    with Server() as server:
        for name, rows in TABLES.items():
            peer.executescript(f"CREATE TABLE {name} (k, x); INSERT INTO {name} VALUES {rows}")
            server.query(f"CREATE VIEW {name} (k, x) AS VALUES {rows}")
        for sql in statements:
            try:
                expected = [list(row) for row in peer.execute(sql)]
            except sqlite3.OperationalError as error:
                # It takes some outer columns in the ON of an outer join for later tables.
                assert "ON clause references" in str(error), sql
                continue
            for settings in ({}, {"optional_rules": False}):
                reply = server.request("POST", "/v1/queries", {"sql": sql, "settings": settings})
                if reply.json().get("rows") != expected:
                    faults.append(f"{sql}\n  {settings} {reply.text[:300]}\n  {expected}")
    assert not faults, f"{len(faults)} differ:\n" + "\n".join(sorted(faults, key=len)[:4])


@pytest.mark.parametrize("zero", ["max(struct(d)).d", "min(array(d))[0]", "min(d)"])
def test_an_outer_zero_of_either_sign_finds_its_rows(zero):
    """Which of the two zeros wins depends on the threads' timing, and the count does not."""
    zeros = "SELECT if(hash(id) % 2 = 0, double('-0.0'), 0D) d FROM range(800000)"
    count = "SELECT count(*) FROM range(3) b WHERE b.id >= o.x"
    with Server("--threads", 2) as server:
        for _ in range(20):
            assert server.rows(f"SELECT ({count}) FROM (SELECT {zero} x FROM ({zeros})) o") == [[3]]
