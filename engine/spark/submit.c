/* engine/spark/submit.c: a session's life: settings, inputs, one statement, and its files. */
#include "engine/spark/submit.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "engine/function/calendar.h"
#include "engine/source/table.h"
#include "engine/storage/path.h"

#define KEPT_VIEW "lakedex_kept"
#define SHARING_HINT                                                                               \
    "Every node of Spark must see the datasets, and the index root or else the home, at the same " \
    "paths as lakedex does."

/* Whatever the cluster's own defaults are, answers follow these. */
static const struct setting fixed_settings[] = {
    {"spark.sql.ansi.enabled", "true"},
    {"spark.sql.ansi.enforceReservedKeywords", "false"},
    {"spark.sql.caseSensitive", "false"},
    {"spark.sql.variable.substitute", "false"},
    {"spark.sql.parser.escapedStringLiterals", "false"},
    {"spark.sql.groupByOrdinal", "true"},
    {"spark.sql.timestampType", "TIMESTAMP_LTZ"},
    {"spark.sql.decimalOperations.allowPrecisionLoss", "true"},
    {"spark.sql.mapKeyDedupPolicy", "EXCEPTION"},
    {"spark.sql.legacy.timeParserPolicy", "CORRECTED"},
    {"spark.sql.crossJoin.enabled", "true"},
    {"spark.sql.cteRecursionRowLimit", "-1"},
    {"spark.sql.analyzer.maxIterations", "10000"},
    /* Reading. Spark would push filters on nested floats into Parquet, which mistakes NaN. */
    {"spark.sql.files.ignoreCorruptFiles", "false"},
    {"spark.sql.files.ignoreMissingFiles", "false"},
    {"spark.sql.optimizer.nestedPredicatePushdown.supportedFileSources", ""},
    {"spark.sql.parquet.datetimeRebaseModeInRead", "CORRECTED"},
    {"spark.sql.parquet.int96RebaseModeInRead", "CORRECTED"},
    {"spark.sql.parquet.int96TimestampConversion", "false"},
    {"parquet.page.verify-checksum.enabled", "true"},
    /* Listed files need only a look each, which is not worth a task each. */
    {"spark.sql.sources.parallelPartitionDiscovery.parallelism", "64"},
    /* Writing. */
    {"spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED"},
    {"spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS"},
    {"spark.sql.files.maxRecordsPerFile", "0"},
    {"mapreduce.fileoutputcommitter.marksuccessfuljobs", "false"},
    /* What lets buckets spare shuffles and sorts, and be pruned. */
    {"spark.sql.sources.bucketing.enabled", "true"},
    {"spark.sql.sources.bucketing.autoBucketedScan.enabled", "false"},
    {"spark.sql.bucketing.coalesceBucketsInJoin.enabled", "true"},
    {"spark.sql.requireAllClusterKeysForCoPartition", "false"},
    {"spark.sql.legacy.bucketedTableScan.outputOrdering", "true"},
    /* The joins are in order, and the indexes were chosen for that order. This rule would move a
     * semi join below those that narrow its input. */
    {"spark.sql.optimizer.excludedRules",
     "org.apache.spark.sql.catalyst.optimizer.PushLeftSemiLeftAntiThroughJoin"},
    {"spark.connect.progress.reportInterval", "500ms"},
};

struct submission submission_start(struct spark *spark, struct planning *planning,
                                   struct error *err)
{
    struct arena *arena = planning->arena;
    struct lease *lease = lease_create(spark, planning->work, arena);
    struct submission submission = {lease, script_create(planning, err)};
    for (size_t i = 0; i < COUNT_OF(fixed_settings); i++)
        LIST_PUSH(arena, &submission.settings, fixed_settings[i]);
    LIST_PUSH(arena, &submission.settings,
              (struct setting){"spark.sql.session.timeZone",
                               time_zone_name(planning->session->time_zone)});
    return submission;
}

static void quote_buckets(struct buffer *out, struct schema schema, struct int_list keys,
                          uint32_t count)
{
    for (int clause = 0; clause < 2; clause++) {
        for (int i = 0; i < keys.count; i++) {
            buffer_append_text(out, i ? ", " : clause ? ") SORTED BY (" : " CLUSTERED BY (");
            quote_name(out, schema.items[keys.items[i]].name);
        }
    }
    buffer_printf(out, ") INTO %u BUCKETS", count);
}

const char *submission_table_sql(const struct submission *submission, const struct input *input)
{
    struct arena *arena = submission->script->arena;
    const struct table *table = input->table;
    struct buffer sql = {.account = arena->account};
    buffer_printf(&sql, "CREATE TABLE IF NOT EXISTS %s.%s (%s) USING parquet",
                  submission->lease->database, input->name, input_view(arena, input).schema);
    quote_buckets(&sql, table->schema, table->bucket_columns, table->bucket_count);
    buffer_append_text(&sql, " LOCATION ");
    quote_text(&sql, hadoop_path(arena, input->folder));
    return buffer_finish(&sql, arena);
}

