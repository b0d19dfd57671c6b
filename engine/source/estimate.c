/* engine/source/estimate.c: a table's rows, its filters' selectivity and its scans' cost. */
#include "base/fields.h"
#include "base/hash.h"
#include "base/text.h"
#include "engine/expr/evaluate.h"
#include "engine/source/prune.h"
#include "engine/source/sample.h"
#include "engine/source/table_internal.h"

/* Sampled rows show nearly all values if they have this many times as many rows as values. */
#define HITS_PER_FEW_VALUE 6
#define GUESSED_SELECTIVITY 0.25

/* Some of the sampled rows that pass a list of filters. */
struct selection {
    double share;
    struct int_list rows;
};

/* The position in the table's original of one of its own columns. */
static int original_position(const struct table *table, int position)
{
    struct schema schema = table->original->schema;
    return fields_find(schema.items, schema.count, table->schema.items[position].name);
}

double table_estimate_rows(const struct table *table, struct work *work)
{
    return sample_table_rows(table->original ? table->original : table, work);
}

/* The analyze job's counts replace the sample's, as long as the table is about as large as then. */
static void apply_statistics(const struct table *table, int column, double rows,
                             struct column_estimate *estimate)
{
    double counted_rows = (double)field_integer(table->statistics, "rows");
    const json_t *counted = json_array_get(field_get(table->statistics, "columns"), (size_t)column);
    if (!field_get(counted, "distinct_count") || counted_rows < MAX(0.8 * rows, 1) ||
        counted_rows > 1.25 * rows ||
        !name_equal(field_text(counted, "name"), table->schema.items[column].name))
        return;
    estimate->distinct_count = MAX((double)field_integer(counted, "distinct_count"), 1);
    estimate->null_fraction = (double)field_integer(counted, "nulls") / counted_rows;
}

struct column_estimate table_estimate_column(const struct table *table, struct work *work,
                                             int column)
{
    if (column < SOURCE_FILE_PATH) /* The sample has no places. */
        return (struct column_estimate){.distinct_count = table_estimate_rows(table, work),
                                        .value_bytes = sizeof(int64_t),
                                        .disorder = 1};
    if (table->original && !table->model)
        return table_estimate_column(table->original, work, original_position(table, column));
    struct column_estimate estimate = sample_column(table, work, column)->estimate;
    if (table->statistics && column >= 0)
        apply_statistics(table, column, table_estimate_rows(table, work), &estimate);
    return estimate;
}

struct question {
    const struct table *table;
    struct work *work;
    struct column_list columns;
    const int *positions;
    struct arena *scratch;
    struct int_list *hit_rows; /* Or NULL. In the arena of the table's memo. */
};

/* For a filter that passes no sampled row, or can't be tried. */
static double guess_share(const struct question *question, const struct expr *filter)
{
    const struct value *values;
    size_t count;
    const struct column *column = filter_values(filter, &values, &count);
    int at = column ? columns_find(question->columns, column->id) : -1;
    if (at < 0)
        return GUESSED_SELECTIVITY;
    return (double)count /
           table_estimate_column(question->table, question->work, question->positions[at])
               .distinct_count;
}

/* Whether the filter names values of which even the whole sample isn't expected to have one. */
static bool is_needle(const struct question *question, struct expr_list filters, size_t sample_rows)
{
    return filters.count == 1 && guess_share(question, filters.items[0]) * (double)sample_rows < 1;
}

