/* engine/source/parquet/infer.c: reads footers in parallel and merges their schemas by name. */
#include "engine/source/parquet/infer.h"

#include "base/fields.h"
#include "base/map.h"
#include "base/text.h"
#include "engine/source/parquet/column.h"

#define TASK_FILES 32

/* A run of consecutive files. */
struct part {
    const struct type *row;              /* A struct of all their columns. */
    struct name_list nanosecond_columns; /* Those of the first file. */
};

struct lane {
    struct arena *kept, *scratch;
};

struct survey {
    const struct inference *inference;
    struct lane *lanes;
    struct part *parts;
};

static int integer_digits(const struct type *type)
{
    static const uint8_t digits[] = {
        [TYPE_TINYINT] = 3, [TYPE_SMALLINT] = 5, [TYPE_INT] = 10, [TYPE_BIGINT] = 19};
    return type->id == TYPE_DECIMAL ? type->precision - type->scale : digits[type->id];
}

/* The type that reads both of two different ones, with low's id not above high's, or NULL. */
static const struct type *widen(const struct type *low, const struct type *high)
{
    if (type_is_integer(low) && type_is_integer(high))
        return high;
    if (type_is_numeric(low) && high->layout == LAYOUT_F64)
        return type_of(TYPE_DOUBLE);
    if (type_is_numeric(low) && low->layout != LAYOUT_F64 && high->id == TYPE_DECIMAL) {
        int scale = MAX(low->scale, high->scale);
        int precision = MAX(integer_digits(low), integer_digits(high)) + scale;
        return type_decimal(MIN(precision, DECIMAL_MAX_PRECISION), scale);
    }
    if ((low->id == TYPE_STRING && high->id == TYPE_BINARY) ||
        (low->id == TYPE_DATE && high->id == TYPE_TIMESTAMP_NTZ))
        return high;
    if (low->id == TYPE_TIMESTAMP && high->id == TYPE_TIMESTAMP_NTZ)
        return low;
    return low->id == high->id && !type_is_nested(low) ? type_of(low->id) : NULL;
}

static enum status merge(struct arena *arena, const char *name, const struct type **merged,
                         const struct type *other, struct error *err);

/* Leaves *merged as it is, and so allocates nothing to keep, if the other type adds nothing. */
static enum status merge_fields(struct arena *arena, const struct type **merged,
                                const struct type *other, struct error *err)
{
    struct arena_mark mark = arena_mark(arena);
    struct type type = **merged;
    struct field *fields = NEW_ARRAY(arena, struct field, type.field_count + other->field_count);
    struct map names = {.arena = arena};
    for (int i = 0; i < type.field_count; i++) {
        fields[i] = type.fields[i];
        if (type.id == TYPE_STRUCT)
            *map_slot_name(&names, fields[i].name) = &fields[i];
    }
    bool changed = false;
    for (int i = 0; i < other->field_count; i++) {
        const struct field *from = &other->fields[i];
        struct field *field =
            type.id == TYPE_STRUCT ? map_get_name(&names, from->name) : &fields[i];
        if (!field) {
            field = &fields[type.field_count++];
            *field = (struct field){arena_strdup(arena, from->name), type_of(TYPE_NULL)};
            changed = true;
        }
        const struct type *before = field->type;
        TRY(merge(arena, field->name, &field->type, from->type, err));
        changed |= field->type != before;
    }
    type.fields = fields;
    if (changed)
        *merged = arena_copy(arena, &type, sizeof type);
    else
        arena_rewind(arena, mark);
    return STATUS_OK;
}

/* Widens *merged to hold the other type too. The result borrows nothing from that. */
static enum status merge(struct arena *arena, const char *name, const struct type **merged,
                         const struct type *other, struct error *err)
{
    const struct type *type = *merged;
    if (other->id == TYPE_NULL || type_equal(type, other))
        return STATUS_OK;
    if (type->id == other->id && type_is_nested(type))
        return merge_fields(arena, merged, other, err);
    *merged = type->id == TYPE_NULL   ? type_copy(arena, other)
              : type->id <= other->id ? widen(type, other)
                                      : widen(other, type);
    if (*merged)
        return STATUS_OK;
    return error_set(err, STATUS_BAD_FILE,
                     "Register these files as separate datasets, or declare a schema that leaves "
                     "the column out.",
                     "\"%s\" is %s here but %s in an earlier file", name, type_name(arena, other),
                     type_name(arena, type));
}

