/* tests/unit/vector_test.c: every way of moving or encoding rows keeps their values. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>
#include <math.h>

#include "base/cpu.h"
#include "engine/source/chunk.h"
#include "engine/vector/blend.h"
#include "engine/vector/builder.h"
#include "engine/vector/compact.h"
#include "engine/vector/key.h"

#define ROWS 2500

static struct arena *arena;

static uint32_t below(uint32_t limit)
{
    return (uint32_t)random() % limit;
}

static struct vector random_flat(const struct type *type, size_t count, uint32_t variety)
{
    static const double doubles[] = {0.0, -0.0, NAN, -NAN, INFINITY, 1.5, -2.25};
    struct vector vector;
    void *values = vector_alloc(arena, type, count, &vector);
    uint8_t *nulls = below(2) ? NEW_ARRAY(arena, uint8_t, count) : NULL;
    vector.nulls = nulls;
    vector.element_count = 40;
    for (size_t i = 0; i < count; i++) {
        int128_t integer = (int128_t)below(variety) - 3;
        const char *text = arena_printf(arena, "%.*s%d", (int)integer % 3 * 7 + 14,
                                        "a prefix to make it long", (int)integer);
        struct span span = {below(36), below(5)};
        uint8_t truth = integer & 1;
        const void *sources[] = {&truth,
                                 &integer,
                                 &integer,
                                 &integer,
                                 &doubles[below(7)],
                                 (struct string[]){string_view(text, strlen(text))},
                                 &span,
                                 ""};
        memcpy((char *)values + i * layout_bytes(type->layout), sources[type->layout],
               layout_bytes(type->layout));
        if (nulls)
            nulls[i] = below(5) == 0;
    }
    struct vector *children = NEW_ARRAY(arena, struct vector, type->field_count);
    for (int i = 0; i < type->field_count; i++)
        children[i] =
            random_flat(type->fields[i].type, type->layout == LAYOUT_LIST ? 40 : count, variety);
    vector.children = children;
    return vector;
}

static uint32_t *random_rows(size_t count, uint32_t limit)
{
    uint32_t *rows = RAW_ARRAY(arena, uint32_t, count);
    for (size_t i = 0; i < count; i++)
        rows[i] = below(limit);
    return rows;
}

static void assert_rows(const struct vector *actual, size_t first, const struct vector *expected,
                        const uint32_t *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_int_equal(vector_compare_rows(actual, first + i, expected, rows ? rows[i] : i), 0);
}

static void check_moves(const struct vector *vector)
{
    const uint32_t *rows = random_rows(ROWS, ROWS);
    struct vector flat = *vector, copy = vector_copy(arena, vector, ROWS);
    vector_flatten(arena, &flat, ROWS);
    assert_rows(&flat, 0, vector, NULL, ROWS);
    assert_rows(&copy, 0, vector, NULL, ROWS);
    assert_rows((struct vector[]){vector_gather(arena, vector, rows, ROWS)}, 0, vector, rows, ROWS);
    assert_rows((struct vector[]){vector_select(arena, vector, ROWS, rows, ROWS)}, 0, vector, rows,
                ROWS);
    assert_rows(vector, 7, (struct vector[]){vector_slice(arena, vector, 7)}, NULL, ROWS - 7);

    struct builder *first = builder_create(arena, vector->type),
                   *second = builder_create(arena, vector->type);
    assert_int_equal(builder_append(first, vector, rows, ROWS, NULL), STATUS_OK);
    assert_int_equal(builder_append_nulls(second, 1, NULL), STATUS_OK);
    assert_int_equal(builder_append(second, vector, NULL, ROWS, NULL), STATUS_OK);
    assert_int_equal(builder_absorb(first, second, NULL), STATUS_OK);
    struct vector built = builder_vector(first);
    assert_rows(&built, 0, vector, rows, ROWS);
    assert_true(vector_is_null(&built, ROWS));
    assert_rows(&built, ROWS + 1, vector, NULL, ROWS);

    struct vector_part parts[] = {{*vector, all_rows + 100, 50}, {copy, all_rows, 99}};
    struct vector merged = vector_merge(arena, vector->type, parts, 2, 150);
    assert_rows(&merged, 0, vector, NULL, 99);
    assert_true(vector_is_null(&merged, 99));
    assert_rows(&merged, 100, vector, NULL, 50);

    uint8_t *mask = arena_alloc(arena, ROWS);
    for (size_t i = 0, odds = below(4); i < ROWS; i++)
        mask[i] = below(3) < odds;
    struct vector other = random_flat(vector->type, ROWS, 50);
    struct vector blended = vector_blend(arena, mask, *vector, other, ROWS);
    for (size_t i = 0; i < ROWS; i++)
        assert_int_equal(vector_compare_rows(&blended, i, mask[i] ? vector : &other, i), 0);
}

static void check_keys(const struct vector *vector)
{
    uint64_t *hashes = RAW_ARRAY(arena, uint64_t, BATCH_ROWS),
             *flat_hashes = RAW_ARRAY(arena, uint64_t, BATCH_ROWS);
    uint8_t *matches = memset(arena_alloc(arena, BATCH_ROWS), 1, BATCH_ROWS);
    const uint32_t *rows = random_rows(BATCH_ROWS, BATCH_ROWS);
    struct vector flat = *vector;
    vector_flatten(arena, &flat, ROWS);
    keys_hash(arena, vector, 1, BATCH_ROWS, hashes);
    keys_hash(arena, &flat, 1, BATCH_ROWS, flat_hashes);
    keys_match(vector, all_rows, &flat, rows, BATCH_ROWS, matches);
    for (size_t i = 0; i < BATCH_ROWS; i++) {
        assert_int_equal(matches[i], vector_compare_rows(vector, i, &flat, rows[i]) == 0);
        assert_int_equal(matches[i], hashes[i] == flat_hashes[rows[i]]);
    }
}

static enum status read_block(void *vector, uint32_t first_row, uint32_t count,
                              struct arena *scratch, struct vector *out, struct error *err)
{
    (void)count, (void)err;
    *out = vector_slice(scratch, vector, first_row);
    return STATUS_OK;
}

static struct chunk *make_chunk(const struct vector *vector, uint32_t row_count,
                                const struct chunk *like)
{
    struct chunk *chunk = NULL;
    struct chunk_input input = {vector->type, row_count, read_block, (void *)vector, like};
    assert_int_equal(chunk_create(NULL, &input, arena, &chunk, NULL), STATUS_OK);
    return chunk;
}

static void check_chunk(const struct vector *vector)
{
    struct chunk *like = make_chunk(vector, ROWS / 2, NULL);
    struct chunk *chunk = make_chunk(vector, ROWS, like);
    const uint32_t *rows = random_rows(100, 400);
    struct vector rest = vector_slice(arena, vector, BATCH_ROWS);
    assert_rows((struct vector[]){chunk_read(chunk, 0, NULL, BATCH_ROWS, arena)}, 0, vector, NULL,
                BATCH_ROWS);
    assert_rows((struct vector[]){chunk_read(chunk, BATCH_ROWS, rows, 100, arena)}, 0, &rest, rows,
                100);
    uint8_t mask[100];
    int64_t low = (int64_t)below(300) - 10, high = low + below(1000) - 5;
    if (chunk->encoding == CHUNK_OFFSETS)
        chunk_test_range(chunk, BATCH_ROWS, rows, 100, low, high, mask);
    for (size_t i = 0; i < 100; i++) {
        struct value value = vector_value(&rest, rows[i]);
        const struct zone *zone = &chunk->block_zones[1];
        if (chunk->encoding == CHUNK_OFFSETS)
            assert_int_equal(mask[i], !value.is_null && value_as_integer(&value) >= low &&
                                          value_as_integer(&value) <= high);
        if (value.is_null)
            assert_false(zone->no_nulls);
        else if (value.type->layout == LAYOUT_F64 && isnan(value.f64))
            assert_false(zone->no_nans);
        else if (!type_is_nested(value.type))
            assert_true(value_compare(&zone->min, &value) <= 0 &&
                        value_compare(&value, &zone->max) <= 0);
    }
    chunk_destroy(like);
    chunk_destroy(chunk);
}

/* Ranges of two compact copies, which may be of different forms, follow each other. */
static void check_compact(const struct vector *first, const struct vector *second)
{
    struct arena *scratch = arena_create(NULL);
    const struct dictionary *kept = NULL;
    struct compact_vector copies[] = {compact_create(arena, scratch, first, BATCH_ROWS, &kept),
                                      compact_create(arena, scratch, second, 900, &kept)};
    arena_destroy(scratch);
    struct compact_range ranges[] = {{copies, 7, 100}, {copies + 1, 0, 900}};
    struct vector both = compact_read(arena, ranges, 2);
    assert_rows(&both, 0, first, all_rows + 7, 100);
    assert_rows(&both, 100, second, NULL, 900);
    if (first->type->layout != LAYOUT_I32 && first->type->layout != LAYOUT_I64)
        return;
    struct compact_vector joined;
    assert_int_equal(compact_join(arena, ranges, 2, &joined, NULL), STATUS_OK);
    const uint32_t *rows = random_rows(500, 1000);
    joined = compact_gather(arena, &joined, rows, 500);
    struct vector picked = compact_read(arena, &(struct compact_range){&joined, 0, 500}, 1);
    assert_rows(&picked, 0, &both, rows, 500);
}

