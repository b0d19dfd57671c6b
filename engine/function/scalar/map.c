/* engine/function/scalar/map.c: maps and structs, and their conversions to and from arrays. */
#include <stdlib.h>

#include "base/current_work.h"
#include "engine/function/cast.h"
#include "engine/function/scalar/collections.h"

enum status bind_map_result(struct binding *binding, const struct type *key,
                            const struct type *value, struct error *err)
{
    if (!type_is_ordered(key))
        return error_set(err, STATUS_TYPE_MISMATCH, NULL, "a map's key cannot be %s",
                         type_name(binding->arena, key));
    binding->result = type_map(binding->arena, key, value);
    return STATUS_OK;
}

ROW_KERNEL(pair_arrays)
{
    if (arg_span(row, 0).length != arg_span(row, 1).length)
        return row_invalid(row, 1, "an array as long as that of the keys");
    struct vector children[2];
    for (int arg = 0; arg < 2; arg++)
        children[arg] =
            vector_slice(row->call->arena, row->args[arg].children, arg_span(row, arg).offset);
    return items_append(row->items, children, arg_span(row, 0).length, row->err);
}

ROW_KERNEL(pair_entries)
{
    struct list entries = arg_list(row, 0);
    for (uint32_t i = entries.first; i < entries.end; i++)
        if (vector_is_null(entries.children, i))
            return give_null(row);
    entries.children = entries.children->children;
    return row_add_list(row, entries);
}

enum pairing { PAIR_ARGUMENTS, PAIR_ARRAYS, PAIR_ENTRIES };

static enum status make_map(const struct call *call, struct vector *out, struct error *err)
{
    static scalar_fn *const kernels[] = {list_of_arguments, pair_arrays, pair_entries};
    TRY(kernels[call->binding->function->variant](call, out, err));
    return map_check_keys(call->arena, out, call->count, err);
}

static enum status expect_pairs(const struct binding *binding, struct error *err)
{
    if (binding->arg_count % 2)
        return error_set(err, STATUS_TYPE_MISMATCH, NULL,
                         "%s takes an even number of arguments, not %d", binding->function->name,
                         binding->arg_count);
    return STATUS_OK;
}

static enum status bind_map(struct binding *binding, struct error *err)
{
    const struct type *key, *value;
    TRY(expect_pairs(binding, err));
    TRY(bind_common(binding, 0, 2, &key, err));
    TRY(bind_common(binding, 1, 2, &value, err));
    return bind_map_result(binding, key, value, err);
}

static enum status bind_from_arrays(struct binding *binding, struct error *err)
{
    return bind_map_result(binding, element_type(binding->arg_types[0]),
                           element_type(binding->arg_types[1]), err);
}

static enum status bind_from_entries(struct binding *binding, struct error *err)
{
    const struct type *entry = element_type(binding->arg_types[0]);
    if (entry->id != TYPE_STRUCT || entry->field_count != 2)
        return bind_mismatch(binding, 0, "an ARRAY of structs with two fields", err);
    return bind_map_result(binding, entry->fields[0].type, entry->fields[1].type, err);
}

static enum status bind_map_concat(struct binding *binding, struct error *err)
{
    if (!binding->arg_count)
        return bind_map_result(binding, type_of(TYPE_STRING), type_of(TYPE_STRING), err);
    return bind_common(binding, 0, 1, &binding->result, err);
}

enum map_view { VIEW_KEYS, VIEW_VALUES, VIEW_ENTRIES };

/* The same spans over other children, so nothing is copied. */
static enum status view_map(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    enum map_view view = call->binding->function->variant;
    *out = call->args[0];
    out->type = call->binding->result;
    struct vector entries = {.type = element_type(out->type), .children = out->children};
    out->children = view == VIEW_ENTRIES ? arena_copy(call->arena, &entries, sizeof entries)
                                         : &out->children[view];
    return STATUS_OK;
}

