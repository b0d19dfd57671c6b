/* engine/source/parquet/convert.h: from stored values to the type that the dataset's schema asks
 * for. Conversions keep order, and are exact but for cutting nanoseconds to microseconds and
 * for renaming Julian dates. */
#pragma once

#include "engine/source/parquet/decoder.h"
#include "engine/vector/value.h"

#define REGISTER_AGAIN_HINT                                                                        \
    "PUT the dataset again, so that its schema is inferred from today's files."

enum conversion_kind {
    CONVERT_NOTHING, /* The file's column has only NULLs, or only its levels are wanted. */
    CONVERT_BOOLEAN,
    CONVERT_INTEGER, /* Also decimals, dates, times and intervals. */
    CONVERT_FLOAT,
    CONVERT_BYTES,
    CONVERT_UUID,
};

struct conversion {
    enum conversion_kind kind;
    const struct stored_type *from;
    const struct type *to;
    /* CONVERT_INTEGER: stored numbers must lie from low to high, and are then scaled. */
    int128_t low, high, multiplier;
    bool from_nanos;
    bool may_cut_nanos; /* The reader sets it. Otherwise a time that has some doesn't fit. */
};

/* Returns false if the type can't hold such values. Borrows both types. */
bool conversion_plan(const struct stored_type *from, const struct type *to,
                     struct conversion *conversion);

/* Makes a flat vector, whose values are in the arena or where the stored values lie. Fails with
 * STATUS_BAD_VALUE for a value that doesn't fit or a string that isn't UTF-8. */
enum status conversion_apply(const struct conversion *conversion, struct stored_values values,
                             size_t count, struct arena *arena, struct vector *out,
                             struct error *err);

/* Converts a minimum or a maximum, whose bytes it may borrow. Returns false if it is no bound. */
bool conversion_read_bound(const struct conversion *conversion, struct thrift_bytes stored,
                           struct value *bound);

#define STORED_FORM_MAX_BYTES 16

/* The bytes that the file would hold for a value, in `room` or in the value itself. They are
 * absent if that isn't known or if several stored forms give the value, apart from -0.0. */
struct thrift_bytes conversion_stored_form(const struct conversion *conversion,
                                           const struct value *value,
                                           char room[STORED_FORM_MAX_BYTES]);
