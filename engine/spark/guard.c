/* engine/spark/guard.c: arguments of which Spark treats only a few values differently. The SQL
 * looks at each value, and raises a refusal when it meets one of those. */
#include "engine/optimize/properties.h"
#include "engine/spark/script.h"

#define CHECKED "`lakedex checked`"
/* Before Java 19, a long number that is very large or very small may not get its shortest digits.
 */
#define DOUBTFUL_DOUBLE "\\.\\d{15,}E(?!(-?[4-7]|[89]|1[0-5])\\b)|E-3\\d\\d"
#define DOUBTFUL_FLOAT "\\.\\d{6,}E(?!-[4-7]\\b)|E-(3[89]|4\\d|3\\d\\d)\\b"
/* A whole number of up to this many digits has the same ones in any Java. */
#define SURE_WHOLE_DIGITS 16
#define NO_DATE "^[^!-~]*(T\\d|\\d\\d?:)"
#define ODD_DIGITS "(?!(\\d\\d?(:\\d\\d?|:\\d\\d:\\d\\d)?|\\d{4}|\\d{6})(?![\\d:]))\\d"
#define ODD_OFFSET ":[^:+-]*[+-]" ODD_DIGITS
/* In JSON: a string that has no date or an odd offset, or escapes that could hide either. */
#define ODD_JSON_TIME                                                                              \
    "\"([^!-~]|\\\\[bfnrt])*(T\\d|\\d\\d?:)|\\d:[^:\"+-]*[+-]" ODD_DIGITS                          \
    "|\\\\u00([01].|2[0bBdD]|3[0-9aA]|54|7[fF])"
#define ESCAPED_JSON_NUMBER "\"[\\d\\s.,+eE-]*+(\\\\u....[\\d\\s.,+eE-]*+)++\""
#define EMOJI "[\\x{10000}-\\x{10ffff}]"
#define FOREIGN_DIGIT "[\\p{Nd}&&[^0-9]]"
#define LONE_SURROGATE                                                                             \
    "\\\\u[dD]([89abAB]..(?!\\\\u[dD][c-fC-F])|[c-fC-F](?<!\\\\u[dD][89abAB]..\\\\u..))"

/* The value is refused if it has a match of `suspect`, and `opening`, the value and `closing` make
 * a true condition. Either test may be absent. */
struct guard {
    const char *opening, *closing, *what, *suspect;
};

static bool is_single(const struct type *type)
{
    return type->id == TYPE_FLOAT;
}

static bool is_text(const struct type *type)
{
    return type->id == TYPE_STRING;
}

static bool is_decimal(const struct type *type)
{
    return type->id == TYPE_DECIMAL;
}

static bool is_time(const struct type *type)
{
    return type->id == TYPE_TIMESTAMP || type->id == TYPE_TIMESTAMP_NTZ;
}

bool is_read_loosely(const struct type *type)
{
    return is_decimal(type) || is_time(type);
}

static struct guard digits_guard(struct arena *arena, const char *opening, const char *middle,
                                 const char *pattern)
{
    return (struct guard){
        opening, arena_printf(arena, "%s AS STRING), %s)", middle, quoted_text(arena, pattern)),
        "the digits of a very large or small FLOAT or DOUBLE, which Java 17 may "
        "write differently"};
}

static bool writes_floats(const struct expr *call, const struct type *from)
{
    if (!call_is_one_of(call, "cast try_cast"))
        return call_is_one_of(call, "to_json format_string");
    if (!type_is_nested(call->type))
        return is_text(call->type);
    return !type_equal(from, call->type) && type_has(call->type, is_text);
}

/* Where digits are rounded to a fixed place, only those of a large number can show. */
static bool rounds_floats(struct script *script, const struct expr *call)
{
    if (expr_is_call(call, "format_string")) {
        const char *format = constant_text(script, call, 0);
        return format && !strpbrk(format, "sS");
    }
    return expr_is_call(call, "format_number") ||
           (call_is_one_of(call, "cast try_cast") && call->type->id == TYPE_DECIMAL &&
            call->type->precision - call->type->scale > SURE_WHOLE_DIGITS);
}

/* Java tries a pattern between the halves of a surrogate pair too. A lookaround may match there,
 * and an empty match there turns each half into a ?. */
static struct guard surrogate_guard(struct script *script, const struct expr *call)
{
    const char *either = NULL;
    for (int arg = 1; arg <= pattern_count(call); arg++) {
        const char *pattern = constant_text(script, call, arg);
        if (pattern &&
            (*pattern ? strpbrk(pattern, "*?{|(") != NULL : !expr_is_call(call, "split")))
            either = either ? arena_printf(script->arena, "(?:%s)|%s", either, pattern) : pattern;
    }
    if (either && (strstr(either, "(?!") || strstr(either, "(?<!") || strstr(either, "(?<=")))
        return (struct guard){.what = "an emoji, within which a lookaround may match",
                              .suspect = EMOJI};
    if (!either || call_is_one_of(call, "rlike regexp_extract regexp_instr regexp_substr"))
        return (struct guard){0};
    return (struct guard){"contains(regexp_replace(",
                          arena_printf(script->arena, ", %s, '$0\uffff'), '?\uffff?')",
                                       quoted_text(script->arena, either)),
                          "an empty match inside an emoji, which it splits", EMOJI};
}

