/* engine/query/write_table.c: CREATE TABLE AS and INSERT, as new files in a folder of the home. */
#include "base/text.h"
#include "engine/function/cast.h"
#include "engine/query/write_internal.h"
#include "engine/sql/schema.h"

#define MAX_FILES_PER_WRITE 100000

struct table_writing {
    const struct engine_job *job;
    const struct query_request *request;
    const struct dataset_entry *target;
    const char *folder;
    struct written *written;
    /* Of one attempt. */
    struct query *query;
    struct schema schema, inside; /* With and without the partition columns, which come last. */
    int *sources;
    struct arena *file_arena; /* Holds paths, apart from what the running query rewinds. */
    struct sink_options options;
    struct sink *sink; /* The one file of a table that has no partitions. */
};

static enum status unknown_column(const char *name, struct schema schema, struct error *err)
{
    struct suggestion nearest = {.typed = name};
    for (int i = 0; i < schema.count; i++)
        suggestion_offer(&nearest, schema.items[i].name);
    error_set(err, STATUS_UNDEFINED_COLUMN, NULL, "column \"%s\" does not exist", name);
    return error_hint(err, "Did you mean \"%s\"?", nearest.best);
}

/* Gives each column's place in the list of names, from 1, or 0. */
static enum status find_columns(struct arena *arena, struct name_list names, struct schema schema,
                                int **places, struct error *err)
{
    *places = NEW_ARRAY(arena, int, schema.count);
    for (int i = 0; i < names.count; i++) {
        int position = fields_find(schema.items, schema.count, names.items[i]);
        if (position < 0)
            return unknown_column(names.items[i], schema, err);
        if ((*places)[position])
            return error_set(err, STATUS_INVALID_QUERY, NULL, "column \"%s\" is named twice",
                             names.items[i]);
        (*places)[position] = i + 1;
    }
    return STATUS_OK;
}

static enum status shape_new_table(struct table_writing *writing, struct error *err)
{
    struct arena *arena = writing->query->arena;
    struct name_list keys = writing->query->statement.partition_by;
    struct schema own = query_schema(writing->query);
    int *places, inside_count = own.count - keys.count, next = 0;
    TRY(find_columns(arena, keys, own, &places, err));
    if (inside_count == 0)
        return error_set(err, STATUS_INVALID_QUERY, NULL, "cannot partition by every column");
    struct schema schema = {NEW_ARRAY(arena, struct field, own.count), own.count};
    writing->sources = NEW_ARRAY(arena, int, own.count);
    for (int i = 0; i < own.count; i++) {
        const struct field *field = &own.items[i];
        enum type_id id = field->type->id;
        if (id == TYPE_NULL)
            return error_set(err, STATUS_TYPE_MISMATCH, "Write CAST(NULL AS type).",
                             "column \"%s\" has no type", field->name);
        if (places[i] && !type_is_integer(field->type) && id != TYPE_BOOLEAN &&
            id != TYPE_DECIMAL && id != TYPE_STRING && id != TYPE_DATE)
            return error_set(err, STATUS_TYPE_MISMATCH,
                             "Partition by a string, date, boolean, integer or decimal.",
                             "cannot partition by column \"%s\" of type %s", field->name,
                             type_name(arena, field->type));
        int position = places[i] ? inside_count + places[i] - 1 : next++;
        schema.items[position] = *field;
        writing->sources[position] = i;
    }
    json_t *definition = writing->written->definition = json_pack(
        "{ss s{} so}", "format", "parquet", "options", "schema", schema_to_json(arena, schema));
    for (int i = 0; i < keys.count; i++) {
        if (i == 0)
            json_object_set_new(definition, "partition_columns", json_array());
        json_array_append_new(field_get(definition, "partition_columns"),
                              json_string(schema.items[inside_count + i].name));
    }
    /* Reading the columns back refuses what no dataset may have, such as a repeated name. */
    return schema_from_json(arena, field_get(definition, "schema"), &writing->schema, err);
}

/* As in Spark, a value is not stored in a column of an unrelated type without a CAST. */
static enum status check_assignment(struct query *query, const struct type *from,
                                    const struct field *to, struct error *err)
{
    const struct binding *binding;
    bool is_refused =
        from->id != TYPE_NULL && to->type->id != TYPE_STRING &&
        (type_is_numeric(from) != type_is_numeric(to->type) && from->id != TYPE_STRING);
    if (is_refused ||
        cast_bind(query->arena, &query->session, from, to->type, false, &binding, err) != STATUS_OK)
        return error_set(err, STATUS_TYPE_MISMATCH, "Add a CAST, or list the columns in order.",
                         "cannot store %s in column \"%s\" of type %s",
                         type_name(query->arena, from), to->name,
                         type_name(query->arena, to->type));
    return STATUS_OK;
}

