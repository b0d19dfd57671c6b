/* engine/function/cast.h: conversions between types, by Spark's rules in ANSI mode. */
#pragma once

#include "engine/function/function.h"

/* The rows of the functions "cast" and "try_cast", which only cast_bind binds. */
extern const struct function cast_function, try_cast_function;

/* Fails with STATUS_TYPE_MISMATCH if Spark has no such cast. The binding has FUNCTION_CAN_FAIL
 * only if some value can fail, and FUNCTION_SESSION only if the time zone matters. */
enum status cast_bind(struct arena *arena, const struct session *session, const struct type *from,
                      const struct type *to, bool is_try, const struct binding **binding,
                      struct error *err);

/* Casts a vector of any form and length. */
enum status cast_vector(struct arena *arena, const struct session *session,
                        const struct vector *vector, size_t count, const struct type *to,
                        struct vector *out, struct error *err);
/* The same, with NULL for the values that fail. */
enum status cast_vector_or_null(struct arena *arena, const struct session *session,
                                const struct vector *vector, size_t count, const struct type *to,
                                struct vector *out, struct error *err);
enum status cast_value(struct arena *arena, const struct session *session,
                       const struct value *value, const struct type *to, struct value *out,
                       struct error *err);

/* The type that both widen to in a UNION, CASE, IN or array, or NULL if there is none. */
const struct type *type_common(struct arena *arena, const struct type *a, const struct type *b);
/* The same, except that an integer and a FLOAT give FLOAT, as they do in Spark's VALUES and in its
 * functions that look for or add an element. */
const struct type *type_tightest(struct arena *arena, const struct type *a, const struct type *b);
/* Whether an argument of type `from` is accepted, with a cast, where `to` is expected. */
bool type_casts_implicitly(const struct type *from, const struct type *to);
/* Whether the cast never fails, and keeps distinct values distinct and in the same order. */
bool type_widens(const struct type *from, const struct type *to);
/* Whether two nested types have the same shape, and the test holds for each pair of fields. */
bool type_fields_all(const struct type *from, const struct type *to,
                     bool (*holds)(const struct type *from, const struct type *to));
/* Whether values can be compared, which those that hold a MAP cannot. */
bool type_is_ordered(const struct type *type);

static inline bool type_is_datetime(const struct type *type)
{
    return type->id >= TYPE_DATE && type->id <= TYPE_TIMESTAMP_NTZ;
}

static inline bool type_is_interval(const struct type *type)
{
    return type->id == TYPE_MONTH_INTERVAL || type->id == TYPE_TIME_INTERVAL;
}
