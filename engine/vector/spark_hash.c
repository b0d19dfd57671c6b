/* engine/vector/spark_hash.c: Spark's hash(), which decides the bucket of each row of an index, and
 * its xxhash64(). Each value's hash seeds the next, and a NULL leaves the seed as it is.
 *
 * hash() is Murmur3 x86_32, except that each of the last one to three bytes is sign-extended and
 * mixed as a block of its own. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/cpu.h"
#include "engine/vector/gather.h"
#include "engine/vector/key.h"
#include "engine/vector/murmur.h"
#include "engine/vector/spark_hash_lanes.h"
#include "engine/vector/value.h"

#define SPARK_SEED 42

/* NULL if the processor has none. */
static const struct hash_lanes *best_lanes(void)
{
#if HAVE_X86
    if (cpu_isa != ISA_BASE)
        return cpu_isa == ISA_AVX2 ? &hash_lanes_avx2 : &hash_lanes_avx512;
#endif
    return NULL;
}

static ALWAYS_INLINE uint64_t hash_run(enum algorithm algorithm, uint64_t seed, const void *data,
                                       uint32_t length)
{
    if (algorithm == XXHASH64)
        return XXH64(data, length, seed);
    const int8_t *bytes = data;
    uint32_t hash = (uint32_t)seed;
    size_t at = 0;
    for (; at + 4 <= length; at += 4)
        hash = murmur_mix(hash, load_u32(bytes + at));
    for (; at < length; at++)
        hash = murmur_mix(hash, (uint32_t)bytes[at]);
    return murmur_finish(hash, length);
}

static ALWAYS_INLINE uint64_t hash_at(enum algorithm algorithm, const void *hashes, size_t row)
{
    return algorithm == MURMUR3 ? ((const uint32_t *)hashes)[row] : ((const uint64_t *)hashes)[row];
}

static ALWAYS_INLINE void set_hash(enum algorithm algorithm, void *hashes, size_t row,
                                   uint64_t hash)
{
    if (algorithm == MURMUR3)
        ((uint32_t *)hashes)[row] = (uint32_t)hash;
    else
        ((uint64_t *)hashes)[row] = hash;
}

/* The bytes that stand for a value of fixed width. Returns how many they are. */
static uint32_t hashed_bytes(const struct value *value, char bytes[16])
{
    if (value->type->layout == LAYOUT_I128)
        return shortest_big_endian(value->i128, bytes);
    uint64_t bits = value->type->layout == LAYOUT_F64 ? double_key_bits(value->f64)
                                                      : (uint64_t)value_as_integer(value);
    if (value->type->id == TYPE_FLOAT)
        bits =
            value->f64 != value->f64 ? 0x7fc00000 : load_u32(&(float){(float)(value->f64 + 0.0)});
    memcpy(bytes, &bits, sizeof bits);
    return value->type->layout <= LAYOUT_I32 || value->type->id == TYPE_FLOAT ? 4 : 8;
}

static uint64_t hash_row(enum algorithm algorithm, uint64_t hash, const struct vector *flat,
                         size_t row)
{
    struct value value = vector_value(flat, row);
    char bytes[16];
    if (value.is_null)
        return hash;
    if (type_has_fixed_width(flat->type))
        return hash_run(algorithm, hash, bytes, hashed_bytes(&value, bytes));
    if (flat->type->layout == LAYOUT_STRING)
        return hash_run(algorithm, hash, string_data(&value.string), value.string.length);
    struct span span = children_span(flat, row);
    for (uint32_t i = 0; i < span.length; i++) {
        for (int field = 0; field < flat->type->field_count; field++)
            hash = hash_row(algorithm, hash, &flat->children[field], span.offset + i);
    }
    return hash;
}

static ALWAYS_INLINE void hash_words(enum algorithm algorithm, uint32_t width, const char *values,
                                     const uint8_t *nulls, size_t count, void *restrict hashes)
{
    size_t first = 0;
    const struct hash_lanes *lanes = best_lanes();
    if (algorithm == XXHASH64 && width == 4 && !nulls && lanes)
        lanes->xxhash64_ints((const uint32_t *)values, first = count - count % LANE_STEP_ROWS,
                             hashes);
    for (size_t i = first; i < count; i++) {
        uint64_t seed = hash_at(algorithm, hashes, i);
        uint64_t hash = hash_run(algorithm, seed, values + i * width, width);
        set_hash(algorithm, hashes, i, nulls && nulls[i] ? seed : hash);
    }
}

