/* engine/storage/list.c: finding the files that a path names, inside the allowed roots. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/storage/remote/objects.h"
#include "engine/storage/storage_internal.h"

#define MAX_FOLDER_DEPTH 64
#define FILES_PER_TASK 256
/* The kernel stamps files from a clock that ticks every 10 ms at the slowest. A file system that
 * keeps whole seconds may round to two. */
#define SETTLE_NS 20000000LL
#define COARSE_SETTLE_NS 2100000000LL

struct listing {
    struct work *work;
    const struct storage_roots *roots;
    struct arena *arena;
    struct file_list found;
    int relative_at;
    struct glob glob;
    bool *passes_log;
};

/* A folder being walked, and those that led to it. */
struct visit {
    const char *path, *resolved;
    const struct visit *parent;
    int depth;
};

enum status too_many_files(struct error *err)
{
    return error_set(err, STATUS_LIMIT_EXCEEDED, "Register a part of it, or merge its files.",
                     "the path names more than %d files", MAX_LISTED_FILES);
}

bool name_may_be_log(const char *name)
{
    return strstr(name, "_delta_log") || strstr(name, ".metadata.json") || strstr(name, ".hoodie");
}

static int compare_paths(const void *a, const void *b)
{
    const struct file_stat *left = a, *right = b;
    return strcmp(left->path + left->relative_at, right->path + right->relative_at);
}

void files_append_sorted(struct arena *arena, struct file_list *files, struct file_list found)
{
    if (found.count > 1)
        qsort(found.items, (size_t)found.count, sizeof *found.items, compare_paths);
    /* Two "**" can reach one file twice. */
    for (int i = 0; i < found.count; i++) {
        if (i == 0 || strcmp(found.items[i - 1].path, found.items[i].path) != 0)
            LIST_PUSH(arena, files, found.items[i]);
    }
}

/* Gives false at the end, and after a failure, which it leaves in *status. */
static bool next_entry(DIR *directory, const char *path, const struct dirent **entry,
                       enum status *status, struct error *err)
{
    if (*status != STATUS_OK)
        return false;
    errno = 0;
    if (!(*entry = readdir(directory)) && errno)
        *status = error_from_errno(err, "could not list \"%s\"", path);
    return *entry;
}

/* Where the names below a folder start in their paths. */
static int names_start(const char *folder)
{
    return folder[1] ? (int)strlen(folder) + 1 : 1;
}

static enum status walk_folder(struct listing *listing, const struct visit *folder, int pattern,
                               struct error *err);

/* Steps into a folder's entry, which matches the patterns before `pattern`. */
static enum status walk_entry(struct listing *listing, const struct visit *folder,
                              const struct dirent *entry, int pattern, bool folders_only,
                              struct error *err)
{
    const char *path = path_join(listing->arena, folder->path, entry->d_name);
    struct visit child = {path, NULL, folder, folder->depth + 1};
    int type = entry->d_type;
    if (type == DT_LNK || type == DT_UNKNOWN) {
        struct stat info;
        if (stat(path, &info) != 0)
            return STATUS_OK;
        type = IFTODT(info.st_mode);
    }
    if (type != DT_DIR && (type != DT_REG || folders_only || pattern < listing->glob.parts.count))
        return STATUS_OK;
    if (type == DT_REG && glob_skips_file(&listing->glob, entry->d_name))
        return STATUS_OK;
    if (type == DT_DIR && entry->d_type != DT_LNK) {
        child.resolved = path_join(listing->arena, folder->resolved, entry->d_name);
        if (roots_forbid(listing->roots, child.resolved))
            return STATUS_OK;
    }
    if (type != entry->d_type)
        TRY(storage_resolve(listing->roots, path, listing->arena, &child.resolved, err));
    if (type == DT_DIR)
        return walk_folder(listing, &child, pattern, err);
    if (listing->found.count == MAX_LISTED_FILES)
        return too_many_files(err);
    LIST_PUSH(listing->arena, &listing->found,
              (struct file_stat){
                  .path = path, .relative_at = listing->relative_at, .roots = listing->roots});
    return STATUS_OK;
}