/* From a name such as "interval day to second", or NULL. */
static const struct type *parse_spark_interval(const char *name)
{
    int first = -1, last = -1;
    if (!name || strncmp(name, "interval ", 9) != 0)
        return NULL;
    for (int unit = UNIT_YEAR; unit <= UNIT_SECOND; unit++) {
        if (strcasestr(name, interval_unit_names[unit])) {
            first = first < 0 ? unit : first;
            last = unit;
        }
    }
    if (first < 0 || (first <= UNIT_MONTH) != (last <= UNIT_MONTH))
        return NULL;
    return type_interval((enum interval_unit)first, (enum interval_unit)last);
}

/* Turns the integers that Spark's own schema calls intervals into those. */
static const struct type *restore_intervals(struct arena *arena, const struct type *type,
                                            const json_t *spark)
{
    const struct type *interval = parse_spark_interval(json_string_value(spark));
    if (interval && type_is_integer(type) && type->layout == interval->layout)
        return interval;
    if (!type_is_nested(type))
        return type;
    struct type *copy = arena_copy(arena, type, sizeof *type);
    struct field *fields = NEW_ARRAY(arena, struct field, type->field_count);
    for (int i = 0; i < type->field_count; i++) {
        const json_t *inner =
            type->id == TYPE_STRUCT
                ? json_object_get(json_array_get(json_object_get(spark, "fields"), (size_t)i),
                                  "type")
                : json_object_get(spark, type->id == TYPE_ARRAY ? "elementType"
                                         : i == 0               ? "keyType"
                                                                : "valueType");
        fields[i] = type->fields[i];
        fields[i].type = restore_intervals(arena, fields[i].type, inner);
    }
    copy->fields = fields;
    return copy;
}

static const struct type *row_type(struct arena *arena, const struct footer *footer)
{
    const struct type *type = parquet_node_type(arena, &footer->schema.root);
    if (!footer->spark_schema)
        return type;
    json_t *spark = json_loads(footer->spark_schema, 0, NULL);
    type = restore_intervals(arena, type, spark);
    json_release(spark);
    return type;
}

static enum status check_names(const struct parquet_node *node, struct error *err)
{
    for (int i = 0; i < node->child_count; i++)
        TRY(check_names(&node->children[i], err));
    return parquet_node_check_name(node, err);
}

static enum status check_declared(struct schema schema, const struct parquet_node *root,
                                  struct arena *scratch, struct error *err)
{
    for (int i = 0, next = 0; i < schema.count; i++) {
        const struct parquet_node *node = parquet_node_find(root, schema.items[i].name, &next);
        struct bound_column column;
        enum status status = column_bind(scratch, node, schema.items[i].type, &column, err);
        if (status == STATUS_BAD_FILE)
            error_hint(err,
                       "Declare a type that holds the file's values, or leave the schema out.");
        TRY(status);
    }
    return STATUS_OK;
}

static void note_nanoseconds(const struct parquet_node *root, struct arena *arena,
                             struct part *part)
{
    for (int i = 0; i < root->child_count; i++) {
        const struct stored_type *stored = &root->children[i].stored;
        if ((stored->logical == LOGICAL_TIMESTAMP || stored->logical == LOGICAL_TIME) &&
            stored->unit == TIME_NANOS)
            LIST_PUSH(arena, &part->nanosecond_columns,
                      arena_strdup(arena, root->children[i].name));
    }
}

static enum status survey_file(const struct inference *inference, const struct file_stat *stat,
                               const struct lane *lane, struct part *part, struct error *err)
{
    struct file *file;
    struct footer footer;
    arena_reset(lane->scratch);
    TRY(file_open(stat, &file, err));
    enum status status = parquet_footer_read(file, lane->scratch, lane->scratch, &footer, err);
    file_close(file);
    TRY(status);
    const struct parquet_node *root = &footer.schema.root;
    if (inference->schema.count)
        return check_declared(inference->schema, root, lane->scratch, err);
    TRY(check_names(root, err));
    if (part->row->id == TYPE_NULL)
        note_nanoseconds(root, lane->kept, part);
    return merge(lane->kept, "", &part->row, row_type(lane->scratch, &footer), err);
}

