/* engine/index/skipping_offer.c: the units that a skipping index's sketches leave of a scan. The
 * sketches are loaded once for each version, and stay in the cache. */
#include <math.h>

#include "base/fields.h"
#include "engine/index/skipping.h"
#include "engine/source/pick.h"
#include "engine/source/prune.h"
#include "engine/source/sample.h"
#include "engine/source/table.h"
#include "engine/vector/builder.h"

#define ASPECT_SKETCHES 3
#define BLOCK_OVERHEAD_BYTES 8

/* A filter, as far as sketches can judge it. */
struct test {
    struct LIST_OF(const struct test *) parts; /* None, for one probe of one sketch. */
    bool needs_any;                            /* Of the parts, rather than all. */
    const struct sketch *sketch;
    struct probe probe;
    const struct column *column;
    const char *expression;
};

struct tester {
    struct planning *planning;
    const struct index *index;
    struct sketch_list sketches;
    struct name_list expressions;
    struct key_match match;
};

/* Every row of the index, by file and place. */
struct blocks {
    struct consumer consumer;
    struct builder **builders;
    struct vector *columns;
    size_t count;
};

static enum status keep_blocks(struct consumer *consumer, struct lane *lane, struct batch *batch,
                               struct error *err)
{
    (void)lane;
    struct blocks *blocks = (struct blocks *)consumer;
    for (int i = 0; i < batch->column_count; i++)
        TRY(builder_append(blocks->builders[i], &batch->columns[i], NULL, batch->row_count, err));
    blocks->count += batch->row_count;
    return STATUS_OK;
}

static enum status load_blocks(void *state, struct cache_item *item, struct error *err)
{
    const struct tester *tester = state;
    struct planning *planning = tester->planning;
    struct schema schema = tester->index->table->schema;
    struct blocks *blocks = item->object = NEW(item->arena, struct blocks);
    *blocks = (struct blocks){{keep_blocks},
                              NEW_ARRAY(item->arena, struct builder *, schema.count),
                              NEW_ARRAY(item->arena, struct vector, schema.count)};
    json_hold(item->arena, json_share(tester->index->entry->content));
    for (int i = 0; i < schema.count; i++)
        blocks->builders[i] =
            builder_create(item->arena, type_copy(item->arena, schema.items[i].type));
    struct plan scan = scan_of_table(planning, tester->index->table);
    TRY(index_run(planning, skipping_sort(planning->arena, plan_create(planning->arena, &scan)),
                  &blocks->consumer, err));
    for (int i = 0; i < schema.count; i++)
        blocks->columns[i] = builder_vector(blocks->builders[i]);
    return STATUS_OK;
}

/* The item holds the content, so its address tells the version. */
static enum status find_blocks(struct tester *tester, const struct blocks **blocks,
                               struct error *err)
{
    const struct index *index = tester->index;
    struct cache_key key = {
        index->entry->name, ASPECT_SKETCHES, {(uintptr_t)index->entry->content}};
    struct cache_item *item;
    TRY(cache_get(index->table->cache, SHELF_METADATA, &key, load_blocks, tester, &item, err));
    arena_defer(tester->planning->arena, cache_release, item);
    *blocks = item->object;
    return STATUS_OK;
}

static void add_probes(const struct tester *tester, const struct expr *filter, struct test *all)
{
    struct arena *arena = tester->planning->arena;
    struct column_list used = {0};
    expr_columns(arena, filter, &used);
    for (int i = 0; used.count == 1 && i < tester->sketches.count; i++) {
        const struct column *column = tester->match.keys.items[i];
        if (!column || column->id != used.items[0]->id || !filter_can_prune(filter))
            continue;
        struct test test = {.sketch = &tester->sketches.items[i],
                            .probe = probe_create(arena, filter),
                            .column = column,
                            .expression = tester->expressions.items[i]};
        if (test.probe.has_values || !test.sketch->type->needs_values)
            LIST_PUSH(arena, &all->parts, arena_copy(arena, &test, sizeof test));
    }
}

