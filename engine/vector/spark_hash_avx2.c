/* engine/vector/spark_hash_avx2.c: Spark's hashes in four lanes. */
#include "base/cpu.h"

#if HAVE_X86
#define LANE_COUNT 4
#define LANES_TARGET TARGET_AVX2
#include "engine/vector/spark_hash_lanes.inc"

const struct hash_lanes hash_lanes_avx2 = {hash_short_strings, xxhash64_ints};
#endif
