/* engine/vector/spark_hash_lanes.inc: hashes in vectors of LANE_COUNT lanes, for LANES_TARGET. The
 * usual code branches on a string's length several times, and mispredicts. Here all take every
 * step, and those that are too short for it keep their hash. */
#include <immintrin.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "engine/vector/murmur.h"
#include "engine/vector/spark_hash_lanes.h"

#define LANES_INLINE static ALWAYS_INLINE LANES_TARGET

/* A step waits for the one before, so this many vectors take each in turn. */
#define GROUPS 4
#define FOR_EACH_GROUP(g) _Pragma("GCC unroll 8") for (size_t g = 0; g < GROUPS; g++)

typedef uint64_t lanes __attribute__((vector_size(8 * LANE_COUNT), aligned(8)));
typedef uint32_t narrow_lanes __attribute__((vector_size(4 * LANE_COUNT), aligned(4)));
/* Murmur3 uses the low half of each lane. */
typedef uint32_t half_lanes __attribute__((vector_size(8 * LANE_COUNT)));
typedef int32_t signed_half_lanes __attribute__((vector_size(8 * LANE_COUNT)));

struct lane_strings {
    lanes lengths;
    lanes words[4]; /* Their bytes, but for the last length % 4. */
    lanes ends;     /* Their last four bytes. */
};

/* What the two instruction sets do differently. */
#if LANE_COUNT == 8
LANES_INLINE lanes widen_ints(const uint32_t *ints)
{
    return (lanes)_mm512_cvtepu32_epi64(_mm256_loadu_si256((const void *)ints));
}

LANES_INLINE lanes widen_bytes(const uint8_t *bytes)
{
    return (lanes)_mm512_cvtepu8_epi64(_mm_loadu_si64(bytes));
}

/* `changed` in the lanes whose number is at least `least`, and `kept` in the others. */
LANES_INLINE lanes where_reaches(lanes numbers, int64_t least, lanes changed, lanes kept)
{
    return (lanes)_mm512_mask_mov_epi64(
        (__m512i)kept, _mm512_cmpge_epi64_mask((__m512i)numbers, _mm512_set1_epi64(least)),
        (__m512i)changed);
}

LANES_INLINE lanes times(lanes numbers, uint64_t factor)
{
    return numbers * factor;
}

/* For numbers of at most 32 bits. */
LANES_INLINE lanes small_times(lanes numbers, uint64_t factor)
{
    return numbers * factor;
}

/* Places 8 to 15 are those of `second`. GCC has __builtin_shufflevector only since version 12. */
LANES_INLINE lanes pick_lanes(lanes first, lanes second, lanes places)
{
    return (lanes)_mm512_permutex2var_epi64((__m512i)first, (__m512i)places, (__m512i)second);
}

/* From four words of each lane, to each word of all lanes. */
LANES_INLINE void transpose(const __m256i *rows, lanes *words)
{
    lanes pairs[4];
    for (int i = 0; i < 4; i++)
        pairs[i] =
            (lanes)_mm512_inserti64x4(_mm512_castsi256_si512(rows[2 * i]), rows[2 * i + 1], 1);
    lanes fronts[2], backs[2];
    for (int i = 0; i < 2; i++) {
        fronts[i] = pick_lanes(pairs[2 * i], pairs[2 * i + 1], (lanes){0, 4, 8, 12, 1, 5, 9, 13});
        backs[i] = pick_lanes(pairs[2 * i], pairs[2 * i + 1], (lanes){2, 6, 10, 14, 3, 7, 11, 15});
    }
    const lanes lows = {0, 1, 2, 3, 8, 9, 10, 11}, highs = lows + 4;
    words[0] = pick_lanes(fronts[0], fronts[1], lows);
    words[1] = pick_lanes(fronts[0], fronts[1], highs);
    words[2] = pick_lanes(backs[0], backs[1], lows);
    words[3] = pick_lanes(backs[0], backs[1], highs);
}

LANES_INLINE lanes lengths_of(const struct string *strings)
{
    const lanes *views = (const lanes *)strings;
    return pick_lanes(views[0], views[1], (lanes){0, 2, 4, 6, 8, 10, 12, 14}) & UINT32_MAX;
}
#else
LANES_INLINE lanes widen_ints(const uint32_t *ints)
{
    return (lanes)_mm256_cvtepu32_epi64(_mm_loadu_si128((const void *)ints));
}

LANES_INLINE lanes widen_bytes(const uint8_t *bytes)
{
    return (lanes)_mm256_cvtepu8_epi64(_mm_loadu_si32(bytes));
}

LANES_INLINE lanes where_reaches(lanes numbers, int64_t least, lanes changed, lanes kept)
{
    return (lanes)_mm256_blendv_epi8((__m256i)kept, (__m256i)changed,
                                     (__m256i)((__m256i)numbers > least - 1));
}

