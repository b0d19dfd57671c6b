/* engine/source/delta/commit.c: reading actions from JSON, many files at a time. */
#include "base/hash.h"
#include "engine/source/delta/delta.h"
#include "engine/source/table.h"
#include "engine/storage/path.h"

/* So much of the log is read at once, and then parsed. */
#define ROUND_FILES 2048
#define ROUND_BYTES (64 * MIB)
#define COMMITS_PER_TASK 32
#define MAX_ACTION_BYTES (256 * MIB)

enum status delta_resolve(struct arena *arena, const char *folder, const char *uri,
                          const char **path, struct error *err)
{
    const char *base = strstr(uri, "://") ? uri : folder;
    bool stays_encoded = strncmp(base, "http:", 5) == 0 || strncmp(base, "https:", 6) == 0;
    return path_resolve(arena, folder,
                        stays_encoded || !strchr(uri, '%') ? uri : path_decode(arena, uri), path,
                        err);
}

/* They are only a help, so any that aren't a JSON object are left out. */
static const char *parse_statistics(struct arena *arena, struct written value)
{
    struct json_lexer lexer = {0};
    const char *text = written_text(arena, value, NULL);
    return text && *text == '{' && json_skip_value(&lexer, text, 0) ? text : NULL;
}

static enum status parse_file_action(const char *table_path, const char *object,
                                     struct arena *arena, struct action *action, struct error *err)
{
    const char *uri = NULL;
    size_t uri_bytes = 0;
    struct written typed_statistics = {0};
    bool is_add = action->kind == ACTION_ADD;
    for (struct member member = members_start(object); members_next(&member);) {
        if (!member.value.data)
            continue;
        if (member_is(&member, "path"))
            uri = written_text(arena, member.value, &uri_bytes);
        else if (member_is(&member, "size") || (!is_add && member_is(&member, "sizeInBytes")))
            action->bytes = written_integer(member.value, -1);
        else if (member_is(&member, "modificationTime"))
            action->modified_ms = written_integer(member.value, 0);
        else if (member_is(&member, "deletionVector"))
            action->deletion_vector = arena_strndup(arena, member.value.data, member.value.length);
        else if (is_add && member_is(&member, "partitionValues"))
            action->partition_values = written_object(arena, member.value);
        else if (is_add && member_is(&member, "partitionValues_parsed"))
            action->typed_values = written_object(arena, member.value);
        else if (is_add && member_is(&member, "stats"))
            action->statistics = parse_statistics(arena, member.value);
        else if (is_add && member_is(&member, "stats_parsed"))
            typed_statistics = member.value;
    }
    if ((action->has_typed_statistics = !action->statistics))
        action->statistics = written_object(arena, typed_statistics);
    if (!uri || uri_bytes == 0 || strlen(uri) != uri_bytes || (is_add && action->bytes < 0))
        return error_set(err, STATUS_BAD_FILE, NULL, "an action lacks its file's path or size");
    /* A path that can't be read is an error only if its file turns out to be in the table. */
    action->is_resolved = action->kind != ACTION_SIDECAR &&
                          delta_resolve(arena, table_path, uri, &action->path, err) == STATUS_OK;
    action->path = action->is_resolved ? action->path : uri;
    return STATUS_OK;
}

static enum status parse_line(const char *table_path, const char *line, struct arena *arena,
                              struct actions *actions, struct error *err)
{
    static const char *const names[] = {"add", "remove", "sidecar", "metaData", "protocol"};
    for (struct member member = members_start(line); members_next(&member);) {
        struct action action = {ACTION_ADD, .bytes = -1};
        while (action.kind < COUNT_OF(names) && !member_is(&member, names[action.kind]))
            action.kind++;
        if (action.kind == COUNT_OF(names) || !member.value.data)
            continue;
        if (action.kind <= ACTION_SIDECAR)
            TRY(parse_file_action(table_path, member.value.data, arena, &action, err));
        else
            action.text = arena_strndup(arena, member.value.data, member.value.length);
        LIST_PUSH(arena, actions, action);
    }
    return STATUS_OK;
}

static int64_t line_of(const char *text, const char *at)
{
    int64_t line = 1;
    for (; (text = memchr(text, '\n', (size_t)(at - text))); text++)
        line++;
    return line;
}

enum status delta_parse_actions(const char *table_path, const char *text, size_t bytes,
                                struct arena *arena, struct actions *actions, struct error *err)
{
    struct json_lexer lexer = {text + bytes};
    for (const char *at = json_skip_long_space(text), *end; at < lexer.end;
         at = json_skip_long_space(end)) {
        end = *at == '{' ? json_skip_value(&lexer, at, 0) : json_fail(&lexer, at, "an object");
        enum status status;
        if (!end)
            status = error_set(err, STATUS_BAD_FILE, NULL, "expected %s", lexer.expected);
        else if ((size_t)(end - at) > MAX_ACTION_BYTES)
            status = error_set(err, STATUS_LIMIT_EXCEEDED, NULL, "an action is over %zu MiB",
                               MAX_ACTION_BYTES / MIB);
        else
            status = parse_line(table_path, at, arena, actions, err);
        if (status != STATUS_OK) {
            err->line = line_of(text, at);
            return status;
        }
    }
    return STATUS_OK;
}

struct round {
    struct log_reading *reading;
    const struct file_stat *files;
    size_t count;
    const char **texts;
    struct action_group *groups;
};

static enum status parse_commits(void *state, size_t task, int lane, struct error *err)
{
    const struct round *round = state;
    for (size_t i = task * COMMITS_PER_TASK; i < MIN((task + 1) * COMMITS_PER_TASK, round->count);
         i++) {
        size_t bytes = (size_t)round->files[i].bytes;
        round->groups[i].text_hash = hash_bytes(round->texts[i], bytes);
        if (delta_parse_actions(round->reading->request->path, round->texts[i], bytes,
                                round->reading->lane_arenas[lane], &round->groups[i].actions, err))
            return error_in_file(&round->files[i], NULL, err);
    }
    return STATUS_OK;
}

static enum status read_round(struct round *round, struct arena *scratch, struct error *err)
{
    struct log_reading *reading = round->reading;
    round->texts = RAW_ARRAY(scratch, const char *, round->count);
    round->groups = NEW_ARRAY(scratch, struct action_group, round->count);
    TRY(storage_read(reading->request->work, round->files, round->count, scratch, round->texts,
                     err));
    TRY(work_run(reading->request->work, DIVIDE_UP(round->count, COMMITS_PER_TASK), parse_commits,
                 round, err));
    for (size_t i = 0; i < round->count; i++)
        LIST_PUSH(reading->arena, &reading->groups, round->groups[i]);
    return STATUS_OK;
}

enum status delta_read_commits(struct log_reading *reading, struct file_list files,
                               struct error *err)
{
    struct arena *scratch = arena_create(reading->arena->account);
    enum status status = STATUS_OK;
    for (int at = 0; at < files.count && status == STATUS_OK; arena_reset(scratch)) {
        struct round round = {reading, &files.items[at]};
        for (size_t bytes = 0; at < files.count && round.count < ROUND_FILES && bytes < ROUND_BYTES;
             round.count++)
            bytes += (size_t)files.items[at++].bytes;
        status = read_round(&round, scratch, err);
    }
    arena_destroy(scratch);
    return status;
}
