/* engine/source/json/shape.h: what the values at one path have looked like, and their type. */
#pragma once

#include "engine/source/json/lex.h"
#include "engine/source/text/tally.h"

struct shape_member {
    const char *name;
    struct shape *shape;
    struct text_place first;
};

struct shape {
    struct tally scalars;
    /* Whether some string spells a number, and whether some other isn't empty. */
    bool has_quoted_numbers, has_words;
    int64_t array_count, object_count;
    struct shape *element; /* Of the arrays. */
    /* Of the objects: members until there are too many, and then one shape for all values. */
    struct LIST_OF(struct shape_member *) members;
    struct map members_by_name;
    struct json_keys keys;
    struct shape *any_member;
};

/* One thread's shapes. */
struct shaper {
    struct arena *arena;
    const struct reading *reading;
    const struct tally_rules *nested_rules;
    struct shape *rows;
    bool rows_have_columns; /* Their keys are columns, however many there are. */
    size_t shape_count;
    /* Of the text in hand. */
    struct json_lexer lexer;
    const char *data;
    struct text_place place; /* Of data[0]. */
    struct arena *scratch;
    /* Set by a failure, after which nothing more is added. */
    enum status status;
    struct error *err;
};

struct shape *shape_create(struct shaper *shaper, const struct tally_rules *rules);
/* Adds a checked value to shaper->rows. */
void shape_add_row(struct shaper *shaper, const char *at);
void shape_merge(struct shaper *shaper, struct shape *into, const struct shape *from);

/* Sorts the members by where they were first seen, and gives each a distinct name. */
const char **shape_name_members(struct shape *shape, struct arena *arena);
struct verdict shape_judge(struct shape *shape, struct tally_context context, struct arena *arena);