static enum status match_entry(struct listing *listing, const struct visit *folder,
                               const struct dirent *entry, int pattern, struct error *err)
{
    if (pattern == listing->glob.parts.count)
        return walk_entry(listing, folder, entry, pattern, false, err);
    const char *text = listing->glob.parts.items[pattern];
    if (strcmp(text, "**") == 0) {
        if (pattern + 1 < listing->glob.parts.count)
            TRY(walk_entry(listing, folder, entry, pattern, true, err));
        return match_entry(listing, folder, entry, pattern + 1, err);
    }
    if (fnmatch(text, entry->d_name, FNM_EXTMATCH) != 0)
        return STATUS_OK;
    return walk_entry(listing, folder, entry, pattern + 1, false, err);
}

static enum status walk_folder(struct listing *listing, const struct visit *folder, int pattern,
                               struct error *err)
{
    TRY(work_check(listing->work, err));
    for (const struct visit *above = folder->parent; above; above = above->parent) {
        if (strcmp(above->resolved, folder->resolved) == 0)
            return STATUS_OK;
    }
    if (folder->depth > MAX_FOLDER_DEPTH)
        return error_set(err, STATUS_LIMIT_EXCEEDED, NULL,
                         "folder \"%s\" is more than %d levels deep", folder->path,
                         MAX_FOLDER_DEPTH);
    DIR *directory = opendir(folder->path);
    if (!directory)
        return errno == ENOENT ? STATUS_OK
                               : error_from_errno(err, "could not list \"%s\"", folder->path);
    enum status status = storage_check_open(listing->roots, dirfd(directory), folder->path, err);
    for (const struct dirent *entry; next_entry(directory, folder->path, &entry, &status, err);) {
        *listing->passes_log |= name_may_be_log(entry->d_name);
        if (!name_is_hidden(entry->d_name))
            status = match_entry(listing, folder, entry, pattern, err);
    }
    closedir(directory);
    return status;
}

static void set_version(struct file_stat *file, const struct stat *info, int64_t now_ns)
{
    file->bytes = info->st_size;
    file->modified_ns = stamp_ns(info->st_mtim);
    file->inode = (int64_t)info->st_ino;
    file->changed_ns = MAX(stamp_ns(info->st_ctim), 1);
    file->unsettled =
        llabs(now_ns - file->changed_ns) < (info->st_ctim.tv_nsec ? SETTLE_NS : COARSE_SETTLE_NS);
}

struct stat_run {
    struct file_list files;
    int folder; /* The listed one, from which paths are shorter to look up. */
    int64_t now_ns;
};

/* A file that has gone since it was listed is left with no bytes. */
static enum status stat_files(void *state, size_t task, int lane, struct error *err)
{
    (void)lane;
    const struct stat_run *run = state;
    size_t end = MIN((task + 1) * FILES_PER_TASK, (size_t)run->files.count);
    for (size_t i = task * FILES_PER_TASK; i < end; i++) {
        struct file_stat *file = &run->files.items[i];
        struct stat info;
        if (fstatat(run->folder, file->path + file->relative_at, &info, 0) == 0)
            set_version(file, &info, run->now_ns);
        else if (errno != ENOENT)
            return error_from_errno(err, "could not check file \"%s\"", file->path);
    }
    return STATUS_OK;
}

static enum status list_folder(struct listing *listing, const char *folder, struct file_list *files,
                               struct error *err)
{
    listing->relative_at = names_start(folder);
    TRY(walk_folder(listing, &(struct visit){folder, folder}, 0, err));
    struct stat_run run = {listing->found, open(folder, O_PATH | O_CLOEXEC),
                           clock_wall_us() * 1000};
    if (run.folder < 0)
        return error_from_errno(err, "could not list \"%s\"", folder);
    size_t count = (size_t)run.files.count;
    enum status status =
        work_run(listing->work, DIVIDE_UP(count, FILES_PER_TASK), stat_files, &run, err);
    close(run.folder);
    TRY(status);
    struct file_list filled = {run.files.items};
    for (size_t i = 0; i < count; i++) {
        if (run.files.items[i].bytes > 0)
            filled.items[filled.count++] = run.files.items[i];
    }
    files_append_sorted(listing->arena, files, filled);
    return STATUS_OK;
}

/* Succeeds if realpath would give the path as it is, like that of a registered dataset. The kernel
 * tells in one walk, where realpath walks again for each folder. */
static bool stat_if_resolved(const char *path, struct stat *info)
{
    if (path[0] != '/' || strstr(path, "/.") || strstr(path, "//") || !*path_name(path))
        return false;
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    int descriptor = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    if (descriptor < 0)
        return false;
    bool is_known = fstat(descriptor, info) == 0;
    close(descriptor);
    return is_known;
}

