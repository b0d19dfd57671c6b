/* engine/function/scalar/characters.c: decoding UTF-8, and Unicode's letter cases. */
#include "engine/function/scalar/characters.h"

#include <pthread.h>
#include <strings.h>
#include <utf8proc.h>
#include <wchar.h>

#define CAPITAL_SIGMA 0x3a3
#define FINAL_SIGMA 0x3c2
#define CAPITAL_DOTTED_I 0x130

size_t text_count_utf16(struct text text)
{
    size_t count = 0;
    for (size_t at = 0; at < text.length; at++)
        count += !is_continuation(text.data[at]) + ((uint8_t)text.data[at] >= 0xf0);
    return count;
}

int32_t text_take_code(struct text text, size_t *at)
{
    int32_t code = (uint8_t)text.data[*at];
    ssize_t length = 1;
    if (code >= 0x80)
        length = utf8proc_iterate((const uint8_t *)text.data + *at, text.length - *at, &code);
    *at += MAX(length, 1);
    return length > 0 ? code : 0xfffd;
}

void buffer_append_code(struct buffer *out, int32_t code)
{
    uint8_t bytes[4];
    buffer_append(out, bytes, utf8proc_encode_char(code, bytes));
}

bool text_is_word(struct text text, const char *word)
{
    return text.length == strlen(word) && strncasecmp(text.data, word, text.length) == 0;
}

/* Marks and the punctuation within words don't count in telling where a word ends. */
static bool is_ignored_by_case(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
           category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
           category == UTF8PROC_CATEGORY_SK ||
           wcschr(L"'.:\u00b7\u0387\u2018\u2019\u2024\u2027", code ? code : ' ');
}

/* Whether the nearest character that counts, before or after that offset, has a case. */
static bool meets_case(struct text text, size_t at, bool backward)
{
    while (backward ? at > 0 : at < text.length) {
        size_t next = backward ? at = text_previous(text, at) : at;
        int32_t code = text_take_code(text, backward ? &next : &at);
        if (!is_ignored_by_case(code))
            return utf8proc_category(code) >= UTF8PROC_CATEGORY_LU &&
                   utf8proc_category(code) <= UTF8PROC_CATEGORY_LT;
    }
    return false;
}

/* The small letters whose capitals are several letters, such as ß, fold to as many. Returns their
 * count. Any other character stands for itself. */
static int spell_out(int32_t code, int32_t letters[4])
{
    int boundary = 0;
    ssize_t count = utf8proc_category(code) == UTF8PROC_CATEGORY_LL
                        ? utf8proc_decompose_char(code, letters, 4, UTF8PROC_CASEFOLD, &boundary)
                        : 0;
    if (count >= 2 && count <= 4)
        return (int)count;
    letters[0] = code;
    return 1;
}

static void append_upper(struct buffer *out, int32_t code)
{
    int32_t letters[4];
    for (int i = 0, count = spell_out(code, letters); i < count; i++)
        buffer_append_code(out, utf8proc_toupper(letters[i]));
}

/* The character at `at`, which moves past it. */
static void append_cased_character(struct buffer *out, struct text text, size_t *at, bool upper)
{
    size_t start = *at;
    int32_t code = text_take_code(text, at);
    if (upper)
        append_upper(out, code);
    else if (code == CAPITAL_DOTTED_I)
        buffer_append_text(out, "i\u0307");
    else if (code == CAPITAL_SIGMA && meets_case(text, start, true) &&
             !meets_case(text, *at, false))
        buffer_append_code(out, FINAL_SIGMA);
    else
        buffer_append_code(out, utf8proc_tolower(code));
}

/* By `upper` and code: the two bytes that a character of two bytes always becomes, or else 0. */
static uint16_t cased_pairs[2][0x800];

static void fill_cased_pairs(void)
{
    struct buffer cased = {0};
    for (int32_t code = 0x80; code < 0x800; code++) {
        char bytes[4];
        struct text text = {bytes, utf8proc_encode_char(code, (uint8_t *)bytes)};
        for (int upper = 0; upper < 2 && code != CAPITAL_SIGMA; upper++, cased.length = 0) {
            append_cased_character(&cased, text, &(size_t){0}, upper);
            if (cased.length == 2 && !cased.failed)
                memcpy(&cased_pairs[upper][code], cased.data, 2);
        }
    }
    buffer_free(&cased);
}

