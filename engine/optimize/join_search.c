/* engine/optimize/join_search.c: the cheapest order for a join graph.
 *
 * Dynamic programming tries every bushy tree without needless cross joins. A graph too large for
 * that is first shrunk greedily, by doing the joins that add the least. */
#include <math.h>

#include "engine/optimize/cluster.h"
#include "engine/optimize/join_graph.h"

#define EXHAUSTIVE_MAX_PARTS 10
/* Ten tables on one key have 28,501 pairs to try. Past this many, trying them may take only a share
 * of the time that reading the tables will. */
#define PAIRS_ALWAYS_TRIED 1500
#define PAIR_NS 100
#define SEARCH_SHARE 0.1

/* The classes that two relations share. Those past the 64th are left out of the estimates. */
struct edge {
    uint64_t ends, classes;
    struct match_shares match;
    /* For one class, if one member has far more values than the other. */
    const struct class_member *wide, *narrow;
};

struct search {
    struct optimizer *optimizer;
    const struct join_graph *graph;
    struct LIST_OF(struct edge) edges; /* Those with more classes first. */
    uint64_t neighbours[JOIN_GRAPH_MAX_RELATIONS];
    uint64_t dependents;
    bool crosses_freely;
};

/* The best tree for a set of relations, while tree.relations isn't 0. */
struct entry {
    struct join_tree tree;
    uint64_t neighbours;
    double unrounded_rows;
    uint64_t classes; /* Those that it has a member of. */
    /* On Spark: the classes by which its rows are in place, and those that a dependent joins by. */
    uint64_t places, dependent_keys;
    const uint64_t *edges; /* Once it is kept: a bit for each edge with one end in it. */
};

/* The trees that are yet to be joined. */
struct parts {
    const struct entry *items[JOIN_GRAPH_MAX_RELATIONS];
    int count;
};

static int edge_words(const struct search *search)
{
    return DIVIDE_UP(search->edges.count, 64);
}

/* For an entry that `consider` has filled. */
static const struct entry *keep(const struct search *search, struct entry entry)
{
    const struct entry *a = (const struct entry *)entry.tree.left;
    const struct entry *b = (const struct entry *)entry.tree.right;
    uint64_t *edges = RAW_ARRAY(search->optimizer->arena, uint64_t, edge_words(search));
    for (int i = 0; i < edge_words(search); i++)
        edges[i] = a->edges[i] ^ b->edges[i];
    entry.edges = edges;
    return arena_copy(search->optimizer->arena, &entry, sizeof entry);
}

static const struct class_member *member_in(const struct key_class *class, int relation)
{
    for (int i = 0; i < class->members.count; i++)
        if (class->members.items[i].relation == relation)
            return &class->members.items[i];
    return NULL;
}

static void add_edge(struct search *search, struct edge edge)
{
    LIST_PUSH(search->optimizer->arena, &search->edges, edge);
    struct edge *edges = search->edges.items;
    int width = __builtin_popcountll(edge.classes), at = search->edges.count - 1;
    for (; at; at--) {
        int other = __builtin_popcountll(edges[at - 1].classes);
        if (other > width || (other == width && edges[at - 1].match.all >= edge.match.all))
            break;
        edges[at] = edges[at - 1];
    }
    edges[at] = edge;
}

static void add_edges(struct search *search, int a, int b)
{
    struct profile left[64], right[64];
    struct edge all = {1ULL << a | 1ULL << b, .match.one = 1};
    int count = 0;
    for (int i = 0; i < MIN(search->graph->classes.count, 64); i++) {
        const struct key_class *class = &search->graph->classes.items[i];
        if (!set_includes(class->relations, all.ends))
            continue;
        left[count] = member_in(class, a)->profile;
        right[count] = member_in(class, b)->profile;
        double match = estimate_key_match(&left[count], &right[count], 1);
        struct edge edge = {all.ends, 1ULL << i, {match, match}};
        if (fmax(left[count].domain, right[count].domain) >
            4 * fmin(left[count].domain, right[count].domain)) {
            edge.wide = member_in(class, left[count].domain > right[count].domain ? a : b);
            edge.narrow = member_in(class, edge.wide->relation == a ? b : a);
        }
        add_edge(search, edge);
        all.match.one = fmin(all.match.one, match);
        all.classes |= 1ULL << i;
        count++;
    }
    if (count > 1) {
        all.match.all = estimate_key_match(left, right, count);
        add_edge(search, all);
    }
}

static void connect(struct search *search, uint64_t a, uint64_t b)
{
    for (int i = 0; i < search->graph->relations.count; i++)
        search->neighbours[i] |= (a >> i & 1 ? b : 0) | (b >> i & 1 ? a : 0);
}

