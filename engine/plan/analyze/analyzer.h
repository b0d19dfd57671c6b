/* engine/plan/analyze/analyzer.h: what the files of the analyzer share.
 *
 * The analyzer holds nothing but arena memory, so a failure fills the error and jumps straight back
 * to its entry point. Errors are placed at analyzer->position. */
#pragma once

#include <setjmp.h>

#include "base/text.h"
#include "engine/expr/make.h"
#include "engine/expr/sets.h"
#include "engine/plan/analyze.h"
#include "engine/plan/make.h"
#include "engine/sql/ast.h"

/* The columns that one table of a FROM clause offers, under the names that it gives them. */
struct range {
    const char *alias; /* Or NULL. */
    struct column_list columns;
    struct name_list names;
    bool *hidden; /* Or NULL. By column: USING replaced it, so only a qualified name finds it. */
    struct int_list
        hiding_order; /* The positions of those. As in Spark, alias.* starts with them. */
    struct map by_name;
};
struct ranges LIST_OF(struct range *);

/* A part of a FROM clause. The plan may have more columns than the ranges name. */
struct source {
    const struct plan *plan;
    struct ranges ranges;
    enum join_hint hint;
};

struct select;

/* Where names are looked up: one for each query, join condition and lambda being analyzed. */
struct scope {
    struct scope *outer;
    struct ranges ranges;
    struct select *select; /* Or NULL. */
    /* The clause being analyzed, for messages, unless aggregates are allowed in it. */
    const char *plain_clause;
    bool is_lambda;
    int64_t used_at; /* The analyzer's clock when a name was last found here. */
};

struct cte_scope;

struct analyzer {
    struct planning *planning;
    struct arena *arena;
    const struct analyzer_input *input; /* NULL for a lone expression. */
    struct position position;
    struct scope *scope;
    const struct cte_scope *ctes;
    struct ast_hints hints; /* Of the SELECT whose FROM clause is being analyzed. */
    struct map views, parameters, lambda_parameters, operand_variables;
    const char *view; /* The outermost view being analyzed, and where it was named. */
    struct position view_position;
    struct nesting nesting;
    int64_t clock;
    /* Counters that are compared before and after a part, to learn what it holds. */
    int64_t size, operand_repeats, volatile_calls, unshareable_uses;
    /* Above 0 while a part is analyzed for a second time. Such work is limited. */
    int repeating;
    int64_t repeated_size;
    int recursion_count;
    int subquery_count; /* Of the expressions of the query being analyzed. */
    struct error *err;
    jmp_buf failure;
};

/* analyzer.c */

/* Reports the error that analyzer->err holds already. */
_Noreturn void analyzer_raise(struct analyzer *analyzer);
#define FAIL(analyzer, code, hint, ...)                                                            \
    (error_set((analyzer)->err, code, hint, __VA_ARGS__), analyzer_raise(analyzer))
void analyzer_check(struct analyzer *analyzer, enum status status);
/* Pair it with nesting_leave. */
struct nesting analyzer_enter(struct analyzer *analyzer, int levels);
/* Counts levels that are put on top of what was made since analyzer_enter. */
void analyzer_wrap(struct analyzer *analyzer, int levels);
/* Counts work, in units of about one expression. */
void analyzer_spend(struct analyzer *analyzer, int64_t size);
/* "Did you mean ...?", or NULL. */
const char *suggestion_hint(struct analyzer *analyzer, const struct suggestion *suggestion);

/* build.c: constructors that fail by jumping. */

const struct expr *build_call(struct analyzer *analyzer, const struct function *function,
                              struct expr_list args);
/* second may be NULL. */
const struct expr *build_operator(struct analyzer *analyzer, const char *name,
                                  const struct expr *first, const struct expr *second);
const struct expr *build_named_call(struct analyzer *analyzer, const char *name,
                                    struct expr_list args);
const struct expr *build_cast(struct analyzer *analyzer, const struct expr *expr,
                              const struct type *type);
const struct expr *build_struct(struct analyzer *analyzer, struct name_list names,
                                struct expr_list values);
const struct expr *build_field(struct analyzer *analyzer, const struct expr *parent, int position);
/* `what` names the construct in messages. */
const struct expr *build_boolean(struct analyzer *analyzer, const struct expr *expr,
                                 const char *what);
/* condition, result, ..., and optionally the ELSE result. */
const struct expr *build_case(struct analyzer *analyzer, struct expr_list args, const char *what);
const struct expr *build_coalesce(struct analyzer *analyzer, struct expr_list args,
                                  const char *what);
