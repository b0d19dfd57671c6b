/* base/fields.h: reading the JSON objects that users send. */
#pragma once

#include "base/error.h"
#include "base/json.h"

enum field_shape {
    SHAPE_STRING = 1,
    SHAPE_INTEGER = 2,
    SHAPE_NUMBER = 4, /* Whole or not. */
    SHAPE_BOOLEAN = 8,
    SHAPE_ARRAY = 16,
    SHAPE_OBJECT = 32,
    SHAPE_ANY = 63,
    SHAPE_REQUIRED = 64,
};

/* A list of rules ends with {0}. */
struct field_rule {
    const char *name;
    unsigned shapes;
};

/* Checks that object is an object with only these fields, each of a shape that its rule allows.
 * A null counts as absent. `noun` is what messages call a field: "field", "option", "setting". An
 * unknown one is STATUS_UNKNOWN_FIELD, with the nearest known name. */
enum status fields_check(const json_t *object, const struct field_rule *rules, const char *noun,
                         struct error *err);

/* Sets *choice to the position of text among choices, which end with NULL, ignoring letter case.
 * Fails with STATUS_INVALID_OPTION, naming `what` and the choices. */
enum status field_choose(const char *what, const char *text, const char *const *choices,
                         int *choice, struct error *err);

/* These accept a NULL object. They give NULL, 0 or the fallback for an absent or null field. */
json_t *field_get(const json_t *object, const char *name);
const char *field_text(const json_t *object, const char *name);
int64_t field_integer(const json_t *object, const char *name);
bool field_boolean(const json_t *object, const char *name, bool fallback);