enum status storage_list(struct work *work, const struct storage_roots *roots, const char *path,
                         struct arena *arena, struct file_list *files, bool *passes_log,
                         struct error *err)
{
    struct listing listing = {
        .work = work, .roots = roots, .arena = arena, .passes_log = passes_log};
    TRY(path_resolve(arena, NULL, path, &path, err));
    if (!path_is_url(path) && strpbrk(path, GLOB_CHARACTERS) && access(path, F_OK) != 0)
        path = glob_split(arena, path, &listing.glob);
    const char *resolved;
    int64_t now_ns = clock_wall_us() * 1000;
    struct stat info;
    if (stat_if_resolved(path, &info)) {
        TRY(roots_check(roots, path, resolved = arena_strdup(arena, path), err));
    } else {
        TRY(storage_resolve(roots, path, arena, &resolved, err));
        if (path_is_url(resolved))
            return remote_list(work, roots, resolved, arena, files, passes_log, err);
        if (stat(resolved, &info) != 0)
            return error_from_errno(err, "could not find \"%s\"", path);
    }
    if (S_ISDIR(info.st_mode))
        return list_folder(&listing, resolved, files, err);
    if (!S_ISREG(info.st_mode))
        return error_set(err, STATUS_BAD_REQUEST, NULL, "\"%s\" is not a file or a folder", path);
    struct file_stat file = {resolved, .relative_at = (int)(path_name(resolved) - resolved),
                             .roots = roots};
    set_version(&file, &info, now_ns);
    LIST_PUSH(arena, files, file);
    return STATUS_OK;
}

enum status storage_stat(struct work *work, const struct storage_roots *roots, const char *path,
                         struct arena *arena, struct file_stat *file, struct error *err)
{
    TRY(storage_resolve(roots, path, arena, &path, err));
    if (path_is_url(path))
        return remote_stat(work, roots, path, arena, file, err);
    int64_t now_ns = clock_wall_us() * 1000;
    struct stat info;
    if (stat(path, &info) != 0)
        return error_from_errno(err, "could not find \"%s\"", path);
    if (!S_ISREG(info.st_mode))
        return error_set(err, STATUS_PATH_NOT_FOUND, NULL, "\"%s\" is not a file", path);
    *file = (struct file_stat){path, .relative_at = (int)(path_name(path) - path), .roots = roots};
    set_version(file, &info, now_ns);
    return STATUS_OK;
}

void storage_folder_version(struct file_stat *folder)
{
    int64_t now_ns = clock_wall_us() * 1000;
    struct stat info;
    folder->unsettled = true;
    if (!path_is_url(folder->path) && stat(folder->path, &info) == 0)
        set_version(folder, &info, now_ns);
}

static enum status add_entry(struct listing *listing, int folder, const char *path,
                             struct error *err)
{
    struct file_stat file = {path, .relative_at = listing->relative_at, .roots = listing->roots};
    int64_t now_ns = clock_wall_us() * 1000;
    struct stat info;
    if (fstatat(folder, path + file.relative_at, &info, 0) != 0)
        return errno == ENOENT ? STATUS_OK : error_from_errno(err, "could not check \"%s\"", path);
    set_version(&file, &info, now_ns);
    if (S_ISREG(info.st_mode))
        LIST_PUSH(listing->arena, &listing->found, file);
    return work_check(listing->work, err);
}

enum status storage_entries(struct work *work, const struct storage_roots *roots,
                            const char *folder, const char *after, struct arena *arena,
                            struct file_list *files, struct error *err)
{
    enum status status = storage_resolve(roots, folder, arena, &folder, err);
    if (status != STATUS_OK)
        return status == STATUS_PATH_NOT_FOUND ? STATUS_OK : status;
    if (path_is_url(folder))
        return remote_entries(work, roots, folder, after, arena, files, err);
    DIR *directory = opendir(folder);
    if (!directory)
        return errno == ENOENT || errno == ENOTDIR
                   ? STATUS_OK
                   : error_from_errno(err, "could not list \"%s\"", folder);
    struct listing listing = {work, roots, arena, {0}, names_start(folder)};
    status = storage_check_open(roots, dirfd(directory), folder, err);
    for (const struct dirent *entry; next_entry(directory, folder, &entry, &status, err);) {
        if (entry->d_type != DT_DIR && (!after || strcmp(entry->d_name, after) > 0))
            status =
                add_entry(&listing, dirfd(directory), path_join(arena, folder, entry->d_name), err);
    }
    closedir(directory);
    files_append_sorted(arena, files, listing.found);
    return status;
}
