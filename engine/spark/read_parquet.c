/* engine/spark/read_parquet.c: which Parquet columns Spark reads as we do. It too binds them by
 * name, reads a missing one as NULL and widens numbers, but it knows fewer types. */
#include <strings.h>

#include "base/fields.h"
#include "engine/source/parquet/reader.h"
#include "engine/source/parquet/schema.h"
#include "engine/source/prune.h"
#include "engine/source/table.h"
#include "engine/spark/reading.h"

struct column_check {
    struct arena *arena;
    bool may_cut_nanos;
    bool has_old_calendar;
    /* Spark cuts a filter's constant to the stored unit or width, and then skips rows that pass. */
    bool has_coarse_bounds;
    bool has_wrong_statistics; /* Spark would believe them. */
};

static const char *unknown_type(const struct stored_type *stored)
{
    static const char *const names[LOGICAL_OTHER + 1] = {[LOGICAL_TIME] = "TIME",
                                                         [LOGICAL_INTERVAL] = "INTERVAL",
                                                         [LOGICAL_UUID] = "UUID",
                                                         [LOGICAL_FLOAT16] = "FLOAT16",
                                                         [LOGICAL_OTHER] = "a newer type"};
    if (stored->logical == LOGICAL_TIMESTAMP && stored->unit == TIME_NANOS)
        return "nanoseconds";
    if (stored->logical == LOGICAL_DECIMAL && stored->precision > DECIMAL_MAX_PRECISION)
        return "a DECIMAL of over 38 digits";
    return names[MIN(stored->logical, LOGICAL_OTHER)];
}

static bool converts_alike(const struct stored_type *stored, const struct type *to)
{
    const struct type *from = parquet_leaf_type(stored);
    if (type_equal(from, to))
        return true;
    if (stored->is_unsigned)
        return false;
    if (type_is_integer(from) && type_is_integer(to))
        return from->id < to->id;
    if (from->id == TYPE_DECIMAL && to->id == TYPE_DECIMAL)
        return from->scale <= to->scale &&
               from->precision - from->scale <= to->precision - to->scale;
    return (from->id == TYPE_FLOAT && to->id == TYPE_DOUBLE) ||
           (from->id == TYPE_INT && to->id == TYPE_MONTH_INTERVAL) ||
           (from->id == TYPE_BIGINT && to->id == TYPE_TIME_INTERVAL) ||
           (stored->physical == PHYSICAL_BYTES && from->layout == LAYOUT_STRING &&
            to->layout == LAYOUT_STRING);
}

/* These give how a column's storage differs from what Spark needs, or NULL. */

static const char *check_node(struct column_check *check, const struct parquet_node *node,
                              const struct type *type, bool is_nested);

/* Spark looks for the stored name, and may fold the case of letters outside ASCII otherwise. */
static const char *check_field(struct column_check *check, const struct parquet_node *parent,
                               int *next, const struct field *field, bool is_nested)
{
    const struct parquet_node *node = parquet_node_find(parent, field->name, next);
    if (parent->has_renamed_child)
        return "is among columns that are mapped to other names";
    if (node && (node->ambiguous || strcasecmp(node->name, field->name) != 0))
        return "is spelt differently";
    return node ? check_node(check, node, field->type, is_nested) : NULL;
}

static const char *check_node(struct column_check *check, const struct parquet_node *node,
                              const struct type *type, bool is_nested)
{
    static const enum type_id ids[] = {
        [NODE_STRUCT] = TYPE_STRUCT, [NODE_LIST] = TYPE_ARRAY, [NODE_MAP] = TYPE_MAP};
    const struct stored_type *stored = &node->stored;
    bool is_leaf = node->kind == NODE_LEAF;
    if (is_leaf && unknown_type(stored))
        return arena_printf(check->arena, "is stored as %s", unknown_type(stored));
    if (is_leaf && stored->physical == PHYSICAL_INT96 && stored->unit == TIME_NANOS &&
        !check->may_cut_nanos)
        return "may have nanoseconds, which only the option \"allow_rounding\" lets it cut off,";
    if (is_leaf ? !converts_alike(stored, type) : ids[node->kind] != type->id)
        return arena_printf(check->arena, "is stored as %s and read as %s",
                            type_name(check->arena, parquet_node_type(check->arena, node)),
                            type_name(check->arena, type));
    if (is_leaf && !is_nested) {
        check->has_wrong_statistics |=
            node->miscounts_nulls || node->overcounts_nulls || node->order == BOUNDS_UNUSABLE;
        check->has_coarse_bounds |=
            (type->id == TYPE_TIMESTAMP && stored->unit == TIME_MILLIS &&
             stored->logical == LOGICAL_TIMESTAMP) ||
            (type->id == TYPE_DECIMAL && stored->precision < type->precision);
    }
    if (is_leaf && stored->calendar != CALENDAR_GREGORIAN) {
        check->has_old_calendar = true;
        return is_nested ? "has nested times that may be of the Julian calendar" : NULL;
    }
    const char *fault = NULL;
    for (int i = 0, next = 0; !fault && i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        fault = type->id == TYPE_STRUCT ? check_field(check, node, &next, field, true)
                                        : check_node(check, &node->children[i], field->type, true);
    }
    return fault;
}

