/* tests/unit/text_test.c: CSV and JSON give the same rows wherever their units are cut, in whatever
 * order those are loaded, however they are stored, and on every instruction set. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>
#include <zlib.h>
#include <zstd.h>

#include "base/cpu.h"
#include "engine/function/render.h"
#include "engine/source/csv/csv.h"
#include "engine/source/json/json.h"
#include "engine/source/text/survey.h"
#include "tests/unit/texts.h"

#define WHOLE (512 * KIB)
#define ID_TEXT "STRUCT<id: INT, s: STRING>"
#define SKIP "{\"on_error\": \"skip\"}"

static struct pool *pool;
static uint64_t seed = 1;

static uint32_t below(uint32_t limit)
{
    seed = seed * 6364136223846793005 + 1442695040888963407;
    return (seed >> 33) % limit;
}

struct example {
    const struct format *format;
    const char *text, *options, *schema;
    const char *rows; /* Or the failure. */
    int64_t bad_rows;
};

enum storage { PLAIN, GZIP, ZSTD, STORAGE_COUNT };

static void append_packed(struct buffer *out, enum storage storage, const char *text, size_t length)
{
    size_t room = 2 * length + 200;
    char *to = buffer_reserve(out, room);
    if (storage == ZSTD) {
        out->length += ZSTD_compress(to, room, text, length, 1);
        return;
    }
    z_stream stream = {(Bytef *)text, length, 0, (Bytef *)to, room};
    gz_header header = {.name = (Bytef *)"name", .extra = (Bytef *)"extra", .extra_len = 5};
    deflateInit2(&stream, 6, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY);
    deflateSetHeader(&stream, &header);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    out->length += stream.total_out;
    deflateEnd(&stream);
}

/* A compressed file gets two members, cut anywhere. */
static void open_stored(struct text_file *file, const char *text, enum storage storage)
{
    struct buffer stored = {0};
    size_t length = strlen(text), cut = below(length + 1);
    if (storage == PLAIN) {
        buffer_append(&stored, text, length);
    } else {
        append_packed(&stored, storage, text, cut);
        append_packed(&stored, storage, text + cut, length - cut);
    }
    *file = (struct text_file){.work.pool = pool};
    text_file_open(file, stored.data, stored.length);
    buffer_free(&stored);
}

/* Tries every unit size up to the text's length, or only every step'th. */
static void check_stored(const struct example *example, enum storage storage, size_t step)
{
    struct text_file file;
    open_stored(&file, example->text, storage);
    text_unit_bytes = WHOLE;
    if (text_file_register(&file, example->format, example->options, example->schema) != STATUS_OK)
        fail_msg("%s\nof:\n%s", file.err.message, example->text);
    enum isa best = cpu_isa;
    for (size_t bytes = 1 + below(step); bytes <= strlen(example->text) + step; bytes += step) {
        for (enum isa isa = ISA_BASE; isa <= best; isa++) {
            enum load_order order = below(LOAD_ORDER_COUNT);
            cpu_isa = isa;
            text_unit_bytes = bytes;
            const char *rows = text_file_read(&file, order);
            if (strcmp(rows, example->rows) != 0)
                fail_msg("storage %d, order %d, units of %zu gave:\n%s\n%s\nnot:\n%s\nof:\n%s",
                         storage, order, bytes, rows, file.err.message, example->rows,
                         example->text);
            assert_int_equal(file.bad_rows, example->bad_rows);
        }
    }
    text_unit_bytes = WHOLE;
    text_file_close(&file);
}

static void check_all(const struct example *examples, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (enum storage storage = PLAIN; storage < STORAGE_COUNT; storage++)
            check_stored(&examples[i], storage, storage == PLAIN ? 1 : 3);
}

