/* engine/function/scalar/json.c: reading parts of JSON text, and the table of JSON functions. */
#include <ctype.h>

#include "engine/function/parse.h"
#include "engine/function/scalar/json_convert.h"
#include "engine/function/scalar/json_text.h"

#define EXTRAS JSON_CONTROL_CHARACTERS
#define EVERY_ELEMENT (-1)

/* A step of a path such as $.a['b'][0][*]. */
struct step {
    struct text name; /* With NULL data for a step into an array. */
    int64_t index;
};

struct path LIST_OF(struct step);

/* Spark skips the spaces before a name, and finds nothing for the wildcards .* and ['*']. */
static bool take_step(const char **at, struct step *step)
{
    const char *start = *at;
    bool is_quoted = strncmp(start, "['", 2) == 0;
    if (start[0] == '.' || is_quoted) {
        const char *name = start + 1 + is_quoted;
        bool is_wildcard = is_quoted ? strncmp(name, "*']", 3) == 0 : *name == '*';
        name += strspn(name, " \t\r\n");
        *step = (struct step){{name, strcspn(name, is_quoted ? "'" : ".[")}};
        *at = name + step->name.length;
        if (is_wildcard || !step->name.length || (is_quoted && strncmp(*at, "']", 2) != 0))
            return false;
        *at += is_quoted ? 2 : 0;
        return true;
    }
    size_t length = strcspn(start, "]");
    *step = (struct step){.index = EVERY_ELEMENT};
    *at += length + 1;
    return start[0] == '[' && start[length] &&
           (strncmp(start, "[*]", 3) == 0 ||
            (isdigit((uint8_t)start[1]) && parse_integer(start + 1, length - 1, &step->index)));
}

/* A path that is not valid has a count of -1, and finds nothing. */
static enum status derive_path(struct arena *arena, const struct row *row, struct text text,
                               const void **derived, struct error *err)
{
    (void)row, (void)err;
    struct path *path = NEW(arena, struct path);
    bool valid = text.data[0] == '$';
    for (const char *at = text.data + 1; valid && *at;) {
        struct step step;
        valid = take_step(&at, &step);
        LIST_PUSH(arena, path, step);
    }
    path->count = valid ? path->count : -1;
    *derived = path;
    return STATUS_OK;
}

static bool is_every_element(const struct step *step, const struct step *end)
{
    return step < end && !step->name.data && step->index == EVERY_ELEMENT;
}

/* How a found value is written: a string without its quotes, as JSON, or an array without its
 * brackets. */
enum style { STYLE_RAW, STYLE_QUOTED, STYLE_FLAT };

/* What a path has found. A raw string is the only find, and is written only if it has escapes. */
struct finds {
    struct buffer *out;
    struct text string;
};

static ALWAYS_INLINE void add_find(struct finds *finds, struct text value, enum style style)
{
    if (style == STYLE_RAW && json_text_is_string(value))
        finds->string = json_text_string(value, finds->out);
    else
        json_text_compact(finds->out, value);
}

static bool follow(struct finds *finds, struct text value, const struct step *step,
                   const struct step *end, enum style style);

/* Follows the path from each element, with commas between the finds, and returns their count. */
static size_t follow_each(struct finds *finds, struct text array, const struct step *step,
                          const struct step *end, enum style style)
{
    struct buffer *out = finds->out;
    size_t count = 0;
    for (struct text element; json_text_next(&array, EXTRAS, NULL, &element);) {
        size_t length = out->length;
        buffer_append_text(out, count ? "," : "");
        if (follow(finds, element, step, end, style))
            count++;
        else
            out->length = length;
    }
    return count;
}

/* Spark leaves the brackets off a single find of the outermost [*], and flattens at [*][*]. */
static bool follow_every(struct finds *finds, struct text array, const struct step *step,
                         const struct step *end, enum style style)
{
    struct buffer *out = finds->out;
    size_t start = out->length;
    bool flattens = is_every_element(step + 1, end);
    buffer_append_char(out, '[');
    size_t count = follow_each(finds, array, step + 1 + flattens, end,
                               flattens || style == STYLE_FLAT ? STYLE_FLAT : STYLE_QUOTED);
    if (count == 1 && !flattens && style != STYLE_QUOTED && !out->failed)
        memmove(out->data + start, out->data + start + 1, --out->length - start);
    else
        buffer_append_char(out, ']');
    return count;
}

/* For a step to a name or a position. *rest is the object or array, and moves past the find. */
static ALWAYS_INLINE bool follow_item(struct finds *finds, struct text *rest,
                                      const struct step *step, const struct step *end,
                                      enum style style)
{
    struct buffer *out = finds->out;
    struct text item;
    size_t length = out->length;
    while (step->name.data && json_text_find(rest, EXTRAS, step->name, &item, out)) {
        /* Steps within it stop at its end, and are quicker with more text in sight. */
        item.length += step + 1 < end ? rest->length : 0;
        if (item.data[0] != 'n' && follow(finds, item, step + 1, end, style))
            return true;
        out->length = length;
    }
    for (int64_t index = 0; !step->name.data && json_text_next(rest, EXTRAS, NULL, &item); index++)
        if (index == step->index)
            return follow(finds, item, step + 1, end,
                          is_every_element(step + 1, end) ? STYLE_QUOTED : style);
    return false;
}

