/* engine/function/scalar/string.c: measuring, cutting, joining and rewriting strings. */
#include <stdlib.h>
#include <utf8proc.h>

#include "base/bytes16.h"
#include "engine/function/cast.h"
#include "engine/function/scalar/characters.h"
#include "engine/function/scalar/collections.h"

/* Functions that take BINARY too count its bytes, and a string's characters. */
static ALWAYS_INLINE bool counts_bytes(const struct vector *vector)
{
    return vector->is_ascii || vector->type->id == TYPE_BINARY;
}

/* For these two, the text is a part of that argument. */
static ALWAYS_INLINE size_t count_units(const struct row *row, int arg, struct text text)
{
    return counts_bytes(&row->args[arg]) ? text.length : text_count(text);
}

static ALWAYS_INLINE size_t skip_units(const struct row *row, int arg, struct text text,
                                       int64_t units)
{
    size_t count = MAX(units, 0);
    return counts_bytes(&row->args[arg]) ? MIN(count, text.length) : text_skip(text, count);
}

/* The variant is what a byte counts for. */
static enum status byte_length(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    const struct string *strings = call->args[0].values;
    uint32_t *restrict lengths = vector_alloc(call->arena, call->binding->result, call->count, out);
    uint32_t factor = call->binding->function->variant;
    for (size_t i = 0, count = call->count; i < count; i++)
        lengths[i] = factor * strings[i].length;
    return STATUS_OK;
}

ROW_KERNEL(count_characters)
{
    return give_int(row, text_count(arg_text(row, 0)));
}

static enum status length(const struct call *call, struct vector *out, struct error *err)
{
    return (counts_bytes(call->args) ? byte_length : count_characters)(call, out, err);
}

ROW_KERNEL(change_case)
{
    struct text text = arg_text(row, 0);
    if (!row->args[0].is_ascii) {
        buffer_append_cased(&row->buffer, text, row->variant);
        return give_buffer(row);
    }
    char *room;
    TRY(row_room(row, text.length, &room));
    copy_ascii_cased(text, row->variant, room);
    return give_text(row, (struct text){room, text.length});
}

ROW_KERNEL(initcap)
{
    struct text text = arg_text(row, 0);
    for (size_t at = 0; at < text.length;) {
        const char *space = memchr(text.data + at, ' ', text.length - at);
        size_t end = space ? (size_t)(space + 1 - text.data) : text.length;
        buffer_append_titled(&row->buffer, text_slice(text, at, end));
        at = end;
    }
    return give_buffer(row);
}

static ALWAYS_INLINE struct text substring(const struct row *row, int64_t position, int64_t units)
{
    struct text text = arg_text(row, 0);
    int64_t start =
        position < 0 ? (int64_t)count_units(row, 0, text) + position : MAX(position - 1, 0);
    if (start > 0)
        text = text_after(text, skip_units(row, 0, text, start));
    return text_slice(text, 0, skip_units(row, 0, text, units + MIN(start, 0)));
}

ROW_KERNEL(substr)
{
    return give_text(row, substring(row, arg_int(row, 1), arg_int_or(row, 2, INT32_MAX)));
}

ROW_KERNEL(take_end)
{
    int64_t units = arg_int(row, 1);
    return give_text(row, substring(row, row->variant ? -units : 1, units));
}

ROW_KERNEL(overlay)
{
    struct text inserted = arg_text(row, 1);
    int64_t position = arg_int(row, 2), replaced = arg_int_or(row, 3, -1);
    if (replaced < 0)
        replaced = count_units(row, 1, inserted);
    row_append(row, substring(row, 1, position - 1));
    row_append(row, inserted);
    row_append(row, substring(row, position + replaced, INT32_MAX));
    return give_buffer(row);
}

enum trim { TRIM_START = 1, TRIM_END = 2, TRIM_SET_FIRST = 4 };

static ALWAYS_INLINE bool is_in_set(struct text character, struct text set)
{
    return set.length == 1 ? character.data[0] == set.data[0]
                           : text_find(set, character) != NOT_FOUND;
}