static void csv_rows_survive_any_cut(void **state)
{
    (void)state;
    const struct format *csv = &csv_format;
    const struct example examples[] = {
        {csv, "id,s\n1,\"x\n2,y\n3,z\"\n4,w\n", "{}", NULL, "1|x\n2,y\n3,z\n4|w\n"},
        {csv, "id,s\r\n1,a\r\n2,b\r\r\n3,c\r4,\"d\r\n\"\r\n", "{}", NULL,
         "1|a\n2|b\n3|c\n4|d\r\n\n"},
        {csv, "id,s\n1,5\" nail\n2,bolt\n3,2\"\"x\"\n", "{}", NULL,
         "1|5\" nail\n2|bolt\n3|2\"\"x\"\n"},
        {csv, "a\n1\n\n2", "{}", NULL, "1\n2\n"},
        {csv, "a\r\n\r\nx\r\n\"\"\r\r\n\r\n\"\n\n\"\n\n", "{\"keep_blank_lines\": true}", NULL,
         "NULL\nx\n\nNULL\n\n\n\nNULL\n"},
        {csv, "\n1\n\n\"\n2",
         "{\"keep_blank_lines\": true, \"header\": false, \"on_error\": \"skip\"}",
         "STRUCT<a: INT>", "NULL\n1\nNULL\n2\n", 1},
        {csv, "\xef\xbb\xbf\"id\",s\n\n\n1,\"\"\n  \n2,\n3,\"\"\"\"", "{}", NULL,
         "1|\n2|NULL\n3|\"\n"},
        {csv, "id,s\n1,\"a\\\"b\\\\\"\n2,\"c\\d\"\n", "{}", NULL, "1|a\"b\\\n2|c\\d\n"},
        {csv, "id, s\n1,   \"a, b\"  \n2, c \n", "{}", NULL, "1|a, b\n2|c\n"},
        {csv, "#\"\r\nid,s\r\n#,\"\r\n\r\n#\r\n1,\"a\n#b\"\n#2,c\n3,#\n#", "{\"comment\": \"#\"}",
         NULL, "1|a\n#b\n3|#\n"},
        {csv, "a\n#\n\n1\n#x\r\n\n2\n", "{\"comment\": \"#\", \"keep_blank_lines\": true}", NULL,
         "NULL\n1\nNULL\n2\n"},
        {csv,
         " id   s \r\n  1   \"a  b\"  \r\n   \r\n"
         "22                                                                 c\n"
         "                                                                 3 \"\"",
         "{\"delimiter\": \" \"}", NULL, "1|a  b\n22|c\n3|\n"},
        {csv, "Title\n\nid;s;\n1;a;\n2;;\n3;c\n", "{}", NULL, "1|a\n2|NULL\n3|c\n"},
        {csv, "id,s\n1,a\n2\n3,c\n", "{}", ID_TEXT, "BAD_FILE at 3"},
        {csv, "id,s\n1,\"a\nb\"\nx,c\n", "{}", ID_TEXT, "BAD_VALUE at 4"},
        {csv, "id,s\n1,a\n2,\"b\n3,c\n", "{}", ID_TEXT, "BAD_FILE at 3"},
        {csv, "id,s\n1,\"a\n2,\"b\"\n3,c\n", "{}", ID_TEXT, "BAD_FILE at 2"},
        {csv, "id,s\n1,\"a\n2,\"b\"\n3,c,d\nx,e\n5,\"f\n6,g\n", SKIP, ID_TEXT, "2|b\n6|g\n", 4},
        {csv, "id,s\n1\n2,b,c\nx,d\n4,e\n", "{\"on_error\": \"null\"}", ID_TEXT,
         "1|NULL\nNULL|NULL\nNULL|d\n4|e\n", 3},
        {csv, "id,s\n1,\x82\xa0\x83\x5c\n2,\x88\x9f\n", "{\"encoding\": \"Shift_JIS\"}", NULL,
         "1|あソ\n2|亜\n"},
    };
    check_all(examples, COUNT_OF(examples));
}

