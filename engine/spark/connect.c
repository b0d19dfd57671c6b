/* engine/spark/connect.c: Spark Connect's messages. Each constant is the number of a field in
 * the .proto files that come with Spark, named after the message that has it. */
#include "engine/spark/connect.h"

#include "base/clock.h"
#include "engine/spark/rpc.h"

enum { REQUEST_SESSION = 1, REQUEST_USER = 2, USER_ID = 1, PAIR_KEY = 1, PAIR_VALUE = 2 };
enum { CONFIG_OPERATION = 3, OPERATION_SET = 1, SET_PAIRS = 1, CONFIGURED_SERVER_ID = 4 };
enum { CLONE_NEW_SESSION = 4, CLONE_SERVER_ID = 5 };
enum { EXECUTE_SERVER_ID = 8, ANALYZE_SERVER_ID = 17 };
enum { EXECUTE_PLAN = 3, PLAN_ROOT = 1, PLAN_COMMAND = 2 };
enum { COMMAND_SQL = 5, SQL_INPUT = 6, COMMAND_VIEW = 3, VIEW_INPUT = 1, VIEW_NAME = 2 };
enum { COMMAND_WRITE = 2, WRITE_INPUT = 1, WRITE_FORMAT = 2, WRITE_TABLE = 4, WRITE_MODE = 5 };
enum { WRITE_SORT_KEYS = 6, WRITE_BUCKETS = 8, WRITE_OPTIONS = 9, MODE_MUST_BE_NEW = 3 };
enum { SAVED_NAME = 1, SAVED_METHOD = 2, METHOD_CREATE = 1, BUCKETS_KEYS = 1, BUCKETS_COUNT = 2 };
enum { RELATION_READ = 2, RELATION_PROJECT = 3, RELATION_SQL = 10, SQL_QUERY = 1 };
enum { RELATION_OBSERVE = 29, OBSERVE_INPUT = 1, OBSERVE_NAME = 2, OBSERVE_EXPRESSIONS = 3 };
enum { COMMAND_CHECKPOINT = 14, CHECKPOINT_INPUT = 1, CHECKPOINT_LOCAL = 2, CHECKPOINT_EAGER = 3 };
enum { EXECUTED_CHECKPOINT = 19, CHECKPOINT_KEPT = 1, RELATION_KEPT = 37, KEPT_ID = 1 };
enum { READ_TABLE = 1, TABLE_NAME = 1 };
enum { READ_FILES = 2, FILES_FORMAT = 1, FILES_SCHEMA = 2, FILES_OPTIONS = 3, FILES_PATHS = 4 };
enum { PROJECT_INPUT = 1, PROJECT_EXPRESSIONS = 3, EXPRESSION_STRING = 4, STRING_TEXT = 1 };
enum { ANALYZE_EXPLAIN = 5, EXPLAIN_PLAN = 1, EXPLAIN_MODE = 2, MODE_SIMPLE = 1 };
enum { ANALYZED_EXPLANATION = 3, EXPLANATION_TEXT = 1 };
enum { ANALYZE_FILES = 9, LISTING_PLAN = 1, ANALYZED_FILES = 7 };
enum { EXECUTED_BATCH = 2, BATCH_ROW_COUNT = 1 };
enum { EXECUTED_OBSERVATION = 6, OBSERVATION_VALUES = 2, LITERAL_LONG = 7 };
enum { EXECUTED_PROGRESS = 18, PROGRESS_STAGES = 1 };
enum { STAGE_TASKS = 2, STAGE_FINISHED_TASKS = 3, STAGE_BYTES_READ = 4 };

/* A running statement's tasks fill at most 90 of 100 steps, since more stages may follow. */
#define PROGRESS_STEPS 100
#define TASK_STEPS 90
/* Spark ends a session that gets no new request for a while, by default an hour, even if it is
 * running a statement. */
#define HEARTBEAT_NS 3000000000LL
/* How long a job waits for Spark to let go. */
#define ENDING_NS 3000000000LL

struct work ending_work(void)
{
    return (struct work){.deadline_ns = clock_steady_ns() + ENDING_NS};
}

struct connection connection_start(const struct spark_address *address, struct work *work)
{
    struct connection connection = {address, work};
    uuid_t uuid;
    uuid_generate_random(uuid);
    uuid_unparse_lower(uuid, connection.id);
    return connection;
}

static struct buffer start_request(const struct connection *connection)
{
    return (struct buffer){.account = &connection->work->memory};
}

