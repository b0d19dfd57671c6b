/* engine/spark/verify.c: Spark reads whatever lies at a path, so only a look afterwards shows that
 * it read the versions that the statement pinned. */
#include "engine/source/table.h"
#include "engine/spark/script.h"
#include "engine/storage/path.h"

/* This many neighbours in a bucket are looked at by listing their folder, not one by one. */
#define MIN_LISTED_FILES 16

/* Consecutive files of an input. Several are in one folder of a bucket. */
struct stretch {
    const struct input *input;
    int first, count;
};

struct verifying {
    struct work *work;
    struct LIST_OF(struct stretch) stretches;
};

static const struct file_stat *stat_at(const struct input *input, int at)
{
    return &input->table->files[input->files.items[at]].stat;
}

/* `now` is NULL if the file has gone. */
static enum status compare_versions(const struct file_stat *then, const struct file_stat *now,
                                    struct error *err)
{
    if (now && now->bytes == then->bytes && now->changed_ns == then->changed_ns &&
        now->inode == then->inode)
        return STATUS_OK;
    return error_set(err, STATUS_FILE_CHANGED, "Send the request again.",
                     "file \"%s\" changed while Spark was reading it", then->path);
}

static enum status verify_one(struct work *work, const struct input *input, int at,
                              struct arena *arena, struct error *err)
{
    const struct file_stat *then = stat_at(input, at);
    /* A file that never changes can still be lost, and Spark would not miss one of a table. */
    if (!then->changed_ns) {
        struct file *file = NULL;
        if (file_open(then, &file, err) != STATUS_OK)
            return table_blame_file(input->table, (size_t)input->files.items[at], NULL, err);
        file_close(file);
        return STATUS_OK;
    }
    struct file_stat now;
    enum status status = storage_stat(work, then->roots, then->path, arena, &now, err);
    if (status != STATUS_OK && status != STATUS_PATH_NOT_FOUND)
        return status;
    return compare_versions(then, status == STATUS_OK ? &now : NULL, err);
}

static enum status verify_listed(struct work *work, struct stretch stretch, struct arena *arena,
                                 struct error *err)
{
    const char *folder = path_parent(arena, stat_at(stretch.input, stretch.first)->path);
    struct file_list entries = {0};
    struct map by_path = {.arena = arena};
    TRY(storage_entries(work, roots_of_folder(arena, folder), folder, NULL, arena, &entries, err));
    for (int i = 0; i < entries.count; i++) {
        struct file_stat *now = &entries.items[i];
        *map_slot(&by_path, now->path, strlen(now->path)) = now;
    }
    for (int i = 0; i < stretch.count; i++) {
        const struct file_stat *then = stat_at(stretch.input, stretch.first + i);
        TRY(compare_versions(then, map_get(&by_path, then->path, strlen(then->path)), err));
    }
    return STATUS_OK;
}

static enum status verify_stretch(void *state, size_t task, int lane, struct error *err)
{
    (void)lane;
    const struct verifying *verifying = state;
    struct stretch stretch = verifying->stretches.items[task];
    struct arena *arena = arena_create(&verifying->work->memory);
    enum status status =
        stretch.count > 1 ? verify_listed(verifying->work, stretch, arena, err)
                          : verify_one(verifying->work, stretch.input, stretch.first, arena, err);
    arena_destroy(arena);
    return status;
}

static struct stretch next_stretch(const struct input *input, int first)
{
    const struct file_stat *stat = stat_at(input, first);
    size_t folder_bytes = (size_t)(path_name(stat->path) - stat->path);
    int end = first + 1;
    for (; path_is_s3(stat->path) && stat->changed_ns && end < input->files.count; end++) {
        const char *path = stat_at(input, end)->path;
        if (strncmp(path, stat->path, folder_bytes) != 0 || strchr(path + folder_bytes, '/'))
            break;
    }
    return (struct stretch){input, first, end - first < MIN_LISTED_FILES ? 1 : end - first};
}

enum status verify_inputs(const struct script *script, struct error *err)
{
    struct verifying verifying = {script->planning->work};
    for (int i = 0; i < script->inputs.count; i++) {
        const struct input *input = script->inputs.items[i];
        for (int at = 0; at < input->files.count;) {
            struct stretch stretch = next_stretch(input, at);
            LIST_PUSH(script->arena, &verifying.stretches, stretch);
            at += stretch.count;
        }
    }
    return work_run(verifying.work, (size_t)verifying.stretches.count, verify_stretch, &verifying,
                    err);
}
