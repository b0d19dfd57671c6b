"""What a new user meets: the commands in the README and from `make run`, and the console."""

import os
import re
import subprocess

import pytest
from checked import Checked
from lakedex import BINARY, ROOT


@pytest.fixture
def started(tmp_path):
    """Gives the address and the commands that `make run` prints, run in an empty folder."""
    env = {**os.environ, "LAKEDEX_LISTEN": "127.0.0.1:0"}
    command = [ROOT / "scripts" / "run.sh", BINARY]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as run:
        try:
            address = run.stdout.readline().split("//")[1].strip()
            first = next(line for line in run.stdout if line.startswith("curl "))
            yield address, first + "".join(iter(run.stdout.readline, "\n"))
        finally:
            run.terminate()


def run_commands(script, folder):
    strict = 'set -e; curl() { command curl -sS --fail-with-body "$@"; }\n'
    run = subprocess.run(["sh", "-c", strict + script], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def test_the_commands_in_the_readme_reach_an_indexed_query(started, tmp_path):
    blocks = re.findall(r"^```sh\n(curl .*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    script = re.sub(r"(localhost|127\.0\.0\.1):7070", started[0], "".join(blocks))
    assert "Indexes used: by_zip" in run_commands(script, tmp_path)


def test_the_commands_that_make_run_prints_reach_an_indexed_query(started, tmp_path):
    assert "Indexes used: by_zip" in run_commands(started[1], tmp_path)


def test_the_version_is_the_newest_in_the_changelog():
    newest = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1]
    assert subprocess.check_output([BINARY, "--version"], text=True) == f"lakedex {newest}\n"


def test_every_file_of_the_console_is_served_without_a_token():
    with Checked(env={"LAKEDEX_TOKEN": "secret"}) as server:
        for path in (ROOT / "api" / "console").iterdir():
            if path.suffix != ".ts":
                assert server.request("GET", f"/console/{path.name}").content == path.read_bytes()
        page = server.request("GET", "/")
        assert page.headers.get_content_type() == "text/html"
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert server.refusal("GET", "/console/other.js") == (404, "NOT_FOUND")


@pytest.fixture(scope="module")
def server():
    with Checked() as server:
        server.write("sub/towns.csv", "town,size\nOslo,7\nBergen,3\n")
        server.register("towns", "sub/towns.csv")
        yield server


def test_a_relative_path_may_start_from_a_root(server):
    for path in ("sub", "sub/t*.csv", "*/towns.csv"):
        assert server.register("again", path)["path"] == f"{server.folder}/{path}"
    typo = server.request("PUT", "/v1/datasets/again", {"path": "sub/town.csv"}).json()
    assert typo["code"] == "PATH_NOT_FOUND" and f"{server.folder}/sub/town.csv" in typo["detail"]
    for path in ("../absent.csv", "sub/../..", "home/catalog.db"):
        assert server.refusal("PUT", "/v1/datasets/again", {"path": path}) == (403, "FORBIDDEN")


def test_an_option_is_set_without_repeating_the_path(server):
    server.write("birds.dat", "mass\n3750\nNA\n")
    server.register("birds", "birds.dat", format="csv")
    server.call("PUT", "/v1/datasets/birds", {"options": {"null_value": "NA"}})
    assert server.rows("FROM birds") == [[3750], [None]]
    assert server.refusal("PUT", "/v1/datasets/unknown", {}) == (400, "BAD_REQUEST")


@pytest.mark.parametrize(
    "route, body, advice",
    [
        ("datasets", {"name": "a", "path": "a.csv", "header": False}, '"options": {"header"'),
        ("datasets", {"name": "a", "path": "a.csv", "schema": "a INT"}, '"type": "INT"'),
        ("datasets", "town,size", "curl -T FILE .../v1/datasets/NAME/files/"),
        ("indexes", {"columns": "town"}, '"included_columns": ["price"]}.'),
        ("indexes", {"name": "i", "dataset": "towns", "indexed_columns": ["qqqq"]}, "DESCRIBE"),
        ("advice", "FROM towns", '{"queries"'),
        ("queries", {"sql": "FROM towns", "format": "csv"}, "?format=csv"),
        ("queries", {"sql": "FROM towns", "output": {"path": "a.csv"}}, "--write-root FOLDER"),
        ("queries", "SET TIME ZONE 'Asia/Tokyo'", '"time_zone"'),
        ("queries", "SHOW COLUMNS FROM towns", "DESCRIBE name"),
        ("queries", "DELETE FROM towns", "CREATE OR REPLACE TABLE"),
        ("queries", "SELECT sum(town) FROM towns", "null_value"),
        ("queries", "FROM my-towns", "backticks"),
        ("queries", "SELECT avg(unit price) FROM towns", "backticks"),
        ("queries", "FROM towns WHERE unit price > 3", "backticks"),
        ("queries", "SELECT [unit price] FROM towns", "backticks"),
        ("datasets/t/files/", "a\n1\n", "curl -T"),
        ("queries", "SELECT name.common FROM (SELECT 1 AS `name.common`) t", "`name.common`"),
        ("queries", "SELECT * EXCLUDE (size) FROM towns", "EXCEPT"),
        ("queries", "FROM towns WHERE town = Bergen", "single quotes"),
    ],
)
def test_a_mistake_is_told_what_to_do(server, route, body, advice):
    assert advice in server.request("POST", f"/v1/{route}", body).json()["hint"]


@pytest.mark.parametrize("rest", ["files", "towns.csv"])
def test_an_upload_that_misses_its_route_is_shown_the_way(server, rest):
    assert "/files/" in server.request("PUT", f"/v1/datasets/t/{rest}", "a\n1\n").json()["hint"]


def test_curl_cannot_join_a_filter_to_a_comment(server):
    def ask(flag, sql):
        (server.folder / "q.sql").write_text(sql)
        command = ["curl", "-s", f"{server.url}/v1/queries?format=csv", flag, "@q.sql"]
        return subprocess.check_output(command, cwd=server.folder, text=True)

    sql = "SELECT town FROM towns -- large ones\n WHERE size > 5\n"
    assert ask("--data-binary", sql) == "town\nOslo\n"
    assert "--data-binary" in ask("-d", sql)
    assert "--data-binary" in ask("-d", "SELECT town\nFROM towns\nLIMIT 1")
    assert "--data-binary" in ask("-d", "SELECT town FROM towns GROUP BY town\nORDER BY town")
    assert ask("-d", "SELECT /* it's -- */ '\\'--' AS `--`") == "--\n'--\n"


def test_a_quote_that_titles_make_look_broken_points_to_them(server):
    text = 'Census\n"region","zone"\n"north","1",5,5\n' + ',"2",6,6\n' * 9
    reply = server.request("PUT", "/v1/datasets/census/files/a.csv", text).json()
    assert "quoted" in reply["detail"] and "skip_rows" in reply["hint"]


def test_a_workbook_is_a_reply_and_not_an_output(tmp_path):
    with Checked("--write-root", tmp_path) as writer:
        body = {"sql": "SELECT 1", "output": {"path": str(tmp_path / "a.xlsx")}}
        assert "?format=xlsx" in writer.request("POST", "/v1/queries", body).json()["hint"]


def test_spaces_delimit_decimal_numbers_but_not_groups_of_digits(server):
    server.call("PUT", "/v1/datasets/grid/files/a.csv", "59 32.1 1e-3\n48 21.6 2.5\n")
    assert server.rows("FROM grid") == [[59, 32.1, 0.001], [48, 21.6, 2.5]]
    amounts = server.call("PUT", "/v1/datasets/amounts/files/a.csv", "1 234.5\n2 345.5\n")
    assert len(amounts["schema"]) == 1


def test_a_fraction_in_text_beside_an_integer_points_to_a_cast(server):
    sql = "SELECT lat FROM VALUES ('42.5') t(lat) WHERE {} > 7"
    assert "DOUBLE" in server.request("POST", "/v1/queries", sql.format("lat")).json()["hint"]
    assert server.rows(sql.format("CAST(lat AS DOUBLE)")) == [["42.5"]]