static void json_rows_survive_any_cut(void **state)
{
    (void)state;
    const struct format *json = &json_format;
    const struct example examples[] = {
        {json, "{\"a\":1}\r\n\n{\"b\":\"}\\n{\\\"a\\\":2\"}{\"a\":3,\"a\":4}", "{}", NULL,
         "1|NULL\nNULL|}\n{\"a\":2\n4|NULL\n"},
        {json, "[{\"a\":[{\"a\":1},{\"a\":2},{\"a\":3}]},{\"a\":[]} , null,{\"a\":null}]\n", "{}",
         NULL, "[{1}, {2}, {3}]\n[]\nNULL\nNULL\n"},
        {json, "{\n\"a\":\n{\"a\":true}\n}\n{\n  \"a\": {}\n}", "{}", NULL, "{true}\n{null}\n"},
        {json, "[10, 200,3000 ,-4]", "{}", NULL, "10\n200\n3000\n-4\n"},
        {json, "{\"id\":1,\"ID\":2}{\"ID\":3,\"id\":4}{\"Id\":5}", "{}", ID_TEXT,
         "1|NULL\n4|NULL\n5|NULL\n"},
        {json, "1 123456789012345678901234567890\n2", "{}", NULL,
         "1\n123456789012345678901234567890\n2\n"},
        {json, " [ \n ] ", "{}", ID_TEXT, ""},
        {json, "{\"s\":\"\\u00e9\\ud83d\\ude00\\ud83d\\/\"}", "{}", NULL, "é😀\ufffd/\n"},
        {json, "[{\"id\":1},\n{\"id\":2}", "{}", ID_TEXT, "BAD_FILE at 2"},
        {json, "[{\"id\":1},\n{\"id\":2},", "{}", ID_TEXT, "BAD_FILE at 2"},
        {json, "[{\"id\":1},\n]", "{}", ID_TEXT, "BAD_FILE at 2"},
        {json, "[{\"id\":1}]\n[{\"id\":2}]", "{}", ID_TEXT, "BAD_FILE at 2"},
        {json, "{\"id\":1}\n{\"id\":2,\"x\":[tru]}\n{\"id\":3}", "{}", ID_TEXT, "BAD_FILE at 2"},
        {json, "{\"id\":1}\n\n{\"id\":2.5}", "{}", ID_TEXT, "BAD_VALUE at 3"},
        {json, "{\"id\":1,\"s\":\n{\"id\":2}\n{\"id\":\"x\"}\n7\n{\"s\":\"a\n{\"id\":6}\n{", SKIP,
         ID_TEXT, "2|NULL\n6|NULL\n", 5},
        {json, "{\"id\":1,\"s\":}\n{\"id\":[],\"s\":{ \"k\": 1 }}\n", "{\"on_error\": \"null\"}",
         ID_TEXT, "NULL|NULL\nNULL|{\"k\":1}\n", 2},
    };
    check_all(examples, COUNT_OF(examples));
}

static const char *random_text(struct arena *arena)
{
    static const char *const pieces[] = {"\"",
                                         "\"",
                                         ",",
                                         "\n",
                                         "\r\n",
                                         "\\",
                                         " ",
                                         "é",
                                         "a",
                                         "},",
                                         "{",
                                         "\n7,x,y\n",
                                         "0123456789abcdefghijklmnopqrstuvwxyz"};
    const char *text = "";
    for (uint32_t count = below(8); count > 0; count--)
        text = arena_printf(arena, "%s%s", text, pieces[below(COUNT_OF(pieces))]);
    return text;
}

static void write_csv_field(struct buffer *out, const char *text, bool backslashes, bool padded)
{
    bool quoted = !*text || *text == '"' || strpbrk(text, padded ? ", \r\n" : ",\r\n") || !below(4);
    buffer_printf(out, ",%*s%s", padded ? (int)below(70) : 0, "", quoted ? "\"" : "");
    for (; *text; buffer_append_char(out, *text++))
        if (quoted && (*text == '"' || (backslashes && *text == '\\')))
            buffer_append_char(out, backslashes ? '\\' : '"');
    buffer_printf(out, "%s%*s", quoted ? "\"" : "", padded ? (int)below(70) : 0, "");
}