/* Adds the files of one task to the part. */
static enum status survey_files(const struct survey *survey, size_t task, const struct lane *lane,
                                struct part *part, struct error *err)
{
    struct file_list files = survey->inference->files;
    size_t first = task * TASK_FILES, count = MIN(TASK_FILES, (size_t)files.count - first);
    struct fetch *footers[TASK_FILES];
    for (size_t i = 0; i < count; i++)
        footers[i] = fetch_edge(&files.items[first + i], true);
    enum status status = STATUS_OK;
    for (size_t i = first; status == STATUS_OK && i < first + count; i++) {
        const char *path = files.items[i].path;
        status = survey_file(survey->inference, &files.items[i], lane, part, err);
        if (status == STATUS_BAD_FILE) {
            error_prefix(err, "cannot read file \"%s\"", path);
            error_copy_text(err->file, sizeof err->file, path, strlen(path));
        }
    }
    while (count > 0)
        fetch_release(footers[--count]);
    return status;
}

static enum status survey_task(void *state, size_t task, int lane_number, struct error *err)
{
    struct survey *survey = state;
    struct lane *lane = &survey->lanes[lane_number];
    if (!lane->kept) {
        lane->kept = arena_create(&survey->inference->work->memory);
        lane->scratch = arena_create(&survey->inference->work->memory);
    }
    survey->parts[task].row = type_of(TYPE_NULL);
    return survey_files(survey, task, lane, &survey->parts[task], err);
}

static enum status merge_parts(const struct survey *survey, size_t part_count,
                               struct inference *inference, struct error *err)
{
    struct arena *arena = inference->arena;
    const struct type *row = type_of(TYPE_NULL);
    for (size_t i = 0; i < part_count; i++) {
        struct part before = {row};
        if (merge(arena, "", &row, survey->parts[i].row, err) == STATUS_OK)
            continue;
        /* Going through the part's files again finds the one to name. */
        struct lane lane = {arena, arena_create(&inference->work->memory)};
        survey_files(survey, i, &lane, &before, err);
        arena_destroy(lane.scratch);
        return err->code;
    }
    if (row->field_count == 0)
        return error_set(err, STATUS_BAD_FILE, NULL, "file \"%s\" has no columns",
                         inference->files.items[0].path);
    if (row->field_count > SOURCE_MAX_COLUMNS)
        return error_set(err, STATUS_LIMIT_EXCEEDED, "Declare a schema with the columns you need.",
                         "the files have %d columns, and the limit is %d", row->field_count,
                         SOURCE_MAX_COLUMNS);
    for (int i = 0; i < row->field_count; i++)
        LIST_PUSH(arena, &inference->schema, row->fields[i]);
    inference->notes = NEW_ARRAY(arena, const char *, row->field_count);
    struct name_list cut = survey->parts[0].nanosecond_columns;
    for (int i = 0; i < cut.count; i++)
        inference->notes[fields_find(row->fields, row->field_count, cut.items[i])] =
            "Stored in nanoseconds and read in microseconds. A value that has more digits is an "
            "error unless \"allow_rounding\" is set. Declare it as BIGINT to get them all.";
    return STATUS_OK;
}

enum status parquet_infer(struct inference *inference, struct error *err)
{
    if (inference->options &&
        fields_check(inference->options,
                     (const struct field_rule[]){{"allow_rounding", SHAPE_BOOLEAN}, {0}},
                     "Parquet option", err) != STATUS_OK)
        return err->code = STATUS_INVALID_OPTION;
    int lane_count = work_lane_count(inference->work);
    size_t part_count = DIVIDE_UP((size_t)inference->files.count, TASK_FILES);
    struct survey survey = {inference, NEW_ARRAY(inference->arena, struct lane, lane_count),
                            NEW_ARRAY(inference->arena, struct part, part_count)};
    enum status status = work_run(inference->work, part_count, survey_task, &survey, err);
    if (status == STATUS_OK && inference->schema.count == 0)
        status = merge_parts(&survey, part_count, inference, err);
    for (int i = 0; i < lane_count; i++) {
        arena_destroy(survey.lanes[i].kept);
        arena_destroy(survey.lanes[i].scratch);
    }
    return status;
}
