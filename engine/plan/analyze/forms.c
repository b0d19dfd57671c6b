/* engine/plan/analyze/forms.c: functions that have no kernel, because they skip arguments, catch
 * errors or need a node of the plan. Each is rewritten in terms of something else. */
#include <ctype.h>

#include "engine/plan/analyze/select.h"
#include "engine/sql/sql.h"

#define FORM(form, least, most, name_, arguments, summary_)                                        \
    {                                                                                              \
        .name = name_, .usage = name_ "(" arguments ")", .summary = summary_, .min_args = least,   \
        .max_args = most, .variant = FORM_##form                                                   \
    }
#define CAST_FORM(name, type) FORM(CAST, 1, 1, name, "value", "Casts the value to " type ".")

static const struct function forms[] = {
    FORM(IF, 3, 3, "if", "condition, then, else",
         "The second argument if the condition is true, and otherwise the third."),
    FORM(COALESCE, 1, -1, "coalesce", "value, ...", "The first argument that is not NULL."),
    FORM(COALESCE, 2, 2, "nvl", "value, fallback", "The value, or the fallback if it is NULL."),
    FORM(COALESCE, 2, 2, "ifnull", "value, fallback", "The same as nvl."),
    FORM(NVL2, 3, 3, "nvl2", "value, then, else",
         "The second argument if the value is not NULL, and otherwise the third."),
    FORM(NULLIF, 2, 2, "nullif", "value, other", "The value, or NULL if it equals the other."),
    FORM(NULLIF, 1, 1, "nullifzero", "number", "The number, or NULL if it is 0."),
    FORM(ZEROIFNULL, 1, 1, "zeroifnull", "number", "The number, or 0 if it is NULL."),
    FORM(DECODE, 3, -1, "decode", "value, search, result, ...[, default]",
         "The result after the first search that equals the value. NULL equals NULL."),
    FORM(TYPEOF, 1, 1, "typeof", "value", "The name of the value's type."),
    FORM(STRUCT, 0, -1, "struct", "value [AS name], ...", "A struct of the values."),
    CAST_FORM("boolean", "BOOLEAN"),
    CAST_FORM("tinyint", "TINYINT"),
    CAST_FORM("smallint", "SMALLINT"),
    CAST_FORM("int", "INT"),
    CAST_FORM("bigint", "BIGINT"),
    CAST_FORM("float", "FLOAT"),
    CAST_FORM("double", "DOUBLE"),
    CAST_FORM("decimal", "DECIMAL(10,0)"),
    CAST_FORM("string", "STRING"),
    CAST_FORM("binary", "BINARY"),
    CAST_FORM("date", "DATE"),
    CAST_FORM("timestamp", "TIMESTAMP"),
    FORM(TRY, 2, 2, "try_add", "a, b", "a + b, or NULL on overflow."),
    FORM(TRY, 2, 2, "try_subtract", "a, b", "a - b, or NULL on overflow."),
    FORM(TRY, 2, 2, "try_multiply", "a, b", "a * b, or NULL on overflow."),
    FORM(TRY, 2, 2, "try_divide", "a, b", "a / b, or NULL on overflow or if b is 0."),
    FORM(TRY, 2, 2, "try_mod", "a, b", "a % b, or NULL if b is 0."),
    FORM(TRY, 1, 2, "try_to_timestamp", "text[, pattern]", "to_timestamp, or NULL if it fails."),
    FORM(TRY, 1, 2, "try_to_date", "text[, pattern]", "to_date, or NULL if it fails."),
    FORM(TRY, 1, 2, "try_to_binary", "text[, format]", "to_binary, or NULL if it fails."),
    FORM(TRY, 2, 2, "try_to_number", "text, format", "to_number, or NULL if it fails."),
    FORM(TRY, 6, 7, "try_make_timestamp", "year, month, day, hour, minute, second[, zone]",
         "make_timestamp, or NULL if it fails."),
    FORM(TRY, 6, 7, "try_make_timestamp_ltz", "year, month, day, hour, minute, second[, zone]",
         "make_timestamp_ltz, or NULL if it fails."),
    FORM(TRY, 6, 6, "try_make_timestamp_ntz", "year, month, day, hour, minute, second",
         "make_timestamp_ntz, or NULL if it fails."),
    FORM(TRY, 2, 3, "try_parse_url", "url, part[, key]", "parse_url, or NULL if it fails."),
    FORM(TRY, 1, 1, "try_url_decode", "text", "url_decode, or NULL if it fails."),
    FORM(GROUPING, 1, 1, "grouping", "key",
         "1 if the row's grouping set leaves the key out, and otherwise 0."),
    FORM(GROUPING_ID, 0, -1, "grouping_id", "[key, ...]",
         "The grouping of each key, as the bits of a number."),
    FORM(INPUT_FILE_NAME, 0, 0, "input_file_name", "",
         "The path or URL of the row's file, or an empty string if no dataset is read."),
    FORM(EXPLODE, 1, 1, "explode", "collection", "A row for each element of an array or map."),
    FORM(EXPLODE, 1, 1, "explode_outer", "collection",
         "explode, with a row of NULLs for an empty or NULL collection."),
    FORM(POSEXPLODE, 1, 1, "posexplode", "collection",
         "A row for each element of an array or map, with its position from 0."),
    FORM(POSEXPLODE, 1, 1, "posexplode_outer", "collection",
         "posexplode, with a row of NULLs for an empty or NULL collection."),
    FORM(INLINE, 1, 1, "inline", "array", "A row for each struct, with a column for each field."),
    FORM(INLINE, 1, 1, "inline_outer", "array",
         "inline, with a row of NULLs for an empty or NULL array."),
    FORM(STACK, 2, -1, "stack", "row_count, value, ...", "The values, laid out in that many rows."),
    FORM(JSON_TUPLE, 2, -1, "json_tuple", "json, key, ...",
         "One row, with the text under each key of a JSON object."),
    {0},
};