static void extreme_integers_stay_whole_when_compact(void **state)
{
    (void)state;
    const struct type *type = type_of(TYPE_BIGINT);
    struct value ends[] = {value_integer(type, INT64_MIN), value_integer(type, INT64_MAX)};
    struct dictionary dictionary = {vector_from_values(arena, type, ends, 2), 2};
    struct vector forms[] = {vector_constant(arena, ends), vector_constant(arena, ends + 1),
                             vector_null(arena, type),
                             vector_coded(&dictionary, random_rows(ROWS, 2))};
    for (size_t i = 0; i < COUNT_OF(forms) * COUNT_OF(forms); i++)
        check_compact(&forms[i / COUNT_OF(forms)], &forms[i % COUNT_OF(forms)]);
}

static void rows_survive_every_form(void **state)
{
    (void)state;
    const struct type *text = type_of(TYPE_STRING), *list = type_array(arena, text);
    const struct type *types[] = {
        type_of(TYPE_BOOLEAN),
        type_of(TYPE_INT),
        type_of(TYPE_BIGINT),
        type_decimal(30, 2),
        type_of(TYPE_DOUBLE),
        text,
        list,
        type_map(arena, type_of(TYPE_INT), list),
        type_struct(arena, (struct field[]){{"a", list}, {"b", type_of(TYPE_DATE)}}, 2)};
    static const uint32_t varieties[] = {1, 50, 3000, 1000000};
    for (int isa = ISA_BASE; isa <= ISA_AVX512; isa++) {
        cpu_limit_isa(isa);
        for (size_t i = 0; i < COUNT_OF(types) * COUNT_OF(varieties); i++) {
            struct arena_mark mark = arena_mark(arena);
            struct vector flat = random_flat(types[i / 4], ROWS, varieties[i % 4]);
            struct dictionary dictionary = {flat, 1 + below(ROWS), dictionary_new_id()};
            struct value first = vector_value(&flat, 3);
            struct vector forms[] = {
                flat, vector_constant(arena, &first),
                vector_coded(&dictionary, random_rows(ROWS, dictionary.count))};
            for (size_t form = 0; form < COUNT_OF(forms); form++) {
                check_moves(&forms[form]);
                check_keys(&forms[form]);
                check_chunk(&forms[form]);
                for (size_t other = 0; other < COUNT_OF(forms); other++)
                    check_compact(&forms[form], &forms[other]);
            }
            arena_rewind(arena, mark);
        }
    }
}