static enum status shape_insertion(struct table_writing *writing, struct error *err)
{
    struct query *query = writing->query;
    struct name_list named = query->statement.columns;
    struct schema own = query_schema(query), *schema = &writing->schema;
    TRY(dataset_schema(writing->job, writing->target, query->arena, schema, err));
    TRY(find_columns(query->arena, named, *schema, &writing->sources, err));
    int wanted = named.count ? named.count : schema->count;
    if (own.count != wanted)
        return error_set(err, STATUS_INVALID_QUERY, "Name the columns, as in INSERT INTO t (a, b).",
                         "the query has %d columns, and %d are to be filled", own.count, wanted);
    for (int i = 0; i < schema->count; i++) {
        int source = writing->sources[i] = named.count ? writing->sources[i] - 1 : i;
        if (source >= 0)
            TRY(check_assignment(query, own.items[source].type, &schema->items[i], err));
    }
    return STATUS_OK;
}

/* Whether an option is absent or has that value, for every column that it names. */
static bool is_absent_or(const json_t *option, const char *wanted)
{
    const char *column;
    json_t *value;
    json_object_foreach ((json_t *)option, column, value)
        if (!is_absent_or(value, wanted))
            return false;
    return !option || json_is_object(option) || json_is_false(option) ||
           (json_is_string(option) && name_equal(json_string_value(option), wanted));
}

/* Text is written one way only, so a dataset that reads it another way takes no rows. */
static enum status choose_options(const json_t *definition, struct schema schema,
                                  struct sink_options *options, struct error *err)
{
    static const char hint[] = "Copy it with CREATE TABLE AS, and insert there.";
    static const char *const plain[][2] = {{"quote", "\""},         {"escape", "\""},
                                           {"null_value", ""},      {"encoding", "UTF-8"},
                                           {"decimal_mark", "."},   {"thousands_mark", ""},
                                           {"date_format", "iso"},  {"timestamp_format", "iso"},
                                           {"comment", ""},         {"trim", ""},
                                           {"skip_empty_rows", ""}, {"bare_values", ""},
                                           {"row_names", ""},       {"keep_blank_lines", ""}};
    const json_t *reading = field_get(definition, "options");
    const char *delimiter = field_text(reading, "delimiter");
    *options = (struct sink_options){.format = field_text(definition, "format"),
                                     .delimiter = delimiter ? delimiter[0] : ',',
                                     .omits_header = !field_boolean(reading, "header", true)};
    const char *obstacle = field_integer(reading, "skip_rows") ? "skip_rows" : NULL;
    if (!strchr(",;|\t", options->delimiter))
        obstacle = "delimiter";
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        if (!is_absent_or(field_get(reading, plain[i][0]), plain[i][1]))
            obstacle = plain[i][0];
    if (obstacle)
        return error_set(err, STATUS_UNSUPPORTED, hint,
                         "cannot write text as this dataset's option \"%s\" reads it", obstacle);
    for (int i = 0; strcmp(options->format, "csv") == 0 && i < schema.count; i++)
        if (schema.items[i].type->id == TYPE_BINARY)
            return error_set(err, STATUS_UNSUPPORTED, hint,
                             "cannot write BINARY column \"%s\" as CSV", schema.items[i].name);
    return STATUS_OK;
}

static const char *in_home(const struct table_writing *writing, struct arena *arena,
                           const char *path)
{
    return arena_printf(arena, "%s/%s", writing->job->engine->options->home, path);
}

/* Names the next file, and adds it to the list with no size yet. */
static json_t *add_file(struct table_writing *writing, const char *folders)
{
    json_t *files = writing->written->files;
    json_t *path =
        json_sprintf("%s/%spart-%05zu-%s.%s", writing->folder, folders, json_array_size(files),
                     strrchr(writing->folder, '/') + 1, writing->options.format);
    json_t *file = json_pack("{so}", "path", path);
    json_array_append_new(files, file);
    return file;
}

static enum status begin_file(const struct table_writing *writing, const json_t *file,
                              struct arena *arena, struct sink **sink, struct error *err)
{
    const char *path = in_home(writing, arena, field_text(file, "path"));
    TRY(folder_create(arena_strndup(arena, path, strrchr(path, '/') - path), err));
    return sink_begin(writing->job->work, writing->inside, &writing->options, path, NULL, sink,
                      err);
}

static enum status end_file(const struct table_writing *writing, json_t *file, struct arena *arena,
                            struct sink *sink, struct error *err)
{
    int64_t bytes;
    TRY(sink_commit(sink, &bytes, err));
    json_object_set_new(file, "bytes", json_integer(bytes));
    const char *path = in_home(writing, arena, field_text(file, "path"));
    return folder_sync(arena_strndup(arena, path, strrchr(path, '/') - path), err);
}

