/* engine/spark/call.c: calls as Spark's SQL. Our functions are Spark's, under the same names, so
 * this lists only those with a syntax of their own and those whose results can differ. */
#include <ctype.h>

#include "engine/expr/evaluate.h"
#include "engine/function/list.h"
#include "engine/optimize/properties.h"
#include "engine/spark/script.h"

static const char *name_of(const struct expr *call)
{
    return call->binding->function->name;
}

static int own_arg_count(const struct expr *call)
{
    return call->arg_count - call->has_filter;
}

/* False unless the argument is there, is constant and isn't NULL. */
static bool constant_arg(struct script *script, const struct expr *call, int arg,
                         struct value *value)
{
    struct error ignored;
    return arg < own_arg_count(call) && expr_is_foldable(call->args[arg]) &&
           expr_fold(script->arena, call->args[arg], value, &ignored) == STATUS_OK &&
           !value->is_null;
}

const char *constant_text(struct script *script, const struct expr *call, int arg)
{
    struct value value;
    if (!constant_arg(script, call, arg, &value) || value.type->id != TYPE_STRING)
        return NULL;
    return arena_strndup(script->arena, string_data(&value.string), value.string.length);
}

static bool is_tinyint(const struct type *type)
{
    return type->id == TYPE_TINYINT;
}

bool call_reads_time(const struct expr *call)
{
    return call_is_one_of(call, "to_timestamp to_timestamp_ltz to_timestamp_ntz to_date "
                                "unix_timestamp to_unix_timestamp");
}

bool pattern_has(const char *pattern, const char *letters)
{
    for (bool is_quoted = false; *pattern; pattern++) {
        is_quoted ^= *pattern == '\'';
        if (!is_quoted && strchr(letters, *pattern))
            return true;
    }
    return false;
}

static bool has_zoned_option(struct script *script, const struct expr *call)
{
    struct value options;
    if (expr_is_call(call, "from_json") && constant_arg(script, call, 2, &options)) {
        struct vector map = vector_constant(script->arena, &options);
        struct elements entries;
        struct error ignored;
        if (list_elements(script->arena, &map, 1, NULL, &entries, &ignored) != STATUS_OK)
            return true;
        const struct string *values = entries.children[1].values;
        for (size_t i = 0; i < entries.count; i++)
            if (pattern_has(arena_strndup(script->arena, string_data(&values[i]), values[i].length),
                            ZONE_LETTERS))
                return true;
    }
    return false;
}

static bool reads_zone_names(struct script *script, const struct expr *call)
{
    const char *pattern = call_reads_time(call) ? constant_text(script, call, 1) : NULL;
    return pattern && pattern_has(pattern, "z");
}

/* Spark knows these words only in a constant. */
static bool casts_time_word(struct script *script, const struct expr *call)
{
    static const char *const words[] = {"epoch", "now", "today", "tomorrow", "yesterday"};
    enum type_id to = call->type->id;
    if ((to != TYPE_DATE && to != TYPE_TIMESTAMP && to != TYPE_TIMESTAMP_NTZ) ||
        call->arg_count != 1)
        return false;
    const char *text = constant_text(script, call, 0);
    for (size_t i = 0; text && i < COUNT_OF(words); i++)
        if (strcasestr(text, words[i]))
            return true;
    return false;
}

/* What Java reads otherwise than PCRE2 does: letter case and word bounds outside ASCII. */
static bool is_portable_pattern(const char *pattern)
{
    for (const char *at = pattern; at && *at; at++) {
        if (at[0] == '(' && at[1] == '?' && strcspn(at + 2, "iU") < strspn(at + 2, "imsuxU"))
            return false;
        if (at[0] == '\\' && at[1] && strchr("bB", *++at))
            return false;
    }
    return pattern;
}

int pattern_count(const struct expr *call)
{
    if (expr_is_call(call, "str_to_map"))
        return call->arg_count - 1;
    return call_is_one_of(call, "rlike regexp_count regexp_extract regexp_extract_all regexp_instr "
                                "regexp_replace regexp_substr split");
}

