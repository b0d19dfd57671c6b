/* engine/function/scalar/json_text.c: walking JSON that is held in a string, with no tree. */
#include "engine/function/scalar/json_text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/bytes16.h"
#include "engine/function/parse.h"
#include "engine/function/quote.h"
#include "engine/function/render.h"

#define SHORT_KEY_BYTES 12
#define ESCAPE_LETTERS "\"\\bfnrt/'"
static const char escape_letters[] = ESCAPE_LETTERS, escaped_bytes[] = "\"\\\b\f\n\r\t/'";

/* Each skip_ function returns the place after what it names, or NULL if that isn't at `at`. */
static ALWAYS_INLINE const char *skip_spaces(const char *at, const char *end)
{
    while (at < end && UNLIKELY((uint8_t)*at <= ' ') && is_one_of(*at, " \t\r\n"))
        at++;
    return at;
}

/* With the spaces on both sides. */
static ALWAYS_INLINE const char *skip_mark(const char *at, const char *end, char mark)
{
    if (UNLIKELY(at == end || *at != mark) && ((at = skip_spaces(at, end)) == end || *at != mark))
        return NULL;
    return skip_spaces(at + 1, end);
}

static ALWAYS_INLINE const char *skip_digits(const char *at, const char *end)
{
    const char *start = at;
    while (at < end && (uint8_t)(*at - '0') < 10)
        at++;
    return at > start ? at : NULL;
}

/* From after the backslash. */
static const char *skip_escape(const char *at, const char *end)
{
    if (at < end && is_one_of(*at, ESCAPE_LETTERS))
        return at + 1;
    for (int i = 0; i < 5; i++, at++)
        if (at == end || (i ? !isxdigit((uint8_t)*at) : *at != 'u'))
            return NULL;
    return at;
}

/* A bit for each of sixteen bytes of a string that is more than itself. */
static ALWAYS_INLINE uint32_t find_stops(const char *at, char quote)
{
    bytes16 bytes = bytes16_load(at);
    return bytes16_mask((bytes == (uint8_t)quote) | (bytes == '\\') | (bytes < ' '));
}

/* From after the opening quote. */
static ALWAYS_INLINE const char *skip_quoted(const char *at, const char *end,
                                             enum json_extras extras, char quote)
{
    while (at && at < end) {
        if (end - at >= 32)
            at +=
                __builtin_ctz(find_stops(at, quote) | find_stops(at + 16, quote) << 16 | 1U << 31);
        else if (end - at >= 16)
            at += __builtin_ctz(find_stops(at, quote) | 1 << 15);
        char byte = *at++;
        if (byte == quote)
            return at;
        if (byte == '\\')
            at = skip_escape(at, end);
        else if ((uint8_t)byte < ' ' && !(extras & JSON_CONTROL_CHARACTERS))
            return NULL;
    }
    return NULL;
}

static ALWAYS_INLINE const char *skip_string(const char *at, const char *end,
                                             enum json_extras extras)
{
    if (LIKELY(at < end && *at == '"'))
        return skip_quoted(at + 1, end, extras, '"');
    return at < end && *at == '\'' ? skip_quoted(at + 1, end, extras, '\'') : NULL;
}

/* Keys repeat from row to row, so the processor guesses where this loop ends and goes ahead. It
 * would have to wait for a search of sixteen bytes at once. */
static ALWAYS_INLINE const char *skip_key(const char *at, const char *end, enum json_extras extras)
{
    if (LIKELY(end - at > SHORT_KEY_BYTES && *at == '"')) {
        int i = 1;
        while (i < SHORT_KEY_BYTES && (uint8_t)at[i] > '"' && at[i] != '\\')
            i++;
        if (LIKELY(at[i] == '"'))
            return at + i + 1;
    }
    return skip_string(at, end, extras);
}

static ALWAYS_INLINE const char *skip_number(const char *at, const char *end)
{
    const char *whole = at + (*at == '-');
    at = skip_digits(whole, end);
    if (!at || (*whole == '0' && at > whole + 1))
        return NULL;
    if (LIKELY(at == end || *at == ','))
        return at;
    if (*at == '.')
        at = skip_digits(at + 1, end);
    if (at && at < end && is_one_of(*at, "eE"))
        at = skip_digits(at + 1 + (at + 1 < end && is_one_of(at[1], "+-")), end);
    return at;
}

