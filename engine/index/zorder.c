/* engine/index/zorder.c: a copy of some columns, in the order of a curve through the space of its
 * keys, so that a filter on any of them leaves few files, row groups and pages.
 *
 * The curve interleaves the bits of each key's rank among a sample of its values. Ranks spread
 * evenly whatever the values' skew or common prefix. They only decide where a row is written. */
#include <pthread.h>

#include "base/fields.h"
#include "engine/index/copy.h"
#include "engine/vector/builder.h"
#include "engine/vector/key.h"
#include "engine/vector/sort.h"

#define MAX_KEYS 16
#define MAX_RANK_BITS 12
#define CURVE_BITS 63
#define SAMPLE_ROWS 32768

struct axis {
    struct vector cuts; /* Evenly spaced among the sorted sample, one for each rank. */
    int64_t *integers;  /* The same, if the key's layout is I32 or I64. NULL is the lowest. */
};

struct curve {
    int key_count, rank_bits;
    struct axis axes[MAX_KEYS];
    uint64_t *spread; /* By rank: its bits, key_count apart. */
    /* The curve is cut into files, each of which an exchange knows by a key that hashes to it. */
    uint32_t file_count;
    int64_t *file_starts;
    int32_t *file_keys;
};

struct sampler {
    struct consumer consumer;
    pthread_mutex_t mutex;
    uint64_t stride, draw_count, gap; /* gap is the rows to pass before the next one drawn. */
    struct builder *keys[MAX_KEYS];
};

static enum status check(struct planning *planning, const json_t *request, struct schema schema,
                         json_t *definition, struct error *err)
{
    if (json_array_size(field_get(request, "indexed_columns")) > MAX_KEYS)
        return error_set(err, STATUS_BAD_REQUEST, "Each one weakens the order of the others.",
                         "a zorder index takes at most %d \"indexed_columns\"", MAX_KEYS);
    return stored_columns_check(planning, request, schema, definition, err);
}

static void describe(const json_t *definition, struct arena *arena, struct table *table)
{
    for (size_t i = 0; i < json_array_size(field_get(definition, "indexed_columns")); i++)
        LIST_PUSH(arena, &table->cluster_columns, (int)i);
}

static enum status draw_rows(struct consumer *consumer, struct lane *lane, struct batch *batch,
                             struct error *err)
{
    struct sampler *sampler = (struct sampler *)consumer;
    uint32_t *rows = RAW_ARRAY(lane->scratch, uint32_t, batch->row_count), count = 0;
    pthread_mutex_lock(&sampler->mutex);
    for (; sampler->gap < batch->row_count;
         sampler->gap += 1 + hash_u64(++sampler->draw_count) % (2 * sampler->stride - 1))
        rows[count++] = (uint32_t)sampler->gap;
    sampler->gap -= batch->row_count;
    enum status status = STATUS_OK;
    for (int i = 0; count > 0 && status == STATUS_OK && i < batch->column_count; i++)
        status = builder_append(sampler->keys[i], &batch->columns[i], rows, count, err);
    pthread_mutex_unlock(&sampler->mutex);
    return status;
}

/* Unlike the sample that estimates use, it draws from every unit, so that a key in whose order the
 * files lie gets ranks over all of its range. */
static enum status draw_sample(struct planning *planning, const struct index *index,
                               struct table_files files, struct sampler *sampler, struct error *err)
{
    struct stored_columns keys;
    TRY(copy_resolve(planning, index, &keys, err));
    keys.schema.count = keys.exprs.count = keys.key_count;
    const struct table *table = table_with_files(planning->arena, index->source.table, files);
    *sampler =
        (struct sampler){{draw_rows},
                         PTHREAD_MUTEX_INITIALIZER,
                         1 + (uint64_t)table_estimate_rows(table, planning->work) / SAMPLE_ROWS};
    for (int i = 0; i < keys.key_count; i++)
        sampler->keys[i] = builder_create(planning->arena, keys.schema.items[i].type);
    TRY(index_run(planning, stored_columns_plan(planning, &keys, table), &sampler->consumer, err));
    for (int i = 0; i < keys.key_count; i++) {
        if (builder_count(sampler->keys[i]) == 0)
            TRY(builder_append_nulls(sampler->keys[i], 1, err));
    }
    return STATUS_OK;
}

