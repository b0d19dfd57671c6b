/* engine/source/table_formats.h: telling the folders of Delta Lake, Iceberg and Hudi tables. */
#pragma once

#include "base/fields.h"
#include "engine/storage/storage.h"

/* Fails with STATUS_UNSUPPORTED if a file lies in such a table. Its data files include old versions
 * and deleted rows, so reading them all gives wrong answers. */
enum status refuse_table_formats(struct work *work, struct arena *arena, struct file_list files,
                                 struct error *err);
/* The same for a dataset's path or list of paths whose listing passes no log: a partition's folder,
 * or a glob that narrows a bucket's listing. */
enum status refuse_converted(struct work *work, const struct storage_roots *roots,
                             struct arena *arena, const json_t *paths, struct error *err);
