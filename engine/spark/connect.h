/* engine/spark/connect.h: the requests that we make of a Spark Connect server. */
#pragma once

#include <uuid/uuid.h>

#include "engine/spark/spark.h"

/* A session on the server, which its first request creates. One thread uses it at a time. */
struct connection {
    const struct spark_address *address;
    struct work *work;
    char id[UUID_STR_LEN];
    /* The server's own name for it, if known. With that, a request fails if the session has been
     * lost, where it would otherwise start a new one that lacks our settings. */
    char server_id[UUID_STR_LEN];
    int64_t asked_ns;   /* When the latest request was sent. */
    bool exists;        /* The server may have heard of it. */
    int64_t bytes_read; /* By its write, as far as Spark has said. */
};

struct setting {
    const char *name, *value;
};
struct settings LIST_OF(struct setting);

/* A temporary view of exactly some files. */
struct file_view {
    const char *name, *format;
    const char *schema; /* As in "a INT, b DATE". */
    struct settings options;
    struct name_list paths;
    const char *extra_column; /* Or NULL: an item of a select list, which may read _metadata. */
};

/* A query whose rows are to be Parquet files in a folder that doesn't exist yet. */
struct file_write {
    const char *sql, *folder, *codec;
    /* Only a table can have buckets. If there are keys, this one is created. */
    const char *table;
    struct name_list keys;
    uint32_t bucket_count;
};

/* For letting go of what a job held, since its own work may be cancelled or out of time. */
struct work ending_work(void);

/* With a new id. */
struct connection connection_start(const struct spark_address *address, struct work *work);

enum status connect_configure(struct connection *connection, struct settings settings,
                              struct error *err);
/* Starts the copy's session with the original's settings and views. Spark 4.0 can't. */
enum status connect_clone(struct connection *original, const struct connection *copy,
                          struct error *err);
/* These two leave a view of that name as it is. That of a table keeps its buckets and files, also
 * once the table is dropped. */
enum status connect_view_table(struct connection *connection, const char *table, const char *name,
                               struct error *err);
enum status connect_create_view(struct connection *connection, const struct file_view *view,
                                struct error *err);
/* How many files Spark found when the view was declared. */
enum status connect_count_files(struct connection *connection, const char *view, int *count,
                                struct error *err);
/* Runs a statement that gives no rows. */
enum status connect_execute(struct connection *connection, const char *sql, struct error *err);
/* Runs a query, and says whether it gave any row. */
enum status connect_test(struct connection *connection, const char *sql, bool *has_row,
                         struct error *err);
/* Runs a query once, and makes a view of the rows that the executors keep until the session ends.
 */
enum status connect_keep_rows(struct connection *connection, const char *sql, const char *view,
                              struct error *err);
/* Its progress becomes the work's. The count is that of the rows that Spark's tasks wrote, or -1:
 * Spark waits only a tenth of a second for its own count before it replies. */
enum status connect_write(struct connection *connection, const struct file_write *write,
                          int64_t *row_count, struct error *err);
/* Gives a query's physical plan as text. */
enum status connect_explain(struct connection *connection, const char *sql, struct arena *arena,
                            const char **plan, struct error *err);
/* Stops the session's work and ends it. One that the server doesn't know is no failure. */
enum status connect_release(struct connection *connection, struct error *err);
