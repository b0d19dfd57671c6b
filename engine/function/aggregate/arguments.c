/* engine/function/aggregate/arguments.c: checks on the arguments of aggregate and window calls. */
#include "engine/function/aggregate/loops.h"
#include "engine/function/cast.h"

enum status aggregate_constant(struct binding *binding, int arg, const struct type *type,
                               struct value *value, struct error *err)
{
    if (!binding->constants || !binding->constants[arg])
        return error_set(err, STATUS_TYPE_MISMATCH, NULL, "argument %d of %s must be a constant",
                         arg + 1, binding->function->name);
    TRY(bind_expect(binding, arg, type, err));
    return cast_value(binding->arena, binding->session, binding->constants[arg], type, value, err);
}

enum status aggregate_switch(struct binding *binding, int arg, bool *is_on, struct error *err)
{
    struct value value;
    if (binding->arg_types[arg]->id != TYPE_BOOLEAN)
        return bind_mismatch(binding, arg, "TRUE or FALSE", err);
    TRY(aggregate_constant(binding, arg, type_of(TYPE_BOOLEAN), &value, err));
    *is_on = !value.is_null && value.boolean;
    return STATUS_OK;
}

enum status aggregate_positive_int(struct binding *binding, int arg, int32_t *number,
                                   struct error *err)
{
    struct value value;
    TRY(aggregate_constant(binding, arg, type_of(TYPE_INT), &value, err));
    if (value.is_null || value.i32 <= 0)
        return error_set(err, STATUS_TYPE_MISMATCH, NULL, "argument %d of %s must be above 0",
                         arg + 1, binding->function->name);
    *number = value.i32;
    return STATUS_OK;
}

enum status aggregate_expect_ordered(const struct binding *binding, int arg, struct error *err)
{
    if (!type_is_ordered(binding->arg_types[arg]))
        return bind_mismatch(binding, arg, "of a type that can be compared", err);
    return STATUS_OK;
}

enum status aggregate_check_within_group(const struct function *function, int arg_count,
                                         int key_count, struct error *err)
{
    const char *name = function->name;
    bool fits;
    if (strcmp(name, "listagg") == 0)
        fits = arg_count == 1 || arg_count == 2;
    else if (strcmp(name, "mode") == 0)
        fits = key_count ? key_count == 1 && arg_count == 0 : arg_count <= 2;
    else if (strcmp(name, "percentile_cont") == 0 || strcmp(name, "percentile_disc") == 0)
        fits = key_count == 1 && arg_count == 1;
    else if (key_count)
        return error_set(err, STATUS_INVALID_QUERY, NULL, "%s does not take WITHIN GROUP", name);
    else
        fits = true;
    if (fits)
        return STATUS_OK;
    error_set(err, STATUS_INVALID_QUERY, NULL, "wrong arguments or WITHIN GROUP keys for %s", name);
    return error_hint(err, "Call it as %s.", function->usage);
}