/* Fields may come in any order, so those that every request has go last. Frees the request. */
static enum status send_request(struct connection *connection, struct buffer *request,
                                struct rpc rpc, struct error *err)
{
    proto_put_text(request, REQUEST_SESSION, connection->id);
    size_t user = proto_begin(request, REQUEST_USER);
    proto_put_text(request, USER_ID, connection->address->user);
    proto_end(request, user);
    rpc.request = request;
    connection->asked_ns = clock_steady_ns();
    enum status status = rpc_call(connection->address, connection->work, &rpc, err);
    connection->exists |= rpc.was_heard;
    buffer_free(request);
    return status;
}

static void put_pairs(struct buffer *out, int field, struct settings pairs)
{
    for (int i = 0; i < pairs.count; i++) {
        size_t pair = proto_begin(out, field);
        proto_put_text(out, PAIR_KEY, pairs.items[i].name);
        proto_put_text(out, PAIR_VALUE, pairs.items[i].value);
        proto_end(out, pair);
    }
}

static void keep_server_id(void *state, struct proto message)
{
    struct connection *connection = state;
    struct proto id = proto_find(message, CONFIGURED_SERVER_ID).content;
    if (id.length == sizeof connection->server_id - 1)
        memcpy(connection->server_id, id.data, id.length);
}

static void put_server_id(struct buffer *request, int field, const struct connection *connection)
{
    if (*connection->server_id)
        proto_put_text(request, field, connection->server_id);
}

enum status connect_configure(struct connection *connection, struct settings settings,
                              struct error *err)
{
    struct buffer request = start_request(connection);
    put_pairs(&request, SET_PAIRS, settings);
    proto_wrap(&request, 0, OPERATION_SET);
    proto_wrap(&request, 0, CONFIG_OPERATION);
    return send_request(connection, &request,
                        (struct rpc){"Config", .receive = keep_server_id, connection}, err);
}

enum status connect_clone(struct connection *original, const struct connection *copy,
                          struct error *err)
{
    struct buffer request = start_request(original);
    proto_put_text(&request, CLONE_NEW_SESSION, copy->id);
    put_server_id(&request, CLONE_SERVER_ID, original);
    return send_request(original, &request, (struct rpc){"CloneSession"}, err);
}

/* Its failure doesn't matter: if Spark has gone, the running call will say so. */
static void keep_alive(void *state)
{
    struct connection *connection = state;
    if (clock_steady_ns() - connection->asked_ns < HEARTBEAT_NS)
        return;
    struct work work = {.deadline_ns = clock_steady_ns() + HEARTBEAT_NS / 3};
    struct connection beside = *connection;
    struct error ignored;
    beside.work = &work;
    connect_configure(&beside, (struct settings){0}, &ignored);
    connection->asked_ns = clock_steady_ns();
}

static void put_expression(struct buffer *out, int field, const char *text)
{
    size_t start = out->length;
    proto_put_text(out, STRING_TEXT, text);
    proto_wrap(out, start, EXPRESSION_STRING);
    proto_wrap(out, start, field);
}

/* The request holds the fields of a plan. */
static enum status send_plan(struct connection *connection, struct buffer *request,
                             void (*receive)(void *state, struct proto message), void *state,
                             struct error *err)
{
    proto_wrap(request, 0, EXECUTE_PLAN);
    put_server_id(request, EXECUTE_SERVER_ID, connection);
    return send_request(connection, request,
                        (struct rpc){"ExecutePlan", NULL, receive, state, keep_alive, connection},
                        err);
}

/* The request holds the fields of a command of that kind. */
static enum status send_command(struct connection *connection, struct buffer *request, int kind,
                                struct error *err)
{
    proto_wrap(request, 0, kind);
    proto_wrap(request, 0, PLAN_COMMAND);
    return send_plan(connection, request, NULL, NULL, err);
}

/* The request holds the fields of a relation. Two jobs may declare the same view at once, and
 * neither may replace one that the other has checked. */
static enum status send_view(struct connection *connection, struct buffer *request,
                             const char *name, struct error *err)
{
    proto_wrap(request, 0, VIEW_INPUT);
    proto_put_text(request, VIEW_NAME, name);
    enum status status = send_command(connection, request, COMMAND_VIEW, err);
    bool exists = status == STATUS_REMOTE_ERROR &&
                  strstr(err->message, "[TEMP_TABLE_OR_VIEW_ALREADY_EXISTS]");
    return exists ? STATUS_OK : status;
}