/* NULL if the sketches can never rule the filter out. */
static const struct test *create_test(const struct tester *tester, const struct expr *filter)
{
    struct arena *arena = tester->planning->arena;
    struct test *test = NEW(arena, struct test);
    test->needs_any = filter->kind == EXPR_OR;
    if (filter->kind != EXPR_AND && filter->kind != EXPR_OR)
        add_probes(tester, filter, test);
    for (int i = 0; (filter->kind == EXPR_AND || test->needs_any) && i < filter->arg_count; i++) {
        const struct test *part = create_test(tester, filter->args[i]);
        if (part)
            LIST_PUSH(arena, &test->parts, part);
        else if (test->needs_any)
            return NULL;
    }
    return test->parts.count > 1 ? test : test->parts.count == 1 ? test->parts.items[0] : NULL;
}

static bool may_pass(const struct test *test, const struct blocks *blocks, size_t block)
{
    if (test->sketch)
        return test->sketch->type->may_pass(blocks->columns + test->sketch->first_column, block,
                                            &test->probe);
    for (int i = 0; i < test->parts.count; i++) {
        if (may_pass(test->parts.items[i], blocks, block) == test->needs_any)
            return test->needs_any;
    }
    return !test->needs_any;
}

/* Leaves picker->files NULL if no block is ruled out. */
static enum status pick_blocks(struct tester *tester, const struct test *test,
                               struct picker *picker, struct error *err)
{
    const struct index *index = tester->index;
    struct arena *arena = tester->planning->arena;
    const struct blocks *blocks;
    TRY(find_blocks(tester, &blocks, err));
    const int64_t *firsts = blocks->columns[FIRST_PLACE_COLUMN].values;
    const int64_t *lasts = blocks->columns[LAST_PLACE_COLUMN].values;
    const int64_t *ids = blocks->columns[index->table->schema.count - 1].values;
    struct file_pick *picks = NEW_ARRAY(arena, struct file_pick, index->source.table->file_count);
    struct place_range *next = RAW_ARRAY(arena, struct place_range, blocks->count);
    for (size_t file = 0; file < index->source.table->file_count; file++) {
        size_t first, end;
        struct file_pick *pick = &picks[file];
        pick->is_whole = !index_rows_of_file(index, file, ids, blocks->count, &first, &end);
        pick->ranges = next;
        for (size_t block = first; block < end && !pick->is_whole; block++) {
            if (!may_pass(test, blocks, block))
                continue;
            pick->is_whole = firsts[block] == PLACE_NONE;
            *next++ = (struct place_range){firsts[block], lasts[block]};
            pick->count++;
        }
        if (!pick->is_whole && pick->count < end - first)
            picker->files = picks;
        if (file % BATCH_ROWS == BATCH_ROWS - 1)
            TRY(work_check(tester->planning->work, err));
    }
    return STATUS_OK;
}

static double estimate_block_count(const struct table *dataset)
{
    const struct file_layout *layout;
    struct error ignored;
    if (dataset->file_count == 0 || table_layout(dataset, 0, &layout, &ignored))
        return 1;
    double bytes = 0;
    for (size_t i = 0; i < dataset->file_count; i++)
        bytes += (double)dataset->files[i].stat.bytes;
    return MAX((double)layout->unit_count * bytes / (double)MAX(dataset->files[0].stat.bytes, 1),
               (double)dataset->file_count);
}

/* For a filter that passes that share of the rows, on a column of a hypothetical index's table. */
static struct block_model model_blocks(const struct index *index, struct work *work, int position,
                                       double selectivity)
{
    const struct sampled_column *sampled = sample_column(index->table, work, position);
    double block_count = estimate_block_count(index->source.table);
    double overlap = sample_unit_overlap(index->table, work, position);
    double reach = MIN(overlap + 1 / block_count, 1);
    double rows = table_estimate_rows(index->table, work) / block_count;
    double spanning = MIN(selectivity + reach, 1);
    return (struct block_model){MIN(sampled->estimate.distinct_count * reach, rows),
                                MIN(1 - exp(-selectivity * rows), spanning), spanning};
}