static bool has_portable_patterns(struct script *script, const struct expr *call)
{
    for (int arg = 1; arg <= pattern_count(call); arg++) {
        struct value value;
        if (!expr_is_foldable(call->args[arg]) ||
            (constant_arg(script, call, arg, &value) &&
             !is_portable_pattern(constant_text(script, call, arg))))
            return false;
    }
    return true;
}

static bool parses_loosely(const struct type *from, const struct type *to)
{
    for (int i = 0; i < MIN(from->field_count, to->field_count); i++)
        if (parses_loosely(from->fields[i].type, to->fields[i].type))
            return true;
    return from->id == TYPE_STRING && is_read_loosely(to);
}

/* What of this call Spark would compute differently, to follow the function's name; or NULL. */
static const char *difference(struct script *script, const struct expr *call)
{
    if (call_is_one_of(call, "rand randn") && call->arg_count)
        return " with a seed, for which it has other numbers";
    if (call_is_one_of(call, "cast try_cast") && type_is_nested(call->type) &&
        parses_loosely(call->args[0]->type, call->type))
        return " of text within an array, map or struct to a time or DECIMAL; cast each part "
               "instead";
    if (call_is_one_of(call, "approx_count_distinct"))
        return ", of which it makes another estimate";
    if (call_is_one_of(call, "array_distinct array_except array_intersect array_union "
                             "arrays_overlap collect_set mode") &&
        type_has(call->args[0]->type, type_is_floating))
        return " of FLOAT or DOUBLE values, among which it tells -0.0 from 0.0";
    if (!has_portable_patterns(script, call))
        return " with a pattern that is not constant or has (?i), (?U) or \\b, which it reads "
               "differently";
    if (expr_is_call(call, "from_json") && type_has(call->type, is_tinyint))
        return " of a TINYINT, for which it takes 128 to 255 as negative";
    if (reads_zone_names(script, call))
        return " with the pattern letter z, for which it has other zones";
    if (has_zoned_option(script, call))
        return " with a pattern that has a zone or offset, which it reads differently";
    if (call->kind == EXPR_CALL && casts_time_word(script, call))
        return " of a word such as 'epoch' or 'today', which it takes for a time";
    if (expr_is_call(call, "transform_keys") && type_is_floating(call->type->fields[0].type))
        return " to FLOAT or DOUBLE keys, of which it makes -0.0 into 0.0";
    if (call->kind == EXPR_WINDOW && (call->distinct || call->has_filter))
        return " with DISTINCT or FILTER over a window";
    return NULL;
}

static void put_plain(struct script *script, const struct expr *call, const char *name, int count)
{
    buffer_printf(&script->sql, "%s(%s", name, call->distinct ? "DISTINCT " : "");
    for (int i = 0; i < count; i++) {
        put(script, i ? ", " : "");
        struct value options; /* Spark takes them only as a bare call of map. */
        if (i && call_is_one_of(call, "from_json to_json") && call->args[i]->type->id == TYPE_MAP &&
            constant_arg(script, call, i, &options))
            quote_nested(&script->sql, &options);
        else
            put_arg(script, call, i);
    }
    put(script, ")");
}

static void put_operator(struct script *script, const struct expr *call, const char *symbol)
{
    put(script, "(");
    if (call->arg_count > 1)
        put_expr(script, call->args[0]);
    buffer_printf(&script->sql, call->arg_count > 1 ? " %s " : "%s ", symbol);
    put_expr(script, call->args[call->arg_count > 1]);
    if (call->arg_count > 2) {
        const char *escape = constant_text(script, call, 2);
        if (!escape)
            return script_refuse(script, "an ESCAPE that is not constant", NULL);
        put(script, " ESCAPE ");
        quote_text(&script->sql, escape);
    }
    put(script, ")");
}

/* The longest run of plain characters in a LIKE's pattern that starts with %, if it has others. */
static const char *required_text(struct script *script, const struct expr *call)
{
    const char *pattern = expr_is_call(call, "like") ? constant_text(script, call, 1) : NULL;
    if (!pattern || *pattern != '%' || strchr(pattern, '\\') || call->arg_count > 2 ||
        call->args[0]->kind != EXPR_COLUMN)
        return NULL;
    const char *longest = "";
    int count = 0;
    for (char *rest = arena_strdup(script->arena, pattern), *run; (run = strsep(&rest, "%_"));) {
        count += *run != '\0';
        longest = strlen(run) > strlen(longest) ? run : longest;
    }
    return count > 1 ? longest : NULL;
}

