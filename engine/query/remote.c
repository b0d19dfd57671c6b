/* engine/query/remote.c: planning asks about one dataset and one column at a time, which over a
 * network would cost a round trip each. So what it will ask is found out first, and asked at once.
 */
#include "engine/expr/sets.h"
#include "engine/query/engine_internal.h"
#include "engine/source/prune.h"
#include "engine/source/sample.h"
#include "engine/source/table_remote.h"

#define DATASETS_AT_ONCE 32
#define MAX_VIEW_DEPTH 64

/* A failure is only reported if the analyzer does ask for the dataset. */
struct early_opening {
    const struct dataset_entry *dataset;
    struct arena *arena;
    const struct table *table; /* NULL after a failure. */
    struct error err;
};

static struct early_opening *find_opening(struct query *query, const struct dataset_entry *dataset)
{
    for (int i = 0; i < query->early_openings.count; i++) {
        if (query->early_openings.items[i].dataset == dataset)
            return &query->early_openings.items[i];
    }
    return NULL;
}

static void add_opening(struct query *query, const struct dataset_entry *dataset)
{
    struct arena *arena = arena_create(query->arena->account);
    arena_defer(query->arena, arena_release, arena);
    LIST_PUSH(query->arena, &query->early_openings, (struct early_opening){dataset, arena});
}

static void add_named(struct query *query, struct name_list names, struct map *seen, int depth)
{
    for (int i = 0; i < names.count; i++) {
        void **slot = map_slot_name(seen, names.items[i]);
        if (*slot)
            continue;
        *slot = seen;
        const struct view_entry *view = snapshot_find_view(query->job->snapshot, names.items[i]);
        const struct dataset_entry *dataset =
            snapshot_find_dataset(query->job->snapshot, names.items[i]);
        struct statement statement;
        struct error ignored;
        if (view && depth < MAX_VIEW_DEPTH &&
            sql_parse(query->arena, view->sql, strlen(view->sql), &statement, &ignored) ==
                STATUS_OK)
            add_named(query, statement.tables, seen, depth + 1);
        else if (!view && dataset && dataset_is_remote(dataset) && !find_opening(query, dataset))
            add_opening(query, dataset);
    }
}

struct opening_round {
    const struct query *query;
    struct early_opening *openings;
};

static enum status open_early(void *state, size_t task, int lane, struct error *err)
{
    (void)lane, (void)err;
    const struct opening_round *round = state;
    struct early_opening *opening = &round->openings[task];
    dataset_open(round->query->job, opening->dataset, round->query->session.time_zone,
                 opening->arena, &opening->table, &opening->err);
    return STATUS_OK;
}

enum status query_open_remote(struct query *query, const struct dataset_entry *dataset,
                              const struct table **table, struct error *err)
{
    int first = query->early_openings.count;
    if (!find_opening(query, dataset)) {
        add_opening(query, dataset);
        if (first == 0)
            add_named(query, query->statement.tables, &(struct map){.arena = query->arena}, 0);
        struct opening_round round = {query, query->early_openings.items + first};
        TRY(remote_run(query->job->work, (size_t)(query->early_openings.count - first),
                       DATASETS_AT_ONCE, open_early, &round, err));
    }
    const struct early_opening *opening = find_opening(query, dataset);
    if ((*table = opening->table))
        return STATUS_OK;
    *err = opening->err;
    return err->code;
}

struct remote_planning {
    struct query *query;
    struct index_list indexes;
    struct map seen;
    struct plan_list scans;
    bool has_join;
};

static void find_scans(struct remote_planning *planning, const struct plan *plan)
{
    void **slot = map_slot(&planning->seen, &plan, sizeof(void *));
    if (*slot)
        return;
    *slot = planning;
    planning->has_join |= plan->kind == PLAN_JOIN;
    if (plan->kind == PLAN_SCAN)
        LIST_PUSH(planning->query->arena, &planning->scans, plan);
    if (plan->kind == PLAN_SHARED)
        find_scans(planning, plan->shared.source->plan);
    for (int i = 0; i < plan->inputs.count; i++)
        find_scans(planning, plan->inputs.items[i]);
}

static struct int_list filtered_positions(struct arena *arena, const struct plan *scan)
{
    struct column_list columns = exprs_columns(arena, scan->scan.filters);
    struct int_list positions = {0};
    for (int i = 0; i < columns.count; i++)
        LIST_PUSH(arena, &positions, scan_position_of(scan, columns.items[i]));
    return positions;
}

static bool finds_stand_in(const struct remote_planning *planning, const struct table *table,
                           struct int_list positions, bool picks)
{
    for (int i = 0; i < planning->indexes.count; i++) {
        const struct index *index = planning->indexes.items[i];
        const struct table *local =
            index_is_for(index, table) ? index_stand_in(index, picks) : NULL;
        if (local && table_use_stand_in(table, local, positions))
            return true;
    }
    return false;
}

static bool names_values(const struct plan *scan)
{
    const struct value *values;
    size_t count;
    for (int i = 0; i < scan->scan.filters.count; i++)
        if (filter_values(scan->scan.filters.items[i], &values, &count))
            return true;
    return false;
}

/* What a local index can answer needn't read the dataset to learn that it should. An index that
 * only finds rows will do for a scan that filters on just its keys, if it is alone or names their
 * values. It then has too few rows for its other columns to decide the order of joins. */
static bool needs_sample(const struct remote_planning *planning, const struct plan *scan)
{
    struct arena *arena = planning->query->arena;
    const struct table *table = scan->scan.table;
    if (!table_is_remote(table) || table_has_stand_in(table))
        return false;
    struct int_list read = {0}, filtered = filtered_positions(arena, scan);
    bool is_lookup = filtered.count > 0 && (planning->scans.count == 1 || names_values(scan));
    for (int i = 0; i < planning->scans.count; i++) {
        const struct plan *other = planning->scans.items[i];
        if (other->scan.table->memo != table->memo)
            continue;
        is_lookup &= other == scan;
        for (int at = 0; at < other->scan.positions.count; at++)
            LIST_PUSH(arena, &read, other->scan.positions.items[at]);
    }
    return !finds_stand_in(planning, table, read, false) &&
           !(is_lookup && finds_stand_in(planning, table, filtered, true));
}

static void expect_samples(void *state, const struct plan *plan)
{
    struct remote_planning *planning = state;
    struct query *query = planning->query;
    find_scans(planning, plan);
    struct plan_list scans = {0};
    for (int i = 0; i < planning->scans.count; i++) {
        if (needs_sample(planning, planning->scans.items[i]))
            LIST_PUSH(query->arena, &scans, planning->scans.items[i]);
    }
    for (int i = 0; i < scans.count; i++)
        sample_expect_files(scans.items[i]->scan.table);
    /* Ordering joins and choosing indexes look at most columns. */
    bool needs_all = planning->has_join || planning->indexes.count > 0;
    for (int i = 0; i < scans.count; i++) {
        const struct plan *scan = scans.items[i];
        sample_expect_columns(scan->scan.table, query->job->work,
                              needs_all ? scan->scan.positions
                                        : filtered_positions(query->arena, scan));
    }
}

void query_plan_remotely(struct query *query, struct index_list indexes,
                         struct optimizer_settings *settings)
{
    for (int i = 0; i < query->datasets.count && !settings->before_estimates; i++) {
        if (!table_is_remote(query->datasets.items[i].table))
            continue;
        struct remote_planning planning = {query, indexes, {.arena = query->arena}};
        settings->before_estimates = expect_samples;
        settings->state = arena_copy(query->arena, &planning, sizeof planning);
    }
}
