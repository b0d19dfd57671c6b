/* engine/source/json/shape.c: gathering the shapes of JSON values. Values of different kinds at one
 * path make a STRING that holds their JSON text, so nothing is lost. */
#include "engine/source/json/shape.h"

#include <stdlib.h>

#include "engine/source/text/survey.h"

/* An object with more keys than this is taken for a MAP. */
#define MAX_STRUCT_FIELDS 1000
#define MAX_SHAPES 200000
/* What lies deeper stays JSON text. */
#define MAX_SHAPE_DEPTH 64

struct shape *shape_create(struct shaper *shaper, const struct tally_rules *rules)
{
    struct shape *shape = NEW(shaper->arena, struct shape);
    shape->scalars.rules = rules;
    shape->members_by_name.arena = shape->keys.by_text.arena = shaper->arena;
    if (++shaper->shape_count > MAX_SHAPES && shaper->status == STATUS_OK)
        shaper->status = error_set(shaper->err, STATUS_LIMIT_EXCEEDED,
                                   "Declare a schema, with a MAP or STRING where keys vary.",
                                   "the objects have more than %d different keys", MAX_SHAPES);
    return shape;
}

static struct shape *part_of(struct shaper *shaper, struct shape **part)
{
    return *part ? *part : (*part = shape_create(shaper, shaper->nested_rules));
}

static void become_map(struct shaper *shaper, struct shape *shape)
{
    part_of(shaper, &shape->any_member);
    for (int i = 0; i < shape->members.count; i++)
        shape_merge(shaper, shape->any_member, shape->members.items[i]->shape);
    shape->members.count = 0;
}

static const struct tally_rules *rules_for_column(struct shaper *shaper, const char *name)
{
    struct tally_rules *rules = NEW(shaper->arena, struct tally_rules);
    rules->spellings = shaper->nested_rules->spellings;
    if (shaper->status == STATUS_OK)
        shaper->status =
            tally_rules_prepare(shaper->arena, shaper->reading, name, rules, shaper->err);
    if (shaper->status == STATUS_OK && shaper->rows->members.count >= SOURCE_MAX_COLUMNS)
        shaper->status = error_set(shaper->err, STATUS_LIMIT_EXCEEDED,
                                   "Declare a schema, or set the option \"bare_values\" to read "
                                   "each row as one MAP.",
                                   "the rows have more than %d different keys", SOURCE_MAX_COLUMNS);
    return rules;
}

/* NULL if the shape is a map's, or becomes one now. */
static struct shape_member *member_named(struct shaper *shaper, struct shape *shape,
                                         const char *name, struct text_place place)
{
    if (shape->any_member)
        return NULL;
    bool is_row = shape == shaper->rows, is_column = is_row && shaper->rows_have_columns;
    void **slot = map_slot(&shape->members_by_name, name, strlen(name));
    if (*slot)
        return *slot;
    /* A row is asked for as one value because its keys are data. */
    if (!is_column && (is_row || shape->members.count == MAX_STRUCT_FIELDS)) {
        become_map(shaper, shape);
        return NULL;
    }
    struct shape_member *member = *slot = NEW(shaper->arena, struct shape_member);
    const struct tally_rules *rules =
        is_column ? rules_for_column(shaper, name) : shaper->nested_rules;
    *member = (struct shape_member){name, shape_create(shaper, rules), place};
    LIST_PUSH(shaper->arena, &shape->members, member);
    return member;
}

static void note_place(struct shape_member *member, struct text_place place)
{
    if (text_place_before(place, member->first))
        member->first = place;
}

static struct text_place place_of(const struct shaper *shaper, const char *at)
{
    return (struct text_place){shaper->place.file, shaper->place.offset + (at - shaper->data)};
}

static const char *add_value(struct shaper *shaper, struct shape *shape, const char *at, int depth);

/* Takes a key and its colon, and gives the shape for its value, or NULL to leave the value out. */
static struct shape *take_member(struct shaper *shaper, struct shape *shape, const char **at,
                                 struct json_key **key)
{
    struct json_lexer *lexer = &shaper->lexer;
    struct text_place place = place_of(shaper, *at);
    if (shape->any_member) {
        *at = json_skip_colon(lexer, json_skip_string(lexer, *at));
        return shape->any_member;
    }
    *at = json_take_key(lexer, &shape->keys, *at, key);
    if (!(*key)->meaning && (*key)->name)
        (*key)->meaning = member_named(shaper, shape, (*key)->name, place);
    struct shape_member *member = (*key)->meaning;
    if (!member)
        return shape->any_member;
    note_place(member, place);
    return member->shape;
}

static const char *add_items(struct shaper *shaper, struct shape *shape, const char *at, int depth)
{
    bool is_object = *at == '{';
    char close = is_object ? '}' : ']';
    struct json_key *key = &shape->keys.start;
    ++*(is_object ? &shape->object_count : &shape->array_count);
    for (at = json_first_item(at); *at != close; at = json_next_item(&shaper->lexer, at, close)) {
        struct shape *item =
            is_object ? take_member(shaper, shape, &at, &key) : part_of(shaper, &shape->element);
        at = item ? add_value(shaper, item, at, depth + 1) : json_skip_value(&shaper->lexer, at, 0);
    }
    return at + 1;
}

/* How writers that keep to the standard spell the numbers that it lacks. */
static bool is_special_number(struct text_cell cell)
{
    uint32_t sign = *cell.data == '-';
    return (cell.length == 3 && memcmp(cell.data, "NaN", 3) == 0) ||
           (cell.length == sign + 8 && memcmp(cell.data + sign, "Infinity", 8) == 0);
}