/* AVX2 multiplies only 32 bits by 32. This takes the low half of each lane. */
LANES_INLINE lanes low_times(lanes numbers, uint64_t factor)
{
    return (lanes)_mm256_mul_epu32((__m256i)numbers, _mm256_set1_epi64x((int64_t)factor));
}

LANES_INLINE lanes times(lanes numbers, uint64_t factor)
{
    return low_times(numbers, factor) +
           ((low_times(numbers, factor >> 32) + low_times(numbers >> 32, factor)) << 32);
}

LANES_INLINE lanes small_times(lanes numbers, uint64_t factor)
{
    return low_times(numbers, factor) + (low_times(numbers, factor >> 32) << 32);
}

LANES_INLINE void transpose(const __m256i *rows, lanes *words)
{
    __m256i evens[2], odds[2];
    for (int i = 0; i < 2; i++) {
        evens[i] = _mm256_unpacklo_epi64(rows[2 * i], rows[2 * i + 1]);
        odds[i] = _mm256_unpackhi_epi64(rows[2 * i], rows[2 * i + 1]);
    }
    words[0] = (lanes)_mm256_permute2x128_si256(evens[0], evens[1], 0x20);
    words[1] = (lanes)_mm256_permute2x128_si256(odds[0], odds[1], 0x20);
    words[2] = (lanes)_mm256_permute2x128_si256(evens[0], evens[1], 0x31);
    words[3] = (lanes)_mm256_permute2x128_si256(odds[0], odds[1], 0x31);
}

LANES_INLINE lanes lengths_of(const struct string *strings)
{
    const lanes *views = (const lanes *)strings;
    __m256i evens = _mm256_unpacklo_epi64((__m256i)views[0], (__m256i)views[1]);
    return (lanes)_mm256_permute4x64_epi64(evens, _MM_SHUFFLE(3, 1, 2, 0)) & UINT32_MAX;
}
#endif

