/* engine/source/partition.c: reading Hive's folder names. */
#include "engine/source/partition.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"
#include "engine/function/cast.h"
#include "engine/function/parse.h"

/* Decodes %XX once. A name that would not be text afterwards is kept as it is written. */
static const char *unescape(struct arena *arena, const char *data, size_t length)
{
    char *out = arena_alloc(arena, length + 1), *end = out;
    for (size_t i = 0; i < length; i++) {
        bool escaped = data[i] == '%' && i + 2 < length && isxdigit((uint8_t)data[i + 1]) &&
                       isxdigit((uint8_t)data[i + 2]);
        *end++ = escaped ? (char)strtol((char[]){data[i + 1], data[i + 2], 0}, NULL, 16) : data[i];
        i += escaped ? 2 : 0;
    }
    *end = '\0';
    if (utf8_valid_prefix(out, strlen(out)) != (size_t)(end - out))
        error_copy_text(out, length + 1, data, length);
    return out;
}

/* Takes the next key=value folder of a path. *value is NULL for a NULL. */
static bool next_pair(struct arena *arena, const char **path, const char **key, const char **value)
{
    for (const char *slash; (slash = strchr(*path, '/'));) {
        const char *start = *path, *equals = memchr(start, '=', (size_t)(slash - start));
        *path = slash + 1;
        if (!equals || equals == start)
            continue;
        *key = unescape(arena, start, (size_t)(equals - start));
        *value = unescape(arena, equals + 1, (size_t)(slash - equals - 1));
        if (!**value || strcmp(*value, NULL_FOLDER_VALUE) == 0)
            *value = NULL;
        return true;
    }
    return false;
}

static enum type_id type_of_text(const char *text)
{
    size_t length = strlen(text);
    int64_t integer;
    struct written_time time;
    /* Months, days and hours are padded to two digits. 007 and +44 are codes. */
    bool is_code = *text == '+' || (*text == '0' && length > 2);
    if (!is_code && parse_integer(text, length, &integer))
        return integer == (int32_t)integer ? TYPE_INT : TYPE_BIGINT;
    return length == strlen("2024-02-29") && parse_iso_time(text, length, &time) && !time.has_time
               ? TYPE_DATE
               : TYPE_STRING;
}

static enum type_id widen(enum type_id a, enum type_id b)
{
    if (a == TYPE_NULL || a == b)
        return b;
    return a <= TYPE_BIGINT && b <= TYPE_BIGINT ? TYPE_BIGINT : TYPE_STRING;
}

struct schema partitions_infer(struct arena *arena, struct file_list files)
{
    struct schema columns = {0};
    for (int i = 0; i < files.count; i++) {
        const char *path = files.items[i].path + files.items[i].relative_at, *key, *value;
        while (next_pair(arena, &path, &key, &value)) {
            int at = fields_find(columns.items, columns.count, key);
            if (at < 0) {
                at = columns.count;
                LIST_PUSH(arena, &columns, (struct field){key, type_of(TYPE_NULL)});
            }
            if (value)
                columns.items[at].type =
                    type_of(widen(columns.items[at].type->id, type_of_text(value)));
        }
    }
    for (int i = 0; i < columns.count; i++) {
        if (columns.items[i].type->id == TYPE_NULL)
            columns.items[i].type = type_of(TYPE_STRING);
    }
    return columns;
}

/* A cast would round a number or cut a time off a date, where a folder's value must fit whole. */
static bool read_exactly(struct arena *arena, const char *text, const struct type *type,
                         const struct time_zone *time_zone, struct value *out)
{
    int128_t unscaled;
    bool exact = true;
    if (type->id == TYPE_DECIMAL)
        parse_decimal(text, strlen(text), type->precision, type->scale, &unscaled, &exact);
    struct value written = value_text(text);
    struct error ignored;
    return exact && (type->id != TYPE_DATE || !strpbrk(text, " T")) &&
           cast_value(arena, &(struct session){.time_zone = time_zone}, &written, type, out,
                      &ignored) == STATUS_OK;
}

enum status partition_values(struct arena *arena, const struct file_stat *file,
                             const struct field *columns, int column_count,
                             const struct time_zone *time_zone, const struct value **values_out,
                             struct error *err)
{
    struct value *values = RAW_ARRAY(arena, struct value, column_count);
    *values_out = values;
    for (int i = 0; i < column_count; i++)
        values[i] = value_null(columns[i].type);
    const char *path = file->path + file->relative_at, *key, *text;
    while (next_pair(arena, &path, &key, &text)) {
        int at = fields_find(columns, column_count, key);
        if (at < 0 || !text || read_exactly(arena, text, columns[at].type, time_zone, &values[at]))
            continue;
        error_set(err, STATUS_BAD_VALUE, "PUT the dataset again to infer its schema anew.",
                  "could not read file \"%s\": its folder's value \"%s\" for column \"%s\" is not "
                  "of type %s",
                  file->path, text, key, type_name(arena, columns[at].type));
        error_copy_text(err->file, sizeof err->file, file->path, strlen(file->path));
        error_copy_text(err->column_name, sizeof err->column_name, key, strlen(key));
        error_copy_text(err->value, sizeof err->value, text, strlen(text));
        return err->code;
    }
    return STATUS_OK;
}
