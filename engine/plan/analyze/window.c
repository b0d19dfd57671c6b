/* engine/plan/analyze/window.c: calls with OVER, their frames, and the window nodes. */
#include "engine/function/cast.h"
#include "engine/plan/analyze/select.h"

struct sort_key build_sort_key(struct analyzer *analyzer, const struct expr *expr,
                               struct ast_sort sort)
{
    if (!type_is_ordered(expr->type)) {
        analyzer->position = sort.expr->position;
        FAIL(analyzer, STATUS_TYPE_MISMATCH, NULL, "values of type %s have no order",
             type_name(analyzer->arena, expr->type));
    }
    return (struct sort_key){expr, sort.descending, sort.nulls_first};
}

const struct ast_window *resolve_window(struct analyzer *analyzer, const struct ast_window *window)
{
    const struct select *select = scope_of_query(analyzer)->select;
    struct ast_named_windows named =
        select && select->query ? select->query->windows : (struct ast_named_windows){0};
    for (int steps = 0; window->base; steps++) {
        int i = 0;
        while (i < named.count && !name_equal(named.items[i].name, window->base))
            i++;
        if (i == named.count || steps > MIN(named.count, SQL_MAX_NESTING)) {
            analyzer->position = window->position;
            FAIL(analyzer, STATUS_INVALID_QUERY,
                 "Define it with WINDOW name AS (PARTITION BY ...).",
                 "window \"%s\" is not defined", window->base);
        }
        window = named.items[i].window;
    }
    return window;
}

static const struct expr *analyze_range_offset(struct analyzer *analyzer,
                                               const struct ast_expr *ast,
                                               struct sort_keys order_by)
{
    if (order_by.count != 1)
        FAIL(analyzer, STATUS_INVALID_QUERY, NULL,
             "RANGE with an offset needs exactly one ORDER BY key");
    const struct type *key = order_by.items[0].expr->type;
    const struct expr *offset = adapt_parameter(analyzer, ast, analyze_expr(analyzer, ast), key);
    enum type_id id = offset->type->id;
    bool is_interval = id == TYPE_MONTH_INTERVAL || id == TYPE_TIME_INTERVAL;
    if (type_is_numeric(key) && type_is_numeric(offset->type))
        return build_cast(analyzer, offset, key);
    if (key->id >= TYPE_DATE && key->id <= TYPE_TIMESTAMP_NTZ
            ? is_interval || (key->id == TYPE_DATE && id == TYPE_INT)
            : is_interval && id == key->id)
        return offset;
    FAIL(analyzer, STATUS_TYPE_MISMATCH, NULL, "a RANGE over %s cannot have an offset of type %s",
         type_name(analyzer->arena, key), type_name(analyzer->arena, offset->type));
}

static struct frame_bound analyze_bound(struct analyzer *analyzer, struct ast_bound bound,
                                        bool is_range, struct sort_keys order_by)
{
    bool precedes = bound.kind == AST_PRECEDING;
    if (bound.kind == AST_CURRENT_ROW)
        return (struct frame_bound){BOUND_CURRENT_ROW};
    if (!bound.offset)
        return (struct frame_bound){precedes ? BOUND_UNBOUNDED_PRECEDING
                                             : BOUND_UNBOUNDED_FOLLOWING};
    const char *what = "a frame's offset";
    struct value offset =
        is_range
            ? fold_constant(analyzer, analyze_range_offset(analyzer, bound.offset, order_by), what)
            : analyze_constant(analyzer, bound.offset, TYPE_BIGINT, what);
    if (offset.is_null)
        FAIL(analyzer, STATUS_INVALID_QUERY, NULL, "%s cannot be NULL", what);
    /* -1 FOLLOWING is 1 PRECEDING. */
    if (offset.type->layout == LAYOUT_F64 ? offset.f64 < 0 : value_as_integer(&offset) < 0) {
        offset = fold_constant(
            analyzer,
            build_operator(analyzer, "negative", expr_constant(analyzer->arena, offset), NULL),
            what);
        precedes = !precedes;
    }
    return (struct frame_bound){precedes ? BOUND_PRECEDING : BOUND_FOLLOWING, offset};
}

static bool is_backward(const struct frame *frame)
{
    const struct frame_bound *start = &frame->start, *end = &frame->end;
    if (start->kind == BOUND_UNBOUNDED_FOLLOWING || end->kind == BOUND_UNBOUNDED_PRECEDING)
        return true;
    if (start->kind == BOUND_FOLLOWING && end->kind == BOUND_PRECEDING)
        return true;
    if (start->kind != end->kind || start->kind == BOUND_CURRENT_ROW ||
        !type_equal(start->offset.type, end->offset.type))
        return false;
    int order = value_compare(&start->offset, &end->offset);
    return start->kind == BOUND_PRECEDING ? order < 0 : order > 0;
}

