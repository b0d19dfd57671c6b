/* engine/source/formats.c: the table of file formats. */
#include <strings.h>

#include "engine/source/format.h"

extern const struct format parquet_format, csv_format, json_format;

static const struct format *const formats[] = {&parquet_format, &csv_format, &json_format};

const struct format *format_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcasecmp(formats[i]->name, name) == 0)
            return formats[i];
    }
    return NULL;
}

void format_append_names(struct arena *arena, struct name_list *names)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        LIST_PUSH(arena, names, formats[i]->name);
}

static bool is_listed(const char *list, const char *word, size_t length)
{
    for (const char *at = list; *at; at += strspn(at, " ")) {
        size_t listed_length = strcspn(at, " ");
        if (listed_length == length && strncasecmp(at, word, length) == 0)
            return true;
        at += listed_length;
    }
    return false;
}

bool path_is_compressed(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && is_listed("gz gzip zst zstd bz2", dot + 1, strlen(dot + 1));
}

const struct format *format_for_path(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *end = name + strlen(name), *dot = strrchr(name, '.');
    if (path_is_compressed(name)) {
        end = dot;
        dot = memrchr(name, '.', (size_t)(end - name));
    }
    for (size_t i = 0; dot && i < COUNT_OF(formats); i++) {
        if (is_listed(formats[i]->extensions, dot + 1, (size_t)(end - dot - 1)))
            return formats[i];
    }
    return NULL;
}

bool path_is_data(const char *path)
{
    const char *dot = strrchr(path, '.');
    return format_for_path(path) || path_is_compressed(path) || (dot && !strcasecmp(dot, ".dat"));
}

enum status format_refuse_foreign(const char head[FORMAT_MARK_BYTES], struct error *err)
{
    static const char convert[] = "Export it as Parquet or CSV.";
    static const char unpack[] = "Unpack it, or compress it with gzip, zstd or bzip2.";
    static const struct {
        const char *mark;
        size_t mark_bytes;
        const char *what, *hint;
    } kinds[] = {
        {"PK\3\4", 4, "a ZIP archive, or a workbook such as .xlsx",
         "Unpack the archive, or save the sheet as CSV."},
        {"\xd0\xcf\x11\xe0", 4, "an Office document such as .xls", "Save the sheet as CSV."},
        {"\3757zXZ", 6, "compressed with xz", unpack},
        {"\4\"M\30", 4, "compressed with LZ4", unpack},
        {"Obj\1", 4, "an Avro file", convert},
        {"ARROW1", 7, "an Arrow file", convert},
        {"SQLite format 3", 16, "a SQLite database", convert},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (memcmp(head, kinds[i].mark, kinds[i].mark_bytes) == 0)
            return error_set(err, STATUS_BAD_FILE, kinds[i].hint, "it is %s", kinds[i].what);
    return STATUS_OK;
}

enum status format_for_file(const struct file_stat *stat, const struct format **format,
                            struct error *err)
{
    if ((*format = format_for_path(stat->path)))
        return STATUS_OK;
    char head[64] = "";
    struct file *file;
    TRY(file_open(stat, &file, err));
    enum status status = file_read(file, 0, MIN((size_t)stat->bytes, sizeof head - 1), head, err);
    file_close(file);
    if (status == STATUS_OK && format_refuse_foreign(head, err) != STATUS_OK)
        return error_prefix(err, "cannot read file \"%s\"", stat->path);
    /* Any text can pass for CSV, so that is never guessed. */
    if (strncmp(head, "PAR1", 4) == 0)
        *format = &parquet_format;
    else if (head[strspn(head, "[ \t\r\n")] == '{')
        *format = &json_format;
    return status;
}
