/* tests/unit/sort_test.c: the radix sort against comparisons of rows. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <math.h>

#include "base/cpu.h"
#include "base/hash.h"
#include "engine/vector/sort.h"
#include "tests/unit/plans.h"

/* Few values, a narrow range with outliers, or any bits at all. */
static uint64_t draw(uint64_t *seed, int spread)
{
    uint64_t bits = hash_u64(++*seed);
    return spread == 0 ? bits % 5 - 2 : spread == 1 && bits % 1000 ? bits % 3000 - 1500 : bits;
}

static struct string draw_string(struct arena *arena, uint64_t bits)
{
    static const char prefix[] = "a prefix that many share, with \0 and \xff in it";
    char text[sizeof prefix + 8];
    size_t length = hash_u64(bits) % 4 * 14;
    memcpy(text, prefix, length);
    memcpy(text + length, &bits, 8);
    return string_copy(arena, text, length + bits % 9);
}

static struct vector draw_vector(struct arena *arena, const struct type *type, size_t count,
                                 uint64_t *seed)
{
    static const double edges[] = {0.0, -0.0, NAN, -NAN, INFINITY, -INFINITY};
    int spread = (int)(draw(seed, 2) % 3);
    uint8_t *nulls = draw(seed, 2) % 2 ? arena_alloc(arena, count) : NULL;
    void *values = arena_alloc(arena, layout_bytes(type->layout) * count);
    for (size_t i = 0; i < count; i++) {
        int64_t bits = (int64_t)draw(seed, spread);
        if (nulls)
            nulls[i] = draw(seed, 2) % 7 == 0;
        if (type->layout == LAYOUT_BOOL)
            ((uint8_t *)values)[i] = bits & 1;
        else if (type->layout == LAYOUT_I32)
            ((int32_t *)values)[i] = (int32_t)bits;
        else if (type->layout == LAYOUT_I64)
            ((int64_t *)values)[i] = bits;
        else if (type->layout == LAYOUT_I128)
            ((int128_t *)values)[i] = (int128_t)bits * (bits % 3 ? 1 : 1000003);
        else if (type->layout == LAYOUT_F64)
            ((double *)values)[i] = bits % 4 ? (double)bits / 3 : edges[i % COUNT_OF(edges)];
        else if (type->layout == LAYOUT_STRING)
            ((struct string *)values)[i] = draw_string(arena, bits);
        else if (type->layout == LAYOUT_LIST)
            ((struct span *)values)[i] = (struct span){i, MIN((uint64_t)bits % 3, count - i)};
    }
    struct vector vector = vector_flat(type, values, nulls);
    struct vector *children = RAW_ARRAY(arena, struct vector, type->field_count);
    for (int i = 0; i < type->field_count; i++)
        children[i] = draw_vector(arena, type->fields[i].type, count, seed);
    vector.children = type->field_count ? children : NULL;
    vector.element_count = type->layout == LAYOUT_LIST ? count : 0;
    return vector;
}

/* Rows start out in falling order, so that is how ties must stay. */
static bool comes_before(const struct sort_column *columns, int count, uint32_t a, uint32_t b)
{
    for (const struct sort_column *column = columns; column < columns + count; column++) {
        bool a_is_null = vector_is_null(&column->values, a);
        if (a_is_null != vector_is_null(&column->values, b))
            return a_is_null == column->nulls_first;
        int order = vector_compare_rows(&column->values, a, &column->values, b);
        if (order)
            return (order > 0) == column->descending;
    }
    return a > b;
}

static void check_order(struct plan_rig *rig, const struct sort_column *columns, int column_count,
                        size_t count)
{
    uint32_t *rows = RAW_ARRAY(rig->arena, uint32_t, count);
    for (size_t i = 0; i < count; i++)
        rows[i] = count - 1 - i;
    assert_int_equal(sort_rows(&rig->work, columns, column_count, rows, count, &rig->err),
                     STATUS_OK);
    /* A strict order also shows that no row is there twice. */
    for (size_t i = 1; i < count; i++)
        assert_true(rows[i] < count && comes_before(columns, column_count, rows[i - 1], rows[i]));
}

