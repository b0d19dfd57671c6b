/* engine/sql/parser.c: moving through the tokens, names, and reporting syntax errors. */
#include "engine/sql/parser.h"

#define SHOWN_TOKEN_BYTES 60

enum status parser_run(struct arena *arena, const char *text, size_t length,
                       void (*rule)(struct parser *parser, void *out), void *out, struct error *err)
{
    struct parser *parser = NEW(arena, struct parser);
    parser->arena = arena;
    parser->err = err ? err : NEW(arena, struct error);
    if (setjmp(parser->failure))
        return parser->err->code;
    parser->token = parser->first = lex(parser, text, length);
    rule(parser, out);
    if (parser->token->kind != TOKEN_END)
        parser_expected(parser, "the end of the statement");
    return STATUS_OK;
}

void parser_raise(struct parser *parser, struct position position)
{
    parser->err->line = position.line;
    parser->err->column = position.column;
    longjmp(parser->failure, 1);
}

/* Whether the next token is a word after one that starts an operand, as in avg(unit price). */
static bool splits_name(const struct parser *parser)
{
    static const char *const openers[] = {"(",     ",",   "=",  "<",  ">",  "+",      "-",   "/",
                                          "WHERE", "AND", "OR", "BY", "ON", "HAVING", "WHEN"};
    const struct token *token = parser->token;
    if (token - parser->first < 2 || token->kind != TOKEN_WORD || token[-1].kind != TOKEN_WORD)
        return false;
    for (size_t i = 0; i < COUNT_OF(openers); i++)
        if (token_matches(token - 2, openers[i]))
            return true;
    return false;
}

/* For the habits of other systems, and the names that files and their columns have. */
static const char *hint_on_unexpected(const struct parser *parser)
{
    const struct token *token = parser->token;
    if (token_matches(token, "EXCLUDE"))
        return "To leave columns out, write * EXCEPT (a, b).";
    if (token_matches(token, "-") && token[1].start == token->start + 1)
        return "Put a name that has a hyphen in backticks, as in `my-data`.";
    if (token_matches(token, "["))
        return "Put a name in backticks, as in `unit price`, and write an array as array(1, 2).";
    if (splits_name(parser))
        return "If these words are one name, put it in backticks, as in `unit price`.";
    return NULL;
}

void parser_expected(struct parser *parser, const char *what)
{
    const struct token *token = parser->token;
    if (token->kind == TOKEN_END)
        PARSER_FAIL(parser, token->position, STATUS_SYNTAX_ERROR, NULL,
                    "expected %s, but the text ends", what);
    char shown[SHOWN_TOKEN_BYTES];
    error_copy_text(shown, sizeof shown, token->start, (size_t)token->length);
    const char *quote = token->kind == TOKEN_STRING || token->kind == TOKEN_QUOTED_NAME ? "" : "\"";
    PARSER_FAIL(parser, token->position, STATUS_SYNTAX_ERROR, hint_on_unexpected(parser),
                "expected %s, but found %s%s%s", what, quote, shown, quote);
}

void parser_unsupported(struct parser *parser, const char *what, const char *hint)
{
    PARSER_FAIL(parser, parser->token->position, STATUS_UNSUPPORTED, hint, "%s is not supported",
                what);
}

int token_matches(const struct token *token, const char *phrase)
{
    for (int count = 1;; count++, token++, phrase++) {
        if (token->kind != TOKEN_WORD && token->kind != TOKEN_SYMBOL)
            return 0;
        for (int i = 0; i < token->length; i++, phrase++) {
            char byte = token->start[i];
            if (*phrase != (byte >= 'a' && byte <= 'z' ? byte - 'a' + 'A' : byte))
                return 0;
        }
        if (*phrase != ' ')
            return *phrase ? 0 : count;
    }
}

bool token_matches_any(const struct token *token, const char *const *phrases)
{
    for (; *phrases; phrases++)
        if (token_matches(token, *phrases))
            return true;
    return false;
}

bool token_is_name(const struct token *token)
{
    return token->kind == TOKEN_WORD || token->kind == TOKEN_QUOTED_NAME;
}

bool parser_at(const struct parser *parser, const char *phrase)
{
    return token_matches(parser->token, phrase);
}

bool parser_accept(struct parser *parser, const char *phrase)
{
    int count = token_matches(parser->token, phrase);
    parser->token += count;
    return count;
}

void parser_expect(struct parser *parser, const char *phrase)
{
    if (parser_accept(parser, phrase))
        return;
    bool is_keyword = *phrase >= 'A' && *phrase <= 'Z';
    parser_expected(parser, is_keyword ? phrase : arena_printf(parser->arena, "\"%s\"", phrase));
}

const char *parser_text_since(struct parser *parser, const struct token *first)
{
    const struct token *last = parser->token - 1;
    return arena_strndup(parser->arena, first->start,
                         (size_t)(last->start + last->length - first->start));
}

struct nesting parser_enter(struct parser *parser, int levels)
{
    struct nesting before = nesting_enter(&parser->nesting, levels);
    parser_wrap(parser, 0);
    return before;
}

void parser_wrap(struct parser *parser, int levels)
{
    parser->nesting.deepest += levels;
    if (nesting_check(&parser->nesting, parser->err))
        parser_raise(parser, parser->token->position);
}

const char *parse_name(struct parser *parser)
{
    const struct token *token = parser->token;
    if (!token_is_name(token))
        parser_expected(parser, "a name");
    parser->token++;
    if (token->kind == TOKEN_WORD)
        return arena_strndup(parser->arena, token->start, (size_t)token->length);
    char *name = arena_alloc(parser->arena, (size_t)token->length), *end = name;
    for (int i = 1; i < token->length - 1; i++) {
        *end++ = token->start[i];
        i += token->start[i] == token->start[0];
    }
    *end = '\0';
    return name;
}

struct name_list parse_dotted_names(struct parser *parser)
{
    struct name_list names = {0};
    for (;; parser->token++) {
        LIST_PUSH(parser->arena, &names, parse_name(parser));
        if (!parser_at(parser, ".") || !token_is_name(parser->token + 1))
            return names;
        parser_wrap(parser, names.count > 1);
    }
}

struct name_list parse_names(struct parser *parser)
{
    struct name_list names = {0};
    do
        LIST_PUSH(parser->arena, &names, parse_name(parser));
    while (parser_accept(parser, ","));
    return names;
}

struct name_list parse_names_in_parentheses(struct parser *parser)
{
    parser_expect(parser, "(");
    struct name_list names = parse_names(parser);
    parser_expect(parser, ")");
    return names;
}
