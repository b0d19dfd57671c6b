/* engine/vector/type.c: making, comparing and naming types. */
#include "engine/vector/type.h"

#include "base/buffer.h"
#include "base/text.h"

#define TEN_POWERS(first)                                                                          \
    (first), (first)*10, (first)*100, (first)*1000, (first)*10000, (first)*100000,                 \
        (first)*1000000, (first)*10000000, (first)*100000000
#define BILLION ((int128_t)1000000000)
#define QUINTILLION (BILLION * BILLION)

const int128_t powers_of_ten[DECIMAL_MAX_PRECISION + 1] = {
    TEN_POWERS((int128_t)1),          TEN_POWERS(BILLION),      TEN_POWERS(QUINTILLION),
    TEN_POWERS(QUINTILLION *BILLION), QUINTILLION *QUINTILLION, QUINTILLION *QUINTILLION * 10,
    QUINTILLION *QUINTILLION * 100};

static const struct {
    struct type type;
    const char *name;
} plain_types[] = {
    [TYPE_NULL] = {{TYPE_NULL, LAYOUT_BOOL}, "VOID"},
    [TYPE_BOOLEAN] = {{TYPE_BOOLEAN, LAYOUT_BOOL}, "BOOLEAN"},
    [TYPE_TINYINT] = {{TYPE_TINYINT, LAYOUT_I32}, "TINYINT"},
    [TYPE_SMALLINT] = {{TYPE_SMALLINT, LAYOUT_I32}, "SMALLINT"},
    [TYPE_INT] = {{TYPE_INT, LAYOUT_I32}, "INT"},
    [TYPE_BIGINT] = {{TYPE_BIGINT, LAYOUT_I64}, "BIGINT"},
    [TYPE_FLOAT] = {{TYPE_FLOAT, LAYOUT_F64}, "FLOAT"},
    [TYPE_DOUBLE] = {{TYPE_DOUBLE, LAYOUT_F64}, "DOUBLE"},
    [TYPE_STRING] = {{TYPE_STRING, LAYOUT_STRING}, "STRING"},
    [TYPE_BINARY] = {{TYPE_BINARY, LAYOUT_STRING}, "BINARY"},
    [TYPE_DATE] = {{TYPE_DATE, LAYOUT_I32}, "DATE"},
    [TYPE_TIMESTAMP] = {{TYPE_TIMESTAMP, LAYOUT_I64}, "TIMESTAMP"},
    [TYPE_TIMESTAMP_NTZ] = {{TYPE_TIMESTAMP_NTZ, LAYOUT_I64}, "TIMESTAMP_NTZ"},
};

const char *const interval_unit_names[] = {"YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"};

static struct type decimal_types[DECIMAL_MAX_PRECISION + 1][DECIMAL_MAX_PRECISION + 1];
static struct type interval_types[UNIT_SECOND + 1][UNIT_SECOND + 1];

__attribute__((constructor)) static void fill_static_types(void)
{
    for (int precision = 1; precision <= DECIMAL_MAX_PRECISION; precision++) {
        enum layout layout = precision <= DECIMAL_MAX_I64_PRECISION ? LAYOUT_I64 : LAYOUT_I128;
        for (int scale = 0; scale <= precision; scale++)
            decimal_types[precision][scale] = (struct type){TYPE_DECIMAL, layout, precision, scale};
    }
    for (int first = UNIT_YEAR; first <= UNIT_SECOND; first++) {
        bool months = first <= UNIT_MONTH;
        for (int last = first; last <= UNIT_SECOND; last++)
            interval_types[first][last] =
                (struct type){.id = months ? TYPE_MONTH_INTERVAL : TYPE_TIME_INTERVAL,
                              .layout = months ? LAYOUT_I32 : LAYOUT_I64,
                              .first_unit = first,
                              .last_unit = last};
    }
}

const struct type *type_of(enum type_id id)
{
    if (id == TYPE_MONTH_INTERVAL)
        return &interval_types[UNIT_YEAR][UNIT_MONTH];
    if (id == TYPE_TIME_INTERVAL)
        return &interval_types[UNIT_DAY][UNIT_SECOND];
    assert(id < COUNT_OF(plain_types) && plain_types[id].name);
    return &plain_types[id].type;
}

const struct type *type_decimal(int precision, int scale)
{
    assert(precision >= 1 && precision <= DECIMAL_MAX_PRECISION);
    assert(scale >= 0 && scale <= precision);
    return &decimal_types[precision][scale];
}

