/* engine/optimize/index_choice.c: which scans read an index, judged by the cost of the whole plan.
 *
 * The plan without indexes shows which filters reach each scan, and so which offer makes it
 * cheapest. An index can also pay through what stands above its scan, and for a bucketed join only
 * together with another. Such picks are tried for as long as trying costs little beside the query
 * itself. */
#include "base/text.h"
#include "engine/exec/hints.h"
#include "engine/optimize/forecast.h"
#include "engine/optimize/rule.h"

/* Estimates err, so indexes must promise to save this share of the whole plan's cost, or of their
 * scan's, and also what it takes to plan with them. In a trivial plan nothing is at stake. */
#define MARGIN_SHARE 0.25
#define TRIVIAL_PLAN_NS 200e3
/* What planning takes for each scan of a plan, and its share of the best plan's cost. */
#define PLANNING_SCAN_NS 25e3
#define SEARCH_SHARE 0.02
#define SEARCH_MAX_SCANS 1000
/* A plan of few scans, or over next to no data, may cost this many scans in any case. */
#define SEARCH_MIN_SCANS 16
#define FEW_SCANS 2
/* A scan that takes less of the plan's cost, or less time, isn't worth pricing offers for. */
#define NEGLIGIBLE_SHARE 0.02
#define NEGLIGIBLE_NS 100e3
/* Cheaper scans may save this many times as much in the whole plan. */
#define SAVING_FACTOR 1.3

struct offer {
    int index;
    const struct plan *plan;
    double cost; /* Of it alone. */
};

/* A scan for which some index made an offer. */
struct site {
    const struct plan *scan;
    struct LIST_OF(struct offer) offers;
    int pick, best_pick; /* 0 for the source, or 1 + the position of an offer. */
};

struct index_outcome {
    struct index_offer refusal; /* The first. */
    const struct site *site;    /* The last that it made an offer for. */
};

struct search {
    struct optimizer optimizer;
    const struct plan *plan;
    struct index_list indexes;
    struct index_outcome *outcomes;
    struct LIST_OF(struct site *) sites;
    struct map sources_seen, sites_by_scan, tried;
    struct plan_list keyed_nodes; /* Those that could use their inputs' buckets or order. */
    struct forecaster forecaster;
    int scan_count, scans_costed;
    const struct physical *best;
    double best_cost; /* With the margin taken off, if it uses no index. */
    struct physical_choice *choice;
};

static enum status gather_offers(struct search *search, const struct plan *scan)
{
    struct optimizer *optimizer = &search->optimizer;
    struct site *site = NEW(optimizer->arena, struct site);
    site->scan = scan;
    search->scan_count++;
    for (int i = 0; i < search->indexes.count && !scan->scan.table->index; i++) {
        struct index_outcome *outcome = &search->outcomes[i];
        struct index_offer offer = {0};
        if (!index_is_for(search->indexes.items[i], scan->scan.table))
            continue;
        TRY(index_offer(optimizer->planning, search->indexes.items[i], scan, &offer,
                        optimizer->err));
        if (offer.plan) {
            LIST_PUSH(optimizer->arena, &site->offers, (struct offer){i, offer.plan});
            outcome->site = site;
        } else if (!outcome->refusal.code) {
            outcome->refusal = offer;
        }
    }
    if (site->offers.count) {
        LIST_PUSH(optimizer->arena, &search->sites, site);
        memo_put(&search->sites_by_scan, scan, site);
    }
    return STATUS_OK;
}

static enum status find_sites(struct search *search, const struct plan *plan)
{
    if (plan->kind == PLAN_SCAN)
        return gather_offers(search, plan);
    if (plan->kind == PLAN_SHARED && !memo_get(&search->sources_seen, plan->shared.source)) {
        memo_put(&search->sources_seen, plan->shared.source, plan);
        return find_sites(search, plan->shared.source->plan);
    }
    for (int i = 0; i < plan->inputs.count; i++)
        TRY(find_sites(search, plan->inputs.items[i]));
    if (plan->kind == PLAN_JOIN || plan->kind == PLAN_AGGREGATE || plan->kind == PLAN_WINDOW ||
        plan->kind == PLAN_TOP_N)
        LIST_PUSH(search->optimizer.arena, &search->keyed_nodes, plan);
    return STATUS_OK;
}

static bool is_picked(const struct search *search, int index)
{
    for (int i = 0; i < search->sites.count; i++) {
        const struct site *site = search->sites.items[i];
        if (site->pick && site->offers.items[site->pick - 1].index == index)
            return true;
    }
    return false;
}

