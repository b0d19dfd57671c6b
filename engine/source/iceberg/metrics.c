/* engine/source/iceberg/metrics.c: gathers a record's four maps by column, and packs them as
 *
 *     | a struct column_metrics for each column, by id | the bytes of their bounds | */
#include "engine/source/iceberg/metrics.h"

#include <math.h>
#include <stdlib.h>

#include "engine/source/format.h"

/* Longer bounds are forgotten. */
#define MAX_BOUND_BYTES 8192
#define NO_BOUND UINT16_MAX
#define ABSENT (-1)

enum { ID_NULL_COUNTS = 110, ID_LOWER_BOUNDS = 125, ID_UPPER_BOUNDS = 128, ID_NAN_COUNTS = 137 };

struct column_metrics {
    int32_t id;
    uint32_t bounds_at; /* From the first of the entry's metrics. */
    uint16_t lower_bytes, upper_bytes;
    bool no_nulls, all_nulls, no_nans;
};

/* What the record being read has said of one column. */
struct column_facts {
    int32_t id;
    int64_t record; /* The record that the rest is about. */
    int64_t null_count, nan_count;
    struct thrift_bytes lower, upper;
};

void metrics_start_record(struct metrics_parser *parser)
{
    parser->record_number++;
    parser->facts.length = 0;
}

static struct column_facts *facts_of(struct metrics_parser *parser, int32_t id)
{
    void **slot = map_slot(&parser->facts_by_id, &id, sizeof id);
    struct column_facts *facts = *slot =
        *slot ? *slot : NEW(parser->facts_by_id.arena, struct column_facts);
    if (facts->record != parser->record_number) {
        *facts = (struct column_facts){id, parser->record_number, ABSENT, ABSENT};
        buffer_append(&parser->facts, &facts, sizeof(void *));
    }
    return facts;
}

/* A map from column ids is an array of pairs. */
bool metrics_take(struct metrics_parser *parser, struct thrift *in, struct avro_field field)
{
    bool is_count = field.id == ID_NULL_COUNTS || field.id == ID_NAN_COUNTS;
    if (!is_count && field.id != ID_LOWER_BOUNDS && field.id != ID_UPPER_BOUNDS)
        return false;
    for (struct avro_items items = avro_array(in, field.type); avro_next_item(in, &items);) {
        const struct avro_field *pair = items.type->fields.items;
        if (items.type->kind != AVRO_RECORD || items.type->fields.count != 2) {
            thrift_fail(in);
            break;
        }
        int64_t id = avro_integer(in, pair[0].type, ABSENT);
        if (id != (int32_t)id || parser->facts_by_id.count > SOURCE_MAX_COLUMNS) {
            avro_skip(in, pair[1].type);
            continue;
        }
        struct column_facts *facts = facts_of(parser, (int32_t)id);
        if (is_count) {
            *(field.id == ID_NULL_COUNTS ? &facts->null_count : &facts->nan_count) =
                avro_integer(in, pair[1].type, ABSENT);
        } else {
            struct thrift_bytes bound = avro_bytes(in, pair[1].type);
            if (bound.length <= MAX_BOUND_BYTES)
                *(field.id == ID_LOWER_BOUNDS ? &facts->lower : &facts->upper) = bound;
        }
    }
    return true;
}

static int compare_facts(const void *a, const void *b)
{
    int32_t left = (*(struct column_facts *const *)a)->id;
    int32_t right = (*(struct column_facts *const *)b)->id;
    return ORDER_OF(left, right);
}

void metrics_keep(struct metrics_parser *parser, struct arena *arena, struct manifest_entry *entry)
{
    struct column_facts **facts = (struct column_facts **)parser->facts.data;
    size_t count = parser->facts.length / sizeof(void *), bound_bytes = 0;
    bool is_sorted = true;
    for (size_t i = 0; i < count; i++) {
        bound_bytes += facts[i]->lower.length + facts[i]->upper.length;
        is_sorted &= i == 0 || facts[i - 1]->id < facts[i]->id;
    }
    if (!is_sorted)
        qsort(facts, count, sizeof(void *), compare_facts);
    struct column_metrics *metrics = arena_alloc(arena, count * sizeof *metrics + bound_bytes);
    char *at = (char *)(metrics + count);
    for (size_t i = 0; i < count; i++) {
        const struct column_facts *column = facts[i];
        bool has_bounds = column->lower.data && column->upper.data;
        metrics[i] = (struct column_metrics){
            .id = column->id,
            .bounds_at = (uint32_t)(at - (char *)metrics),
            .lower_bytes = has_bounds ? (uint16_t)column->lower.length : NO_BOUND,
            .upper_bytes = (uint16_t)column->upper.length,
            .no_nulls = column->null_count == 0,
            .all_nulls = column->null_count > 0 && column->null_count == entry->row_count,
            .no_nans = column->nan_count == 0};
        if (has_bounds)
            at = mempcpy(mempcpy(at, column->lower.data, column->lower.length), column->upper.data,
                         column->upper.length);
    }
    entry->metrics = metrics;
    entry->metric_count = (int)count;
}

static int compare_to_id(const void *id, const void *column)
{
    return ORDER_OF(*(const int *)id, ((const struct column_metrics *)column)->id);
}

static bool is_nan(const struct value *value)
{
    return value->type->layout == LAYOUT_F64 && isnan(value->f64);
}

struct zone entry_zone(const struct manifest_entry *entry, int field_id, struct stored_as as,
                       struct arena *arena)
{
    const struct column_metrics *column = bsearch(
        &field_id, entry->metrics, (size_t)entry->metric_count, sizeof *column, compare_to_id);
    if (!column || type_is_nested(as.type))
        return (struct zone){0};
    struct zone zone = {
        .no_nulls = column->no_nulls, .all_nulls = column->all_nulls, .no_nans = column->no_nans};
    /* Writers disagree on the order of UUIDs. */
    if (column->lower_bytes == NO_BOUND || as.is_uuid)
        return zone;
    struct thrift_bytes lower = {(const char *)entry->metrics + column->bounds_at,
                                 column->lower_bytes};
    struct thrift_bytes upper = {lower.data + lower.length, column->upper_bytes};
    zone.has_bounds = single_value_read(lower, as, arena, &zone.min) &&
                      single_value_read(upper, as, arena, &zone.max) && !is_nan(&zone.min) &&
                      !is_nan(&zone.max) && value_compare(&zone.min, &zone.max) <= 0;
    return zone;
}
