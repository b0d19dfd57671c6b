/* engine/source/parquet/delta.c: reads and writes blocks of bit-packed differences. */
#include "engine/source/parquet/delta.h"

#include "base/cpu.h"
#include "engine/source/parquet/bits.h"

#define STEP_VALUES 256
/* What is written: blocks of one long miniblock, which read fastest. */
#define BLOCK_VALUES 256

bool delta_start(struct delta *delta, const uint8_t *data, const uint8_t *end)
{
    *delta = (struct delta){.in = {data, end}, .at_first = true};
    if (data == end)
        return true; /* A page of NULLs needs no header. */
    uint64_t block_size = thrift_varint(&delta->in), miniblock_count = thrift_varint(&delta->in);
    delta->values_left = thrift_varint(&delta->in);
    delta->value = (uint64_t)thrift_zigzag(&delta->in);
    if (delta->in.failed || block_size == 0 || block_size > INT32_MAX || miniblock_count == 0 ||
        miniblock_count > block_size || block_size % (miniblock_count * 8))
        return false;
    delta->miniblock_count = (uint32_t)miniblock_count;
    delta->packed_index = delta->miniblock_size = (uint32_t)(block_size / miniblock_count);
    return true;
}

static bool enter_miniblock(struct delta *delta)
{
    struct thrift *in = &delta->in;
    if (delta->widths == delta->widths_end) {
        delta->least_delta = (uint64_t)thrift_zigzag(in);
        if (in->failed || delta->miniblock_count > in->end - in->at)
            return false;
        delta->widths = in->at;
        delta->widths_end = in->at += delta->miniblock_count;
    }
    delta->width = *delta->widths++;
    delta->packed = in->at;
    delta->packed_index = 0;
    /* The last miniblock's padding may be missing. */
    size_t width = (size_t)delta->width, bytes_left = (size_t)(in->end - in->at);
    in->at += MIN(delta->miniblock_size / 8 * width, bytes_left);
    return width <= 64 && MIN(delta->miniblock_size, delta->values_left) * width <= bytes_left * 8;
}

static ALWAYS_INLINE void store_value(void *out, size_t index, size_t value_bytes, uint64_t value)
{
    if (value_bytes == 4)
        ((uint32_t *)out)[index] = (uint32_t)value;
    else
        ((uint64_t *)out)[index] = value;
}

#if HAVE_X86
#include <immintrin.h>

/* Eight deltas of up to this many bits, and their least, add up within 32 bits. */
#define NARROW_DELTA_BITS 27

static ALWAYS_INLINE bool is_narrow(const struct delta *delta, int bits)
{
    return delta->width <= bits && (delta->least_delta + (1U << bits)) >> (bits + 1) == 0;
}

/* Each lane gets the sum of those up to it. */
static inline TARGET_AVX2 __m256i running_sums(__m256i steps)
{
    steps = _mm256_add_epi32(steps, _mm256_slli_si256(steps, 4));
    steps = _mm256_add_epi32(steps, _mm256_slli_si256(steps, 8));
    __m256i halves = _mm256_shuffle_epi32(steps, 0xff);
    return _mm256_add_epi32(steps, _mm256_permute2x128_si256(halves, halves, 0x08));
}

/* Does whole groups of eight, if it can, and returns how many values that was. */
static inline TARGET_AVX2 size_t add_up_eights(struct delta *delta, const uint32_t *steps,
                                               size_t count, size_t value_bytes, void *out)
{
    __m256i least = _mm256_set1_epi32((int)delta->least_delta);
    size_t i = 0;
    if (value_bytes == 4) {
        __m256i value = _mm256_set1_epi32((int)delta->value);
        for (; i + 8 <= count; i += 8) {
            __m256i sums = running_sums(
                _mm256_add_epi32(least, _mm256_loadu_si256((const void *)(steps + i))));
            _mm256_storeu_si256((void *)((uint32_t *)out + i), _mm256_add_epi32(value, sums));
            value =
                _mm256_add_epi32(value, _mm256_permutevar8x32_epi32(sums, _mm256_set1_epi32(7)));
        }
        delta->value = (uint32_t)_mm256_extract_epi32(value, 0);
    } else if (is_narrow(delta, NARROW_DELTA_BITS)) {
        __m256i value = _mm256_set1_epi64x((int64_t)delta->value);
        for (; i + 8 <= count; i += 8) {
            __m256i sums = running_sums(
                _mm256_add_epi32(least, _mm256_loadu_si256((const void *)(steps + i))));
            __m256i low = _mm256_cvtepi32_epi64(_mm256_castsi256_si128(sums));
            __m256i high = _mm256_cvtepi32_epi64(_mm256_extracti128_si256(sums, 1));
            _mm256_storeu_si256((void *)((uint64_t *)out + i), _mm256_add_epi64(value, low));
            _mm256_storeu_si256((void *)((uint64_t *)out + i + 4), _mm256_add_epi64(value, high));
            value = _mm256_add_epi64(value, _mm256_permute4x64_epi64(high, 0xff));
        }
        delta->value = (uint64_t)_mm256_extract_epi64(value, 0);
    }
    return i;
}