static void add_time_bound(struct reading_use *use, const char *name, const char *comparison,
                           int64_t bound_us)
{
    use->after_view =
        arena_printf(use->planning->arena, "%s %s %s %s timestamp_micros(%lldL)", use->after_view,
                     *use->after_view ? "AND" : "WHERE", name, comparison, (long long)bound_us);
}

/* Gives Spark the scan's range of times as inclusive bounds, which stay right when rounded down. */
static void add_time_bounds(struct reading_use *use, int position, const char *name)
{
    const struct plan *scan = use->scan;
    for (int i = 0; i < scan->scan.filters.count; i++) {
        int64_t low = INT64_MIN, high = INT64_MAX;
        const struct column *column = filter_range(scan->scan.filters.items[i], &low, &high);
        if (scan_position_of(scan, column) != position)
            continue;
        if (low > INT64_MIN)
            add_time_bound(use, name, ">=", low);
        if (high < INT64_MAX)
            add_time_bound(use, name, "<=", high);
    }
}

static enum status translate_column(struct reading_use *use, int column, struct error *err)
{
    struct arena *arena = use->planning->arena;
    const struct table *table = use->table;
    const struct field *field = &table->schema.items[column];
    struct column_check check = {arena,
                                 field_boolean(table->reading.options, "allow_rounding", false)};
    for (int i = 0; i < use->files.count && field->type->id != TYPE_NULL; i++) {
        size_t file = (size_t)use->files.items[i];
        const struct file_layout *layout;
        TRY(table_layout(table, file, &layout, err));
        const struct parquet_node *root = parquet_layout_schema(layout);
        const char *fault = check_field(&check, root, &(int){column}, field, false);
        if (fault)
            return refuse_reading(err, table, "column \"%s\" %s in file \"%s\"", field->name, fault,
                                  table->files[file].stat.path);
    }
    const char *value = quoted_name(arena, field->name);
    if (field->type->id == TYPE_NULL)
        value = "NULL";
    /* Spark would skip rows by bounds and dictionaries, where it mistakes NaN and -0.0. */
    if (field->type->layout == LAYOUT_F64)
        value = arena_printf(arena, "nanvl(%s, %s)", value, value);
    if ((check.has_coarse_bounds || check.has_wrong_statistics) && !check.has_old_calendar) {
        if (field->type->id == TYPE_TIMESTAMP && !check.has_wrong_statistics)
            add_time_bounds(use, column, value);
        value = arena_printf(arena, "greatest(%s, %s)", value, value);
    }
    if (check.has_old_calendar)
        value = arena_printf(
            arena, "if(year(%s) <= 1900, %s, %s)", value,
            refusal_sql(arena, table,
                        arena_printf(arena, "column \"%s\" has an old time of the Julian calendar",
                                     field->name)),
            value);
    LIST_PUSH(arena, &use->values, value);
    return STATUS_OK;
}

static enum status translate(struct reading_use *use, struct error *err)
{
    for (int i = 0; i < use->columns.count; i++)
        TRY(translate_column(use, use->columns.items[i], err));
    return STATUS_OK;
}

/* Spark needs some column, but the files need not have it. */
static void describe(struct arena *arena, const struct input *input, struct file_view *view)
{
    struct schema schema = {0};
    for (int i = 0; i < input->table->schema.count; i++) {
        const struct field *field = &input->table->schema.items[i];
        if (field->type->id != TYPE_NULL)
            LIST_PUSH(arena, &schema, *field);
    }
    if (!schema.count)
        LIST_PUSH(arena, &schema, (struct field){"lakedex nothing", type_of(TYPE_BOOLEAN)});
    struct buffer text = {.account = arena->account};
    quote_schema(&text, schema);
    view->format = "parquet";
    view->schema = buffer_finish(&text, arena);
}

const struct reading_rules parquet_rules = {"parquet", NULL, translate, describe};
