/* engine/source/iceberg/metrics.h: the counts and bounds that a manifest has for a file's columns.
 */
#pragma once

#include "base/map.h"
#include "engine/source/iceberg/manifest.h"

/* Start from zeros and a scratch arena for the map, and free `facts` at the end. */
struct metrics_parser {
    int64_t record_number;
    struct map facts_by_id;
    struct buffer facts; /* Pointers to those of this record. */
};

void metrics_start_record(struct metrics_parser *parser);
/* Reads the field of a file's record if it holds metrics, and says whether it does. */
bool metrics_take(struct metrics_parser *parser, struct thrift *in, struct avro_field field);
/* Gives the entry the record's metrics, in the arena. */
void metrics_keep(struct metrics_parser *parser, struct arena *arena, struct manifest_entry *entry);

/* What the entry records of a column that isn't inside another. */
struct zone entry_zone(const struct manifest_entry *entry, int field_id, struct stored_as as,
                       struct arena *arena);
