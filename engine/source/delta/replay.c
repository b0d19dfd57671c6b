/* engine/source/delta/replay.c: reconciling actions. A snapshot shares the add actions that it
 * keeps with the one before, so a new commit costs little more than a pass over the files. */
#include "engine/source/delta/delta.h"

/* Past this many, a snapshot copies all of its actions into one. */
#define MAX_SEGMENTS 64

struct segment {
    atomic_int holder_count;
    struct arena *arena;
};

static void release_segment(void *object)
{
    struct segment *segment = object;
    if (--segment->holder_count == 0)
        arena_destroy(segment->arena);
}

static void hold_segment(struct arena *arena, struct segment *segment, struct delta_snapshot *next)
{
    segment->holder_count++;
    arena_defer(arena, release_segment, segment);
    LIST_PUSH(arena, &next->segments, segment);
}

/* What the log has made of one path so far. */
struct path_state {
    const struct action *add; /* Or NULL. */
};

struct replay {
    const struct log_reading *reading;
    struct map by_path;
    struct LIST_OF(struct path_state *) touched; /* In the order of the log. */
    /* The adds that are left. The first kept_count are the previous snapshot's. */
    struct LIST_OF(const struct action *) adds;
    int kept_count;
};

static bool is_about_file(const struct action *action)
{
    return action->kind == ACTION_ADD || action->kind == ACTION_REMOVE;
}

static void note_path(struct replay *replay, const struct action *action)
{
    struct arena *arena = replay->reading->arena;
    void **slot = map_slot(&replay->by_path, action->path, strlen(action->path));
    if (!*slot) {
        *slot = NEW(arena, struct path_state);
        LIST_PUSH(arena, &replay->touched, *slot);
    }
}

static struct path_state *state_of(const struct replay *replay, const struct action *action)
{
    return map_get(&replay->by_path, action->path, strlen(action->path));
}

/* A commit that gives a file a new deletion vector may add it before it removes the old pair. */
static void apply(struct replay *replay, const struct action *action,
                  struct delta_metadata *metadata)
{
    struct path_state *state = is_about_file(action) ? state_of(replay, action) : NULL;
    if (action->kind == ACTION_METADATA)
        metadata->text = action->text;
    else if (action->kind == ACTION_PROTOCOL)
        metadata->protocol_text = action->text;
    else if (action->kind == ACTION_ADD)
        state->add = action;
    else if (state && state->add &&
             delta_same_vector(replay->reading->arena, state->add->deletion_vector,
                               action->deletion_vector))
        state->add = NULL;
}

static enum status reconcile(struct replay *replay, const struct delta_snapshot *previous,
                             struct delta_metadata *metadata, struct error *err)
{
    struct action_groups groups = replay->reading->groups;
    struct arena *arena = replay->reading->arena;
    for (int i = 0; i < groups.count; i++) {
        for (int at = 0; at < groups.items[i].actions.count; at++) {
            if (is_about_file(&groups.items[i].actions.items[at]))
                note_path(replay, &groups.items[i].actions.items[at]);
        }
        TRY(work_check(replay->reading->request->work, err));
    }
    for (size_t i = 0; previous && i < previous->snapshot.file_count; i++) {
        const struct action *add = previous->snapshot.files[i].detail;
        struct path_state *state = state_of(replay, add);
        if (state)
            state->add = add;
        else
            LIST_PUSH(arena, &replay->adds, add);
    }
    replay->kept_count = replay->adds.count;
    for (int i = 0; i < groups.count; i++) {
        for (int at = 0; at < groups.items[i].actions.count; at++)
            apply(replay, &groups.items[i].actions.items[at], metadata);
    }
    for (int i = 0; i < replay->touched.count; i++) {
        if (replay->touched.items[i]->add)
            LIST_PUSH(arena, &replay->adds, replay->touched.items[i]->add);
    }
    return work_check(replay->reading->request->work, err);
}

