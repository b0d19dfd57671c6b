/* engine/function/scalar/collections.h: what the functions on arrays and maps share. */
#pragma once

#include "engine/function/list.h"

/* An ARRAY or MAP argument in one row. */
struct list {
    const struct vector *children;
    uint32_t first, end;
};

static ALWAYS_INLINE struct list arg_list(const struct row *row, int arg)
{
    struct span span = arg_span(row, arg);
    return (struct list){row->args[arg].children, span.offset, span.offset + span.length};
}

static inline const struct type *element_type(const struct type *type)
{
    return type->fields[0].type;
}

/* Adds the list's elements, or entries, to the row's result. */
static ALWAYS_INLINE enum status row_add_list(struct row *row, struct list list)
{
    return items_add_rows(row->items, list.children, list.first, list.end - list.first, row->err);
}

static ALWAYS_INLINE enum status row_add_item(struct row *row, struct list list, uint32_t position)
{
    return items_add_rows(row->items, list.children, position, 1, row->err);
}

/* Where the value of argument `arg` first is among the elements or keys, or NO_ROW. */
uint32_t list_find(const struct row *row, struct list list, int arg);

/* Fails if a flat vector of maps has a key that is NULL, or twice in one map. */
enum status map_check_keys(struct arena *arena, const struct vector *maps, size_t count,
                           struct error *err);
enum status bind_map_result(struct binding *binding, const struct type *key,
                            const struct type *value, struct error *err);
/* Gives the elements or keys of argument 0 and the value at `arg` a common type. */
enum status bind_item(struct binding *binding, int arg, struct error *err);
/* Refuses a first argument that holds maps, which have neither an order nor equality. */
enum status bind_comparable(struct binding *binding, struct error *err);

/* These have namesakes for strings. The first joins maps too. */
scalar_fn list_concat, array_reverse;

/* Lines up the arrays in the first `array_count` arguments by position, with NULL past the end of
 * the shorter ones. columns gets a vector for each, and *zipped all but its children. */
enum status arrays_align(const struct call *call, int array_count, struct elements *zipped,
                         struct vector *columns, struct error *err);
/* The same for two maps, by key. columns gets the keys and each map's values. */
enum status maps_align(const struct call *call, struct elements *zipped, struct vector *columns,
                       struct error *err);

/* Fails if the argument is not a lambda. */
enum status call_lambda(const struct call *call, int arg, const struct lambda **lambda,
                        struct error *err);
/* A lambda_parameters that gives an element and its position, or a key and its value. */
enum status lambda_over_elements(struct arena *arena, const struct type *const *arg_types, int arg,
                                 const struct type **parameters, int *parameter_count,
                                 struct error *err);
