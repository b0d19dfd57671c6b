/* tests/fuzz/csv_fuzz.c: CSV inference and reading. Small CSV files make a good starting corpus. */
#include "engine/source/csv/csv.h"

#define FORMAT csv_format

static const char *const options[] = {
    "{}",
    "{\"on_error\": \"skip\"}",
    "{\"on_error\": \"null\", \"delimiter\": \",\"}",
    "{\"on_error\": \"skip\", \"escape\": \"\\\\\", \"trim\": true}",
    "{\"on_error\": \"null\", \"keep_blank_lines\": true}",
    "{\"on_error\": \"null\", \"delimiter\": \" \", \"trim\": true, \"comment\": \"#\"}",
    "{\"encoding\": \"UTF-16LE\", \"header\": false}",
    "{\"thousands_mark\": \".\", \"null_value\": [\"NA\", \"-1\"], \"skip_rows\": 1}",
    "{\"date_format\": \"yyyyMMdd\", \"trailing_delimiter\": true, \"skip_empty_rows\": true}",
};

static const char *const schemas[] = {
    NULL,
    NULL,
    "STRUCT<a: INT, b: STRING>",
    "STRUCT<a: DECIMAL(9,2), b: TIMESTAMP, c: DOUBLE>",
};

#include "tests/fuzz/text_fuzz.inc"
