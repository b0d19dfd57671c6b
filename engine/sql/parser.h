/* engine/sql/parser.h: what the files of the parser share.
 *
 * The parser holds nothing but arena memory, so a failure fills the error and jumps straight back
 * to parser_run. */
#pragma once

#include <setjmp.h>

#include "engine/sql/ast.h"

enum token_kind {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_QUOTED_NAME,
    TOKEN_STRING,
    TOKEN_BINARY,
    TOKEN_NUMBER,
    TOKEN_SYMBOL,
    TOKEN_HINT, /* Opens a hint after SELECT. Its contents are tokens too. */
};

struct token {
    enum token_kind kind;
    int length;
    const char *start; /* As written, with any quotes. */
    struct position position;
    int span; /* For "(": how many tokens on its ")" is, or 0. */
};

struct parser {
    struct arena *arena;
    const struct token *first;
    const struct token *token; /* The next one. The last is a TOKEN_END. */
    struct nesting nesting;
    int parameter_count; /* Of those written as ?. */
    bool has_parameters;
    int query_count;
    struct name_list tables; /* For struct statement. */
    struct error *err;
    jmp_buf failure;
};

/* lexer.c */
const struct token *lex(struct parser *parser, const char *text, size_t length);

/* parser.c. A phrase is keywords in upper case and symbols, separated by spaces. */

/* Applies rule to the whole text. */
enum status parser_run(struct arena *arena, const char *text, size_t length,
                       void (*rule)(struct parser *parser, void *out), void *out,
                       struct error *err);
/* Reports the error that parser->err holds already. */
_Noreturn void parser_raise(struct parser *parser, struct position position);
#define PARSER_FAIL(parser, position, code, hint, ...)                                             \
    (error_set((parser)->err, code, hint, __VA_ARGS__), parser_raise(parser, position))
_Noreturn void parser_expected(struct parser *parser, const char *what);
/* Fails at the next token with "<what> is not supported". */
_Noreturn void parser_unsupported(struct parser *parser, const char *what, const char *hint);

/* How many tokens the phrase matches from there on: all of its own, or 0. */
int token_matches(const struct token *token, const char *phrase);
/* phrases ends with NULL. */
bool token_matches_any(const struct token *token, const char *const *phrases);
bool token_is_name(const struct token *token);
bool parser_at(const struct parser *parser, const char *phrase);
bool parser_accept(struct parser *parser, const char *phrase);
void parser_expect(struct parser *parser, const char *phrase);
/* The text from `first` up to the next token. */
const char *parser_text_since(struct parser *parser, const struct token *first);

struct nesting parser_enter(struct parser *parser, int levels);
/* Counts a node that is put on top of what was parsed since parser_enter. */
void parser_wrap(struct parser *parser, int levels);

const char *parse_name(struct parser *parser);
struct name_list parse_dotted_names(struct parser *parser);
struct name_list parse_names(struct parser *parser);
struct name_list parse_names_in_parentheses(struct parser *parser);

/* literal.c */

/* Returns NULL, having taken nothing, if no literal is next. */
struct ast_expr *parse_literal(struct parser *parser);
struct ast_expr *make_literal(struct parser *parser, struct position position, struct value value);
/* One or more adjacent strings. The result is also a C string. */
const char *parse_string(struct parser *parser, size_t *length);
int parse_small_integer(struct parser *parser);

/* interval.c */
bool token_is_interval_unit(const struct token *token);
/* After the word INTERVAL. */
const struct type *parse_interval_type(struct parser *parser);
struct value parse_interval_literal(struct parser *parser);

/* type.c */
const struct type *parse_type(struct parser *parser);

/* expression.c */
struct ast_expr *parse_expression(struct parser *parser);
/* Stops before IN, LIKE, IS, AND and the like. */
struct ast_expr *parse_value_expression(struct parser *parser);
struct ast_exprs parse_expressions(struct parser *parser);
/* Each with an optional alias. */
struct ast_exprs parse_aliased_expressions(struct parser *parser);
struct ast_sorts parse_sorts(struct parser *parser);
/* first and second are its arguments, where not NULL. */
struct ast_expr *make_expr(struct parser *parser, enum ast_expr_kind kind, struct position position,
                           const struct ast_expr *first, const struct ast_expr *second);

/* primary.c */
struct ast_expr *parse_primary(struct parser *parser);

/* call.c */
struct ast_expr *parse_call(struct parser *parser);
const struct ast_window *parse_window(struct parser *parser);

/* query.c */
bool token_starts_query(const struct token *token);
/* Whether it is a word that starts a clause, and so isn't an alias. */
bool token_starts_clause(const struct token *token);
struct ast_query *parse_query(struct parser *parser);
struct ast_query *parse_query_in_parentheses(struct parser *parser);
struct ast_query *parse_values(struct parser *parser);

/* from.c */
const struct ast_from *parse_from(struct parser *parser);
struct ast_from *parse_table_name(struct parser *parser);
/* Takes the alias that follows `from`, if one does. */
void parse_table_alias(struct parser *parser, struct ast_from *from);
struct ast_from *make_from_query(struct parser *parser, const struct ast_query *query);