/* Whether these picks are new. */
static bool note_picks(struct search *search)
{
    int *picks = NEW_ARRAY(search->optimizer.arena, int, search->sites.count + 1);
    for (int i = 0; i < search->sites.count; i++)
        picks[i] = search->sites.items[i]->pick;
    void **slot =
        map_slot(&search->tried, picks, sizeof *picks * (size_t)(search->sites.count + 1));
    bool is_new = !*slot;
    *slot = picks;
    return is_new;
}

static struct costed_plan cost_picks(struct search *search, const struct physical **physical)
{
    struct optimizer *optimizer = &search->optimizer;
    optimizer->physical_plans = optimizer->replacements = (struct map){.arena = optimizer->arena};
    for (int i = 0; i < search->sites.count; i++) {
        struct site *site = search->sites.items[i];
        if (site->pick)
            memo_put(&optimizer->replacements, site->scan, site->offers.items[site->pick - 1].plan);
    }
    *physical = physical_stream(optimizer, search->plan);
    search->scans_costed += search->scan_count;
    struct costed_plan costed = {search->forecaster.optimizer
                                     ? forecast_plan(&search->forecaster, (*physical)->plan)
                                     : physical_cost(optimizer, *physical)};
    /* An index is opened for each version of its table that is read, and those are neighbours. */
    for (int i = 0; i < search->indexes.count; i++) {
        const char *name = index_name(search->indexes.items[i]);
        int count = costed.indexes.count;
        if (is_picked(search, i) && (count == 0 || costed.indexes.items[count - 1] != name))
            LIST_PUSH(optimizer->arena, &costed.indexes, name);
    }
    costed.description = costed.indexes.count ? "with indexes" : "without indexes";
    return costed;
}

static void restore_best_picks(struct search *search)
{
    for (int i = 0; i < search->sites.count; i++)
        search->sites.items[i]->pick = search->sites.items[i]->best_pick;
}

static double margin_of(double cost, int scan_count)
{
    double at_stake = MAX(cost - TRIVIAL_PLAN_NS, 0);
    return MARGIN_SHARE * at_stake + MIN(scan_count * PLANNING_SCAN_NS, MARGIN_SHARE * at_stake);
}

/* Costs the plan with the present picks, and then goes back to the best ones so far. */
static void try_picks(struct search *search)
{
    struct physical_choice *choice = search->choice;
    const struct physical *physical;
    if (note_picks(search)) {
        struct costed_plan costed = cost_picks(search, &physical);
        costed.chosen = !search->best || costed.cost < search->best_cost;
        for (int i = 0; costed.chosen && i < choice->candidates.count; i++)
            choice->candidates.items[i].chosen = false;
        for (int i = 0; costed.chosen && i < search->sites.count; i++)
            search->sites.items[i]->best_pick = search->sites.items[i]->pick;
        if (costed.chosen) {
            /* A further change of indexes must earn a part of the margin. */
            search->best_cost =
                costed.cost - margin_of(costed.cost, search->scan_count) / (search->best ? 3 : 1);
            search->best = physical;
            choice->cost = costed.cost;
            choice->indexes_used = costed.indexes;
        }
        LIST_PUSH(search->optimizer.arena, &choice->candidates, costed);
    }
    restore_best_picks(search);
}

static bool is_small(const struct search *search)
{
    return search->scan_count <= FEW_SCANS ||
           search->choice->candidates.items->cost < TRIVIAL_PLAN_NS;
}

static bool may_go_on(const struct search *search)
{
    double affordable = SEARCH_SHARE * search->best_cost / PLANNING_SCAN_NS;
    return search->scans_costed + search->scan_count <=
           MIN(MAX(affordable, is_small(search) ? SEARCH_MIN_SCANS : 0), SEARCH_MAX_SCANS);
}

/* From the cache, a sorted copy of columnar files is no cheaper unless something narrows a key. */
static bool ties_with_source(const struct optimizer *optimizer, const struct plan *source,
                             const struct plan *plan, struct arriving_hints hints)
{
    struct arena *arena = optimizer->arena;
    const struct table *table = source->scan.table;
    if (plan->kind != PLAN_SCAN || !plan->scan.table->sort_columns.count ||
        !table->reading.format->columnar || !physical_is_cached(optimizer, table) ||
        table->file_count > plan->scan.table->file_count)
        return false;
    struct column_list narrowed = exprs_columns(arena, plan->scan.filters);
    for (int i = 0; i < hints.count; i++)
        expr_columns(arena, hints.items[i].column, &narrowed);
    for (int i = 0; i < narrowed.count; i++)
        if (positions_have(plan->scan.table->sort_columns,
                           scan_position_of(plan, narrowed.items[i])))
            return false;
    return true;
}

