/* engine/function/scalar/characters.h: counting, finding and mapping the characters of UTF-8. */
#pragma once

#include "engine/function/quote.h"
#include "engine/function/row.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

static ALWAYS_INLINE struct text text_slice(struct text text, size_t from, size_t to)
{
    return (struct text){text.data + from, to - from};
}

static ALWAYS_INLINE struct text text_after(struct text text, size_t from)
{
    return text_slice(text, from, text.length);
}

/* A word of just the bytes of a text of up to eight, some of them repeated. This saves a call. */
static ALWAYS_INLINE uint64_t short_text_bytes(struct text text)
{
    if (text.length >= 4)
        return load_u32(text.data) | (uint64_t)load_u32(text.data + text.length - 4) << 32;
    const uint8_t *bytes = (const uint8_t *)text.data;
    if (!text.length)
        return 0;
    return (EVERY_BYTE(bytes[0]) << 8 | bytes[text.length / 2]) << 8 | bytes[text.length - 1];
}

static ALWAYS_INLINE bool text_equal(struct text a, struct text b)
{
    if (a.length != b.length)
        return false;
    if (a.length > 8)
        return memcmp(a.data, b.data, a.length) == 0;
    return short_text_bytes(a) == short_text_bytes(b);
}

static ALWAYS_INLINE bool text_has_byte(struct text text, char byte)
{
    if (text.length > 8)
        return memchr(text.data, byte, text.length);
    return text.length && any_equal(short_text_bytes(text), byte);
}

static ALWAYS_INLINE bool is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* Where the character after the one at that offset begins. */
static ALWAYS_INLINE size_t text_next(struct text text, size_t at)
{
    do
        at++;
    while (at < text.length && is_continuation(text.data[at]));
    return at;
}

static ALWAYS_INLINE size_t text_previous(struct text text, size_t at)
{
    do
        at--;
    while (at && is_continuation(text.data[at]));
    return at;
}

static ALWAYS_INLINE size_t count_continuations(uint64_t word)
{
    return ((word & ~(word << 1)) >> 7 & 0x0101010101010101) * 0x0101010101010101 >> 56;
}

static ALWAYS_INLINE size_t text_count(struct text text)
{
    size_t at = 0, continuations = 0;
    for (; at + 8 < text.length; at += 8)
        continuations += count_continuations(load_u64(text.data + at));
    if (text.length >= 8)
        continuations += count_continuations(load_u64(text.data + text.length - 8) >>
                                             8 * (at + 8 - text.length));
    for (; text.length < 8 && at < text.length; at++)
        continuations += is_continuation(text.data[at]);
    return text.length - continuations;
}

/* The offset after that many characters, or the length if there are fewer. */
static ALWAYS_INLINE size_t text_skip(struct text text, size_t characters)
{
    if (characters >= text.length)
        return text.length;
    size_t at = 0;
    for (; characters >= 8 && !(load_u64(text.data + at) & 0x8080808080808080); characters -= 8)
        at += 8;
    for (; characters && at < text.length; characters--)
        at = text_next(text, at);
    return at;
}

#define NOT_FOUND SIZE_MAX
/* Longer needles go to the C library, whose search is linear at worst. */
#define SHORT_NEEDLE_BYTES 32

#if defined(__SSE2__)
/* For _mm_set1_epi8, GCC may store the byte and load a word, which stalls. */
static ALWAYS_INLINE __m128i every_byte(char byte)
{
    return _mm_set1_epi32((int32_t)EVERY_BYTE(byte));
}

static ALWAYS_INLINE __m128i bytes_equal(const char *sixteen, __m128i wanted)
{
    return _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)sixteen), wanted);
}
#endif

/* The offset of the first occurrence, or NOT_FOUND. Sixteen places at a time are tested for the
 * needle's first and last bytes. The last loads overlap, so that nothing is read past the end. */
static ALWAYS_INLINE size_t text_find(struct text text, struct text needle)
{
    if (needle.length > text.length)
        return NOT_FOUND;
#if defined(__SSE2__)
    if (text.length >= 16 && needle.length - 1 < SHORT_NEEDLE_BYTES) {
        __m128i first = every_byte(needle.data[0]);
        __m128i last = every_byte(needle.data[needle.length - 1]);
        size_t end = text.length - 16, at = 0;
        /* Far from the end, the second byte is tested too, for 32 places at a time. */
        size_t second = needle.length > 1;
        __m128i next = every_byte(needle.data[second]);
        for (; at + needle.length + 31 <= text.length; at += 32) {
            unsigned hits = 0;
            for (size_t half = 0; half < 32; half += 16) {
                const char *place = text.data + at + half;
                __m128i equal = bytes_equal(place, first) & bytes_equal(place + second, next) &
                                bytes_equal(place + needle.length - 1, last);
                hits |= (unsigned)_mm_movemask_epi8(equal) << half;
            }
            for (; hits; hits &= hits - 1)
                if (text_equal((struct text){text.data + at + __builtin_ctz(hits), needle.length},
                               needle))
                    return at + __builtin_ctz(hits);
        }
        for (; at + needle.length <= text.length; at += 16) {
            size_t tail = at + needle.length - 1, from = MIN(at, end), to = MIN(tail, end);
            unsigned hits = _mm_movemask_epi8(bytes_equal(text.data + from, first)) >> (at - from) &
                            _mm_movemask_epi8(bytes_equal(text.data + to, last)) >> (tail - to);
            for (; hits; hits &= hits - 1)
                if (text_equal((struct text){text.data + at + __builtin_ctz(hits), needle.length},
                               needle))
                    return at + __builtin_ctz(hits);
        }
        return NOT_FOUND;
    }
#endif
    const char *found = memmem(text.data, text.length, needle.data, needle.length);
    return found ? (size_t)(found - text.data) : NOT_FOUND;
}

/* Writes two digits for each byte. */
static ALWAYS_INLINE void write_hex(const uint8_t *bytes, size_t count, bool upper,
                                    char *restrict out)
{
    const uint64_t ones = 0x0101010101010101;
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        uint64_t spread = load_u32(bytes + i);
        spread = (spread | spread << 16) & 0x0000ffff0000ffff;
        spread = (spread | spread << 8) & 0x00ff00ff00ff00ff;
        uint64_t nibbles = (spread >> 4 | spread << 8) & 15 * ones;
        uint64_t letters = (nibbles + 6 * ones) >> 4 & ones;
        uint64_t digits = nibbles + '0' * ones + letters * ((upper ? 'A' : 'a') - '9' - 1);
        memcpy(out + 2 * i, &digits, sizeof digits);
    }
    for (const char *digits = upper ? "0123456789ABCDEF" : "0123456789abcdef"; i < count; i++) {
        out[2 * i] = digits[bytes[i] >> 4];
        out[2 * i + 1] = digits[bytes[i] & 15];
    }
}

/* The length as Java counts it, where a character past U+FFFF is two. */
size_t text_count_utf16(struct text text);
/* The code point at *at, which moves past it. */
int32_t text_take_code(struct text text, size_t *at);
void buffer_append_code(struct buffer *out, int32_t code);
/* Copies the text in upper or lower case. False, with nonsense copied, unless it is ASCII. */
bool copy_ascii_cased(struct text text, bool upper, char *out);
/* Appends the text in upper or lower case. */
void buffer_append_cased(struct buffer *out, struct text text, bool upper);
/* Appends a word, which is not empty, with only its first letter as a capital. */
void buffer_append_titled(struct buffer *out, struct text word);
/* Whether the text is that ASCII word, in any letter case. */
bool text_is_word(struct text text, const char *word);
