/* engine/function/scalar/search.c: finding text in text, LIKE, and how alike two strings are. */
#include <ctype.h>

#include "base/current_work.h"
#include "engine/function/scalar/characters.h"

/* The most cells of the table that levenshtein fills for one row. */
#define LEVENSHTEIN_MAX_CELLS 1000000000

/* Strings this close are of one block, as when each follows its length in a Parquet page. */
#define MAX_GAP_BYTES 4

/* Stands for _ in a compiled pattern. UTF-8 never has this byte. */
#define ANY_CHARACTER ((char)0xff)

/* What lies between two % of a LIKE pattern, or between one and an end. */
struct segment {
    struct text text;
    size_t characters;
    bool has_any;
};

struct like_pattern LIST_OF(struct segment);

static enum status compile_like(struct arena *arena, struct text text, struct text escape,
                                bool folds_case, const void **compiled, struct error *err)
{
    if (folds_case) {
        struct buffer lower = {.account = arena->account};
        buffer_append_cased(&lower, text, false);
        text.length = lower.length;
        text.data = buffer_finish(&lower, arena);
    }
    struct like_pattern *pattern = NEW(arena, struct like_pattern);
    char *bytes = arena_alloc(arena, text.length);
    struct segment segment = {{bytes, 0}};
    for (size_t at = 0; at < text.length; at = text_next(text, at)) {
        struct text character = text_slice(text, at, text_next(text, at));
        if (text_equal(character, escape)) {
            at += character.length;
            character = text_slice(text, at, at < text.length ? text_next(text, at) : at);
            if (!text_equal(character, escape) &&
                !(character.length && (*character.data == '%' || *character.data == '_')))
                return error_set(
                    err, STATUS_INVALID_ARGUMENT, "Write the escape character twice to match it.",
                    "in the LIKE pattern '%.*s', %.*s must come before %%, _ or itself",
                    (int)MIN(text.length, 100), text.data, (int)escape.length, escape.data);
        } else if (*character.data == '%') {
            LIST_PUSH(arena, pattern, segment);
            segment = (struct segment){{bytes, 0}};
            continue;
        } else if (*character.data == '_') {
            character.data = "\xff";
            segment.has_any = true;
        }
        bytes = mempcpy(bytes, character.data, character.length);
        segment.text.length += character.length;
        segment.characters++;
    }
    LIST_PUSH(arena, pattern, segment);
    *compiled = pattern;
    return STATUS_OK;
}

/* Each of these returns the length of text up to the end of the match, or NOT_FOUND. */
static ALWAYS_INLINE size_t match_start(const struct segment *segment, struct text text)
{
    size_t at = 0;
    for (size_t i = 0; i < segment->text.length; i++) {
        char wanted = segment->text.data[i];
        if (at == text.length || (text.data[at] != wanted && wanted != ANY_CHARACTER))
            return NOT_FOUND;
        at = wanted == ANY_CHARACTER ? text_next(text, at) : at + 1;
    }
    return at;
}

static ALWAYS_INLINE size_t match_anywhere(const struct segment *segment, struct text text)
{
    if (!segment->has_any) {
        size_t at = text_find(text, segment->text);
        return at == NOT_FOUND ? at : at + segment->text.length;
    }
    for (size_t at = 0; at + segment->text.length <= text.length; at = text_next(text, at)) {
        size_t end = match_start(segment, text_after(text, at));
        if (end != NOT_FOUND)
            return at + end;
    }
    return NOT_FOUND;
}

/* The leftmost match of each inner segment leaves the most for the rest, so nothing backtracks. */
static ALWAYS_INLINE bool like_matches(const struct like_pattern *pattern, struct text text)
{
    size_t end = match_start(&pattern->items[0], text);
    if (pattern->count == 1)
        return end == text.length;
    for (int i = 1; end != NOT_FOUND; i++) {
        const struct segment *segment = &pattern->items[i];
        text = text_after(text, end);
        if (i < pattern->count - 1) {
            end = match_anywhere(segment, text);
            continue;
        }
        if (segment->text.length > text.length)
            return false;
        size_t start = segment->has_any ? text.length : text.length - segment->text.length;
        for (size_t k = 0; segment->has_any && k < segment->characters && start; k++)
            start = text_previous(text, start);
        return match_start(segment, text_after(text, start)) != NOT_FOUND;
    }
    return false;
}

static enum status derive_like(struct arena *arena, const struct row *row, struct text text,
                               const void **derived, struct error *err)
{
    return compile_like(arena, text, arg_text_or(row, 2, "\\"), row->variant, derived, err);
}