/* This only saves time: without its native library, Hadoop runs chmod on each folder it makes. */
static void prepare_folder(const char *folder)
{
    if (!path_is_url(folder))
        mkdir(folder, 0777);
}

/* Only a table of the metastore can have buckets. With a database of its own, all of a job's
 * tables can be dropped by someone who knows only its id. */
static enum status create_database(struct submission *submission, struct connection *connection,
                                   struct error *err)
{
    struct arena *arena = submission->script->arena;
    struct lease *lease = submission->lease;
    lease->has_database = true;
    const char *folder = path_join(arena, lease->folder, "database");
    prepare_folder(folder);
    return connect_execute(connection,
                           arena_printf(arena, "CREATE DATABASE IF NOT EXISTS %s LOCATION %s",
                                        lease->database,
                                        quoted_text(arena, hadoop_path(arena, folder))),
                           err);
}

/* Spark lists many files on its executors, and leaves out in silence those that one can't see. */
static enum status check_listing(struct connection *connection, const struct input *input,
                                 struct error *err)
{
    const struct table *table = input->table;
    int count;
    TRY(connect_count_files(connection, input->name, &count, err));
    if (count == input->files.count)
        return STATUS_OK;
    return error_set(err, STATUS_REMOTE_ERROR, SHARING_HINT,
                     "Spark found %d of the %d files of %s \"%s\"", count, input->files.count,
                     table->index ? "index" : "dataset",
                     table->index ? table->index : table->dataset);
}

/* Gives the session a view of each input that it isn't known to have. */
static enum status declare_inputs(struct submission *submission, struct connection *connection,
                                  struct error *err)
{
    struct script *script = submission->script;
    struct lease *lease = submission->lease;
    bool has_database = false;
    for (int i = 0; i < script->inputs.count; i++) {
        const struct input *input = script->inputs.items[i];
        if (model_has_view(lease->model, connection, input->name))
            continue;
        if (input->folder) {
            if (!has_database)
                TRY(create_database(submission, connection, err));
            has_database = true;
            const char *table = arena_printf(script->arena, "%s.%s", lease->database, input->name);
            TRY(connect_execute(connection, submission_table_sql(submission, input), err));
            TRY(connect_view_table(connection, table, input->name, err));
        } else {
            struct file_view view = input_view(script->arena, input);
            TRY(connect_create_view(connection, &view, err));
        }
        TRY(check_listing(connection, input, err));
        model_add_view(lease->model, connection, input->name, (size_t)input->files.count);
    }
    return STATUS_OK;
}

/* A view reads its files by the settings of the session that declared it. */
static enum status clone_model(struct submission *submission, struct error *err)
{
    struct lease *lease = submission->lease;
    struct connection *model = &submission->model;
    struct settings settings = {submission->settings.items, COUNT_OF(fixed_settings)};
    *model = connection_start(lease->connection.address, lease->connection.work);
    enum status status = model_connect(lease->model, settings, model, err);
    if (status == STATUS_OK)
        status = declare_inputs(submission, model, err);
    if (status == STATUS_OK)
        status = connect_clone(model, &lease->connection, err);
    lease->connection.exists = model->exists;
    if (model->exists)
        model_leave(lease->model, model, status != STATUS_OK);
    return status;
}

enum status submission_open(struct submission *submission, struct error *err)
{
    struct connection *connection = &submission->lease->connection;
    TRY(lease_record(submission->lease, err));
    prepare_folder(submission->lease->folder);
    /* Spark may have lost the model, by a restart or as idle. The job then starts from nothing,
     * and meets any other fault again. */
    enum status cloning = clone_model(submission, err);
    if (cloning != STATUS_OK && (cloning != STATUS_REMOTE_ERROR || !connection->exists))
        return cloning;
    TRY(connect_configure(connection, submission->settings, err));
    return cloning == STATUS_OK ? STATUS_OK : declare_inputs(submission, connection, err);
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(((const struct table_file *)a)->stat.path,
                      ((const struct table_file *)b)->stat.path);
}

static enum status read_footer(void *written, size_t task, int lane, struct error *err)
{
    (void)lane;
    const struct file_layout *layout;
    return table_layout(written, task, &layout, err);
}