static enum status bind_view(struct binding *binding, struct error *err)
{
    (void)err;
    enum map_view view = binding->function->variant;
    const struct field *fields = binding->arg_types[0]->fields;
    struct field entry[2] = {{"key", fields[0].type}, {"value", fields[1].type}};
    binding->result =
        type_array(binding->arena,
                   view == VIEW_ENTRIES ? type_struct(binding->arena, entry, 2) : entry[view].type);
    return STATUS_OK;
}

/* The optimizer applies retype and sort_maps to keys, at any depth. */

/* The same bytes, with a MAP as an ARRAY of its entries or a float as a BIGINT, or the reverse. */
static struct vector retyped(struct arena *arena, struct vector vector, const struct type *type)
{
    const struct type *from = vector.type;
    vector.type = type;
    if (!type_is_nested(type))
        return vector;
    bool wraps = from->id == TYPE_MAP && type->id != TYPE_MAP;
    bool unwraps = from->id != TYPE_MAP && type->id == TYPE_MAP;
    const struct type *parent = wraps ? element_type(type) : type;
    const struct vector *old = unwraps ? vector.children->children : vector.children;
    struct vector *children = RAW_ARRAY(arena, struct vector, parent->field_count);
    for (int i = 0; i < parent->field_count; i++)
        children[i] = retyped(arena, old[i], parent->fields[i].type);
    struct vector entries = {.type = parent, .values = vector.values, .children = children};
    vector.children = wraps ? arena_copy(arena, &entries, sizeof entries) : children;
    return vector;
}

static enum status retype(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    *out = retyped(call->arena, call->args[0], call->binding->result);
    return STATUS_OK;
}

static enum status bind_retype(struct binding *binding, struct error *err)
{
    (void)err;
    binding->result = binding->arg_types[1];
    return STATUS_OK;
}

static int compare_keys(const void *a, const void *b, void *keys)
{
    return vector_compare_rows(keys, *(const uint32_t *)a, keys, *(const uint32_t *)b);
}

static enum status sort_entries(struct arena *arena, struct elements *entries, size_t map_count,
                                struct error *err)
{
    uint32_t *order = arena_try_alloc(arena, entries->count, sizeof *order, err);
    if (!order)
        return STATUS_OUT_OF_MEMORY;
    for (uint32_t i = 0; i < entries->count; i++)
        order[i] = i;
    for (const struct span *map = entries->spans; map < entries->spans + map_count; map++) {
        if (map->length > BATCH_ROWS)
            TRY(work_check_current(err));
        qsort_r(order + map->offset, map->length, sizeof *order, compare_keys, entries->children);
    }
    for (int i = 0; i < 2; i++)
        entries->children[i] = vector_gather(arena, &entries->children[i], order, entries->count);
    return STATUS_OK;
}

static enum status sort_maps_in(struct arena *arena, struct vector *vector, size_t count,
                                struct error *err)
{
    const struct type *type = vector->type;
    if (type_is_ordered(type) || !count)
        return STATUS_OK;
    if (type->id == TYPE_STRUCT) {
        struct vector *fields =
            arena_copy(arena, vector->children, sizeof *fields * (size_t)type->field_count);
        vector->children = fields;
        for (int i = 0; i < type->field_count; i++)
            TRY(sort_maps_in(arena, &fields[i], count, err));
        return STATUS_OK;
    }
    struct elements elements;
    TRY(list_elements(arena, vector, count, NULL, &elements, err));
    if (type->id == TYPE_MAP)
        TRY(sort_entries(arena, &elements, count, err));
    TRY(sort_maps_in(arena, &elements.children[type->field_count - 1], elements.count, err));
    *vector = list_vector(arena, type, &elements, vector->nulls);
    return STATUS_OK;
}

static enum status sort_maps(const struct call *call, struct vector *out, struct error *err)
{
    *out = call->args[0];
    return sort_maps_in(call->arena, out, call->count, err);
}