/* Prices each offer under the filters that reach its scan, and picks the one that clearly wins.
 * Returns what that saves. */
static double pick_cheapest_offer(struct search *search, struct site *site)
{
    struct forecaster *forecaster = &search->forecaster;
    struct arriving_hints hints = forecast_arrivals(forecaster, site->scan);
    double source_cost = forecast_scan(forecaster, site->scan, hints);
    double cheapest = source_cost - margin_of(source_cost, 0);
    bool matters = source_cost >= NEGLIGIBLE_SHARE * search->choice->cost &&
                   (is_small(search) || source_cost >= NEGLIGIBLE_NS);
    for (int at = 0; at < site->offers.count; at++) {
        struct offer *offer = &site->offers.items[at];
        offer->cost =
            matters && !ties_with_source(&search->optimizer, site->scan, offer->plan, hints)
                ? forecast_scan(forecaster, offer->plan, hints)
                : source_cost;
        if (offer->cost < cheapest) {
            cheapest = offer->cost;
            site->pick = at + 1;
        }
    }
    return site->pick ? source_cost - cheapest : 0;
}

/* The scan of an offer that reads the index, if its files are sorted, or NULL. */
static const struct plan *sorted_scan(const struct plan *plan)
{
    while (plan->inputs.count)
        plan = input_of(plan);
    return plan->kind == PLAN_SCAN && plan->scan.table->sort_columns.count ? plan : NULL;
}

static const char *leading_key(const struct table *table)
{
    return table->schema.items[table->sort_columns.items[0]].name;
}

static bool is_sorted_by(const struct site *site, const struct offer *offer, const struct expr *key)
{
    const struct plan *indexed = sorted_scan(offer->plan);
    return indexed && key->kind == EXPR_COLUMN &&
           name_equal(leading_key(indexed->scan.table), scan_name_of(site->scan, key->column));
}

/* Picks, for each scan that the key comes from, the cheapest offer that leads with it. */
static bool pick_by_key(struct search *search, const struct plan *input, const struct expr *key)
{
    bool found = false;
    for (const struct hint *hint = hints_reach(search->optimizer.arena, input, key); hint;
         hint = hint->next) {
        struct site *site = memo_get(&search->sites_by_scan, hint->node);
        const struct offer *best = NULL;
        for (int at = 0; site && at < site->offers.count; at++) {
            const struct offer *offer = &site->offers.items[at];
            if (is_sorted_by(site, offer, hint->condition) && (!best || offer->cost < best->cost))
                best = offer;
        }
        if (best)
            site->pick = (int)(best - site->offers.items) + 1;
        found |= best != NULL;
    }
    return found;
}

static void try_keys_of(struct search *search, const struct plan *node)
{
    for (int i = 0; node->kind == PLAN_JOIN && i < node->join.keys.count; i++) {
        /* Both sides, and then each alone. */
        for (int sides = 3; sides > 0 && may_go_on(search); sides--) {
            for (int side = 0; side < 2; side++)
                if (sides >> side & 1)
                    pick_by_key(search, node->inputs.items[side],
                                join_key_side(node->join.keys.items[i], side));
            try_picks(search);
        }
    }
    struct expr_list keys = plan_wanted_order(search->optimizer.arena, node);
    for (int i = 0; i < keys.count && may_go_on(search); i++)
        if (pick_by_key(search, input_of(node), keys.items[i]))
            try_picks(search);
}

static void search_picks(struct search *search)
{
    try_picks(search);
    if (!search->sites.count)
        return;
    double saving = 0;
    for (int i = 0; i < search->sites.count; i++)
        saving += pick_cheapest_offer(search, search->sites.items[i]);
    /* Planning once more is worth it only for a saving that pays for that too. */
    double needed =
        MAX(search->choice->cost - search->best_cost, search->scan_count * PLANNING_SCAN_NS);
    if (SAVING_FACTOR * saving > needed || may_go_on(search))
        try_picks(search);
    restore_best_picks(search);
    for (int i = 0; i < search->keyed_nodes.count; i++)
        try_keys_of(search, search->keyed_nodes.items[i]);
    for (int i = 0; i < search->sites.count; i++) {
        struct site *site = search->sites.items[i];
        for (int pick = 0; pick <= site->offers.count && may_go_on(search); pick++) {
            site->pick = pick;
            try_picks(search);
        }
    }
}

