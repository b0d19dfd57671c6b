/* engine/spark/script.h: a logical plan as SQL, with the inputs that the SQL names.
 *
 * The functions that print return no status. The first failure is kept in the script, and what is
 * printed after it doesn't matter. */
#pragma once

#include "engine/index/kind.h"
#include "engine/spark/connect.h"
#include "engine/spark/quote.h"

#define SCRIPT_MAX_SQL_BYTES (100 * MIB)

/* Files that Spark must be told of before it gets the SQL. */
struct input {
    const struct table *table;
    const struct reading_rules *rules;
    struct int_list files; /* Positions in the table; at least one. */
    const char *name;      /* Of its view. Two inputs with one name have the same rows. */
    /* If set, the view is of a bucketed table in this folder, and not of a list of files. */
    const char *folder;
    bool shows_paths;
};

struct script {
    struct planning *planning;
    struct arena *arena;
    struct buffer sql;
    struct LIST_OF(const struct input *) inputs;
    struct LIST_OF(const struct shared_plan *) shared; /* Those that the SQL has defined. */
    enum status status;
    struct error *err;
};

/* script.c */

/* It lasts as long as the planning's arena. */
struct script *script_create(struct planning *planning, struct error *err);
/* Gives the SQL, or the first failure. */
enum status script_finish(struct script *script, const char **sql);
/* False once anything has failed, the SQL is too long, or the job must stop. */
bool script_goes_on(struct script *script);
/* Fails with REFUSAL and the formatted text. */
enum status refuse(struct error *err, const char *hint, const char *format, ...) PRINTF(3, 4);
/* Keeps a refusal of `what`, if nothing has failed before. */
void script_refuse(struct script *script, const char *what, const char *hint);
/* SQL that raises a refusal of `what`. */
const char *raising_sql(struct arena *arena, const char *what);

static inline void put(struct script *script, const char *text)
{
    buffer_append_text(&script->sql, text);
}

/* expression.c */
void put_expr(struct script *script, const struct expr *expr);
void put_exprs(struct script *script, const struct expr *const *exprs, int count);
void put_sort_key(struct script *script, struct sort_key key);

/* call.c. Of a window call, all before OVER. With `tries`, an error gives NULL where Spark has a
 * way to say so. */
void put_call(struct script *script, const struct expr *call, bool tries);
/* Whether an aggregate's result depends on the order in which its rows come. */
bool call_follows_rows(const struct expr *call);
/* Whether it parses a time, by the pattern in its second argument if it has one. */
bool call_reads_time(const struct expr *call);
#define ZONE_LETTERS "OVXZxz"
/* Whether a datetime pattern has one of the letters outside its quotes. */
bool pattern_has(const char *pattern, const char *letters);
/* How many arguments after the first are regular expressions. */
int pattern_count(const struct expr *call);
/* NULL unless the argument is there and is a constant STRING. */
const char *constant_text(struct script *script, const struct expr *call, int arg);

/* guard.c. An argument, with a check for the values that Spark would treat differently. */
void put_arg(struct script *script, const struct expr *call, int arg);
/* Whether Spark reads other spellings of the type than we do. */
bool is_read_loosely(const struct type *type);

/* relation.c. A whole query, whose columns are those of the plan, named c0, c1 and so on. */
void put_statement(struct script *script, const struct plan *plan);

/* verify.c. Fails with STATUS_FILE_CHANGED unless every input's files are still as they were. */
enum status verify_inputs(const struct script *script, struct error *err);

/* input.c */

/* Fails if Spark would not read the scan's rows as we do. It reads the files' layouts. */
enum status scan_check(struct planning *planning, const struct plan *scan, struct error *err);
/* A query for all of a scan's columns, without its filters. */
void put_scan(struct script *script, const struct plan *scan);
struct file_view input_view(struct arena *arena, const struct input *input);
/* For listing a folder of ours, which lies under no data root. */
const struct storage_roots *roots_of_folder(struct arena *arena, const char *folder);
