/* engine/index/index.c: an opened index: its drift from its dataset, and whether it can serve. */
#include "base/fields.h"
#include "base/text.h"
#include "engine/expr/sets.h"
#include "engine/index/columns.h"
#include "engine/source/table.h"
#include "engine/source/table_remote.h"

static bool is_same_version(const struct file_stat *indexed, const struct file_stat *now)
{
    return indexed->bytes == now->bytes && indexed->modified_ns == now->modified_ns &&
           indexed->changed_ns == now->changed_ns && indexed->inode == now->inode &&
           !now->unsettled;
}

/* Partition values come from the folders below the listed one, so a dataset that now reaches the
 * same file from another folder may give its rows other values. */
static bool has_same_partition(const struct file_stat *indexed, const struct file_stat *now)
{
    int from = MIN(indexed->relative_at, now->relative_at);
    int to = MAX(indexed->relative_at, now->relative_at);
    return !memchr(now->path + from, '=', (size_t)(to - from));
}

/* An index that picks from the dataset's own files leaves deleted rows to the scan, so what it
 * learned of a whole file holds whatever is deleted from it later. */
static bool has_same_rows(const struct index *index, const struct table_file *indexed,
                          const struct table_file *now)
{
    return indexed->deletes_id == now->deletes_id || (index->kind->picks && !indexed->deletes_id);
}

static void find_drift(struct arena *arena, struct index *index)
{
    const struct index_content *content = index->content;
    const struct table *dataset = index->source.table;
    struct table_files sources = content ? content->sources : (struct table_files){0};
    bool *is_kept = NEW_ARRAY(arena, bool, sources.count);
    int64_t *ids = RAW_ARRAY(arena, int64_t, dataset->file_count);
    index->file_ids = ids;
    int64_t next_id = content ? content->next_source_id : 0;
    for (size_t i = 0; i < dataset->file_count; i++) {
        struct table_file file = dataset->files[i];
        const struct table_file *indexed =
            content && content->fits_reading
                ? map_get(&content->sources_by_path, file.stat.path, strlen(file.stat.path))
                : NULL;
        bool is_same = indexed && is_same_version(&indexed->stat, &file.stat) &&
                       has_same_partition(&indexed->stat, &file.stat) &&
                       has_same_rows(index, indexed, &file) && !is_kept[indexed - sources.items];
        if (is_same)
            is_kept[indexed - sources.items] = true;
        file.id = is_same ? indexed->id : next_id++;
        file.deletes_id = is_same ? indexed->deletes_id : file.deletes_id;
        ids[i] = is_same ? file.id : -1;
        LIST_PUSH(arena, is_same ? &index->kept : &index->appended, file);
    }
    for (int i = 0; i < sources.count; i++) {
        if (!is_kept[i])
            LIST_PUSH(arena, &index->deleted_ids,
                      value_integer(type_of(TYPE_BIGINT), sources.items[i].id));
    }
}

enum status index_open(struct planning *planning, const struct index_entry *entry,
                       const struct index_source *source, const struct index **index_out,
                       struct error *err)
{
    struct index *index = NEW(planning->arena, struct index);
    *index = (struct index){entry, index_kind_find(field_text(entry->definition, "kind")), *source};
    if (entry->content) {
        TRY(index_content_find(planning, index, &index->content, err));
        struct table table = index->content->table;
        table.dataset = source->dataset->name;
        table.index = entry->name;
        table.cache = source->table->cache;
        index->table = table_create(planning->arena, &table);
        table_make_optional(index->table, source->is_optional ? index->content->outage : NULL);
    }
    find_drift(planning->arena, index);
    *index_out = index;
    return STATUS_OK;
}

const char *index_name(const struct index *index)
{
    return index->entry->name;
}

bool index_is_for(const struct index *index, const struct table *table)
{
    return name_equal(index->source.dataset->name, table->dataset) &&
           index->source.table->as_of == table->as_of;
}

bool index_source_is_unsettled(const struct index *index)
{
    for (int i = 0; i < index->appended.count; i++) {
        if (index->appended.items[i].stat.unsettled)
            return true;
    }
    return false;
}

