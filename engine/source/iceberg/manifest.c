/* engine/source/iceberg/manifest.c: manifest records, whose fields are known by their ids.
 *
 *     partition:  for each field of the spec  | length, or -1 for NULL, 4 bytes | single value |
 */
#include "engine/source/iceberg/manifest.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "engine/source/format.h"
#include "engine/source/iceberg/metrics.h"

#define MAX_PATH_BYTES 8192
#define ABSENT (-1)

enum field_id {
    ID_STATUS = 0,
    ID_SNAPSHOT = 1,
    ID_FILE = 2,
    ID_SEQUENCE = 3,
    ID_PATH = 100,
    ID_FORMAT = 101,
    ID_PARTITION = 102,
    ID_ROW_COUNT = 103,
    ID_BYTES = 104,
    ID_KEY = 131,
    ID_CONTENT = 134,
    ID_EQUALITY_IDS = 135,
    ID_REFERENCED_PATH = 143,
    ID_LIST_PATH = 500,
    ID_LIST_BYTES = 501,
    ID_LIST_SPEC = 502,
    ID_LIST_SNAPSHOT = 503,
    ID_LIST_ADDED = 504,
    ID_LIST_EXISTING = 505,
    ID_LIST_SEQUENCE = 515,
    ID_LIST_KEY = 519,
};

enum { ENTRY_EXISTING, ENTRY_ADDED, ENTRY_DELETED };

/* The parts of a record that aren't kept as they are. */
struct record {
    int64_t status, content;
    struct thrift_bytes path, format, key, referenced_path;
    struct manifest_entry entry;
};

struct entry_parser {
    const struct listed_manifest *listed;
    struct int_list partition_ids;
    struct arena *arena;
    struct manifest *manifest;
    struct metrics_parser metrics;
    struct buffer partition, equality_ids;
};

static enum status bad_record(const char *reason, struct error *err)
{
    return error_set(err, STATUS_BAD_FILE, NULL, "one of its records %s", reason);
}

static enum status copy_path(struct thrift_bytes bytes, struct arena *arena, const char **path,
                             struct error *err)
{
    if (!bytes.length || bytes.length > MAX_PATH_BYTES || memchr(bytes.data, 0, bytes.length))
        return bad_record("has no valid path", err);
    *path = arena_strndup(arena, bytes.data, bytes.length);
    return STATUS_OK;
}

static enum status check_unencrypted(struct thrift_bytes key, const char *path, struct error *err)
{
    if (key.length == 0)
        return STATUS_OK;
    return error_set(err, STATUS_UNSUPPORTED, NULL,
                     "Iceberg's encryption is not supported, and \"%s\" uses it", path);
}

struct list_parser {
    struct arena *arena;
    struct manifest_list *list;
};

static enum status take_listed(void *state, struct thrift *in, const struct avro_type *type,
                               struct error *err)
{
    struct list_parser *parser = state;
    struct listed_manifest listed = {.bytes = ABSENT, .spec_id = SPEC_UNKNOWN};
    struct thrift_bytes path = {0}, key = {0};
    int64_t added = ABSENT, existing = ABSENT;
    for (int i = 0; i < type->fields.count && !in->failed; i++) {
        struct avro_field field = type->fields.items[i];
        int64_t *number = field.id == ID_LIST_BYTES      ? &listed.bytes
                          : field.id == ID_LIST_SPEC     ? &listed.spec_id
                          : field.id == ID_LIST_SNAPSHOT ? &listed.snapshot_id
                          : field.id == ID_LIST_SEQUENCE ? &listed.sequence
                          : field.id == ID_LIST_ADDED    ? &added
                          : field.id == ID_LIST_EXISTING ? &existing
                                                         : NULL;
        if (number)
            *number = avro_integer(in, field.type, *number);
        else if (field.id == ID_LIST_PATH || field.id == ID_LIST_KEY)
            *(field.id == ID_LIST_PATH ? &path : &key) = avro_bytes(in, field.type);
        else
            avro_skip(in, field.type);
    }
    TRY(copy_path(path, parser->arena, &listed.path, err));
    TRY(check_unencrypted(key, listed.path, err));
    if (added < 0 || existing < 0 || __builtin_add_overflow(added, existing, &listed.live_count))
        listed.live_count = ABSENT;
    LIST_PUSH(parser->arena, parser->list, listed);
    return STATUS_OK;
}

enum status manifest_list_parse(struct avro_reader *reader, struct thrift_bytes file,
                                struct arena *arena, struct manifest_list *list, struct error *err)
{
    return avro_read(reader, file, take_listed, &(struct list_parser){arena, list}, err);
}