const struct type *widen_type(struct analyzer *analyzer, const struct type *first,
                              const struct type *second, const char *what);
/* Casts each, in place, to the type that they all widen to, and returns it. */
const struct type *unify_types(struct analyzer *analyzer, struct expr_list exprs, const char *what);
/* Fails if the type holds a map. */
void check_comparable(struct analyzer *analyzer, const struct type *type, const char *what);
struct value fold_constant(struct analyzer *analyzer, const struct expr *expr, const char *what);
/* An expression that reads no column, as a value of that type. */
struct value analyze_constant(struct analyzer *analyzer, const struct ast_expr *ast,
                              enum type_id id, const char *what);
const struct column *build_column(struct analyzer *analyzer, const char *name,
                                  const struct type *type);
/* The input's columns, then the assigned ones. */
const struct plan *project_more(struct analyzer *analyzer, const struct plan *input,
                                struct assignments more);
/* Casts the plan's columns to the types of `targets`. */
const struct plan *project_as_types(struct analyzer *analyzer, const struct plan *plan,
                                    struct column_list targets);

/* replace.c */

/* Returns what stands in for expr, or NULL to go on to its arguments. */
typedef const struct expr *replace_fn(struct analyzer *analyzer, void *state,
                                      const struct expr *expr);
/* Works from the top down, and inside subqueries too. Parts that are constant stay as they are. */
const struct expr *replace_exprs(struct analyzer *analyzer, const struct expr *expr,
                                 replace_fn *replace, void *state);

/* scope.c */

struct range *range_create(struct analyzer *analyzer, const char *alias,
                           struct column_list columns);
/* A source of one range. aliases rename its columns, unless there are none. */
struct source source_create(struct analyzer *analyzer, const struct plan *plan, const char *alias,
                            struct column_list columns, struct name_list aliases);
/* The columns that * stands for, as one range. */
struct range *ranges_visible(struct analyzer *analyzer, struct ranges ranges);
/* Finds a column by its unqualified name, or returns false. */
bool ranges_find(struct analyzer *analyzer, struct ranges ranges, const char *name,
                 struct range **range, int *position);
void scope_push(struct analyzer *analyzer, struct scope *scope);
void scope_pop(struct analyzer *analyzer);
/* The innermost scope in which a name was found since the clock was at that time, or NULL. */
struct scope *scope_used_since(struct analyzer *analyzer, int64_t time);
/* The innermost scope that isn't a lambda's. */
struct scope *scope_of_query(struct analyzer *analyzer);
const struct expr *analyze_name(struct analyzer *analyzer, const struct ast_expr *ast);
const struct expr *analyze_field(struct analyzer *analyzer, const struct expr *parent,
                                 const char *name);

/* naming.c */

/* The expression's name as an output column. */
const char *default_name(struct analyzer *analyzer, const struct ast_expr *ast);

/* star.c */

struct named_exprs {
    struct name_list names;
    struct expr_list exprs;
};
void expand_star(struct analyzer *analyzer, const struct ast_expr *star, struct named_exprs *out);
/* A struct. Each field has its alias or its column's name, or else col1, col2 and so on. */
const struct expr *analyze_row(struct analyzer *analyzer, struct ast_exprs asts);

/* expression.c */

const struct expr *analyze_expr(struct analyzer *analyzer, const struct ast_expr *ast);
/* For a second use of the same text, which needs subquery columns of its own. */
const struct expr *analyze_again(struct analyzer *analyzer, const struct ast_expr *ast);
struct expr_list analyze_exprs(struct analyzer *analyzer, struct ast_exprs asts);
/* operand, search, result, ..., and optionally a default, as a CASE that uses that operator. */
const struct expr *analyze_search(struct analyzer *analyzer, const char *equality,
                                  struct ast_exprs asts, const char *what);
/* The condition of a clause that allows no aggregates, over these ranges. */
const struct expr *analyze_condition(struct analyzer *analyzer, const struct ast_expr *ast,
                                     struct ranges ranges, const char *clause);

/* An expression that one construct uses several times, such as the first operand of BETWEEN. */
struct operand {
    const struct ast_expr *ast;
    const struct expr *expr;
    const struct column *variable; /* Stands for a volatile or large one, which is computed once. */
    int uses;
};
struct operand operand_analyze(struct analyzer *analyzer, const struct ast_expr *ast);
const struct expr *operand_use(struct analyzer *analyzer, struct operand *operand);
/* Returns the finished construct. */
const struct expr *operand_finish(struct analyzer *analyzer, const struct operand *operand,
                                  const struct expr *body);