ROW_KERNEL(trim)
{
    int arg = has_arg(row, 1) && row->variant & TRIM_SET_FIRST;
    struct text text = arg_text(row, arg), set = arg_text_or(row, !arg, " ");
    while (row->variant & TRIM_START && text.length &&
           is_in_set(text_slice(text, 0, text_next(text, 0)), set))
        text = text_after(text, text_next(text, 0));
    while (row->variant & TRIM_END && text.length &&
           is_in_set(text_after(text, text_previous(text, text.length)), set))
        text.length = text_previous(text, text.length);
    return give_text(row, text);
}

/* Fills `bytes` bytes with copies of a piece, doubling what is there. */
static void fill(char *room, size_t bytes, struct text piece)
{
    if (piece.length == 1) {
        memset(room, piece.data[0], bytes);
        return;
    }
    size_t done = MIN(bytes, piece.length);
    memcpy(room, piece.data, done);
    for (; done < bytes; done *= 2)
        memcpy(room + done, room, MIN(done, bytes - done));
}

ROW_KERNEL(pad)
{
    struct text text = arg_text(row, 0), padding = arg_text_or(row, 2, " ");
    if (row->args[0].type->id == TYPE_BINARY && !has_arg(row, 2))
        padding.data = "";
    int64_t missing = (int64_t)arg_int(row, 1) - (int64_t)count_units(row, 0, text);
    if (missing <= 0 || !padding.length)
        return give_text(row, substring(row, 1, arg_int(row, 1)));
    size_t bytes = missing;
    if (padding.length > 1) {
        int64_t units = count_units(row, 2, padding);
        bytes = missing / units * padding.length + skip_units(row, 2, padding, missing % units);
    }
    char *room;
    TRY(row_room(row, bytes + text.length, &room));
    fill(room + (row->variant ? text.length : 0), bytes, padding);
    memcpy(room + (row->variant ? 0 : bytes), text.data, text.length);
    return give_text(row, (struct text){room, bytes + text.length});
}

static enum status bind_pad(struct binding *binding, struct error *err)
{
    bool binary = binding->arg_types[0]->id == TYPE_BINARY &&
                  (binding->arg_count < 3 || binding->arg_types[2]->id == TYPE_BINARY);
    return bind_signature(binding, binary ? "xix>x" : "sis>s", err);
}

ROW_KERNEL(repeat)
{
    bool has_text = has_arg(row, 1);
    struct text text = has_text ? arg_text(row, 0) : (struct text){" ", 1};
    size_t bytes = text.length * MAX(arg_int(row, has_text), 0);
    char *room;
    TRY(row_room(row, bytes, &room));
    fill(room, bytes, text);
    return give_text(row, (struct text){room, bytes});
}

ROW_KERNEL(reverse)
{
    struct text text = arg_text(row, 0);
    char *room;
    TRY(row_room(row, text.length, &room));
    size_t at = 0;
    /* ASCII goes eight bytes at a time. The last eight may overlap the ones before. */
    for (size_t from = 0; at < text.length && text.length >= 8; at = from + 8) {
        from = MIN(at, text.length - 8);
        uint64_t word = __builtin_bswap64(load_u64(text.data + from));
        if (word & 0x8080808080808080)
            break;
        memcpy(room + text.length - from - 8, &word, sizeof word);
    }
    for (size_t next; at < text.length; at = next) {
        next = text_next(text, at);
        room[text.length - next] = text.data[at];
        for (size_t i = at + 1; UNLIKELY(i < next); i++)
            room[text.length - next + i - at] = text.data[i];
    }
    return give_text(row, (struct text){room, text.length});
}

static enum status bind_reverse(struct binding *binding, struct error *err)
{
    bool is_array = binding->arg_types[0]->id == TYPE_ARRAY;
    binding->scalar = is_array ? array_reverse : reverse;
    return bind_signature(binding, is_array ? "a>0" : "s>s", err);
}