static void find_neighbours(struct search *search)
{
    const struct join_graph *graph = search->graph;
    int count = graph->relations.count;
    for (int i = 0; i < graph->classes.count; i++)
        connect(search, graph->classes.items[i].relations, graph->classes.items[i].relations);
    for (int i = 0; i < graph->predicates.count; i++) {
        const struct join_predicate *predicate = &graph->predicates.items[i];
        connect(search, predicate->required, predicate->required);
    }
    for (int i = 0; i < count; i++) {
        connect(search, 1ULL << i, graph->relations.items[i].required);
        search->dependents |= (uint64_t)(graph->relations.items[i].join != NULL) << i;
        for (int j = 0; j < i; j++)
            add_edges(search, j, i);
    }
    uint64_t reached = 1;
    for (int round = 0; round < count; round++)
        for (int i = 0; i < count; i++)
            reached |= reached >> i & 1 ? search->neighbours[i] : 0;
    search->crosses_freely = __builtin_popcountll(reached) < count;
}

/* How many of a relation's rows can be left in a tree: the fewest rows on their way up. */
static double rows_left(const struct join_tree *tree, uint64_t relations)
{
    double rows = tree->sizes.rows;
    while (tree->left) {
        tree = tree->left->relations & relations ? tree->left : tree->right;
        rows = MIN(rows, tree->sizes.rows);
    }
    return rows;
}

/* Joins that cut down the wider member's rows act like a filter on it, which changes the match. */
static struct match_shares edge_match(const struct edge *edge, const struct join_tree *a,
                                      const struct join_tree *b)
{
    if (!edge->wide)
        return edge->match;
    struct profile wide = edge->wide->profile;
    uint64_t relation = 1ULL << edge->wide->relation;
    double rows = rows_left(a->relations & relation ? a : b, relation);
    if (rows >= wide.distinct)
        return edge->match;
    wide.distinct = rows;
    double match = estimate_key_match(&wide, &edge->narrow->profile, 1);
    return (struct match_shares){match, match};
}

/* All zeros if the two sets have no keys in common. *passing is for the other predicates. reached
 * is lowered, for the left and the right, to the share of rows that the other's keys let pass. */
static struct match_shares key_match(const struct search *search, const struct entry *first,
                                     const struct entry *second, double *passing, double *reached)
{
    const struct join_tree *left = &first->tree, *right = &second->tree;
    uint64_t a = left->relations, b = right->relations;
    uint64_t common = first->classes & second->classes, covered = 0;
    double match = 1, one = 1;
    bool has_keys = false;
    for (int word = 0; covered != common && word < edge_words(search); word++) {
        for (uint64_t bits = first->edges[word] & second->edges[word]; bits && covered != common;
             bits &= bits - 1) {
            struct edge edge = search->edges.items[word * 64 + __builtin_ctzll(bits)];
            if (edge.classes & covered)
                continue;
            covered |= edge.classes;
            edge.match = edge_match(&edge, left, right);
            match *= edge.match.all;
            one = fmin(one, edge.match.one);
            reached[0] = MIN(reached[0], rows_left(right, edge.ends) * edge.match.one);
            reached[1] = MIN(reached[1], rows_left(left, edge.ends) * edge.match.one);
        }
    }
    *passing = 1;
    for (int i = 0; i < search->graph->predicates.count; i++) {
        const struct join_predicate *predicate = &search->graph->predicates.items[i];
        if (!predicate_joins(predicate, a, b))
            continue;
        uint64_t x = predicate->operands[0], y = predicate->operands[1];
        bool is_key = x && y &&
                      ((set_includes(a, x) && set_includes(b, y)) ||
                       (set_includes(a, y) && set_includes(b, x)));
        has_keys |= is_key;
        *(is_key && !covered ? &match : passing) *= predicate->selectivity;
    }
    if (!covered && !has_keys)
        return (struct match_shares){0};
    return (struct match_shares){match, covered ? one : match};
}

static struct cost cheaper_side(struct join_sizes sizes, const struct join *join,
                                const double *reached)
{
    double one = sizes.match.one;
    struct cost costs[2];
    for (int probe = 0; probe < 2; probe++) {
        struct join_input swapped = sizes.probe;
        sizes.filters_probe = !join_preserves(join, probe) && !join_is_null_aware(join);
        sizes.match.one = MIN(one, reached[probe] / sizes.build.rows);
        costs[probe] = sizes.match.all ? cost_hash_join(&sizes) : cost_nested_loop(&sizes);
        sizes.probe = sizes.build;
        sizes.build = swapped;
    }
    return costs[cost_total(costs[1]) < cost_total(costs[0])];
}

