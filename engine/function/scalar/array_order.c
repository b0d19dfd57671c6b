/* engine/function/scalar/array_order.c: sorting arrays, and using them as sets.
 *
 * Equal elements are found by sorting, so that long arrays never take quadratic time. */
#include <stdlib.h>

#include "engine/function/cast.h"
#include "engine/function/scalar/collections.h"

/* Up to this many are sorted by insertion. */
#define FEW_MEMBERS 16

/* An element of the first or second of two lists. */
struct member {
    uint32_t list, position;
};

struct ordering {
    struct list lists[2];
    bool descending, nulls_last;
    const struct lambda *comparator;
    const struct row *row;
    enum status status; /* Of the comparator. */
};

static int compare_by_lambda(struct ordering *ordering, const struct member *a,
                             const struct member *b)
{
    struct arena *arena = ordering->row->call->arena;
    struct arena_mark mark = arena_mark(arena);
    const struct vector *elements = ordering->lists[0].children;
    struct vector pair[2] = {vector_gather(arena, elements, &a->position, 1),
                             vector_gather(arena, elements, &b->position, 1)},
                  answer;
    uint32_t owner = ordering->row->index;
    struct value order = {0};
    if (ordering->status == STATUS_OK)
        ordering->status = ordering->comparator->apply(ordering->comparator, pair, &owner, 1,
                                                       &answer, ordering->row->err);
    if (ordering->status == STATUS_OK)
        order = vector_value(&answer, 0);
    if (order.is_null)
        ordering->status = error_set(ordering->row->err, STATUS_INVALID_ARGUMENT,
                                     "Make it give a number for every pair, also with NULLs.",
                                     "the comparator of array_sort gave NULL");
    arena_rewind(arena, mark);
    return order.i32;
}

static ALWAYS_INLINE int compare_values(const struct ordering *ordering, const struct member *a,
                                        const struct member *b)
{
    const struct vector *left = ordering->lists[a->list].children,
                        *right = ordering->lists[b->list].children;
    if (!left->nulls && !right->nulls && !type_is_nested(left->type)) {
        int order = scalars_compare(left->type->layout, left->values, a->position, right->values,
                                    b->position);
        return ordering->descending ? ORDER_OF(0, order) : order;
    }
    int nulls = vector_is_null(left, a->position) - vector_is_null(right, b->position);
    if (ordering->nulls_last && nulls)
        return nulls;
    return ordering->descending ? vector_compare_rows(right, b->position, left, a->position)
                                : vector_compare_rows(left, a->position, right, b->position);
}

static inline int compare_places(const void *left, const void *right, void *unused)
{
    (void)unused;
    const struct member *a = left, *b = right;
    return a->list != b->list ? (int)a->list - (int)b->list : ORDER_OF(a->position, b->position);
}

static inline int compare_members(const void *a, const void *b, void *state)
{
    struct ordering *ordering = state;
    int order =
        ordering->comparator ? compare_by_lambda(ordering, a, b) : compare_values(ordering, a, b);
    return order ? order : compare_places(a, b, NULL);
}

static ALWAYS_INLINE void sort_by(struct member *members, size_t count,
                                  int (*compare)(const void *, const void *, void *), void *state)
{
    if (count > FEW_MEMBERS)
        return qsort_r(members, count, sizeof *members, compare, state);
    for (size_t i = 1, at; i < count; i++) {
        struct member next = members[i];
        for (at = i; at && compare(&members[at - 1], &next, state) > 0; at--)
            members[at] = members[at - 1];
        members[at] = next;
    }
}

/* Puts the members of both lists in scratch, sorted stably. */
static enum status sort_members(struct ordering *ordering, struct buffer *scratch,
                                struct member **members, size_t *count, struct error *err)
{
    const struct list *lists = ordering->lists;
    *count = (size_t)(lists[0].end - lists[0].first) + (lists[1].end - lists[1].first);
    scratch->length = 0;
    struct member *next = *members =
        (struct member *)buffer_reserve(scratch, (*count + 1) * sizeof *next);
    if (!next)
        return buffer_status(scratch, err);
    for (uint32_t list = 0; list < 2; list++)
        for (uint32_t i = lists[list].first; i < lists[list].end; i++)
            *next++ = (struct member){list, i};
    sort_by(*members, *count, compare_members, ordering);
    return ordering->status;
}

