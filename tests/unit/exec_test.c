/* tests/unit/exec_test.c: order, early stops, exchanges, shared and recursive plans. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "engine/vector/key.h"
#include "tests/unit/plans.h"

static void assert_steps(struct answer answer, int64_t first, int64_t step, size_t count)
{
    assert_int_equal(answer.status, STATUS_OK);
    assert_int_equal(answer.row_count, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(answer.cells[i], (int64_t)(first + (int128_t)step * i));
}

static const struct plan *limit(struct plan_rig *rig, const struct plan *input, int64_t count,
                                int64_t offset)
{
    return plan_over(rig->arena, input,
                     (struct plan){PLAN_LIMIT, .order = {.limit = count, .offset = offset}});
}

/* A node with one BIGINT column of its own, over inputs that may be NULL. */
static const struct plan *with_own_column(struct plan_rig *rig, struct plan plan,
                                          const struct plan *first, const struct plan *second)
{
    LIST_PUSH(rig->arena, &plan.output, column_create(&rig->planning, "n", type_of(TYPE_BIGINT)));
    if (first) {
        LIST_PUSH(rig->arena, &plan.inputs, first);
        LIST_PUSH(rig->arena, &plan.inputs, second);
    }
    return plan_create(rig->arena, &plan);
}

static void a_range_reaches_the_ends_of_bigint(void **state)
{
    struct plan_rig *rig = *state;
    struct plan up = {PLAN_RANGE, .range = {INT64_MIN + 1, INT64_MAX, INT64_MAX}};
    assert_steps(rig_run(rig, with_own_column(rig, up, NULL, NULL)), INT64_MIN + 1, INT64_MAX, 2);
    struct plan down = {PLAN_RANGE, .range = {10, -3, -4}};
    assert_steps(rig_run(rig, with_own_column(rig, down, NULL, NULL)), 10, -4, 4);
}

static void a_limit_takes_the_first_rows_of_an_endless_stream(void **state)
{
    struct plan_rig *rig = *state;
    const struct plan *range = rig_range(rig, (int64_t)1 << 45);
    const struct expr *rest = rig_call(rig, "%", rig_column(rig, range, 0), rig_bigint(rig, 1000));
    const struct plan *sparse =
        plan_filter(rig->arena, range, rig_call(rig, "=", rest, rig_bigint(rig, 0)));
    assert_steps(rig_run(rig, limit(rig, sparse, 700, 150)), 150000, 1000, 700);
    assert_steps(rig_run(rig, limit(rig, sparse, 0, 5)), 0, 0, 0);
    assert_steps(rig_run(rig, limit(rig, limit(rig, range, 5000, 1), -1, 2050)), 2051, 1, 2950);
}

static void a_union_goes_on_after_a_limit_below_it_but_not_above(void **state)
{
    struct plan_rig *rig = *state;
    const struct plan *both =
        with_own_column(rig, (struct plan){PLAN_UNION}, limit(rig, rig_range(rig, INT64_MAX), 3, 0),
                        limit(rig, rig_range(rig, INT64_MAX), 9000, 3));
    assert_steps(rig_run(rig, both), 0, 1, 9003);
    assert_steps(rig_run(rig, limit(rig, both, 2, 0)), 0, 1, 2);
    assert_int_equal(rig_measured_rows(rig, both->inputs.items[1]), 0);
}

static void an_exchange_keeps_order_within_spark_buckets(void **state)
{
    struct plan_rig *rig = *state;
    const size_t count = 200000;
    for (uint32_t partition_count = 1; partition_count < 5000; partition_count *= 7) {
        const struct plan *range = rig_range(rig, count);
        struct expr_list keys = {0};
        LIST_PUSH(rig->arena, &keys, rig_column(rig, range, 0));
        struct answer answer = rig_run(rig, rig_exchange(rig, range, keys, partition_count));
        assert_int_equal(answer.row_count, count);
        uint32_t *buckets = RAW_ARRAY(rig->arena, uint32_t, count);
        for (size_t i = 0; i < count; i += BATCH_ROWS) {
            struct vector ids = vector_flat(type_of(TYPE_BIGINT), answer.cells + i, NULL);
            keys_spark_bucket(rig->arena, &ids, 1, MIN(count - i, BATCH_ROWS), partition_count,
                              buckets + i);
        }
        for (size_t i = 1; i < count; i++)
            assert_true(buckets[i - 1] < buckets[i] ||
                        (buckets[i - 1] == buckets[i] && answer.cells[i - 1] < answer.cells[i]));
    }
}

static void a_shared_plan_runs_once(void **state)
{
    struct plan_rig *rig = *state;
    struct shared_plan source = {"numbers", rig_range(rig, 70000)};
    struct plan reader = {PLAN_SHARED, .shared = {&source}};
    LIST_PUSH(rig->arena, &reader.shared.positions, 0);
    const struct plan *head = limit(rig, with_own_column(rig, reader, NULL, NULL), 10, 0);
    const struct plan *tail = limit(rig, with_own_column(rig, reader, NULL, NULL), -1, 10);
    assert_steps(rig_run(rig, with_own_column(rig, (struct plan){PLAN_UNION}, head, tail)), 0, 1,
                 70000);
    assert_int_equal(rig_measured_rows(rig, source.plan), 70000);
}

static const struct plan *count_up(struct plan_rig *rig, int64_t end, int max_rounds)
{
    struct plan node = {PLAN_RECURSIVE_INPUT, .recursive = {7, max_rounds}};
    const struct plan *before = with_own_column(rig, node, NULL, NULL);
    const struct expr *next = rig_call(rig, "+", rig_column(rig, before, 0), rig_bigint(rig, 1));
    const struct plan *open =
        plan_filter(rig->arena, before, rig_call(rig, "<", next, rig_bigint(rig, end)));
    node.kind = PLAN_RECURSIVE;
    return with_own_column(rig, node, rig_range(rig, 1), rig_project(rig, open, next, NULL));
}

static void recursion_ends_with_its_rows_its_limit_or_its_reader(void **state)
{
    struct plan_rig *rig = *state;
    assert_steps(rig_run(rig, count_up(rig, 50, 100)), 0, 1, 50);
    assert_int_equal(rig_run(rig, count_up(rig, 500, 100)).status, STATUS_LIMIT_EXCEEDED);
    assert_steps(rig_run(rig, limit(rig, count_up(rig, 500, 100), 20, 0)), 0, 1, 20);
}

/* Empty ranges run no task, so only their starts can notice. */
static void the_time_limit_holds_while_operators_start(void **state)
{
    struct plan_rig *rig = *state;
    const struct plan *plan = rig_range(rig, 0);
    for (int i = 0; i < 100; i++)
        plan = with_own_column(rig, (struct plan){PLAN_UNION}, plan, rig_range(rig, 0));
    assert_steps(rig_run(rig, plan), 0, 0, 0);
    rig->work.deadline_ns = 1;
    assert_int_equal(rig_run(rig, plan).status, STATUS_TIMED_OUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_range_reaches_the_ends_of_bigint),
        RIG_TEST(a_limit_takes_the_first_rows_of_an_endless_stream),
        RIG_TEST(a_union_goes_on_after_a_limit_below_it_but_not_above),
        RIG_TEST(an_exchange_keeps_order_within_spark_buckets),
        RIG_TEST(a_shared_plan_runs_once),
        RIG_TEST(recursion_ends_with_its_rows_its_limit_or_its_reader),
        RIG_TEST(the_time_limit_holds_while_operators_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
