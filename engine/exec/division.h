/* engine/exec/division.h: how operators handle more rows than memory holds.
 *
 * An operator is written for rows that fit, and calls exec_check_room as it stores them. If it runs
 * out of room before it has passed any row on, its divider takes over. That runs the inputs again,
 * into partitions on disk, and then the same operator on each partition. A partition that is still
 * too large is divided in turn. */
#pragma once

#include "engine/exec/partitions.h"

#define DIVISION_PARTITIONS 32
/* Each level leaves a 32nd of the keys, so no input needs more. */
#define MAX_DIVISION_DEPTH 6

struct division {
    struct exec *exec;
    operator_fn *run;
    struct consumer *out;
};

/* A divider does all of the operator's work. `shares` has the rows of each input, or is NULL at
 * depth 0, where the inputs must be run. The arena lasts for the call. */
typedef enum status divider_fn(const struct division *division, struct arena *arena,
                               const struct share *shares, int depth, struct error *err);

/* Runs exec->node's operator and, if that has no room, its divider. */
enum status division_run(const struct division *division, divider_fn *divider, struct error *err);
/* Has the node go straight to its divider from now on. A divider says so of a node that it makes
 * for the same rows, which would otherwise run the input in vain each time that it is made. */
void division_skip_attempt(const struct exec *exec, const struct plan *node);
/* Calls a divider, in an arena of its own. */
enum status division_descend(const struct division *division, divider_fn *divider,
                             const struct share *shares, int depth, struct error *err);

/* One run of an operator that may be given up. */
struct attempt {
    struct memory memory;
    bool is_final; /* There is no other way, so the operator takes whatever memory it can get. */
    bool gives_only_unmatched_build_rows; /* For a join. */
    size_t
        finishing_bytes; /* If the operator knows: what it needs beyond the rows that it stores. */
    atomic_bool is_out_of_room;
    const atomic_bool *has_pushed; /* While division_attempt runs it. Otherwise NULL. */
};

/* Runs the operator for `node`, which is exec->node or a variant of it, on a share for each input.
 * Start the attempt from zeros and its two options. If there is no room, nothing is pushed, the
 * status is STATUS_OK, and is_out_of_room is set. */
enum status division_attempt(const struct division *division, const struct plan *node,
                             const struct share *shares, struct attempt *attempt,
                             struct error *err);

/* Takes the place of an input. */
struct stand_in {
    struct plan plan;
    struct share rows;
    const struct stand_in *next;
};

/* A plan that gives those rows, whenever exec or a node below it runs it. */
const struct plan *division_stand_in(struct exec *exec, struct arena *arena,
                                     struct column_list columns, const struct share *rows);

/* Whether an input of the running node only reads back rows that were stored, and if so which. */
bool division_stored_input(const struct exec *exec, const struct plan *input, struct share *rows);

/* The hashes that one input of a join has. Rows of the other that lack theirs can be dropped. */
struct hash_filter {
    uint64_t *words;
    size_t word_mask;
    bool is_complete; /* Until then rows are added to it, and afterwards tested. */
};

/* Divides an input, or those rows of it, by the hash of its keys. Volatile keys are left out. */
struct hashing {
    const struct plan *input;
    const struct share *rows;
    struct expr_list keys;
    int depth;
    struct hash_filter *filter; /* Or NULL. */
};
enum status division_hash(struct exec *exec, struct arena *arena, const struct hashing *hashing,
                          struct partitions **partitions, struct error *err);

divider_fn divide_groups, divide_join, divide_sort, divide_top_n, divide_window;
/* For the rows of a window that hashing cannot divide. */
divider_fn window_on_disk;