/* Spark gives such a pattern to Java's backtracking matcher. A search first spares most rows. */
static void put_searching_like(struct script *script, const struct expr *call, const char *text)
{
    put(script, "(contains(");
    put_expr(script, call->args[0]);
    buffer_printf(&script->sql, ", %s) AND ", quoted_text(script->arena, text));
    put_operator(script, call, "like");
    put(script, ")");
}

static void put_cast(struct script *script, const struct expr *call, bool tries)
{
    put(script, tries ? "TRY_CAST(" : "CAST(");
    put_arg(script, call, 0);
    put(script, " AS ");
    quote_type(&script->sql, call->type);
    put(script, ")");
}

static void put_part(struct script *script, const struct expr *call)
{
    put(script, "(");
    put_expr(script, call->args[0]);
    if (expr_is_call(call, "get_item")) {
        put(script, ")[");
        put_expr(script, call->args[1]);
        return put(script, "]");
    }
    const struct type *parent = call->args[0]->type;
    while (parent->id == TYPE_ARRAY)
        parent = parent->fields[0].type;
    put(script, ").");
    quote_name(&script->sql, parent->fields[call->args[1]->constant.i32].name);
}

/* Spark's own json_tuple is no expression. Read as a map, an object keeps its repeated keys. */
static void put_json_member(struct script *script, const struct expr *call)
{
    put(script, "try_element_at(filter(map_entries(from_json(");
    put_arg(script, call, 0);
    put(script, ", 'MAP<STRING, STRING>', map('allowUnquotedControlChars', 'true', "
                "'allowNonNumericNumbers', 'false'))), `lakedex member` -> "
                "`lakedex member`.value IS NOT NULL AND `lakedex member`.key = ");
    put_expr(script, call->args[1]);
    put(script, "), -1).value");
}

/* Spark's grammar wants the unit as a word. */
static void put_with_unit(struct script *script, const struct expr *call)
{
    const char *unit = constant_text(script, call, 0), *end = unit;
    while (end && isalpha((uint8_t)*end))
        end++;
    if (!end || *end)
        return script_refuse(script, "a unit of time that is not a constant word", NULL);
    buffer_printf(&script->sql, "%s(%s, ", name_of(call), unit);
    put_exprs(script, call->args + 1, call->arg_count - 1);
    put(script, ")");
}

/* The statement has one time, whichever engine runs it. */
static void put_now(struct script *script, const struct expr *call)
{
    struct value value;
    if (script_goes_on(script))
        script->status = expr_fold(script->arena, call, &value, script->err);
    if (script->status == STATUS_OK)
        quote_value(&script->sql, &value);
}

/* A try_ function's implicit casts give NULL too. The analyzer tests the user's own beforehand. */
static void put_trying(struct script *script, const struct expr *call, const char *name)
{
    buffer_printf(&script->sql, "%s(", name);
    for (int i = 0; i < call->arg_count; i++) {
        put(script, i ? ", " : "");
        if (expr_is_call(call->args[i], "cast"))
            put_call(script, call->args[i], true);
        else
            put_arg(script, call, i);
    }
    put(script, ")");
}

static const char *trying_name(struct script *script, const struct expr *call)
{
    static const char *const operators[][2] = {
        {"+", "add"}, {"-", "subtract"}, {"*", "multiply"}, {"/", "divide"}, {"%", "mod"}};
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (expr_is_call(call, operators[i][0]))
            return arena_printf(script->arena, "try_%s", operators[i][1]);
    return call_is_one_of(call, "to_timestamp to_date to_binary to_number make_timestamp "
                                "make_timestamp_ntz parse_url url_decode")
               ? arena_printf(script->arena, "try_%s", name_of(call))
               : NULL;
}