/* The first value of each of cut_count equal parts of the sorted values. */
static enum status find_cuts(struct planning *planning, struct vector values, size_t count,
                             size_t cut_count, struct vector *cuts, struct error *err)
{
    uint32_t *order = RAW_ARRAY(planning->arena, uint32_t, count);
    uint32_t *rows = RAW_ARRAY(planning->arena, uint32_t, cut_count);
    for (size_t i = 0; i < count; i++)
        order[i] = (uint32_t)i;
    TRY(sort_rows(planning->work, &(struct sort_column){values, .nulls_first = true}, 1, order,
                  count, err));
    for (size_t i = 0; i < cut_count; i++)
        rows[i] = order[i * count / cut_count];
    *cuts = vector_gather(planning->arena, &values, rows, cut_count);
    return STATUS_OK;
}

static int64_t *widen(struct arena *arena, const struct vector *flat, size_t count)
{
    enum layout layout = flat->type->layout;
    if (layout != LAYOUT_I32 && layout != LAYOUT_I64)
        return NULL;
    int64_t *integers = RAW_ARRAY(arena, int64_t, count);
    for (size_t i = 0; i < count; i++)
        integers[i] = flat->nulls && flat->nulls[i] ? INT64_MIN
                      : layout == LAYOUT_I32        ? ((const int32_t *)flat->values)[i]
                                                    : ((const int64_t *)flat->values)[i];
    return integers;
}

/* A value's rank is the last cut that is below it. All rows take each step of the search together,
 * so that their loads overlap. */
static void find_ranks(const struct axis *axis, int rank_bits, const struct vector *values,
                       size_t count, struct arena *scratch, uint32_t *ranks)
{
    const int64_t *integers = widen(scratch, values, count);
    memset(ranks, 0, count * sizeof *ranks);
    for (uint32_t step = 1U << (rank_bits - 1); step > 0; step /= 2) {
        for (size_t i = 0; integers && i < count; i++)
            ranks[i] += step * (axis->integers[ranks[i] + step] < integers[i]);
        for (size_t i = 0; !integers && i < count; i++)
            ranks[i] += step * (vector_compare_rows(&axis->cuts, ranks[i] + step, values, i) < 0);
    }
}

static struct vector trace_curve(const struct curve *curve, const struct vector *keys, size_t count,
                                 struct arena *arena)
{
    uint64_t *points = NEW_ARRAY(arena, uint64_t, count);
    uint32_t *ranks = RAW_ARRAY(arena, uint32_t, count);
    for (int key = 0; key < curve->key_count; key++) {
        find_ranks(&curve->axes[key], curve->rank_bits, &keys[key], count, arena, ranks);
        for (size_t i = 0; i < count; i++)
            points[i] |= curve->spread[ranks[i]] << (curve->key_count - 1 - key);
    }
    return vector_flat(type_of(TYPE_BIGINT), points, NULL);
}

static enum status compute_points(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    *out = trace_curve(call->binding->data, call->args, call->count, call->arena);
    return STATUS_OK;
}

static enum status compute_file_keys(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    const struct curve *curve = call->binding->data;
    const int64_t *points = call->args[0].values;
    int32_t *keys = vector_alloc(call->arena, type_of(TYPE_INT), call->count, out);
    for (size_t i = 0; i < call->count; i++) {
        uint32_t file = 0;
        for (uint32_t left = curve->file_count; left > 1; left -= left / 2)
            file += left / 2 * (curve->file_starts[file + left / 2] <= points[i]);
        keys[i] = curve->file_keys[file];
    }
    return STATUS_OK;
}

static int32_t *find_file_keys(struct arena *arena, uint32_t file_count)
{
    int32_t *keys = NEW_ARRAY(arena, int32_t, file_count);
    for (int32_t key = 1, found = 0; found < (int32_t)file_count; key++) {
        struct vector vector = vector_flat(type_of(TYPE_INT), &key, NULL);
        uint32_t file;
        keys_spark_bucket(arena, &vector, 1, 1, file_count, &file);
        found += keys[file] == 0;
        keys[file] = key;
    }
    return keys;
}