static void random_csv_reads_back(void **state)
{
    (void)state;
    for (int round = 0; round < 60; round++) {
        struct arena *arena = arena_create(NULL);
        struct buffer text = {0}, rows = {0};
        bool backslashes = round % 4 == 1, padded = round % 4 == 2;
        for (uint32_t row = 0, count = 1 + below(30); row < count; row++) {
            const char *a = random_text(arena), *b = random_text(arena);
            buffer_printf(&text, "%u", row);
            write_csv_field(&text, a, backslashes, padded);
            write_csv_field(&text, b, backslashes, padded);
            buffer_append_text(&text, (const char *[]){"\n", "\r\n", "\r", "\n\n"}[below(4)]);
            buffer_printf(&rows, "%u|%s|%s\n", row, a, b);
        }
        const char *options = arena_printf(
            arena,
            "{\"header\": false, \"delimiter\": \",\", \"quote\": \"\\\"\", \"skip_rows\": 0, "
            "\"escape\": \"%s\", \"trim\": %s}",
            backslashes ? "\\\\" : "", padded ? "true" : "false");
        struct example example = {&csv_format, buffer_finish(&text, arena), options,
                                  "STRUCT<id: INT, a: STRING, b: STRING>",
                                  buffer_finish(&rows, arena)};
        check_stored(&example, round % STORAGE_COUNT, 1 + strlen(example.text) / 20);
        arena_destroy(arena);
    }
}

/* Jansson writes what is read back. */
static void random_json_reads_back(void **state)
{
    (void)state;
    for (int round = 0; round < 36; round++) {
        struct arena *arena = arena_create(NULL);
        struct buffer text = {0}, rows = {0};
        bool array = round % 2;
        size_t flags =
            (size_t[]){JSON_COMPACT, JSON_INDENT(2), JSON_ENSURE_ASCII | JSON_SORT_KEYS}[below(3)];
        for (uint32_t row = 0, count = 1 + below(20); row < count; row++) {
            const char *a = random_text(arena), *b = random_text(arena);
            json_t *object =
                json_pack("{s:i, s:[{s:i, s:s}, {s:i}], s:s*}", "id", row, "l", "id", 1, "b", b,
                          "id", 2, "a key of more than sixteen bytes", *a ? a : NULL);
            char *written = json_dumps(object, flags);
            buffer_printf(&text, "%s%s", !array ? "\n" : row ? "," : "[", written);
            buffer_printf(&rows, "%u|[{1, %s}, {2, null}]|%s\n", row, b, *a ? a : "NULL");
            free(written);
            json_release(object);
        }
        buffer_append_text(&text, array ? "]" : "");
        struct example example = {&json_format, buffer_finish(&text, arena), "{}",
                                  "STRUCT<id: INT, l: ARRAY<STRUCT<id: INT, b: STRING>>, "
                                  "`a key of more than sixteen bytes`: STRING>",
                                  buffer_finish(&rows, arena)};
        check_stored(&example, round % STORAGE_COUNT, 1 + strlen(example.text) / 20);
        arena_destroy(arena);
    }
}

static void rows_may_be_many_units_long(void **state)
{
    (void)state;
    struct arena *arena = arena_create(NULL);
    char *value = arena_alloc_zeroed(arena, 100001);
    for (int i = 0; i < 100000; i++)
        value[i] = "1,ab "[below(5)];
    const char *rows = arena_printf(arena, "1|a\n2|%s\n3|c\n", value);
    struct example examples[] = {
        {&csv_format, arena_printf(arena, "id,s\n1,a\n2,\"%s\"\n3,c", value), "{}", ID_TEXT, rows},
        {&json_format,
         arena_printf(arena,
                      "[{\"id\":1,\"s\":\"a\"},{\"id\":2,\"s\":\"%s\"},{\"id\":3,\"s\":\"c\"}]",
                      value),
         "{}", ID_TEXT, rows}};
    for (size_t i = 0; i < COUNT_OF(examples) * STORAGE_COUNT; i++)
        check_stored(&examples[i / STORAGE_COUNT], i % STORAGE_COUNT, 12000);
    arena_destroy(arena);
}