static const struct join_relation *lone_dependent(const struct search *search, uint64_t set)
{
    if (!(set & search->dependents) || (set & (set - 1)))
        return NULL;
    return &search->graph->relations.items[__builtin_ctzll(set)];
}

static struct cost cost_on_cluster(const struct search *search, const struct entry *a,
                                   const struct entry *b, const struct join_sizes *sizes,
                                   uint64_t *places)
{
    struct cluster_join join = {
        {{sizes->probe.rows, sizes->probe.row_bytes}, {sizes->build.rows, sizes->build.row_bytes}},
        {a->places, b->places},
        (a->classes & b->classes) | b->dependent_keys,
        sizes->match.all > 0,
        sizes->rows};
    return (struct cost){cost_total(cost_sum(sizes->probe.cost, sizes->build.cost)) +
                         cluster_join_cost(search->optimizer, &join, places)};
}

/* Makes the join of a and b the entry's tree if it is allowed and is the cheapest so far. */
static void consider(const struct search *search, const struct entry *a, const struct entry *b,
                     struct entry *entry)
{
    static const struct join inner = {JOIN_INNER};
    if (!(a->neighbours & b->tree.relations) && !search->crosses_freely)
        return;
    if (lone_dependent(search, a->tree.relations) ||
        (a->tree.sizes.rows < b->tree.sizes.rows && !lone_dependent(search, b->tree.relations))) {
        const struct entry *first = b;
        b = a;
        a = first;
    }
    uint64_t left = a->tree.relations, right = b->tree.relations;
    const struct join_relation *dependent = lone_dependent(search, right);
    if (lone_dependent(search, left) || (dependent && !set_includes(left, dependent->required)))
        return;
    const struct join *join = dependent ? &dependent->join->join : &inner;
    double passing, reached[] = {INFINITY, INFINITY};
    struct match_shares match = key_match(search, a, b, &passing, reached);
    double rows = a->unrounded_rows * passing * (match.all ? match.all : 1) *
                  (dependent ? dependent->growth : b->unrounded_rows);
    if (dependent)
        match = join->keys.count ? dependent->match : (struct match_shares){0};
    /* One size for a set, however it is reached, keeps the comparison of its trees fair. */
    if (entry->tree.relations)
        rows = entry->unrounded_rows;
    struct join_sizes sizes = {a->tree.sizes, b->tree.sizes, match, fmax(rows, 1),
                               .stops_at_match = !join_yields_right(join) && !join->condition};
    uint64_t places = 0;
    struct cost cost = search->optimizer->settings->is_for_spark
                           ? cost_on_cluster(search, a, b, &sizes, &places)
                           : cheaper_side(sizes, join, reached);
    if (entry->tree.relations && cost_total(cost) >= cost_total(entry->tree.sizes.cost))
        return;
    double row_bytes =
        sizes.probe.row_bytes + (join_yields_right(join) ? sizes.build.row_bytes : 0);
    *entry = (struct entry){{left | right, &a->tree, &b->tree, {cost, sizes.rows, row_bytes}},
                            a->neighbours | b->neighbours,
                            fmin(fmax(rows, 1e-3), 1e30),
                            a->classes | b->classes,
                            places};
}

/* How much the join of two parts adds; INFINITY if it isn't allowed. */
static double merge_score(const struct search *search, const struct entry *a, const struct entry *b)
{
    struct entry entry = {0};
    consider(search, a, b, &entry);
    double rows = entry.tree.sizes.rows, a_rows = a->tree.sizes.rows, b_rows = b->tree.sizes.rows;
    /* A join that shrinks its larger input is good at any size. */
    return entry.tree.relations ? (rows + MIN(a_rows, b_rows)) * (rows / MAX(a_rows, b_rows))
                                : INFINITY;
}

/* By the lowest relation of each of two parts, and 0 until it is known. */
struct scores {
    double of[JOIN_GRAPH_MAX_RELATIONS][JOIN_GRAPH_MAX_RELATIONS];
};

static int lowest_relation(const struct entry *entry)
{
    return __builtin_ctzll(entry->tree.relations);
}

/* Joins the two parts whose join adds the least, and says whether any two could be joined. */
static bool merge_cheapest(const struct search *search, struct parts *parts, struct scores *scores)
{
    double best_score = INFINITY;
    int first = 0, second = 0;
    for (int i = 0; i < parts->count; i++) {
        double *known = scores->of[lowest_relation(parts->items[i])];
        for (int j = i + 1; j < parts->count; j++) {
            double *score = &known[lowest_relation(parts->items[j])];
            if (*score == 0)
                *score = merge_score(search, parts->items[i], parts->items[j]);
            if (*score < best_score) {
                best_score = *score;
                first = i;
                second = j;
            }
        }
    }
    if (!second)
        return false;
    struct entry merged = {0};
    consider(search, parts->items[first], parts->items[second], &merged);
    parts->items[first] = keep(search, merged);
    parts->items[second] = parts->items[--parts->count];
    for (int i = 0, own = lowest_relation(&merged); i < JOIN_GRAPH_MAX_RELATIONS; i++)
        scores->of[own][i] = scores->of[i][own] = 0;
    return true;
}

