/* engine/function/coerce.c: which casts Spark adds by itself in ANSI mode. */
#include "engine/function/cast.h"
#include "engine/function/exact.h"

static const struct type *common_number(const struct type *a, const struct type *b)
{
    if (type_is_floating(a) || type_is_floating(b))
        return type_of(TYPE_DOUBLE);
    if (type_is_integer(a) && type_is_integer(b))
        return a->id > b->id ? a : b;
    a = exact_decimal_type(a);
    b = exact_decimal_type(b);
    int whole = MAX(a->precision - a->scale, b->precision - b->scale);
    int scale = MIN(MAX(a->scale, b->scale), DECIMAL_MAX_PRECISION - whole);
    return type_decimal(whole + scale, scale);
}

static const struct type *common_with_string(const struct type *other)
{
    if (type_is_numeric(other))
        return type_of(type_is_integer(other) ? TYPE_BIGINT : TYPE_DOUBLE);
    return type_is_nested(other) || type_is_interval(other) ? NULL : other;
}

typedef const struct type *widen_fn(struct arena *, const struct type *, const struct type *);

static const struct type *common_nested(struct arena *arena, const struct type *a,
                                        const struct type *b, widen_fn *widen)
{
    if (a->field_count != b->field_count)
        return NULL;
    struct field *fields = NEW_ARRAY(arena, struct field, a->field_count);
    for (int i = 0; i < a->field_count; i++) {
        fields[i].name = a->fields[i].name;
        fields[i].type = widen(arena, a->fields[i].type, b->fields[i].type);
        if (!fields[i].type)
            return NULL;
    }
    return a->id == TYPE_ARRAY ? type_array(arena, fields[0].type)
           : a->id == TYPE_MAP ? type_map(arena, fields[0].type, fields[1].type)
                               : type_struct(arena, fields, a->field_count);
}

const struct type *type_common(struct arena *arena, const struct type *a, const struct type *b)
{
    if (b->id == TYPE_NULL || type_equal(a, b))
        return a;
    if (a->id == TYPE_NULL)
        return b;
    if (a->id == TYPE_STRING || b->id == TYPE_STRING)
        return common_with_string(a->id == TYPE_STRING ? b : a);
    if (type_is_numeric(a) && type_is_numeric(b))
        return common_number(a, b);
    if (type_is_datetime(a) && type_is_datetime(b))
        return a->id == TYPE_TIMESTAMP || b->id == TYPE_DATE ? a : b;
    if (a->id != b->id)
        return NULL;
    if (type_is_interval(a))
        return type_interval(MIN(a->first_unit, b->first_unit), MAX(a->last_unit, b->last_unit));
    return common_nested(arena, a, b, type_common);
}

const struct type *type_tightest(struct arena *arena, const struct type *a, const struct type *b)
{
    if ((a->id == TYPE_FLOAT && type_is_integer(b)) || (b->id == TYPE_FLOAT && type_is_integer(a)))
        return type_of(TYPE_FLOAT);
    if (type_is_nested(a) && a->id == b->id && !type_equal(a, b))
        return common_nested(arena, a, b, type_tightest);
    return type_common(arena, a, b);
}

bool type_fields_all(const struct type *from, const struct type *to,
                     bool (*holds)(const struct type *from, const struct type *to))
{
    if (from->id != to->id || from->field_count != to->field_count)
        return false;
    for (int i = 0; i < from->field_count; i++)
        if (!holds(from->fields[i].type, to->fields[i].type))
            return false;
    return true;
}

bool type_casts_implicitly(const struct type *from, const struct type *to)
{
    if (from->id == TYPE_NULL)
        return true;
    if (type_is_nested(from) || type_is_nested(to))
        return type_fields_all(from, to, type_casts_implicitly);
    return from->id == to->id || to->id == TYPE_STRING ||
           (from->id == TYPE_STRING && to->id != TYPE_NULL) ||
           (type_is_numeric(from) && type_is_numeric(to)) ||
           (type_is_datetime(from) && type_is_datetime(to));
}

bool type_widens(const struct type *from, const struct type *to)
{
    if (from->id == TYPE_NULL || type_equal(from, to))
        return true;
    if (type_is_nested(from))
        return type_fields_all(from, to, type_widens);
    if (type_is_interval(from))
        return from->id == to->id && to->last_unit >= from->last_unit;
    if (!type_is_numeric(from) || type_is_floating(from))
        return (from->id == TYPE_FLOAT && to->id == TYPE_DOUBLE) ||
               (from->id == TYPE_STRING && to->id == TYPE_BINARY);
    if (type_is_integer(to))
        return type_is_integer(from) && from->id <= to->id;
    from = exact_decimal_type(from);
    if (to->id == TYPE_DECIMAL)
        return to->scale >= from->scale &&
               to->precision - to->scale >= from->precision - from->scale;
    return type_is_floating(to) && from->precision <= (to->id == TYPE_DOUBLE ? 15 : 6);
}

bool type_is_ordered(const struct type *type)
{
    for (int i = 0; i < type->field_count; i++)
        if (!type_is_ordered(type->fields[i].type))
            return false;
    return type->id != TYPE_MAP;
}