static const char *skip_word(const char *at, const char *end)
{
    const char *word = *at == 'n' ? "null" : *at == 't' ? "true" : "false";
    size_t length = 4 + (*at == 'f');
    return (size_t)(end - at) >= length && memcmp(at, word, length) == 0 ? at + length : NULL;
}

static const char *skip_nan(const char *at, const char *end)
{
    static const char *const words[] = {"NaN",       "Infinity", "+Infinity",
                                        "-Infinity", "+INF",     "-INF"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        size_t length = strlen(words[i]);
        if ((size_t)(end - at) >= length && memcmp(at, words[i], length) == 0)
            return at + length;
    }
    return NULL;
}

bool json_text_is_nan(struct text text)
{
    return skip_nan(text.data, text.data + text.length) == text.data + text.length;
}

static const char *skip_nested(const char *at, const char *end, enum json_extras extras, int depth);

static ALWAYS_INLINE const char *skip_value(const char *at, const char *end,
                                            enum json_extras extras, int depth)
{
    if (at == end)
        return NULL;
    if (*at <= '\'')
        return skip_string(at, end, extras);
    if (is_one_of(*at, "[{"))
        return skip_nested(at, end, extras, depth);
    const char *after = *at <= '9' ? skip_number(at, end) : skip_word(at, end);
    return LIKELY(after) || !(extras & JSON_NAN) ? after : skip_nan(at, end);
}

static const char *skip_nested(const char *at, const char *end, enum json_extras extras, int depth)
{
    char close = *at == '{' ? '}' : ']';
    at = skip_spaces(at + 1, end);
    for (bool is_first = true; at < end && *at != close; is_first = false) {
        if (depth == JSON_MAX_DEPTH || (!is_first && !(at = skip_mark(at, end, ','))))
            return NULL;
        if (close == '}' && (!(at = skip_key(at, end, extras)) || !(at = skip_mark(at, end, ':'))))
            return NULL;
        if (!(at = skip_value(at, end, extras, depth + 1)))
            return NULL;
        at = skip_spaces(at, end);
    }
    return at < end ? at + 1 : NULL;
}

static ALWAYS_INLINE const char *cut_value(const char *at, const char *end, enum json_extras extras,
                                           int depth, struct text *value)
{
    const char *start = skip_spaces(at, end);
    at = skip_value(start, end, extras, depth);
    *value = (struct text){start, at ? (size_t)(at - start) : 0};
    return at;
}

bool json_text_check(struct text text, enum json_extras extras, struct text *value)
{
    const char *end = text.data + text.length, *after = cut_value(text.data, end, extras, 0, value);
    /* A number or a word must not run on into other text. */
    return after && (after == end || is_one_of(after[-1], "]}\"'") || is_one_of(*after, " \t\r\n"));
}

struct text json_text_start(struct text text)
{
    return text_after(text, (size_t)(skip_spaces(text.data, text.data + text.length) - text.data));
}

static ALWAYS_INLINE bool take_item(struct text *rest, enum json_extras extras, struct text *key,
                                    struct text *value)
{
    const char *at = rest->data, *end = at + rest->length;
    if (at == end || (*at != ',' && *at != (key ? '{' : '[')))
        return false;
    at++;
    if (key) {
        const char *start = skip_spaces(at, end);
        if (!(at = skip_key(start, end, extras)))
            return false;
        *key = (struct text){start, (size_t)(at - start)};
        if (!(at = skip_mark(at, end, ':')))
            return false;
    }
    if (!(at = cut_value(at, end, extras, 1, value)))
        return false;
    at = skip_spaces(at, end);
    if (at == end || (*at != ',' && *at != (key ? '}' : ']')))
        return false;
    *rest = (struct text){at, (size_t)(end - at)};
    return true;
}

bool json_text_next(struct text *rest, enum json_extras extras, struct text *key,
                    struct text *value)
{
    return take_item(rest, extras, key, value);
}