static ALWAYS_INLINE char ascii_cased(uint8_t byte, bool upper)
{
    return (char)(byte ^ ((uint8_t)(byte - (upper ? 'a' : 'A')) < 26) << 5);
}

/* The bytes after one that is not ASCII may be spoiled. */
static ALWAYS_INLINE uint64_t ascii_word_cased(uint64_t word, bool upper)
{
    uint64_t from_first = word + EVERY_BYTE(0x80 - (upper ? 'a' : 'A'));
    return word ^ (from_first & ~(from_first - EVERY_BYTE(26)) & EVERY_BYTE(0x80)) >> 2;
}

/* Maps one ASCII character or more, from `at`, and returns how many. */
static ALWAYS_INLINE size_t map_ascii(struct text text, size_t at, bool upper, char *restrict out)
{
    if (text.length < 8) {
        *out = ascii_cased(text.data[at], upper);
        return 1;
    }
    size_t from = MIN(at, text.length - 8);
    uint64_t word = load_u64(text.data + from) >> 8 * (at - from), others = word & EVERY_BYTE(0x80);
    memcpy(out, &(uint64_t){ascii_word_cased(word, upper)}, 8);
    return others ? (size_t)__builtin_ctzll(others) / 8 : from + 8 - at;
}

/* Maps the characters from `at` on that keep their length, and returns where it stopped. It may
 * write a word more. */
static size_t map_plain_characters(struct text text, size_t at, bool upper, char *restrict out)
{
    for (size_t bytes; at < text.length; at += bytes, out += bytes) {
        uint8_t byte = text.data[at];
        if (byte < 0x80) {
            bytes = map_ascii(text, at, upper, out);
            continue;
        }
        uint16_t pair = byte >> 5 == 6 && at + 1 < text.length && is_continuation(text.data[at + 1])
                            ? cased_pairs[upper][(byte & 0x1f) << 6 | (text.data[at + 1] & 0x3f)]
                            : 0;
        if (!pair)
            break;
        memcpy(out, &pair, bytes = 2);
    }
    return at;
}

static void append_unicode_cased(struct buffer *out, struct text text, size_t at, bool upper)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_cased_pairs);
    char *room;
    while (at < text.length && (room = buffer_reserve(out, text.length - at + sizeof(uint64_t)))) {
        size_t start = at;
        at = map_plain_characters(text, at, upper, room);
        out->length += at - start;
        if (at < text.length)
            append_cased_character(out, text, &at, upper);
    }
}

bool copy_ascii_cased(struct text text, bool upper, char *restrict out)
{
    uint64_t all_bits = 0;
    for (size_t at = 0; text.length < 8 && at < text.length; at++) {
        all_bits |= (uint8_t)text.data[at];
        out[at] = ascii_cased(text.data[at], upper);
    }
    /* The last eight may overlap the ones before. */
    for (size_t at = 0; text.length >= 8 && at < text.length; at += 8) {
        size_t from = MIN(at, text.length - 8);
        uint64_t word = load_u64(text.data + from);
        all_bits |= word;
        memcpy(out + from, &(uint64_t){ascii_word_cased(word, upper)}, 8);
    }
    return !(all_bits & EVERY_BYTE(0x80));
}

void buffer_append_cased(struct buffer *out, struct text text, bool upper)
{
    char *room = buffer_reserve(out, text.length);
    if (room && copy_ascii_cased(text, upper, room))
        out->length += text.length;
    else if (room)
        append_unicode_cased(out, text, 0, upper);
}

void buffer_append_titled(struct buffer *out, struct text word)
{
    size_t at = 0;
    int32_t code = text_take_code(word, &at), letters[4] = {code};
    int count = code < 0x80 ? 1 : spell_out(code, letters);
    /* Some of those have a single letter for a title's start. */
    if (code != L'\u00df' && utf8proc_totitle(code) != code) {
        letters[0] = code;
        count = 1;
    }
    for (int i = 0; i < count; i++)
        buffer_append_code(out, i ? letters[i] : utf8proc_totitle(letters[i]));
    append_unicode_cased(out, word, at, false);
}