ROW_KERNEL(concat)
{
    size_t bytes = 0;
    for (int arg = 0; has_arg(row, arg); arg++)
        bytes += arg_text(row, arg).length;
    char *room, short_room[STRING_INLINE_BYTES], *at = short_room;
    if (bytes > STRING_INLINE_BYTES)
        TRY(row_room(row, bytes, &at));
    room = at;
    for (int arg = 0; has_arg(row, arg); arg++)
        at = mempcpy(at, arg_text(row, arg).data, arg_text(row, arg).length);
    return give_text(row, (struct text){room, bytes});
}

static bool all_binary(const struct binding *binding, int first)
{
    for (int arg = first; arg < binding->arg_count; arg++)
        if (binding->arg_types[arg]->id != TYPE_BINARY)
            return false;
    return binding->arg_count > first;
}

static enum status bind_concat(struct binding *binding, struct error *err)
{
    for (int arg = 0; arg < binding->arg_count; arg++) {
        if (binding->arg_types[arg]->id == TYPE_ARRAY) {
            binding->scalar = list_concat;
            return bind_common(binding, 0, 1, &binding->result, err);
        }
    }
    return bind_signature(binding, all_binary(binding, 0) ? "x>x" : "s>s", err);
}

static void append_separated(struct row *row, struct text separator, struct text text,
                             bool *started)
{
    if (*started)
        row_append(row, separator);
    row_append(row, text);
    *started = true;
}

/* stand_in takes the place of NULL elements, which are otherwise skipped. */
static void append_elements(struct row *row, int arg, struct text separator,
                            const struct text *stand_in, bool *started)
{
    struct list list = arg_list(row, arg);
    for (uint32_t i = list.first; i < list.end; i++) {
        struct text text = text_of((const struct string *)list.children->values + i);
        bool is_null = vector_is_null(list.children, i);
        if (!is_null || stand_in)
            append_separated(row, separator, is_null ? *stand_in : text, started);
    }
}

ROW_KERNEL(concat_ws)
{
    if (arg_is_null(row, 0))
        return give_null(row);
    bool started = false;
    for (int arg = 1; has_arg(row, arg); arg++) {
        if (arg_is_null(row, arg))
            continue;
        if (row->args[arg].type->id == TYPE_ARRAY)
            append_elements(row, arg, arg_text(row, 0), NULL, &started);
        else
            append_separated(row, arg_text(row, 0), arg_text(row, arg), &started);
    }
    return give_buffer(row);
}

static enum status bind_concat_ws(struct binding *binding, struct error *err)
{
    const struct type *string = type_of(TYPE_STRING), *strings = type_array(binding->arena, string);
    for (int arg = 0; arg < binding->arg_count; arg++)
        TRY(bind_expect(binding, arg,
                        arg && binding->arg_types[arg]->id == TYPE_ARRAY ? strings : string, err));
    return STATUS_OK;
}

ROW_KERNEL(array_join)
{
    bool started = false;
    struct text stand_in = arg_text_or(row, 2, "");
    append_elements(row, 0, arg_text(row, 1), has_arg(row, 2) ? &stand_in : NULL, &started);
    return give_buffer(row);
}

ROW_KERNEL(elt)
{
    int32_t arg = arg_int(row, 0);
    if (arg_is_null(row, 0))
        return give_null(row);
    if (arg < 1 || !has_arg(row, arg))
        return row_invalid(row, 0, "the position of one of the other arguments");
    return arg_is_null(row, arg) ? give_null(row) : give_text(row, arg_text(row, arg));
}

static enum status bind_elt(struct binding *binding, struct error *err)
{
    return bind_signature(binding, all_binary(binding, 1) ? "ix>x" : "is>s", err);
}

/* replace looks at this many places at once, and copies fixed amounts, which need no call. */
#define REPLACED_BLOCK_BYTES 64
#define SHORT_REPLACEMENT_BYTES 16