static void shrink(struct search *search, struct parts *parts, int count)
{
    struct scores *scores = NEW(search->optimizer->arena, struct scores);
    /* With cross joins allowed some order always exists, such as the one that was written. */
    while (parts->count > count) {
        if (!merge_cheapest(search, parts, scores)) {
            search->crosses_freely = true;
            *scores = (struct scores){0};
        }
    }
}

/* NULL if there is no tree, or if *pairs_left goes below 0. */
static const struct join_tree *search_exhaustively(struct search *search, const struct parts *parts,
                                                   double *pairs_left)
{
    unsigned all = (1U << parts->count) - 1;
    const struct entry **best = NEW_ARRAY(search->optimizer->arena, const struct entry *, all + 1);
    for (int i = 0; i < parts->count; i++)
        best[1U << i] = parts->items[i];
    for (unsigned set = 3; set <= all && *pairs_left >= 0; set++) {
        /* The lowest part stays on one side, so that each split comes up once. */
        unsigned rest = set & (set - 1);
        struct entry entry = {0};
        for (unsigned side = rest; side; side = (side - 1) & rest) {
            if (!best[side] || !best[set ^ side])
                continue;
            consider(search, best[set ^ side], best[side], &entry);
            --*pairs_left;
        }
        if (entry.tree.relations)
            best[set] = keep(search, entry);
    }
    return best[all] ? &best[all]->tree : NULL;
}

static void find_places(const struct search *search, int position, struct entry *entry)
{
    const struct join_relation *relation = &search->graph->relations.items[position];
    struct join_keys keys = relation->join ? relation->join->join.keys : (struct join_keys){0};
    for (int at = 0; at < MIN(search->graph->classes.count, 64); at++) {
        const struct key_class *class = &search->graph->classes.items[at];
        for (int i = 0; i < class->members.count; i++) {
            const struct class_member *member = &class->members.items[i];
            const struct expr *own = member->relation == position ? member->expr : NULL;
            for (int key = 0; key < keys.count; key++)
                if (expr_equal(keys.items[key].left, member->expr))
                    own = keys.items[key].right;
            if (own && relation->join)
                entry->dependent_keys |= 1ULL << at;
            if (cluster_is_in_place(search->optimizer, relation->plan, own))
                entry->places |= 1ULL << at;
        }
    }
}

static const struct entry *entry_of_relation(const struct search *search, int position)
{
    struct optimizer *optimizer = search->optimizer;
    const struct join_graph *graph = search->graph;
    const struct plan *plan = graph->relations.items[position].plan;
    double rows = estimate_rows(optimizer, plan);
    struct join_input sizes = {plan_cost(optimizer, plan), rows, estimate_row_bytes(plan->output)};
    uint64_t *edges = NEW_ARRAY(optimizer->arena, uint64_t, edge_words(search));
    for (int at = 0; at < search->edges.count; at++)
        edges[at / 64] |= (search->edges.items[at].ends >> position & 1) << at % 64;
    struct entry entry = {
        {1ULL << position, .sizes = sizes}, search->neighbours[position], rows, .edges = edges};
    for (int at = 0; at < MIN(graph->classes.count, 64); at++)
        entry.classes |= (graph->classes.items[at].relations >> position & 1) << at;
    if (optimizer->settings->is_for_spark)
        find_places(search, position, &entry);
    return arena_copy(optimizer->arena, &entry, sizeof entry);
}

const struct join_tree *join_graph_order(struct optimizer *optimizer,
                                         const struct join_graph *graph)
{
    struct search search = {optimizer, graph};
    struct parts parts = {.count = graph->relations.count};
    find_neighbours(&search);
    double affordable = 0;
    for (int i = 0; i < parts.count; i++) {
        parts.items[i] = entry_of_relation(&search, i);
        affordable += cost_total(parts.items[i]->tree.sizes.cost) * SEARCH_SHARE / PAIR_NS;
    }
    for (int most = EXHAUSTIVE_MAX_PARTS;;) {
        double pairs_left = MAX(affordable, PAIRS_ALWAYS_TRIED);
        if (parts.count > most)
            shrink(&search, &parts, most);
        const struct join_tree *tree = search_exhaustively(&search, &parts, &pairs_left);
        if (tree)
            return tree;
        if (pairs_left < 0)
            most = parts.count - 2;
        else
            search.crosses_freely = true;
    }
}