static void check_sort(struct plan_rig *rig, size_t count, uint64_t seed)
{
    struct arena *arena = rig->arena;
    struct arena_mark mark = arena_mark(arena);
    struct field fields[] = {{"w", type_decimal(30, 0)}, {"s", type_of(TYPE_BINARY)}};
    const struct type *types[] = {type_of(TYPE_BOOLEAN),
                                  type_of(TYPE_INT),
                                  type_of(TYPE_BIGINT),
                                  type_of(TYPE_DOUBLE),
                                  fields[0].type,
                                  fields[1].type,
                                  type_array(arena, type_struct(arena, fields, 2))};
    struct sort_column columns[3];
    int column_count = (int)(1 + seed % 3);
    size_t first_type = seed;
    seed <<= 32;
    for (int i = 0; i < column_count; i++) {
        uint64_t choice = draw(&seed, 2);
        const struct type *type = types[(i ? choice >> 2 : first_type) % COUNT_OF(types)];
        columns[i] =
            (struct sort_column){draw_vector(arena, type, count, &seed), choice & 1, choice & 2};
    }
    check_order(rig, columns, column_count, count);
    arena_rewind(arena, mark);
}

static void short_lists_are_sorted_stably_on_every_instruction_set(void **state)
{
    for (int isa = ISA_BASE; isa <= ISA_AVX512; isa++) {
        cpu_limit_isa(isa);
        for (uint64_t seed = 0; seed < 210; seed++)
            check_sort(*state, hash_u64(seed) % (seed % 2 ? 40 : 3000), seed);
    }
}

static void long_lists_are_sorted_stably_in_parallel(void **state)
{
    for (uint64_t seed = 0; seed < 21; seed++)
        check_sort(*state, 150000, seed);
}

/* Two keys take a fourteenth of the rows each, which makes a long part that one task sorts, and two
 * take a third, which all lanes sort together. One of each pair ties on the second column too. */
static void parts_of_every_size_are_sorted_stably(void **state)
{
    enum { COUNT = 1000000 };
    struct plan_rig *rig = *state;
    int32_t *keys = RAW_ARRAY(rig->arena, int32_t, COUNT);
    int64_t *seconds = RAW_ARRAY(rig->arena, int64_t, COUNT);
    uint64_t seed = 0;
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t share = draw(&seed, 2) % 42;
        keys[i] = share < 6 ? share / 3 : share < 34 ? 2 + share % 2 : 4 + draw(&seed, 2) % 1000;
        seconds[i] = keys[i] % 2 ? 0 : (int64_t)draw(&seed, 1);
    }
    struct sort_column columns[] = {{vector_flat(type_of(TYPE_INT), keys, NULL), true},
                                    {vector_flat(type_of(TYPE_BIGINT), seconds, NULL)}};
    check_order(rig, columns, COUNT_OF(columns), COUNT);
}

static void lists_that_all_tie_keep_their_order(void **state)
{
    static const size_t counts[] = {16, 17, 8 * KIB + 1, 64 * KIB, 64 * KIB + 1};
    struct plan_rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        int32_t *zeros = NEW_ARRAY(rig->arena, int32_t, counts[i]);
        struct sort_column column = {vector_flat(type_of(TYPE_INT), zeros, NULL)};
        check_order(rig, &column, 1, counts[i]);
    }
}

/* Each round of keys sets only the shortest apart, and the longest are compared first. */
static void strings_that_start_with_each_other_are_sorted(void **state)
{
    enum { COUNT = 600 };
    static const size_t steps[] = {1, 60, KIB + 7};
    struct plan_rig *rig = *state;
    char *text = memset(RAW_ARRAY(rig->arena, char, COUNT * 2 * KIB), 'a', COUNT * 2 * KIB);
    struct string *strings = RAW_ARRAY(rig->arena, struct string, COUNT);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        for (size_t row = 0; row < COUNT; row++)
            strings[row] = string_view(text, row * steps[i]);
        struct sort_column column = {vector_flat(type_of(TYPE_STRING), strings, NULL), i % 2};
        check_order(rig, &column, 1, COUNT);
    }
}

static void a_cancelled_sort_stops(void **state)
{
    struct plan_rig *rig = *state;
    uint64_t seed = 1;
    struct sort_column column = {draw_vector(rig->arena, type_of(TYPE_INT), BATCH_ROWS, &seed)};
    uint32_t *rows = arena_copy(rig->arena, all_rows, BATCH_ROWS * sizeof *rows);
    rig->work.cancelled = true;
    assert_int_equal(sort_rows(&rig->work, &column, 1, rows, BATCH_ROWS, &rig->err),
                     STATUS_CANCELLED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(short_lists_are_sorted_stably_on_every_instruction_set),
        RIG_TEST(long_lists_are_sorted_stably_in_parallel),
        RIG_TEST(parts_of_every_size_are_sorted_stably),
        RIG_TEST(lists_that_all_tie_keep_their_order),
        RIG_TEST(strings_that_start_with_each_other_are_sorted),
        RIG_TEST(a_cancelled_sort_stops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