static ALWAYS_INLINE void hash_strings(enum algorithm algorithm, const struct string *strings,
                                       const uint8_t *nulls, size_t count, void *restrict hashes)
{
    size_t first = 0, lanes_end = 0, lane_max_bytes = 0;
    const struct hash_lanes *lanes = best_lanes();
    if (lanes) {
        lanes_end = count - count % LANE_STEP_ROWS;
        lane_max_bytes = LANE_MAX_BYTES;
        if (lanes->short_strings(algorithm, strings, nulls, lanes_end, hashes) <= LANE_MAX_BYTES)
            first = lanes_end;
    }
    for (size_t i = first; i < count; i++) {
        if ((i >= lanes_end || strings[i].length > lane_max_bytes) && !(nulls && nulls[i]))
            set_hash(algorithm, hashes, i,
                     hash_run(algorithm, hash_at(algorithm, hashes, i), string_data(&strings[i]),
                              strings[i].length));
    }
}

static ALWAYS_INLINE void hash_vector(enum algorithm algorithm, const struct vector *flat,
                                      size_t count, void *hashes)
{
    if (flat->type->layout == LAYOUT_I32)
        hash_words(algorithm, 4, flat->values, flat->nulls, count, hashes);
    else if (flat->type->layout == LAYOUT_I64)
        hash_words(algorithm, 8, flat->values, flat->nulls, count, hashes);
    else if (flat->type->layout == LAYOUT_STRING)
        hash_strings(algorithm, flat->values, flat->nulls, count, hashes);
    else
        for (size_t i = 0; i < count; i++)
            set_hash(algorithm, hashes, i,
                     hash_row(algorithm, hash_at(algorithm, hashes, i), flat, i));
}

KERNEL(void, add_murmur3, (const struct vector *flat, size_t count, void *hashes),
       (flat, count, hashes))
{
    hash_vector(MURMUR3, flat, count, hashes);
}

static __attribute__((flatten)) void add_xxhash64(const struct vector *flat, size_t count,
                                                  void *hashes)
{
    hash_vector(XXHASH64, flat, count, hashes);
}

static void hash_keys(enum algorithm algorithm, struct arena *scratch, const struct vector *keys,
                      int key_count, size_t count, void *hashes)
{
    struct arena_mark mark = arena_mark(scratch);
    values_fill(algorithm, &(uint64_t){SPARK_SEED}, count, hashes);
    for (int k = 0; k < key_count; k++) {
        struct vector key = keys[k];
        vector_flatten(scratch, &key, count);
        (algorithm == MURMUR3 ? add_murmur3 : add_xxhash64)(&key, count, hashes);
        arena_rewind(scratch, mark);
    }
}

void keys_spark_hash(struct arena *scratch, const struct vector *keys, int key_count, size_t count,
                     int32_t *hashes)
{
    hash_keys(MURMUR3, scratch, keys, key_count, count, hashes);
}

void keys_spark_xxhash(struct arena *scratch, const struct vector *keys, int key_count,
                       size_t count, int64_t *hashes)
{
    hash_keys(XXHASH64, scratch, keys, key_count, count, hashes);
}

void keys_spark_bucket(struct arena *scratch, const struct vector *keys, int key_count,
                       size_t count, uint32_t bucket_count, uint32_t *buckets)
{
    keys_spark_hash(scratch, keys, key_count, count, (int32_t *)buckets);
    if ((bucket_count & (bucket_count - 1)) == 0) {
        for (size_t i = 0; i < count; i++)
            buckets[i] &= bucket_count - 1;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        int32_t remainder = (int32_t)buckets[i] % (int32_t)bucket_count;
        buckets[i] = (uint32_t)remainder + (remainder < 0 ? bucket_count : 0);
    }
}
