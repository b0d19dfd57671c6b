/* engine/source/delta/partition.c: a file's partition values. A TIMESTAMP that names no zone is in
 * its writer's, which the log records only in passing: Spark writes the bounds of other times with
 * its session's offsets, and a checkpoint may hold the same value as an instant. */
#include "base/text.h"
#include "engine/function/calendar.h"
#include "engine/function/cast.h"
#include "engine/function/parse.h"
#include "engine/source/delta/delta.h"

/* What the files with the same text of values share. */
struct partition {
    struct file_constant *constants;
    struct int_list zoneless; /* Positions among those. */
};

/* Writers differ on the letter case of these keys. */
static struct written find_value(const struct file_maker *maker, const char *object, int column)
{
    const char *name = maker->metadata->logged_names.items[column];
    for (struct member member = members_start(object); members_next(&member);) {
        if (name_equal(written_text(maker->scratch, member.key, NULL), name))
            return member.value;
    }
    return (struct written){0};
}

static bool read_time(struct written text, struct written_time *time)
{
    return text.data && *text.data == '"' && parse_iso_time(text.data + 1, text.length - 2, time);
}

static enum status parse_value(const struct file_maker *maker, struct written written,
                               const struct field *column, struct value *out, struct error *err)
{
    size_t length = written.length;
    const char *text = written.data && *written.data != '"'
                           ? arena_strndup(maker->arena, written.data, length)
                           : written_text(maker->arena, written, &length);
    *out = value_null(column->type);
    if (!text || length == 0)
        return STATUS_OK;
    struct session session = {maker->request->time_zone};
    struct value string = {type_of(TYPE_STRING), .string = string_view(text, length)};
    if (utf8_valid_prefix(text, length) == length &&
        cast_value(maker->arena, &session, &string, column->type, out, err) == STATUS_OK)
        return STATUS_OK;
    return error_set(err, STATUS_BAD_VALUE, NULL,
                     "its partition value \"%s\" for column \"%s\" is not of type %s", text,
                     column->name, type_name(maker->scratch, column->type));
}

static enum status parse_partition(struct file_maker *maker, const char *values,
                                   struct partition *partition, struct error *err)
{
    struct int_list columns = maker->metadata->partition_columns;
    partition->constants = NEW_ARRAY(maker->arena, struct file_constant, columns.count);
    for (int i = 0; i < columns.count; i++) {
        int column = partition->constants[i].column = columns.items[i];
        const struct field *field = &maker->metadata->columns.schema.items[column];
        struct written written = find_value(maker, values, column);
        struct written_time time;
        TRY(parse_value(maker, written, field, &partition->constants[i].value, err));
        if (field->type->id == TYPE_TIMESTAMP && !maker->request->has_time_zone &&
            read_time(written, &time) && !time.has_zone) {
            maker->zoneless.column = field->name;
            LIST_PUSH(maker->arena, &maker->zoneless.local_us, time.local_us);
            LIST_PUSH(maker->scratch, &partition->zoneless, i);
        }
    }
    return STATUS_OK;
}

/* Writers disagree on the calendars and offsets of early times, so those are no clue. */
static void add_clue(struct file_maker *maker, const struct action *add, int64_t utc_us,
                     int64_t local_us)
{
    if (utc_us < 0 || local_us < utc_us - MICROS_PER_DAY || local_us - MICROS_PER_DAY > utc_us)
        return;
    int32_t offset_seconds = (int32_t)((local_us - utc_us) / MICROS_PER_SECOND);
    int64_t key[] = {utc_us / MICROS_PER_DAY, offset_seconds};
    void **slot = map_slot(&maker->clue_days, key, sizeof key);
    if (!*slot)
        LIST_PUSH(maker->arena, &maker->zoneless.clues,
                  (struct zone_clue){utc_us, offset_seconds, add->path});
    *slot = maker;
}

static void add_clues_of_bounds(struct file_maker *maker, const struct action *add)
{
    const char *bounds = members_find(maker->scratch, add->statistics, "minValues").data;
    struct schema schema = maker->metadata->columns.schema;
    for (int i = 0; i < schema.count; i++) {
        const char *name = maker->metadata->logged_names.items[i];
        struct written_time time;
        /* The partition column's own bounds, if there are any, may only repeat its text. */
        if (schema.items[i].type->id == TYPE_TIMESTAMP &&
            !positions_have(maker->metadata->partition_columns, i) &&
            read_time(members_find(maker->scratch, bounds, name), &time) && time.has_zone)
            add_clue(maker, add, written_time_to_utc(&time, NULL), time.local_us);
    }
}

static void add_clues(struct file_maker *maker, const struct action *add,
                      const struct partition *partition)
{
    if (partition->zoneless.count && !add->has_typed_statistics)
        add_clues_of_bounds(maker, add);
    for (int i = 0; i < partition->zoneless.count; i++) {
        const struct file_constant *as_utc = &partition->constants[partition->zoneless.items[i]];
        struct written_time time;
        if (read_time(find_value(maker, add->typed_values, as_utc->column), &time) && time.has_zone)
            add_clue(maker, add, written_time_to_utc(&time, NULL), as_utc->value.i64);
    }
}

enum status delta_find_constants(struct file_maker *maker, const struct action *add,
                                 struct logged_file *file, struct error *err)
{
    const char *values = add->partition_values;
    if ((file->constant_count = maker->metadata->partition_columns.count) == 0)
        return STATUS_OK;
    if (!values)
        return error_set(err, STATUS_BAD_FILE, NULL, "the log lacks its partition values");
    void **slot = map_slot(&maker->partitions, values, strlen(values));
    if (!*slot)
        TRY(parse_partition(maker, values, *slot = NEW(maker->scratch, struct partition), err));
    const struct partition *partition = *slot;
    file->constants = partition->constants;
    add_clues(maker, add, partition);
    return STATUS_OK;
}