/* Gives a value the one form that it has whether or not its column has since been widened. */
static struct thrift_bytes take_partition_value(struct thrift *in, const struct avro_type *type,
                                                char room[8])
{
    type = avro_branch(in, type);
    if (type->kind == AVRO_BOOLEAN)
        return thrift_take(in, 1);
    if (type->kind == AVRO_INTEGER)
        return (struct thrift_bytes){memcpy(room, &(int64_t){thrift_zigzag(in)}, 8), 8};
    if (type->kind == AVRO_FLOAT || type->kind == AVRO_DOUBLE) {
        struct value number = {0};
        single_value_read(thrift_take(in, type->kind == AVRO_FLOAT ? 4 : 8),
                          (struct stored_as){type_of(TYPE_DOUBLE)}, NULL, &number);
        number.f64 = isnan(number.f64) ? NAN : number.f64;
        return (struct thrift_bytes){memcpy(room, &number.f64, 8), 8};
    }
    struct thrift_bytes bytes = avro_bytes(in, type);
    while (type->is_decimal && bytes.length > 1 &&
           bytes.data[0] == (char)((int8_t)bytes.data[1] >> 7))
        bytes = (struct thrift_bytes){bytes.data + 1, bytes.length - 1};
    return bytes;
}

static void append_partition_value(struct buffer *partition, struct thrift_bytes value)
{
    buffer_append(partition, &(int32_t){value.data ? (int32_t)value.length : ABSENT}, 4);
    buffer_append(partition, value.data, value.length);
}

/* The fields are in the spec's order. Version 1 didn't keep their ids the same between files. Those
 * of Avro's type null are not among them, and neither is a record that has only such. */
static enum status take_partition(struct entry_parser *parser, struct thrift *in,
                                  const struct avro_type *type, struct error *err)
{
    struct int_list ids = parser->partition_ids;
    type = avro_branch(in, type);
    parser->partition.length = 0;
    if (ids.count == 0) {
        avro_skip(in, type);
        return STATUS_OK;
    }
    if (type->kind != AVRO_RECORD)
        return bad_record("doesn't fit its partition spec", err);
    int taken_count = 0;
    for (int i = 0; i < ids.count; i++) {
        const struct avro_field *field =
            taken_count < type->fields.count ? &type->fields.items[taken_count] : NULL;
        bool is_stored = field && (field->id == ids.items[i] ||
                                   (type->fields.count == ids.count &&
                                    (field->id == AVRO_NO_ID || parser->listed->sequence == 0)));
        char room[8];
        append_partition_value(&parser->partition, is_stored
                                                       ? take_partition_value(in, field->type, room)
                                                       : (struct thrift_bytes){0});
        taken_count += parser->manifest->stores_field[i] = is_stored;
    }
    if (taken_count < type->fields.count)
        return bad_record("doesn't fit its partition spec", err);
    return buffer_status(&parser->partition, err);
}

struct thrift_bytes entry_partition_value(const struct manifest_entry *entry, int position)
{
    for (const char *at = entry->partition.data;; position--) {
        int32_t length = (int32_t)load_u32(at);
        at += sizeof length;
        if (position == 0)
            return length < 0 ? (struct thrift_bytes){0}
                              : (struct thrift_bytes){at, (size_t)length};
        at += MAX(length, 0);
    }
}

static void take_equality_ids(struct entry_parser *parser, struct thrift *in,
                              const struct avro_type *type)
{
    for (struct avro_items items = avro_array(in, type); avro_next_item(in, &items);) {
        int64_t id = avro_integer(in, items.type, ABSENT);
        if (id != (int)id || parser->equality_ids.length > SOURCE_MAX_COLUMNS * sizeof(int))
            thrift_fail(in);
        buffer_append(&parser->equality_ids, &(int){(int)id}, sizeof(int));
    }
}

static enum status take_fields(struct entry_parser *parser, struct thrift *in,
                               const struct avro_type *type, struct record *record,
                               struct error *err)
{
    struct manifest_entry *entry = &record->entry;
    for (int i = 0; i < type->fields.count && !in->failed; i++) {
        struct avro_field field = type->fields.items[i];
        switch (field.id) {
        case ID_STATUS:
            record->status = avro_integer(in, field.type, ABSENT);
            break;
        case ID_SNAPSHOT:
            entry->snapshot_id = avro_integer(in, field.type, entry->snapshot_id);
            break;
        case ID_SEQUENCE:
            entry->sequence = avro_integer(in, field.type, ABSENT);
            break;
        case ID_FILE:
            if ((field.type = avro_branch(in, field.type))->kind != AVRO_RECORD)
                return bad_record("has no file", err);
            TRY(take_fields(parser, in, field.type, record, err));
            break;
        case ID_CONTENT:
            record->content = avro_integer(in, field.type, CONTENT_DATA);
            break;
        case ID_PATH:
            record->path = avro_bytes(in, field.type);
            break;
        case ID_FORMAT:
            record->format = avro_bytes(in, field.type);
            break;
        case ID_PARTITION:
            TRY(take_partition(parser, in, field.type, err));
            break;
        case ID_ROW_COUNT:
            entry->row_count = avro_integer(in, field.type, ABSENT);
            break;
        case ID_BYTES:
            entry->stat.bytes = avro_integer(in, field.type, ABSENT);
            break;
        case ID_KEY:
            record->key = avro_bytes(in, field.type);
            break;
        case ID_EQUALITY_IDS:
            take_equality_ids(parser, in, field.type);
            break;
        case ID_REFERENCED_PATH:
            record->referenced_path = avro_bytes(in, field.type);
            break;
        default:
            if (!metrics_take(&parser->metrics, in, field))
                avro_skip(in, field.type);
        }
    }
    return STATUS_OK;
}