ROW_KERNEL(like_by_row)
{
    const void *pattern = row->call->binding->data;
    struct text text = arg_text(row, 0);
    if (!pattern)
        TRY(arg_derive(row, 1, derive_like, &pattern));
    if (row->variant) {
        buffer_append_cased(&row->buffer, text, false);
        text = (struct text){row->buffer.length ? row->buffer.data : "", row->buffer.length};
    }
    return give_boolean(row, like_matches(pattern, text));
}

/* The end of the run of long strings, from `first` on, that lie one after another in memory. */
static size_t adjacent_end(const struct string *strings, size_t first, size_t count)
{
    size_t end = first + 1;
    while (end < count && strings[end].length > STRING_INLINE_BYTES &&
           (uintptr_t)strings[end].pointer - (uintptr_t)strings[end - 1].pointer -
                   strings[end - 1].length <=
               MAX_GAP_BYTES)
        end++;
    return end;
}

/* For a pattern that starts with %text%. One search for that text passes over a whole run of
 * strings, and only those where it stops are matched in full. */
static void like_by_runs(const struct like_pattern *pattern, const struct string *strings,
                         size_t count, uint8_t *matches)
{
    memset(matches, 0, count);
    for (size_t row = 0, end; row < count; row = end) {
        end =
            strings[row].length > STRING_INLINE_BYTES ? adjacent_end(strings, row, count) : row + 1;
        const char *stop = string_data(&strings[end - 1]) + strings[end - 1].length;
        for (; row < end; row++) {
            const char *start = string_data(&strings[row]);
            size_t found = text_find((struct text){start, stop - start}, pattern->items[1].text);
            if (found == NOT_FOUND)
                break;
            while (row + 1 < end && strings[row + 1].pointer <= start + found)
                row++;
            matches[row] = like_matches(pattern, text_of(&strings[row]));
        }
    }
}

/* The first bytes of a pattern are tested against the views, without following their pointers. */
static enum status like_constant(const struct call *call, struct vector *out, struct error *err)
{
    (void)err;
    const struct like_pattern *pattern = call->binding->data;
    const struct string *strings = call->args[0].values;
    uint8_t *matches = vector_alloc(call->arena, call->binding->result, call->count, out);
    struct text start = pattern->items[0].text;
    if (!start.length && pattern->count > 2 && !pattern->items[1].has_any &&
        call->args[0].form == VECTOR_FLAT) {
        like_by_runs(pattern, strings, call->count, matches);
        return STATUS_OK;
    }
    uint32_t prefix = 0, mask = 0, known = 0;
    for (; known < MIN(start.length, 4) && start.data[known] != ANY_CHARACTER; known++) {
        prefix |= (uint32_t)(uint8_t)start.data[known] << 8 * known;
        mask |= (uint32_t)0xff << 8 * known;
    }
    size_t step = call->args[0].form != VECTOR_CONSTANT, count = call->count;
    for (size_t i = 0; i < count; i++)
        matches[i] =
            ((strings[i * step].head >> 32 & mask) == prefix) & (strings[i * step].length >= known);
    if (known == start.length && pattern->count == 2 && !pattern->items[1].text.length)
        return STATUS_OK;
    uint32_t *rows = RAW_ARRAY(call->arena, uint32_t, count + 16);
    for (size_t i = 0, found = rows_from_mask(matches, count, rows); i < found; i++)
        matches[rows[i]] = like_matches(pattern, text_of(&strings[rows[i] * step]));
    return STATUS_OK;
}

static enum status bind_like(struct binding *binding, struct error *err)
{
    const char *escape = binding->arg_count == 3 ? bind_constant_text(binding, 2) : "\\";
    bool folds_case = binding->function->variant;
    if (!escape || text_count((struct text){escape, strlen(escape)}) != 1)
        return error_set(err, STATUS_INVALID_QUERY, NULL,
                         "the ESCAPE of LIKE must be one constant character");
    struct value pattern;
    if (bind_constant(binding, 1, &pattern) &&
        compile_like(binding->arena, text_of(&pattern.string),
                     (struct text){escape, strlen(escape)}, folds_case, &binding->data,
                     NULL) == STATUS_OK) {
        binding->flags &= ~FUNCTION_CAN_FAIL;
        binding->scalar = folds_case ? like_by_row : like_constant;
    }
    return STATUS_OK;
}

ROW_KERNEL(contains)
{
    return give_boolean(row, text_find(arg_text(row, 0), arg_text(row, 1)) != NOT_FOUND);
}

