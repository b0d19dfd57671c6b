/* engine/index/covering.c: a copy of some columns, in buckets by the hash of its keys and sorted by
 * them. Its files hold the keys, then the included columns, then the lineage column. */
#include "engine/index/copy.h"

const struct index_kind covering_index = {
    .name = "covering",
    .description = "A sorted copy of some columns, for filters, joins and grouping on its keys.",
    .takes_included_columns = true,
    .has_buckets = true,
    .check = stored_columns_check,
    .describe = copy_describe_buckets,
    .write = copy_write_buckets,
    .offer = copy_offer,
    .estimate_bytes = copy_estimate_bytes,
};