enum status connect_create_view(struct connection *connection, const struct file_view *view,
                                struct error *err)
{
    struct buffer request = start_request(connection);
    proto_put_text(&request, FILES_FORMAT, view->format);
    proto_put_text(&request, FILES_SCHEMA, view->schema);
    put_pairs(&request, FILES_OPTIONS, view->options);
    for (int i = 0; i < view->paths.count; i++)
        proto_put_text(&request, FILES_PATHS, view->paths.items[i]);
    proto_wrap(&request, 0, READ_FILES);
    proto_wrap(&request, 0, RELATION_READ);
    if (view->extra_column) {
        proto_wrap(&request, 0, PROJECT_INPUT);
        put_expression(&request, PROJECT_EXPRESSIONS, "*");
        put_expression(&request, PROJECT_EXPRESSIONS, view->extra_column);
        proto_wrap(&request, 0, RELATION_PROJECT);
    }
    return send_view(connection, &request, view->name, err);
}

/* The fields of a relation that is a table or a view. */
static struct buffer start_table_request(const struct connection *connection, const char *name)
{
    struct buffer request = start_request(connection);
    proto_put_text(&request, TABLE_NAME, name);
    proto_wrap(&request, 0, READ_TABLE);
    proto_wrap(&request, 0, RELATION_READ);
    return request;
}

enum status connect_view_table(struct connection *connection, const char *table, const char *name,
                               struct error *err)
{
    struct buffer request = start_table_request(connection, table);
    return send_view(connection, &request, name, err);
}

static void count_files(void *count, struct proto message)
{
    struct proto files = proto_find(message, ANALYZED_FILES).content;
    for (struct proto_field file; proto_next(&files, &file);)
        ++*(int *)count;
}

enum status connect_count_files(struct connection *connection, const char *view, int *count,
                                struct error *err)
{
    struct buffer request = start_table_request(connection, view);
    proto_wrap(&request, 0, PLAN_ROOT);
    proto_wrap(&request, 0, LISTING_PLAN);
    proto_wrap(&request, 0, ANALYZE_FILES);
    put_server_id(&request, ANALYZE_SERVER_ID, connection);
    *count = 0;
    return send_request(connection, &request,
                        (struct rpc){"AnalyzePlan", .receive = count_files, count}, err);
}

/* The fields of a relation that is one statement. */
static struct buffer start_sql_request(const struct connection *connection, const char *sql)
{
    struct buffer request = start_request(connection);
    proto_put_text(&request, SQL_QUERY, sql);
    proto_wrap(&request, 0, RELATION_SQL);
    return request;
}

enum status connect_execute(struct connection *connection, const char *sql, struct error *err)
{
    struct buffer request = start_sql_request(connection, sql);
    proto_wrap(&request, 0, SQL_INPUT);
    return send_command(connection, &request, COMMAND_SQL, err);
}

static void note_row(void *has_row, struct proto message)
{
    if (proto_find(proto_find(message, EXECUTED_BATCH).content, BATCH_ROW_COUNT).number)
        *(bool *)has_row = true;
}

enum status connect_test(struct connection *connection, const char *sql, bool *has_row,
                         struct error *err)
{
    struct buffer request = start_sql_request(connection, sql);
    proto_wrap(&request, 0, PLAN_ROOT);
    *has_row = false;
    return send_plan(connection, &request, note_row, has_row, err);
}

static void put_kept_id(void *request, struct proto message)
{
    struct proto kept =
        proto_find(proto_find(message, EXECUTED_CHECKPOINT).content, CHECKPOINT_KEPT).content;
    struct proto id = proto_find(kept, KEPT_ID).content;
    buffer_append(request, id.data, id.length);
}

enum status connect_keep_rows(struct connection *connection, const char *sql, const char *view,
                              struct error *err)
{
    struct buffer request = start_sql_request(connection, sql), kept = start_request(connection);
    proto_wrap(&request, 0, CHECKPOINT_INPUT);
    proto_put_number(&request, CHECKPOINT_LOCAL, true);
    proto_put_number(&request, CHECKPOINT_EAGER, true);
    proto_wrap(&request, 0, COMMAND_CHECKPOINT);
    proto_wrap(&request, 0, PLAN_COMMAND);
    if (send_plan(connection, &request, put_kept_id, &kept, err) != STATUS_OK) {
        buffer_free(&kept);
        return err->code;
    }
    proto_wrap(&kept, 0, KEPT_ID);
    proto_wrap(&kept, 0, RELATION_KEPT);
    return send_view(connection, &kept, view, err);
}