/* The probes of one sketch that must all pass are taken together, as the two ends of a range are.
 */
static double estimate_probes(const struct tester *tester, const struct test *test,
                              const struct test *parent)
{
    struct work *work = tester->planning->work;
    const struct table *table = tester->index->table;
    struct expr_list filters = {0};
    LIST_PUSH(tester->planning->arena, &filters, test->probe.filter);
    for (int i = 0; parent && !parent->needs_any && i < parent->parts.count; i++) {
        const struct test *other = parent->parts.items[i];
        if (other != test && other->sketch == test->sketch)
            LIST_PUSH(tester->planning->arena, &filters, other->probe.filter);
    }
    int position = fields_find(table->schema.items, table->schema.count, test->expression);
    const struct column *column = test->column;
    double selectivity = table_estimate_selectivity(table, work, (struct column_list){&column, 1},
                                                    &position, filters);
    struct block_model model = model_blocks(tester->index, work, position, selectivity);
    return test->sketch->type->estimate_share(&model);
}

static double estimate_share(const struct tester *tester, const struct test *test,
                             const struct test *parent)
{
    if (test->sketch)
        return estimate_probes(tester, test, parent);
    double share = !test->needs_any;
    for (int i = 0; i < test->parts.count; i++) {
        double part = estimate_share(tester, test->parts.items[i], test);
        share = test->needs_any ? share + part : MIN(share, part);
    }
    return share;
}

double skipping_estimate_bytes(struct planning *planning, const struct index *index)
{
    struct sketch_list sketches = skipping_sketches(planning->arena, index->entry->definition);
    struct name_list expressions = definition_keys(planning->arena, index->entry->definition);
    struct schema schema = index->table->schema;
    double bytes = BLOCK_OVERHEAD_BYTES;
    for (int i = 0; i < sketches.count; i++) {
        int position = fields_find(schema.items, schema.count, expressions.items[i]);
        struct block_model model = model_blocks(index, planning->work, position, 1);
        bytes += sketches.items[i].type->estimate_bytes(
            &model, table_estimate_column(index->table, planning->work, position).value_bytes);
    }
    return bytes * estimate_block_count(index->source.table);
}

static enum status refuse_to_pick(const struct picker *picker, struct work *work,
                                  struct scan_totals *totals, struct arena *arena,
                                  const struct file_pick **files, struct error *err)
{
    (void)work, (void)totals, (void)arena, (void)files;
    return refuse_hypothetical(picker->index, err);
}

enum status skipping_offer(struct planning *planning, const struct index *index,
                           const struct plan *scan, struct index_offer *offer, struct error *err)
{
    struct arena *arena = planning->arena;
    struct tester tester = {planning, index, skipping_sketches(arena, index->entry->definition),
                            definition_keys(arena, index->entry->definition)};
    tester.match = keys_match_scan(planning, tester.expressions, scan);
    const struct test *test = create_test(&tester, expr_and(arena, tester.match.filters));
    if (!test) {
        offer->code = "NO_FILTER_ON_KEY";
        offer->detail = "No filter of the query is one that its sketches can judge. Sketch the "
                        "expressions that the query compares with constants: bloom serves only = "
                        "and IN, and minmax and values serve ranges too.";
        return STATUS_OK;
    }
    struct picker *picker = NEW(arena, struct picker);
    *picker = (struct picker){index->entry->name, .pick = refuse_to_pick, .unit_share = 1};
    if (index->table->model)
        picker->unit_share = estimate_share(&tester, test, NULL);
    else
        TRY(pick_blocks(&tester, test, picker, err));
    if (picker->files || picker->unit_share < 1) {
        offer->plan = scan_with_picker(arena, scan, picker);
    } else {
        offer->code = "NOTHING_SKIPPED";
        offer->detail =
            "Its sketches allow a match in every part of every file. Use a bloom sketch "
            "for rare values, or a lookup or covering index for scattered ones.";
    }
    return STATUS_OK;
}
