/* engine/source/table.h: making tables, and reaching the layouts of their files. */
#pragma once

#include "engine/source/cache.h"
#include "engine/source/source.h"

/* Finishes a table whose other fields are set. What it pins is released with the arena. */
const struct table *table_create(struct arena *arena, const struct table *template);

/* The same files read with a struct column cut down to some of its fields. It gives the table
 * itself if its format would gain nothing. */
const struct table *table_narrow_column(struct arena *arena, const struct table *table, int column,
                                        const struct type *type);

/* Sets a reading's settings, and gives the hash for struct table's reading_hash. */
enum status reading_prepare(struct arena *arena, struct reading *reading, uint64_t *hash,
                            struct error *err);

/* Whether it is a TIMESTAMP or has one inside, so that a reading's time zone may bear on it. */
bool type_has_instants(const struct type *type);

/* The key under which something about one file of a table is cached; false if nothing may be. */
bool table_file_key(const struct table *table, size_t file, int aspect, struct cache_key *key);

/* The error for running a plan that uses an index that was never built. */
enum status refuse_hypothetical(const char *index, struct error *err);

/* Any thread may call it. The layout lasts as long as the table. */
enum status table_layout(const struct table *table, size_t file, const struct file_layout **layout,
                         struct error *err);
/* Opens a file for its format's readers. */
enum status table_open_file(const struct table *table, size_t file, struct work *work,
                            struct open_file *opened, struct error *err);
/* Accepts one that is zeroed or closed. */
void table_close_file(struct open_file *opened);

/* Starts a reader of those positions that lie inside the files. It lives as long as the arena. Of
 * the setup, the caller gives work, counts and sampling. */
enum status reader_start(const struct reading *reading, const int *positions, int position_count,
                         struct arena *arena, struct reader_setup setup, void **reader,
                         struct error *err);

/* Names the file in an error that came from reading it, and returns the error's code. If the file
 * is open and has changed, that becomes the error, since it explains any other. */
enum status error_in_file(const struct file_stat *stat, struct file *file, struct error *err);

/* error_in_file for one of a table's files, which also notes the table's damage. */
enum status table_blame_file(const struct table *table, size_t file, struct file *opened,
                             struct error *err);

/* Whether table_file_constant holds for every file. */
bool table_is_constant(const struct table *table, int position);
/* The value that a column has throughout a file. False if it must be read from there. */
bool table_file_constant(const struct table *table, size_t file, int position, struct value *value);
