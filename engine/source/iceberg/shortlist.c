/* engine/source/iceberg/shortlist.c: lists a metadata folder, and follows its hint. */
#include "engine/source/iceberg/shortlist.h"

#include <stdlib.h>
#include <uuid/uuid.h>

#include "engine/storage/path.h"

#define MAX_HINT_BYTES 1024
#define ASPECT_SHORTLIST 0x1ceb0002
#define ASPECT_HINT 0x1ceb0003

static const char *const suffixes[] = {".gz.metadata.json", ".metadata.json.gz", ".metadata.json"};

enum naming { BY_RENAME, BY_CATALOG, UNNUMBERED };

struct numbered {
    const struct file_stat *file;
    enum naming naming;
    int64_t number;
};

/* The length of a metadata file's name without its suffix, or 0 for any other name. */
static size_t stem_length(const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        size_t suffix_length = strlen(suffixes[i]);
        if (length > suffix_length && strcmp(name + length - suffix_length, suffixes[i]) == 0)
            return length - suffix_length;
    }
    return 0;
}

bool metadata_is_file(const char *path)
{
    return stem_length(path_name(path)) > 0;
}

static struct numbered number_of(const struct file_stat *file)
{
    const char *name = path_name(file->path), *digits = name + (name[0] == 'v');
    const char *stem_end = name + stem_length(name), *end = digits + strspn(digits, "0123456789");
    uuid_t id;
    /* A file that is yet to be renamed has a bare UUID, which may start with a number too. */
    if (stem_end == name || end == digits ||
        (stem_end - name == UUID_STR_LEN - 1 && uuid_parse_range(name, stem_end, id) == 0))
        return (struct numbered){file, UNNUMBERED};
    enum naming naming = end == stem_end ? BY_RENAME : *end == '-' ? BY_CATALOG : UNNUMBERED;
    return (struct numbered){file, naming, strtoll(digits, NULL, 10)};
}

bool metadata_is_by_catalog(const struct file_stat *file)
{
    return number_of(file).naming == BY_CATALOG;
}

bool metadata_is_just_below(const char *lower_path, const char *path)
{
    struct file_stat files[] = {{lower_path}, {path}};
    struct numbered lower = number_of(&files[0]), upper = number_of(&files[1]);
    return lower.naming == BY_CATALOG && upper.naming == BY_CATALOG &&
           lower.number == upper.number - 1;
}

static int highest_first(const void *a, const void *b)
{
    const struct numbered *left = a, *right = b;
    if (left->naming != right->naming)
        return left->naming < right->naming ? -1 : 1;
    if (left->number != right->number)
        return left->number > right->number ? -1 : 1;
    return strcmp(left->file->path, right->file->path);
}

static bool is_tie(struct numbered a, struct numbered b)
{
    return a.naming == b.naming && a.number == b.number;
}

static void keep_file(struct arena *arena, struct file_list *list, struct file_stat file)
{
    file.path = arena_strdup(arena, file.path);
    file.etag = file.etag ? arena_strdup(arena, file.etag) : NULL;
    LIST_PUSH(arena, list, file);
}

/* A second table, or one that was set back, counts again from a lower number. So it has the highest
 * number that two files share or, if the earlier files are gone, the one below the first gap.
 * Failing those, it has the file that was written last. */
static void shortlist_numbered(const struct numbered *files, int count, struct arena *arena,
                               struct shortlist *shortlist)
{
    const struct numbered *leader = files, *shared = NULL, *latest = NULL, *below_gap = NULL;
    for (const struct numbered *each = files; each < files + count; each++) {
        leader = each->naming == leader->naming ? leader : each;
        if (is_tie(*each, *leader)) {
            keep_file(arena, &shortlist->leaders, *each->file);
            continue;
        }
        if (each->naming == BY_CATALOG && each->number == leader->number - 1 &&
            shortlist->parents.count < MAX_RIVALS)
            keep_file(arena, &shortlist->parents, *each->file);
        if (!below_gap && each->number < each[-1].number - 1)
            below_gap = each;
        if (!shared && each + 1 < files + count && is_tie(each[0], each[1]))
            shared = each;
        if (each == below_gap ||
            (shared && is_tie(*each, *shared) && shortlist->strangers.count < MAX_RIVALS))
            keep_file(arena, &shortlist->strangers, *each->file);
        else if (each->file->modified_ns > (latest ? latest : leader)->file->modified_ns)
            latest = each;
    }
    if (latest)
        keep_file(arena, &shortlist->strangers, *latest->file);
}