static void masks_list_their_rows(void **state)
{
    (void)state;
    uint8_t mask[BATCH_ROWS];
    uint32_t rows[BATCH_ROWS + 16];
    for (int round = 0; round < 300; round++) {
        cpu_limit_isa(round % 3);
        size_t count = below(BATCH_ROWS), share = below(40), found = 0;
        for (size_t i = 0; i < count; i++)
            mask[i] = below(32) < share;
        size_t listed = rows_from_mask(mask, count, rows);
        for (size_t i = 0; i < count; i++) {
            if (mask[i])
                assert_int_equal(rows[found++], i);
        }
        assert_int_equal(listed, found);
    }
}

/* The hashes are those of Spark 4.1's hash(). */
static void hashes_are_sparks(void **state)
{
    (void)state;
    const struct {
        struct value value;
        int32_t hash;
    } cases[] = {{value_integer(type_of(TYPE_INT), -1), -1604776387},
                 {value_integer(type_of(TYPE_BIGINT), 1), -1712319331},
                 {value_boolean(true), -559580957},
                 {value_double(-0.0), -1670924195},
                 {value_double(-NAN), -1281358385},
                 {value_integer(type_decimal(15, 2), -12345), -1959512858},
                 {value_integer(type_decimal(30, 2), -12345), 265069572},
                 {value_integer(type_decimal(30, 2), 128), -544401882},
                 {value_integer(type_decimal(30, 2), 0), -783713497},
                 {value_text(""), 142593372},
                 {value_text("abcde"), 814637928},
                 {value_text("日本語"), -1143049834},
                 {value_null(type_of(TYPE_INT)), 42}};
    int32_t hash;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        keys_spark_hash(arena, (struct vector[]){vector_constant(arena, &cases[i].value)}, 1, 1,
                        &hash);
        assert_int_equal(hash, cases[i].hash);
    }
    struct value pair[] = {value_integer(type_of(TYPE_INT), 1), value_text("a")};
    uint32_t bucket;
    keys_spark_bucket(
        arena, (struct vector[]){vector_constant(arena, pair), vector_constant(arena, pair + 1)}, 2,
        1, 8, &bucket);
    assert_int_equal(bucket, 5);
}