static void note_progress(struct connection *connection, struct proto message)
{
    struct proto stages = proto_find(message, EXECUTED_PROGRESS).content;
    double tasks = 0, finished = 0;
    uint64_t bytes = 0;
    for (struct proto_field stage; proto_next(&stages, &stage);) {
        if (stage.id != PROGRESS_STAGES)
            continue;
        tasks += (double)proto_find(stage.content, STAGE_TASKS).number;
        finished += (double)proto_find(stage.content, STAGE_FINISHED_TASKS).number;
        bytes += proto_find(stage.content, STAGE_BYTES_READ).number;
    }
    if (tasks == 0)
        return;
    struct work *work = connection->work;
    int64_t steps = (int64_t)(TASK_STEPS * MIN(finished / tasks, 1));
    work->progress_total = PROGRESS_STEPS;
    work->progress_done = MAX((int64_t)work->progress_done, steps);
    connection->bytes_read = (int64_t)bytes;
}

struct writing {
    struct connection *connection;
    int64_t row_count;
};

static void note_writing(void *state, struct proto message)
{
    struct writing *writing = state;
    struct proto observation = proto_find(message, EXECUTED_OBSERVATION).content;
    struct proto_field count =
        proto_find(proto_find(observation, OBSERVATION_VALUES).content, LITERAL_LONG);
    if (count.id)
        writing->row_count = (int64_t)count.number;
    note_progress(writing->connection, message);
}

static void put_bucketed_table(struct buffer *request, const struct file_write *write)
{
    size_t table = proto_begin(request, WRITE_TABLE);
    proto_put_text(request, SAVED_NAME, write->table);
    proto_put_number(request, SAVED_METHOD, METHOD_CREATE);
    proto_end(request, table);
    size_t buckets = proto_begin(request, WRITE_BUCKETS);
    for (int i = 0; i < write->keys.count; i++)
        proto_put_text(request, BUCKETS_KEYS, write->keys.items[i]);
    proto_put_number(request, BUCKETS_COUNT, write->bucket_count);
    proto_end(request, buckets);
    for (int i = 0; i < write->keys.count; i++)
        proto_put_text(request, WRITE_SORT_KEYS, write->keys.items[i]);
}

enum status connect_write(struct connection *connection, const struct file_write *write,
                          int64_t *row_count, struct error *err)
{
    /* Spark looks at a new table's folder again, and would take its path for a pattern. */
    struct setting options[] = {
        {"path", write->folder}, {"__globPaths__", "false"}, {"compression", write->codec}};
    struct buffer request = start_sql_request(connection, write->sql);
    proto_wrap(&request, 0, OBSERVE_INPUT);
    proto_put_text(&request, OBSERVE_NAME, "written");
    put_expression(&request, OBSERVE_EXPRESSIONS, "count(1) AS row_count");
    proto_wrap(&request, 0, RELATION_OBSERVE);
    proto_wrap(&request, 0, WRITE_INPUT);
    proto_put_text(&request, WRITE_FORMAT, "parquet");
    proto_put_number(&request, WRITE_MODE, MODE_MUST_BE_NEW);
    put_pairs(&request, WRITE_OPTIONS, (struct settings){options, COUNT_OF(options)});
    if (write->keys.count)
        put_bucketed_table(&request, write);
    proto_wrap(&request, 0, COMMAND_WRITE);
    proto_wrap(&request, 0, PLAN_COMMAND);
    struct writing writing = {connection, -1};
    enum status status = send_plan(connection, &request, note_writing, &writing, err);
    *row_count = writing.row_count;
    return status;
}

static void keep_explanation(void *text, struct proto message)
{
    struct proto explanation = proto_find(message, ANALYZED_EXPLANATION).content;
    explanation = proto_find(explanation, EXPLANATION_TEXT).content;
    buffer_append(text, explanation.data, explanation.length);
}

enum status connect_explain(struct connection *connection, const char *sql, struct arena *arena,
                            const char **plan, struct error *err)
{
    struct buffer request = start_sql_request(connection, sql), text = {.account = arena->account};
    proto_wrap(&request, 0, PLAN_ROOT);
    proto_wrap(&request, 0, EXPLAIN_PLAN);
    proto_put_number(&request, EXPLAIN_MODE, MODE_SIMPLE);
    proto_wrap(&request, 0, ANALYZE_EXPLAIN);
    put_server_id(&request, ANALYZE_SERVER_ID, connection);
    enum status status = send_request(
        connection, &request, (struct rpc){"AnalyzePlan", .receive = keep_explanation, &text}, err);
    *plan = buffer_finish(&text, arena);
    return status;
}

enum status connect_release(struct connection *connection, struct error *err)
{
    struct buffer request = start_request(connection);
    return send_request(connection, &request, (struct rpc){"ReleaseSession"}, err);
}
