"""Writes docs/functions.md from what SHOW FUNCTIONS lists in the built service."""

import sys
from pathlib import Path

PAGE = Path(__file__).with_name("functions.md")
INTRODUCTION = """# Functions

Functions and operators have the meaning and result types of Spark 4 in ANSI mode. Most give NULL
when an argument is NULL. Overflow, division by zero and a failed cast are errors; `TRY_CAST` and
the `try_` functions give NULL instead. `SHOW FUNCTIONS` gives this list, and
`python3 docs/write_functions.py` writes this page from it.

## Differences from Spark

- Regular expressions are Java's, and run on PCRE2. Nested and intersected classes, such as
  `[a-z&&[^b]]`, are refused, as are the flags `U` and `d` and properties such as `\\p{IsLatin}`.
  `\\b` takes only ASCII for letters, as Spark does on Java 19 and later. An empty match never
  splits an emoji, and `(?i)s` also matches `ſ`.
- `make_interval`, whose type mixes months and days, `from_csv` and `shuffle` are missing. For the
  first, add `make_ym_interval` and `make_dt_interval` in turn.
- 0.0 and -0.0 are one value to `array_distinct` and its kin, as in Spark 4.1.4 and later.
  A map's key -0.0 always keeps its sign.
- A DOUBLE is always written with its shortest digits, as Spark does on Java 19 and later.
- Some calls that Spark refuses for their types are accepted, with the usual implicit casts.
- `rand(seed)` gives other numbers than Spark's. A row's number, also in `TABLESAMPLE`, depends
  only on the seed and on where the row comes from, so it repeats for the same files. Such a query
  uses no index on the datasets below the call.
- `input_file_name()` gives a plain path, not a `file:` URI. It is refused inside `FROM`, as in
  `ON` or `LATERAL VIEW`, and above a join, a union, a grouping, an `UNPIVOT` or a CTE that is
  random or very large, so select it below those. A scan that reads it uses no index, and a filter
  on it skips files.
- The last digit of `exp`, `sin` and their kin may differ.
- `format_number` takes patterns of `#`, `0`, `,` and `.` only. `format_string` has the conversions
  `s d f e x o c b`, and takes only strings, numbers and booleans, as `to_json` does for
  a map's keys.
- The datetime pattern letter `z` is written only in UTC. It reads the usual abbreviations of North
  America, Europe, Sydney and New Zealand, takes `BST` for Britain and `IST` for India.
- Patterns read some text that Spark rejects, such as a day's name, or an offset in any spelling.
- Casts read only ASCII digits. Bytes that are not UTF-8 become U+FFFD in a STRING, and half a
  surrogate pair in JSON becomes `?`.
- `from_json` gives NULL for 128 to 255 as a TINYINT.
- A cast reads no time without a date, and no words such as `'today'`.
- `from_json` and `to_json` take the options `dateFormat`, `timestampFormat`, `timestampNTZFormat`
  and `ignoreNullFields`. A schema with the field `_corrupt_record` is refused.

## Limits

Those on sizes and on work are in [the table of limits](operations.md#limits).
"""


def code(text):
    return "`" + text.replace("|", "\\|") + "`"


def page_text(server):
    families = {}
    for _, family, usage, summary, aliases in server.rows("SHOW FUNCTIONS"):
        others = ", ".join(code(name) for name in (aliases or "").replace(",", " ").split())
        meaning = summary.replace("|", "\\|").replace("*", "\\*")
        meaning += f" Also {others}." if others else ""
        families.setdefault(family, []).append(f"| {code(usage)} | {meaning} |\n")
    return INTRODUCTION + "".join(
        f"\n## {family}\n\n| form | meaning |\n| --- | --- |\n" + "".join(rows)
        for family, rows in sorted(families.items())
    )


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from lakedex import Server

    with Server() as running:
        PAGE.write_text(page_text(running))