/* A bit for each place of a block where the needle's first and last bytes are. */
static ALWAYS_INLINE uint64_t likely_places(const char *block, struct text needle)
{
    uint64_t places = 0;
    for (size_t at = 0, last = needle.length - 1; at < REPLACED_BLOCK_BYTES; at += 16)
        places |=
            (uint64_t)bytes16_mask((bytes16_load(block + at) == (uint8_t)needle.data[0]) &
                                   (bytes16_load(block + at + last) == (uint8_t)needle.data[last]))
            << at;
    return places;
}

/* Does all but the end of a long text, and returns that. One search finds many matches. */
static struct text replace_in_blocks(struct buffer *out, struct text text, struct text old,
                                     struct text new)
{
    enum { MOST_BYTES = REPLACED_BLOCK_BYTES * (SHORT_REPLACEMENT_BYTES + 2) };
    char padded[SHORT_REPLACEMENT_BYTES] = {0}, *to;
    memcpy(padded, new.data, new.length);
    while (text.length >= 2 * REPLACED_BLOCK_BYTES + old.length &&
           out->length <= STRING_MAX_BYTES && (to = buffer_reserve(out, MOST_BYTES))) {
        size_t done = 0;
        for (uint64_t places = likely_places(text.data, old); places; places &= places - 1) {
            size_t at = __builtin_ctzll(places);
            if (old.length > 1 &&
                (at < done || !text_equal(text_slice(text, at, at + old.length), old)))
                continue;
            if (LIKELY(at - done <= REPLACED_BLOCK_BYTES / 2))
                memcpy(to, text.data + done, REPLACED_BLOCK_BYTES / 2);
            else
                memcpy(to, text.data + done, REPLACED_BLOCK_BYTES);
            to = (char *)memcpy(to + (at - done), padded, sizeof padded) + new.length;
            done = at + old.length;
        }
        if (done < REPLACED_BLOCK_BYTES) {
            memcpy(to, text.data + done, REPLACED_BLOCK_BYTES);
            to += REPLACED_BLOCK_BYTES - done;
        }
        out->length = to - out->data;
        text = text_after(text, MAX(done, REPLACED_BLOCK_BYTES));
    }
    return text;
}

ROW_KERNEL(replace)
{
    struct text text = arg_text(row, 0), old = arg_text(row, 1), new = arg_text_or(row, 2, "");
    size_t at = old.length ? text_find(text, old) : NOT_FOUND;
    if (at == NOT_FOUND)
        return give_text(row, text);
    if (text.length - at > 2 * REPLACED_BLOCK_BYTES && old.length <= SHORT_NEEDLE_BYTES &&
        new.length <= SHORT_REPLACEMENT_BYTES) {
        row_append(row, text_slice(text, 0, at));
        text = replace_in_blocks(&row->buffer, text_after(text, at), old, new);
        at = text_find(text, old);
    }
    for (; at != NOT_FOUND && row->buffer.length <= STRING_MAX_BYTES; at = text_find(text, old)) {
        char *to = buffer_reserve(&row->buffer, at + new.length);
        if (!to)
            break;
        copy_text(to, text.data, at);
        copy_text(to + at, new.data, new.length);
        row->buffer.length += at + new.length;
        text = text_after(text, at + old.length);
    }
    row_append(row, text);
    return give_buffer(row);
}

static struct text translated(struct text character, struct text from, struct text to)
{
    size_t found = text_find(from, character);
    if (found == NOT_FOUND)
        return character;
    to = text_after(to, text_skip(to, text_count(text_slice(from, 0, found))));
    return text_slice(to, 0, text_skip(to, to.length && *to.data)); /* U+0000 deletes too. */
}

ROW_KERNEL(translate)
{
    struct text text = arg_text(row, 0);
    const char *bytes = row->call->binding->data;
    char *room;
    for (size_t at = 0;
         at < text.length && (room = buffer_reserve(&row->buffer, text.length - at));) {
        size_t start = at;
        for (char byte; bytes && at < text.length && (byte = bytes[(uint8_t)text.data[at]]); at++)
            *room++ = byte;
        row->buffer.length += at - start;
        if (at == text.length)
            break;
        struct text character = text_slice(text, at, text_next(text, at));
        row_append(row, translated(character, arg_text(row, 1), arg_text(row, 2)));
        at += character.length;
    }
    return give_buffer(row);
}