static void put_scalar(struct script *script, const struct expr *call, bool tries)
{
    const char *name = name_of(call), *trying = tries ? trying_name(script, call) : NULL;
    const char *required = required_text(script, call);
    if (trying)
        put_trying(script, call, trying);
    else if (required)
        put_searching_like(script, call, required);
    else if (!isalpha((uint8_t)name[0]) || call_is_one_of(call, "not div like ilike"))
        put_operator(script, call, name);
    else if (expr_is_call(call, "timestamp_seconds"))
        put_expr(script, call->args[0]); /* The cast of its argument has done the work. */
    else if (call_is_one_of(call, "get_item get_field"))
        put_part(script, call);
    else if (expr_is_call(call, "json_member"))
        put_json_member(script, call);
    else if (call_is_one_of(call, "timestampadd timestampdiff"))
        put_with_unit(script, call);
    else if (!call->arg_count && call->flags & FUNCTION_SESSION)
        put_now(script, call);
    else if (call->binding->function->flags & FUNCTION_HIDDEN)
        script_refuse(script, arena_printf(script->arena, "function %s", name), NULL);
    else
        put_plain(script, call, name, call->arg_count);
}

/* After its own arguments, such a call has three for each key: it, descending and nulls_first. */
static void put_within_group(struct script *script, const struct expr *call)
{
    int count = own_arg_count(call);
    put_plain(script, call, name_of(call), count % 3);
    for (int i = count % 3; i < count; i += 3) {
        put(script, i < 3 ? " WITHIN GROUP (ORDER BY " : ", ");
        put_sort_key(script,
                     (struct sort_key){call->args[i], expr_is_boolean(call->args[i + 1], true),
                                       expr_is_boolean(call->args[i + 2], true)});
    }
    put(script, ")");
}

/* Writes the first arguments and then one of ours, which makes Spark as exact as we are. */
static void put_exact(struct script *script, const struct expr *call, int count, const char *last)
{
    put_plain(script, call, name_of(call), count);
    script->sql.length -= !script->sql.failed;
    buffer_printf(&script->sql, ", %s)", last);
}

static void put_aggregate(struct script *script, const struct expr *call)
{
    int count = own_arg_count(call);
    /* Our sets are sorted. That of a window is sorted after its OVER. */
    bool is_set = call->kind == EXPR_AGGREGATE && expr_is_call(call, "collect_set");
    put(script, is_set ? "sort_array(" : "");
    if (!count && expr_is_call(call, "count"))
        put(script, "count(*)");
    else if (count >= 3 && call_is_one_of(call, "listagg mode percentile_cont percentile_disc"))
        put_within_group(script, call);
    else if (expr_is_call(call, "mode"))
        put_exact(script, call, 1, "true");
    else if (expr_is_call(call, "percentile_approx"))
        put_exact(script, call, 2, "2147483647");
    else
        put_plain(script, call, name_of(call), count);
    if (call->has_filter) {
        put(script, " FILTER (WHERE ");
        put_expr(script, call->args[count]);
        put(script, ")");
    }
    put(script, call->ignore_nulls ? " IGNORE NULLS" : "");
    put(script, is_set ? ")" : "");
}

bool call_follows_rows(const struct expr *call)
{
    return call_is_one_of(call, "collect_list first last") ||
           (expr_is_call(call, "listagg") && own_arg_count(call) < 3);
}

void put_call(struct script *script, const struct expr *call, bool tries)
{
    const char *differs = difference(script, call);
    if (differs)
        return script_refuse(
            script, arena_printf(script->arena, "function %s%s", name_of(call), differs), NULL);
    if (call_is_one_of(call, "cast try_cast"))
        return put_cast(script, call, tries || expr_is_call(call, "try_cast"));
    if (call->kind != EXPR_CALL)
        return put_aggregate(script, call);
    /* In arithmetic on times, the operands as they were cast no longer settle the result's type. */
    bool is_cast = call_is_one_of(call, "+ - * /") && !type_is_numeric(call->type);
    put(script, is_cast ? "CAST(" : "");
    put_scalar(script, call, tries);
    if (is_cast)
        buffer_printf(&script->sql, " AS %s)", quoted_type(script->arena, call->type));
}