/* The same for groups of sixteen. Their sums stay in 32 bits with one bit less. */
static inline TARGET_AVX512 size_t add_up_sixteens(struct delta *delta, const uint32_t *steps,
                                                   size_t count, size_t value_bytes, void *out)
{
    if (value_bytes == 8 && !is_narrow(delta, NARROW_DELTA_BITS - 1))
        return 0;
    __m512i least = _mm512_set1_epi32((int)delta->least_delta), zero = _mm512_setzero_si512();
    __m512i value = value_bytes == 4 ? _mm512_set1_epi32((int)delta->value)
                                     : _mm512_set1_epi64((int64_t)delta->value);
    size_t i = 0;
    for (; i + 16 <= count; i += 16) {
        __m512i sums = _mm512_add_epi32(least, _mm512_loadu_si512(steps + i));
        sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zero, 15));
        sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zero, 14));
        sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zero, 12));
        sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zero, 8));
        if (value_bytes == 4) {
            _mm512_storeu_si512((uint32_t *)out + i, _mm512_add_epi32(value, sums));
            value = _mm512_add_epi32(value, _mm512_permutexvar_epi32(_mm512_set1_epi32(15), sums));
            continue;
        }
        __m512i low = _mm512_cvtepi32_epi64(_mm512_castsi512_si256(sums));
        __m512i high = _mm512_cvtepi32_epi64(_mm512_extracti64x4_epi64(sums, 1));
        _mm512_storeu_si512((uint64_t *)out + i, _mm512_add_epi64(value, low));
        _mm512_storeu_si512((uint64_t *)out + i + 8, _mm512_add_epi64(value, high));
        value = _mm512_add_epi64(value, _mm512_permutexvar_epi64(_mm512_set1_epi64(7), high));
    }
    delta->value = (uint64_t)value[0];
    return i;
}
#endif

KERNEL(void, add_up, (struct delta * delta, size_t count, size_t value_bytes, void *out),
       (delta, count, value_bytes, out))
{
    uint64_t least = delta->least_delta;
    if (delta->width > 32) {
        uint64_t steps[STEP_VALUES];
        bits_unpack_wide(delta->packed, delta->width, delta->packed_index, count, steps);
        for (size_t i = 0; i < count; i++)
            store_value(out, i, value_bytes, delta->value += least + steps[i]);
        return;
    }
    uint32_t steps[STEP_VALUES + UNPACK_SLACK];
    bits_unpack(delta->packed, delta->width, delta->packed_index, count, steps);
    size_t i = 0;
#if HAVE_X86
    if (isa == ISA_AVX512)
        i = add_up_sixteens(delta, steps, count, value_bytes, out);
    if (isa != ISA_BASE && i == 0)
        i = add_up_eights(delta, steps, count, value_bytes, out);
#endif
    uint64_t value = delta->value;
    for (; i < count; i++)
        store_value(out, i, value_bytes, value += least + steps[i]);
    delta->value = value;
}

