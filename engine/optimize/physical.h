/* engine/optimize/physical.h: the cheapest operators for a logical plan.
 *
 * Each logical node can be planned in two ways: as a stream that all threads work on together, or
 * inside a partitioned region, where it can use how its rows are partitioned and sorted. */
#pragma once

#include "engine/optimize/cost.h"
#include "engine/source/scan_cost.h"

/* A list of keys. Each is given by the columns that equal it in every row. */
struct key_columns LIST_OF(struct column_list);

struct physical {
    const struct plan *plan;
    struct cost cost;
    const struct plan *driver; /* The scan that its rows stream from, or NULL. */
    /* In a region, and empty when not known: the keys that decide a row's partition, and those
     * that each partition is sorted by, ascending with NULLs first. */
    struct key_columns partitioning, order;
    const char *description; /* Of a join: how it is done. */
};
struct physical_list LIST_OF(const struct physical *);

const struct physical *physical_stream(struct optimizer *optimizer, const struct plan *logical);
/* In a region of that many partitions, or of its tables' own number if that is 0. Returns NULL if
 * its tables aren't bucketed to suit. */
const struct physical *physical_region(struct optimizer *optimizer, const struct plan *logical,
                                       uint32_t partition_count);

/* The logical plan's rows, moved to the partitions of those keys. */
const struct physical *physical_exchange(struct optimizer *optimizer, const struct plan *logical,
                                         struct expr_list keys, uint32_t partition_count);

/* Every way to do a join that its hints and the settings allow. Unless it lists_losers, it may
 * leave out those that cannot be the cheapest. */
struct physical_list physical_joins(struct optimizer *optimizer, const struct plan *logical,
                                    bool lists_losers);
struct physical_list physical_joins_in_region(struct optimizer *optimizer,
                                              const struct plan *logical, uint32_t partition_count);

/* The node over scans that read only the ends of their files, where that gives the same answer.
 * It is a TOP_N or an AGGREGATE. */
const struct plan *plan_over_sorted_ends(struct optimizer *optimizer, const struct plan *logical);

bool physical_is_cached(const struct optimizer *optimizer, const struct table *table);
const struct scan_profile *physical_scan_profile(struct optimizer *optimizer,
                                                 const struct plan *scan);
double physical_scan_cost(struct optimizer *optimizer, const struct plan *scan,
                          struct expected_hints hints);
/* Of a physical node that is neither a scan nor a join, without its inputs. */
double physical_own_cost(struct optimizer *optimizer, const struct plan *plan);
/* Allows for a region that has fewer partitions than there are threads. */
double cost_in_partitions(struct optimizer *optimizer, double cost, uint32_t partition_count);
/* The total cost, with that allowance. */
double physical_cost(struct optimizer *optimizer, const struct physical *physical);
bool key_has(struct column_list key, const struct expr *expr);
/* A node over one input that leaves its rows where they are, and in their order. */
struct physical *physical_over(struct optimizer *optimizer, const struct physical *input,
                               struct plan node, double rows, double cost);