/* `text` lies between the quotes. A code such as 007 is no number in JSON. */
static void note_string(struct shaper *shaper, struct shape *shape, struct text_cell text)
{
    if (shape->has_words || !text.length || is_special_number(text))
        return;
    struct json_lexer lexer = {.end = shaper->lexer.end};
    bool is_number = (*text.data == '-' || text_is_digit(*text.data)) &&
                     json_skip_value(&lexer, text.data, 0) == text.data + text.length;
    *(is_number ? &shape->has_quoted_numbers : &shape->has_words) = true;
}

static const char *add_value(struct shaper *shaper, struct shape *shape, const char *at, int depth)
{
    bool nests = *at == '{' || *at == '[';
    if (nests && depth < MAX_SHAPE_DEPTH && shaper->status == STATUS_OK)
        return add_items(shaper, shape, at, depth);
    shaper->lexer.has_escapes = false;
    const char *end = json_skip_value(&shaper->lexer, at, 0);
    if (*at == '"')
        note_string(shaper, shape, (struct text_cell){at + 1, end - at - 2});
    if (*at == 'n' || shaper->status != STATUS_OK || tally_is_settled(&shape->scalars))
        return end;
    struct text_cell cell = {at, end - at};
    unsigned kinds = nests ? 0 : 1U << KIND_INTEGER | 1U << KIND_BOOLEAN;
    if (*at == '"') {
        cell = (struct text_cell){at + 1, cell.length - 2};
        if (shaper->lexer.has_escapes)
            json_unescape(shaper->scratch, &cell);
        kinds = 1U << (is_special_number(cell) ? KIND_INTEGER : KIND_TIME);
    }
    tally_add(&shape->scalars, shaper->arena, cell, kinds, place_of(shaper, at));
    return end;
}

void shape_add_row(struct shaper *shaper, const char *at)
{
    add_value(shaper, shaper->rows, at, 0);
}

void shape_merge(struct shaper *shaper, struct shape *into, const struct shape *from)
{
    tally_merge(&into->scalars, shaper->arena, &from->scalars);
    into->has_quoted_numbers |= from->has_quoted_numbers;
    into->has_words |= from->has_words;
    into->array_count += from->array_count;
    into->object_count += from->object_count;
    if (from->element)
        shape_merge(shaper, part_of(shaper, &into->element), from->element);
    if (from->any_member) {
        become_map(shaper, into);
        shape_merge(shaper, into->any_member, from->any_member);
    }
    for (int i = 0; i < from->members.count; i++) {
        const struct shape_member *theirs = from->members.items[i];
        struct shape_member *mine = member_named(shaper, into, theirs->name, theirs->first);
        if (mine)
            note_place(mine, theirs->first);
        shape_merge(shaper, mine ? mine->shape : into->any_member, theirs->shape);
    }
}

static int compare_members(const void *a, const void *b)
{
    struct text_place left = (*(struct shape_member *const *)a)->first;
    struct text_place right = (*(struct shape_member *const *)b)->first;
    return text_place_before(right, left) - text_place_before(left, right);
}

const char **shape_name_members(struct shape *shape, struct arena *arena)
{
    int count = shape->members.count;
    const char **names = RAW_ARRAY(arena, const char *, count);
    qsort(shape->members.items, count, sizeof *shape->members.items, compare_members);
    for (int i = 0; i < count; i++)
        names[i] = arena_strdup(arena, shape->members.items[i]->name);
    survey_distinguish_names(arena, names, count);
    return names;
}

static const struct type *type_of_part(struct shape *part, struct tally_context context,
                                       struct arena *arena)
{
    return part ? shape_judge(part, context, arena).type : type_of(TYPE_STRING);
}

static const struct type *type_of_objects(struct shape *shape, struct tally_context context,
                                          struct arena *arena)
{
    if (!shape->members.count)
        return type_map(arena, type_of(TYPE_STRING),
                        type_of_part(shape->any_member, context, arena));
    const char **names = shape_name_members(shape, arena);
    struct field *fields = RAW_ARRAY(arena, struct field, shape->members.count);
    for (int i = 0; i < shape->members.count; i++)
        fields[i] =
            (struct field){names[i], type_of_part(shape->members.items[i]->shape, context, arena)};
    return type_struct(arena, fields, shape->members.count);
}

struct verdict shape_judge(struct shape *shape, struct tally_context context, struct arena *arena)
{
    if (!!shape->scalars.value_count + !!shape->array_count + !!shape->object_count > 1)
        return (struct verdict){
            .type = type_of(TYPE_STRING),
            .note = "its values are not all objects, all arrays or all plain values",
            .advice = "Objects and arrays are kept as JSON text."};
    if (shape->array_count)
        return (struct verdict){
            .type = type_array(arena, type_of_part(shape->element, context, arena))};
    if (shape->object_count)
        return (struct verdict){.type = type_of_objects(shape, context, arena)};
    struct verdict verdict = tally_judge(&shape->scalars, context, arena);
    verdict.decimal_mark = NULL;
    if (verdict.type->id == TYPE_STRING && shape->has_quoted_numbers && !shape->has_words &&
        !shape->scalars.kinds[KIND_BOOLEAN].count)
        return (struct verdict){.type = verdict.type,
                                .note = "it has numbers in quotes",
                                .advice = "They sort as text, with 9 above 10. CAST them in SQL, "
                                          "or declare a numeric type in a schema."};
    return verdict;
}
