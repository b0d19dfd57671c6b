"""Times that name no zone, in CSV, JSON and the names of folders. The instants are those that
Spark 4.1's own readers give."""

import json

import pytest
from text_files import Dataset, refusal

from lakedex import Server

# An ordinary time, one that Paris skips, one that it repeats, and one that has an offset.
TIMES = ["2024-01-31 12:00:00", "2024-03-31 02:30:00", "2024-10-27 02:30:00",
         "2024-01-31T12:00:00+05:00"]
SECONDS = {
    "UTC": [1706702400, 1711852200, 1729996200, 1706684400],
    "Europe/Paris": [1706698800, 1711848600, 1729989000, 1706684400],
    "-08:00": [1706731200, 1711881000, 1730025000, 1706684400],
}
TEXTS = {
    "csv": "n,t\n" + "".join(f"{n},{time}\n" for n, time in enumerate(TIMES)),
    "json": "".join(json.dumps({"n": n, "t": time}) + "\n" for n, time in enumerate(TIMES)),
}


@pytest.fixture(scope="module")
def service():
    with Server() as server:
        yield server


def seconds(service, name, zone, time="t"):
    sql = f"SELECT unix_seconds({time}) FROM {name} ORDER BY n"
    return [value for value, in service.rows(sql, settings={"time_zone": zone})]


@pytest.mark.parametrize("extension", TEXTS)
def test_each_query_reads_in_its_own_zone_unless_the_dataset_has_one(service, extension):
    data = Dataset(service, extension, TEXTS[extension])
    fixed = Dataset(service, extension, TEXTS[extension], time_zone="Europe/Paris")
    # An index waits for the file to settle, after which the cache takes it.
    service.create_index(data.name, data.name, ["n"])
    for zone in [*SECONDS] * 3:
        assert seconds(service, data.name, zone) == SECONDS[zone]
        assert seconds(service, fixed.name, zone) == SECONDS["Europe/Paris"]


def test_nested_times_and_patterns(service):
    nested = Dataset(service, "json", json.dumps({"n": 0, "s": {"ts": TIMES}}))
    spelled = Dataset(service, "csv", "n,t\n0,31/01/2024 12:00\n", schema="n INT; t TIMESTAMP")
    for zone, expected in SECONDS.items():
        assert seconds(service, nested.name, zone, "s.ts[1]") == expected[1:2]
        assert seconds(service, spelled.name, zone) == expected[:1]


def test_the_option_makes_instants_of_times_that_have_no_zone(service):
    text = f"n,t\n0,{TIMES[0]}\n"
    assert Dataset(service, "csv", text).types[1] == "TIMESTAMP_NTZ"
    data = Dataset(service, "csv", text, time_zone="-08:00")
    assert seconds(service, data.name, "Europe/Paris") == SECONDS["-08:00"][:1]
    assert "Mars" in refusal(400, Dataset, service, "csv", text, time_zone="Mars")["detail"]


def test_folders(service):
    for n, time in enumerate(TIMES[:3]):
        folder = service.folder / "hours" / f"t={time.replace(':', '%3A')}"
        folder.mkdir(parents=True)
        (folder / "a.csv").write_text(f"n\n{n}\n")
    schema = [{"name": "n", "type": "INT"}, {"name": "t", "type": "TIMESTAMP"}]
    service.register("hours", service.folder / "hours", schema=schema)
    for zone, expected in SECONDS.items():
        assert seconds(service, "hours", zone) == expected[:3]


def test_parquet_takes_the_option_only_for_its_folders(service):
    folder = service.folder / "days" / f"t={TIMES[0].replace(':', '%3A')}"
    folder.mkdir(parents=True)
    (folder / "a.parquet").write_bytes(
        service.request("POST", "/v1/queries?format=parquet", "SELECT 0 AS n").content)
    schema = [{"name": "n", "type": "INT"}, {"name": "t", "type": "TIMESTAMP"}]
    options = {"time_zone": "-08:00"}
    service.register("days", folder.parent, schema=schema)
    assert seconds(service, "days", "Europe/Paris") == SECONDS["Europe/Paris"][:1]
    service.register("days", folder.parent, schema=schema, options=options)
    assert seconds(service, "days", "Europe/Paris") == SECONDS["-08:00"][:1]
    refusal(400, service.register, "days", folder.parent, options=options)


def test_naming_utc_in_what_was_inferred_keeps_the_indexes(service):
    text = f"n,t,x,zip,local,day\n0,{TIMES[3]},1.5,007,{TIMES[0]},31/01/2024\n"
    data = Dataset(service, "csv", text)
    service.create_index("kept", data.name, ["t"])
    route = f"/v1/datasets/{data.name}"
    shown = service.call("GET", route)
    options = shown["options"] | {"time_zone": "UTC"}
    service.call("PUT", route, {"options": options, "schema": shown["schema"]})
    plan = service.explain(f"SELECT t FROM {data.name}", settings={"time_zone": "Europe/Paris"})
    assert {why["code"] for why in plan["why_not"]} <= {"COSTLIER", "NO_FILTER_ON_KEY"}


@pytest.mark.parametrize("kind", ["covering", "lookup", "skipping"])
def test_an_index_answers_only_for_the_zone_that_it_was_read_in(service, kind):
    filler = "n,t\n" + "9,2001-01-01 00:00:00\n" * 100_000
    data = Dataset(service, "csv", TEXTS["csv"], filler)
    for key in "nt":
        definition = {"name": f"{kind}_{key}", "dataset": data.name, "kind": kind}
        if kind == "skipping":
            definition["sketches"] = [{"type": "values", "expression": key}]
        else:
            definition["indexed_columns"] = [key]
        service.call("POST", "/v1/indexes", definition)

    def look_up(zone, instant):
        sql = f"SELECT count(*) FROM {data.name} WHERE t = timestamp_seconds({instant})"
        settings = {"time_zone": zone}
        assert service.rows(sql, settings=settings) == [[1]]
        codes = {why["index"]: why["code"]
                 for why in service.explain(sql, settings=settings)["why_not"]}
        assert codes[f"{kind}_n"] != "OTHER_TIME_ZONE"
        return codes.get(f"{kind}_t")

    serves = (None, "COSTLIER")
    assert look_up("Europe/Paris", SECONDS["Europe/Paris"][0]) == "OTHER_TIME_ZONE"
    assert look_up("UTC", SECONDS["UTC"][0]) in serves
    data.fields["options"] = {"time_zone": "UTC"}
    data.register()
    assert look_up("Europe/Paris", SECONDS["UTC"][0]) in serves
    data.fields["options"] = {"time_zone": "-08:00"}
    data.register()
    assert look_up("UTC", SECONDS["-08:00"][0]) == "DEFINITION_CHANGED"
    service.call("POST", f"/v1/indexes/{kind}_t/refresh")
    assert look_up("Europe/Paris", SECONDS["-08:00"][0]) in serves