ROW_KERNEL(has_end)
{
    struct text text = arg_text(row, 0), end = arg_text(row, 1);
    return give_boolean(row, end.length <= text.length &&
                                 !memcmp(text.data + (row->variant ? text.length - end.length : 0),
                                         end.data, end.length));
}

static enum status bind_text_test(struct binding *binding, struct error *err)
{
    bool binary =
        binding->arg_types[0]->id == TYPE_BINARY && binding->arg_types[1]->id == TYPE_BINARY;
    return bind_signature(binding, binary ? "x>b" : "s>b", err);
}

/* The variant says which argument is searched. */
ROW_KERNEL(locate)
{
    int32_t start = arg_int_or(row, 2, 1);
    if (has_arg(row, 2) && arg_is_null(row, 2))
        return give_int(row, 0);
    if (arg_is_null(row, 0) || arg_is_null(row, 1))
        return give_null(row);
    struct text text = arg_text(row, row->variant), needle = arg_text(row, !row->variant);
    if (start < 1 || !needle.length)
        return give_int(row, start >= 1);
    text = text_after(text, text_skip(text, start - 1));
    size_t at = text_find(text, needle);
    if (at == NOT_FOUND)
        return give_int(row, 0);
    bool is_ascii = row->args[row->variant].is_ascii;
    return give_int(row, start + (is_ascii ? at : text_count(text_slice(text, 0, at))));
}

ROW_KERNEL(substring_index)
{
    struct text text = arg_text(row, 0), delimiter = arg_text(row, 1);
    int64_t count = arg_int(row, 2);
    if (!count || !delimiter.length)
        return give_text(row, text_slice(text, 0, 0));
    for (size_t at = 0, found; count > 0; at += found + 1) {
        found = text_find(text_after(text, at), delimiter);
        if (found == NOT_FOUND)
            break;
        if (--count == 0)
            return give_text(row, text_slice(text, 0, at + found));
    }
    for (size_t end = text.length; count < 0 && end >= delimiter.length; end--)
        if (text_equal(text_slice(text, end - delimiter.length, end), delimiter) && ++count == 0)
            return give_text(row, text_after(text, end));
    return give_text(row, text);
}

/* Cuts the first field off *rest, whose data becomes NULL after the last. */
static ALWAYS_INLINE struct text take_field(struct text *rest, struct text delimiter)
{
    struct text field = *rest;
    size_t at = delimiter.length ? text_find(field, delimiter) : NOT_FOUND;
    *rest = at == NOT_FOUND ? (struct text){0} : text_after(field, at + delimiter.length);
    return text_slice(field, 0, MIN(at, field.length));
}

ROW_KERNEL(split_part)
{
    struct text text = arg_text(row, 0), delimiter = arg_text(row, 1);
    int64_t part = arg_int(row, 2);
    if (!part)
        return row_invalid(row, 2, "a position from 1, or back from -1");
    if (part < 0) {
        part++;
        for (struct text rest = text; rest.data; part++)
            take_field(&rest, delimiter);
    }
    for (; part > 1 && text.data; part--)
        take_field(&text, delimiter);
    return give_text(row,
                     part == 1 && text.data ? take_field(&text, delimiter) : (struct text){"", 0});
}

static enum status bind_split_part(struct binding *binding, struct error *err)
{
    (void)err;
    struct value part;
    if (bind_constant(binding, 2, &part) && part.i32)
        binding->flags &= ~FUNCTION_CAN_FAIL;
    return STATUS_OK;
}

ROW_KERNEL(find_in_set)
{
    struct text rest = arg_text(row, 1);
    for (int32_t position = 1; rest.data; position++)
        if (text_equal(take_field(&rest, (struct text){",", 1}), arg_text(row, 0)))
            return give_int(row, position);
    return give_int(row, 0);
}

ROW_KERNEL(levenshtein)
{
    struct text a = arg_text(row, 0), b = arg_text(row, 1);
    size_t width = text_count(b);
    if (text_count(a) * width > LEVENSHTEIN_MAX_CELLS)
        return error_set(row->err, STATUS_LIMIT_EXCEEDED, NULL,
                         "levenshtein takes strings whose lengths multiply to at most %d",
                         LEVENSHTEIN_MAX_CELLS);
    int32_t *costs = (int32_t *)buffer_reserve(&row->buffer, 2 * (width + 1) * sizeof *costs);
    TRY(buffer_status(&row->buffer, row->err));
    int32_t *codes = costs + width + 1;
    for (size_t i = 0, at = 0; i <= width; i++) {
        costs[i] = i;
        codes[i] = i ? text_take_code(b, &at) : 0;
    }
    for (size_t at = 0; at < a.length;) {
        if (width > 64)
            TRY(work_check_current(row->err));
        int32_t code = text_take_code(a, &at), diagonal = costs[0]++;
        for (size_t i = 1; i <= width; i++) {
            int32_t replaced = diagonal + (code != codes[i]);
            diagonal = costs[i];
            costs[i] = MIN(replaced, MIN(costs[i], costs[i - 1]) + 1);
        }
    }
    return give_int(row, costs[width] <= arg_int_or(row, 2, INT32_MAX) ? costs[width] : -1);
}

