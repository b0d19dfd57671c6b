/* engine/exec/window/divide.c: a window whose rows do not fit in memory.
 *
 * Hashing sets partitions apart until they fit. Those that never do are sorted on disk, and
 * computed there. */
#include "engine/exec/division.h"
#include "engine/exec/window/stored.h"

enum status window_on_disk(const struct division *division, struct arena *arena,
                           const struct share *shares, int depth, struct error *err)
{
    (void)depth;
    struct exec exec = *division->exec;
    struct window_layout layout;
    TRY(window_plan(&exec, arena, &layout, err));
    const struct plan *input = exec.node->inputs.items[0];
    if (shares)
        input = division_stand_in(&exec, arena, input->output, shares);
    struct planning planning = {arena};
    input = plan_project(arena, input, assign_new_columns(&planning, layout.shape.exprs));

    struct plan sort = {PLAN_SORT};
    for (int i = 0; i < layout.shape.keys.count; i++) {
        struct sort_key key = layout.shape.keys.items[i];
        key.expr = expr_column(arena, input->output.items[layout.shape.key_positions[i]]);
        LIST_PUSH(arena, &sort.order.keys, key);
    }
    /* Presorted rows too: their partitions must follow the keys in turn, as their results will. */
    if (sort.order.keys.count) {
        input = plan_over(arena, input, sort);
        division_skip_attempt(&exec, input);
    }
    struct partitions *sorted;
    TRY(partitions_fill(&exec, arena, &(struct partitioning){input, NULL, 1, .is_on_disk = true},
                        &sorted, err));
    struct share all = partitions_share(sorted, 0, 1);
    input = division_stand_in(&exec, arena, input->output, &all);
    return stored_window_push(&exec, arena, &layout, input, partitions_rows(sorted), division->out,
                              err);
}

enum status divide_window(const struct division *division, struct arena *arena,
                          const struct share *shares, int depth, struct error *err)
{
    divider_fn *divider =
        division->exec->node->window.partition_by.count ? divide_groups : window_on_disk;
    return divider(division, arena, shares, depth, err);
}