LANES_INLINE struct lane_strings load_strings(const struct string *strings)
{
    static const int32_t masks[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    __m256i rows[LANE_COUNT];
    narrow_lanes ends = {0};
#pragma GCC unroll 8
    for (int i = 0; i < LANE_COUNT; i++) {
        const char *data = string_data(&strings[i]);
        const void *mask = masks + 8 - strings[i].length / 4 % 8;
        rows[i] = _mm256_maskload_epi32((const int *)data, _mm256_loadu_si256(mask));
        ends[i] = load_u32(data + strings[i].length - 4); /* A view starts with four other bytes. */
    }
    struct lane_strings loaded = {lengths_of(strings), .ends = widen_ints((uint32_t *)&ends)};
    transpose(rows, loaded.words);
    return loaded;
}

LANES_INLINE lanes murmur_mix_lanes(lanes hashes, lanes blocks)
{
    half_lanes hash = (half_lanes)hashes, block = (half_lanes)blocks;
    MURMUR_MIX(hash, block);
    return (lanes)hash;
}

/* Each of these two takes GROUPS vectors of hashes and of strings. No string is longer than
 * `longest`. */
LANES_INLINE void murmur3_lanes(lanes *hashes, const struct lane_strings *strings, uint32_t longest)
{
    for (uint32_t block = 0; block < MIN(longest, LANE_MAX_BYTES) / 4; block++) {
        FOR_EACH_GROUP(g)
        {
            lanes mixed =
                murmur_mix_lanes(hashes[g], strings[g].words[block / 2] >> block % 2 * 32);
            hashes[g] = where_reaches(strings[g].lengths, 4 * block + 4, mixed, hashes[g]);
        }
    }
    for (int left = 3; left; left--) {
        FOR_EACH_GROUP(g)
        {
            lanes bytes = (lanes)((signed_half_lanes)(strings[g].ends << (8 * left - 8)) >> 24);
            hashes[g] = where_reaches(strings[g].lengths % 4, left,
                                      murmur_mix_lanes(hashes[g], bytes), hashes[g]);
        }
    }
    FOR_EACH_GROUP(g)
    {
        half_lanes hash = (half_lanes)hashes[g];
        hashes[g] = (lanes)MURMUR_FINISH(hash, (half_lanes)strings[g].lengths);
    }
}

LANES_INLINE lanes turned_times(lanes numbers, int bits, uint64_t factor)
{
    return times(numbers << bits | numbers >> (64 - bits), factor);
}

LANES_INLINE lanes xxhash_mix_four_bytes(lanes hashes, lanes words)
{
    return turned_times(hashes ^ small_times(words, XXH_PRIME64_1), 23, XXH_PRIME64_2) +
           XXH_PRIME64_3;
}

LANES_INLINE lanes xxhash_finish(lanes hashes)
{
    hashes = times(hashes ^ hashes >> 33, XXH_PRIME64_2);
    hashes = times(hashes ^ hashes >> 29, XXH_PRIME64_3);
    return hashes ^ hashes >> 32;
}

static LANES_TARGET void xxhash64_ints(const uint32_t *ints, size_t count, uint64_t *hashes)
{
    for (size_t i = 0; i < count; i += LANE_COUNT) {
        lanes *place = (lanes *)(hashes + i);
        *place =
            xxhash_finish(xxhash_mix_four_bytes(*place + XXH_PRIME64_5 + 4, widen_ints(ints + i)));
    }
}

LANES_INLINE void xxhash64_lanes(lanes *hashes, const struct lane_strings *strings,
                                 uint32_t longest)
{
    lanes rests[GROUPS];
    FOR_EACH_GROUP(g)
    {
        hashes[g] += XXH_PRIME64_5 + strings[g].lengths;
        rests[g] = strings[g].words[0];
    }
    for (uint32_t word = 0; word < MIN(longest, LANE_MAX_BYTES) / 8; word++) {
        FOR_EACH_GROUP(g)
        {
            lanes mixed =
                turned_times(times(strings[g].words[word], XXH_PRIME64_2), 31, XXH_PRIME64_1);
            mixed = turned_times(hashes[g] ^ mixed, 27, XXH_PRIME64_1) + XXH_PRIME64_4;
            hashes[g] = where_reaches(strings[g].lengths, 8 * word + 8, mixed, hashes[g]);
            rests[g] = where_reaches(strings[g].lengths, 8 * word + 8, strings[g].words[word + 1],
                                     rests[g]);
        }
    }
    FOR_EACH_GROUP(g)
    {
        lanes mixed = xxhash_mix_four_bytes(hashes[g], rests[g]);
        hashes[g] = where_reaches(strings[g].lengths % 8, 4, mixed, hashes[g]);
    }
    for (int left = 3; left; left--) {
        FOR_EACH_GROUP(g)
        {
            lanes mixed =
                hashes[g] ^ small_times(strings[g].ends >> (32 - 8 * left) & 0xff, XXH_PRIME64_5);
            hashes[g] = where_reaches(strings[g].lengths % 4, left,
                                      turned_times(mixed, 11, XXH_PRIME64_1), hashes[g]);
        }
    }
    FOR_EACH_GROUP(g)
    {
        hashes[g] = xxhash_finish(hashes[g]);
    }
}

/* Hashes GROUPS vectors of strings, from row `first` on. */
LANES_INLINE void hash_groups(enum algorithm algorithm, const struct string *strings,
                              const uint8_t *nulls, size_t first, uint32_t longest,
                              void *restrict hashes)
{
    void *place = (char *)hashes + first * algorithm;
    narrow_lanes *narrow = place;
    lanes *wide = place;
    struct lane_strings loaded[GROUPS];
    lanes seeds[GROUPS], hashed[GROUPS];
    FOR_EACH_GROUP(g)
    {
        loaded[g] = load_strings(strings + first + LANE_COUNT * g);
        hashed[g] = seeds[g] = algorithm == MURMUR3 ? widen_ints((uint32_t *)&narrow[g]) : wide[g];
    }
    if (algorithm == MURMUR3)
        murmur3_lanes(hashed, loaded, longest);
    else
        xxhash64_lanes(hashed, loaded, longest);
    FOR_EACH_GROUP(g)
    {
        lanes hash = where_reaches(loaded[g].lengths, LANE_MAX_BYTES + 1, seeds[g], hashed[g]);
        if (nulls)
            hash = where_reaches(widen_bytes(nulls + first + LANE_COUNT * g), 1, seeds[g], hash);
        if (algorithm == MURMUR3)
            narrow[g] = __builtin_convertvector(hash, narrow_lanes);
        else
            wide[g] = hash;
    }
}

static LANES_TARGET uint32_t hash_short_strings(enum algorithm algorithm,
                                                const struct string *strings, const uint8_t *nulls,
                                                size_t count, void *hashes)
{
    uint32_t shortest = UINT32_MAX, longest = 0;
    for (size_t i = 0; i < count; i++) {
        shortest = MIN(shortest, strings[i].length);
        longest = MAX(longest, strings[i].length);
    }
    for (size_t first = 0; shortest <= LANE_MAX_BYTES && first < count;
         first += (size_t)LANE_COUNT * GROUPS) {
        if (algorithm == MURMUR3)
            hash_groups(MURMUR3, strings, nulls, first, longest, hashes);
        else
            hash_groups(XXHASH64, strings, nulls, first, longest, hashes);
    }
    return longest;
}