/* Runs the filters on the sample. False if they can't be. */
static bool run_trial(const struct question *question, struct expr_list filters,
                      struct trial *trial)
{
    struct arena *scratch = question->scratch;
    struct column_list used = {0};
    for (int i = 0; i < filters.count; i++) {
        expr_columns(scratch, filters.items[i], &used);
        if (filters.items[i]->flags & EXPR_HAS_SUBQUERY)
            return false;
    }
    struct sampled_column *sampled = NEW_ARRAY(scratch, struct sampled_column, used.count);
    for (int i = 0; i < used.count; i++) {
        int at = columns_find(question->columns, used.items[i]->id);
        const struct sampled_column *column =
            at < 0 ? NULL : sample_column(question->table, question->work, question->positions[at]);
        if (!column || !column->values)
            return false;
        sampled[i] = *column;
    }
    struct evaluator *evaluator = evaluator_create(scratch, filters, used);
    struct batch batch = {0, used.count, NEW_ARRAY(scratch, struct vector, used.count)};
    struct arena *batch_arena = arena_create(scratch->account);
    arena_defer(scratch, arena_release, batch_arena);
    size_t total = sample_row_count(question->table, question->work), at = 0;
    for (; at < total && trial->hits < ENOUGH_HITS; at += batch.row_count) {
        /* Most filters pass enough rows of a short first batch. */
        batch.row_count = (uint32_t)MIN(total - at, at ? BATCH_ROWS : BATCH_ROWS / 4);
        arena_reset(batch_arena);
        for (int i = 0; i < used.count; i++)
            batch.columns[i] = *sample_read(&sampled[i], at, NULL, batch.row_count, batch_arena);
        const uint32_t *rows;
        uint32_t count;
        struct error ignored;
        if (evaluator_filter(evaluator, &batch, batch_arena, &rows, &count, &ignored))
            return false;
        for (uint32_t i = 0; i < MIN(count, ENOUGH_HITS); i++)
            trial->rows[trial->row_count++] = (uint16_t)(at + rows[i]);
        trial->hits += count;
        /* A value that was common, against expectation, would have shown by now. */
        if (at > 0 && trial->hits == 0 && is_needle(question, filters, total))
            total = at + batch.row_count;
    }
    trial->tried = (uint32_t)at;
    return at > 0;
}

/* The same in any scan of the table, whatever ids its columns have there. */
static uint64_t filter_hash(const struct question *question, const struct expr *expr)
{
    int at = expr->kind == EXPR_COLUMN ? columns_find(question->columns, expr->column->id) : -1;
    if (at >= 0)
        return hash_u64((uint64_t)question->positions[at]);
    uint64_t hash = expr->arg_count ? expr->kind : expr->hash;
    hash =
        hash_combine(hash, expr->type->id << 16 | expr->type->precision << 8 | expr->type->scale);
    if (expr->kind == EXPR_CALL)
        hash = hash_combine(hash, (uintptr_t)expr->binding->function);
    if (expr->kind == EXPR_IN)
        hash = hash_combine(hash, expr->in.has_null);
    for (size_t i = 0; expr->kind == EXPR_IN && i < expr->in.count; i++)
        hash = hash_combine(hash, expr_constant(question->scratch, expr->in.values[i])->hash);
    for (int i = 0; i < expr->arg_count; i++)
        hash = hash_combine(hash, filter_hash(question, expr->args[i]));
    return hash;
}

/* Whether it has an array, a map or a struct as a value, which no hash tells from another. */
static bool has_nested_value(const struct expr *expr)
{
    bool found = (expr->kind == EXPR_CONSTANT && type_is_nested(expr->type)) ||
                 (expr->kind == EXPR_IN && type_is_nested(expr->args[0]->type));
    for (int i = 0; i < expr->arg_count && !found; i++)
        found = has_nested_value(expr->args[i]);
    return found;
}

static bool find_trial(const struct question *question, struct expr_list filters,
                       struct trial *trial)
{
    for (int i = 0; i < filters.count; i++) {
        if (filters.items[i]->flags & (FUNCTION_VOLATILE | FUNCTION_SESSION) ||
            has_nested_value(filters.items[i]))
            return run_trial(question, filters, trial);
        trial->filters_hash =
            hash_combine(trial->filters_hash, filter_hash(question, filters.items[i]));
    }
    if (sample_recall_trial(question->table, question->work, trial))
        return true;
    if (!run_trial(question, filters, trial))
        return false;
    sample_keep_trial(question->table, question->work, trial);
    return true;
}

