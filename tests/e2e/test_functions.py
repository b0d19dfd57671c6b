"""Every function is tested and documented, follows the query's time zone, and explains failures."""

import base64
import itertools
import json
import random
import re
import runpy
import time
from datetime import datetime, timedelta, timezone
from decimal import ROUND_HALF_UP, Decimal
from zoneinfo import ZoneInfo

import pytest

from lakedex import ROOT, Problem, Server


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        yield running


def failure(server, sql):
    with pytest.raises(Problem) as caught:
        server.query(sql)
    return caught.value.body


def test_every_function_is_in_a_sql_test(server):
    text = "\n".join(path.read_text() for path in (ROOT / "tests" / "sql").rglob("*.test")).lower()
    used = set(re.findall(r"(\w+)\(", text))
    used |= set(re.findall(r"(?<= )(?:div|not|like|ilike|rlike|[-+*/%&|^~<=>!]+)(?=[ a-z])", text))
    assert [row[0] for row in server.rows("SHOW FUNCTIONS") if row[0] not in used] == []


def test_the_list_in_the_docs_is_current(server):
    script = runpy.run_path(str(ROOT / "docs" / "write_functions.py"))
    assert script["PAGE"].read_text() == script["page_text"](server), "run docs/write_functions.py"


@pytest.mark.parametrize("name", ["America/Los_Angeles", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_times_follow_the_zone(server, name):
    rows = server.rows(
        """SELECT unix_seconds(t), CAST(t AS STRING), hour(t), CAST(t AS DATE),
                  date_format(t, 'yyyy-MM-dd HH:mm:ssxxx'), unix_seconds(date_trunc('day', t)),
                  unix_seconds(t + INTERVAL '1' DAY), unix_timestamp(CAST(t AS STRING))
           FROM (SELECT timestamp_seconds(1704067200 + id * 9000) AS t FROM range(3600))""",
        settings={"time_zone": name},
    )
    assert len(rows) == 3600
    for seconds, *answers in rows:
        local = datetime.fromtimestamp(seconds, timezone.utc).astimezone(ZoneInfo(name))
        earlier = local.replace(fold=0)
        assert answers == [
            local.strftime("%Y-%m-%d %H:%M:%S"),
            local.hour,
            local.date().isoformat(),
            local.isoformat(" "),
            earlier.replace(hour=0, minute=0, second=0).timestamp(),
            (earlier + timedelta(days=1)).timestamp(),
            earlier.timestamp(),
        ]


def test_a_failed_cast_shows_the_value_and_the_fix(server):
    body = failure(server, "SELECT CAST(s AS INT) FROM VALUES ('1'), ('78704-é') AS t(s)")
    assert body["code"] == "INVALID_CAST"
    assert "'78704-é'" in body["detail"] and "TRY_CAST" in body["hint"]


@pytest.mark.parametrize(
    "call, named",
    [
        ("format_string('%s', DATE '2024-01-02')", "not DATE"),
        ("format_string('%s', array(1))", "not ARRAY<INT>"),
        ("to_json(array(map(DATE '2024-01-02', 1)))", "keys"),
        ("from_json('x', 'a INT, _corrupt_record STRING')", "_corrupt_record"),
    ],
)
def test_what_spark_would_answer_otherwise_is_refused(server, call, named):
    assert named in failure(server, f"SELECT {call}")["detail"]


def test_a_wrong_argument_is_named(server):
    body = failure(server, "SELECT substr('a', DATE '2024-01-01')")
    assert "argument 2 of substr must be INT, not DATE" in body["detail"]
    assert "substr(text, position[, length])" in body["hint"]


@pytest.mark.parametrize(
    "call",
    [
        "repeat('abc', 2000000000)",
        "lpad('a', 2000000000, 'é')",
        "sequence(1, 2000000000)",
        "array_repeat(1, 2000000000)",
        "array_insert(array(1), 2000000000, 2)",
        "levenshtein(repeat('a', 100000), repeat('b', 100000))",
        "concat(repeat('a', 60), '!') RLIKE '^(a+)+$'",
    ],
)
def test_results_and_work_that_arguments_control_have_limits(server, call):
    assert failure(server, f"SELECT {call}")["code"] == "LIMIT_EXCEEDED"


def test_vectors_of_numbers_are_rounded_and_written_as_python_does(server):
    chance = random.Random(5)
    numbers = [chance.randint(-(2**bits), 2**bits) for bits in range(31) for _ in range(20)]
    numbers += [2**30, -(2**30), 0] + [5 * 10**power for power in range(9)]
    rows = ", ".join(f"({number}L)" for number in numbers)
    for digits in range(10):
        sql = f"""SELECT round(n, -{digits}), bround(n, -{digits}), string(n * 1e-{digits}BD),
                  base64(string(n)) FROM VALUES {rows} AS t(n)"""
        expected = [
            [
                int(Decimal(n).scaleb(-digits).to_integral(ROUND_HALF_UP).scaleb(digits)),
                round(n, -digits),
                f"{Decimal(n).scaleb(-digits):f}",
                base64.b64encode(str(n).encode()).decode(),
            ]
            for n in numbers
        ]
        assert server.rows(sql) == expected


def test_json_functions_take_only_what_python_parses(server):
    chance = random.Random(3)
    whole = '{"a": [1, -2.5e3, {"b": null}], "c": "x\\"y, long enough for a stride", "d": 7}'
    texts = ["{}", " { } ", "[]", "[ ]", "[1,]", "[,1]", '{"d":1,}', '{"d":1]', "{", "", "[1}"]
    for _ in range(400):
        at, text = chance.randrange(len(whole)), chance.choice([whole, f"[{whole}, 2]"])
        texts.append(text[:at] + chance.choice(["", " ", *'{}[]",:0e']) + text[at + 1:])
    sql = """SELECT get_json_object(t, '$.d'), from_json(t, 'd INT').d, json_object_keys(t),
             json_array_length(t) FROM (SELECT posexplode(:texts) AS (i, t)) ORDER BY i"""
    rows = server.rows(sql, params={"texts": {"value": texts, "type": "ARRAY<STRING>"}})
    assert len(rows) == len(texts)
    for text, row in zip(texts, rows):
        try:
            value = json.JSONDecoder().raw_decode(text.lstrip())[0]
        except ValueError:
            value = None
        fields = value if isinstance(value, dict) else {}
        keys = list(value) if isinstance(value, dict) else None
        length = len(value) if isinstance(value, list) else None
        assert row == [str(fields["d"]) if "d" in fields else None, fields.get("d"), keys, length]


@pytest.mark.parametrize("kinds", [7, 9000])
@pytest.mark.parametrize("accented_row", [None, 3, 8999])
def test_cached_text_counts_bytes_only_if_all_of_it_is_ascii(server, kinds, accented_row):
    chance = random.Random(kinds)
    words = ["".join(chance.choices("azAZ@[`{ ", k=chance.randrange(1, 40))) for _ in range(kinds)]
    texts = [words[i % kinds] for i in range(9000)]
    if accented_row:
        texts[accented_row] = "0123456789 é 0123456789 z"
    path = server.folder / f"text_{kinds}_{accented_row}.json"
    path.write_text("\n".join(json.dumps({"i": i, "s": text}) for i, text in enumerate(texts)))
    time.sleep(0.03)  # Until then the file may change again unnoticed, and so isn't cached.
    server.register("texts", path)
    sql = """SELECT length(s), substr(s, 12, 3), right(s, 14), upper(s), lower(s), instr(s, 'z'),
             lpad(s, 30, 'é') FROM texts ORDER BY i"""
    expected = [
        [len(s), s[11:14], s[-14:], s.upper(), s.lower(), s.find("z") + 1, s.rjust(30, "é")[:30]]
        for s in texts
    ]
    for _ in range(2):
        assert server.rows(sql) == expected


@pytest.mark.parametrize("old", ["a", "aa", "aba", "b" * 20, "é"])
@pytest.mark.parametrize("new", ["", "aa", "sixteen bytes ab", "seventeen bytes a"])
def test_replace_in_long_texts_agrees_with_python(server, old, new):
    chance = random.Random(2)
    pieces = [old, old, "a", "b", "c" * 37]
    texts = ["".join(chance.choices(pieces, k=count)) for count in range(90)] + [old * 300]
    rows = ", ".join(f"('{text}')" for text in texts)
    found = server.rows(f"SELECT replace(s, '{old}', '{new}') FROM VALUES {rows} t(s)")
    assert found == [[text.replace(old, new)] for text in texts]


@pytest.mark.parametrize("text_count", [3000, 10**6])
def test_expressions_on_a_large_dictionary_of_sparse_strings(server, text_count):
    """The texts repeat or don't, and those that the guard leaves out cannot be cast."""
    texts = [None if i % 5 else str(i * 7919 % text_count + 1) for i in range(120000)]
    texts = [f"é{text}" if text and text.endswith("7") else text for text in texts]
    path = server.folder / f"sparse_{text_count}.jsonl"
    path.write_text("".join(json.dumps({"s": text}) + "\n" for text in texts))
    server.register("sparse", path)
    sql = """SELECT replace(s, '1', 'one'), length(s) + 1, s IS NULL OR s > '5',
        IF(s LIKE 'é%', 0, CAST(s AS INT)) FROM sparse"""
    expected = [
        [s.replace("1", "one"), len(s) + 1, s > "5", 0 if s[0] == "é" else int(s)]
        if s
        else [None, None, True, None]
        for s in texts
    ]
    for _ in range(2):  # The second run finds the column in the cache.
        assert server.rows(sql) == expected


def test_like_agrees_with_regular_expressions(server):
    def spellings(letters):
        return ["".join(word) for n in range(6) for word in itertools.product(letters, repeat=n)]

    texts = [text + end for text in spellings("a\0é") for end in ("", "a" * 13)]
    path = server.folder / "spellings.jsonl"
    path.write_text("".join(json.dumps({"s": text}) + "\n" for text in texts))
    server.register("spellings", path)
    patterns = spellings("a\0é%_")[::7] + [f"{start}%" for start in spellings("a\0é")]
    counts = ", ".join(f"count_if(s LIKE '{p}')".replace("\0", r"\u0000") for p in patterns)
    expressions = [re.compile(p.replace("%", ".*").replace("_", ".")) for p in patterns]
    expected = [sum(bool(each.fullmatch(text)) for text in texts) for each in expressions]
    assert server.rows(f"SELECT {counts} FROM spellings") == [expected]