ROW_KERNEL(contains_key)
{
    return give_boolean(row, list_find(row, arg_list(row, 0), 1) != NO_ROW);
}

static enum status bind_contains_key(struct binding *binding, struct error *err)
{
    return bind_item(binding, 1, err);
}

static enum status make_struct(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    const struct type *type = call->binding->result;
    struct vector *children = NEW_ARRAY(call->arena, struct vector, type->field_count);
    for (int i = 0; i < type->field_count; i++) {
        children[i] = call->args[2 * i + 1];
        vector_flatten(call->arena, &children[i], call->count);
    }
    *out = (struct vector){.type = type, .children = children};
    return STATUS_OK;
}

static enum status bind_named_struct(struct binding *binding, struct error *err)
{
    TRY(expect_pairs(binding, err));
    struct field *fields = NEW_ARRAY(binding->arena, struct field, binding->arg_count / 2);
    for (int arg = 0; arg < binding->arg_count; arg += 2) {
        fields[arg / 2] =
            (struct field){bind_constant_text(binding, arg), binding->arg_types[arg + 1]};
        if (!fields[arg / 2].name)
            return bind_mismatch(binding, arg, "a constant name", err);
    }
    binding->result = type_struct(binding->arena, fields, binding->arg_count / 2);
    return STATUS_OK;
}

/* Of a flat vector of structs, or of arrays that hold them at any depth. */
static struct vector field_vector(struct arena *arena, struct vector vector, size_t count,
                                  int position, const struct type *type)
{
    if (vector.type->id == TYPE_STRUCT) {
        struct vector field = vector.children[position];
        field.nulls = nulls_union(arena, field.nulls, vector.nulls, count);
        return field;
    }
    struct vector fields =
        field_vector(arena, *vector.children, vector.element_count, position, element_type(type));
    vector.type = type;
    vector.children = arena_copy(arena, &fields, sizeof fields);
    return vector;
}

static enum status get_field(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    vector_flatten(call->arena, &call->args[0], call->count);
    *out = field_vector(call->arena, call->args[0], call->count,
                        *(const int32_t *)call->binding->data, call->binding->result);
    return STATUS_OK;
}

static const struct type *field_type(struct arena *arena, const struct type *type, int position)
{
    if (type->id == TYPE_STRUCT)
        return position >= 0 && position < type->field_count ? type->fields[position].type : NULL;
    const struct type *inner =
        type->id == TYPE_ARRAY ? field_type(arena, element_type(type), position) : NULL;
    return inner ? type_array(arena, inner) : NULL;
}

static enum status bind_get_field(struct binding *binding, struct error *err)
{
    struct value position;
    if (!bind_constant(binding, 1, &position))
        return bind_mismatch(binding, 1, "a constant", err);
    BIND_DATA(binding, position.i32);
    binding->result = field_type(binding->arena, binding->arg_types[0], position.i32);
    return binding->result ? STATUS_OK : bind_mismatch(binding, 0, "a STRUCT with that field", err);
}

enum status arrays_align(const struct call *call, int array_count, struct elements *zipped,
                         struct vector *columns, struct error *err)
{
    struct row row = {call, call->args};
    *zipped = (struct elements){.spans = NEW_ARRAY(call->arena, struct span, call->count)};
    for (; row.index < call->count; row.index++) {
        struct span *span = &zipped->spans[row.index];
        for (int arg = 0; arg < array_count && !(call->nulls && call->nulls[row.index]); arg++)
            span->length = MAX(span->length, arg_span(&row, arg).length);
        span->offset = zipped->count;
        zipped->count += span->length;
    }
    uint32_t *rows = NULL;
    TRY(elements_allocate(call->arena, zipped, call->count, &rows, err));
    for (int arg = 0; arg < array_count; arg++) {
        for (size_t i = 0; i < zipped->count; i++) {
            row.index = zipped->owners[i];
            struct span span = arg_span(&row, arg);
            size_t offset = i - zipped->spans[row.index].offset;
            rows[i] = offset < span.length ? span.offset + offset : NO_ROW;
        }
        columns[arg] = gather_or_null(call->arena, call->args[arg].children, rows, zipped->count);
    }
    return STATUS_OK;
}

