/* engine/plan/plan.c: making plan nodes and visiting their expressions. */
#include "engine/plan/plan.h"

static void append_columns(struct arena *arena, struct column_list *to, struct column_list from)
{
    for (int i = 0; i < from.count; i++)
        LIST_PUSH(arena, to, from.items[i]);
}

/* The first columns, then the assigned ones. */
static struct column_list with_assigned(struct arena *arena, struct column_list first,
                                        struct assignments more)
{
    int count = first.count + more.count;
    const struct column **columns = RAW_ARRAY(arena, const struct column *, count);
    for (int i = 0; i < count; i++)
        columns[i] = i < first.count ? first.items[i] : more.items[i - first.count].column;
    return (struct column_list){columns, count};
}

static bool has_at(struct column_list columns, int at, struct column_list part)
{
    return !part.count || !memcmp(columns.items + at, part.items, sizeof *part.items * part.count);
}

/* A copy shares its template's list, since in a chain of joins each has nearly all the columns. */
static struct column_list join_output(struct arena *arena, const struct plan *plan)
{
    struct column_list output = plan->inputs.items[0]->output, more = {0};
    const struct column *mark = plan->join.mark;
    if (plan->join.type == JOIN_MARK)
        more = (struct column_list){&mark, 1};
    else if (plan->join.type != JOIN_SEMI && plan->join.type != JOIN_ANTI)
        more = plan->inputs.items[1]->output;
    if (plan->output.count == output.count + more.count && has_at(plan->output, 0, output) &&
        has_at(plan->output, output.count, more))
        return plan->output;
    append_columns(arena, &output, more);
    return output;
}

static struct column_list derive_output(struct arena *arena, const struct plan *plan)
{
    struct column_list output = {0};
    if (plan->inputs.count && plan->kind != PLAN_PROJECT && plan->kind != PLAN_AGGREGATE)
        output = plan->inputs.items[0]->output;
    switch (plan->kind) {
    case PLAN_SCAN:
        return (struct column_list){plan->scan.columns.items, plan->scan.output_count};
    case PLAN_PROJECT:
        return with_assigned(arena, output, plan->projections);
    case PLAN_JOIN:
        return join_output(arena, plan);
    case PLAN_AGGREGATE:
        output = with_assigned(arena, output, plan->aggregate.keys);
        return with_assigned(arena, output, plan->aggregate.calls);
    case PLAN_WINDOW:
        return with_assigned(arena, output, plan->window.calls);
    case PLAN_GENERATE:
        append_columns(arena, &output, plan->generate.columns);
        return output;
    case PLAN_FILTER:
    case PLAN_SORT:
    case PLAN_LIMIT:
    case PLAN_TOP_N:
    case PLAN_EXCHANGE:
        return output;
    default:
        return plan->output;
    }
}

const struct plan *plan_create(struct arena *arena, const struct plan *template)
{
    struct plan *plan = arena_copy(arena, template, sizeof *template);
    plan->output = derive_output(arena, plan);
    int below = plan->kind == PLAN_SHARED ? plan->shared.source->plan->height : 0;
    plan->kinds = MATCH(plan->kind);
    plan->notes = (struct plan_notes){0};
    for (int i = 0; i < plan->inputs.count; i++) {
        below = MAX(below, plan->inputs.items[i]->height);
        plan->kinds |= plan->inputs.items[i]->kinds;
    }
    plan->height = below + 1;
    return plan;
}

static struct plan_list copy_inputs(struct arena *arena, const struct plan *const *inputs,
                                    int count)
{
    if (!count)
        return (struct plan_list){0};
    return (struct plan_list){arena_copy(arena, inputs, sizeof *inputs * count), count};
}

const struct plan *plan_over(struct arena *arena, const struct plan *input, struct plan template)
{
    template.inputs = copy_inputs(arena, &input, 1);
    return plan_create(arena, &template);
}

const struct plan *plan_with_inputs(struct arena *arena, const struct plan *plan,
                                    const struct plan *const *inputs)
{
    struct plan copy = *plan;
    copy.inputs = copy_inputs(arena, inputs, plan->inputs.count);
    return plan_create(arena, &copy);
}

const struct plan *plan_filter(struct arena *arena, const struct plan *input,
                               const struct expr *condition)
{
    if (!condition || expr_is_boolean(condition, true))
        return input;
    return plan_over(arena, input, (struct plan){.kind = PLAN_FILTER, .condition = condition});
}

const struct plan *plan_project(struct arena *arena, const struct plan *input,
                                struct assignments projections)
{
    return plan_over(arena, input, (struct plan){.kind = PLAN_PROJECT, .projections = projections});
}

const struct plan *plan_join(struct arena *arena, const struct plan *left, const struct plan *right,
                             struct join join)
{
    const struct plan *inputs[] = {left, right};
    struct plan plan = {.kind = PLAN_JOIN, .inputs = copy_inputs(arena, inputs, 2), .join = join};
    return plan_create(arena, &plan);
}

struct assignments assignments_identity(struct arena *arena, struct column_list columns)
{
    struct assignments assignments = {0};
    for (int i = 0; i < columns.count; i++)
        LIST_PUSH(arena, &assignments,
                  (struct assignment){columns.items[i], expr_column(arena, columns.items[i])});
    return assignments;
}

/* A pass over the expressions of a private copy of a node. A list is copied only when one of its
 * expressions changes. After a failure the rest of the pass does nothing. */
struct visit {
    struct arena *arena;
    expr_rewrite_fn *rewrite;
    void *state;
    struct error *err;
    enum status status;
    int change_count;
};

