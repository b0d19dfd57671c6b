/* engine/optimize/domain.c: the types of a domain's columns. */
#include "engine/optimize/domain.h"

#include "engine/function/cast.h"

/* Floats become their bits, and maps arrays of their entries. */
static const struct type *local_type(struct arena *arena, const struct type *type)
{
    if (!type_is_nested(type))
        return type_is_floating(type) ? type_of(TYPE_BIGINT) : type;
    struct field *fields = RAW_ARRAY(arena, struct field, type->field_count);
    for (int i = 0; i < type->field_count; i++)
        fields[i] = (struct field){type->fields[i].name, local_type(arena, type->fields[i].type)};
    if (type->id == TYPE_ARRAY)
        return type_array(arena, fields->type);
    const struct type *record = type_struct(arena, fields, type->field_count);
    return type->id == TYPE_MAP ? type_array(arena, record) : record;
}

/* Spark has no retype, so there a float is an array of itself and its sign. */
static const struct type *spark_type(struct optimizer *optimizer, const struct type *type)
{
    if (type_is_floating(type))
        return type_array(optimizer->arena, type_of(TYPE_DOUBLE));
    if (type_has(type, type_is_floating) || !type_is_ordered(type))
        optimizer_check(optimizer,
                        error_set(optimizer->err, STATUS_UNSUPPORTED,
                                  "Select the parts that it needs as columns of the outer query.",
                                  "Spark cannot be given a subquery that reads a MAP, or a nested "
                                  "FLOAT or DOUBLE, of the query around it"));
    return type;
}

/* A number plus its inverse has the number's sign, and is never zero. */
static const struct expr *with_sign(struct optimizer *optimizer, const struct expr *number)
{
    number = make_cast(optimizer, number, type_of(TYPE_DOUBLE));
    const struct expr *inverse =
        make_call(optimizer, "pow", number, expr_integer(optimizer->arena, TYPE_INT, -1));
    const struct expr *sum = make_call(optimizer, "+", number, inverse);
    return make_call(optimizer, "array", number, make_call(optimizer, "signum", sum, NULL));
}

static const struct expr *from_sign(struct optimizer *optimizer, const struct expr *pair)
{
    const struct expr *parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] = make_call(optimizer, "get", pair, expr_integer(optimizer->arena, TYPE_INT, i));
    return make_call(optimizer, "*", make_call(optimizer, "abs", parts[0], NULL), parts[1]);
}

const struct type *domain_type(struct optimizer *optimizer, const struct type *type)
{
    return optimizer->settings->is_for_spark ? spark_type(optimizer, type)
                                             : local_type(optimizer->arena, type);
}

const struct expr *domain_convert(struct optimizer *optimizer, const struct column *column,
                                  const struct type *type)
{
    const struct expr *expr = expr_column(optimizer->arena, column);
    if (type_equal(column->type, type))
        return expr;
    if (!optimizer->settings->is_for_spark)
        return make_call(optimizer, "retype", expr, expr_null(optimizer->arena, type));
    return type_is_floating(type) ? make_cast(optimizer, from_sign(optimizer, expr), type)
                                  : with_sign(optimizer, expr);
}