static void a_builder_keeps_one_constant_until_another_comes(void **state)
{
    (void)state;
    struct value values[] = {value_integer(type_of(TYPE_BIGINT), 7),
                             value_integer(type_of(TYPE_BIGINT), 8)};
    struct vector first = vector_constant(arena, values),
                  other = vector_constant(arena, values + 1);
    struct builder *builder = builder_create(arena, first.type);
    for (int i = 0; i < 3; i++)
        assert_int_equal(builder_append(builder, &first, NULL, ROWS, NULL), STATUS_OK);
    struct vector built = builder_compact_vector(builder);
    assert_int_equal(built.form, VECTOR_CONSTANT);
    assert_rows(&built, 0, &first, NULL, ROWS);
    assert_int_equal(builder_append(builder, &other, NULL, ROWS, NULL), STATUS_OK);
    built = builder_compact_vector(builder);
    for (size_t i = 0; i < 4; i++)
        assert_rows(&built, i * ROWS, i < 3 ? &first : &other, NULL, ROWS);
}

/* A single row takes the plain code, which hashes_are_sparks ties to Spark. */
static void hashes_of_many_rows_are_those_of_each(void **state)
{
    (void)state;
    enum { COUNT = 150 };
    for (int round = 0; round < 210; round++) {
        cpu_limit_isa(round % 3);
        struct vector keys[] = {random_flat(type_of(TYPE_BINARY), COUNT, 9),
                                random_flat(type_of(TYPE_INT), COUNT, INT32_MAX)};
        char *blocks[COUNT];
        for (size_t row = 0; row < COUNT; row++) {
            size_t length = below(1 + round % 70);
            blocks[row] = malloc(MAX(length, 1));
            for (size_t i = 0; i < length; i++)
                blocks[row][i] = (char)below(256);
            ((struct string *)keys[0].values)[row] = string_view(blocks[row], length);
        }
        int32_t murmurs[COUNT], murmur;
        int64_t xxhashes[COUNT], xxhash;
        keys_spark_hash(arena, keys, 2, COUNT, murmurs);
        keys_spark_xxhash(arena, keys, 2, COUNT, xxhashes);
        for (size_t row = 0; row < COUNT; row++) {
            struct vector one[] = {vector_slice(arena, &keys[0], row),
                                   vector_slice(arena, &keys[1], row)};
            keys_spark_hash(arena, one, 2, 1, &murmur);
            keys_spark_xxhash(arena, one, 2, 1, &xxhash);
            assert_true(murmurs[row] == murmur && xxhashes[row] == xxhash);
            free(blocks[row]);
        }
        arena_reset(arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_survive_every_form),
        cmocka_unit_test(extreme_integers_stay_whole_when_compact),
        cmocka_unit_test(a_builder_keeps_one_constant_until_another_comes),
        cmocka_unit_test(masks_list_their_rows),
        cmocka_unit_test(hashes_are_sparks),
        cmocka_unit_test(hashes_of_many_rows_are_those_of_each)};
    srandom(1);
    arena = arena_create(NULL);
    int failed = cmocka_run_group_tests_name("vector", tests, NULL, NULL);
    arena_destroy(arena);
    return failed;
}
