/* engine/query/statistics.c: the analyze job, which asks for a dataset's statistics in SQL. */
#include "base/fields.h"
#include "engine/query/engine_internal.h"

#define COLUMNS_PER_QUERY 100

/* What is asked of each column, in order. {} stands for it. */
static const struct measure {
    const char *name, *sql;
    bool needs_order, needs_number;
} measures[] = {
    {"nulls", "count(*) - count({})"},
    {"distinct_count", "approx_count_distinct({}, 0.01)", true},
    {"min", "CAST(min({}) AS STRING)", true},
    {"max", "CAST(max({}) AS STRING)", true},
    /* The bounds of ten ranges with about as many rows each. */
    {"histogram",
     "CAST(percentile_approx({}, array(0, .1, .2, .3, .4, .5, .6, .7, .8, .9, 1), 1000) AS "
     "ARRAY<STRING>)",
     true, true},
};

static bool applies(const struct measure *measure, const struct type *type)
{
    bool is_time = type->id >= TYPE_DATE && type->id <= TYPE_TIMESTAMP_NTZ;
    if (measure->needs_number)
        return type_is_numeric(type) || is_time;
    return !measure->needs_order ||
           (!type_is_nested(type) && type->id != TYPE_BINARY && type->id != TYPE_NULL);
}

static void append_with_name(struct buffer *sql, const char *template, const char *name)
{
    const char *hole = strstr(template, "{}");
    buffer_append(sql, template, (size_t)(hole - template));
    buffer_append_sql_name(sql, name, true);
    buffer_append_text(sql, hole + 2);
}

static json_t *json_of(const struct vector *vector, size_t row)
{
    struct value value = vector_value(vector, row);
    if (value.is_null)
        return json_null();
    if (value.type->id == TYPE_STRING)
        return json_stringn(string_data(&value.string), value.string.length);
    if (value.type->id != TYPE_ARRAY)
        return json_integer(value.i64);
    json_t *array = json_array();
    struct span span = ((const struct span *)value.nested.vector->values)[value.nested.row];
    for (uint32_t i = 0; i < span.length; i++)
        json_array_append_new(array, json_of(value.nested.vector->children, span.offset + i));
    return array;
}

static enum status measure_columns(const struct engine_job *job, const char *dataset,
                                   struct schema columns, struct arena *arena, json_t *statistics,
                                   struct error *err)
{
    struct buffer text = {0};
    buffer_append_text(&text, "SELECT count(*)");
    for (int i = 0; i < columns.count; i++) {
        for (const struct measure *measure = measures; measure < measures + COUNT_OF(measures);
             measure++) {
            if (applies(measure, columns.items[i].type)) {
                buffer_append_text(&text, ", ");
                append_with_name(&text, measure->sql, columns.items[i].name);
            }
        }
    }
    append_with_name(&text, " FROM {}", dataset);
    const char *sql = buffer_finish(&text, arena);
    struct result *result;
    TRY(engine_query(job, &(struct query_request){sql, strlen(sql)}, &result, err));
    /* The first batch of a result is always in memory. */
    const struct vector *answer = rows_peek(result->rows, 0)->columns;
    json_object_set_new(statistics, "rows", json_of(answer++, 0));
    for (int i = 0; i < columns.count; i++) {
        json_t *column = json_pack("{ss}", "name", columns.items[i].name);
        for (const struct measure *measure = measures; measure < measures + COUNT_OF(measures);
             measure++) {
            if (applies(measure, columns.items[i].type))
                json_object_set_new(column, measure->name, json_of(answer++, 0));
        }
        json_array_append_new(field_get(statistics, "columns"), column);
    }
    result_destroy(result);
    return STATUS_OK;
}

enum status engine_analyze_dataset(const struct engine_job *job,
                                   const struct dataset_entry *dataset, json_t **statistics_out,
                                   struct error *err)
{
    struct arena *arena = arena_create(&job->work->memory);
    json_t *statistics = json_hold(arena, json_pack("{si s[]}", "rows", 0, "columns"));
    struct schema schema = {0};
    enum status status = dataset_schema(job, dataset, arena, &schema, err);
    for (int first = 0; first < schema.count && status == STATUS_OK; first += COLUMNS_PER_QUERY) {
        struct schema some = {schema.items + first, MIN(schema.count - first, COLUMNS_PER_QUERY)};
        status = measure_columns(job, dataset->name, some, arena, statistics, err);
    }
    if (status == STATUS_OK)
        *statistics_out = json_share(statistics);
    arena_destroy(arena);
    return status;
}
