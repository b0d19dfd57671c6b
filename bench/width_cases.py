"""The statements of width.py: every family of functions, and every kind of operator."""

from typing import NamedTuple

from analytics import skewed, summed, uniform, word


class Case(NamedTuple):
    family: str
    name: str
    ours: str
    theirs: str
    compared: bool = True  # False where the two dialects give different values.


def table(rows: int) -> str:
    """`hot` is skewed, `rare` is mostly NULL, and `essay` is long."""
    return f"""
    SELECT *, n::VARCHAR AS n_text, x::VARCHAR AS x_text, price::VARCHAR AS price_text,
           day::VARCHAR AS day_text, ts::VARCHAR AS ts_text,
           strftime(ts, '%d/%m/%Y %H:%M') AS local,
           'https://' || tag || k || '.example/' || n || '?q=' || tag || '&page=' || k AS url,
           '{{"id":' || n || ',"user":{{"name":"' || s || '"}},"tags":[1,2,' || k || ']}}' AS doc,
           CASE WHEN id % 20 = 0 THEN repeat(s || ' ', 60) END AS essay, 'žluť ' || s AS accented,
           list_transform(range(k % 8), j -> ((n + j * 7919) % 1000)::INT) AS v,
           string_split(s, ' ') AS words, MAP {{'a': n, tag: k}} AS m, {{'a': n, 'b': s}} AS r
    FROM (SELECT i AS id, {uniform(1, 10**6)} AS n, {uniform(2, 1000)} AS k,
                 {uniform(3, rows // 10)} AS g, {skewed(4, rows // 10)} AS hot,
                 CASE WHEN {uniform(5, 50)} = 0 THEN {uniform(6, rows)} END AS rare,
                 (1 + {uniform(7, 10**8)}) / 1e5 AS x, {word(uniform(8, 13))} AS tag,
                 ({uniform(9, 10**7)} * 0.01)::DECIMAL(12, 2) AS price,
                 ({uniform(10, 10**9)}::DECIMAL(30, 4) * 12345678901234)::DECIMAL(30, 4) AS huge,
                 DATE '1990-01-01' + {uniform(11, 15000)} AS day, {uniform(12, 2)} = 0 AS flag,
                 TIMESTAMP '2015-01-01' + to_seconds({uniform(13, 3 * 10**8)}) AS ts,
                 {word(uniform(14, 13))} || ' ' || {uniform(15, 10**7)} || ' '
                     || {word(uniform(16, 13))} AS s
          FROM range({rows}) t(i))"""


