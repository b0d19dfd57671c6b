/* engine/query/show.c: the statements that tell about the catalog, a query or the language. Each
 * is answered by a plan of literal rows. */
#include <fnmatch.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/text.h"
#include "engine/query/engine_internal.h"

/* Rows of strings, in the making. */
struct listing {
    struct query *query;
    struct plan values;
};

static struct listing start_listing(struct query *query, const char *const *names)
{
    struct listing listing = {query, {PLAN_VALUES}};
    for (; *names; names++)
        LIST_PUSH(query->arena, &listing.values.output,
                  column_create(&query->planning, *names, type_of(TYPE_STRING)));
    return listing;
}

static void add_row(struct listing *listing, const char *const *texts)
{
    struct arena *arena = listing->query->arena;
    struct expr_list row = {0};
    for (int i = 0; i < listing->values.output.count; i++)
        LIST_PUSH(arena, &row,
                  expr_constant(arena, texts[i] ? value_text(texts[i])
                                                : value_null(type_of(TYPE_STRING))));
    LIST_PUSH(arena, &listing->values.rows, row);
}

static int compare_rows(const void *a, const void *b)
{
    const struct expr_list *left = a, *right = b;
    return value_compare(&left->items[0]->constant, &right->items[0]->constant);
}

static enum status finish_listing(struct listing *listing, bool sorts)
{
    struct expr_rows rows = listing->values.rows;
    if (sorts && rows.count > 1)
        qsort(rows.items, (size_t)rows.count, sizeof *rows.items, compare_rows);
    listing->query->optimizer_settings.is_for_spark = false;
    listing->query->analyzed = plan_create(listing->query->arena, &listing->values);
    return STATUS_OK;
}

/* As in Spark, * stands for any text and | separates choices. */
static bool is_wanted(const struct query *query, const char *name)
{
    const char *pattern = query->statement.pattern;
    for (size_t length; pattern; pattern = pattern[length] ? pattern + length + 1 : NULL) {
        length = strcspn(pattern, "|");
        if (fnmatch(arena_strndup(query->arena, pattern, length), name, FNM_CASEFOLD) == 0)
            return true;
    }
    return !query->statement.pattern;
}

static enum status show_tables(struct query *query)
{
    struct listing listing = start_listing(query, (const char *[]){"name", "kind", NULL});
    const struct dataset_entry *dataset;
    const struct view_entry *view;
    for (size_t i = 0; (dataset = snapshot_dataset_at(query->job->snapshot, i)); i++) {
        if (is_wanted(query, dataset->name))
            add_row(&listing, (const char *[]){dataset->name, "dataset"});
    }
    for (size_t i = 0; (view = snapshot_view_at(query->job->snapshot, i)); i++) {
        if (is_wanted(query, view->name))
            add_row(&listing, (const char *[]){view->name, "view"});
    }
    return finish_listing(&listing, true);
}

static void add_family(struct listing *listing, const struct function_family *family)
{
    for (const struct function *function = family->functions; function->name; function++) {
        if (!(function->flags & FUNCTION_HIDDEN) && is_wanted(listing->query, function->name))
            add_row(listing, (const char *[]){function->name, family->name, function->usage,
                                              function->summary, function->aliases});
    }
}

static enum status show_functions(struct query *query)
{
    struct listing listing = start_listing(
        query, (const char *[]){"function", "family", "usage", "summary", "aliases", NULL});
    for (const struct function_family *const *family = function_families; *family; family++)
        add_family(&listing, *family);
    add_family(&listing, &analyzer_functions);
    return finish_listing(&listing, true);
}

static const char *join_names(struct arena *arena, const json_t *names)
{
    struct buffer out = {0};
    buffer_append_names(&out, names_from_json(arena, names), ", ");
    return buffer_finish(&out, arena);
}

static enum status show_indexes(struct query *query, struct error *err)
{
    const struct snapshot *snapshot = query->job->snapshot;
    const char *table = query->statement.table;
    if (table && !snapshot_find_dataset(snapshot, table))
        return dataset_not_found(snapshot, table, STATUS_UNDEFINED_TABLE, err);
    struct listing listing =
        start_listing(query, (const char *[]){"name", "dataset", "kind", "indexed_columns",
                                              "included_columns", "state", NULL});
    const struct index_entry *index;
    for (size_t i = 0; (index = snapshot_index_at(snapshot, i)); i++) {
        if (!table || name_equal(table, index->dataset))
            add_row(&listing,
                    (const char *[]){
                        index->name, index->dataset, field_text(index->definition, "kind"),
                        join_names(query->arena, field_get(index->definition, "indexed_columns")),
                        join_names(query->arena, field_get(index->definition, "included_columns")),
                        index->state});
    }
    return finish_listing(&listing, true);
}

static enum status describe(struct query *query, struct error *err)
{
    const char *name = query->statement.name;
    const struct view_entry *view = name ? snapshot_find_view(query->job->snapshot, name) : NULL;
    struct schema schema;
    if (name && !view) {
        const struct dataset_entry *dataset = snapshot_find_dataset(query->job->snapshot, name);
        if (!dataset)
            return dataset_not_found(query->job->snapshot, name, STATUS_UNDEFINED_TABLE, err);
        TRY(dataset_schema(query->job, dataset, query->arena, &schema, err));
    } else {
        if (view)
            TRY(sql_parse(query->arena, view->sql, strlen(view->sql), &query->statement, err));
        TRY(query_analyze(query, err));
        schema = query_schema(query);
    }
    struct listing listing = start_listing(query, (const char *[]){"col_name", "data_type", NULL});
    for (int i = 0; i < schema.count; i++) {
        const char *renamed =
            view ? json_string_value(json_array_get(view->columns, (size_t)i)) : NULL;
        add_row(&listing, (const char *[]){renamed ? renamed : schema.items[i].name,
                                           type_name(query->arena, schema.items[i].type)});
    }
    return finish_listing(&listing, false);
}

static enum status explain(struct query *query, struct error *err)
{
    json_t *explanation;
    TRY(query_explain(query, query->statement.analyze, &explanation, err));
    struct listing listing = start_listing(query, (const char *[]){"plan", NULL});
    add_row(&listing, (const char *[]){field_text(explanation, "text")});
    json_release(explanation);
    query->physical = (struct physical_choice){0};
    return finish_listing(&listing, false);
}

enum status query_show(struct query *query, struct error *err)
{
    switch (query->statement.kind) {
    case STATEMENT_EXPLAIN:
        return explain(query, err);
    case STATEMENT_DESCRIBE:
        return describe(query, err);
    case STATEMENT_SHOW_TABLES:
        return show_tables(query);
    case STATEMENT_SHOW_FUNCTIONS:
        return show_functions(query);
    case STATEMENT_SHOW_INDEXES:
        return show_indexes(query, err);
    default:
        return error_set(err, STATUS_INVALID_QUERY, NULL, "the statement gives no rows");
    }
}
