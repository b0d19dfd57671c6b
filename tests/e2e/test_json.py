"""JSON lines, arrays and documents: their shapes, late keys and types, and malformed text."""

import gzip
import json
from functools import partial

import pytest
from text_files import Dataset, refusal

from lakedex import Server

RECORDS = [
    {"id": 1, "name": 'Zoë "😀"\n', "day": "2024-01-31", "t": {"a": [1.5, None], "ok": True}},
    {"id": 2, "name": "", "day": None, "t": {"a": [], "ok": None}},
    {"id": 3, "name": None, "day": "2024-02-29", "t": None},
]


@pytest.fixture(scope="module")
def service():
    with Server("--threads", 3) as server:
        yield server


@pytest.fixture
def load(service):
    return partial(Dataset, service, "json")


def lines(records, **layout):
    return "".join(json.dumps(record, **layout) + "\n" for record in records)


FORMS = {
    "lines": lines(RECORDS),
    "crlf and bom": "\ufeff" + lines(RECORDS, ensure_ascii=False).replace("\n", "\r\n"),
    "indented documents": lines(RECORDS, indent=2),
    "array": json.dumps(RECORDS, separators=",:"),
    "indented array": json.dumps(RECORDS, indent="\t"),
    "gzip": gzip.compress(lines(RECORDS).encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(load, form):
    data = load(FORMS[form])
    assert data.types == ["INT", "STRING", "DATE", "STRUCT<a: ARRAY<DOUBLE>, ok: BOOLEAN>"]
    assert data.rows() == [list(record.values()) for record in RECORDS]
    assert data.rows("t.ok", "WHERE size(t.a) = 2") == [[True]]


def test_a_document_is_one_row(load):
    document = {"items": [{"n": n, "tags": ["a", str(n)]} for n in range(50_000)]}
    data = load(json.dumps(document, indent=1))
    assert data.rows() == [[document["items"]]]
    assert "inline" in data.notes[0]
    assert data.rows("inline(items)", "LIMIT 1") == [[0, ["a", "0"]]]


def advised(note):
    return note.split("SELECT ")[1].rstrip(".")


def test_a_document_of_arrays_is_told_how_to_become_rows(load):
    columns = load('{"x y": [1, 2], "z": ["a", "b"]}')
    assert columns.rows(advised(columns.notes[0])) == [[1, "a"], [2, "b"]]
    table = load('{"fields": ["a", "b"], "data": [[1, 2], [3, 4]]}')
    assert table.rows(advised(table.notes[1])) == [[[1, 2]], [[3, 4]]]
    assert load('{"a": 1, "b": 2}').notes == [None, None]


@pytest.mark.parametrize("count", [12, 1500])
@pytest.mark.parametrize("value", [lambda n: {"n": n}, lambda n: n / 2 if n else 0, "v{}".format])
def test_a_document_keyed_by_data_is_told_how_to_become_rows(load, count, value):
    document = {f"k{n}": value(n) for n in range(count)}
    note = load(json.dumps(document)).notes[0]
    assert "bare_values" in note
    assert dict(load(json.dumps(document), bare_values=True).rows(advised(note))) == document


def test_numbers_in_quotes_get_a_note(load):
    rows = [{"all": "9.5", "some": 9, "late": "9", "code": "007", "word": "1e"}] * 3000
    rows.append({"all": "-1e3", "some": "10", "late": "x", "code": "12", "word": "2"})
    data = load(lines(rows + [{"all": ""}]))
    assert set(data.types) == {"STRING"}
    assert ["numbers in quotes" in (note or "") for note in data.notes] == [1, 1, 0, 0, 0]
    assert load(lines(rows), schema="some INT").rows("max(`some`)") == [[10]]


def test_the_note_on_a_document_quotes_the_name(load):
    data = load('{"a`b": [{"n": 1}, {"n": 2}]}')
    assert data.rows(advised(data.notes[0])) == [[1], [2]]


@pytest.mark.parametrize("indent", [None, 1])
def test_lines_of_arrays(load, indent):
    arrays = [[n, n + 1] for n in range(60_000)]
    data = load(lines(arrays, indent=indent), "[7, 8]")
    assert data.rows() == [[array] for array in arrays + [[7, 8]]]
    assert "array_rows" in refusal(422, load, "[1]\n[2]\n", array_rows=False)["hint"]


def test_rows_that_are_not_objects(load):
    data = load("[[1, 2], null, [3]]")
    assert (data.names, data.rows()) == (["value"], [[[1, 2]], [None], [[3]]])
    assert refusal(422, load, '{"a": 1}\n7\n')["line"] == 2
    assert load('{"a": 1}\n7\n', on_error="skip").rows() == [[1]]


def test_keys_and_types_that_come_late(load):
    late = {"a": "007", "b": 2, "t": {"y": 3}}
    data = load(lines([{"a": 1, "t": {"x": 1}}] * 60_000 + [late]))
    assert data.types == ["STRING", "STRUCT<x: INT, y: INT>", "INT"]
    assert data.rows("count(b), count(t.y), min(a), max(a)") == [[1, 1, "007", "1"]]
    assert "line 60001" in data.notes[0]


def test_integers_are_exact(load):
    record = {"a": 2**53 + 1, "b": 10**24 + 1, "c": -(2**63)}
    data = load(lines([record]))
    assert data.types == ["BIGINT", "DECIMAL(38,0)", "BIGINT"]
    assert data.rows() == [list(record.values())]


def test_mixed_values_are_kept_as_text(load):
    data = load('{"v": {"a": [1, " "]}}{"v": [true]}{"v": 1.50}{"v": "x"}')
    assert data.rows() == [['{"a":[1," "]}'], ["[true]"], ["1.50"], ["x"]]


def test_keys_that_differ_in_case_are_both_kept(load):
    data = load('{"e": 1, "E": 2, "t": {"k": 3, "K": 4}, "": 5}')
    assert data.names == ["e", "E_1", "t", "_"]
    assert data.rows() == [[1, 2, {"k": 3, "K_1": 4}, 5]]


def test_objects_with_ever_new_keys_are_maps(load):
    records = [{"m": {f"k{n}": n}} for n in range(3000)]
    data = load(lines(records))
    assert data.types == ["MAP<STRING, INT>"]
    assert data.rows() == [[record["m"]] for record in records]


def test_later_files(load):
    data = load('{"a": 1, "t": {"x": [1]}}')
    data.add('{"new": 0, "t": {"y": 1}}')
    reply = data.query()
    assert reply["rows"] == [[1, {"x": [1]}], [None, {"x": None}]]
    assert reply["stats"]["unknown_columns"] == ["new", "t.y"]
    path = data.add('{"a": 3}\n{"t": {"x":\n[2.5]}}')
    place = {"file": str(path), "line": 3, "column_name": "t.x", "value": "2.5"}
    assert place.items() <= refusal(422, data.rows).items()


def test_a_declared_schema_binds_by_name(load):
    text = '{"s": 1, "N": "12", "d": "31/01/2024"}\n{"n": [], "s": "x"}\n{"n": 3,\n'
    schema = "n INT; d DATE; s STRING"
    reply = load(text, schema=schema, on_error="null").query()
    assert reply["rows"] == [[12, "2024-01-31", "1"], [None, None, "x"], [None, None, None]]
    assert reply["stats"]["bad_rows"] == 2
    assert load(text, schema=schema, on_error="skip").rows("s") == [["1"]]


@pytest.mark.parametrize(
    "text",
    ["01", "1.", "1e", "-", ".5", "+1", "nul", "'x'", '"\\x"', '"\\u12"', '"a\tb"', '"open', "[1,]",
     "[1 2]", '{"k" 1}', "{k: 1}", '{"k": 1,}', "1 // remark", "[}", "[" * 2000 + "]" * 2000],
    ids=lambda text: text[:12],
)
def test_malformed_text_is_refused_though_no_query_reads_it(load, text):
    content = f'{{"a": 1}}\n{{"a": 2, "b": {text}}}\n'
    assert refusal(422, load, content)["line"] == 2
    assert refusal(422, load(content, schema="a INT; c INT").rows, "count(*)")["line"] == 2


def test_binary_is_base64(load):
    text = '{"b": "AP8=", "l": ["YQ==", ""]}\n{"b": null}\n'
    data = load(text, schema="b BINARY; l ARRAY<BINARY>")
    assert data.rows("hex(b), hex(l[0]), length(l[1])") == [["00FF", "61", 0], [None] * 3]
    for value in ('"a!"', "1234"):
        problem = refusal(422, load(f'{{"b": {value}}}', schema="b BINARY").rows)
        assert (problem["line"], problem["value"]) == (1, value.strip('"'))


def test_a_blank_string_is_not_a_null(load):
    data = load('{"a": 1}')
    data.add('{"a": null}\n{"a": ""}')
    assert refusal(422, data.rows)["line"] == 2


def test_the_last_value_of_a_repeated_key_stands_in_a_map(service):
    text = '{"m": {"a": 1, "b": 2, "\\u0061": 3, "": 4, "b": 5}}\n{"m": {"a": 6}}\n'
    dataset = Dataset(service, "json", text, schema="m MAP<STRING, INT>")
    assert dataset.rows("m['a'], m['b'], size(m)") == [[3, 5, 3], [6, None, 1]]
