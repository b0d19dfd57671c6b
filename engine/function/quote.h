/* engine/function/quote.h: copying short texts, and writing those that may need quotes or escapes.
 */
#pragma once

#include "base/buffer.h"
#include "engine/vector/string.h"

/* A memcpy that makes no call for the lengths of most strings. */
static ALWAYS_INLINE void copy_text(char *to, const char *from, size_t length)
{
    if (length >= 16 && length <= 32) {
        memcpy(to, from, 16);
        memcpy(to + length - 16, from + length - 16, 16);
    } else if (length >= 8 && length < 16) {
        memcpy(to, from, 8);
        memcpy(to + length - 8, from + length - 8, 8);
    } else if (length >= 4 && length < 8) {
        memcpy(to, from, 4);
        memcpy(to + length - 4, from + length - 4, 4);
    } else if (length >= 1 && length < 4) {
        to[0] = from[0];
        to[length / 2] = from[length / 2];
        to[length - 1] = from[length - 1];
    } else if (length) {
        memcpy(to, from, length);
    }
}

/* These mark, in the top bit of some byte, that one of eight bytes is below or equal to a value. */
#define EVERY_BYTE(byte) (0x0101010101010101ULL * (uint8_t)(byte))

static ALWAYS_INLINE uint64_t any_below(uint64_t bytes, char limit)
{
    return (bytes - EVERY_BYTE(limit)) & ~bytes & EVERY_BYTE(0x80);
}

static ALWAYS_INLINE uint64_t any_equal(uint64_t bytes, char value)
{
    return any_below(bytes ^ EVERY_BYTE(value), 1);
}

static ALWAYS_INLINE uint64_t any_special(uint64_t bytes, char other)
{
    return any_below(bytes, ' ') | any_equal(bytes, '"') | any_equal(bytes, other);
}

/* Copies the text and tells whether it is free of control characters, quotes and `other`. */
static ALWAYS_INLINE bool copy_if_plain(char *out, const char *data, size_t length, char other)
{
    uint64_t special = 0, bytes;
    if (length >= 8) {
        for (size_t i = 0; i + 8 < length; i += 8) {
            special |= any_special(bytes = load_u64(data + i), other);
            memcpy(out + i, &bytes, 8);
        }
        special |= any_special(bytes = load_u64(data + length - 8), other);
        memcpy(out + length - 8, &bytes, 8);
    } else if (length >= 4) {
        uint32_t head = load_u32(data), tail = load_u32(data + length - 4);
        special = any_special((uint64_t)head << 32 | tail, other);
        memcpy(out, &head, 4);
        memcpy(out + length - 4, &tail, 4);
    } else {
        for (size_t i = 0; i < length; i++)
            special |= any_special(EVERY_BYTE(out[i] = data[i]), other);
    }
    return !special;
}

#define BASE64_BYTES(length) (4 * DIVIDE_UP((size_t)(length), 3))
/* These write one line. The first returns its end. */
char *put_base64(char *out, const char *data, size_t length);
void append_base64(struct buffer *out, const struct string *binary);
void append_escaped_json(struct buffer *out, const char *data, size_t length);

/* In quotes, with the escapes that Spark writes. */
static ALWAYS_INLINE void append_json_string(struct buffer *out, const char *data, size_t length)
{
    char *room = buffer_reserve(out, length + 2);
    if (LIKELY(room && copy_if_plain(room + 1, data, length, '\\'))) {
        room[0] = room[length + 1] = '"';
        out->length += length + 2;
    } else {
        append_escaped_json(out, data, length);
    }
}
