/* engine/source/csv/scan.c: each block of 64 bytes becomes a bit mask for each special byte, and
 * the rest is arithmetic on those masks. Ordinary text goes through short loops over a whole slice
 * of blocks. Anything unusual in a slice sends it through read_block, which knows every case. */
#include "engine/source/csv/scan.h"

#include "base/bytes16.h"

#if HAVE_X86
#include <immintrin.h>
#endif

#define BLOCK_BYTES 64
/* A slice and its masks stay in the first-level cache. */
#define SLICE_BLOCKS 128
#define SLICE_BYTES (SLICE_BLOCKS * BLOCK_BYTES)

#if HAVE_X86
static inline TARGET_AVX512 void match_avx512(const char *block, char a, char b, uint64_t *out)
{
    __m512i bytes = _mm512_loadu_si512(block);
    *out = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(a)) |
           _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(b));
}

static inline TARGET_AVX2 void match_avx2(const char *block, char a, char b, uint64_t *out)
{
    for (int half = 0; half < 2; half++) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)block + half);
        __m256i found = _mm256_or_si256(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(a)),
                                        _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(b)));
        ((uint32_t *)out)[half] = _mm256_movemask_epi8(found);
    }
}

static inline TARGET_AVX2 uint64_t running_parity_clmul(uint64_t bits)
{
    return _mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_cvtsi64_si128(bits), _mm_set1_epi8(-1), 0));
}

/* Takes the lowest four bits out of each lane, and gives a byte for each: its position plus 127,
 * which is the exponent that it has as a float. */
static inline TARGET_AVX2 __m256i take_four_bits(__m256i *bits)
{
    __m256i positions = _mm256_setzero_si256();
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        __m256i less = _mm256_add_epi32(*bits, _mm256_set1_epi32(-1));
        __m256i lowest = _mm256_castps_si256(_mm256_cvtepi32_ps(_mm256_andnot_si256(less, *bits)));
        positions = _mm256_srli_epi32(positions, 8) | _mm256_add_epi32(lowest, lowest);
        *bits &= less;
    }
    return positions;
}

/* write_marks for a multiple of four blocks, on eight half blocks at a time. Returns NULL if a half
 * has more than eight marks. */
static inline TARGET_AVX2 uint32_t *write_sparse_marks(uint32_t *out, const uint64_t *masks,
                                                       size_t count, uint32_t at)
{
    uint64_t positions[2 * SLICE_BLOCKS];
    for (size_t i = 0; i < count; i += 4) {
        /* Unpacking works within each half of a register, which this order allows for. */
        __m256i bits =
            _mm256_permute4x64_epi64(_mm256_loadu_si256((const __m256i *)&masks[i]), 0xd8);
        __m256i first = take_four_bits(&bits), second = take_four_bits(&bits);
        if (!_mm256_testz_si256(bits, bits))
            return NULL;
        _mm256_storeu_si256((__m256i *)&positions[2 * i], _mm256_unpacklo_epi32(first, second));
        _mm256_storeu_si256((__m256i *)&positions[2 * i + 4], _mm256_unpackhi_epi32(first, second));
    }
    __m256i base = _mm256_set1_epi32(at - 127);
#pragma GCC unroll 4
    for (size_t half = 0; half < 2 * count; half++) {
        __m256i places = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)&positions[half]));
        _mm256_storeu_si256((__m256i *)out, _mm256_add_epi32(places, base));
        base = _mm256_add_epi32(base, _mm256_set1_epi32(BLOCK_BYTES / 2));
        out += __builtin_popcount(((const uint32_t *)masks)[half]);
    }
    return out;
}
#endif

/* Stores a bit for each byte that is a or b. */
static ALWAYS_INLINE void match_into(enum isa isa, const char *block, char a, char b, uint64_t *out)
{
#if HAVE_X86
    if (isa != ISA_BASE)
        return isa == ISA_AVX2 ? match_avx2(block, a, b, out) : match_avx512(block, a, b, out);
#endif
    (void)isa;
    for (int quarter = 0; quarter < 4; quarter++) {
        bytes16 bytes = bytes16_load(block + 16 * quarter);
        ((uint16_t *)out)[quarter] = bytes16_mask((bytes == (uint8_t)a) | (bytes == (uint8_t)b));
    }
}

static ALWAYS_INLINE uint64_t match(enum isa isa, const char *block, char a, char b)
{
    uint64_t bits;
    match_into(isa, block, a, b, &bits);
    return bits;
}