static const char *metadata_folder(const struct log_request *request)
{
    return path_join(request->arena, request->path, "metadata");
}

static enum status list_folder(void *state, struct cache_item *item, struct error *err)
{
    const struct log_request *request = state;
    struct shortlist *shortlist = item->object = NEW(item->arena, struct shortlist);
    struct file_list files = {0};
    shortlist->lists.arena = item->arena;
    TRY(storage_entries(request->work, request->roots, metadata_folder(request), NULL,
                        request->arena, &files, err));
    struct numbered *numbered = RAW_ARRAY(request->arena, struct numbered, files.count);
    int count = 0;
    for (int i = 0; i < files.count; i++) {
        numbered[count] = number_of(&files.items[i]);
        count += numbered[count].naming != UNNUMBERED;
        const char *name = path_name(files.items[i].path);
        if (strncmp(name, "snap-", strlen("snap-")) == 0)
            *map_slot(&shortlist->lists, name, strlen(name)) = shortlist;
        if (strcmp(name, HINT_NAME) == 0)
            keep_file(item->arena, &shortlist->hint, files.items[i]);
    }
    qsort(numbered, (size_t)count, sizeof *numbered, highest_first);
    shortlist_numbered(numbered, count, item->arena, shortlist);
    return STATUS_OK;
}

static enum status look_again(const struct log_request *request, struct file_list before,
                              struct file_list *now, struct error *err)
{
    for (int i = 0; i < before.count; i++)
        TRY(log_look_for(request, before.items[i].path, now, err));
    return STATUS_OK;
}

/* A local folder is listed again only once its names have changed. A web server lists none. */
enum status shortlist_find(const struct log_request *request, struct shortlist *shortlist,
                           struct error *err)
{
    struct file_stat folder = {metadata_folder(request)};
    *shortlist = (struct shortlist){0};
    if (path_is_http(folder.path))
        return log_look_for(request, path_join(request->arena, folder.path, HINT_NAME),
                            &shortlist->hint, err);
    storage_folder_version(&folder);
    void *object = NULL;
    TRY(log_remember(request, SHELF_METADATA, &folder, ASPECT_SHORTLIST, list_folder,
                     (void *)request, request->arena, &object, err));
    const struct shortlist *listed = object;
    if (folder.unsettled) {
        *shortlist = *listed;
        return STATUS_OK;
    }
    shortlist->parents = listed->parents;
    shortlist->lists = listed->lists;
    TRY(look_again(request, listed->hint, &shortlist->hint, err));
    TRY(look_again(request, listed->leaders, &shortlist->leaders, err));
    return look_again(request, listed->strangers, &shortlist->strangers, err);
}

struct hint_read {
    struct work *work;
    const struct file_stat *file;
};

static enum status read_hint(void *state, struct cache_item *item, struct error *err)
{
    const struct hint_read *read = state;
    const char *text = "";
    if (read->file->bytes <= MAX_HINT_BYTES)
        TRY(storage_read(read->work, read->file, 1, item->arena, &text, err));
    text += strspn(text, " \t\r\n");
    item->object = arena_strndup(item->arena, text, strcspn(text, " \t\r\n"));
    return STATUS_OK;
}

static enum status look_for_stem(const struct log_request *request, const char *stem,
                                 struct file_list *files, struct error *err)
{
    int count = files->count;
    for (size_t i = COUNT_OF(suffixes); i > 0 && files->count == count; i--) {
        const char *name = arena_printf(request->arena, "%s%s", stem, suffixes[i - 1]);
        TRY(log_look_for(request, path_join(request->arena, metadata_folder(request), name), files,
                         err));
    }
    return STATUS_OK;
}