/* The C library is the judge of the quick loops. */
static void numbers_agree_with_the_c_library(void **state)
{
    (void)state;
    struct arena *arena = arena_create(NULL);
    struct buffer text = {0}, rows = {0};
    for (int row = 0; row < 5000; row++) {
        const char *sign = below(3) ? "" : "-";
        long long whole = ((uint64_t)below(1 << 30) << 30 | below(1 << 30)) %
                              (uint64_t)powers_of_ten[1 + below(18)] +
                          1;
        int scale = 1 + below(9), fraction = below(powers_of_ten[scale]);
        const char *number =
            arena_printf(arena, "%s%lld.%0*d", sign, whole % 1000000000, scale, fraction);
        char rendered[RENDER_MAX_BYTES];
        int length = render_double(strtod(number, NULL), rendered);
        buffer_printf(&text, "%s%lld,%s,%s\n", sign, whole, number, number);
        buffer_printf(&rows, "%s%lld|%.*s|%s%.*s\n", sign, whole, length, rendered, number,
                      9 - scale, "00000000");
    }
    struct example example = {&csv_format, buffer_finish(&text, arena), "{}",
                              "STRUCT<i: BIGINT, d: DOUBLE, n: DECIMAL(18,9)>",
                              buffer_finish(&rows, arena)};
    check_stored(&example, PLAIN, 200000);
    arena_destroy(arena);
}

static void damaged_streams_are_refused(void **state)
{
    (void)state;
    const char *text = "id,s\n1,aaaaaaaaaaaaaaaaaaaa\n2,b\n3,c\n";
    for (enum storage storage = GZIP; storage <= ZSTD; storage++) {
        struct buffer stored = {0};
        append_packed(&stored, storage, text, strlen(text));
        for (size_t length = 4; length < stored.length; length++) {
            struct text_file file = {0};
            text_file_open(&file, stored.data, length);
            assert_int_equal(text_file_register(&file, &csv_format, "{}", NULL), STATUS_BAD_FILE);
            text_file_close(&file);
        }
        buffer_free(&stored);
    }
}

/* Above the survey's limit, a value that no sample saw is an error and never another value. */
static void unsampled_values_are_never_changed(void **state)
{
    (void)state;
    const struct {
        const struct format *format;
        const char *usual, *odd;
    } cases[] = {{&csv_format, "1\n", "2.5\n"},
                 {&csv_format, "1\n", "9223372036854775808\n"},
                 {&csv_format, "1\n", "007\n"},
                 {&json_format, "{\"a\":1}\n", "{\"a\":\"007\"}\n"}};
    size_t limit = text_survey_bytes;
    text_survey_bytes = text_unit_bytes = 1000;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer text = {0};
        struct text_file file = {0};
        for (int line = 1; line <= 5000; line++)
            buffer_append_text(&text, line == 2500 ? cases[i].odd : cases[i].usual);
        text_file_open(&file, text.data, text.length);
        assert_int_equal(text_file_register(&file, cases[i].format, "{}", NULL), STATUS_OK);
        assert_int_equal(file.reading.schema.items[0].type->id, TYPE_INT);
        assert_string_equal(text_file_read(&file, LOAD_FORWARD), "BAD_VALUE at 2500");
        text_file_close(&file);
        buffer_free(&text);
    }
    text_survey_bytes = limit;
    text_unit_bytes = WHOLE;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(csv_rows_survive_any_cut),
        cmocka_unit_test(json_rows_survive_any_cut),
        cmocka_unit_test(random_csv_reads_back),
        cmocka_unit_test(random_json_reads_back),
        cmocka_unit_test(rows_may_be_many_units_long),
        cmocka_unit_test(numbers_agree_with_the_c_library),
        cmocka_unit_test(damaged_streams_are_refused),
        cmocka_unit_test(unsampled_values_are_never_changed),
    };
    if (pool_create(3, &pool, NULL) != STATUS_OK)
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pool_destroy(pool);
    return failures;
}
