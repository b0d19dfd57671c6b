/* engine/optimize/domain.h: how the outer values of a subquery are grouped and joined. They must be
 * comparable, and differ wherever a query could tell them apart, as it can 0.0 and -0.0. */
#pragma once

#include "engine/optimize/rule.h"

/* The type in which a domain holds such values. For Spark, some fail the optimizer. */
const struct type *domain_type(struct optimizer *optimizer, const struct type *type);
/* An outer column in its domain's type, or a domain's column in the outer type. */
const struct expr *domain_convert(struct optimizer *optimizer, const struct column *column,
                                  const struct type *type);