# A line is an expression, then DuckDB's if it differs: after ==, or after ~~ if its values do too.
EXPRESSIONS = {
    "arithmetic": """
        id * 3 + n - k
        n / (k + 1)
        n DIV (k + 1) == n // (k + 1)
        n % (k + 1)
        x * x - x / 3
        price * price + price
        price / (k + 1)
        huge + huge * 2
        huge / (k + 1) ~~ huge / (k + 1)
        try_add(n, 2147000000) == try(n + 2147000000)
        bit_count(id ^ n) + shiftleft(k, 3) == bit_count(xor(id, n)) + (k << 3)""",
    "mathematics": """
        sqrt(x) + abs(x)
        ln(x) + exp(x / 1000)
        pow(x, 1.7)
        sin(x) + atan2(x, n)
        floor(x) + ceil(x)
        round(x, 2)
        round(price, 1)
        round(n, -2)
        rand() ~~ random()""",
    "conditions": """
        CASE WHEN k < 300 THEN n WHEN k < 600 THEN -n ELSE k END
        CASE WHEN flag THEN s ELSE url END
        coalesce(rare, n)
        nullif(k, 5)
        greatest(n, g, k)
        least(s, tag)
        k IN (1, 5, 77, 130, 256, 511, 600, 777, 901, 999)
        s IN ('news 1 sport', 'river 22 atlas', 'phone 333 cloud')
        s < url
        rare <=> n == rare IS NOT DISTINCT FROM n
        v = array(1, 2) == v = [1, 2]
        r < named_struct('a', k, 'b', tag) == r < {'a': k, 'b': tag}""",
    "casts": """
        CAST(n AS STRING)
        CAST(x AS STRING) ~~ CAST(x AS STRING)
        CAST(price AS STRING)
        CAST(huge AS STRING)
        CAST(day AS STRING)
        CAST(ts AS STRING)
        CAST(v AS STRING)
        CAST(n_text AS INT)
        CAST(x_text AS DOUBLE)
        CAST(price_text AS DECIMAL(12, 2))
        CAST(day_text AS DATE)
        CAST(ts_text AS TIMESTAMP_NTZ) == CAST(ts_text AS TIMESTAMP)
        TRY_CAST(s AS INT)
        CAST(x AS DECIMAL(12, 3))
        CAST(x AS INT) ~~ CAST(x AS INT)
        CAST(price AS DOUBLE)
        CAST(huge AS DOUBLE)
        CAST(price AS DECIMAL(30, 6))
        CAST(ts AS DATE)""",
    "strings": """
        upper(s)
        lower(accented)
        length(accented)
        length(essay)
        substr(s, 3, 9)
        substr(accented, 3, 9)
        right(s, 5)
        left(essay, 20)
        s || '-' || tag
        concat_ws('/', s, tag, url)
        trim(s)
        lpad(s, 30, '*')
        replace(s, 'e', 'EE')
        replace(essay, 'e', 'EE')
        translate(s, 'aeo', '430')
        reverse(s)
        repeat(tag, k % 4)
        ascii(s)
        instr(url, 'page')
        contains(essay, '99 r')
        startswith(s, 'ri') == starts_with(s, 'ri')
        split_part(s, ' ', 2)
        levenshtein(s, tag)
        s LIKE 'ri%'
        s LIKE '%a_e%7%'
        s ILIKE '%RIVER%'
        accented ILIKE '%ŽLUŤ R%'""",
    "regular expressions": """
        s RLIKE '[0-9]{7} (river|atlas)' == regexp_matches(s, '[0-9]{7} (river|atlas)')
        regexp_extract(url, '/([0-9]+)[?]', 1)
        regexp_replace(s, '[0-9]+', '#') == regexp_replace(s, '[0-9]+', '#', 'g')
        size(regexp_extract_all(s, '[a-z]+', 0)) == len(regexp_extract_all(s, '[a-z]+', 0))
        size(split(s, ' ')) == len(string_split(s, ' '))""",
    "encodings": """
        md5(s)
        sha1(s)
        sha2(s, 256) == sha256(s)
        xxhash64(s, n) ~~ hash(s, n)
        hash(s, n) ~~ hash(s, n)
        hex(s)
        base64(CAST(s AS BINARY)) == base64(encode(s))
        url_encode(url)
        uuid() ~~ uuid()::STRING
        format_string('%s: %05d', tag, n) == printf('%s: %05d', tag, n)
        format_string('%.2f', x) ~~ printf('%.2f', x)
        format_number(x, 2) ~~ format('{:,.2f}', x)""",
    "dates and times": """
        year(day) + month(day) + day(day)
        hour(ts) + minute(ts)
        weekofyear(day)
        dayname(day) ~~ dayname(day)
        date_trunc('month', ts) ~~ date_trunc('month', ts)
        date_trunc('hour', ts) ~~ date_trunc('hour', ts)
        day + k
        add_months(day, k) == (day + to_months(k))::DATE
        ts + INTERVAL 1 MONTH
        last_day(day)
        datediff(ts, day) == datediff('day', day, ts::DATE)
        timestampdiff(MONTH, day, ts) ~~ datesub('month', day, ts)
        make_date(1000 + k, 1 + n % 12, 1 + n % 28)
        date_format(ts, 'dd/MM/yyyy HH:mm') == strftime(ts, '%d/%m/%Y %H:%M')
        to_timestamp_ntz(local, 'dd/MM/yyyy HH:mm') == strptime(local, '%d/%m/%Y %H:%M')
        unix_timestamp(ts) == epoch(ts)
        convert_timezone('UTC', 'Asia/Baku', ts) ~~ timezone('Asia/Baku', timezone('UTC', ts))""",
    "JSON": """
        get_json_object(doc, '$.user.name') == doc ->> '$.user.name'
        from_json(doc, 'id INT').id == from_json(doc, '{"id": "INT"}').id
        size(json_object_keys(doc)) == len(json_keys(doc))
        to_json(r) == to_json(r)::STRING""",
    "arrays, maps and structs": """
        get(v, 2) == v[3]
        array_contains(v, k)
        array_contains(words, tag)
        array_max(v) == list_max(v)
        array_position(v, k) ~~ list_position(v, k)
        sort_array(v) == list_sort(v)
        array_distinct(v) ~~ list_distinct(v)
        array_intersect(v, array(k, 5)) ~~ list_intersect(v, [k, 5])
        concat(v, v) == list_concat(v, v)
        slice(v, 1, 3) == v[1:3]
        array(n, k, g) == [n, k, g]
        flatten(array(v, v)) == flatten([v, v])
        sequence(0, k % 8) == generate_series(0, k % 8)
        array_join(words, '+') == array_to_string(words, '+')
        transform(v, e -> e * k) == list_transform(v, e -> e * k)
        filter(v, e -> e > k) == list_filter(v, e -> e > k)
        aggregate(v, 0, (a, e) -> a + e) == list_reduce(v, (a, e) -> a + e, 0)
        try_element_at(m, 'river') == m['river']
        map_keys(m)
        map_values(map(s, n, 'b', k)) == map_values(MAP {s: n, 'b': k})
        named_struct('p', n, 'q', s) == {'p': n, 'q': s}""",
}
# Each runs over a thousand groups, and over groups of ten rows.
AGGREGATES = """
    sum(price)
    sum(huge)
    avg(x)
    count(rare)
    count_if(flag)
    length(min(s))
    max_by(n, id)
    first(n) ~~ first(n)
    bit_xor(n)
    stddev_pop(x)
    kurtosis(x) ~~ kurtosis(x)
    covar_pop(x, n)
    median(x)
    percentile_disc(0.9) WITHIN GROUP (ORDER BY x)
    percentile_approx(x, 0.9) ~~ approx_quantile(x, 0.9)
    mode(n) ~~ mode(n)
    count(DISTINCT n)
    count(DISTINCT s) + sum(DISTINCT hot)
    approx_count_distinct(s) ~~ approx_count_distinct(s)
    size(collect_list(s)) == len(list(s))
    size(collect_set(n)) == len(list(DISTINCT n))
    length(listagg(s, ',')) == length(string_agg(s, ','))
    length(listagg(s, ',') WITHIN GROUP (ORDER BY n)) == length(string_agg(s, ',' ORDER BY n))
    sum(n) FILTER (WHERE flag)"""
