/* engine/vector/mask.c: arrays of a byte per row: NULLs, and the rows that a condition keeps. */
#include "base/cpu.h"
#include "engine/vector/gather.h"
#include "engine/vector/vector.h"

#if HAVE_X86
#include <immintrin.h>
#endif

/* For each byte, the positions of its set bits. */
static uint32_t bit_positions[256][8] __attribute__((aligned(32)));

__attribute__((constructor)) static void fill_bit_positions(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        int count = 0;
        for (uint32_t bit = 0; bit < 8; bit++) {
            if (byte >> bit & 1)
                bit_positions[byte][count++] = bit;
        }
    }
}

#if HAVE_X86
static inline TARGET_AVX2 uint64_t pack_64_avx2(const uint8_t *mask)
{
    __m256i low = _mm256_slli_epi16(_mm256_loadu_si256((const __m256i *)mask), 7);
    __m256i high = _mm256_slli_epi16(_mm256_loadu_si256((const __m256i *)(mask + 32)), 7);
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)_mm256_movemask_epi8(high) << 32;
}

/* Lists the rows of the set bits, and may write up to 64 numbers. */
static inline TARGET_AVX512 void list_64_avx512(uint64_t bits, uint32_t first, uint32_t *rows)
{
    __m512i numbers =
        _mm512_add_epi32(_mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
                         _mm512_set1_epi32((int)first));
    for (int at = 0; at < 64; at += 16) {
        uint16_t part = (uint16_t)(bits >> at);
        _mm512_storeu_si512(rows, _mm512_mask_compress_epi32(numbers, part, numbers));
        rows += __builtin_popcount(part);
        numbers = _mm512_add_epi32(numbers, _mm512_set1_epi32(16));
    }
}
#endif

/* A bit for each of 64 bytes. */
static ALWAYS_INLINE uint64_t pack_64(enum isa isa, const uint8_t *mask)
{
#if HAVE_X86
    if (isa >= ISA_AVX2)
        return pack_64_avx2(mask);
#endif
    (void)isa;
    uint64_t bits = 0;
    for (int i = 0; i < 64; i += 8)
        bits |= (load_u64(mask + i) * 0x0102040810204080ULL >> 56) << i;
    return bits;
}

KERNEL(size_t, list_rows, (const uint8_t *mask, size_t count, uint32_t *restrict rows),
       (mask, count, rows))
{
    typedef uint32_t eight_rows __attribute__((vector_size(32), aligned(4)));
    size_t found = 0;
    uint32_t row = 0;
    for (; row + 64 <= count; row += 64) {
        uint64_t bits = pack_64(isa, mask + row);
        int set_count = __builtin_popcountll(bits);
#if HAVE_X86
        if (isa == ISA_AVX512) {
            list_64_avx512(bits, row, rows + found);
            found += (size_t)set_count;
            continue;
        }
#endif
        if (set_count <= 6) {
            /* A fixed number of steps, because a loop that stops early would be mispredicted. */
            for (int i = 0; i < 6; i++, bits &= bits - 1)
                rows[found + i] = row + (uint32_t)__builtin_ctzll(bits | 1ULL << 63);
            found += (size_t)set_count;
            continue;
        }
        for (uint32_t at = 0; at < 64; at += 8) {
            uint8_t byte = (uint8_t)(bits >> at);
            *(eight_rows *)(rows + found) = *(const eight_rows *)bit_positions[byte] + (row + at);
            found += (size_t)__builtin_popcount(byte);
        }
    }
    for (; row < count; row++) {
        rows[found] = row;
        found += mask[row];
    }
    return found;
}

size_t rows_from_mask(const uint8_t *mask, size_t count, uint32_t *rows)
{
    return list_rows(mask, count, rows);
}

size_t rows_from_codes(struct arena *scratch, const uint32_t *codes, size_t count,
                       size_t entry_count, uint32_t *rows)
{
    uint8_t *is_used = NEW_ARRAY(scratch, uint8_t, entry_count);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        is_used[codes[i]] = 1;
    return list_rows(is_used, entry_count, rows);
}

KERNEL(void, either, (const uint8_t *a, const uint8_t *b, size_t count, uint8_t *restrict out),
       (a, b, count, out))
{
    for (size_t i = 0; i < count; i++)
        out[i] = a[i] | b[i];
}

KERNEL(void, only_first, (const uint8_t *a, const uint8_t *b, size_t count, uint8_t *restrict out),
       (a, b, count, out))
{
    for (size_t i = 0; i < count; i++)
        out[i] = a[i] & ~b[i];
}

const uint8_t *nulls_union(struct arena *arena, const uint8_t *a, const uint8_t *b, size_t count)
{
    if (!a || !b || a == b)
        return a ? a : b;
    uint8_t *out = arena_alloc(arena, count);
    either(a, b, count, out);
    return out;
}

const uint8_t *vector_nulls(struct arena *arena, const struct vector *vector, size_t count)
{
    if (vector->form == VECTOR_CONSTANT)
        return vector_is_null(vector, 0) ? memset(arena_alloc(arena, count), 1, count) : NULL;
    if (vector->form != VECTOR_DICTIONARY)
        return vector->nulls;
    if (!vector->dictionary->entries.nulls)
        return NULL;
    uint8_t *nulls = arena_alloc(arena, count);
    values_gather(1, vector->dictionary->entries.nulls, vector->codes, count, nulls);
    return nulls;
}

const uint32_t *vector_true_rows(struct arena *arena, const struct vector *vector, size_t count,
                                 size_t *true_count)
{
    struct vector flat = *vector;
    vector_flatten(arena, &flat, count);
    const uint8_t *mask = flat.values;
    if (flat.nulls) {
        uint8_t *known = arena_alloc(arena, count);
        only_first(mask, flat.nulls, count, known);
        mask = known;
    }
    uint32_t *rows = RAW_ARRAY(arena, uint32_t, count + 16);
    *true_count = list_rows(mask, count, rows);
    return rows;
}
