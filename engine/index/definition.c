/* engine/index/definition.c: the table of kinds, and the fields that their definitions share. */
#include "engine/index/kind.h"
#include "engine/source/parquet/writer.h"

extern const struct index_kind zorder_index, skipping_index, lookup_index;

static const struct index_kind *const kinds[] = {&covering_index, &zorder_index, &skipping_index,
                                                 &lookup_index};

const struct index_kind *index_kind_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(kinds[i]->name, name) == 0)
            return kinds[i];
    }
    return NULL;
}

json_t *index_describe_kinds(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        json_array_append_new(list,
                              json_pack("{ss ss sb sb}", "name", kinds[i]->name, "description",
                                        kinds[i]->description, "takes_included_columns",
                                        kinds[i]->takes_included_columns, "takes_sketches",
                                        kinds[i]->takes_sketches));
    return list;
}

static enum status check_taken(const struct index_kind *kind, const json_t *request,
                               struct error *err)
{
    const char *refused = NULL;
    if (!kind->takes_included_columns && json_array_size(field_get(request, "included_columns")))
        refused = "included_columns";
    else if (!kind->takes_sketches && field_get(request, "sketches"))
        refused = "sketches";
    return refused ? error_set(err, STATUS_BAD_REQUEST, kind->description,
                               "a %s index takes no \"%s\"", kind->name, refused)
                   : STATUS_OK;
}

const struct field_rule index_definition_rules[] = {{"name", SHAPE_STRING | SHAPE_REQUIRED},
                                                    {"dataset", SHAPE_STRING | SHAPE_REQUIRED},
                                                    {"kind", SHAPE_STRING},
                                                    {"indexed_columns", SHAPE_ARRAY},
                                                    {"included_columns", SHAPE_ARRAY},
                                                    {"sketches", SHAPE_ARRAY},
                                                    {"num_buckets", SHAPE_INTEGER},
                                                    {"compression", SHAPE_STRING},
                                                    {"auto_refresh", SHAPE_BOOLEAN},
                                                    {0}};

enum status index_check(struct planning *planning, const json_t *request, const char *dataset,
                        struct schema schema, json_t **definition_out, struct error *err)
{
    const char *names[COUNT_OF(kinds) + 1] = {0}, *compression = field_text(request, "compression");
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        names[i] = kinds[i]->name;
    int kind = 0;
    if (field_get(request, "kind"))
        TRY(field_choose("the kind of index", field_text(request, "kind"), names, &kind, err));
    int64_t bucket_count = field_integer(request, "num_buckets");
    if (field_get(request, "num_buckets") && (bucket_count < 1 || bucket_count > INDEX_MAX_BUCKETS))
        return error_set(err, STATUS_INVALID_OPTION, NULL,
                         "field \"num_buckets\" must be from 1 to %d", INDEX_MAX_BUCKETS);
    struct field lineage = {INDEX_LINEAGE_COLUMN, type_of(TYPE_BIGINT)};
    TRY(parquet_check((struct schema){&lineage, 1}, &(struct parquet_options){compression}, err));
    json_t *definition = json_pack("{sO ss ss}", "name", field_get(request, "name"), "dataset",
                                   dataset, "kind", kinds[kind]->name);
    json_hold(planning->arena, definition);
    TRY(check_taken(kinds[kind], request, err));
    TRY(kinds[kind]->check(planning, request, schema, definition, err));
    json_object_update_new(definition, json_pack("{sO* ss* sb}", "num_buckets",
                                                 field_get(request, "num_buckets"), "compression",
                                                 compression, "auto_refresh",
                                                 field_boolean(request, "auto_refresh", false)));
    *definition_out = json_share(definition);
    return STATUS_OK;
}