/* Bit i is whether an odd number of the bits up to i are set. */
static ALWAYS_INLINE uint64_t running_parity(enum isa isa, uint64_t bits)
{
#if HAVE_X86
    if (isa != ISA_BASE)
        return running_parity_clmul(bits);
#endif
    (void)isa;
    for (int shift = 1; shift < 64; shift *= 2)
        bits ^= bits << shift;
    return bits;
}

/* What one block tells the next. Each is 0 or 1, but `inside` is all zeros or all ones. */
struct carry {
    uint64_t inside, field_starts, closed, newline, escaped, spaces_after_close;
};

struct scanner {
    struct csv_dialect dialect;
    const char *data;
    size_t at, length;
    size_t last; /* The first line ending at or after this place ends the scan. */
    struct carry carry;
    bool ends_inside;
    uint64_t escapes;
    uint32_t *out;
    struct csv_scan result;
};

/* The bytes that follow an escape byte which is not itself escaped. */
static ALWAYS_INLINE uint64_t find_escaped(uint64_t escapes, uint64_t *carry)
{
    uint64_t escaped = *carry;
    *carry = 0;
    for (escapes &= ~escaped; escapes;) {
        uint64_t first = escapes & -escapes;
        escaped |= first << 1;
        *carry = first >> 63;
        escapes &= ~(first | first << 1);
    }
    return escaped;
}

/* Moves each of the bits past the run of spaces that it is on. */
static ALWAYS_INLINE uint64_t skip_spaces(uint64_t bits, uint64_t spaces, uint64_t *carry)
{
    uint64_t moved;
    *carry |= __builtin_add_overflow(bits & spaces, spaces, &moved);
    return (moved | bits) & ~spaces;
}

/* Writes more marks than there are, because a branch for each would cost more than they do.
 * Without `volatile` the compiler gathers them in a vector, which is slower. */
static ALWAYS_INLINE uint32_t *write_marks(uint32_t *out, uint64_t bits, uint32_t at)
{
    uint32_t *end = out + __builtin_popcountll(bits);
    do {
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++, bits &= bits - 1)
            ((volatile uint32_t *)out)[i] = at + __builtin_ctzll(bits | 1ULL << 63);
        out += 8;
    } while (out < end);
    return end;
}

static ALWAYS_INLINE uint32_t *write_all_marks(enum isa isa, uint32_t *out, const uint64_t *masks,
                                               size_t count, uint32_t at)
{
#if HAVE_X86
    uint32_t *end =
        isa != ISA_BASE && count % 4 == 0 ? write_sparse_marks(out, masks, count, at) : NULL;
    if (end)
        return end;
#endif
    (void)isa;
    for (size_t i = 0; i < count; i++)
        out = write_marks(out, masks[i], at + i * BLOCK_BYTES);
    return out;
}

/* The masks of one block. */
struct block {
    uint64_t marks, row_ends, newlines; /* Outside quotes. */
    uint64_t faults;                    /* Text after a closing quote. */
    uint64_t inside, escapes;
};

static ALWAYS_INLINE struct block read_block(enum isa isa, struct csv_dialect dialect,
                                             const char *data, struct carry *carry)
{
    struct block block = {0};
    uint64_t newlines = match(isa, data, '\n', '\r');
    uint64_t delimiters = match(isa, data, dialect.delimiter, dialect.delimiter);
    uint64_t quotes = dialect.quote ? match(isa, data, dialect.quote, dialect.quote) : 0;
    uint64_t spaces = dialect.trim ? match(isa, data, ' ', ' ') : 0;
    if (csv_is_aligned(&dialect)) {
        delimiters &= ~((spaces | newlines) << 1 | carry->field_starts);
        spaces &= ~delimiters;
    }
    uint64_t separators = newlines | delimiters;
    uint64_t field_starts = separators << 1 | carry->field_starts;
    carry->field_starts = separators >> 63;
    field_starts = skip_spaces(field_starts, spaces, &carry->field_starts);
    block.escapes = dialect.escape ? match(isa, data, dialect.escape, dialect.escape) : 0;
    quotes &= ~find_escaped(block.escapes, &carry->escaped);
    uint64_t inside, after_close;
    for (;;) {
        inside = running_parity(isa, quotes) ^ carry->inside;
        after_close = (quotes & ~inside) << 1 | carry->closed;
        uint64_t stray = quotes & inside & ~(field_starts | after_close);
        if (LIKELY(!stray))
            break;
        /* A quote in the middle of a field is only a character. */
        quotes ^= stray & -stray;
    }
    block.escapes |= after_close & quotes;
    uint64_t after_field = after_close & ~quotes;
    after_field |= carry->spaces_after_close;
    carry->spaces_after_close = 0;
    after_field = skip_spaces(after_field, spaces, &carry->spaces_after_close);
    block.inside = inside;
    block.faults = after_field & ~separators;
    block.newlines = newlines & ~inside;
    block.row_ends = block.newlines & ~(newlines << 1 | carry->newline);
    block.marks = (delimiters & ~inside) | block.row_ends;
    carry->inside = (int64_t)inside >> 63;
    carry->closed = (quotes & ~inside) >> 63;
    carry->newline = newlines >> 63;
    return block;
}