static enum status fit_curve(struct planning *planning, const struct sampler *sampler,
                             struct curve *curve, struct error *err)
{
    struct arena *arena = planning->arena;
    size_t count = builder_count(sampler->keys[0]), rank_count = (size_t)1 << curve->rank_bits;
    struct vector keys[MAX_KEYS], starts;
    curve->spread = NEW_ARRAY(arena, uint64_t, rank_count);
    for (size_t rank = 1; rank < rank_count; rank++)
        curve->spread[rank] = curve->spread[rank / 2] << curve->key_count | rank % 2;
    for (int i = 0; i < curve->key_count; i++) {
        keys[i] = builder_vector(sampler->keys[i]);
        TRY(find_cuts(planning, keys[i], count, rank_count, &curve->axes[i].cuts, err));
        curve->axes[i].integers = widen(arena, &curve->axes[i].cuts, rank_count);
    }
    TRY(find_cuts(planning, trace_curve(curve, keys, count, arena), count, curve->file_count,
                  &starts, err));
    curve->file_starts = widen(arena, &starts, curve->file_count);
    curve->file_keys = find_file_keys(arena, curve->file_count);
    return STATUS_OK;
}

static const struct expr *call_with_curve(struct planning *planning,
                                          const struct function *function,
                                          const struct curve *curve, enum type_id result,
                                          struct column_list columns)
{
    struct arena *arena = planning->arena;
    const struct expr **args = NEW_ARRAY(arena, const struct expr *, columns.count);
    struct binding binding = {function,
                              planning->session,
                              arena,
                              columns.count,
                              NEW_ARRAY(arena, const struct type *, columns.count),
                              NEW_ARRAY(arena, const struct value *, columns.count),
                              type_of(result),
                              .scalar = function->kernel,
                              .data = curve};
    for (int i = 0; i < columns.count; i++) {
        args[i] = expr_column(arena, columns.items[i]);
        binding.arg_types[i] = columns.items[i]->type;
    }
    return expr_create(arena,
                       &(struct expr){EXPR_CALL, binding.result, columns.count, args,
                                      .binding = arena_copy(arena, &binding, sizeof binding)});
}

static const struct plan *plan_order(struct planning *planning, const struct plan *rows,
                                     const struct curve *curve)
{
    static const struct function point_of = {"zorder_point", .kernel = compute_points};
    static const struct function file_of = {"zorder_file", .kernel = compute_file_keys};
    struct arena *arena = planning->arena;
    const struct column *point = column_create(planning, "point", type_of(TYPE_BIGINT));
    struct assignments projections = assignments_identity(arena, rows->output);
    LIST_PUSH(arena, &projections,
              (struct assignment){point, call_with_curve(planning, &point_of, curve, TYPE_BIGINT,
                                                         (struct column_list){rows->output.items,
                                                                              curve->key_count})});
    struct plan exchange = {PLAN_EXCHANGE, .partition_count = curve->file_count};
    struct plan sort = {PLAN_SORT, .partition_count = curve->file_count, .order.limit = -1};
    LIST_PUSH(
        arena, &exchange.exchange_keys,
        call_with_curve(planning, &file_of, curve, TYPE_INT, (struct column_list){&point, 1}));
    LIST_PUSH(arena, &sort.order.keys, (struct sort_key){expr_column(arena, point)});
    return plan_over(arena, plan_over(arena, plan_project(arena, rows, projections), exchange),
                     sort);
}

/* The new files get a curve of their own. The files that they stand beside keep theirs. */
static enum status write(struct planning *planning, const struct index *index,
                         const struct index_inputs *inputs, struct index_draft *draft,
                         struct error *err)
{
    struct table_files sampled = inputs->sources;
    for (int i = 0; inputs->rewritten.count > 0 && i < index->kept.count; i++)
        LIST_PUSH(planning->arena, &sampled, index->kept.items[i]);
    struct sampler sampler;
    TRY(draw_sample(planning, index, sampled, &sampler, err));
    struct curve curve = {definition_keys(planning->arena, index->entry->definition).count};
    curve.rank_bits = MIN(CURVE_BITS / curve.key_count, MAX_RANK_BITS);
    bool is_addition = draft->files.count > 0 && inputs->rewritten.count == 0;
    double share = is_addition ? index_appended_share(index) : 1;
    curve.file_count = MAX((uint32_t)(share * index_choose_bucket_count(planning, index)), 1);
    TRY(fit_curve(planning, &sampler, &curve, err));
    const struct plan *rows;
    TRY(copy_plan_rows(planning, index, inputs, draft, &rows, err));
    return index_write_partitions(planning, index, plan_order(planning, rows, &curve),
                                  (struct int_list){0}, draft, err);
}

const struct index_kind zorder_index = {
    .name = "zorder",
    .description = "A copy clustered on several keys at once, for filters on any of them.",
    .takes_included_columns = true,
    .check = check,
    .describe = describe,
    .write = write,
    .offer = copy_offer,
    .estimate_bytes = copy_estimate_bytes,
};