WINDOWS = """
    rank() OVER (PARTITION BY g ORDER BY n)
    dense_rank() OVER (PARTITION BY hot ORDER BY s)
    ntile(7) OVER (ORDER BY n)
    cume_dist() OVER (PARTITION BY tag ORDER BY x)
    lag(n, 2) OVER (PARTITION BY k ORDER BY id)
    last(rare) IGNORE NULLS OVER (ORDER BY id) == last(rare IGNORE NULLS) OVER (ORDER BY id)
    nth_value(n, 3) OVER (PARTITION BY k ORDER BY id ROWS 5 PRECEDING)
    sum(n) OVER ()
    avg(x) OVER (PARTITION BY g)
    sum(price) OVER (ORDER BY id)
    sum(n) OVER (PARTITION BY k ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)
    max(x) OVER (ORDER BY id ROWS BETWEEN 1000 PRECEDING AND 1000 FOLLOWING)
    length(min(s) OVER (PARTITION BY k ORDER BY id ROWS 20 PRECEDING))
    stddev(x) OVER (PARTITION BY tag ORDER BY id ROWS 50 PRECEDING)
    count(*) OVER (PARTITION BY tag ORDER BY n RANGE BETWEEN 500 PRECEDING AND 500 FOLLOWING)
    sum(k) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL 30 DAYS PRECEDING)
    median(x) OVER (PARTITION BY k ORDER BY id ROWS 100 PRECEDING)
    size(collect_list(n) OVER (ORDER BY id ROWS 5 PRECEDING)) == len(list(n) OVER (ORDER BY id ROWS 5 PRECEDING))"""  # noqa: E501