static enum status add_members(struct row *row, const struct ordering *ordering,
                               const struct member *members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(row_add_item(row, ordering->lists[members[i].list], members[i].position));
    return STATUS_OK;
}

/* The variant is true for array_sort, whose second argument is a lambda. */
ROW_KERNEL(sort)
{
    struct ordering ordering = {{arg_list(row, 0)}, .nulls_last = row->variant, .row = row};
    if (has_arg(row, 1) && row->variant)
        TRY(call_lambda(row->call, 1, &ordering.comparator, row->err));
    else if (has_arg(row, 1))
        ordering.descending = !arg_boolean(row, 1);
    struct member *members;
    size_t count;
    TRY(sort_members(&ordering, &row->buffer, &members, &count, row->err));
    return add_members(row, &ordering, members, count);
}

static enum status comparator_parameters(struct arena *arena, const struct type *const *arg_types,
                                         int arg, const struct type **parameters,
                                         int *parameter_count, struct error *err)
{
    TRY(lambda_over_elements(arena, arg_types, arg, parameters, parameter_count, err));
    parameters[1] = parameters[0];
    return STATUS_OK;
}

enum set_operation { SET_UNION, SET_INTERSECT, SET_EXCEPT, SET_OVERLAP };

ROW_KERNEL(combine_sets)
{
    struct ordering ordering = {
        {arg_list(row, 0), has_arg(row, 1) ? arg_list(row, 1) : (struct list){0}}};
    struct member *members;
    size_t count, kept = 0;
    bool has_null = false;
    TRY(sort_members(&ordering, &row->buffer, &members, &count, row->err));
    for (size_t start = 0, end; start < count; start = end) {
        struct member first = members[start];
        for (end = start + 1; end < count && compare_values(&ordering, &first, &members[end]) == 0;)
            end++;
        bool in_first = first.list == 0, in_second = members[end - 1].list == 1;
        if (row->variant == SET_OVERLAP &&
            vector_is_null(ordering.lists[first.list].children, first.position))
            has_null = true;
        else if (row->variant == SET_UNION ||
                 (in_first && in_second != (row->variant == SET_EXCEPT)))
            members[kept++] = first;
    }
    if (row->variant == SET_OVERLAP)
        return !kept && has_null && arg_span(row, 0).length && arg_span(row, 1).length
                   ? give_null(row)
                   : give_boolean(row, kept);
    sort_by(members, kept, compare_places, NULL);
    return add_members(row, &ordering, members, kept);
}

static enum status bind_sets(struct binding *binding, struct error *err)
{
    const struct type **types = binding->arg_types;
    const struct type *common =
        type_tightest(binding->arena, types[0], types[binding->arg_count - 1]);
    if (common)
        types[0] = types[binding->arg_count - 1] = common;
    TRY(bind_common(binding, 0, 1, &common, err));
    binding->result = binding->function->variant == SET_OVERLAP ? type_of(TYPE_BOOLEAN) : common;
    return bind_comparable(binding, err);
}

static enum status bind_array_sort(struct binding *binding, struct error *err)
{
    return binding->arg_count == 1 ? bind_comparable(binding, err) : STATUS_OK;
}

static enum status check_one_map(struct arena *arena, struct list map, struct buffer *scratch,
                                 struct error *err)
{
    struct ordering ordering = {{map}};
    struct member *keys;
    size_t count;
    TRY(sort_members(&ordering, scratch, &keys, &count, err));
    if (count && vector_is_null(map.children, keys[0].position))
        return error_set(err, STATUS_INVALID_ARGUMENT, NULL, "a map's key cannot be NULL");
    for (size_t i = 1; i < count; i++) {
        if (compare_values(&ordering, &keys[i - 1], &keys[i]) == 0) {
            struct value key = vector_value(map.children, keys[i].position);
            return error_set(err, STATUS_INVALID_ARGUMENT, NULL,
                             "a map cannot have the key %s twice",
                             value_for_message(arena, &key, NULL));
        }
    }
    return STATUS_OK;
}