const struct type *type_interval(enum interval_unit first, enum interval_unit last)
{
    assert(first <= last && (first <= UNIT_MONTH) == (last <= UNIT_MONTH));
    return &interval_types[first][last];
}

static const struct type *nested_type(struct arena *arena, enum type_id id,
                                      const struct field *fields, int field_count)
{
    struct type *type = NEW(arena, struct type);
    type->id = id;
    type->layout = id == TYPE_STRUCT ? LAYOUT_STRUCT : LAYOUT_LIST;
    type->field_count = field_count;
    type->fields = arena_copy(arena, fields, sizeof *fields * (size_t)field_count);
    return type;
}

const struct type *type_array(struct arena *arena, const struct type *element)
{
    return nested_type(arena, TYPE_ARRAY, &(struct field){"element", element}, 1);
}

const struct type *type_map(struct arena *arena, const struct type *key, const struct type *value)
{
    return nested_type(arena, TYPE_MAP, (struct field[]){{"key", key}, {"value", value}}, 2);
}

const struct type *type_struct(struct arena *arena, const struct field *fields, int field_count)
{
    return nested_type(arena, TYPE_STRUCT, fields, field_count);
}

const struct type *type_copy(struct arena *arena, const struct type *type)
{
    if (!type_is_nested(type))
        return type;
    struct field *fields = NEW_ARRAY(arena, struct field, type->field_count);
    for (int i = 0; i < type->field_count; i++)
        fields[i] = (struct field){arena_strdup(arena, type->fields[i].name),
                                   type_copy(arena, type->fields[i].type)};
    struct type *copy = arena_copy(arena, type, sizeof *type);
    copy->fields = fields;
    return copy;
}

static bool types_match(const struct type *a, const struct type *b, bool minds_case)
{
    if (a == b || a->id != b->id || !type_is_nested(a) || a->field_count != b->field_count)
        return a == b;
    for (int i = 0; i < a->field_count; i++) {
        const char *name = a->fields[i].name, *other = b->fields[i].name;
        if ((minds_case ? strcmp(name, other) != 0 : !name_equal(name, other)) ||
            !types_match(a->fields[i].type, b->fields[i].type, minds_case))
            return false;
    }
    return true;
}

bool type_equal(const struct type *a, const struct type *b)
{
    return a == b || types_match(a, b, false);
}

bool types_identical(const struct type *a, const struct type *b)
{
    return a == b || types_match(a, b, true);
}

static void print_type(struct buffer *out, const struct type *type)
{
    if (type->id == TYPE_DECIMAL) {
        buffer_printf(out, "DECIMAL(%d,%d)", type->precision, type->scale);
    } else if (type->id == TYPE_MONTH_INTERVAL || type->id == TYPE_TIME_INTERVAL) {
        buffer_printf(out, "INTERVAL %s", interval_unit_names[type->first_unit]);
        if (type->last_unit != type->first_unit)
            buffer_printf(out, " TO %s", interval_unit_names[type->last_unit]);
    } else if (!type_is_nested(type)) {
        buffer_append_text(out, plain_types[type->id].name);
    } else {
        static const char *const openings[] = {"ARRAY<", "MAP<", "STRUCT<"};
        buffer_append_text(out, openings[type->id - TYPE_ARRAY]);
        for (int i = 0; i < type->field_count; i++) {
            buffer_append_text(out, i ? ", " : "");
            if (type->id == TYPE_STRUCT) {
                buffer_append_sql_name(out, type->fields[i].name, false);
                buffer_append_text(out, ": ");
            }
            print_type(out, type->fields[i].type);
        }
        buffer_append_char(out, '>');
    }
}

const char *type_name(struct arena *arena, const struct type *type)
{
    if (type->id < COUNT_OF(plain_types) && plain_types[type->id].name)
        return plain_types[type->id].name;
    struct buffer out = {0};
    print_type(&out, type);
    return buffer_finish(&out, arena);
}

int fields_find(const struct field *fields, int field_count, const char *name)
{
    for (int i = 0; i < field_count; i++) {
        if (name_equal(fields[i].name, name))
            return i;
    }
    return -1;
}

bool type_has(const struct type *type, bool (*matches)(const struct type *type))
{
    for (int i = 0; i < type->field_count; i++)
        if (type_has(type->fields[i].type, matches))
            return true;
    return matches(type);
}