bool delta_read(struct delta *delta, size_t count, size_t value_bytes, void *out)
{
    if (count > delta->values_left)
        return false;
    for (size_t done = 0, step; done < count; done += step, delta->values_left -= step) {
        if (delta->at_first) {
            delta->at_first = false;
            store_value(out, 0, value_bytes, delta->value);
            step = 1;
            continue;
        }
        if (delta->packed_index == delta->miniblock_size && !enter_miniblock(delta))
            return false;
        step = MIN(MIN(count - done, STEP_VALUES), delta->miniblock_size - delta->packed_index);
        add_up(delta, step, value_bytes, (char *)out + done * value_bytes);
        delta->packed_index += (uint32_t)step;
    }
    return true;
}

const uint8_t *delta_find_end(struct delta delta)
{
    delta.values_left -= delta.values_left > 0;
    for (; delta.values_left; delta.values_left -= MIN(delta.values_left, delta.miniblock_size))
        if (!enter_miniblock(&delta))
            return NULL;
    return delta.in.at;
}

struct block {
    int64_t least;
    int width;
    uint64_t steps[BLOCK_VALUES]; /* Each delta less the least, padded with zeros. */
};

/* Of the count values after values[first]. */
KERNEL(void, measure_block,
       (const void *values, size_t first, size_t count, size_t value_bytes, struct block *block),
       (values, first, count, value_bytes, block))
{
    uint64_t *restrict steps = block->steps;
    const uint32_t *narrow = (const uint32_t *)values + first;
    if (value_bytes == 4) {
        for (size_t i = 0; i < count; i++)
            steps[i] = (uint64_t)(int64_t)(int32_t)(narrow[i + 1] - narrow[i]);
    } else {
        const uint64_t *wide = (const uint64_t *)values + first;
        for (size_t i = 0; i < count; i++)
            steps[i] = wide[i + 1] - wide[i];
    }
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < count; i++)
        least = MIN(least, (int64_t)steps[i]);
    for (size_t i = count; i < BLOCK_VALUES; i++)
        steps[i] = (uint64_t)least;
    block->least = least;
    uint64_t used_bits = 0;
    for (size_t i = 0; i < BLOCK_VALUES; i++)
        used_bits |= steps[i] -= (uint64_t)least;
    block->width = bit_width(used_bits);
}

static void append_miniblock(struct buffer *out, const uint64_t *steps, int width)
{
    size_t bytes = BLOCK_VALUES / 8 * (size_t)width;
    uint8_t *room = (uint8_t *)buffer_reserve(out, bytes + 8);
    if (!room || width == 0)
        return;
    if (width <= 32) {
        uint32_t narrow[BLOCK_VALUES];
        for (size_t i = 0; i < BLOCK_VALUES; i++)
            narrow[i] = (uint32_t)steps[i];
        bits_pack(narrow, BLOCK_VALUES, width, room);
    } else {
        bits_pack_wide(steps, BLOCK_VALUES, width, room);
    }
    out->length += bytes;
}

void delta_append(struct buffer *out, const void *values, size_t count, size_t value_bytes)
{
    thrift_append_varint(out, BLOCK_VALUES);
    thrift_append_varint(out, 1);
    thrift_append_varint(out, count);
    thrift_append_zigzag(out, count == 0         ? 0
                              : value_bytes == 4 ? *(const int32_t *)values
                                                 : *(const int64_t *)values);
    for (size_t at = 0; at + 1 < count; at += BLOCK_VALUES) {
        struct block block;
        measure_block(values, at, MIN(count - 1 - at, BLOCK_VALUES), value_bytes, &block);
        thrift_append_zigzag(out, block.least);
        buffer_append_char(out, (char)block.width);
        append_miniblock(out, block.steps, block.width);
    }
}

double delta_estimate_bits(const void *values, size_t count, size_t value_bytes)
{
    enum { SAMPLE_BLOCKS = 8, HEADER_BITS = 32 };
    double bits = 0, sampled = 0;
    for (size_t at = 0; at + 1 < count; at += MAX(count / SAMPLE_BLOCKS, BLOCK_VALUES)) {
        struct block block;
        size_t step = MIN(count - 1 - at, BLOCK_VALUES);
        measure_block(values, at, step, value_bytes, &block);
        bits += block.width * BLOCK_VALUES + HEADER_BITS;
        sampled += (double)step;
    }
    return sampled > 0 ? bits / sampled : 8.0 * (double)value_bytes;
}
