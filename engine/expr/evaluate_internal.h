/* engine/expr/evaluate_internal.h: the evaluator's nodes, and the row sets that they run on.
 *
 * Expressions compile to a graph in which equal subexpressions are one node. A node is evaluated
 * for a scope: the whole batch, or those rows of an outer scope that reach a branch. It remembers
 * its result until that scope closes, and inner scopes pick their rows from it. */
#pragma once

#include "base/map.h"
#include "engine/expr/evaluate.h"

#define NO_COLUMN (-1)
#define SEVERAL_COLUMNS (-2)
#define COSTLY 12

struct node {
    const struct expr *expr;
    struct node **args;
    int column; /* The position of the one input column that it reads, or a value above. */
    struct result *results; /* For the open scopes, innermost first. */
    struct vector constant; /* Once has_constant. */
    bool has_constant;
    bool may_swell; /* A number in the input sets the size of a value in it, as in repeat. */
    /* The vector operations that it takes, or COSTLY if it is more than a few plain ones. */
    int cost;
    bool is_brief; /* Even for a long string, it takes about as long as fetching the value. */
    struct entry_memo *memo; /* Set if working once for each dictionary entry can pay. */
    union {
        bool must_pick;           /* CASE and COALESCE: blending has failed. */
        void *local;              /* CALL: the kernel's. */
        const struct in_set *set; /* IN, once it has run. */
        struct {                  /* LAMBDA: args are the outer columns that the body reads. */
            struct evaluator *body;
            int capture_count;
            struct arena *scratch; /* For one run of the body. */
        } lambda;
    };
};

struct scope {
    struct evaluator *evaluator;
    struct arena *scratch;
    size_t count;
    struct scope *outer;    /* NULL for a whole batch. */
    const uint32_t *rows;   /* Of the outer scope. */
    struct vector *columns; /* Of a whole batch. */
    const struct scope *root;
    struct result *results;
};

struct evaluator {
    struct arena *arena;
    struct column_list input;
    struct node **roots;
    int root_count;
    struct map nodes_by_hash;
};

/* Gives a vector of any form. */
enum status node_evaluate(struct node *node, struct scope *scope, struct vector *out,
                          struct error *err);
/* The same, but never a dictionary. */
enum status node_evaluate_decoded(struct node *node, struct scope *scope, struct vector *out,
                                  struct error *err);
/* Evaluates for some rows of a scope, ascending and at least one. */
enum status node_evaluate_rows(struct node *node, struct scope *scope, const uint32_t *rows,
                               size_t count, struct vector *out, struct error *err);

/* branch.c: AND and OR, CASE, COALESCE and TRY. */
enum status evaluate_connective(struct node *node, struct scope *scope, struct vector *out,
                                struct error *err);
enum status evaluate_case(struct node *node, struct scope *scope, struct vector *out,
                          struct error *err);
enum status evaluate_coalesce(struct node *node, struct scope *scope, struct vector *out,
                              struct error *err);
enum status evaluate_try(struct node *node, struct scope *scope, struct vector *out,
                         struct error *err);

/* in_set.c */
enum status evaluate_in(struct node *node, struct scope *scope, struct vector *out,
                        struct error *err);

/* lambda.c: the lambda that a call in this scope is handed. */
enum status lambda_bind(struct node *node, struct scope *scope, const struct lambda **lambda,
                        struct error *err);