ROW_KERNEL(soundex)
{
    /* Vowels, which are 0, part two equal sounds. H and W, which are 7, don't. */
    static const char sounds[] = "01230127022455012623017202";
    struct text text = arg_text(row, 0);
    if (!text.length || !isalpha((uint8_t)text.data[0]))
        return give_text(row, text);
    char code[4] = {(char)toupper(text.data[0]), '0', '0', '0'}, last = sounds[code[0] - 'A'];
    for (size_t at = 1, length = 1; at < text.length && length < 4; at++) {
        char sound = isalpha((uint8_t)text.data[at]) ? sounds[toupper(text.data[at]) - 'A'] : '0';
        if (sound != '0' && sound != '7' && sound != last)
            code[length++] = sound;
        last = sound == '7' ? last : sound;
    }
    return give_copy(row, code, 4);
}

ROW_KERNEL(luhn_check)
{
    struct text text = arg_text(row, 0);
    size_t sum = 0;
    for (size_t i = 0; i < text.length; i++) {
        unsigned digit = (uint8_t)text.data[text.length - 1 - i] - '0';
        if (digit > 9)
            return give_boolean(row, false);
        sum += i % 2 ? 2 * digit % 10 + digit / 5 : digit;
    }
    return give_boolean(row, text.length && sum % 10 == 0);
}

static const struct function functions[] = {
    {"like", NULL, "text LIKE pattern [ESCAPE character]",
     "Whether the text fits a pattern, where % is any text and _ any character.",
     SCALAR(FALLIBLE, 2, 3), "s>b", like_by_row, bind_like},
    {"ilike", NULL, "text ILIKE pattern [ESCAPE character]", "LIKE, ignoring letter case.",
     SCALAR(FALLIBLE, 2, 3), "s>b", like_by_row, bind_like, .variant = true},
    {"contains", NULL, "contains(text, part)", "Whether the part occurs in the text.",
     SCALAR(PLAIN, 2, 2), NULL, contains, bind_text_test},
    {"startswith", NULL, "startswith(text, start)", "Whether the text starts so.",
     SCALAR(PLAIN, 2, 2), NULL, has_end, bind_text_test},
    {"endswith", NULL, "endswith(text, end)", "Whether the text ends so.", SCALAR(PLAIN, 2, 2),
     NULL, has_end, bind_text_test, .variant = true},
    {"instr", NULL, "instr(text, part)", "Where the part first occurs, from 1, or 0.",
     SCALAR(PLAIN, 2, 2), "s>i", locate},
    {"locate", "position", "locate(part, text[, start])",
     "Where the part first occurs at or after a position, or 0.", SCALAR(LENIENT, 2, 3), "ssi>i",
     locate, .variant = 1},
    {"substring_index", NULL, "substring_index(text, delimiter, count)",
     "What lies before that many delimiters, or after them from the end if negative.",
     SCALAR(PLAIN, 3, 3), "ssi>s", substring_index},
    {"split_part", NULL, "split_part(text, delimiter, n)",
     "The nth field, counted from 1 or back from -1.", SCALAR(FALLIBLE, 3, 3), "ssi>s", split_part,
     bind_split_part},
    {"find_in_set", NULL, "find_in_set(text, list)",
     "The text's position in a comma-separated list, or 0.", SCALAR(PLAIN, 2, 2), "s>i",
     find_in_set},
    {"levenshtein", NULL, "levenshtein(a, b[, most])",
     "The fewest edits that turn a into b, or -1 if that is more than most.", SCALAR(PLAIN, 2, 3),
     "ssi>i", levenshtein},
    {"soundex", NULL, "soundex(text)", "The Soundex code of an English name.", SCALAR(PLAIN, 1, 1),
     "s>s", soundex},
    {"luhn_check", NULL, "luhn_check(text)", "Whether the digits pass the Luhn check.",
     SCALAR(PLAIN, 1, 1), "s>b", luhn_check},
    {0},
};

const struct function_family search_family = {"Searching in strings", functions};
