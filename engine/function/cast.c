/* engine/function/cast.c: which casts exist, and how they treat nesting, NULLs and failures. */
#include "engine/function/cast.h"

#include "engine/function/convert.h"
#include "engine/function/exact.h"
#include "engine/function/list.h"
#include "engine/function/parse.h"

const struct function cast_function = {"cast",        NULL,          "CAST(value AS type)",
                                       .min_args = 1, .max_args = 1, .flags = FUNCTION_HIDDEN};
const struct function try_cast_function = {"try_cast",    NULL,          "TRY_CAST(value AS type)",
                                           .min_args = 1, .max_args = 1, .flags = FUNCTION_HIDDEN};

static bool is_exact_number(const struct type *type)
{
    return type_is_integer(type) || type->id == TYPE_DECIMAL;
}

static bool cast_exists(const struct type *from, const struct type *to)
{
    if (to->id == TYPE_STRING || type_casts_implicitly(from, to))
        return true;
    if (type_is_nested(from))
        return type_fields_all(from, to, cast_exists);
    const struct type *number = type_is_numeric(from) ? from : to;
    const struct type *other = number == from ? to : from;
    return type_is_numeric(number) && (other->id == TYPE_BOOLEAN || other->id == TYPE_TIMESTAMP ||
                                       (type_is_interval(other) && is_exact_number(number)));
}

static bool cast_never_fails(const struct type *from, const struct type *to)
{
    if (to->id == TYPE_STRING || type_widens(from, to))
        return true;
    if (type_is_nested(from))
        return type_fields_all(from, to, cast_never_fails);
    if (from->id == TYPE_STRING)
        return false;
    if (to->id == TYPE_BOOLEAN || to->layout == LAYOUT_F64)
        return true;
    if (is_exact_number(from) && is_exact_number(to)) {
        /* A whole digit to spare takes the carry of rounding. */
        from = exact_decimal_type(from);
        int digits = from->precision - from->scale + (to->id == TYPE_DECIMAL ? to->scale : 0);
        return digits < DECIMAL_MAX_PRECISION && powers_of_ten[digits] <= exact_max(to);
    }
    return (from->id == TYPE_BOOLEAN && type_is_integer(to)) ||
           (type_is_interval(from) && type_is_interval(to)) ||
           (type_is_datetime(from) && from->id != TYPE_DATE &&
            (type_is_datetime(to) || to->id == TYPE_BIGINT));
}

static bool cast_ignores_zone(const struct type *from, const struct type *to)
{
    if (type_is_nested(from) && type_is_nested(to))
        return type_fields_all(from, to, cast_ignores_zone);
    for (int i = 0; i < from->field_count; i++)
        if (!cast_ignores_zone(from->fields[i].type, to))
            return false;
    return (from->id == TYPE_TIMESTAMP) == (to->id == TYPE_TIMESTAMP) || from->id == TYPE_NULL ||
           type_is_numeric(from) || type_is_numeric(to);
}

struct cast {
    struct arena *arena;
    const struct time_zone *zone;
    bool is_try;
    struct error *err;
};

static const char *hint_for(const struct value *value, const struct type *to)
{
    double number;
    if (value->type->id != TYPE_STRING)
        return "Use a wider type, or TRY_CAST to get NULL for such values.";
    if (type_is_integer(to) &&
        parse_double(string_data(&value->string), value->string.length, &number))
        return "CAST it to DOUBLE or DECIMAL first. Text beside an integer, as in x > 7, is read "
               "as an integer too.";
    return "Correct the value, or use TRY_CAST to get NULL for such values. If it means NULL in a "
           "CSV file, set the dataset's option null_value.";
}

static enum status report_failure(const struct cast *cast, const struct conversion *conversion)
{
    const uint8_t *first = memchr(conversion->failed, 1, conversion->count);
    struct value value = vector_value(conversion->in, first - conversion->failed);
    bool is_text = value.type->id == TYPE_STRING;
    enum status status = is_text ? STATUS_INVALID_CAST : STATUS_OVERFLOW;
    if (!cast->err)
        return status;
    const char *shown = value_for_message(cast->arena, &value, cast->zone);
    error_set(cast->err, status, hint_for(&value, conversion->to), "cannot cast the %s %s to %s%s",
              type_name(cast->arena, value.type), shown, type_name(cast->arena, conversion->to),
              is_text ? "" : ": it is out of range");
    error_copy_text(cast->err->value, sizeof cast->err->value, shown + is_text,
                    strlen(shown) - 2 * is_text);
    return status;
}

static enum status cast_rows(const struct cast *cast, struct vector in, size_t count,
                             const uint8_t *skip, const struct type *to, struct vector *out);

static enum status cast_list(const struct cast *cast, const struct vector *in, size_t count,
                             const uint8_t *skip, const struct type *to, struct vector *out)
{
    struct elements elements;
    TRY(list_elements(cast->arena, in, count, skip, &elements, cast->err));
    for (int i = 0; i < to->field_count; i++) {
        /* A map's key may not become NULL. */
        struct cast inner = *cast;
        inner.is_try &= to->id != TYPE_MAP || i > 0;
        TRY(cast_rows(&inner, elements.children[i], elements.count, NULL, to->fields[i].type,
                      &elements.children[i]));
    }
    *out = list_vector(cast->arena, to, &elements, skip);
    return STATUS_OK;
}