static bool follow(struct finds *finds, struct text value, const struct step *step,
                   const struct step *end, enum style style)
{
    char kind = value.data[0];
    if (step == end && style == STYLE_FLAT && kind == '[')
        return follow_each(finds, value, step, end, style);
    if (step == end) {
        add_find(finds, value, style);
        return true;
    }
    if (kind != (step->name.data ? '{' : '['))
        return false;
    if (is_every_element(step, end))
        return follow_every(finds, value, step, end, style);
    return follow_item(finds, &value, step, end, style);
}

/* For a path that starts with a name. The text is checked on the way, in one pass. */
static bool follow_member(struct finds *finds, struct text value, const struct step *step,
                          const struct step *end)
{
    return json_text_opens(value, '{') && follow_item(finds, &value, step, end, STYLE_RAW) &&
           json_text_finish(value, EXTRAS, true);
}

static enum status give_finds(struct row *row, const struct finds *finds)
{
    return finds->out->length || finds->out->failed ? give_buffer(row)
                                                    : give_text(row, finds->string);
}

/* Of a key that repeats, json_tuple takes the last value that isn't null, and a path the first. */
ROW_KERNEL(json_member)
{
    struct text object = json_text_start(arg_text(row, 0)), last = {0};
    if (!json_text_opens(object, '{'))
        return give_null(row);
    for (struct text item; json_text_find(&object, EXTRAS, arg_text(row, 1), &item, &row->buffer);)
        last = item.data[0] == 'n' ? last : item;
    if (!last.data || !json_text_finish(object, EXTRAS, true))
        return give_null(row);
    struct finds finds = {&row->buffer};
    add_find(&finds, last, STYLE_RAW);
    return give_finds(row, &finds);
}

ROW_KERNEL(get_json_object)
{
    const void *derived;
    TRY(arg_derive(row, 1, derive_path, &derived));
    const struct path *path = derived;
    const struct step *end = path->count > 0 ? path->items + path->count : path->items;
    struct text value = json_text_start(arg_text(row, 0));
    struct finds finds = {&row->buffer};
    bool found;
    if (path->count > 0 && path->items->name.data)
        found = follow_member(&finds, value, path->items, end);
    else
        found = path->count >= 0 && json_text_check(value, EXTRAS, &value) &&
                follow(&finds, value, path->items, end, STYLE_RAW);
    return found ? give_finds(row, &finds) : give_null(row);
}

ROW_KERNEL(json_array_length)
{
    struct text array = json_text_start(arg_text(row, 0)), element;
    if (!json_text_opens(array, '['))
        return give_null(row);
    int32_t count = 0;
    while (json_text_next(&array, EXTRAS, NULL, &element))
        count++;
    return json_text_finish(array, EXTRAS, false) ? give_int(row, count) : give_null(row);
}

ROW_KERNEL(json_object_keys)
{
    struct text object = json_text_start(arg_text(row, 0)), key, value;
    if (!json_text_opens(object, '{'))
        return give_null(row);
    for (; json_text_next(&object, EXTRAS, &key, &value); row->buffer.length = 0) {
        key = json_text_string(key, &row->buffer);
        if (row->buffer.length)
            key.data = arena_copy(row->call->arena, key.data, key.length);
        TRY(row_add_text(row, key));
    }
    return json_text_finish(object, EXTRAS, true) ? STATUS_OK : give_null(row);
}

static const struct function functions[] = {
    {"get_json_object", NULL, "get_json_object(json, path)",
     "The part at a path such as '$.items[0].name', as text, or NULL.", SCALAR(PLAIN, 2, 2), "s>s",
     get_json_object},
    {"json_member", NULL, "json_member(json, key)", NULL, SCALAR(PLAIN | FUNCTION_HIDDEN, 2, 2),
     "s>s", json_member},
    {"json_array_length", NULL, "json_array_length(json)",
     "How many elements a JSON array has, or NULL.", SCALAR(PLAIN, 1, 1), "s>i", json_array_length},
    {"json_object_keys", NULL, "json_object_keys(json)", "The keys of a JSON object, or NULL.",
     SCALAR(PLAIN, 1, 1), "s>S", json_object_keys},
    {"from_json", NULL, "from_json(json, schema[, options])",
     "Reads JSON by a schema such as 'a INT, b STRING'. What doesn't fit is NULL.",
     SCALAR(PLAIN | FUNCTION_SESSION, 2, 3), "ss?", .bind = bind_from_json},
    {"to_json", NULL, "to_json(value[, options])", "A struct, array or map as JSON.",
     SCALAR(PLAIN | FUNCTION_SESSION, 1, 2), "?>s", .bind = bind_to_json},
    {0},
};

const struct function_family json_family = {"JSON", functions};
