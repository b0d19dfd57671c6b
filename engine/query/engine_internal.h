/* engine/query/engine_internal.h: what the files of the driver share. */
#pragma once

#include "base/map.h"
#include "engine/optimize/optimize.h"
#include "engine/plan/analyze.h"
#include "engine/query/engine.h"
#include "engine/spark/spark.h"

/* How often work starts again because a file changed under it. */
#define MAX_RESTARTS 4

struct engine {
    const struct engine_options *options;
    struct storage_roots data_roots;
    struct pool *pool;
    struct cache *cache;
    struct spark *spark; /* Or NULL. */
    struct sweeper *sweeper;
    char spill_folder[];
};

/* A dataset's files as one statement or job sees them. */
struct opened_dataset {
    const struct dataset_entry *entry;
    const struct table *table;
    struct log_point point;
};

struct query {
    const struct engine_job *job;
    const struct query_request *request;
    struct arena *arena;
    struct session session;
    struct planning planning;
    struct optimizer_settings optimizer_settings;
    struct exec_settings exec_settings;
    struct statement statement;
    struct LIST_OF(struct opened_dataset) datasets;
    struct LIST_OF(struct early_opening) early_openings;
    const struct plan *analyzed, *optimized;
    struct name_list rules;
    struct physical_choice physical;
    struct execution *execution;
    struct scan_totals totals;
};

/* dataset.c. Lists the dataset's files now. The table lasts as long as the arena. Times that
 * name no zone are in the dataset's, or else in the session's. */
enum status dataset_open(const struct engine_job *job, const struct dataset_entry *dataset,
                         const struct time_zone *session_zone, struct arena *arena,
                         const struct table **table, struct error *err);
/* The zone that a dataset's options name. It leaves *zone alone if they name none. */
enum status dataset_time_zone(const json_t *options, const struct time_zone **zone,
                              struct error *err);
bool dataset_is_remote(const struct dataset_entry *dataset);
/* The schema alone, which needs no listing. */
enum status dataset_schema(const struct engine_job *job, const struct dataset_entry *dataset,
                           struct arena *arena, struct schema *schema, struct error *err);
/* The files that a definition's path names or, if kept_files is set, those in the home. */
enum status dataset_list(const struct engine_job *job, const json_t *path, const json_t *kept_files,
                         struct arena *arena, struct file_list *files, struct error *err);

/* logged.c: dataset_open and the rest, for tables with a log. */
bool dataset_is_logged(const struct dataset_entry *dataset);
/* as_of is for struct table. It fails for a dataset that has no log. */
enum status logged_open(const struct engine_job *job, const struct dataset_entry *dataset,
                        struct log_point point, int as_of, const struct time_zone *session_zone,
                        struct arena *arena, const struct table **table, struct error *err);
enum status logged_schema(const struct engine_job *job, const struct dataset_entry *dataset,
                          struct arena *arena, struct schema *schema, struct error *err);
enum status logged_measure(const struct engine_job *job, const struct dataset_entry *dataset,
                           json_t **measures, struct error *err);
/* Completes a definition that has only its path, if that is such a table. */
enum status logged_register(const struct engine_job *job, const json_t *request,
                            struct arena *arena, json_t *definition, bool *is_logged,
                            struct error *err);

/* query.c. A query with a session and nothing else, for planning of any kind. */
struct query *query_create(const struct engine_job *job);
enum status query_parse(const struct engine_job *job, const struct query_request *request,
                        struct query **query, struct error *err);
enum status query_analyze(struct query *query, struct error *err);
struct schema query_copy_schema(const struct query *query, struct arena *arena);
enum status query_optimize(struct query *query, struct error *err);
enum status query_execute(struct query *query, struct consumer *consumer, struct error *err);
/* Calls `attempt` until it ends in something other than STATUS_FILE_CHANGED, or too often has. */
enum status with_restarts(struct work *work, enum status (*attempt)(void *state, struct error *err),
                          void *state, struct error *err);
/* Fails if the service has no cluster. */
enum status query_spark_job(struct query *query, struct spark_job *job, struct error *err);

/* indexes.c. These append those of the datasets that the analyzed query reads. */
enum status query_open_indexes(struct query *query, struct index_list *indexes, struct error *err);
enum status query_open_hypothetical_indexes(struct query *query, struct index_list *indexes,
                                            struct error *err);

/* remote.c. Opens that remote dataset and, at the same time, the others that the statement names.
 */
enum status query_open_remote(struct query *query, const struct dataset_entry *dataset,
                              const struct table **table, struct error *err);
/* Makes the optimizer fetch its samples of remote files all at once, or do without them. */
void query_plan_remotely(struct query *query, struct index_list indexes,
                         struct optimizer_settings *settings);

/* request.c */
enum status request_read_settings(struct query *query, struct error *err);
enum status request_read_parameters(struct query *query, struct parameters *parameters,
                                    struct error *err);

/* explain.c. The query is parsed, and no more. */
enum status query_explain(struct query *query, bool analyze, json_t **explanation,
                          struct error *err);

/* show.c. Sets the query's analyzed plan to the rows that answer EXPLAIN, DESCRIBE or SHOW. */
enum status query_show(struct query *query, struct error *err);