static enum status arrays_zip(const struct call *call, struct vector *out, struct error *err)
{
    struct elements zipped;
    struct vector *columns = NEW_ARRAY(call->arena, struct vector, call->arg_count);
    TRY(arrays_align(call, call->arg_count, &zipped, columns, err));
    zipped.children[0] =
        (struct vector){.type = element_type(call->binding->result), .children = columns};
    *out = list_vector(call->arena, call->binding->result, &zipped, NULL);
    return STATUS_OK;
}

static enum status bind_arrays_zip(struct binding *binding, struct error *err)
{
    (void)err;
    struct field *fields = NEW_ARRAY(binding->arena, struct field, binding->arg_count);
    for (int arg = 0; arg < binding->arg_count; arg++)
        fields[arg] = (struct field){arena_printf(binding->arena, "%d", arg),
                                     element_type(binding->arg_types[arg])};
    binding->result =
        type_array(binding->arena, type_struct(binding->arena, fields, binding->arg_count));
    return STATUS_OK;
}

#define VIEW(view) SCALAR(PLAIN, 1, 1), "m", view_map, bind_view, .variant = (view)

static const struct function functions[] = {
    {"map", NULL, "map(key, value, ...)", "A map of the pairs. A key may not repeat or be NULL.",
     SCALAR(LENIENT | FUNCTION_CAN_FAIL, 0, -1), NULL, make_map, bind_map,
     .variant = PAIR_ARGUMENTS},
    {"map_from_arrays", NULL, "map_from_arrays(keys, values)",
     "A map from two arrays of one length.", SCALAR(FALLIBLE, 2, 2), "a", make_map,
     bind_from_arrays, .variant = PAIR_ARRAYS},
    {"map_from_entries", NULL, "map_from_entries(entries)",
     "A map from an array of structs of a key and a value.", SCALAR(FALLIBLE, 1, 1), "a", make_map,
     bind_from_entries, .variant = PAIR_ENTRIES},
    {"map_concat", NULL, "map_concat(map, ...)", "The entries of all the maps.",
     SCALAR(FALLIBLE, 0, -1), "m", list_concat, bind_map_concat},
    {"map_keys", NULL, "map_keys(map)", "The keys, as an array.", VIEW(VIEW_KEYS)},
    {"map_values", NULL, "map_values(map)", "The values, as an array.", VIEW(VIEW_VALUES)},
    {"map_entries", NULL, "map_entries(map)",
     "The entries, as an array of structs of key and value.", VIEW(VIEW_ENTRIES)},
    {"map_contains_key", NULL, "map_contains_key(map, key)", "Whether the map has the key.",
     SCALAR(PLAIN, 2, 2), "m?>b", contains_key, bind_contains_key},
    {"named_struct", NULL, "named_struct(name, value, ...)", "A struct with those fields.",
     SCALAR(LENIENT, 0, -1), NULL, make_struct, bind_named_struct},
    {"get_field", NULL, "struct.field", NULL, SCALAR(PLAIN | FUNCTION_HIDDEN, 2, 2), "?i",
     get_field, bind_get_field},
    {"retype", NULL, "retype(value, like)", NULL, SCALAR(FUNCTION_HIDDEN, 2, 2), "?", retype,
     bind_retype},
    {"sort_maps", NULL, "sort_maps(value)", NULL, SCALAR(FUNCTION_STRICT | FUNCTION_HIDDEN, 1, 1),
     "?>0", sort_maps},
    {"arrays_zip", NULL, "arrays_zip(array, ...)",
     "An array of structs of the elements at each position.", SCALAR(PLAIN, 1, -1), "a", arrays_zip,
     bind_arrays_zip},
    {0},
};

const struct function_family map_family = {"Maps and structs", functions};
