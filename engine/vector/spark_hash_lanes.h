/* engine/vector/spark_hash_lanes.h: Spark's hashes of many short values at once, on x86. */
#pragma once

#include "engine/vector/string.h"

/* The value is the size of a hash. */
enum algorithm { MURMUR3 = 4, XXHASH64 = 8 };

/* Past this length XXH64 takes other steps. */
#define LANE_MAX_BYTES 31
/* Each count is a multiple of this. */
#define LANE_STEP_ROWS 32

/* The hashes are the seeds too. */
struct hash_lanes {
    /* Leaves out the strings that are longer than LANE_MAX_BYTES. Returns the longest's length. */
    uint32_t (*short_strings)(enum algorithm algorithm, const struct string *strings,
                              const uint8_t *nulls, size_t count, void *hashes);
    /* The compiler does as much for Murmur3 by itself. */
    void (*xxhash64_ints)(const uint32_t *ints, size_t count, uint64_t *hashes);
};

extern const struct hash_lanes hash_lanes_avx2, hash_lanes_avx512;
