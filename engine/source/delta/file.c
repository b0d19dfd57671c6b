/* engine/source/delta/file.c: from an add action to a file that can be scanned. */
#include <uuid/uuid.h>

#include "engine/source/delta/delta.h"
#include "engine/source/table.h"
#include "engine/storage/path.h"

#define Z85_UUID_BYTES 20

/* Each five letters are the digits, in base 85, of four big-endian bytes. */
static bool decode_z85(const char *text, size_t length, uint8_t *out)
{
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                 ".-:+=^!/*?&<>()[]{}@%$#";
    for (size_t at = 0; at + 5 <= length; at += 5, out += 4) {
        uint64_t number = 0;
        for (size_t i = at; i < at + 5; i++) {
            const char *digit = memchr(digits, text[i], sizeof digits - 1);
            if (!digit)
                return false;
            number = number * 85 + (uint64_t)(digit - digits);
        }
        if (number > UINT32_MAX)
            return false;
        memcpy(out, &(uint32_t){__builtin_bswap32((uint32_t)number)}, 4);
    }
    return length % 5 == 0;
}

struct descriptor {
    const char *storage, *text;
    size_t text_bytes;
    int64_t offset, bytes, row_count;
};

static struct descriptor parse_descriptor(struct arena *scratch, const char *object)
{
    struct descriptor descriptor = {
        written_text(scratch, members_find(scratch, object, "storageType"), NULL),
        .offset = written_integer(members_find(scratch, object, "offset"), -1),
        .bytes = written_integer(members_find(scratch, object, "sizeInBytes"), -1),
        .row_count = written_integer(members_find(scratch, object, "cardinality"), -1)};
    descriptor.text = written_text(scratch, members_find(scratch, object, "pathOrInlineDv"),
                                   &descriptor.text_bytes);
    descriptor.storage = descriptor.storage ? descriptor.storage : "";
    descriptor.text = descriptor.text ? descriptor.text : "";
    return descriptor;
}

bool delta_same_vector(struct arena *scratch, const char *a, const char *b)
{
    if (!a || !b)
        return a == b;
    struct arena_mark mark = arena_mark(scratch);
    struct descriptor left = parse_descriptor(scratch, a), right = parse_descriptor(scratch, b);
    bool is_same = strcmp(left.storage, right.storage) == 0 && strcmp(left.text, right.text) == 0 &&
                   left.offset == right.offset;
    arena_rewind(scratch, mark);
    return is_same;
}

/* The text is an optional folder and then a UUID. NULL if it isn't. */
static const char *relative_vector_path(const struct file_maker *maker,
                                        const struct descriptor *descriptor)
{
    uuid_t uuid;
    char uuid_text[UUID_STR_LEN];
    int folder_bytes = (int)descriptor->text_bytes - Z85_UUID_BYTES;
    if (folder_bytes < 0 || !decode_z85(descriptor->text + folder_bytes, Z85_UUID_BYTES, uuid))
        return NULL;
    uuid_unparse_lower(uuid, uuid_text);
    return arena_printf(maker->scratch, "%.*s%sdeletion_vector_%s.bin", folder_bytes,
                        descriptor->text, folder_bytes ? "/" : "", uuid_text);
}

static enum status make_deletion(const struct file_maker *maker, const char *object,
                                 struct deletion *deletion, struct error *err)
{
    const struct log_request *request = maker->request;
    struct descriptor descriptor = parse_descriptor(maker->scratch, object);
    *deletion = (struct deletion){DELETE_BY_BITMAP, .offset = MAX(descriptor.offset, 0),
                                  .bytes = descriptor.bytes, .row_count = descriptor.row_count};
    const char *path = NULL;
    if (strcmp(descriptor.storage, "i") == 0) {
        uint8_t *data = arena_alloc(maker->arena, descriptor.text_bytes);
        if (decode_z85(descriptor.text, descriptor.text_bytes, data) &&
            descriptor.bytes <= (int64_t)(descriptor.text_bytes / 5 * 4))
            deletion->data = (const char *)data;
    } else if (strcmp(descriptor.storage, "p") == 0) {
        TRY(delta_resolve(maker->scratch, request->path, descriptor.text, &path, err));
    } else if (strcmp(descriptor.storage, "u") != 0) {
        return error_set(err, STATUS_UNSUPPORTED, NULL,
                         "its deletion vector has the storage type \"%s\", which is not supported",
                         descriptor.storage);
    } else if ((path = relative_vector_path(maker, &descriptor))) {
        TRY(path_resolve(maker->scratch, request->path, path, &path, err));
    }
    if (descriptor.bytes < 0 || (!path && !deletion->data))
        return error_set(err, STATUS_BAD_FILE, NULL,
                         "the log's entry for its deletion vector is malformed");
    return path ? storage_refer(request->roots, arena_strdup(maker->arena, path), -1, 0,
                                maker->arena, &deletion->stat, err)
                : STATUS_OK;
}

static enum status describe_file(struct file_maker *maker, const struct action *add,
                                 struct logged_file *file, struct error *err)
{
    TRY(delta_find_constants(maker, add, file, err));
    if (!add->deletion_vector)
        return STATUS_OK;
    struct deletion *deletion = NEW(maker->arena, struct deletion);
    file->deletions = arena_copy(maker->arena, &deletion, sizeof(void *));
    file->deletion_count = 1;
    return make_deletion(maker, add->deletion_vector, deletion, err);
}

enum status delta_make_file(struct file_maker *maker, const struct action *add,
                            struct logged_file *file, struct error *err)
{
    const struct log_request *request = maker->request;
    *file =
        (struct logged_file){.row_count = written_integer(
                                 members_find(maker->scratch, add->statistics, "numRecords"), -1),
                             .detail = add};
    if (!add->is_resolved)
        TRY(delta_resolve(maker->scratch, request->path, add->path, &(const char *){NULL}, err));
    TRY(storage_refer(request->roots, add->path, add->bytes, add->modified_ms, maker->arena,
                      &file->stat, err));
    return describe_file(maker, add, file, err) ? error_in_file(&file->stat, NULL, err) : STATUS_OK;
}