static size_t text_bytes(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

static const struct action *copy_action(struct arena *arena, const struct action *action,
                                        struct error *err)
{
    struct action copy = *action;
    const char **texts[] = {&copy.path, &copy.partition_values, &copy.statistics,
                            &copy.deletion_vector, &copy.typed_values};
    size_t bytes = sizeof copy;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        bytes += text_bytes(*texts[i]);
    char *room = arena_try_alloc(arena, bytes, 1, err);
    for (size_t i = 0, at = sizeof copy; room && i < COUNT_OF(texts); i++) {
        if (*texts[i])
            *texts[i] = memcpy(room + at, *texts[i], text_bytes(*texts[i]));
        at += text_bytes(*texts[i]);
    }
    return room ? memcpy(room, &copy, sizeof copy) : NULL;
}

/* Moves the new adds, or all of them if that frees much, to where they last. */
static enum status keep_adds(struct replay *replay, const struct delta_snapshot *previous,
                             struct arena *arena, struct delta_snapshot *next, struct error *err)
{
    bool shares = previous && previous->segments.count < MAX_SEGMENTS &&
                  previous->held_count < 2 * (size_t)replay->kept_count;
    for (int i = 0; shares && i < previous->segments.count; i++)
        hold_segment(arena, previous->segments.items[i], next);
    next->held_count = shares ? previous->held_count : 0;
    struct arena *own = arena_create(arena->account);
    struct segment *segment = NEW(own, struct segment);
    segment->arena = own;
    hold_segment(arena, segment, next);
    for (int i = shares ? replay->kept_count : 0; i < replay->adds.count; i++, next->held_count++) {
        if (!(replay->adds.items[i] = copy_action(own, replay->adds.items[i], err)))
            return STATUS_OUT_OF_MEMORY;
    }
    return STATUS_OK;
}

static enum status make_files(const struct replay *replay, struct arena *arena,
                              struct delta_snapshot *next, struct error *err)
{
    const struct log_reading *reading = replay->reading;
    struct file_maker maker = {
        reading->request, &next->metadata,           arena,
        reading->arena,   {.arena = reading->arena}, .clue_days = {.arena = reading->arena}};
    struct logged_file *files =
        arena_try_alloc(arena, (size_t)replay->adds.count, sizeof *files, err);
    if (!files)
        return STATUS_OUT_OF_MEMORY;
    for (int i = 0; i < replay->adds.count; i++) {
        TRY(delta_make_file(&maker, replay->adds.items[i], &files[i], err));
        if (i % BATCH_ROWS == 0)
            TRY(work_check(reading->request->work, err));
    }
    next->snapshot.zoneless = maker.zoneless;
    next->snapshot.files = files;
    next->snapshot.file_count = (size_t)replay->adds.count;
    return STATUS_OK;
}

enum status delta_replay(const struct log_reading *reading, const struct delta_snapshot *previous,
                         struct arena *arena, struct delta_snapshot *next, struct error *err)
{
    struct replay replay = {reading, {.arena = reading->arena}};
    struct delta_metadata *metadata = &next->metadata;
    if (previous)
        *metadata =
            (struct delta_metadata){previous->metadata.text, previous->metadata.protocol_text};
    TRY(reconcile(&replay, previous, metadata, err));
    if (!metadata->text || !metadata->protocol_text)
        return error_set(err, STATUS_BAD_FILE, NULL, "the table's log has no %s action",
                         metadata->text ? "protocol" : "metaData");
    metadata->text = arena_strdup(arena, metadata->text);
    metadata->protocol_text = arena_strdup(arena, metadata->protocol_text);
    TRY(delta_parse_metadata(metadata, arena, err));
    TRY(keep_adds(&replay, previous, arena, next, err));
    TRY(make_files(&replay, arena, next, err));
    struct log_snapshot *snapshot = &next->snapshot;
    snapshot->format = &delta_format;
    snapshot->table_id = metadata->table_id;
    snapshot->columns = metadata->columns;
    snapshot->detail = next;
    for (int i = 0; i < metadata->partition_columns.count; i++)
        LIST_PUSH(arena, &snapshot->partition_columns,
                  metadata->columns.schema.items[metadata->partition_columns.items[i]].name);
    return log_seal(snapshot, arena, err);
}