static bool visit_expr(struct visit *visit, const struct expr **expr)
{
    const struct expr *before = *expr;
    if (before && visit->status == STATUS_OK)
        visit->status = visit->rewrite(visit->state, expr, visit->err);
    visit->change_count += *expr != before;
    return *expr != before;
}

/* Runs `changes` on each item of a list, as `item`, and keeps the items for which it is true. */
#define VISIT_ITEMS(visit, list, changes)                                                          \
    for (int at = 0, copied = 0; at < (list)->count; at++) {                                       \
        __typeof__(*(list)->items) item = (list)->items[at];                                       \
        if (!(changes))                                                                            \
            continue;                                                                              \
        if (!copied++) {                                                                           \
            (list)->items =                                                                        \
                arena_copy((visit)->arena, (list)->items, sizeof item * (list)->count);            \
            (list)->room = NULL;                                                                   \
        }                                                                                          \
        (list)->items[at] = item;                                                                  \
    }

static bool visit_exprs(struct visit *visit, struct expr_list *exprs)
{
    int before = visit->change_count;
    VISIT_ITEMS(visit, exprs, visit_expr(visit, &item))
    return visit->change_count != before;
}

static void visit_assignments(struct visit *visit, struct assignments *assignments)
{
    VISIT_ITEMS(visit, assignments, visit_expr(visit, &item.expr))
}

static void visit_sort_keys(struct visit *visit, struct sort_keys *keys)
{
    VISIT_ITEMS(visit, keys, visit_expr(visit, &item.expr))
}

static bool visit_join_key(struct visit *visit, struct join_key *key)
{
    bool left_changed = visit_expr(visit, &key->left);
    return visit_expr(visit, &key->right) || left_changed;
}

static bool visit_join_keys(struct visit *visit, struct join_keys *keys)
{
    int before = visit->change_count;
    VISIT_ITEMS(visit, keys, visit_join_key(visit, &item))
    return visit->change_count != before;
}

static bool visit_alternative(struct visit *visit, struct join_alternative *alternative)
{
    bool keys_changed = visit_join_keys(visit, &alternative->keys);
    return visit_expr(visit, &alternative->bounds) || keys_changed;
}

static void visit_node(struct visit *visit, struct plan *plan)
{
    switch (plan->kind) {
    case PLAN_SCAN:
        visit_exprs(visit, &plan->scan.filters);
        break;
    case PLAN_VALUES:
    case PLAN_EXPAND:
        VISIT_ITEMS(visit, &plan->rows, visit_exprs(visit, &item))
        break;
    case PLAN_FILTER:
        visit_expr(visit, &plan->condition);
        break;
    case PLAN_PROJECT:
        visit_assignments(visit, &plan->projections);
        break;
    case PLAN_JOIN:
        visit_join_keys(visit, &plan->join.keys);
        VISIT_ITEMS(visit, &plan->join.alternatives, visit_alternative(visit, &item))
        visit_expr(visit, &plan->join.condition);
        break;
    case PLAN_AGGREGATE:
        visit_assignments(visit, &plan->aggregate.keys);
        visit_assignments(visit, &plan->aggregate.calls);
        break;
    case PLAN_WINDOW:
        visit_exprs(visit, &plan->window.partition_by);
        visit_sort_keys(visit, &plan->window.order_by);
        visit_assignments(visit, &plan->window.calls);
        break;
    case PLAN_GENERATE:
        visit_expr(visit, &plan->generate.collection);
        break;
    case PLAN_SORT:
    case PLAN_TOP_N:
        visit_sort_keys(visit, &plan->order.keys);
        break;
    case PLAN_EXCHANGE:
        visit_exprs(visit, &plan->exchange_keys);
        break;
    default:
        break;
    }
}

enum status plan_rewrite_exprs(struct arena *arena, const struct plan **plan,
                               expr_rewrite_fn *rewrite, void *state, struct error *err)
{
    struct visit visit = {arena, rewrite, state, err};
    struct plan copy = **plan;
    visit_node(&visit, &copy);
    /* No expression decides a node's output, so it needn't be derived again. */
    copy.notes = (struct plan_notes){0};
    if (visit.status == STATUS_OK && visit.change_count)
        *plan = arena_copy(arena, &copy, sizeof copy);
    return visit.status;
}

struct collector {
    struct arena *arena;
    struct expr_list *exprs;
};

static enum status collect(void *state, const struct expr **expr, struct error *err)
{
    struct collector *collector = state;
    (void)err;
    LIST_PUSH(collector->arena, collector->exprs, *expr);
    return STATUS_OK;
}

void plan_exprs(struct arena *arena, const struct plan *plan, struct expr_list *exprs)
{
    plan_rewrite_exprs(arena, &plan, collect, &(struct collector){arena, exprs}, NULL);
}

struct scan_request plan_scan_request(const struct plan *plan)
{
    return (struct scan_request){
        .table = plan->scan.table,
        .columns = plan->scan.columns,
        .positions = plan->scan.positions.items,
        .output_count = plan->scan.output_count,
        .filters = plan->scan.filters,
        .ends = plan->scan.ends,
    };
}

int scan_position_of(const struct plan *scan, const struct column *column)
{
    int at = column ? columns_find(scan->scan.columns, column->id) : -1;
    return at < 0 ? NOT_SCANNED : scan->scan.positions.items[at];
}

const char *scan_name_of(const struct plan *scan, const struct column *column)
{
    int position = scan_position_of(scan, column);
    return position < 0 ? column->name : scan->scan.table->schema.items[position].name;
}

const struct column *scan_column_at(const struct plan *scan, int position)
{
    for (int i = 0; i < scan->scan.columns.count; i++)
        if (scan->scan.positions.items[i] == position)
            return scan->scan.columns.items[i];
    return NULL;
}
