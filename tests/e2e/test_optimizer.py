"""What each rule does to a plan, as explain shows it, and that the answer stays the same."""

import pytest

from lakedex import Problem, Server, plan_nodes

SALES = 3000
NO_RULES = {"optional_rules": False}


@pytest.fixture(scope="module")
def shop():
    tables = {
        "sales": "item,store,price,units\n"
        + "".join(f"{n % 50},{n % 6},{n % 97},{n % 50}\n" for n in range(SALES)),
        "items": "id,brand\n" + "".join(f"{n},b{n % 4}\n" for n in range(1, 41)),
        "stores": "id,size\n" + "".join(f"{n},{n * 10}\n" for n in range(6)),
    }
    with Server("--threads", 2) as server:
        for name, text in tables.items():
            (server.folder / f"{name}.csv").write_text(text)
            server.register(name, server.folder / f"{name}.csv")
        yield server


def shape(node):
    """A plan on one line, without its projections. Scans show how many filters they have."""
    inputs = ", ".join(shape(child) for child in node["children"])
    if node["op"] == "Project":
        return inputs
    if node["op"] == "Scan":
        return node["dataset"] + "?" * len(node["pushed_filters"])
    name = node["type"] if node["op"] == "Join" else node["op"]
    return f"{name}({inputs})" if inputs else name


def sorted_rows(server, sql, **fields):
    return sorted(server.rows(sql, **fields), key=repr)


JOINED = "FROM sales JOIN items ON item = id"
OUTER = "FROM sales LEFT JOIN items ON item = id"
TOTALS = "WITH t AS (SELECT store, sum(price) AS p FROM sales GROUP BY store)"

REWRITES = [
    ("push_filters", "SELECT * FROM sales, items WHERE item = id AND price < 90",
     "inner(sales?, items)"),
    ("push_filters", "SELECT store FROM sales GROUP BY store HAVING store > 1 AND count(*) > 1",
     "Filter(Aggregate(sales?))"),
    ("push_join_conditions", f"SELECT * {OUTER} AND brand = 'b1' AND price > 5",
     "left(sales, items?)"),
    ("infer_filters", f"SELECT * {JOINED} WHERE id < 30", "inner(sales?, items?)"),
    ("derive_filters",
     f"SELECT * {JOINED} WHERE price < 50 AND brand = 'b1' OR price > 90 AND brand = 'b2'",
     "inner(sales?, items?)"),
    ("factor_disjunctions",
     "SELECT * FROM sales, items WHERE item = id AND price = 1 OR item = id AND price > 9",
     "inner(sales?, items)"),
    ("outer_to_inner_join", f"SELECT * {OUTER} WHERE brand = 'b1'", "inner(sales, items?)"),
    ("outer_to_anti_join", f"SELECT * {OUTER} WHERE id IS NULL", "anti(sales, items)"),
    ("mark_to_semi_join", "SELECT * FROM sales WHERE item IN (SELECT id FROM items)",
     "semi(sales, items)"),
    ("simplify_joins", "SELECT * FROM items RIGHT JOIN sales ON item = id", "left(sales, items)"),
    ("propagate_empty", f"SELECT * {JOINED} WHERE 1 = 0", "Values"),
    ("decorrelate", "SELECT (SELECT count(*) FROM sales WHERE item = id) FROM items",
     "left(items, Aggregate(sales))"),
    ("unnest", "SELECT id, (SELECT size FROM stores s WHERE s.id < i.id ORDER BY 1 LIMIT 1) "
     "FROM items i", "single(items, Filter(Window(inner(Aggregate(items), stores))))"),
    ("simplify_aggregates", "SELECT DISTINCT * FROM (SELECT store FROM sales GROUP BY store)",
     "Aggregate(sales)"),
    ("remove_sorts", "SELECT sum(price) FROM (SELECT * FROM sales ORDER BY item)",
     "Aggregate(sales)"),
    ("merge_unions", "SELECT id FROM items UNION ALL (SELECT id FROM stores UNION ALL SELECT 1)",
     "Union(items, stores, Values)"),
    ("push_limits", "SELECT id FROM items UNION ALL SELECT id FROM stores LIMIT 99",
     "Limit(Union(Limit(items), Limit(stores)))"),
    ("top_n", "SELECT price + 1 FROM sales ORDER BY price LIMIT 3", "TopN(sales)"),
    ("prune_columns", "SELECT id FROM (SELECT id, rank() OVER (ORDER BY brand) FROM items)",
     "items"),
    ("merge_aggregates", "SELECT (SELECT min(price) FROM sales), (SELECT max(item) FROM sales)",
     "Aggregate(sales)"),
    ("share_subplans", f"{TOTALS} SELECT * FROM t UNION ALL SELECT * FROM t",
     "Union(Shared(Aggregate(sales)), Shared)"),
    ("cascade_grouping_sets", "SELECT store, avg(price) FROM sales GROUP BY ROLLUP (store)",
     "Union(Shared(Aggregate(sales)), Shared(Aggregate(Shared)))"),
    ("push_aggregates", "SELECT a.item, max(b.price), sum(a.price), count(*), avg(b.units) "
     "FROM sales a JOIN sales b ON a.item = b.item GROUP BY a.item",
     "Aggregate(inner(Shared(Aggregate(sales)), Shared))"),
    ("push_aggregates", f"SELECT brand, sum(price), count(*) {JOINED} GROUP BY brand",
     "Aggregate(inner(Aggregate(sales), items))"),
]


