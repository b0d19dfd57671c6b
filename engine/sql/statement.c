/* engine/sql/statement.c: whole statements. */
#include "engine/sql/parser.h"
#include "engine/sql/sql.h"

static const char *parse_object_name(struct parser *parser)
{
    return ast_dotted_name(parser->arena, parse_dotted_names(parser));
}

static void parse_statement_query(struct parser *parser, struct statement *statement)
{
    const struct token *first = parser->token;
    statement->query = parse_query(parser);
    statement->query_text = parser_text_since(parser, first);
}

static void parse_column_names(struct parser *parser, struct statement *statement)
{
    if (parser_at(parser, "(") && !token_starts_query(parser->token + 1))
        statement->columns = parse_names_in_parentheses(parser);
}

static void parse_new_name(struct parser *parser, struct statement *statement)
{
    statement->if_clause = parser_accept(parser, "IF NOT EXISTS");
    statement->name = parse_object_name(parser);
}

static void parse_drop(struct parser *parser, struct statement *statement)
{
    statement->if_clause = parser_accept(parser, "IF EXISTS");
    statement->name = parse_object_name(parser);
    if (statement->kind == STATEMENT_DROP_INDEX && parser_accept(parser, "ON")) {
        parser_accept(parser, "TABLE");
        statement->table = parse_object_name(parser);
    }
}

static void parse_explain(struct parser *parser, struct statement *statement)
{
    static const char *const modes[] = {"EXTENDED", "FORMATTED", "COST", "LOGICAL", NULL};
    statement->analyze = parser_accept(parser, "ANALYZE");
    parser->token += token_matches_any(parser->token, modes);
    parse_statement_query(parser, statement);
}

static void parse_describe(struct parser *parser, struct statement *statement)
{
    if (parser_at(parser, "FUNCTION") && token_is_name(parser->token + 1)) {
        parser->token++;
        parser_accept(parser, "EXTENDED");
        statement->kind = STATEMENT_SHOW_FUNCTIONS;
        statement->pattern = parse_name(parser);
        return;
    }
    if (parser_at(parser, "QUERY") && token_starts_query(parser->token + 1))
        parser->token++;
    if (!parser_accept(parser, "TABLE") && token_starts_query(parser->token)) {
        parse_statement_query(parser, statement);
        return;
    }
    if ((parser_at(parser, "EXTENDED") || parser_at(parser, "FORMATTED")) &&
        token_is_name(parser->token + 1))
        parser->token++;
    statement->name = parse_object_name(parser);
}

static void parse_pattern(struct parser *parser, struct statement *statement)
{
    if (parser_accept(parser, "LIKE") || parser->token->kind == TOKEN_STRING)
        statement->pattern = parse_string(parser, NULL);
    else if (token_is_name(parser->token))
        statement->pattern = parse_name(parser);
}

static void parse_show_indexes(struct parser *parser, struct statement *statement)
{
    if (parser_accept(parser, "ON") || parser_accept(parser, "FROM") || parser_accept(parser, "IN"))
        statement->table = parse_object_name(parser);
}

static void parse_create_view(struct parser *parser, struct statement *statement)
{
    parse_new_name(parser, statement);
    parse_column_names(parser, statement);
    parser_expect(parser, "AS");
    struct position position = parser->token->position;
    parse_statement_query(parser, statement);
    if (parser->has_parameters)
        PARSER_FAIL(parser, position, STATUS_UNSUPPORTED, "Write the values into the view.",
                    "a view cannot have parameters");
}

static void parse_create_table(struct parser *parser, struct statement *statement)
{
    parse_new_name(parser, statement);
    if (parser_at(parser, "(") && !token_starts_query(parser->token + 1))
        parser_unsupported(parser, "CREATE TABLE with a list of columns",
                           "Use CREATE TABLE name AS SELECT ..., or register files as a dataset.");
    if (!parser_accept(parser, "USING PARQUET") && parser_at(parser, "USING"))
        parser_unsupported(parser, "a table format other than PARQUET", NULL);
    if (parser_accept(parser, "PARTITIONED BY"))
        statement->partition_by = parse_names_in_parentheses(parser);
    parser_accept(parser, "AS");
    parse_statement_query(parser, statement);
}

static void parse_insert(struct parser *parser, struct statement *statement)
{
    statement->overwrite = parser_accept(parser, "OVERWRITE");
    if (!statement->overwrite)
        parser_expect(parser, "INTO");
    parser_accept(parser, "TABLE");
    statement->name = parse_object_name(parser);
    if (parser_at(parser, "PARTITION (") || parser_at(parser, "BY NAME"))
        parser_unsupported(parser, "PARTITION or BY NAME in INSERT",
                           "List the columns after the table's name, and select them all.");
    parse_column_names(parser, statement);
    parse_statement_query(parser, statement);
}

static void parse_create_index(struct parser *parser, struct statement *statement)
{
    parse_new_name(parser, statement);
    parser_expect(parser, "ON");
    parser_accept(parser, "TABLE");
    statement->table = parse_object_name(parser);
    if (parser_accept(parser, "USING"))
        statement->mode = parse_name(parser);
    parser_expect(parser, "(");
    do {
        const struct token *first = parser->token;
        const struct ast_expr *key = parse_expression(parser);
        bool is_bare = key->kind == AST_NAME && key->names.count == 1;
        LIST_PUSH(parser->arena, &statement->columns,
                  is_bare ? key->names.items[0] : parser_text_since(parser, first));
    } while (parser_accept(parser, ","));
    parser_expect(parser, ")");
    if (parser_accept(parser, "INCLUDE"))
        statement->included = parse_names_in_parentheses(parser);
}