static enum status cast_struct(const struct cast *cast, const struct vector *in, size_t count,
                               const uint8_t *skip, const struct type *to, struct vector *out)
{
    struct vector *children = NEW_ARRAY(cast->arena, struct vector, to->field_count);
    for (int i = 0; i < to->field_count; i++) {
        TRY(cast_rows(cast, in->children[i], count, skip, to->fields[i].type, &children[i]));
        vector_flatten(cast->arena, &children[i], count);
    }
    *out = (struct vector){.type = to, .nulls = skip, .children = children};
    return STATUS_OK;
}

/* The rows in skip raise nothing, and may become NULL. */
static enum status cast_rows(const struct cast *cast, struct vector in, size_t count,
                             const uint8_t *skip, const struct type *to, struct vector *out)
{
    struct arena *arena = cast->arena;
    if (in.type->id == TYPE_NULL || !count) {
        *out = vector_null(arena, to);
        return STATUS_OK;
    }
    vector_decode(arena, &in, count);
    if (in.form == VECTOR_CONSTANT) {
        in.form = VECTOR_FLAT;
        TRY(cast_rows(cast, in, 1, NULL, to, out));
        vector_flatten(arena, out, 1);
        out->form = VECTOR_CONSTANT;
        return STATUS_OK;
    }
    skip = nulls_union(arena, skip, in.nulls, count);
    if (type_is_nested(to))
        return (to->id == TYPE_STRUCT ? cast_struct : cast_list)(cast, &in, count, skip, to, out);
    struct conversion conversion = {arena, cast->zone, &in, to, count, skip};
    TRY(convert(&conversion, cast->err));
    if (conversion.failed && !cast->is_try)
        return report_failure(cast, &conversion);
    *out = conversion.out;
    out->nulls = nulls_union(arena, nulls_union(arena, skip, conversion.failed, count),
                             conversion.nulled, count);
    return STATUS_OK;
}

static enum status cast_kernel(const struct call *call, struct vector *out, struct error *err)
{
    const struct binding *binding = call->binding;
    struct cast cast = {call->arena, binding->session ? binding->session->time_zone : NULL,
                        binding->function == &try_cast_function, err};
    return cast_rows(&cast, call->args[0], call->count, NULL, binding->result, out);
}

static enum status check_exists(struct arena *arena, const struct type *from, const struct type *to,
                                struct error *err)
{
    if (cast_exists(from, to))
        return STATUS_OK;
    const char *hint = from->id == TYPE_DATE && type_is_numeric(to)
                           ? "unix_date gives a date's number of days since 1970."
                       : to->id == TYPE_DATE && type_is_numeric(from)
                           ? "date_from_unix_date takes a number of days since 1970."
                           : NULL;
    return error_set(err, STATUS_TYPE_MISMATCH, hint, "cannot cast %s to %s",
                     type_name(arena, from), type_name(arena, to));
}

enum status cast_bind(struct arena *arena, const struct session *session, const struct type *from,
                      const struct type *to, bool is_try, const struct binding **binding,
                      struct error *err)
{
    TRY(check_exists(arena, from, to, err));
    struct binding *bound = NEW(arena, struct binding);
    *bound =
        (struct binding){.function = is_try ? &try_cast_function : &cast_function,
                         .session = session,
                         .arena = arena,
                         .arg_count = 1,
                         .arg_types = arena_copy(arena, &from, sizeof from),
                         .constants = NEW(arena, const struct value *),
                         .result = to,
                         .flags = FUNCTION_STRICT | FUNCTION_ANY_FORM |
                                  (is_try || cast_never_fails(from, to) ? 0 : FUNCTION_CAN_FAIL) |
                                  (cast_ignores_zone(from, to) ? 0 : FUNCTION_SESSION),
                         .scalar = cast_kernel};
    *binding = bound;
    return STATUS_OK;
}

enum status cast_vector(struct arena *arena, const struct session *session,
                        const struct vector *vector, size_t count, const struct type *to,
                        struct vector *out, struct error *err)
{
    TRY(check_exists(arena, vector->type, to, err));
    struct cast cast = {arena, session ? session->time_zone : NULL, false, err};
    return cast_rows(&cast, *vector, count, NULL, to, out);
}

enum status cast_vector_or_null(struct arena *arena, const struct session *session,
                                const struct vector *vector, size_t count, const struct type *to,
                                struct vector *out, struct error *err)
{
    struct cast cast = {arena, session ? session->time_zone : NULL, true, err};
    TRY(check_exists(arena, vector->type, to, err));
    return cast_rows(&cast, *vector, count, NULL, to, out);
}

enum status cast_value(struct arena *arena, const struct session *session,
                       const struct value *value, const struct type *to, struct value *out,
                       struct error *err)
{
    if (value->type == to) {
        *out = *value;
        return STATUS_OK;
    }
    struct vector in = vector_constant(arena, value), *result = NEW(arena, struct vector);
    TRY(cast_vector(arena, session, &in, 1, to, result, err));
    *out = vector_value(result, 0);
    return STATUS_OK;
}
