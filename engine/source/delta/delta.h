/* engine/source/delta/delta.h: the parts of the Delta Lake reader.
 *
 *     format.c      opening a version: from the one in the cache, or from a checkpoint
 *     listing.c     the commits and checkpoints in _delta_log
 *     history.c     the version that was current at some time
 *     commit.c      actions, from JSON
 *     checkpoint.c  actions, from Parquet
 *     replay.c      actions to the files that are left
 *     metadata.c    the protocol, the schema and its column mapping
 *     file.c        one file, and its deletion vector
 *     partition.c   one file's partition values, and clues to their time zone
 *     statistics.c  one file's bounds */
#pragma once

#include "engine/source/delta/members.h"
#include "engine/source/log/log.h"

extern const struct log_format delta_format;

/* listing.c */

struct commit {
    int64_t version;
    struct file_stat stat;
};

struct checkpoint {
    int64_t version;
    struct file_list parts;
};

struct log_listing {
    struct file_list files;                        /* All that were seen. */
    struct LIST_OF(struct commit) commits;         /* Ascending, perhaps with gaps. */
    struct LIST_OF(struct checkpoint) checkpoints; /* Ascending. Each has all of its parts. */
};

/* Everything here is in the request's arena. */
const char *delta_log_path(const struct log_request *request, const char *name);
/* The path of `stat` is NULL if there is no _last_checkpoint. */
enum status delta_find_hint(const struct log_request *request, struct file_stat *stat,
                            struct error *err);
/* The log from a version on. With no listing, as over HTTP, it finds the commits that follow in a
 * row, or those around the hint if the first is gone. */
enum status delta_list(const struct log_request *request, int64_t from, struct log_listing *listing,
                       struct error *err);
/* Enough of the log to make that version from: all of it, unless the hint leads to a checkpoint. */
enum status delta_list_for(const struct log_request *request, const struct file_stat *hint,
                           int64_t version, struct log_listing *listing, struct error *err);
/* A file of version `from`, and the commits after it up to `to`, at the least cost. */
enum status delta_list_since(const struct log_request *request, const char *path, int64_t from,
                             int64_t to, struct log_listing *listing, struct error *err);

/* commit.c. Strings end with a zero, and JSON has been checked. */

enum action_kind { ACTION_ADD, ACTION_REMOVE, ACTION_SIDECAR, ACTION_METADATA, ACTION_PROTOCOL };

struct action {
    enum action_kind kind;
    bool is_resolved; /* Otherwise the path is as it was written. */
    const char *path;
    int64_t bytes, modified_ms;
    /* JSON objects, or NULL. `text` is all of a metaData or a protocol. */
    const char *partition_values, *statistics, *deletion_vector, *text;
    /* What a checkpoint stored with types. Its times are in UTC, whatever the writer's zone. */
    const char *typed_values;
    bool has_typed_statistics;
};
struct actions LIST_OF(struct action);

/* The actions of one commit, or of a part of a checkpoint. */
struct action_group {
    struct actions actions;
    uint64_t text_hash; /* Of a commit. */
};
struct action_groups LIST_OF(struct action_group);

/* What is read to make one snapshot. All of it lasts as long as `arena`. */
struct log_reading {
    const struct log_request *request;
    struct arena *arena;
    struct arena **lane_arenas;
    struct action_groups groups; /* In the order of the log. */
};

/* Appends the actions in some lines of JSON, which end with a zero. It borrows nothing. */
enum status delta_parse_actions(const char *table_path, const char *text, size_t bytes,
                                struct arena *arena, struct actions *actions, struct error *err);
/* Appends a group for each file. */
enum status delta_read_commits(struct log_reading *reading, struct file_list files,
                               struct error *err);
/* A path of the log, as a URI, to one of the storage. */
enum status delta_resolve(struct arena *arena, const char *folder, const char *uri,
                          const char **path, struct error *err);

/* checkpoint.c. Appends its groups, and those of its sidecars. */
enum status delta_read_checkpoint(struct log_reading *reading, const struct checkpoint *checkpoint,
                                  struct error *err);

/* metadata.c */

struct delta_metadata {
    const char *text, *protocol_text;
    const char *table_id;
    struct mapped_schema columns;
    struct name_list logged_names; /* By column: its name in statistics and partition values. */
    struct int_list partition_columns;
    /* From this version and time on, commits record their own time. INT64_MAX if they don't. */
    int64_t timed_version, timed_ms;
};

/* Fills in the rest from the two texts, and refuses what can't be read rightly. */
enum status delta_parse_metadata(struct delta_metadata *metadata, struct arena *arena,
                                 struct error *err);

/* replay.c */

/* Holds add actions for all of the snapshots that have some of them. */
struct segment;

struct delta_snapshot {
    struct log_snapshot snapshot; /* Each file's detail is its action. */
    struct delta_metadata metadata;
    struct LIST_OF(struct segment *) segments;
    size_t held_count; /* The actions in those, whose files may since have been removed. */
    /* The newest file that it was made from. While that stays the same, so does all before it. */
    struct file_stat anchor;
    uint64_t anchor_hash;
    atomic_bool is_confirmed; /* The anchor can no longer change and keep its stamps. */
    struct file_stat hint;    /* _last_checkpoint at the time. */
};

/* Applies what was read to a snapshot, or to nothing, and seals the result in the arena. */
enum status delta_replay(const struct log_reading *reading, const struct delta_snapshot *previous,
                         struct arena *arena, struct delta_snapshot *next, struct error *err);

/* file.c */

struct file_maker {
    const struct log_request *request;
    const struct delta_metadata *metadata;
    struct arena *arena, *scratch;
    struct map partitions;          /* By the text of their values. */
    struct zoneless_times zoneless; /* For the snapshot. */
    struct map clue_days;           /* One clue is kept for each day and offset. */
};

/* The file borrows from the action. */
enum status delta_make_file(struct file_maker *maker, const struct action *add,
                            struct logged_file *file, struct error *err);
/* Whether two descriptors, which may be NULL, are of one deletion vector. */
bool delta_same_vector(struct arena *scratch, const char *a, const char *b);

/* partition.c. Sets the file's constants. */
enum status delta_find_constants(struct file_maker *maker, const struct action *add,
                                 struct logged_file *file, struct error *err);

/* statistics.c */
void delta_file_zone(const struct log_snapshot *snapshot, const struct logged_file *file,
                     int column, struct arena *arena, struct zone *zone);

/* history.c. The last version that was committed at or before the time. A time after the last
 * commit is refused, as in Spark, since a later commit could still fall before it. */
enum status delta_version_at(const struct log_request *request, const struct delta_metadata *newest,
                             int64_t time_us, int64_t *version, struct error *err);
