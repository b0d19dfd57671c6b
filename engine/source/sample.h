/* engine/source/sample.h: a random sample of a table's rows, kept in the cache for as long as the
 * table's files stay the same. Only the planning thread calls these. They never fail: what can't
 * be read is simply missing. */
#pragma once

#include "engine/source/chunk.h"
#include "engine/source/table.h"

struct sampled_column {
    /* In random order, the same rows in every column. NULL if they are unknown or too large. */
    const struct chunk *values;
    struct column_estimate estimate;
};

/* Gives the column a copy of a flat vector, which goes when the arena does, if there is room. */
void sample_keep_values(struct sampled_column *column, const struct vector *values, size_t count,
                        struct arena *arena);
/* Rows of a column that has values, as chunk_read takes them, but flat. */
const struct vector *sample_read(const struct sampled_column *column, size_t first,
                                 const uint32_t *rows, size_t count, struct arena *arena);

/* Once this many sampled rows have passed some filters, more would hardly change the estimate. */
#define ENOUGH_HITS 100

/* What some filters did to the sample's first rows. */
struct trial {
    uint64_t filters_hash;
    uint32_t tried, hits;
    int row_count;
    uint16_t rows[2 * ENOUGH_HITS]; /* Some of those that passed. */
};

/* A sample keeps its latest few trials. The first fills in the one with that hash, if it has it. */
bool sample_recall_trial(const struct table *table, struct work *work, struct trial *trial);
void sample_keep_trial(const struct table *table, struct work *work, const struct trial *trial);

/* The estimated rows of the whole table. */
double sample_table_rows(const struct table *table, struct work *work);
size_t sample_row_count(const struct table *table, struct work *work);
const struct sampled_column *sample_column(const struct table *table, struct work *work,
                                           int position);
/* A column's stored_bytes in a columnar format. It comes from footers, so no rows are drawn. */
double sample_stored_bytes(const struct table *table, struct work *work, int position);

/* For a remote table, these start on the footers that its sample needs, and on columns that are
 * likely to be asked about. Only the second waits, and only for the footers. */
void sample_expect_files(const struct table *table);
void sample_expect_columns(const struct table *table, struct work *work, struct int_list positions);

/* False if asking about the column would fetch what nothing else in the statement expects. */
bool sample_is_at_hand(const struct table *table, struct work *work, int position);

/* Takes a flat vector with a value for each sampled row. */
struct column_estimate sample_estimate_values(const struct table *table, struct work *work,
                                              const struct vector *values, struct arena *arena);
/* How often a row's value lies within the bounds of another unit than its own: near 0 if the table
 * is in their order, and near 1 if they are scattered. */
double sample_unit_overlap(const struct table *table, struct work *work, int position);