static enum status check_format(struct thrift_bytes format, const char *path, struct error *err)
{
    if (format.length == strlen("parquet") &&
        strncasecmp(format.data, "parquet", format.length) == 0)
        return STATUS_OK;
    return error_set(err, STATUS_UNSUPPORTED, "Rewrite the table's files as Parquet.",
                     "the file format %.*s is not supported, and \"%s\" has it",
                     (int)MIN(format.length, 40), format.data ? format.data : "", path);
}

static int compare_ids(const void *a, const void *b)
{
    return ORDER_OF(*(const int *)a, *(const int *)b);
}

static enum status keep_delete_scope(struct entry_parser *parser, struct record *record,
                                     struct error *err)
{
    struct manifest_entry *entry = &record->entry;
    if (entry->content == CONTENT_POSITION_DELETES && record->referenced_path.data)
        return copy_path(record->referenced_path, parser->arena, &entry->referenced_path, err);
    if (entry->content != CONTENT_EQUALITY_DELETES)
        return STATUS_OK;
    const struct buffer *ids = &parser->equality_ids;
    if (ids->length == 0)
        return bad_record("is an equality delete with no key columns", err);
    entry->equality_ids = (struct int_list){arena_copy(parser->arena, ids->data, ids->length),
                                            (int)(ids->length / sizeof(int))};
    qsort(entry->equality_ids.items, ids->length / sizeof(int), sizeof(int), compare_ids);
    return STATUS_OK;
}

static enum status keep_entry(struct entry_parser *parser, struct record *record, struct error *err)
{
    struct manifest_entry *entry = &record->entry;
    const struct buffer *partition = &parser->partition;
    TRY(copy_path(record->path, parser->arena, &entry->path, err));
    TRY(check_unencrypted(record->key, entry->path, err));
    TRY(check_format(record->format, entry->path, err));
    if (record->content < CONTENT_DATA || record->content > CONTENT_EQUALITY_DELETES)
        return error_set(err, STATUS_UNSUPPORTED, NULL,
                         "the content type %lld is not supported, and \"%s\" has it",
                         (long long)record->content, entry->path);
    entry->content = (enum entry_content)record->content;
    /* Only new files inherit, and those from version 1, which had no sequence numbers. */
    if (entry->sequence < 0 && (record->status == ENTRY_ADDED || parser->listed->sequence == 0))
        entry->sequence = parser->listed->sequence;
    if (entry->sequence < 0)
        return bad_record("has no sequence number", err);
    if (!partition->length)
        TRY(take_partition(parser, &(struct thrift){0}, &(struct avro_type){AVRO_RECORD}, err));
    entry->partition = (struct thrift_bytes){
        arena_strndup(parser->arena, partition->data, partition->length), partition->length};
    TRY(keep_delete_scope(parser, record, err));
    metrics_keep(&parser->metrics, parser->arena, entry);
    LIST_PUSH(parser->arena, &parser->manifest->entries, *entry);
    return STATUS_OK;
}

static enum status take_entry(void *state, struct thrift *in, const struct avro_type *type,
                              struct error *err)
{
    struct entry_parser *parser = state;
    struct record record = {.status = ABSENT,
                            .entry = {.stat.bytes = ABSENT,
                                      .sequence = ABSENT,
                                      .snapshot_id = parser->listed->snapshot_id,
                                      .row_count = ABSENT}};
    metrics_start_record(&parser->metrics);
    parser->partition.length = parser->equality_ids.length = 0;
    TRY(take_fields(parser, in, type, &record, err));
    TRY(buffer_status(&parser->equality_ids, err));
    if (record.status == ENTRY_DELETED)
        return STATUS_OK;
    if (record.status != ENTRY_ADDED && record.status != ENTRY_EXISTING)
        return bad_record("has no valid status", err);
    if (parser->arena->account && parser->arena->account->overdrawn)
        return error_set(err, STATUS_OUT_OF_MEMORY, "Start the service with a larger --memory.",
                         "could not hold a manifest within the memory budget");
    return keep_entry(parser, &record, err);
}

enum status manifest_parse(struct avro_reader *reader, struct thrift_bytes file,
                           const struct listed_manifest *listed, struct int_list partition_ids,
                           struct arena *arena, struct manifest *manifest, struct error *err)
{
    struct arena *scratch = arena_create(arena->account);
    struct entry_parser parser = {listed, partition_ids, arena, manifest,
                                  .metrics.facts_by_id.arena = scratch};
    *manifest = (struct manifest){listed->spec_id, NEW_ARRAY(arena, bool, partition_ids.count)};
    enum status status = avro_read(reader, file, take_entry, &parser, err);
    buffer_free(&parser.metrics.facts);
    buffer_free(&parser.partition);
    buffer_free(&parser.equality_ids);
    arena_destroy(scratch);
    return status;
}