const struct function_family analyzer_functions = {"Conditions, casts and generators", forms};

const struct function *find_form(struct analyzer *analyzer, const struct ast_expr *call)
{
    if (call->kind != AST_CALL || call->layout)
        return NULL;
    const struct function *form = forms;
    while (form->name && (form->name[0] != call->name[0] || strcmp(form->name, call->name) != 0))
        form++;
    int count = call->args.count;
    if (!form->name || (form->variant == FORM_DECODE && count == 2))
        return NULL;
    if (count < form->min_args || (form->max_args >= 0 && count > form->max_args))
        FAIL(analyzer, STATUS_INVALID_QUERY,
             arena_printf(analyzer->arena, "Write %s.", form->usage),
             "%s cannot take %d argument%s", form->name, count, count == 1 ? "" : "s");
    refuse_modifiers(analyzer, call);
    return form;
}

static const struct expr *analyze_nullif(struct analyzer *analyzer, struct ast_exprs args)
{
    struct operand operand = operand_analyze(analyzer, args.items[0]);
    const struct expr *equal = args.count == 2
                                   ? compare_operand(analyzer, "=", &operand, args.items[1])
                                   : build_operator(analyzer, "=", operand_use(analyzer, &operand),
                                                    expr_integer(analyzer->arena, TYPE_INT, 0));
    const struct expr *value = operand_use(analyzer, &operand);
    return operand_finish(analyzer, &operand,
                          build_case(analyzer,
                                     EXPRS(equal, expr_null(analyzer->arena, value->type), value),
                                     "nullif"));
}

/* In lower case and with no spaces, as in struct<Name:decimal(5,2)>. */
static void print_simple_type(struct analyzer *analyzer, struct buffer *out,
                              const struct type *type)
{
    if (!type_is_nested(type)) {
        for (const char *name = type_name(analyzer->arena, type); *name; name++)
            buffer_append_char(out, (char)tolower(*name));
        return;
    }
    buffer_append_text(out, type->id == TYPE_ARRAY ? "array<"
                            : type->id == TYPE_MAP ? "map<"
                                                   : "struct<");
    for (int i = 0; i < type->field_count; i++) {
        buffer_append_text(out, i ? "," : "");
        if (type->id == TYPE_STRUCT)
            buffer_printf(out, "%s:", type->fields[i].name);
        print_simple_type(analyzer, out, type->fields[i].type);
    }
    buffer_append_char(out, '>');
}