/* The name of the first key of an offered index, if the scan has no filter on it. */
static const char *unfiltered_key(struct arena *arena, const struct plan *offered)
{
    const struct plan *scan = sorted_scan(offered);
    if (!scan)
        return NULL;
    const struct column *key = scan_column_at(scan, scan->scan.table->sort_columns.items[0]);
    bool is_filtered = key && columns_find(exprs_columns(arena, scan->scan.filters), key->id) >= 0;
    return is_filtered ? NULL : leading_key(scan->scan.table);
}

static struct index_refusal explain_refusal(struct search *search, int index)
{
    struct arena *arena = search->optimizer.arena;
    const struct index_outcome *outcome = &search->outcomes[index];
    const struct site *site = outcome->site;
    const char *name = index_name(search->indexes.items[index]);
    if (!site && outcome->refusal.code)
        return (struct index_refusal){name, outcome->refusal.code, outcome->refusal.detail};
    if (!site)
        return (struct index_refusal){name, "NOT_SCANNED",
                                      "The optimized query reads nothing from this dataset."};
    if (site->pick)
        return (struct index_refusal){
            name, "ANOTHER_INDEX_CHOSEN",
            arena_printf(
                arena,
                "Index \"%s\" serves the same scan at no more cost. Drop this one "
                "if no other query needs it.",
                index_name(search->indexes.items[site->offers.items[site->pick - 1].index]))};
    int at = 0;
    while (site->offers.items[at].index != index)
        at++;
    const char *key = unfiltered_key(arena, site->offers.items[at].plan);
    if (key)
        return (struct index_refusal){
            name, "NO_FILTER_ON_KEY",
            arena_printf(arena,
                         "The query has no filter on \"%s\", and gains too little from the "
                         "index's order. Filter on that column, or index the ones that the "
                         "query filters, joins or groups by.",
                         key)};
    return (struct index_refusal){
        name, "COSTLIER",
        "The plan that reads the dataset is estimated to cost less. A more selective filter on the "
        "indexed columns, or a refresh if files have changed, would favour the index."};
}

/* Adds the plans that differ from the chosen one only in how they do the topmost join. */
static void list_join_options(struct search *search)
{
    struct optimizer *optimizer = &search->optimizer;
    const struct plan *join = search->plan;
    while (join->inputs.count == 1)
        join = input_of(join);
    if (join->kind != PLAN_JOIN || search->sites.count)
        return;
    const struct physical *chosen = physical_stream(optimizer, join);
    struct physical_list options = physical_joins(optimizer, join, true);
    for (int i = 0; i < options.count; i++) {
        const struct physical *option = options.items[i];
        double extra = physical_cost(optimizer, option) - physical_cost(optimizer, chosen);
        if (option->description != chosen->description)
            LIST_PUSH(optimizer->arena, &search->choice->candidates,
                      (struct costed_plan){search->choice->cost + extra,
                                           .description =
                                               arena_printf(optimizer->arena, "the top join as %s",
                                                            option->description)});
    }
}

enum status optimize_physical(struct planning *planning, const struct optimizer_settings *settings,
                              const struct plan *plan, struct index_list indexes,
                              struct physical_choice *choice, struct error *err)
{
    struct arena *arena = planning->arena;
    struct search search = {optimizer_start(planning, settings, err),
                            plan,
                            indexes,
                            NEW_ARRAY(arena, struct index_outcome, indexes.count),
                            .sources_seen = {.arena = arena},
                            .sites_by_scan = {.arena = arena},
                            .tried = {.arena = arena},
                            .choice = choice};
    *choice = (struct physical_choice){0};
    if (indexes.count)
        TRY(find_sites(&search, plan));
    if (search.sites.count || settings->always_forecasts) {
        search.optimizer.own_costs.arena = arena;
        search.forecaster = forecaster_start(&search.optimizer, plan);
    }
    search_picks(&search);
    if (settings->explains)
        list_join_options(&search);
    choice->plan = search.best->plan;
    for (int i = 0; settings->explains && i < indexes.count; i++)
        if (!is_picked(&search, i))
            LIST_PUSH(arena, &choice->why_not, explain_refusal(&search, i));
    TRY(search.optimizer.status);
    return rule_apply(&search.optimizer, &rule_prune_fields, &choice->plan, &(struct name_list){0});
}
