/* engine/sql/sql.h: Spark SQL text to syntax trees, which live in the arena. A failure is
 * STATUS_SYNTAX_ERROR, STATUS_UNSUPPORTED or a passed limit, with the line and column. */
#pragma once

#include "base/json.h"
#include "engine/vector/type.h"

struct ast_query; /* engine/sql/ast.h */

enum statement_kind {
    STATEMENT_QUERY,
    STATEMENT_EXPLAIN,        /* query, analyze */
    STATEMENT_DESCRIBE,       /* name, or query */
    STATEMENT_SHOW_TABLES,    /* pattern */
    STATEMENT_SHOW_FUNCTIONS, /* pattern */
    STATEMENT_SHOW_INDEXES,   /* table, optional */
    STATEMENT_CREATE_VIEW,    /* name, columns, query, query_text, or_replace, if_clause */
    STATEMENT_DROP_VIEW,      /* name, if_clause */
    STATEMENT_CREATE_TABLE,   /* name, partition_by, query, or_replace, if_clause */
    STATEMENT_INSERT,         /* name, columns, query, overwrite */
    STATEMENT_DROP_TABLE,     /* name, if_clause */
    /* CREATE INDEX name ON table [USING mode] (columns) [INCLUDE (included)], if_clause. A key that
     * isn't a bare name is given as its SQL text. */
    STATEMENT_CREATE_INDEX,
    STATEMENT_REFRESH_INDEX, /* name, mode, optional */
    STATEMENT_DROP_INDEX,    /* name, if_clause */
};

/* Fields that the statement doesn't have are zero. */
struct statement {
    enum statement_kind kind;
    const struct ast_query *query;
    const char *query_text;
    const char *name, *table, *pattern, *mode;
    struct name_list columns, included, partition_by;
    struct name_list tables; /* The names read without AS OF, with repeats and those from WITH. */
    bool if_clause;          /* IF EXISTS, or IF NOT EXISTS. */
    bool or_replace, overwrite, analyze;
};

/* One statement, with or without a final semicolon. */
enum status sql_parse(struct arena *arena, const char *text, size_t length,
                      struct statement *statement, struct error *err);

/* A type's name alone, such as DECIMAL(15,2), or a list of fields, "a INT, b STRING", as a STRUCT.
 */
enum status sql_parse_type(struct arena *arena, const char *text, const struct type **type,
                           struct error *err);

/* The query before analysis, as a new tree of {"op", ..., "children"}. */
json_t *sql_query_to_json(const struct ast_query *query);
