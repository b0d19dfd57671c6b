/* tests/unit/plans.c: see plans.h. */
#include "tests/unit/plans.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define RIG_THREADS 3

int rig_setup(void **state)
{
    struct plan_rig *rig = *state = calloc(1, sizeof *rig);
    rig->arena = arena_create(NULL);
    rig->planning = (struct planning){rig->arena, &rig->session, &rig->work};
    rig->settings = (struct exec_settings){.adaptive = true, .profile = true};
    return pool_create(RIG_THREADS, &rig->work.pool, &rig->err);
}

int rig_teardown(void **state)
{
    struct plan_rig *rig = *state;
    execution_destroy(rig->execution);
    pool_destroy(rig->work.pool);
    arena_destroy(rig->arena);
    bool leaked = rig->work.memory.used_bytes != 0;
    free(rig);
    return leaked;
}

const struct expr *rig_column(struct plan_rig *rig, const struct plan *plan, int position)
{
    return expr_column(rig->arena, plan->output.items[position]);
}

const struct expr *rig_bigint(struct plan_rig *rig, int64_t value)
{
    return expr_constant(rig->arena, value_integer(type_of(TYPE_BIGINT), value));
}

const struct expr *rig_call(struct plan_rig *rig, const char *name, const struct expr *a,
                            const struct expr *b)
{
    const struct expr *call;
    assert_int_equal(expr_operator(&rig->planning, name, a, b, &call, &rig->err), STATUS_OK);
    return call;
}

const struct plan *rig_range(struct plan_rig *rig, int64_t count)
{
    struct plan range = {PLAN_RANGE, .estimated_rows = (double)count, .range = {0, count, 1}};
    LIST_PUSH(rig->arena, &range.output, column_create(&rig->planning, "id", type_of(TYPE_BIGINT)));
    return plan_create(rig->arena, &range);
}

const struct plan *rig_project(struct plan_rig *rig, const struct plan *input, ...)
{
    struct assignments projections = {0};
    va_list exprs;
    va_start(exprs, input);
    for (const struct expr *expr; (expr = va_arg(exprs, const struct expr *));)
        LIST_PUSH(rig->arena, &projections,
                  (struct assignment){column_create(&rig->planning, "c", expr->type), expr});
    va_end(exprs);
    return rig_placed(rig, plan_project(rig->arena, input, projections), input->partition_count,
                      input->estimated_rows);
}

const struct plan *rig_exchange(struct plan_rig *rig, const struct plan *input,
                                struct expr_list keys, uint32_t partition_count)
{
    return plan_over(rig->arena, input,
                     (struct plan){PLAN_EXCHANGE, .partition_count = partition_count,
                                   .estimated_rows = input->estimated_rows, .exchange_keys = keys});
}

const struct plan *rig_placed(struct plan_rig *rig, const struct plan *plan,
                              uint32_t partition_count, double estimated_rows)
{
    struct plan copy = *plan;
    copy.partition_count = partition_count;
    copy.estimated_rows = estimated_rows;
    return plan_create(rig->arena, &copy);
}

enum status rig_push(struct plan_rig *rig, const struct plan *plan, struct consumer *consumer)
{
    execution_destroy(rig->execution);
    rig->execution =
        execution_create(&rig->planning, &rig->settings, NEW(rig->arena, struct scan_totals));
    return execution_run(rig->execution, plan, consumer, &rig->err);
}

struct answer rig_run(struct plan_rig *rig, const struct plan *plan)
{
    struct rows *rows = rows_create(&rig->work, plan->output);
    struct answer answer = {rig_push(rig, plan, rows_consumer(rows))};
    rows_finish(rows);
    answer.row_count = rows_count(rows);
    answer.column_count = plan->output.count;
    int64_t *cell = RAW_ARRAY(rig->arena, int64_t, answer.row_count * answer.column_count);
    answer.cells = cell;
    for (size_t i = 0; i < rows_batch_count(rows); i++) {
        const struct batch *batch = rows_peek(rows, i);
        assert_in_range(batch->row_count, 1, BATCH_ROWS);
        for (uint32_t row = 0; row < batch->row_count; row++) {
            for (int column = 0; column < batch->column_count; column++) {
                struct value value = vector_value(&batch->columns[column], row);
                *cell++ = value.is_null ? NULL_CELL : (int64_t)value_as_integer(&value);
            }
        }
    }
    rows_destroy(rows);
    return answer;
}

static int compare_rows(const void *a, const void *b, void *answer)
{
    const int64_t *left = a, *right = b;
    for (int i = 0; i < ((struct answer *)answer)->column_count; i++) {
        if (left[i] != right[i])
            return left[i] < right[i] ? -1 : 1;
    }
    return 0;
}

void answer_sort(struct answer *answer)
{
    qsort_r(answer->cells, answer->row_count, answer->column_count * sizeof(int64_t), compare_rows,
            answer);
}

int64_t rig_measured_rows(struct plan_rig *rig, const struct plan *plan)
{
    json_t *node = json_object();
    execution_annotate(rig->execution, plan, node);
    int64_t rows = json_integer_value(json_object_get(node, "rows"));
    json_release(node);
    return rows;
}

const char *rig_adapted(struct plan_rig *rig, const struct plan *plan)
{
    json_t *node = json_object();
    execution_annotate(rig->execution, plan, node);
    const json_t *notes = json_object_get(node, "adapted");
    const char *text = "";
    for (size_t i = 0; i < json_array_size(notes); i++)
        text =
            arena_printf(rig->arena, "%s%s\n", text, json_string_value(json_array_get(notes, i)));
    json_release(node);
    return text;
}