/* Gives the table the files of the folder, and reads their footers. */
static enum status open_output(struct planning *planning, const char *folder, struct table *table,
                               const struct table **written, struct error *err)
{
    struct arena *arena = planning->arena;
    struct file_list entries = {0};
    struct table_files files = {0};
    TRY(storage_entries(planning->work, roots_of_folder(arena, folder), folder, NULL, arena,
                        &entries, err));
    for (int i = 0; i < entries.count; i++) {
        /* They are read once, so the cache should keep nothing of them. */
        entries.items[i].unsettled = true;
        if (strncmp(path_name(entries.items[i].path), "part-", strlen("part-")) == 0)
            LIST_PUSH(arena, &files, (struct table_file){entries.items[i]});
    }
    if (files.count > 1)
        qsort(files.items, (size_t)files.count, sizeof *files.items, compare_names);
    table->files = files.items;
    table->file_count = (size_t)files.count;
    TRY(reading_prepare(arena, &table->reading, &table->reading_hash, err));
    *written = table_create(arena, table);
    return work_run(planning->work, table->file_count, read_footer, (void *)*written, err);
}

int64_t written_row_count(const struct table *written, size_t file)
{
    const struct file_layout *layout;
    struct error ignored;
    int64_t count = 0;
    if (table_layout(written, file, &layout, &ignored) == STATUS_OK)
        for (size_t i = 0; i < layout->unit_count; i++)
            count += layout->units[i].row_count;
    return count;
}

struct output_check {
    struct file_write write;
    const char *folder;
    int64_t found_rows;
    bool is_whole, was_recounted;
};

/* An executor that doesn't share the folder writes to one of its own, and Spark never notices.
 * If Spark's count came too late for its reply, the query's rows are counted anew. */
static enum status write_and_count(struct submission *submission, struct output_check *output,
                                   struct table *table, const struct table **written,
                                   struct error *err)
{
    struct arena *arena = submission->script->arena;
    struct connection *connection = &submission->lease->connection;
    int64_t row_count;
    output->write.folder = hadoop_path(arena, output->folder);
    TRY(connect_write(connection, &output->write, &row_count, err));
    TRY(open_output(submission->script->planning, output->folder, table, written, err));
    for (size_t i = 0; i < (*written)->file_count; i++)
        output->found_rows += written_row_count(*written, i);
    output->is_whole = output->found_rows == row_count;
    if (!(output->was_recounted = row_count < 0))
        return STATUS_OK;
    return connect_test(connection,
                        arena_printf(arena, "SELECT 1 FROM (%s) HAVING count(*) = %lldL",
                                     output->write.sql, (long long)output->found_rows),
                        &output->is_whole, err);
}

static enum status write_output(struct submission *submission, struct file_write write,
                                struct table *table, const struct table **written,
                                struct error *err)
{
    struct arena *arena = submission->script->arena;
    struct lease *lease = submission->lease;
    write.table = arena_printf(arena, "%s.written", lease->database);
    TRY(submission_open(submission, err));
    if (write.keys.count)
        TRY(create_database(submission, &lease->connection, err));
    struct output_check output = {write, path_join(arena, lease->folder, "rows")};
    TRY(write_and_count(submission, &output, table, written, err));
    /* A query may give other rows each time, as with rand() or a LIMIT. Rows that Spark keeps are
     * the same when it writes and when it counts. Those of an index never vary. */
    if (!output.is_whole && output.was_recounted && !write.keys.count) {
        TRY(connect_keep_rows(&lease->connection, write.sql, KEPT_VIEW, err));
        write.sql = "SELECT * FROM " KEPT_VIEW;
        output = (struct output_check){write, path_join(arena, lease->folder, "kept_rows")};
        TRY(write_and_count(submission, &output, table, written, err));
    }
    if (output.is_whole)
        return STATUS_OK;
    return error_set(err, STATUS_REMOTE_ERROR, SHARING_HINT,
                     "the %lld rows in folder \"%s\" are not all that Spark wrote",
                     (long long)output.found_rows, output.folder);
}

enum status submission_run(struct submission *submission, struct file_write write,
                           struct schema schema, struct cache *cache, const struct table **written,
                           struct error *err)
{
    struct script *script = submission->script;
    struct table table = {.dataset = "spark",
                          .schema = schema,
                          .reading = {format_find("parquet"), schema},
                          .cache = cache};
    TRY(script_finish(script, &write.sql));
    enum status status = write_output(submission, write, &table, written, err);
    lease_end(submission->lease, status == STATUS_OK);
    /* A change explains any other failure. */
    struct error change;
    enum status verdict = verify_inputs(script, &change);
    /* A view keeps the sizes that its files had when Spark listed them. */
    if (verdict != STATUS_OK && submission->model.exists &&
        work_check(script->planning->work, NULL) == STATUS_OK)
        model_leave(submission->lease->model, &submission->model, true);
    if (verdict == STATUS_FILE_CHANGED || (verdict != STATUS_OK && status == STATUS_OK)) {
        *err = change;
        return verdict;
    }
    return status;
}