static double estimate_share(const struct question *question, struct expr_list filters)
{
    struct trial trial = {0};
    bool counted = find_trial(question, filters, &trial);
    for (int i = 0; question->hit_rows && i < trial.row_count; i++)
        LIST_PUSH(question->table->memo->arena, question->hit_rows, trial.rows[i]);
    double hits = trial.hits, tried = trial.tried;
    double rows = MAX(table_estimate_rows(question->table, question->work), 1);
    if (counted && (hits >= 3 || tried >= rows))
        return MAX(hits, 0.5) / tried;
    /* Too rare for the sample, which only bounds it: take the filters as independent. */
    double share = filters.count == 1 ? guess_share(question, filters.items[0]) : 1;
    struct question alone = *question;
    alone.hit_rows = NULL;
    for (int i = 0; filters.count > 1 && i < filters.count; i++)
        share *= estimate_share(&alone, (struct expr_list){&filters.items[i], 1});
    share = counted ? MIN(share, (hits + 1) / tried) : MIN(share, 1);
    return MAX(share, MAX(hits, 0.5) / rows);
}

static const struct selection *select_sample(const struct table *table, struct work *work,
                                             struct column_list columns, const int *positions,
                                             struct expr_list filters)
{
    uint64_t key = 0;
    for (int i = 0; i < filters.count; i++)
        key += filters.items[i]->hash;
    const struct table *sampled = table->original ? table->original : table;
    struct table_memo *memo = sampled->memo;
    struct selection *selection = map_get(&memo->selectivities, &key, sizeof key);
    if (selection)
        return selection;
    selection = *map_slot(&memo->selectivities, &key, sizeof key) =
        NEW(memo->arena, struct selection);
    struct arena *scratch = arena_create(&work->memory);
    int *own = RAW_ARRAY(scratch, int, columns.count);
    for (int i = 0; i < columns.count; i++)
        own[i] = table->original ? original_position(table, positions[i]) : positions[i];
    struct expr_list terms = {0};
    for (int i = 0; i < filters.count; i++)
        expr_conjuncts(scratch, filters.items[i], &terms);
    selection->share = estimate_share(
        &(struct question){sampled, work, columns, own, scratch, &selection->rows}, terms);
    arena_destroy(scratch);
    return selection;
}

double table_estimate_selectivity(const struct table *table, struct work *work,
                                  struct column_list columns, const int *positions,
                                  struct expr_list filters)
{
    return filters.count ? select_sample(table, work, columns, positions, filters)->share : 1;
}

/* The column's values in some sampled rows that pass the request's filters. */
static const struct vector *read_passing(const struct scan_request *request, struct work *work,
                                         const struct sampled_column *column, int *count)
{
    const struct table *table = request->table;
    struct int_list rows = {0};
    if (request->filters.count && column->values)
        rows = select_sample(table, work, request->columns, request->positions, request->filters)
                   ->rows;
    *count = rows.count;
    return rows.count ? sample_read(column, 0, (const uint32_t *)rows.items, (size_t)rows.count,
                                    table->memo->arena)
                      : NULL;
}

struct zone scan_estimate_bounds(const struct scan_request *request, struct work *work, int column)
{
    const struct table *table = request->table;
    const struct sampled_column *sampled = sample_column(table, work, request->positions[column]);
    int hits;
    const struct vector *passing = read_passing(request, work, sampled, &hits);
    if (hits < 3)
        return sampled->estimate.zone;
    struct zone zone = {0};
    for (int i = 0; i < hits; i++) {
        struct value value = vector_value(passing, (size_t)i);
        if (value.is_null)
            continue;
        zone.min = zone.has_bounds && value_compare(&zone.min, &value) < 0 ? zone.min : value;
        zone.max = zone.has_bounds && value_compare(&zone.max, &value) > 0 ? zone.max : value;
        zone.has_bounds = true;
    }
    return zone;
}

double scan_estimate_few_values(const struct scan_request *request, struct work *work, int column)
{
    const struct table *table = request->table;
    int position = request->positions[column];
    const struct sampled_column *sampled =
        table->original ? sample_column(table->original, work, original_position(table, position))
                        : sample_column(table, work, position);
    int count = 0, hits;
    const struct vector *passing = read_passing(request, work, sampled, &hits);
    struct value seen[ENOUGH_HITS / HITS_PER_FEW_VALUE];
    hits = MIN(hits, ENOUGH_HITS);
    for (int i = 0; i < hits; i++) {
        struct value value = vector_value(passing, (size_t)i);
        int at = 0;
        while (at < count && value_compare(&seen[at], &value) != 0)
            at++;
        if (at == count && count == hits / HITS_PER_FEW_VALUE)
            return 0;
        seen[at] = value;
        count += at == count;
    }
    return count;
}