@pytest.mark.parametrize("rule, sql, expected", REWRITES, ids=[each[0] for each in REWRITES])
def test_rule_changes_the_plan_but_not_the_answer(shop, rule, sql, expected):
    plans = shop.explain(sql)
    assert rule in plans["rules"]
    assert shape(plans["optimized"]) == expected
    assert sorted_rows(shop, sql) == sorted_rows(shop, sql, settings=NO_RULES)


@pytest.mark.parametrize(
    "written, pushed",
    [
        ("price < 2 + 3", "(price < 5)"),
        ("NOT (5 <= price)", "(price < 5)"),
        ("CAST(price AS DECIMAL(22,1)) < 4.5", "(price <= 4)"),
        ("price = 1 OR price = 2", "(price IN (1, 2))"),
    ],
)
def test_scans_see_a_column_compared_with_a_constant(shop, written, pushed):
    def filters(condition):
        plan = shop.explain(f"SELECT price FROM sales WHERE {condition}")["physical"]
        return [node["pushed_filters"] for node in plan_nodes(plan) if node["op"] == "Scan"]

    assert filters(written) == filters(pushed)


def test_joins_are_ordered_to_avoid_a_cross_join(shop):
    sql = "SELECT * FROM items i, stores s, sales WHERE item = i.id AND store = s.id"
    plans = shop.explain(sql)
    assert "cross" in shape(plans["analyzed"])
    assert "cross" not in shape(plans["optimized"])


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT count(*) {JOINED} WHERE 100 / units > 0",
        "SELECT count(*) FROM sales WHERE item IN (SELECT id FROM items) AND 100 / units > 0",
        "SELECT sum((SELECT count(1 / units) FROM sales WHERE item = id)) FROM items",
        f"SELECT sum(n) FROM (SELECT count(1 / units) AS n {JOINED} GROUP BY brand)",
    ],
)
def test_a_row_that_a_join_drops_raises_no_error(shop, sql):
    assert shop.rows(sql) == [[SALES // 50 * 40]]


def test_a_computed_correlation_becomes_a_key_beside_not_in(shop):
    sql = (
        "SELECT * FROM items i WHERE id NOT IN "
        "(SELECT price FROM sales WHERE item * 2 = i.id + 1)"
    )
    [join] = [node for node in plan_nodes(shop.explain(sql)["optimized"]) if node["op"] == "Join"]
    assert (join["type"], len(join["keys"])) == ("anti", 2)
    assert sorted_rows(shop, sql) == sorted_rows(shop, sql, settings=NO_RULES)


def test_a_row_that_survives_the_join_still_raises_its_error(shop):
    with pytest.raises(Problem, match="DIVIDE_BY_ZERO"):
        shop.rows("SELECT count(*) FROM sales JOIN stores ON store = id WHERE 100 / units > 0")


def test_only_the_needed_fields_of_a_struct_are_read(shop):
    rows = "SELECT named_struct('a', id, 'b', named_struct('c', -id, 'd', 'x')) AS s FROM range(5)"
    path = shop.folder / "nested.parquet"
    path.write_bytes(shop.request("POST", "/v1/queries?format=parquet", {"sql": rows}).content)
    shop.register("nested", path)
    sql = "SELECT s.b.d FROM nested WHERE s.b.c = -2"
    [scan] = [node for node in plan_nodes(shop.explain(sql)["physical"]) if node["op"] == "Scan"]
    assert scan["structs"] == {"s": "STRUCT<b: STRUCT<c: BIGINT, d: STRING>>"}
    assert shop.rows(sql) == [["x"]]
    assert shop.rows("SELECT s.b, s.b.c FROM nested WHERE s.a = 1") == [[{"c": -1, "d": "x"}, -1]]


def test_only_the_needed_fields_of_exploded_structs_are_read(shop):
    item = "named_struct('a', hash(id, n), 'b', n, 'c', array(named_struct('d', -n, 'e', 'x')))"
    items = f"transform(sequence(1, int(id % 3)), n -> {item})"
    shop.query(f"CREATE TABLE lists AS SELECT id, IF(id % 3 = 0, NULL, {items}) l FROM range(9000)")
    exploded = "FROM lists LATERAL VIEW OUTER posexplode(l) AS p, x"
    for sql, expected in (
        (f"SELECT count(*), sum(p), sum(x.b) {exploded}", [12000, 3000, 12000]),
        (f"SELECT sum(y.d) {exploded} LATERAL VIEW explode(x.c) AS y", [-12000]),
        (f"SELECT sum(x.b), max(y.c[0].e) {exploded} LATERAL VIEW explode(l) AS y", [21000, "x"]),
        (f"SELECT sum(x.b), max(l[0].c[0].e) {exploded}", [12000, "x"]),
        (f"SELECT count(x), count(DISTINCT x.c) {exploded}", [9000, 2]),
    ):
        assert shop.rows(sql) == [expected], sql
    whole, part = (shop.query(f"SELECT count({x}) {exploded}")["stats"] for x in ("x.a", "x.b"))
    assert part["bytes_scanned"] < whole["bytes_scanned"]


def test_large_statements_are_planned(shop):
    chain = " ".join(f"JOIN items t{n} ON t{n}.id = t{n - 1}.id" for n in range(1, 70))
    assert shop.rows(f"SELECT count(*) FROM items t0 {chain}") == [[40]]
    evens = ", ".join(str(2 * n) for n in range(10_000))
    assert shop.rows(f"SELECT count(*) FROM items WHERE id IN ({evens})") == [[20]]
    branches = " UNION ALL ".join(f"SELECT id FROM items WHERE id = {n}" for n in range(1000))
    assert shop.rows(f"SELECT count(*) FROM ({branches})") == [[40]]


def test_explain_lists_the_plans_that_were_costed(shop):
    candidates = shop.explain(f"SELECT * {JOINED}")["candidates"]
    assert len(candidates) > 1
    assert [each["chosen"] for each in candidates].count(True) == 1
    assert min(candidates, key=lambda each: each["cost"])["chosen"]


@pytest.mark.parametrize("count", ["count(*) AS n {} GROUP BY d", "count(*) OVER w AS n {} {w}"])
def test_a_filter_that_tells_the_zeros_apart_splits_no_group(shop, count):
    zeros = "FROM VALUES (0.0D), (-0.0D) AS v(d)"
    groups = "SELECT d, " + count.format(zeros, w="WINDOW w AS (PARTITION BY d)")
    assert shop.rows(f"SELECT n FROM ({groups}) WHERE string(d) = '0.0'") == [[2]]


@pytest.mark.parametrize("tables", ["sales, {}", "{}, sales", "range(3) AS r(n), sales, {}"])
@pytest.mark.parametrize("hint", ["", "/*+ BROADCAST(sales) */"])
@pytest.mark.parametrize("test", ["> 0", "= id"])
def test_a_term_that_can_fail_waits_for_a_cross_join_s_other_side(shop, tables, hint, test):
    sql = f"SELECT {hint} count(*) FROM {tables} WHERE 10 / price {test}"
    assert shop.rows(sql.format("(SELECT id FROM items WHERE brand LIKE '%none')")) == [[0]]
    with pytest.raises(Problem, match="DIVIDE_BY_ZERO"):
        shop.rows(sql.format("items"))


@pytest.mark.parametrize("hint", ["BROADCAST(s)", "BROADCAST(i)", "SHUFFLE_HASH(s)", "MERGE(s)"])
@pytest.mark.parametrize("settings", [{}, {"spill_threshold": 1}])
@pytest.mark.parametrize(
    "tables, count",
    [
        ("sales s JOIN {} i ON 10 DIV price = i.id", 0),
        ("sales s LEFT JOIN {} i ON 10 DIV price = i.id", SALES),
        ("{} i FULL JOIN sales s ON 10 DIV price = 10 DIV i.id AND store = i.id", SALES),
        ("sales s ANTI JOIN {} i ON 10 DIV price = i.id", SALES),
        ("sales s LEFT JOIN {} i ON 10 DIV price = i.id JOIN stores t ON t.id = store", SALES),
        ("stores i, {} t, sales s WHERE 10 DIV price = i.id AND t.id = i.id", 0),
        ("sales s, stores i, {} t WHERE 10 DIV price = i.id", 0),
    ],
)
def test_a_key_fails_only_if_a_pair_reaches_it(shop, hint, settings, tables, count):
    sql = f"SELECT /*+ {hint} */ count(*) FROM {tables}"
    empty = "(SELECT id FROM items WHERE brand LIKE '%none')"
    assert shop.rows(sql.format(empty), settings=settings) == [[count]]
    with pytest.raises(Problem, match="DIVIDE_BY_ZERO"):
        shop.rows(sql.format("items"), settings=settings)


def test_grouping_before_a_join_keeps_the_zeros_apart(shop):
    sql = """SELECT string(z), count(*)
        FROM (SELECT id % 2 AS k, (id % 3 - 1) * 0D AS z FROM range(600))
        JOIN (SELECT id % 2 AS k FROM range(600)) USING (k) GROUP BY 1 ORDER BY 1"""
    assert shop.rows(sql) == [["-0.0", 200 * 300], ["0.0", 400 * 300]]


def test_the_parsed_plan_shows_strings_as_they_are_written(shop):
    items = ["'brand'", "brand", "lpad(brand, 3)", "DATE '2024-01-02'", r"'it\'s'"]
    parsed = shop.explain(f"SELECT {', '.join(items)} FROM items WHERE brand = 'b1'")["parsed"]
    assert parsed["columns"] == items
    assert parsed["children"][0]["condition"] == "(brand = 'b1')"


def test_filters_that_differ_only_in_a_value_have_their_own_estimates(shop):
    for condition, rows in {
        "array_contains(array(1, 2), id)": 2,
        "array_contains(array(1, 2, 3, 4, 5), id)": 5,
        "(id NOT IN (1, 2, 3)) IS NULL OR id = 7": 1,
        "(id NOT IN (1, 2, 3, NULL)) IS NULL OR id = 7": 37,
    }.items():
        assert shop.explain(f"FROM items WHERE {condition}")["physical"]["estimated_rows"] == rows


def test_an_estimate_belongs_to_its_filter_and_its_files(shop):
    def estimates():
        filters = ("a IN (1, 2)", "a IN (1, 9)", "b IN (1, 2)", "a IN (1, 2)")
        plans = (shop.explain(f"FROM kinds WHERE {each}")["physical"] for each in filters)
        return [plan["estimated_rows"] for plan in plans]

    for rows, expected in (
        ("1,1\n" * 10 + "2,0\n" * 20 + "9,0\n" * 40, [30, 50, 10, 30]),
        ("1,2\n" * 25 + "9,1\n" * 55, [25, 80, 80, 25]),
    ):
        shop.call("PUT", "/v1/datasets/kinds/files/a.csv", "a,b\n" + rows)
        assert estimates() == estimates() == expected