FEW = "(SELECT id, k, n, x FROM t WHERE id < 100) b"
SOME = "(SELECT k, n, n_text, tag, flag FROM t WHERE k < 2) b"
BANDS = "(SELECT id * 500 AS low, id * 500 + 700 AS high FROM t WHERE id < 2000) b"
RECURSION = """WITH RECURSIVE c(node, depth) AS (SELECT id, 0 FROM t WHERE k < 5 UNION ALL
    SELECT CAST(t.g AS BIGINT), depth + 1 FROM c JOIN t ON t.id = node WHERE depth < 30)
    SELECT count(*), sum(node) FROM c"""
JOINS = {
    "inner": summed("a.n + b.k", "t a JOIN t b ON a.g = b.id"),
    "skewed probes": summed("a.n + b.k", "t a JOIN t b ON a.hot = b.id"),
    "skewed on both sides": summed("a.n * b.x", f"t a JOIN {FEW} ON a.hot = b.k % 10"),
    "mostly NULL keys": summed("a.n + b.k", "t a LEFT JOIN t b ON a.rare = b.id"),
    "full": summed("coalesce(a.n, b.k)", "t a FULL JOIN t b ON a.id = b.g * 3"),
    "right, with a condition": summed("a.n", "t a RIGHT JOIN t b ON a.id = b.g AND a.n > b.n"),
    "semi": summed("a.n", "t a SEMI JOIN t b ON a.id = b.hot"),
    "anti, with a condition": summed("a.n", "t a ANTI JOIN t b ON a.id = b.g AND a.x > b.x"),
    "NULL-safe": summed("a.n", "t a JOIN t b ON a.rare IS NOT DISTINCT FROM b.id"),
    "on strings": summed("a.n + b.k", "t a JOIN t b ON a.s = b.s"),
    "on long strings": summed("a.n + b.k", "t a JOIN t b ON a.essay = b.essay"),
    "on doubles": summed("a.n + b.k", "t a JOIN t b ON a.x = b.x"),
    "on three keys": summed("b.x", "t a JOIN t b ON a.n = b.n AND a.day = b.day AND a.tag = b.tag"),
    "on structs": summed("a.x + b.k", "t a JOIN t b ON a.r = b.r"),
    "cross": summed("a.x * b.x", f"t a CROSS JOIN {FEW} WHERE a.k < 100"),
    "on an inequality": summed("a.x + b.x", f"t a JOIN {FEW} ON a.n * 10 < b.n"),
    "on a range": summed("a.k + low", f"t a JOIN {BANDS} ON a.n BETWEEN low AND high"),
    "on a key and a band": summed(
        "a.k + b.k", f"t a JOIN {SOME} ON a.tag = b.tag AND a.n BETWEEN b.n - 5 AND b.n + 5"
    ),
    "semi, on a key and an inequality": summed(
        "a.k", f"t a SEMI JOIN {SOME} ON a.flag = b.flag AND a.n > b.n + 990000"
    ),
    "on a range of strings": summed(
        "a.k + b.k", f"t a JOIN {SOME} ON a.n_text BETWEEN b.n_text AND b.n_text || '0'"
    ),
    "on an OR": summed("a.x + b.x", f"t a JOIN {FEW} ON a.n = b.n OR a.g = b.id"),
    "on an OR, two large sides": summed(
        "a.x + b.x", "t a JOIN t b ON a.n = b.n OR a.g = b.id WHERE a.k < 40 AND b.k >= 970"
    ),
    "on an OR of ranges": summed(
        "a.k + b.k",
        f"t a JOIN {FEW} ON a.n BETWEEN b.n AND b.n + 700 OR a.x BETWEEN b.x AND b.x + 1",
    ),
    "left, on an OR": summed("a.x + b.x", f"t a LEFT JOIN {FEW} ON a.n = b.n OR a.g + 1 = b.id"),
    "anti, on an OR": summed("a.x", f"t a ANTI JOIN {FEW} ON a.n = b.n OR a.g = b.id"),
    "NOT IN": summed("n", "t WHERE id NOT IN (SELECT g FROM t)"),
    "IN, as a value": summed("CAST(id IN (SELECT hot FROM t) AS INT)", "t"),
    "correlated value": summed("(SELECT max(b.n) FROM t b WHERE b.g = a.id)", "t a"),
    "lateral, top two": summed(
        "b.n", "t a, LATERAL (SELECT n FROM t WHERE g = a.id ORDER BY n LIMIT 2) b"
    ),
    "recursion": RECURSION,
}
SETS = {
    operator: summed("n", f"(SELECT n, tag FROM t {operator} SELECT g, tag FROM t) u")
    for operator in ("UNION ALL", "UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL")
}
KEYS = ("hot", "rare", "x", "huge", "essay", "v", "r", "tag, day, flag")
GROUPS = {f"GROUP BY {keys}": summed("max(n)", f"t GROUP BY {keys}") for keys in KEYS} | {
    "ROLLUP": summed("max(n)", "t GROUP BY ROLLUP (tag, k, day)"),
    "CUBE": summed("count(DISTINCT k)", "t GROUP BY CUBE (tag, flag, year(day))"),
    "PIVOT": summed("a", "(SELECT g, tag, n FROM t) PIVOT (sum(n) FOR tag IN ('news' a))"),
    "UNPIVOT": summed("value", "(SELECT n, k, rare FROM t) UNPIVOT (value FOR c IN (n, k, rare))"),
}
SORTS = {
    f"ORDER BY {keys}": summed(f"k * row_number() OVER (ORDER BY {keys}, id)", "t")
    for keys in (*KEYS, "url")
} | {
    "LIMIT of 100,000": summed("n", "(SELECT n, s FROM t ORDER BY x, id LIMIT 100000) u"),
    "LIMIT, against the order": "SELECT id, s FROM t ORDER BY id DESC LIMIT 10",
    "OFFSET": "SELECT id, s FROM t ORDER BY x, id LIMIT 10 OFFSET 150000",
    "explode": summed("e + k", "(SELECT explode(v) AS e, k FROM t) u"),
}


def lines_of(family: str, lines: str, statement: str, suffix: str = "") -> list[Case]:
    """`statement` has {} where a line's expression goes."""
    found = []
    for line in lines.strip().splitlines():
        ours, _, theirs = line.strip().replace(" ~~ ", " == ").partition(" == ")
        both = statement.format(ours), statement.format(theirs or ours)
        found.append(Case(family, f"`{ours}`{suffix}", *both, " ~~ " not in line))
    return found


def cases() -> list[Case]:
    found = []
    for family, lines in EXPRESSIONS.items():
        found += lines_of(family, lines, "SELECT count(e), max(e) FROM (SELECT {} AS e FROM t) u")
    found += lines_of("aggregates", AGGREGATES, summed("{}", "t GROUP BY k"), ", large groups")
    found += lines_of("aggregates", AGGREGATES, summed("{}", "t GROUP BY g"), ", small groups")
    found += lines_of("windows", WINDOWS, summed("{}", "t"))
    operators = {"joins": JOINS, "set operations": SETS, "grouping": GROUPS, "ordering": SORTS}
    for family, statements in operators.items():
        for name, sql in statements.items():
            found.append(Case(family, name, sql, sql.replace("explode(", "unnest(")))
    return found