static struct guard time_pattern_guard(struct script *script, const struct expr *call, int arg)
{
    const char *pattern = constant_text(script, call, 1);
    if (arg == 1 && !pattern)
        return (struct guard){.what = "a pattern that is not constant and reads a zone or offset",
                              .suspect = "^([^']|'[^']*')*?[" ZONE_LETTERS "]"};
    if (arg == 1 || !pattern || !pattern_has(pattern, ZONE_LETTERS))
        return (struct guard){0};
    return (struct guard){
        "try_to_timestamp(",
        arena_printf(script->arena, ", %s) IS NULL", quoted_text(script->arena, pattern)),
        "a time that does not fit a pattern with an offset, of which it knows fewer spellings",
        "\\d"};
}

static struct guard text_guard(struct script *script, const struct expr *call, int arg)
{
    bool is_cast = call_is_one_of(call, "cast try_cast");
    if (call_reads_time(call) && call->arg_count == 2)
        return time_pattern_guard(script, call, arg);
    if (arg)
        return (struct guard){0};
    if ((is_cast || call_reads_time(call)) && is_time(call->type))
        return (struct guard){.what = "a cast of a time with no date, which it takes for today's, "
                                      "or with an offset in an odd spelling",
                              .suspect = call->type->id == TYPE_TIMESTAMP ? NO_DATE "|" ODD_OFFSET
                                                                          : ODD_OFFSET};
    if ((is_cast || expr_is_call(call, "to_number")) && is_decimal(call->type))
        return (struct guard){.what = "a DECIMAL in digits outside ASCII, which it reads",
                              .suspect = FOREIGN_DIGIT};
    if (expr_is_call(call, "from_json") && type_has(call->type, is_read_loosely))
        return (struct guard){
            .what = "JSON with half a surrogate pair, digits outside ASCII, or a time with no date "
                    "or an odd offset, which it reads differently",
            .suspect = arena_printf(
                script->arena, "%s%s%s", LONE_SURROGATE,
                type_has(call->type, is_decimal) ? "|" FOREIGN_DIGIT "|" ESCAPED_JSON_NUMBER : "",
                type_has(call->type, is_time) ? "|" ODD_JSON_TIME : "")};
    if (call_is_one_of(call, "from_json get_json_object json_member"))
        return (struct guard){.what = "JSON with half a surrogate pair, which it reads differently",
                              .suspect = LONE_SURROGATE};
    return surrogate_guard(script, call);
}

/* What shows a key of -0.0 in the text of an argument that gives a map its keys; or NULL. */
static const char *negative_zero_key(const struct expr *call, int arg)
{
    if (call->type->id != TYPE_MAP || !type_is_floating(call->type->fields[0].type))
        return NULL;
    return expr_is_call(call, "map") && arg % 2 == 0 ? "^-0\\.0$"
           : expr_is_call(call, "map_from_entries")  ? "\\{-0\\.0,"
           : expr_is_call(call, "map_concat")        ? "-0\\.0 ->"
                                                     : NULL;
}

static struct guard find_guard(struct script *script, const struct expr *call, int arg)
{
    const struct type *type = call->args[arg]->type;
    if (type_is_floating(type) && rounds_floats(script, call))
        return digits_guard(script->arena, "rlike(CAST(CAST(", " AS DOUBLE)",
                            "\\.\\d{15,}E(1[6-9]|[2-9]\\d|\\d{3})");
    if (type_has(type, type_is_floating) && writes_floats(call, type))
        return digits_guard(script->arena, "rlike(CAST(", "",
                            type_has(type, is_single) ? DOUBTFUL_FLOAT : DOUBTFUL_DOUBLE);
    const char *key = negative_zero_key(call, arg);
    if (key)
        return (struct guard){
            "rlike(CAST(",
            arena_printf(script->arena, " AS STRING), %s)", quoted_text(script->arena, key)),
            "a map's key of -0.0, which it makes 0.0"};
    if (call_is_one_of(call, "cast try_cast") && type->id == TYPE_BINARY && is_text(call->type))
        return (struct guard){"NOT is_valid_utf8(CAST(", " AS STRING))",
                              "a cast to STRING of bytes that are not UTF-8, which it keeps"};
    return is_text(type) ? text_guard(script, call, arg) : (struct guard){0};
}

/* Anything but a column gets a name first, so that it is written and computed once. */
void put_arg(struct script *script, const struct expr *call, int arg)
{
    const struct expr *value = call->args[arg];
    struct guard guard = find_guard(script, call, arg);
    if (!guard.what)
        return put_expr(script, value);
    const char *name = CHECKED;
    if (value->kind == EXPR_COLUMN) {
        struct buffer column = {.account = script->arena->account};
        quote_column(&column, value->column);
        name = buffer_finish(&column, script->arena);
    } else {
        put(script, "transform(array(");
        put_expr(script, value);
        put(script, "), " CHECKED " -> ");
    }
    put(script, "if(");
    if (guard.suspect)
        buffer_printf(&script->sql, "rlike(%s, %s)%s", name,
                      quoted_text(script->arena, guard.suspect), guard.opening ? " AND " : "");
    if (guard.opening)
        buffer_printf(&script->sql, "%s%s%s", guard.opening, name, guard.closing);
    buffer_printf(&script->sql, ", %s, %s)%s", raising_sql(script->arena, guard.what), name,
                  value->kind == EXPR_COLUMN ? "" : ")[0]");
}