/* For constant alphabets, the data has the byte that each byte becomes, or 0 if there is none. */
static enum status bind_translate(struct binding *binding, struct error *err)
{
    (void)err;
    struct value from, to;
    if (!bind_constant(binding, 1, &from) || !bind_constant(binding, 2, &to))
        return STATUS_OK;
    char *bytes = NEW_ARRAY(binding->arena, char, 256);
    for (int code = 0; code < 0x80; code++) {
        char byte = (char)code;
        struct text image =
            translated((struct text){&byte, 1}, text_of(&from.string), text_of(&to.string));
        if (image.length == 1)
            bytes[code] = *image.data;
    }
    binding->data = bytes;
    return STATUS_OK;
}

ROW_KERNEL(mask)
{
    static const char *const defaults[] = {NULL, "X", "x", "n", NULL};
    if (arg_is_null(row, 0))
        return give_null(row);
    struct text text = arg_text(row, 0);
    for (size_t at = 0; at < text.length;) {
        size_t start = at;
        /* Spark sees a character past U+FFFF as two, which are neither letters nor digits. */
        int32_t code = text_take_code(text, &at);
        utf8proc_category_t category =
            code > 0xffff ? UTF8PROC_CATEGORY_CS : utf8proc_category(code);
        int arg = category == UTF8PROC_CATEGORY_LU   ? 1
                  : category == UTF8PROC_CATEGORY_LL ? 2
                  : category == UTF8PROC_CATEGORY_ND ? 3
                                                     : 4;
        bool keeps = has_arg(row, arg) ? arg_is_null(row, arg) : !defaults[arg];
        struct text shown = keeps ? text_slice(text, start, at)
                                  : arg_text_or(row, arg, arg < 4 ? defaults[arg] : "");
        if (text_count(shown) != 1)
            return row_invalid(row, arg, "one character");
        for (int copies = code > 0xffff && !keeps ? 2 : 1; copies; copies--)
            row_append(row, shown);
    }
    return give_buffer(row);
}

ROW_KERNEL(ascii)
{
    struct text text = arg_text(row, 0);
    return give_int(row, text.length ? text_take_code(text, &(size_t){0}) : 0);
}

ROW_KERNEL(chr)
{
    if (arg_long(row, 0) >= 0)
        buffer_append_code(&row->buffer, arg_long(row, 0) & 0xff);
    return give_buffer(row);
}