enum status map_check_keys(struct arena *arena, const struct vector *maps, size_t count,
                           struct error *err)
{
    const struct span *spans = maps->values;
    struct buffer scratch = {.account = arena->account};
    enum status status = STATUS_OK;
    for (size_t i = 0; i < count && status == STATUS_OK; i++)
        if (!vector_is_null(maps, i))
            status = check_one_map(
                arena,
                (struct list){maps->children, spans[i].offset, spans[i].offset + spans[i].length},
                &scratch, err);
    buffer_free(&scratch);
    return status;
}

/* A key of either map, with its positions in both. */
struct key_pair {
    struct member first;
    uint32_t second;
};

/* Gives each distinct key of two maps, with its positions in them as the value. */
ROW_KERNEL(pair_keys)
{
    struct ordering ordering = {{arg_list(row, 0), arg_list(row, 1)}};
    struct member *members;
    size_t count, kept = 0;
    TRY(sort_members(&ordering, &row->buffer, &members, &count, row->err));
    struct key_pair *pairs = RAW_ARRAY(row->call->arena, struct key_pair, count);
    for (size_t i = 0; i < count; i++) {
        if (!i || compare_values(&ordering, &members[i - 1], &members[i]) != 0)
            pairs[kept++] = (struct key_pair){members[i], NO_ROW};
        if (members[i].list == 1)
            pairs[kept - 1].second = members[i].position;
    }
    qsort_r(pairs, kept, sizeof *pairs, compare_places, NULL);
    for (const struct key_pair *pair = pairs; pair < pairs + kept; pair++) {
        uint64_t first = pair->first.list == 0 ? pair->first.position : NO_ROW;
        uint64_t positions = first << 32 | pair->second;
        struct vector entry[2] = {vector_slice(row->call->arena,
                                               ordering.lists[pair->first.list].children,
                                               pair->first.position),
                                  vector_flat(type_of(TYPE_BIGINT), &positions, NULL)};
        TRY(items_append(row->items, entry, 1, row->err));
    }
    return STATUS_OK;
}

enum status maps_align(const struct call *call, struct elements *zipped, struct vector *columns,
                       struct error *err)
{
    struct binding binding = *call->binding;
    struct call pairing = *call;
    binding.result = type_map(call->arena, element_type(binding.result), type_of(TYPE_BIGINT));
    pairing.binding = &binding;
    struct vector paired;
    TRY(pair_keys(&pairing, &paired, err));
    TRY(list_elements(call->arena, &paired, call->count, NULL, zipped, err));
    const uint64_t *positions = zipped->children[1].values;
    uint32_t *rows = RAW_ARRAY(call->arena, uint32_t, zipped->count);
    columns[0] = zipped->children[0];
    for (int arg = 0; arg < 2; arg++) {
        for (size_t i = 0; i < zipped->count; i++)
            rows[i] = (uint32_t)(positions[i] >> (arg ? 0 : 32));
        columns[1 + arg] =
            gather_or_null(call->arena, &call->args[arg].children[1], rows, zipped->count);
    }
    return STATUS_OK;
}

#define SETS(count, operation)                                                                     \
    SCALAR(PLAIN, count, count), "a", combine_sets, bind_sets, .variant = (operation)

static const struct function functions[] = {
    {"sort_array", NULL, "sort_array(array[, ascending])",
     "Sorts the elements, with NULL as the least.", SCALAR(PLAIN, 1, 2), "ab>0", sort,
     bind_comparable},
    {"array_sort", NULL, "array_sort(array[, (a, b) -> order])",
     "Sorts the elements, NULLs last or by a comparator that gives -1, 0 or 1.",
     SCALAR(FALLIBLE, 1, 2), "ai>0", sort, bind_array_sort, comparator_parameters, .variant = true},
    {"array_distinct", NULL, "array_distinct(array)", "The array without repeats.",
     SETS(1, SET_UNION)},
    {"array_union", NULL, "array_union(a, b)", "The distinct elements that are in either.",
     SETS(2, SET_UNION)},
    {"array_intersect", NULL, "array_intersect(a, b)", "The distinct elements that are in both.",
     SETS(2, SET_INTERSECT)},
    {"array_except", NULL, "array_except(a, b)", "The distinct elements of a that are not in b.",
     SETS(2, SET_EXCEPT)},
    {"arrays_overlap", NULL, "arrays_overlap(a, b)", "Whether the arrays share an element.",
     SETS(2, SET_OVERLAP)},
    {0},
};

const struct function_family array_order_family = {"Sorted arrays and sets", functions};