static const struct expr *analyze_typeof(struct analyzer *analyzer, const struct ast_expr *ast)
{
    struct buffer text = {0};
    const struct type *type = analyze_expr(analyzer, ast)->type;
    print_simple_type(analyzer, &text, type);
    return expr_constant(analyzer->arena, value_text(buffer_finish(&text, analyzer->arena)));
}

/* Only the function's own errors become NULL, so an argument that can fail is first tested outside
 * the TRY. */
static const struct expr *analyze_try(struct analyzer *analyzer, const struct ast_expr *call)
{
    static const char *const operators[][2] = {
        {"add", "+"}, {"subtract", "-"}, {"multiply", "*"}, {"divide", "/"}, {"mod", "%"}};
    const char *name = call->name + strlen("try_");
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (strcmp(name, operators[i][0]) == 0)
            name = operators[i][1];
    struct operand *operands = RAW_ARRAY(analyzer->arena, struct operand, call->args.count);
    struct expr_list args = {0}, missing = {0};
    for (int i = 0; i < call->args.count; i++) {
        operands[i] = operand_analyze(analyzer, call->args.items[i]);
        LIST_PUSH(analyzer->arena, &args, operand_use(analyzer, &operands[i]));
        if (args.items[i]->flags & FUNCTION_CAN_FAIL)
            LIST_PUSH(
                analyzer->arena, &missing,
                build_operator(analyzer, "isnull", operand_use(analyzer, &operands[i]), NULL));
    }
    const struct expr *expr = build_named_call(analyzer, name, args);
    expr = expr_try(analyzer->arena, expr);
    if (missing.count)
        expr = build_case(
            analyzer,
            EXPRS(expr_or(analyzer->arena, missing), expr_null(analyzer->arena, expr->type), expr),
            name);
    for (int i = 0; i < call->args.count; i++)
        expr = operand_finish(analyzer, &operands[i], expr);
    return expr;
}

/* Forms that use each argument once. */
static const struct expr *analyze_simple_form(struct analyzer *analyzer,
                                              const struct function *form, struct expr_list args)
{
    const struct type *type;
    switch (form->variant) {
    case FORM_NVL2:
        args.items[0] = build_operator(analyzer, "isnotnull", args.items[0], NULL);
        return build_case(analyzer, args, form->name);
    case FORM_IF:
        return build_case(analyzer, args, form->name);
    case FORM_ZEROIFNULL:
        return build_coalesce(
            analyzer, EXPRS(args.items[0], expr_integer(analyzer->arena, TYPE_INT, 0)), form->name);
    default:
        analyzer_check(analyzer, sql_parse_type(analyzer->arena, form->name, &type, analyzer->err));
        return build_cast(analyzer, args.items[0], type);
    }
}

const struct expr *analyze_form(struct analyzer *analyzer, const struct function *form,
                                const struct ast_expr *call)
{
    if (form->variant >= FORM_EXPLODE)
        FAIL(analyzer, STATUS_INVALID_QUERY,
             "Make it a whole item of the select list, or put it in FROM or LATERAL VIEW.",
             "%s gives rows, so it cannot be used as a value", form->name);
    switch (form->variant) {
    case FORM_COALESCE: {
        struct expr_list args = analyze_args(analyzer, form, call);
        if (!args.count)
            FAIL(analyzer, STATUS_INVALID_QUERY, NULL, "%s has no arguments", form->name);
        return build_coalesce(analyzer, args, form->name);
    }
    case FORM_NULLIF:
        return analyze_nullif(analyzer, call->args);
    case FORM_DECODE:
        return analyze_search(analyzer, "<=>", call->args, form->name);
    case FORM_TYPEOF:
        return analyze_typeof(analyzer, call->args.items[0]);
    case FORM_STRUCT:
        return analyze_row(analyzer, call->args);
    case FORM_TRY:
        return analyze_try(analyzer, call);
    case FORM_INPUT_FILE_NAME:
        return analyze_input_file_name(analyzer, call);
    case FORM_GROUPING:
    case FORM_GROUPING_ID:
        return analyze_grouping(analyzer, form->variant == FORM_GROUPING_ID, call->args);
    default:
        return analyze_simple_form(analyzer, form, analyze_exprs(analyzer, call->args));
    }
}