/* predicate.c */

/* Compares the operand with the other expression, by the operator of that name. */
const struct expr *compare_operand(struct analyzer *analyzer, const char *name,
                                   struct operand *operand, const struct ast_expr *other);
const struct expr *analyze_comparison(struct analyzer *analyzer, const struct ast_expr *ast);
const struct expr *analyze_between(struct analyzer *analyzer, const struct ast_expr *ast);
const struct expr *analyze_in(struct analyzer *analyzer, const struct ast_expr *ast);
const struct expr *analyze_like_list(struct analyzer *analyzer, const struct ast_expr *ast);
const struct expr *analyze_subquery(struct analyzer *analyzer, const struct ast_expr *ast);

/* parameter.c */

const struct expr *analyze_parameter(struct analyzer *analyzer, const struct ast_expr *ast);
/* If ast is a parameter that holds a string of no forced type, gives expr as `type` suggests. */
const struct expr *adapt_parameter(struct analyzer *analyzer, const struct ast_expr *ast,
                                   const struct expr *expr, const struct type *type);

/* call.c */
const struct expr *analyze_call(struct analyzer *analyzer, const struct ast_expr *ast);
void refuse_modifiers(struct analyzer *analyzer, const struct ast_expr *call);

/* forms.c */

enum form {
    FORM_IF,
    FORM_COALESCE,
    FORM_NVL2,
    FORM_NULLIF,
    FORM_ZEROIFNULL,
    FORM_DECODE,
    FORM_TYPEOF,
    FORM_STRUCT,
    FORM_CAST,
    FORM_TRY,
    FORM_GROUPING,
    FORM_GROUPING_ID,
    FORM_INPUT_FILE_NAME,
    FORM_EXPLODE, /* The rest are generators. */
    FORM_POSEXPLODE,
    FORM_INLINE,
    FORM_STACK,
    FORM_JSON_TUPLE,
};
/* The row of analyzer_functions that a call names, whose variant is a form, or NULL. Checks the
 * number of arguments. */
const struct function *find_form(struct analyzer *analyzer, const struct ast_expr *call);
const struct expr *analyze_form(struct analyzer *analyzer, const struct function *form,
                                const struct ast_expr *call);

/* file_name.c */
const struct expr *analyze_input_file_name(struct analyzer *analyzer, const struct ast_expr *call);

/* generator.c */

struct generator {
    struct plan node;          /* A GENERATE with no input yet. */
    struct assignments fields; /* Computed from its element, for inline and its kin. */
    struct column_list output;
};
bool is_generator(struct analyzer *analyzer, const struct ast_expr *ast);
struct generator analyze_generator(struct analyzer *analyzer, const struct ast_expr *call,
                                   struct name_list aliases);
const struct plan *apply_generator(struct analyzer *analyzer, const struct plan *input,
                                   const struct generator *generator);

/* from.c, join.c, pivot.c */
struct source analyze_from(struct analyzer *analyzer, const struct ast_from *from);
struct source analyze_join(struct analyzer *analyzer, const struct ast_from *from);
/* Adds the rows of from->call to each row of left. */
struct source analyze_generated(struct analyzer *analyzer, struct source left,
                                const struct ast_from *from, bool outer);
struct source analyze_pivot(struct analyzer *analyzer, const struct ast_from *from);
struct source analyze_unpivot(struct analyzer *analyzer, const struct ast_from *from);

/* query.c, select.c, cte.c. A query's plan has exactly its columns, under their names. */
const struct plan *analyze_nested_query(struct analyzer *analyzer, const struct ast_query *query);
const struct plan *analyze_select(struct analyzer *analyzer, const struct ast_query *query);
int64_t analyze_row_count(struct analyzer *analyzer, const struct ast_expr *ast,
                          const char *clause);
/* The queries of a set operation, which must have as many columns. */
struct plan_list analyze_operands(struct analyzer *analyzer, struct ast_queries operands,
                                  const char *what);
/* UNION ALL of at least one plan. */
const struct plan *unite_plans(struct analyzer *analyzer, struct plan_list plans);
/* Fails unless the two have as many columns. */
void check_same_width(struct analyzer *analyzer, const struct plan *first,
                      const struct plan *second, const char *what);
/* Puts the query's CTEs in analyzer->ctes. */
void define_ctes(struct analyzer *analyzer, const struct ast_query *query);
/* A CTE, view or dataset, as a source of one range. */
struct source analyze_table(struct analyzer *analyzer, const char *name, const char *alias,
                            struct log_point point);