static const struct frame *analyze_frame(struct analyzer *analyzer, const struct ast_window *window,
                                         struct sort_keys order_by)
{
    struct frame *frame = NEW(analyzer->arena, struct frame);
    if (!window->has_frame) {
        frame->is_range = order_by.count;
        frame->end.kind = order_by.count ? BOUND_CURRENT_ROW : BOUND_UNBOUNDED_FOLLOWING;
        return frame;
    }
    analyzer->position = window->position;
    frame->is_range = window->is_range;
    frame->start = analyze_bound(analyzer, window->start, window->is_range, order_by);
    frame->end = analyze_bound(analyzer, window->end, window->is_range, order_by);
    if (is_backward(frame))
        FAIL(analyzer, STATUS_INVALID_QUERY, NULL, "the frame starts after it ends");
    if (frame->is_range && !order_by.count && !frame_is_whole(frame))
        FAIL(analyzer, STATUS_INVALID_QUERY, NULL, "a RANGE frame needs ORDER BY");
    return frame;
}

const struct expr *analyze_window_call(struct analyzer *analyzer, const struct function *function,
                                       const struct ast_expr *call)
{
    int64_t start = analyzer->clock;
    struct select *select = select_for_call(analyzer, scope_of_query(analyzer), call->name);
    const struct ast_window *window = resolve_window(analyzer, call->modifiers->over);
    if (function->kind == FUNCTION_WINDOW && !window->order_by.count)
        FAIL(analyzer, STATUS_INVALID_QUERY, "Write OVER (ORDER BY ...).",
             "window function %s needs ORDER BY in its window", call->name);
    select->below_items++;
    analyzer->repeating += window != call->modifiers->over;
    struct window_call entry = {.partition_by = analyze_exprs(analyzer, window->partition_by)};
    for (int i = 0; i < window->order_by.count; i++) {
        struct ast_sort sort = window->order_by.items[i];
        LIST_PUSH(analyzer->arena, &entry.order_by,
                  build_sort_key(analyzer, analyze_expr(analyzer, sort.expr), sort));
    }
    analyzer->repeating -= window != call->modifiers->over;
    struct expr bound = bind_aggregate(analyzer, function, call);
    bound.kind = EXPR_WINDOW;
    bound.frame = analyze_frame(analyzer, window, entry.order_by);
    select->below_items--;
    analyzer->position = call->position;
    const struct scope *read = scope_used_since(analyzer, start);
    if (read && read->is_lambda)
        select_for_call(analyzer, read, call->name);
    entry.reads_window = select->windowed_at > start;
    entry.call = (struct assignment){build_column(analyzer, call->name, bound.type),
                                     expr_create(analyzer->arena, &bound)};
    LIST_PUSH(analyzer->arena, &select->windows, entry);
    select->windowed_at = ++analyzer->clock;
    return expr_column(analyzer->arena, entry.call.column);
}

static bool has_spec(const struct plan *node, const struct window_call *entry)
{
    if (node->window.partition_by.count != entry->partition_by.count ||
        node->window.order_by.count != entry->order_by.count)
        return false;
    for (int i = 0; i < entry->partition_by.count; i++)
        if (!expr_equal(node->window.partition_by.items[i], entry->partition_by.items[i]))
            return false;
    for (int i = 0; i < entry->order_by.count; i++) {
        struct sort_key ours = node->window.order_by.items[i], theirs = entry->order_by.items[i];
        if (ours.descending != theirs.descending || ours.nulls_first != theirs.nulls_first ||
            !expr_equal(ours.expr, theirs.expr))
            return false;
    }
    return true;
}

/* Calls with the same partitions and order share a node, unless one reads another's result. */
void build_windows(struct analyzer *analyzer, struct select *select)
{
    struct window_nodes LIST_OF(struct plan) nodes = {0};
    for (int w = 0; w < select->windows.count; w++) {
        struct window_call *entry = &select->windows.items[w];
        entry->call.expr = after_grouping(analyzer, select, entry->call.expr);
        for (int i = 0; i < entry->partition_by.count; i++)
            entry->partition_by.items[i] =
                after_grouping(analyzer, select, entry->partition_by.items[i]);
        for (int i = 0; i < entry->order_by.count; i++)
            entry->order_by.items[i].expr =
                after_grouping(analyzer, select, entry->order_by.items[i].expr);
        int at = entry->reads_window ? nodes.count : 0;
        while (at < nodes.count && !has_spec(&nodes.items[at], entry))
            at++;
        if (at == nodes.count) {
            analyzer_wrap(analyzer, 1);
            LIST_PUSH(analyzer->arena, &nodes,
                      (struct plan){PLAN_WINDOW, .window = {entry->partition_by, entry->order_by}});
        }
        LIST_PUSH(analyzer->arena, &nodes.items[at].window.calls, entry->call);
    }
    for (int i = 0; i < nodes.count; i++)
        select->plan = plan_over(analyzer->arena, select->plan, nodes.items[i]);
}
