/* engine/source/parquet/leaf.h: a cursor over the rows of one column chunk. It gives a plain
 * column as vectors, and a leaf of a nested column as levels and values. */
#pragma once

#include "engine/source/parquet/convert.h"
#include "engine/source/parquet/pages.h"

/* The entries of some rows of a nested column's leaf. */
struct leaf_entries {
    struct buffer repetitions, definitions; /* A byte for each entry. */
    struct buffer values; /* Of the type's layout, for each entry that is fully defined. */
};

struct leaf {
    const struct parquet_node *node;
    struct conversion conversion;
    struct page_stream pages;
    int64_t row;     /* The next one, counted in the row group. */
    int64_t end_row; /* Unless it is 0, a page need only be expanded about this far. */

    /* The current page. */
    uint32_t entries_left;
    bool is_coded;
    struct hybrid repetitions, definitions, codes;
    struct value_decoder decoder;
    struct buffer reordered_levels[2];
    /* Repetition levels that were decoded to find where a row ends, but not yet used. */
    struct buffer ahead;
    size_t ahead_used;

    struct arena *dictionary_arena;
    struct dictionary dictionary; /* Its id is 0 until it is loaded. */
    uint32_t stored_entry_count;  /* The NULL entry, once there is one, comes after these. */

    struct leaf_entries entries;
};

/* What the leaf comes to hold is released with the arena. */
struct leaf *leaf_create(struct group_input *input, struct arena *arena);
/* Moves to the start of the node's chunk in the input's row group. Set `conversion` too. */
void leaf_open(struct leaf *leaf, const struct parquet_node *node);

/* For a column that isn't nested. The choice counts from the row group's row first_row. A failure
 * with pages.is_cut set may only mean that too little was expanded. */
enum status leaf_read(struct leaf *leaf, int64_t first_row, const struct row_choice *choice,
                      struct arena *scratch, struct vector *out, struct error *err);
/* The start of that read, which may be done ahead: it expands the first page that is needed. */
enum status leaf_start(struct leaf *leaf, int64_t first_row, const struct row_choice *choice,
                       struct arena *scratch, struct error *err);

/* For a nested one: leaf_clear_entries, then leaf_append_entries for each range of rows. */
void leaf_clear_entries(struct leaf *leaf);
enum status leaf_append_entries(struct leaf *leaf, int64_t row, uint32_t row_count,
                                struct arena *scratch, struct error *err);
