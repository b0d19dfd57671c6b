/* engine/vector/spark_hash_avx512.c: Spark's hashes in eight lanes. */
#include "base/cpu.h"

#if HAVE_X86
#define LANE_COUNT 8
#define LANES_TARGET TARGET_AVX512
#include "engine/vector/spark_hash_lanes.inc"

const struct hash_lanes hash_lanes_avx512 = {hash_short_strings, xxhash64_ints};
#endif