static void parse_refresh_index(struct parser *parser, struct statement *statement)
{
    statement->name = parse_object_name(parser);
    if (token_is_name(parser->token))
        statement->mode = parse_name(parser);
}

static const struct {
    const char *phrase;
    enum statement_kind kind;
    void (*parse)(struct parser *parser, struct statement *statement);
} statements[] = {
    {"EXPLAIN", STATEMENT_EXPLAIN, parse_explain},
    {"DESCRIBE", STATEMENT_DESCRIBE, parse_describe},
    {"DESC", STATEMENT_DESCRIBE, parse_describe},
    {"SHOW TABLES", STATEMENT_SHOW_TABLES, parse_pattern},
    {"SHOW FUNCTIONS", STATEMENT_SHOW_FUNCTIONS, parse_pattern},
    {"SHOW ALL FUNCTIONS", STATEMENT_SHOW_FUNCTIONS, parse_pattern},
    {"SHOW INDEXES", STATEMENT_SHOW_INDEXES, parse_show_indexes},
    {"SHOW INDEX", STATEMENT_SHOW_INDEXES, parse_show_indexes},
    {"CREATE VIEW", STATEMENT_CREATE_VIEW, parse_create_view},
    {"CREATE OR REPLACE VIEW", STATEMENT_CREATE_VIEW, parse_create_view},
    {"CREATE TABLE", STATEMENT_CREATE_TABLE, parse_create_table},
    {"CREATE OR REPLACE TABLE", STATEMENT_CREATE_TABLE, parse_create_table},
    {"CREATE INDEX", STATEMENT_CREATE_INDEX, parse_create_index},
    {"INSERT", STATEMENT_INSERT, parse_insert},
    {"REFRESH INDEX", STATEMENT_REFRESH_INDEX, parse_refresh_index},
    {"DROP VIEW", STATEMENT_DROP_VIEW, parse_drop},
    {"DROP TABLE", STATEMENT_DROP_TABLE, parse_drop},
    {"DROP INDEX", STATEMENT_DROP_INDEX, parse_drop},
};

static const char *advice_on_statement(const struct token *first)
{
    static const struct {
        const char *const starts[4], *advice;
    } substitutes[] = {
        {{"SET", "RESET"},
         "Requests share no session. Send \"settings\", such as {\"time_zone\": \"Europe/Paris\"}, "
         "with each query."},
        {{"UPDATE", "DELETE", "MERGE"},
         "Write the rows as they should be with CREATE OR REPLACE TABLE name AS SELECT ..."},
        {{"COPY", "LOAD"},
         "To read a file, register it with POST /v1/datasets. To get one, add ?format=csv or "
         "?format=parquet to a query."},
        {{"SHOW COLUMNS"}, "Use DESCRIBE name."},
        {{"ANALYZE TABLE"}, "Use POST /v1/datasets/{name}/analyze."},
        {{"REFRESH TABLE"}, "None is needed, since every query reads the files as they are now."},
    };
    for (size_t i = 0; i < COUNT_OF(substitutes); i++)
        if (token_matches_any(first, substitutes[i].starts))
            return substitutes[i].advice;
    return "The statements are queries, EXPLAIN, DESCRIBE, SHOW TABLES, FUNCTIONS and INDEXES, "
           "INSERT, REFRESH INDEX, and CREATE and DROP of a VIEW, TABLE or INDEX.";
}

static _Noreturn void refuse_statement(struct parser *parser)
{
    static const char *const temporary[] = {"CREATE TEMP", "CREATE TEMPORARY",
                                            "CREATE OR REPLACE TEMP", "CREATE OR REPLACE TEMPORARY",
                                            NULL};
    static const char *const with_object[] = {"CREATE",  "DROP",    "ALTER",    "SHOW",
                                              "REFRESH", "ANALYZE", "TRUNCATE", NULL};
    static const char *const alone[] = {"UPDATE", "DELETE",  "MERGE", "SET",   "USE",
                                        "CACHE",  "GRANT",   "BEGIN", "COPY",  "LOAD",
                                        "COMMIT", "DECLARE", "CALL",  "RESET", NULL};
    const struct token *first = parser->token;
    if (token_matches_any(first, temporary))
        parser_unsupported(parser, "TEMPORARY",
                           "Requests share no session. Use CREATE VIEW, or a WITH clause.");
    if (token_matches_any(first, with_object) && first[1].kind == TOKEN_WORD)
        parser->token += 2;
    else if (token_matches_any(first, alone))
        parser->token++;
    else
        parser_expected(parser, "a statement such as SELECT");
    const char *words = parser_text_since(parser, first);
    parser->token = first;
    parser_unsupported(parser, words, advice_on_statement(first));
}

static void parse_command(struct parser *parser, struct statement *statement)
{
    statement->or_replace = parser_at(parser, "CREATE OR REPLACE");
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        if (parser_accept(parser, statements[i].phrase)) {
            statement->kind = statements[i].kind;
            statements[i].parse(parser, statement);
            return;
        }
    }
    refuse_statement(parser);
}

static void parse_statement(struct parser *parser, void *out)
{
    if (parser_at(parser, "(") || parser_at(parser, "SELECT") || token_starts_query(parser->token))
        parse_statement_query(parser, out);
    else
        parse_command(parser, out);
    ((struct statement *)out)->tables = parser->tables;
    bool ended = false;
    while (parser_accept(parser, ";"))
        ended = true;
    if (ended && parser->token->kind != TOKEN_END)
        parser_unsupported(parser, "a second statement", "Send each statement in its own request.");
}

enum status sql_parse(struct arena *arena, const char *text, size_t length,
                      struct statement *statement, struct error *err)
{
    *statement = (struct statement){STATEMENT_QUERY};
    return parser_run(arena, text, length, parse_statement, statement, err);
}