/* Follows the numbers from the hinted one for as long as there are files. */
static enum status follow_numbers(const struct log_request *request, int64_t number,
                                  struct file_list *found, struct error *err)
{
    for (; number < INT64_MAX; number++) {
        struct file_list next = {0};
        TRY(work_check(request->work, err));
        TRY(look_for_stem(request, arena_printf(request->arena, "v%lld", (long long)number), &next,
                          err));
        if (next.count == 0)
            break;
        *found = next;
    }
    return STATUS_OK;
}

static bool reaches_number(struct file_list leaders, int64_t number)
{
    for (int i = 0; i < leaders.count; i++) {
        if (number_of(&leaders.items[i]).number >= number)
            return true;
    }
    return false;
}

/* The leader of a catalog's table that is past the hinted number, or NULL. */
static const struct file_stat *passes_number(struct file_list leaders, int64_t number)
{
    /* Those that were committed by renaming come first, and then the hint is about them. */
    struct numbered first = leaders.count ? number_of(leaders.items) : (struct numbered){0};
    return first.naming == BY_CATALOG && first.number > number ? first.file : NULL;
}

/* If one of the leaders has that name, drops those that tie with it. */
static bool break_tie(struct arena *arena, struct file_list *leaders, const char *stem)
{
    for (int i = 0; i < leaders->count; i++) {
        const char *name = path_name(leaders->items[i].path);
        if (stem_length(name) != strlen(stem) || strncmp(name, stem, strlen(stem)) != 0)
            continue;
        struct file_list kept = {0};
        for (int other = 0; other < leaders->count; other++) {
            if (other == i ||
                !is_tie(number_of(&leaders->items[i]), number_of(&leaders->items[other])))
                LIST_PUSH(arena, &kept, leaders->items[other]);
        }
        *leaders = kept;
        return true;
    }
    return false;
}

/* A hint holds a number or a name. One that holds nothing is being written. */
enum status shortlist_follow_hint(const struct log_request *request, struct shortlist *shortlist,
                                  struct file_list *named, struct error *err)
{
    void *object = NULL;
    TRY(log_remember(request, SHELF_METADATA, shortlist->hint.items, ASPECT_HINT, read_hint,
                     &(struct hint_read){request->work, shortlist->hint.items}, request->arena,
                     &object, err));
    const char *hint = path_name(object);
    size_t length = stem_length(hint) ? stem_length(hint) : strlen(hint);
    const char *stem = arena_strndup(request->arena, hint, length), *digits = stem + (*stem == 'v');
    bool is_number = *digits && !digits[strspn(digits, "0123456789")];
    int64_t number = is_number ? strtoll(digits, NULL, 10) : -1;
    const struct file_stat *later = is_number ? passes_number(shortlist->leaders, number) : NULL;
    if (later)
        return error_set(err, STATUS_BAD_FILE,
                         "Give the metadata file that the table's catalog names as \"path\", or "
                         "correct the hint.",
                         "cannot tell whether \"%s\" was committed: " HINT_NAME
                         " names the older version %lld",
                         later->path, (long long)number);
    if (!*stem || (is_number ? reaches_number(shortlist->leaders, number)
                             : break_tie(request->arena, &shortlist->leaders, stem)))
        return STATUS_OK;
    struct file_list found = {0};
    TRY(is_number ? follow_numbers(request, number, &found, err)
                  : look_for_stem(request, stem, &found, err));
    if (found.count == 0)
        return error_set(err, STATUS_BAD_FILE, "Copy the whole table, or correct the hint.",
                         "\"%s\" names the metadata \"%.100s\", which is missing",
                         shortlist->hint.items->path, hint);
    LIST_PUSH(request->arena, is_number ? &shortlist->leaders : named, found.items[0]);
    return STATUS_OK;
}