/* Opening a remote file asks nothing of the store, so one byte of each is fetched, all at once. */
static void look_at_files(const struct table *table)
{
    struct arena *arena = arena_create(NULL);
    bool is_remote = table_is_remote(table);
    for (size_t i = 0; is_remote && i < table->file_count; i++) {
        struct byte_ranges first_byte = {&(struct byte_range){0, 1}, 1};
        arena_defer(arena, fetch_release, fetch_start(&table->files[i].stat, first_byte));
    }
    enum status status = STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < table->file_count; i++) {
        struct file *file = NULL;
        struct error err;
        status = file_open(&table->files[i].stat, &file, &err);
        if (status == STATUS_OK && is_remote)
            status = file_read(file, 0, 1, &(char){0}, &err);
        if (status != STATUS_OK)
            table_blame_file(table, i, NULL, &err);
        file_close(file);
    }
    arena_destroy(arena);
}

const char *index_problem(const struct index *index, bool looks)
{
    const struct table *table = index->table;
    if (!table || !table->damage)
        return NULL;
    if (looks && !table->damage->reason)
        look_at_files(table);
    return table->damage->reason;
}

json_t *index_measure(const struct index *index)
{
    const struct index_content *content = index->content;
    json_int_t rows = 0, bytes = 0;
    for (int i = 0; i < content->files.count; i++) {
        rows += content->files.items[i].rows;
        bytes += content->files.items[i].bytes;
    }
    uint32_t bucket_count = content->table.bucket_count;
    return json_pack("{sO sI sI so* s{si si} ss*}", "schema", field_get(content->json, "schema"),
                     "rows", rows, "bytes", bytes, "num_buckets",
                     bucket_count ? json_integer(bucket_count) : NULL, "drift", "appended_files",
                     index->appended.count, "deleted_files", index->deleted_ids.count, "problem",
                     index_problem(index, true));
}

const struct table *table_with_files(struct arena *arena, const struct table *table,
                                     struct table_files files)
{
    struct table other = *table;
    other.files = files.items;
    other.file_count = (size_t)files.count;
    other.is_part = true;
    other.statistics = NULL;
    return table_create(arena, &other);
}

static bool is_of_other_zone(struct planning *planning, const struct index *index)
{
    const struct table *dataset = index->source.table;
    struct stored_columns stored;
    struct error ignored;
    if (!dataset->is_in_session_zone)
        return false;
    if (stored_columns_resolve(planning, index->entry->definition, dataset->schema, &stored,
                               &ignored))
        return true;
    struct column_list used = exprs_columns(planning->arena, stored.exprs);
    for (int i = 0; i < used.count; i++)
        if (type_has_instants(used.items[i]->type))
            return true;
    return false;
}

enum status index_offer(struct planning *planning, const struct index *index,
                        const struct plan *scan, struct index_offer *offer, struct error *err)
{
    *offer = (struct index_offer){0};
    struct outage *outage = index->content ? index->content->outage : NULL;
    const char *failure = outage ? outage_reason(outage, planning->arena) : NULL;
    if (!index->entry->usable) {
        offer->code = "NOT_ACTIVE";
        offer->detail =
            index->content ? "It is deleted. Restore it to use it." : "It is still being created.";
    } else if (positions_have(scan->scan.positions, SOURCE_ROW_KEY)) {
        offer->code = "MISSING_COLUMN";
        offer->detail = "Random numbers with a seed depend on each row's place in the dataset.";
    } else if (positions_have(scan->scan.positions, SOURCE_FILE_PATH)) {
        offer->code = "MISSING_COLUMN";
        offer->detail = "The query reads input_file_name(), which no index holds.";
    } else if (!index->content->fits_reading) {
        offer->code = "DEFINITION_CHANGED";
        offer->detail =
            "The dataset's format, options or schema have changed since it was built, or an "
            "earlier version computed its values. Refresh it.";
    } else if (is_of_other_zone(planning, index)) {
        offer->code = "OTHER_TIME_ZONE";
        offer->detail = "It takes times that name no zone as UTC, and this query takes them in its "
                        "own zone. With the dataset's option \"time_zone\", it serves every zone.";
    } else if (index_problem(index, false)) {
        offer->code = "INDEX_DAMAGED";
        offer->detail = arena_printf(planning->arena, "Refresh it, which builds it anew: %s.",
                                     index_problem(index, false));
    } else if (failure) {
        offer->code = "INDEX_UNREACHABLE";
        offer->detail =
            arena_printf(planning->arena, "Its store is tried again within a minute: %s.", failure);
    } else if (index->kept.count == 0) {
        offer->code = "SOURCE_DRIFTED";
        offer->detail = "Every file that it was built from has changed or gone. Refresh it.";
    } else {
        return index->kind->offer(planning, index, scan, offer, err);
    }
    return STATUS_OK;
}