bool json_text_find(struct text *rest, enum json_extras extras, struct text name,
                    struct text *value, struct buffer *scratch)
{
    size_t length = scratch->length;
    bool found = false;
    struct text left = *rest, key, item;
    while (!found && take_item(&left, extras, &key, &item)) {
        /* Escapes only make a key longer. */
        found = key.length >= name.length + 2 && text_equal(json_text_string(key, scratch), name);
        scratch->length = length;
    }
    *rest = left;
    if (found)
        *value = item;
    return found;
}

bool json_text_finish(struct text rest, enum json_extras extras, bool is_object)
{
    for (struct text key, value; take_item(&rest, extras, is_object ? &key : NULL, &value);)
        continue;
    const char *end = rest.data + rest.length;
    return skip_mark(rest.data + (*rest.data == (is_object ? '{' : '[')), end,
                     is_object ? '}' : ']');
}

static int32_t hex_code(const char *digits)
{
    return strtol((char[]){digits[0], digits[1], digits[2], digits[3], 0}, NULL, 16);
}

struct text json_text_unescape(struct text value, struct buffer *scratch)
{
    size_t start = scratch->length;
    for (const char *at = value.data, *end = at + value.length; at < end; at++) {
        if (*at != '\\') {
            buffer_append_char(scratch, *at);
        } else if (*++at != 'u') {
            buffer_append_char(scratch,
                               escaped_bytes[strchr(escape_letters, *at) - escape_letters]);
        } else {
            int32_t code = hex_code(at + 1);
            at += 4;
            if (code >> 10 == 0xd800 >> 10 && end - at > 6 && at[1] == '\\' && at[2] == 'u' &&
                hex_code(at + 3) >> 10 == 0xdc00 >> 10) {
                code = 0x10000 + ((code & 0x3ff) << 10 | (hex_code(at + 3) & 0x3ff));
                at += 6;
            }
            buffer_append_code(scratch, code >= 0xd800 && code <= 0xdfff ? '?' : code);
        }
    }
    return scratch->failed ? value : (struct text){scratch->data + start, scratch->length - start};
}

/* Within a part of a document, Spark escapes the characters past U+FFFF. */
static void append_string(struct buffer *out, struct text text)
{
    if (text_count_utf16(text) == text_count(text))
        return append_json_string(out, text.data, text.length);
    struct buffer plain = {.account = out->account};
    append_json_string(&plain, text.data, text.length);
    text = (struct text){plain.data, plain.length};
    for (size_t at = 0; at < text.length;) {
        size_t start = at;
        int32_t beyond = text_take_code(text, &at) - 0x10000;
        if (beyond < 0)
            buffer_append(out, text.data + start, at - start);
        else
            buffer_printf(out, "\\u%X\\u%X", 0xd800 + (beyond >> 10), 0xdc00 + (beyond & 0x3ff));
    }
    out->failed |= plain.failed;
    buffer_free(&plain);
}

/* Spark spells a number anew, and puts one that isn't finite in quotes. */
static void append_number(struct buffer *out, struct text token)
{
    double number;
    char digits[RENDER_MAX_BYTES];
    const char *end = token.data + token.length;
    if (text_equal(token, (struct text){"-0", 2}))
        return buffer_append_char(out, '0');
    if (skip_digits(token.data + (*token.data == '-'), end) == end)
        return buffer_append(out, token.data, token.length);
    parse_double(token.data, token.length, &number);
    if (isfinite(number))
        buffer_append(out, digits, render_double(number, digits));
    else
        append_json_string(out, digits, render_double(number, digits));
}

void json_text_compact(struct buffer *out, struct text value)
{
    struct buffer scratch = {.account = out->account};
    const char *end = value.data + value.length;
    for (const char *at = value.data; (at = skip_spaces(at, end)) < end;) {
        struct text token = {at, 1};
        at = is_one_of(*at, "[]{}:,")
                 ? at + 1
                 : cut_value(at, end, JSON_CONTROL_CHARACTERS | JSON_NAN, 0, &token);
        scratch.length = 0;
        if (json_text_is_string(token)) {
            append_string(out, json_text_string(token, &scratch));
        } else if (is_one_of(*token.data, "[]{}:,tfn")) {
            buffer_append(out, token.data, token.length);
        } else {
            append_number(out, token);
        }
    }
    out->failed |= scratch.failed;
    buffer_free(&scratch);
}