static const struct function functions[] = {
    {"length", "char_length character_length len", "length(text)",
     "The characters in a string, or the bytes in a BINARY.", SCALAR(FUNCTION_STRICT, 1, 1), "y>i",
     length, .variant = 1},
    {"octet_length", NULL, "octet_length(text)", "The length in bytes.",
     SCALAR(FUNCTION_STRICT, 1, 1), "y>i", byte_length, .variant = 1},
    {"bit_length", NULL, "bit_length(text)", "The length in bits.", SCALAR(FUNCTION_STRICT, 1, 1),
     "y>i", byte_length, .variant = 8},
    {"lower", "lcase", "lower(text)", "The text in lower case.", SCALAR(PLAIN, 1, 1), "s>s",
     change_case},
    {"upper", "ucase", "upper(text)", "The text in upper case.", SCALAR(PLAIN, 1, 1), "s>s",
     change_case, .variant = true},
    {"initcap", NULL, "initcap(text)",
     "Each word with a capital first letter and the rest in lower case.", SCALAR(PLAIN, 1, 1),
     "s>s", initcap},
    {"substr", "substring", "substr(text, position[, length])",
     "The part from a position, counted from 1 or back from -1.", SCALAR(PLAIN, 2, 3), "yi>0",
     substr},
    {"left", NULL, "left(text, length)", "The first characters.", SCALAR(PLAIN, 2, 2), "yi>0",
     take_end},
    {"right", NULL, "right(text, length)", "The last characters.", SCALAR(PLAIN, 2, 2), "si>s",
     take_end, .variant = true},
    {"overlay", NULL, "overlay(text, new, position[, length])",
     "Puts new text in place of the part at a position.", SCALAR(PLAIN, 3, 4), "y0i>0", overlay},
    {"trim", NULL, "trim([characters, ]text)",
     "Removes spaces, or those characters, from both ends.", SCALAR(PLAIN, 1, 2), "s>s", trim,
     .variant = TRIM_START | TRIM_END | TRIM_SET_FIRST},
    {"ltrim", NULL, "ltrim([characters, ]text)",
     "Removes spaces, or those characters, from the start.", SCALAR(PLAIN, 1, 2), "s>s", trim,
     .variant = TRIM_START | TRIM_SET_FIRST},
    {"rtrim", NULL, "rtrim([characters, ]text)",
     "Removes spaces, or those characters, from the end.", SCALAR(PLAIN, 1, 2), "s>s", trim,
     .variant = TRIM_END | TRIM_SET_FIRST},
    {"btrim", NULL, "btrim(text[, characters])", "Like trim, with the characters last.",
     SCALAR(PLAIN, 1, 2), "s>s", trim, .variant = TRIM_START | TRIM_END},
    {"lpad", NULL, "lpad(text, length[, padding])", "Pads on the left, or cuts, to a length.",
     SCALAR(PLAIN | FUNCTION_SWELLS, 2, 3), NULL, pad, bind_pad},
    {"rpad", NULL, "rpad(text, length[, padding])", "Pads on the right, or cuts, to a length.",
     SCALAR(PLAIN | FUNCTION_SWELLS, 2, 3), NULL, pad, bind_pad, .variant = true},
    {"repeat", NULL, "repeat(text, count)", "The text that many times over.",
     SCALAR(FALLIBLE | FUNCTION_SWELLS, 2, 2), "si>s", repeat},
    {"space", NULL, "space(count)", "That many spaces.", SCALAR(FALLIBLE | FUNCTION_SWELLS, 1, 1),
     "i>s", repeat},
    {"reverse", NULL, "reverse(text or array)", "The characters or elements in the opposite order.",
     SCALAR(PLAIN, 1, 1), .bind = bind_reverse},
    {"concat", NULL, "concat(a, b, ...)",
     "Joins strings or arrays, as a || b does. NULL if any is.", SCALAR(PLAIN, 0, -1), NULL, concat,
     bind_concat},
    {"concat_ws", NULL, "concat_ws(separator, text or array, ...)",
     "Joins strings with a separator, skipping NULLs.", SCALAR(LENIENT, 1, -1), "?>s", concat_ws,
     bind_concat_ws},
    {"array_join", NULL, "array_join(array, separator[, for_null])",
     "Joins an array's strings with a separator.", SCALAR(PLAIN, 2, 3), "Ss>s", array_join},
    {"elt", NULL, "elt(n, text, ...)", "The nth of the strings.",
     SCALAR(LENIENT | FUNCTION_CAN_FAIL, 2, -1), NULL, elt, bind_elt},
    {"replace", NULL, "replace(text, old[, new])", "Replaces or removes every occurrence.",
     SCALAR(PLAIN, 2, 3), "s>s", replace},
    {"translate", NULL, "translate(text, from, to)",
     "Replaces each character of from with the one at its place in to.", SCALAR(PLAIN, 3, 3), "s>s",
     translate, bind_translate},
    {"mask", NULL, "mask(text[, upper[, lower[, digit[, other]]]])",
     "Hides letters and digits behind X, x and n. A NULL keeps that kind.",
     SCALAR(LENIENT | FUNCTION_CAN_FAIL, 1, 5), "s>s", mask},
    {"ascii", NULL, "ascii(text)", "The code point of the first character.", SCALAR(PLAIN, 1, 1),
     "s>i", ascii},
    {"chr", "char", "chr(code)", "The character with that code, modulo 256.", SCALAR(PLAIN, 1, 1),
     "l>s", chr},
    {0},
};

const struct function_family string_family = {"Strings", functions};
