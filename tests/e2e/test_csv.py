"""CSV as people save it: what is inferred, what is declared, and what bad data gets."""

import bz2
import gzip
import io
import lzma
import random
import zipfile
from decimal import Decimal
from functools import partial

import pytest
from text_files import Dataset, refusal

from lakedex import PUBLIC_DATA, Server

INSPECTIONS = PUBLIC_DATA / "inspections" / "inspections.csv"
TABLE = 'id,name,day,amount\n1,Zoë,2024-01-31,1.5\n2,"b, c",2024-02-05,-7.25\n'
ROWS = [[1, "Zoë", "2024-01-31", 1.5], [2, "b, c", "2024-02-05", -7.25]]


@pytest.fixture(scope="module")
def service():
    with Server("--threads", 3, roots=[PUBLIC_DATA]) as server:
        yield server


@pytest.fixture
def csv(service):
    return partial(Dataset, service, "csv")


SAME_TABLE = {
    "plain": TABLE,
    "crlf": TABLE.replace("\n", "\r\n"),
    "cr": TABLE.replace("\n", "\r"),
    "bom": "\ufeff" + TABLE,
    "no last line end": TABLE.rstrip(),
    "blank lines": "\n" + TABLE.replace("\n2", "\n\n   \n2") + "\n\n",
    "trailing delimiter": TABLE.replace("\n", ",\n"),
    "trailing delimiter in rows": TABLE.replace("5\n", "5,\n"),
    "title": "Sales, by day\n\n" + TABLE,
    "padded title": "Sales,,,\nMade,2024-03-01,,\n,,,\n" + TABLE,
    "group names": "Who,,What,\n" + TABLE,
    "remarks": "# made by hand\n# id, name, day, amount\n" + TABLE,
    "sep line": "sep=,\n" + TABLE,
    "spaced": 'id, name, day, amount\n1, Zoë, 2024-01-31, 1.5\n2, "b, c", 2024-02-05, -7.25\n',
    "hive": TABLE.replace(",", "\x01").replace("\x01 ", ", "),
    "tabs": "id\tname\tday\tamount\n1\tZoë\t2024/1/31\t1.5\n2\tb, c\t2024/2/5\t-7.25\n",
    "german": "id;name;day;amount\n1;Zoë;31.01.2024;1,5\n2;b, c;05.02.2024;-7,25\n",
    "american": "id|name|day|amount\n1|Zoë|1/31/2024|15e-1\n2|b, c|2/5/2024|-7.25\n",
    "single quotes": "'id','name','day','amount'\n1,'Zoë',31 Jan 2024,1.5\n"
    "2,'b, c',5 Feb 2024,-7.25\n",
    "all quoted": '"id","name","day","amount"\n"1","Zoë","Jan 31, 2024","1.5"\n'
    '"2","b, c","Feb 5, 2024","-7.25"\n',
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_ordinary_form_gives_the_same_table(csv, form):
    data = csv(SAME_TABLE[form])
    assert data.names == ["id", "name", "day", "amount"]
    assert data.types == ["INT", "STRING", "DATE", "DOUBLE"]
    assert data.rows() == ROWS


def test_the_reply_is_a_definition_that_reads_the_same(csv):
    first = csv("Title\n\n" + SAME_TABLE["german"])
    expected = {"delimiter": ";", "skip_rows": 2, "decimal_mark": ",", "date_format": "d.M.yyyy"}
    assert expected.items() <= first.options.items()
    assert csv("Title\n\n" + SAME_TABLE["german"], **first.options).rows() == ROWS


@pytest.mark.parametrize(
    "text, names, rows",
    [
        ("c,c,,c_1\n1,2,3,4\n", ["c", "c_2", "_c2", "c_1"], [[1, 2, 3, 4]]),
        ("1,a\n2,b\n", ["_c0", "_c1"], [[1, "a"], [2, "b"]]),
        ("1,5;2,5\n3,5;4,5\n", ["_c0", "_c1"], [[1.5, 2.5], [3.5, 4.5]]),
        ("land,2019,2020\nx,1,2\n", ["land", "2019", "2020"], [["x", 1, 2]]),
        (",a\n0,x\n1,y\n", ["_c0", "a"], [[0, "x"], [1, "y"]]),
        ("name\nDoe, Jane\nRoe, Ann\n", ["name"], [["Doe, Jane"], ["Roe, Ann"]]),
        ('a\tb\n"Best" pie\t1\n', ["a", "b"], [['"Best" pie', 1]]),
        ('a,b\n1,5" nail\n2,bolt\n', ["a", "b"], [[1, '5" nail'], [2, "bolt"]]),
        ("a,b\n1,\n,\n,x\n", ["a", "b"], [[1, None], [None, None], [None, "x"]]),
        ("#,a\n1,x\n", ["#", "a"], [[1, "x"]]),
        ("#1,5\n#2,6\n3,7\n", ["_c0", "_c1"], [["#1", 5], ["#2", 6], ["3", 7]]),
        ("sep=;\na;b\nx;y\n", ["a", "b"], [["x", "y"]]),
        ('a, b\nx,"y, z"\nv, w\n', ["a", "b"], [["x", "y, z"], ["v", "w"]]),
        ("a\n1\n\n2", ["a"], [[1], [2]]),
        ("a,b\n", ["a", "b"], []),
        ("who,C\nx,C\ny,C\nz,\n", ["who", "C"], [["x", "C"], ["y", "C"], ["z", None]]),
        ("Al,F\nBo,F\nCy,F\n", ["_c0", "_c1"], [["Al", "F"], ["Bo", "F"], ["Cy", "F"]]),
        ("type,name\ntype,Al\ntype,Bo\n", ["type", "name"], [["type", "Al"], ["type", "Bo"]]),
        ("Who,Land\nA B,Land\nC D,Land\n", ["Who", "Land"], [["A B", "Land"], ["C D", "Land"]]),
        ("a,b\nx,b\na,b\na,b\n", ["a", "b"], [["x", "b"], ["a", "b"], ["a", "b"]]),
    ],
)
def test_headers_and_rows(csv, text, names, rows):
    data = csv(text)
    assert (data.names, data.rows(), data.rows("count(*)")) == (names, rows, [[len(rows)]])


@pytest.mark.parametrize(
    "cells, kind, values",
    [
        (["TRUE", "false", ""], "BOOLEAN", [True, False, None]),
        (["-2147483648", " 7 ", "+1"], "INT", [-(2**31), 7, 1]),
        (["2147483648", "9007199254740993"], "BIGINT", [2**31, 2**53 + 1]),
        (["9223372036854775808", "1"], "DECIMAL(38,0)", [2**63, 1]),
        (["9007199254740993", "0.5"], "DECIMAL(38,1)", [2**53 + 1, Decimal("0.5")]),
        ([".5", "NaN", "-inf"], "DOUBLE", [Decimal("0.5"), "NaN", "-Infinity"]),
        (["1/31/2024 1:05 PM"], "TIMESTAMP_NTZ", ["2024-01-31T13:05:00"]),
        (["2024-01-31", "2024-01-31T01:02:03"], "TIMESTAMP_NTZ",
         ["2024-01-31T00:00:00", "2024-01-31T01:02:03"]),
        (["2024-01", "2024-02"], "STRING", ["2024-01", "2024-02"]),
        (["+15551234567"], "STRING", ["+15551234567"]),
    ],
)
def test_types(csv, cells, kind, values):
    data = csv("n,v\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert (data.types[1], data.rows("v", exact=True)) == (kind, [[value] for value in values])


def test_zones_make_instants(csv):
    data = csv("t\n2024-01-31T01:00:00+01:00\n2024-01-31 00:00:00Z\n")
    assert data.types == ["TIMESTAMP"]
    assert data.rows("DISTINCT CAST(t AS STRING)") == [["2024-01-31 00:00:00"]]


@pytest.mark.parametrize(
    "cells, words, options, values",
    [
        (["501", "007"], ["leading zeros", "line 3"], {"allow_leading_zeros": True}, [501, 7]),
        (["+44", "1"], ["plus signs"], {"allow_plus_signs": True}, [44, 1]),
        (["1", "2", "NA"], ["1 value is not", '"NA" at line 4', "null_value"],
         {"null_value": "NA"}, [1, 2, None]),
        (["?", "?", "5"], ["2 values are not", "null_value"], {"null_value": "?"}, [None, None, 5]),
        (["01/02/2024"], ["day-first", "d/M/yyyy"], {"date_format": "d/M/yyyy"}, ["2024-02-01"]),
        (["1/2/85"], ["day-first", "2000 to 2099"], {"date_format": "d/M/yy"}, ["2085-02-01"]),
        (["1/31/24"], ["two-digit"], {"date_format": {"V": "M/d/yy"}}, ["2024-01-31"]),
        (["2024-01-31 01:02:03.123456001"], ["nanoseconds"], {"allow_rounding": True},
         ["2024-01-31T01:02:03.123456"]),
        (["0.33333333333333333333", "1e-05"], ["every digit"], {"allow_rounding": True},
         [1 / 3, 1e-05]),
        (["1,234"], ["thousands"], {"decimal_mark": ","}, [1.234]),
        (["1 234", "0.5"], ['decimal_mark to "." and thousands_mark to " "'],
         {"thousands_mark": " "}, [1234, 0.5]),
        (["1.234,5", "7"], ['thousands_mark to "."'], {"thousands_mark": "."}, [1234.5, 7]),
    ],
)
def test_a_guess_stays_text_and_the_note_gives_the_fix(csv, cells, words, options, values):
    text = "n;v\n" + "".join(f"1;{cell}\n" for cell in cells)
    data = csv(text)
    assert data.rows("v") == [[cell] for cell in cells]
    assert all(word in data.notes[1] for word in words), data.notes
    assert csv(text, **options).rows("v") == [[value] for value in values]


def test_notes_point_out_what_may_not_be_data(csv):
    assert "totals" in csv("item,n\nnail,1\nbolt,2\nTotal,3\n").notes[0]
    assert "currency" in csv("item,n\nnail,$1\nbolt,$2.50\n").notes[1]
    assert "skip_rows" in csv("Who,\nname,city\nAnn,Oslo\n").notes[1]
    assert "line 3" in csv("Title\n\n" + TABLE).notes[0]
    assert "option header" in csv("user,action\nuser,in\nuser,out\n").notes[0]
    assert "delimiter" in csv("a  b  c\nx  y  z\n").notes[0]


def test_a_later_time_keeps_its_nanoseconds_or_fails(csv):
    data = csv("t\n2024-01-31 01:02:03.123456000+01:00\n")
    assert (data.types, data.notes) == (["TIMESTAMP"], [None])
    data.add("t\n2024-01-31 01:02:03.1234567Z\n")
    assert "allow_rounding" in refusal(422, data.rows)["hint"]


def test_rows_of_bare_delimiters_are_left_out_only_on_request(csv):
    data = csv("a,b\n1,x\n,\n")
    assert data.rows() == [[1, "x"], [None, None]] and "(1 seen)" in data.notes[0]
    assert csv("a,b\n1,x\n,\n", skip_empty_rows=True).rows() == [[1, "x"]]


@pytest.mark.parametrize(
    "exact, rounded", [(2**60, 2**53 + 1), (2**130, 2**130 + 1), (-(2**1023), -(10**300))]
)
def test_a_later_integer_is_not_rounded_unless_allowed(csv, exact, rounded):
    for options in ({}, {"allow_rounding": True}, {"schema": "a DOUBLE"}):
        data = csv("a\n1.5\n", **options)
        data.add(f"a\n{exact}\n {rounded} \n")
        if options:
            assert data.rows() == [[1.5], [float(exact)], [float(rounded)]]
        else:
            problem = refusal(422, data.rows)
            assert problem["line"] == 3 and "allow_rounding" in problem["hint"]


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("long", ["1234567890.123456789", "-0.000123456789012345678"])
def test_a_later_fraction_is_not_rounded_unless_allowed(csv, mark, long):
    strict, lax = (csv(f"n;a\n1;1{mark}5\n", allow_rounding=allow) for allow in (False, True))
    for data in strict, lax:
        data.add(f"n;a\n2;{long}\n".replace(".", mark))
    assert lax.rows("a") == [[1.5], [float(long)]]
    assert "allow_rounding" in refusal(422, strict.rows)["hint"]


@pytest.mark.parametrize("options", [{}, {"allow_rounding": True}, {"decimal_mark": ","}])
def test_a_decimal_comma_in_a_cell_too_long_to_read_makes_a_string(csv, options):
    for length in (128, 129):
        cell = "1,5".ljust(length, "0")
        data = csv(f"n;a\n1;{cell}\n", delimiter=";", **options)
        assert data.rows("a") == [[1.5 if length == 128 else cell]]


def test_rounding_is_not_advised_for_an_overflow(csv):
    for options in ({}, {"schema": "a FLOAT"}):
        data = csv("a\n1.5\n", **options)
        data.add(f"a\n{'1' * (50 if options else 400)}.5\n")
        assert "allow_rounding" not in refusal(422, data.rows)["hint"]


def test_doubles_printed_with_needless_digits_are_not_rounded(csv):
    generator = random.Random(5)
    numbers = [generator.uniform(-1, 1) * 10 ** generator.randint(-3, 20) for _ in range(200)]
    for spelling in ("{:.20f}", "{:.60f}", "{:.18e}"):
        data = csv("a\n1e0\n" + "".join(spelling.format(x) + "\n" for x in numbers))
        assert data.rows() == [[1]] + [[float(spelling.format(x))] for x in numbers]


@pytest.mark.parametrize(
    "text, is_assumed",
    [
        ("Ann,Paris\nBob,Rome\n", True),
        ("Ann,NA\nBob,5\n", True),
        ("Our customers\nname\nAnn\n", True),
        ("name,age\nAnn,5\n", False),
    ],
)
def test_names_that_could_be_a_row_are_pointed_out(csv, text, is_assumed):
    assert ("header to false" in (csv(text).notes[0] or "")) == is_assumed
    assert "header to false" not in (csv(text, header=True).notes[0] or "")


def test_a_later_plus_sign_is_dropped_only_where_signs_were_seen(csv):
    data = csv("change,code,share\n+1,1,0.5\n-1,-1,+2\n")
    assert data.options["allow_plus_signs"] == ["change"]
    data.add("change,code,share\n+2,+44,+3\n")
    assert data.rows("sum(change), sum(share)") == [[2, 5.5]]
    assert "allow_plus_signs" in refusal(422, data.rows, "code")["hint"]
    data.add("share\n+15551234567\n")
    assert refusal(422, data.rows, "share")["value"] == "+15551234567"
    assert csv("a\n+44\n", schema="a INT").rows() == [[44]]
    assert csv("a,b\n+15551234567,+1\n", allow_plus_signs=["A"]).rows() == [[15551234567, "+1"]]
    assert "item 1" in refusal(400, csv, "a\n1\n", allow_plus_signs=["b"])["detail"]


def test_a_later_thousands_point_is_not_a_decimal_point(csv):
    data = csv("a;b;n\n1,5;2.25;7\n")
    data.add("n\n1.000\n")
    assert refusal(422, data.rows, "n")["value"] == "1.000"


def test_remarks_above_one_file_cost_another_no_rows(csv):
    data = csv("# station 4\n# by hand\n1,5,x\n2,6,y\n", "3,7,z\n")
    data.add("# later\n4,8,w\n")
    assert data.rows("_c0") == [[1], [2], [3], [4]]
    assert csv("# a\n1,5,x\n", "3,7,z\n", **data.options).rows("_c0") == [[1], [3]]


def test_a_short_file_without_the_title_is_not_passed_over(csv):
    data = csv("Sales by day\n\nn,s\n1,a\n", "Sales by day\n")
    assert data.rows() == [[1, "a"]]
    data.add("n,s\n2,b\n")
    assert "skip_rows" in refusal(422, data.rows)["detail"]
    data = csv("Staff\n\nAl,F\nBo,F\nCy,F\n")
    data.add("Di,M\nEd,M\nJo,M\n")
    assert "names none" in refusal(422, data.rows)["detail"]


def test_codes_in_folders_keep_their_zeros_and_signs(service):
    folder = service.folder / "codes" / "month=06" / "zip=00501" / "dial=+44"
    folder.mkdir(parents=True)
    (folder / "a.csv").write_text("n\n1\n")
    service.register("codes", service.folder / "codes")
    assert service.rows("SELECT * FROM codes WHERE zip = 501") == [[1, 6, "00501", "+44"]]


def test_comments_among_the_rows(csv, service):
    text = '# one\na,b\n1,x\n# two, "and\n2,"y\n#z"\n#3,w\n4,#\n# EOF'
    assert '"comment"' in refusal(422, csv, "a,b\n1,x\n# EOF\n")["hint"]
    data = csv(text, comment="#")
    assert (data.names, data.rows()) == (["a", "b"], [[1, "x"], [2, "y\n#z"], [4, "#"]])
    assert csv("Full name\n# note\nada\nBo\n", comment="#").rows() == [["ada"], ["Bo"]]
    service.call("PUT", '/v1/datasets/noted/files/a.csv?options={"comment":"%23"}', text)
    assert "comment" in refusal(400, service.query, "INSERT INTO noted VALUES (1, '')")["detail"]


def test_points_beside_decimal_commas_are_not_guessed(csv):
    assert csv("a;b\n1,5;1.234\n").rows() == [[1.5, "1.234"]]


def test_columns_may_spell_dates_differently(csv):
    data = csv("a,b\n31/01/2024,2024-01-31\n")
    assert data.options["date_format"] == {"a": "d/M/yyyy", "b": "iso"}
    assert data.rows("a = b") == [[True]]


def test_every_row_decides_the_type(csv):
    data = csv("v\n" + "1\n" * 700_000 + "2.5\n")
    assert (data.types, data.rows("sum(v)")) == (["DOUBLE"], [[700_002.5]])


@pytest.mark.parametrize("value", ["2.5", "9223372036854775808", "007", "+44", "x"])
def test_a_later_value_that_does_not_fit_is_an_error(csv, value):
    data = csv('s,v\n"a\nb",1\n')
    path = data.add(f's,v\n"c\nd",2\ne,{value}\n')
    problem = refusal(422, data.rows, "sum(v)")
    place = {"file": str(path), "line": 4, "column_name": "v", "value": value}
    assert place.items() <= problem.items() and "PUT" in problem["hint"]
    data.register()
    assert data.rows("CAST(v AS STRING)")[2] == [value]


def test_headers_bind_by_name(csv):
    data = csv("a,b\n1,x\n", "")
    data.add("B,c,A\ny,new,2\n")
    data.add("a\n3\n")
    reply = data.query()
    assert reply["rows"] == [[1, "x"], [2, "y"], [3, None]]
    assert reply["stats"]["unknown_columns"] == ["c"]
    data.register()
    assert data.rows("c") == [[None], ["new"], [None]]
    data.add("4,z\n")
    assert "names none" in refusal(422, data.rows)["detail"]
    assert "alike" in refusal(422, csv, "a;b\n" + "1;2\n" * 9, '"a","b"\n1,2\n')["hint"]


def test_a_declared_schema_binds_by_position_and_renames(csv):
    data = csv("a,b\n1,31/01/2024\n", "b,a\n01/02/2024,02\n", schema="n BIGINT; day DATE")
    assert data.rows("n, day") == [[1, "2024-01-31"], [2, "2024-02-01"]]
    assert csv("d\n19580329\n", schema="d DATE").rows() == [["1958-03-29"]]
    assert "date_format" in refusal(422, csv("d\n01021958\n", schema="d DATE").rows)["hint"]
    assert csv("1|x|\n", schema="n INT; s STRING").rows() == [[1, "x"]]
    assert "has 2" in refusal(400, csv, "a,b\n1,2\n", schema="a INT")["detail"]
    assert '"a"' in refusal(400, csv, "a,b\n1,2\n", schema="b INT; a INT")["detail"]
    assert "date_format" in refusal(400, csv, "d\n1/2/2024\n", schema="d DATE")["hint"]
    assert refusal(422, csv("v\n1.005\n", schema="v DECIMAL(5,2)").rows)["value"] == "1.005"


@pytest.mark.parametrize("broken", ["5", "5,6,7", '5,"open', '5,"a"b', "x,y"])
def test_one_broken_row_costs_one_row(csv, broken):
    rows = [f'{i},"text {i}"' for i in range(10_000)]
    text = "\n".join(["n,s", *rows[:5000], broken, *rows[5000:]])
    assert refusal(422, csv(text, schema="n INT; s STRING").rows)["line"] == 5002
    data = csv(text, schema="n INT; s STRING", on_error="skip")
    for items in ("count(*)", "count(s)", "count(*)"):
        reply = data.query(items)
        assert (reply["rows"], reply["stats"]["bad_rows"]) == ([[10_000]], 1)


def test_a_malformed_row_stops_inference(csv):
    problem = refusal(422, csv, "a,b\n1,2\n3\n4,5\n")
    assert problem["line"] == 3 and problem["file"].endswith("0.csv")
    assert "starts '3' has 1 field" in problem["detail"]
    assert csv("a,b\n1,2\n3\n", on_error="null").rows() == [[1, 2], [3, None]]
    assert "empty" in refusal(422, csv, "\n")["detail"]


@pytest.mark.parametrize("encoding", ["windows-1252", "UTF-16", "UTF-16LE"])
def test_other_encodings_are_named_not_guessed(csv, encoding):
    assert '"encoding"' in refusal(422, csv, TABLE.encode(encoding))["hint"]
    assert csv(TABLE.encode(encoding), encoding=encoding).rows() == ROWS


def test_invalid_bytes_never_come_out(csv):
    data = csv("s\na\n")
    data.add(b"s\nb\n\xe9\n")
    problem = refusal(422, data.rows)
    assert problem["line"] == 3 and '"encoding"' in problem["hint"]


@pytest.mark.parametrize(
    "options, word",
    [
        ({"delimeter": ";"}, "delimiter"),
        ({"sep": ";"}, "delimiter"),
        ({"multiLine": True}, "Leave it out"),
        ({"delimiter": "||"}, "one ASCII"),
        ({"encoding": "klingon"}, "klingon"),
        ({"on_error": "ignore"}, "skip"),
        ({"date_format": "YYYY-ww"}, "pattern"),
        ({"date_format": {"dya": "iso"}}, "dya"),
        ({"skip_rows": -1}, "negative"),
    ],
)
def test_bad_options_are_named(csv, options, word):
    assert word in str(refusal(400, csv, TABLE, **options))


def test_limits_are_named(csv):
    assert "20000" in refusal(413, csv, "c," * 20_000 + "c")["detail"]
    problem = refusal(413, csv, "n,s\n1,a\n2," + "x" * (65 << 20))
    assert "64 MB" in problem["detail"] and problem["line"] == 3


@pytest.mark.parametrize("extension, packer", [("csv.gz", gzip), ("csv.bz2", bz2)])
def test_a_large_compressed_file_is_read_in_order(service, extension, packer):
    text = "n,s\n" + "".join(f'{i},"a\n{i * 7919 % 1000}"\n' for i in range(300_000))
    packed = b"".join(packer.compress(part.encode(), 1) for part in (text[:999], "", text[999:]))
    data = Dataset(service, extension, packed)
    assert data.rows("n", "WHERE n % 50000 = 1") == [[n] for n in range(1, 300_000, 50_000)]
    assert data.rows("count(DISTINCT s), sum(n)") == [[1000, sum(range(300_000))]]
    data.add(packed[:-100])
    assert "truncated" in refusal(422, data.rows, "count(*)")["detail"]


def test_a_folder_of_compressed_files_is_read_in_order(service):
    parts = [range(start, start + 100_000) for start in range(0, 600_000, 100_000)]
    texts = ["n,s\n" + "".join(f"{n},row {n * 7919}\n" for n in part) for part in parts]
    data = Dataset(service, "csv.gz", *(gzip.compress(text.encode(), 1) for text in texts))
    assert data.rows("n", "WHERE n % 30000 = 1") == [[n] for n in range(1, 600_000, 30_000)]
    assert data.rows("n", "WHERE n > 99997 LIMIT 3") == [[99_998], [99_999], [100_000]]
    assert data.rows("count(DISTINCT s), sum(n)") == [[600_000, sum(range(600_000))]]


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_tables_of_r_have_no_name_for_their_row_names(csv, delimiter):
    lines = [['"mpg"', '"cyl"'], ['"Mazda RX4"', "21", "6"], ['"Datsun 710"', "22.8", "4"]]
    data = csv("".join(delimiter.join(line) + "\n" for line in lines))
    assert data.names == ["_c0", "mpg", "cyl"]
    assert data.rows() == [["Mazda RX4", 21, 6], ["Datsun 710", 22.8, 4]]


@pytest.mark.parametrize(
    "text, names, rows",
    [
        (" id  name    kg\n  1  Ann   60.5 \n 22  Bo    7\n", ["id", "name", "kg"],
         [[1, "Ann", 60.5], [22, "Bo", 7]]),
        ("   1   -.5\n  20  1.25\n", ["_c0", "_c1"], [[1, -0.5], [20, 1.25]]),
        ("a b c\n5 162 60\n12 101 101\n", ["a", "b", "c"], [[5, 162, 60], [12, 101, 101]]),
        ('"a" "b" "c"\n"x"  1\n"y" 2 3\n', ["a", "b", "c"], [["x", None, 1], ["y", 2, 3]]),
        ("a b c\n1 2 3\n4 5 6\n", ["a", "b", "c"], [[1, 2, 3], [4, 5, 6]]),
        ("1.5 2 iris\n2.5 3 rose\n", ["_c0", "_c1", "_c2"], [[1.5, 2, "iris"], [2.5, 3, "rose"]]),
        ("at\n31 Jan 2024\n 1 Feb 2024\n", ["at"], [["2024-01-31"], ["2024-02-01"]]),
    ],
)
def test_spaces_divide_only_what_are_plainly_columns(csv, text, names, rows):
    data = csv(text)
    assert (data.names, data.rows()) == (names, rows)


@pytest.mark.parametrize(
    "lines",
    [
        ["a b", "12 High", "7  Low"],
        ["phone number", "555 0123", "555  0124"],
        ["Mobile phone number", "555 123 4567", "555 123 4568"],
        ["Home phone number", "020 7946 1958", "0161 496 1000"],
        ["Size in cm", "1.5 x 2.5", "3 x 4"],
        ["Test score", "absent", "90", "85", "70"],
        ["House number", "Flat 2", "12a", "90", "85", "70"],
        ["Guest names", "", "Ada", "Bo"],
        ["what they wrote to us", "", "Great product", "It broke fast"],
    ],
)
def test_one_column_with_spaces_is_read_whole(csv, lines):
    data = csv("\n".join(lines) + "\n")
    assert (data.names, data.rows()) == (lines[:1], [[line] for line in lines[1:] if line])


def test_single_spaces_still_mark_empty_fields(csv):
    assert csv("a b c\nx  z\n4 5 \n", delimiter=" ").rows() == [["x", None, "z"], ["4", 5, None]]
    data = csv("1  3\n4  6\n", delimiter=" ", schema="a INT; b INT; c INT")
    assert data.rows() == [[1, None, 3], [4, None, 6]]
    assert csv("lat lon\n1.5 2.5\n", schema="at STRING").rows() == [["1.5 2.5"]]


def test_a_gap_in_aligned_columns_is_not_closed_up(csv):
    data = csv('a    b  c\n"x y"  2  ""\n', delimiter=" ")
    assert data.rows() == [["x y", 2, ""]]
    data.add("a  b  c\nz     3 \n")
    assert "has 2 fields" in refusal(422, data.rows)["detail"]


def test_a_short_header_without_quotes_is_not_guessed(csv):
    text = "mpg,cyl\nMazda,21,6\nDatsun,22,4\n"
    assert "row_names" in refusal(422, csv, text)["hint"]
    assert csv(text, row_names=True).rows("_c0, cyl") == [["Mazda", 6], ["Datsun", 4]]


def test_rows_are_not_written_under_a_short_header(service):
    service.call("PUT", "/v1/datasets/named_rows/files/a.csv", '"x"\n"1",5\n"2",6\n')
    problem = refusal(400, service.query, "INSERT INTO named_rows VALUES (3, 7)")
    assert "row_names" in problem["detail"]


def test_files_of_other_kinds_are_named(service, csv):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("a.csv", TABLE)
    for extension in ("csv", "xlsx"):
        assert "ZIP" in refusal(422, Dataset, service, extension, archive.getvalue())["detail"]
    packed = lzma.compress(TABLE.encode())
    assert "gzip" in refusal(422, Dataset, service, "csv.xz", packed)["hint"]
    assert csv("BZh9,ARROW1\n1,2\n").rows() == csv("ARROW1,b\n1,2\n").rows() == [[1, 2]]


def test_reading_the_same_files_again_keeps_the_given_options(service):
    route = "/v1/datasets/again"
    service.call("PUT", route + '/files/a?format=csv&options={"null_value":"NA"}', "a\n1\nNA\n")
    service.call("PUT", route + "/files/b", "a,b\n2,x\n")
    for _ in range(2):
        service.call("PUT", route)
        assert service.rows("SELECT * FROM again") == [[1, None], [None, None], [2, "x"]]
    service.call("PUT", route, {"options": {}})
    assert service.rows("SELECT a FROM again") == [["1"], ["NA"], ["2"]]
    for name in "ab":
        service.call("DELETE", f"{route}/files/{name}")
    assert "Upload a file" in refusal(409, service.call, "PUT", route)["hint"]


def test_mistaken_uploads_say_what_to_do(service):
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    reply = service.request("PUT", "/v1/datasets/form/files/a.csv", "--b\r\n\r\n1\r\n--b--", form)
    assert reply.status == 400 and "curl -T" in reply.json()["hint"]
    for rest, status in (("", 404), ("piped", 400)):
        reply = service.request("PUT", f"/v1/datasets/piped/files/{rest}", TABLE)
        assert reply.status == status and ".csv" in reply.json()["hint"]
    joined = service.call("PUT", "/v1/datasets/joined/files/a.csv", TABLE.replace("\n", ""))
    assert "curl -T" in joined["schema"][0]["note"]


@pytest.mark.skipif(not INSPECTIONS.exists(), reason="the public data is absent")
def test_restaurant_inspections(service):
    schema = {each["name"]: each for each in service.register("found", INSPECTIONS)["schema"]}
    assert schema["Inspection Date"]["type"] == "DATE"
    assert schema["Zip Code"]["type"] == "STRING" and "10 values" in schema["Zip Code"]["note"]
    assert service.rows("SELECT count(*) FROM found") == [[25_331]]
    figures = [[1564, 141_007]]
    sql = "SELECT count(*), sum(score) FROM {} WHERE {}"
    assert service.rows(sql.format("found", "`Zip Code` = '78704'")) == figures
    names = ["name", "zip_code", "day", "score", "address", "facility", "process"]
    types = ["STRING", "BIGINT", "DATE", "INT", "STRING", "BIGINT", "STRING"]
    declared = [{"name": name, "type": kind} for name, kind in zip(names, types)]
    service.register("logs", INSPECTIONS, schema=declared, options={"on_error": "null"})
    assert service.rows(sql.format("logs", "zip_code = 78704")) == figures
    reply = service.query("SELECT count(*), count(zip_code), count(day) FROM logs")
    assert (reply["rows"], reply["stats"]["bad_rows"]) == ([[25_331, 25_321, 25_331]], 10)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_one_column_tells_null_from_the_empty_string(csv, service, ending):
    def lines(*texts):
        return "".join(text + ending for text in texts)

    from_postgres = csv(lines("s", "", "x", '""', "", "y", ""))
    assert from_postgres.rows() == [[None], ["x"], [""], [None], ["y"], [None]]
    service.create_index("lone", from_postgres.name, ["s"], kind="lookup")
    assert from_postgres.rows("count(*)", "WHERE s IS NULL") == [[3]]
    service.call("DELETE", f"/v1/datasets/{from_postgres.name}?cascade=true")
    for text, rows, kept in [('""', [[None]], [[""]]), ("", [], [[None]])]:
        unclear = csv(lines("s", text, "x"))
        assert unclear.rows() == rows + [["x"]] and "keep_blank_lines" in unclear.notes[0]
        assert csv(lines("s", text, "x"), keep_blank_lines=True).rows() == kept + [["x"]]
    assert csv(lines("s", "x", ""), header=True).notes == [None]
    refusal(400, csv, TABLE, keep_blank_lines=True)


def test_lines_above_a_table_of_one_column(csv):
    from_excel = csv("sep=,\nname\nAda\nBo\n")
    assert from_excel.names == ["name"] and from_excel.rows() == [["Ada"], ["Bo"]]
    assert "skip_rows" in csv("# Exported\nname\nAda\n").notes[0]
    for title in ("Sales\n\n", "Sales, by day\nAll shops\n\n", "# Exported\n# by hand\n"):
        data = csv(title + "amount\n1\n2\n3\n4\n")
        assert (data.names, data.rows("sum(amount)")) == (["amount"], [[10]])
        assert "below a title" in data.notes[0]
    for title in ("Staff list\r\n\r\n", "# Exported today\n# by hand\n"):
        data = csv(title + "name\nAda\nBo\n")
        assert (data.names, data.rows()) == (["name"], [["Ada"], ["Bo"]])
    assert csv("Staff list\nname\nAda\n", schema="name STRING").rows() == [["Ada"]]
    # Each of these could as well be a header and its rows, so no line is left out.
    unclear = csv("amount\nunknown\n1\n2\n")
    assert unclear.rows() == [["unknown"], ["1"], ["2"]] and "skip_rows" in unclear.notes[0]
    for title in ("Sales by day\n", 'All sales\n""\n'):
        assert "skip_rows" in csv(title + "amount\n1\n2\n3\n").notes[0]
    assert csv("code\nA1\n\nB2\n1\n2\n").rows() == [["A1"], ["B2"], ["1"], ["2"]]
    assert csv("# of rooms\nstudio\n1\n2\n").rows() == [["studio"], ["1"], ["2"]]
    assert csv("code\nA1\n\nB2\n1\n2\n3\n").rows("count(*)") == [[5]]
    assert csv("amount\nunknown\n1\n2\n3\n").rows("count(*)") == [[4]]
    for gaps in ('\n""\nAda\nBo\n', "\n\nAda\n\nBo\n", "\n\nAda King\nBo\n", "\nAda King\n\nBo\n"):
        assert csv("full name" + gaps).rows("count(`full name`)") == [[2]]
    assert csv("name\n\nAda\nBo\n").rows() == [["Ada"], ["Bo"]]
    assert csv("n\n\nfew\n1\n", keep_blank_lines=True).rows() == [[None], ["few"], ["1"]]


def test_a_zstd_window_past_the_limit_is_not_called_damage(csv):
    # A frame with a window of 2 GB, and one last block of four raw bytes.
    frame = b"\x28\xb5\x2f\xfd\x00\xa8\x21\x00\x00a\n1\n"
    assert "--long" in refusal(413, csv, frame)["hint"]