struct partition_writing {
    const struct table_writing *table;
    struct partition_list partitions;
    size_t first_file;
};

static enum status write_partition(void *state, size_t task, __attribute__((unused)) int lane,
                                   struct error *err)
{
    const struct partition_writing *writing = state;
    const struct table_writing *table = writing->table;
    json_t *file = json_array_get(table->written->files, writing->first_file + task);
    struct arena *arena = arena_create(&table->job->work->memory);
    struct sink *sink = NULL;
    enum status status = begin_file(table, file, arena, &sink, err);
    if (status == STATUS_OK)
        status = sink_write(sink, writing->partitions.items[task].batches, err);
    if (status == STATUS_OK)
        status = end_file(table, file, arena, sink, err);
    else
        sink_abort(sink);
    arena_destroy(arena);
    return status;
}

static enum status write_partitions(struct table_writing *table, struct batch_list batches,
                                    struct arena *arena, struct error *err)
{
    struct work *work = table->job->work;
    struct partition_writing writing = {table,
                                        .first_file = json_array_size(table->written->files)};
    TRY(partitions_split(work, arena, table->schema, table->schema.count - table->inside.count,
                         batches, &writing.partitions, err));
    if (writing.first_file + writing.partitions.count > MAX_FILES_PER_WRITE)
        return error_set(err, STATUS_LIMIT_EXCEEDED, "Partition by columns with fewer values.",
                         "the statement would write more than %d files", MAX_FILES_PER_WRITE);
    for (int i = 0; i < writing.partitions.count; i++)
        add_file(table, writing.partitions.items[i].folders);
    if (writing.partitions.count >= work_lane_count(work))
        return work_run(work, writing.partitions.count, write_partition, &writing, err);
    /* With few partitions, the threads share the work within each. */
    for (int i = 0; i < writing.partitions.count; i++)
        TRY(write_partition(&writing, i, 0, err));
    return STATUS_OK;
}

static enum status store_rows(void *state, struct batch_list batches, struct error *err)
{
    struct table_writing *writing = state;
    if (batches.count == 0)
        return STATUS_OK;
    if (writing->inside.count < writing->schema.count) {
        struct arena *arena = arena_create(&writing->job->work->memory);
        enum status status = write_partitions(writing, batches, arena, err);
        arena_destroy(arena);
        return status;
    }
    if (!writing->sink)
        TRY(begin_file(writing, add_file(writing, ""), writing->file_arena, &writing->sink, err));
    return sink_write(writing->sink, batches, err);
}

static enum status write_table(struct table_writing *writing, struct error *err)
{
    struct written *written = writing->written;
    TRY(query_prepare(writing->job, writing->request, &writing->query, err));
    TRY(writing->target ? shape_insertion(writing, err) : shape_new_table(writing, err));
    const json_t *definition = writing->target ? writing->target->definition : written->definition;
    int key_count = (int)json_array_size(field_get(definition, "partition_columns"));
    writing->inside = (struct schema){writing->schema.items, writing->schema.count - key_count};
    TRY(choose_options(definition, writing->inside, &writing->options, err));
    if (!writing->target)
        TRY(parquet_check(writing->inside, &writing->options.parquet, err));
    TRY(query_store(writing->query, writing->schema, writing->sources, store_rows, writing,
                    &written->row_count, err));
    struct sink *sink = writing->sink;
    writing->sink = NULL;
    if (sink)
        TRY(end_file(writing, json_array_get(written->files, 0), writing->file_arena, sink, err));
    if (!writing->target || strcmp(writing->options.format, "parquet") == 0)
        return STATUS_OK;
    /* Text that the dataset could not read back would fail every later query. */
    struct dataset_entry added = *writing->target;
    added.files = written->files;
    return engine_verify_dataset(writing->job, &added, NULL, err);
}

static enum status attempt_write(void *state, struct error *err)
{
    struct table_writing writing = *(const struct table_writing *)state;
    writing.file_arena = arena_create(NULL);
    *writing.written = (struct written){.files = json_array()};
    enum status status = write_table(&writing, err);
    sink_abort(writing.sink);
    query_destroy(writing.query);
    if (status != STATUS_OK) {
        folder_abandon(writing.job->engine->options->home, writing.folder,
                       json_array_size(writing.written->files));
        json_release(writing.written->definition);
        json_release(writing.written->files);
    }
    arena_destroy(writing.file_arena);
    return status;
}

enum status engine_write_table(const struct engine_job *job, const struct query_request *request,
                               const struct dataset_entry *target, const char *folder,
                               struct written *written, struct error *err)
{
    struct table_writing writing = {job, request, target, folder, written};
    return with_restarts(job->work, attempt_write, &writing, err);
}