static ALWAYS_INLINE uint64_t bits_below(size_t count)
{
    return count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

/* Decides whether the scan ends in this block. Returns the bits of it that count. */
static NO_INLINE uint64_t look_for_end(struct scanner *scanner, size_t at, uint64_t newlines,
                                       uint64_t faults)
{
    uint64_t valid = bits_below(scanner->length - at);
    uint64_t stops = newlines & ~bits_below(scanner->last > at ? scanner->last - at : 0);
    uint64_t events = (stops | faults) & valid;
    if (!events)
        return valid;
    int first = __builtin_ctzll(events);
    scanner->result.outcome = faults >> first & 1 ? CSV_TEXT_AFTER_QUOTE : CSV_STOPPED;
    scanner->result.at = at + first;
    return bits_below(first + 1);
}

static ALWAYS_INLINE void scan_blocks(enum isa isa, struct scanner *scanner, size_t end)
{
    const struct csv_dialect dialect = scanner->dialect;
    struct carry carry = scanner->carry;
    size_t at = scanner->at;
    for (; at < end && scanner->result.outcome == CSV_CUT_OFF; at += BLOCK_BYTES) {
        struct block block = read_block(isa, dialect, scanner->data + at, &carry);
        uint64_t valid = UINT64_MAX;
        if (UNLIKELY(block.faults || at + BLOCK_BYTES > scanner->last)) {
            valid = look_for_end(scanner, at, block.newlines, block.faults);
            scanner->ends_inside = block.inside >> (bit_width(valid) - 1) & 1;
        }
        scanner->escapes |= block.escapes;
        scanner->result.row_count += __builtin_popcountll(block.row_ends & valid);
        scanner->out = write_marks(scanner->out, block.marks & valid, at);
    }
    scanner->at = at;
    scanner->carry = carry;
}

/* The masks of a slice. Entry 0 has the last bit of the block before. */
struct slice {
    uint64_t newlines[SLICE_BLOCKS + 1], separators[SLICE_BLOCKS + 1], quotes[SLICE_BLOCKS + 1];
    uint64_t inside[SLICE_BLOCKS + 1], marks[SLICE_BLOCKS + 1], row_ends[SLICE_BLOCKS + 1];
};

/* For each byte of block i, the bit of the byte before. */
static ALWAYS_INLINE uint64_t shifted(const uint64_t *masks, size_t i)
{
    return masks[i] << 1 | masks[i - 1] >> 63;
}

/* Takes `count` blocks that hold neither the end nor, unless it returns false and takes none, a
 * quote with text on its outer side. The dialect has no escapes or trimming. The loops are apart
 * so that the compiler can work on several blocks at once. */
static ALWAYS_INLINE bool scan_ordinary_blocks(enum isa isa, struct scanner *scanner, size_t count)
{
    const char *data = scanner->data + scanner->at;
    char delimiter = scanner->dialect.delimiter, quote = scanner->dialect.quote;
    struct carry *carry = &scanner->carry;
    struct slice slice;
    for (size_t i = 1; i <= count; i++, data += BLOCK_BYTES) {
        match_into(isa, data, '\n', '\r', &slice.newlines[i]);
        match_into(isa, data, delimiter, delimiter, &slice.separators[i]);
        match_into(isa, data, quote, quote, &slice.quotes[i]);
    }
    if (!quote)
        memset(slice.quotes, 0, sizeof slice.quotes);
    uint64_t inside = carry->inside, odd = 0, escapes = 0;
#pragma GCC unroll 4
    for (size_t i = 1; i <= count; i++) {
        slice.inside[i] = running_parity(isa, slice.quotes[i]) ^ inside;
        inside = (int64_t)slice.inside[i] >> 63;
    }
    for (size_t i = 1; i <= count; i++)
        slice.separators[i] |= slice.newlines[i];
    slice.newlines[0] = carry->newline << 63;
    slice.separators[0] = carry->field_starts << 63;
    slice.quotes[0] = carry->closed << 63;
    for (size_t i = 1; i <= count; i++) {
        uint64_t after_quote = shifted(slice.quotes, i), outside = ~slice.inside[i];
        uint64_t opening = slice.quotes[i] & slice.inside[i];
        odd |= opening & ~(shifted(slice.separators, i) | after_quote);
        odd |= after_quote & outside & ~(slice.separators[i] | slice.quotes[i]);
        escapes |= opening & after_quote;
        uint64_t more_newlines = slice.newlines[i] & shifted(slice.newlines, i);
        slice.marks[i] = slice.separators[i] & outside & ~more_newlines;
        slice.row_ends[i] = slice.marks[i] & slice.newlines[i];
    }
    if (odd)
        return false;
    size_t row_count = 0;
#pragma GCC unroll 4
    for (size_t i = 1; i <= count; i++)
        row_count += __builtin_popcountll(slice.row_ends[i]);
    *carry = (struct carry){.inside = inside,
                            .field_starts = slice.separators[count] >> 63,
                            .closed = (slice.quotes[count] & ~inside) >> 63,
                            .newline = slice.newlines[count] >> 63};
    scanner->out = write_all_marks(isa, scanner->out, slice.marks + 1, count, scanner->at);
    scanner->at += count * BLOCK_BYTES;
    scanner->escapes |= escapes;
    scanner->result.row_count += row_count;
    return true;
}

KERNEL(void, scan_slice, (struct scanner * scanner, size_t end), (scanner, end))
{
    size_t calm_end = MIN(end, scanner->last);
    bool plain = !scanner->dialect.escape && !scanner->dialect.trim;
    if (!plain || calm_end < scanner->at + BLOCK_BYTES ||
        !scan_ordinary_blocks(isa, scanner, (calm_end - scanner->at) / BLOCK_BYTES))
        scan_blocks(isa, scanner, end);
}

enum status csv_scan(const struct csv_dialect *dialect, const struct text_chunk *chunk,
                     size_t start, size_t stop, struct csv_marks *marks, struct csv_scan *scan,
                     struct error *err)
{
    struct scanner scanner = {.dialect = *dialect,
                              .data = chunk->data,
                              .at = start,
                              .length = chunk->length,
                              .last = MIN(stop, chunk->length) - 1,
                              .carry = {.field_starts = 1, .newline = 1},
                              .result.outcome = CSV_CUT_OFF};
    while (scanner.result.outcome == CSV_CUT_OFF && scanner.at < chunk->length) {
        size_t room = marks->count + SLICE_BYTES + BLOCK_BYTES;
        TRY(memory_grow(marks->account, &marks->items, marks->count * sizeof *marks->items,
                        room * sizeof *marks->items, err));
        scanner.out = marks->items + marks->count;
        scan_slice(&scanner, MIN(scanner.at + SLICE_BYTES, chunk->length));
        marks->count = scanner.out - marks->items;
    }
    *scan = scanner.result;
    if (scan->outcome == CSV_CUT_OFF && scanner.ends_inside)
        scan->outcome = CSV_CUT_OFF_IN_QUOTES;
    marks->has_escapes |= scanner.escapes != 0;
    return STATUS_OK;
}

void csv_unescape(const struct csv_dialect *dialect, struct arena *arena, struct text_cell *cell)
{
    char quote = dialect->quote, escape = dialect->escape ? dialect->escape : quote;
    const char *at = cell->data, *end = at + cell->length;
    if (!(cell->origin & CELL_QUOTED))
        return;
    /* The closing quote ends the search. */
    uint32_t found;
    const char *first = at;
    while (!(found = bytes16_mask((bytes16_load(first) == (uint8_t)quote) |
                                  (bytes16_load(first) == (uint8_t)escape))))
        first += sizeof(bytes16);
    if (first + __builtin_ctz(found) >= end)
        return;
    char *copy = arena_alloc(arena, cell->length + sizeof(bytes16));
    cell->data = copy;
    for (; text_copy_until(&at, end, quote, escape, &copy), at < end; *copy++ = *at++)
        at += at + 1 < end && (*at == quote || at[1] == quote || at[1] == escape);
    cell->length = copy - cell->data;
}
