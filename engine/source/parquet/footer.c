/* engine/source/parquet/footer.c: parses FileMetaData. Field numbers are parquet.thrift's. */
#include "engine/source/parquet/footer.h"

#include <stdlib.h>
#include <xxhash.h>

#include "engine/source/parquet/calendar.h"
#include "engine/vector/vector.h"

#define TRAILER_BYTES 8
/* Enough for most footers to take one read. */
#define TAIL_GUESS_BYTES (16 * KIB)
/* Longer bounds aren't worth their memory. */
#define BOUND_MAX_BYTES 512
#define SMALL_PAGE_BYTES (4 * (int64_t)MIB)

struct footer_parser {
    struct thrift in;
    struct arena *arena, *scratch;
    struct footer *footer;
    struct error *err;
};

/* What a chunk's metadata says that is only needed to check it. */
struct chunk_claims {
    int64_t physical, codec, value_count, data_offset, dictionary_offset, page_count;
};

static enum status refuse_encrypted(struct error *err)
{
    return error_set(err, STATUS_BAD_FILE, "Write a decrypted copy, and register that.",
                     "the file is encrypted, and encrypted Parquet cannot be read");
}

static void parse_statistics(struct footer_parser *parser, enum thrift_type type,
                             struct parquet_chunk *chunk)
{
    struct thrift *in = &parser->in;
    struct thrift_bytes texts[7] = {0};
    THRIFT_FIELDS(in, type, field)
    {
        if (field.id == 3)
            chunk->null_count = thrift_integer(in, field.type);
        else if (field.id == 9)
            chunk->no_nans = thrift_integer(in, field.type) == 0;
        else if (field.id >= 1 && field.id <= 6)
            texts[field.id] = thrift_binary(in, field.type);
        else
            thrift_skip(in, field.type);
    }
    chunk->old_bounds = !texts[5].data || !texts[6].data;
    struct thrift_bytes max = texts[chunk->old_bounds ? 1 : 5],
                        min = texts[chunk->old_bounds ? 2 : 6];
    if (!min.data || !max.data || min.length > BOUND_MAX_BYTES || max.length > BOUND_MAX_BYTES)
        return;
    char *bounds = arena_alloc(parser->arena, min.length + max.length + 1);
    memcpy(bounds, min.data, min.length);
    memcpy(bounds + min.length, max.data, max.length);
    chunk->bounds = bounds;
    chunk->min_bytes = (uint16_t)min.length;
    chunk->max_bytes = (uint16_t)max.length;
}

static void parse_page_counts(struct thrift *in, enum thrift_type type, struct parquet_chunk *chunk,
                              struct chunk_claims *claims)
{
    for (size_t left = thrift_list(in, type, &type); left; left--) {
        int32_t kind = -1, encoding = -1;
        THRIFT_FIELDS(in, type, field)
        {
            int32_t number = thrift_size(in, field.type);
            kind = field.id == 1 ? number : kind;
            encoding = field.id == 2 ? number : encoding;
            claims->page_count += field.id == 3 && number > 0 ? number : 0;
        }
        if (kind != PAGE_DICTIONARY && encoding >= 0 && encoding < 16)
            chunk->data_encodings |= 1U << encoding;
    }
}

static void parse_chunk_metadata(struct footer_parser *parser, enum thrift_type type,
                                 struct parquet_chunk *chunk, struct chunk_claims *claims)
{
    struct thrift *in = &parser->in;
    int64_t *numbers[] = {
        [1] = &claims->physical,           [4] = &claims->codec,       [5] = &claims->value_count,
        [6] = &chunk->expanded_bytes,      [7] = &chunk->bytes,        [9] = &claims->data_offset,
        [11] = &claims->dictionary_offset, [14] = &chunk->bloom_offset};
    THRIFT_FIELDS(in, type, field)
    {
        if (field.id == 12)
            parse_statistics(parser, field.type, chunk);
        else if (field.id == 13)
            parse_page_counts(in, field.type, chunk, claims);
        else if ((size_t)field.id < COUNT_OF(numbers) && numbers[field.id])
            *numbers[field.id] = thrift_integer(in, field.type);
        else
            thrift_skip(in, field.type);
    }
}

static bool lies_in_data(const struct footer *footer, int64_t offset, int64_t bytes)
{
    return offset >= PARQUET_MAGIC_BYTES && bytes > 0 && bytes <= footer->data_end - offset;
}

static enum status check_chunk(struct footer_parser *parser, struct parquet_node *leaf,
                               const struct chunk_claims *claims, struct parquet_chunk *chunk)
{
    const struct footer *footer = parser->footer;
    if (parser->in.failed || claims->physical != leaf->stored.physical)
        return DAMAGED(parser->err, "the metadata of column \"%s\" is malformed", leaf->name);
    enum codec codec;
    if (!codec_from_number(claims->codec, &codec))
        return error_set(parser->err, STATUS_BAD_FILE, "Write the file again with snappy or zstd.",
                         "column \"%s\" is compressed with %s, which cannot be read", leaf->name,
                         claims->codec == 3 ? "LZO" : "an unknown codec");
    chunk->codec = (uint8_t)codec;
    bool starts_with_dictionary =
        claims->dictionary_offset > 0 && claims->dictionary_offset < claims->data_offset;
    chunk->offset = starts_with_dictionary ? claims->dictionary_offset : claims->data_offset;
    if (claims->value_count != 0 && !lies_in_data(footer, chunk->offset, chunk->bytes))
        return DAMAGED(parser->err, "column \"%s\" lies outside the file", leaf->name);
    if (!lies_in_data(footer, chunk->offset_index.offset, chunk->offset_index.bytes))
        chunk->offset_index.bytes = 0;
    if (!lies_in_data(footer, chunk->column_index.offset, chunk->column_index.bytes))
        chunk->column_index.bytes = 0;
    if (!lies_in_data(footer, chunk->bloom_offset, 1))
        chunk->bloom_offset = 0;
    /* Only values have bounds. */
    leaf->overcounts_nulls |= chunk->bounds && chunk->null_count >= MAX(claims->value_count, 1);
    int64_t page_count = leaf->slot_repetition ? 1 : MAX(claims->page_count, 1);
    chunk->small_pages =
        chunk->offset_index.bytes || chunk->expanded_bytes / page_count <= SMALL_PAGE_BYTES;
    return STATUS_OK;
}

static enum status parse_chunk(struct footer_parser *parser, enum thrift_type type,
                               struct parquet_node *leaf, struct parquet_chunk *chunk,
                               int64_t *value_count)
{
    struct thrift *in = &parser->in;
    struct chunk_claims claims = {.physical = -1};
    *chunk = (struct parquet_chunk){.null_count = -1};
    THRIFT_FIELDS(in, type, field)
    {
        struct extent *index = field.id <= 5 ? &chunk->offset_index : &chunk->column_index;
        if (field.id == 1) {
            if (thrift_binary(in, field.type).length)
                return error_set(parser->err, STATUS_BAD_FILE,
                                 "Register the data files themselves.",
                                 "the file only summarizes columns that other files hold");
        } else if (field.id == 3) {
            parse_chunk_metadata(parser, field.type, chunk, &claims);
        } else if (field.id == 4 || field.id == 6) {
            index->offset = thrift_integer(in, field.type);
        } else if (field.id == 5 || field.id == 7) {
            int32_t bytes = thrift_size(in, field.type);
            index->bytes = (uint32_t)MAX(bytes, 0);
        } else if (field.id == 8 && field.type == THRIFT_STRUCT) {
            return refuse_encrypted(parser->err);
        } else {
            thrift_skip(in, field.type);
        }
    }
    *value_count = claims.value_count;
    return check_chunk(parser, leaf, &claims, chunk);
}

/* Sets *fewest and *most to the row counts that the chunks' value counts allow. */
static enum status parse_chunks(struct footer_parser *parser, enum thrift_type type,
                                struct row_group *group, int64_t *fewest, int64_t *most)
{
    const struct parquet_schema *schema = &parser->footer->schema;
    size_t count = thrift_list(&parser->in, type, &type);
    if (count != (size_t)schema->root.leaf_count)
        return DAMAGED(parser->err, "a row group's columns don't match the schema");
    struct parquet_chunk *chunks =
        arena_try_alloc(parser->arena, count, sizeof *chunks, parser->err);
    if (!chunks)
        return STATUS_OUT_OF_MEMORY;
    group->chunks = chunks;
    for (size_t i = 0; i < count; i++) {
        int64_t value_count = 0;
        TRY(parse_chunk(parser, type, schema->leaves[i], &chunks[i], &value_count));
        *most = MIN(*most, value_count);
        if (!schema->leaves[i]->slot_repetition)
            *fewest = MAX(*fewest, value_count);
        if (value_count == 0)
            continue;
        group->offset = group->end ? MIN(group->offset, chunks[i].offset) : chunks[i].offset;
        group->end = MAX(group->end, chunks[i].offset + chunks[i].bytes);
    }
    return STATUS_OK;
}

static enum status parse_groups(struct footer_parser *parser, enum thrift_type type)
{
    struct thrift *in = &parser->in;
    struct footer *footer = parser->footer;
    size_t count = thrift_list(in, type, &type);
    footer->group_count = 0;
    footer->groups = arena_try_alloc(parser->arena, count, sizeof *footer->groups, parser->err);
    if (!footer->groups)
        return STATUS_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++) {
        struct row_group group = {.row_count = -1};
        int64_t fewest = 0, most = INT64_MAX;
        THRIFT_FIELDS(in, type, field)
        {
            if (field.id == 1)
                TRY(parse_chunks(parser, field.type, &group, &fewest, &most));
            else if (field.id == 3)
                group.row_count = thrift_integer(in, field.type);
            else
                thrift_skip(in, field.type);
        }
        if (!group.chunks || group.row_count < fewest || group.row_count > most)
            return DAMAGED(parser->err, "row group %zu and its columns disagree on its row count",
                           i);
        if (group.row_count > 0)
            footer->groups[footer->group_count++] = group;
    }
    return STATUS_OK;
}

static void parse_properties(struct thrift *in, enum thrift_type type, struct writer_marks *marks)
{
    for (size_t left = thrift_list(in, type, &type); left; left--) {
        struct thrift_bytes key = {0}, value = {0};
        THRIFT_FIELDS(in, type, field)
        {
            *(field.id == 1 ? &key : &value) = thrift_binary(in, field.type);
        }
        writer_marks_add(marks, key, value);
    }
}

static void parse_orders(struct footer_parser *parser, enum thrift_type type)
{
    const struct parquet_schema *schema = &parser->footer->schema;
    size_t count = thrift_list(&parser->in, type, &type);
    for (size_t i = 0; i < count; i++) {
        int order = thrift_choice(&parser->in, type);
        bool is_known = order == ORDER_OF_TYPE || order == ORDER_IEEE_754;
        if (count == (size_t)schema->root.leaf_count)
            schema->leaves[i]->order = is_known ? BOUNDS_OF_TYPE : BOUNDS_UNUSABLE;
    }
}

static enum status parse_footer(struct footer_parser *parser)
{
    struct thrift *in = &parser->in;
    struct footer *footer = parser->footer;
    struct writer_marks marks = {0};
    THRIFT_FIELDS(in, THRIFT_STRUCT, field)
    {
        if (field.id == 2 && !footer->schema.leaves)
            TRY(parquet_schema_parse(in, field.type, parser->arena, parser->scratch,
                                     &footer->schema, parser->err));
        else if (field.id == 4 && field.type == THRIFT_LIST && footer->schema.leaves)
            TRY(parse_groups(parser, field.type));
        else if (field.id == 5)
            parse_properties(in, field.type, &marks);
        else if (field.id == 6)
            marks.created_by = thrift_binary(in, field.type);
        else if (field.id == 7)
            parse_orders(parser, field.type);
        else if (field.id == 8 && field.type == THRIFT_STRUCT)
            return refuse_encrypted(parser->err);
        else
            thrift_skip(in, field.type);
    }
    if (in->failed || !footer->groups)
        return DAMAGED(parser->err, "the footer is malformed");
    struct thrift_bytes types = marks.spark_schema;
    if (types.data && memmem(types.data, types.length, "\"interval ", 10))
        footer->spark_schema = arena_strndup(parser->arena, types.data, types.length);
    writer_marks_distrust(&marks, parser->scratch, footer);
    calendar_assign(&marks, &footer->schema);
    return STATUS_OK;
}

static enum status read_tail(struct file *file, size_t bytes, struct arena *scratch,
                             const uint8_t **end, struct error *err)
{
    uint8_t *tail = arena_try_alloc(scratch, bytes, 1, err);
    if (!tail)
        return STATUS_OUT_OF_MEMORY;
    *end = tail + bytes;
    return file_read(file, file_stat_of(file)->bytes - (int64_t)bytes, bytes, tail, err);
}

static enum status read_unchecked(struct file *file, struct arena *arena, struct arena *scratch,
                                  struct footer *footer, struct error *err)
{
    size_t file_bytes = (size_t)file_stat_of(file)->bytes;
    if (file_bytes < PARQUET_MAGIC_BYTES + TRAILER_BYTES)
        return DAMAGED(err, "%zu bytes are too few for a Parquet file", file_bytes);
    size_t tail_bytes = MIN(file_bytes, TAIL_GUESS_BYTES);
    const uint8_t *end;
    TRY(read_tail(file, tail_bytes, scratch, &end, err));
    if (memcmp(end - PARQUET_MAGIC_BYTES, "PARE", PARQUET_MAGIC_BYTES) == 0)
        return refuse_encrypted(err);
    if (memcmp(end - PARQUET_MAGIC_BYTES, PARQUET_MAGIC, PARQUET_MAGIC_BYTES) != 0)
        return error_set(err, STATUS_BAD_FILE,
                         "If it is still being written, wait for that to end. If it has another "
                         "format, name that in \"format\".",
                         "the file is truncated or is not Parquet: it doesn't end with PAR1");
    size_t bytes = (size_t)load_u32(end - TRAILER_BYTES) + TRAILER_BYTES;
    if (bytes > file_bytes - PARQUET_MAGIC_BYTES)
        return DAMAGED(err, "the footer is larger than the file");
    if (bytes > tail_bytes)
        TRY(read_tail(file, bytes, scratch, &end, err));

    *footer = (struct footer){.id = dictionary_new_id(), .data_end = (int64_t)(file_bytes - bytes)};
    struct footer_parser parser = {{end - bytes, end - TRAILER_BYTES}, arena, scratch, footer, err};
    return parse_footer(&parser);
}

static enum status keep_tail(struct file *file, struct arena *arena, struct footer *footer,
                             uint64_t *checksum, struct error *err)
{
    for (size_t i = 0; i < footer->group_count; i++)
        footer->tail_offset = MAX(footer->tail_offset, footer->groups[i].end);
    size_t bytes = (size_t)(file_stat_of(file)->bytes - footer->tail_offset);
    const uint8_t *end;
    TRY(read_tail(file, bytes, arena, &end, err));
    footer->tail = end - bytes;
    *checksum = MAX(XXH3_64bits(footer->tail, bytes), 1);
    return STATUS_OK;
}

enum status parquet_footer_read(struct file *file, struct arena *arena, struct arena *scratch,
                                struct footer *footer, struct error *err)
{
    uint64_t expected = file_stat_of(file)->tail_checksum, found = 0;
    TRY(read_unchecked(file, arena, scratch, footer, err));
    if (expected)
        TRY(keep_tail(file, arena, footer, &found, err));
    return found == expected
               ? STATUS_OK
               : DAMAGED(err, "the footer or the page index doesn't match its checksum");
}

enum status parquet_tail_checksum(const struct file_stat *stat, struct memory *account,
                                  uint64_t *checksum, struct error *err)
{
    struct file *file = NULL;
    TRY(file_open(stat, &file, err));
    struct arena *arena = arena_create(account), *scratch = arena_create(account);
    struct footer footer = {0};
    enum status status = read_unchecked(file, arena, scratch, &footer, err);
    if (status == STATUS_OK)
        status = keep_tail(file, arena, &footer, checksum, err);
    arena_destroy(scratch);
    arena_destroy(arena);
    file_close(file);
    return status;
}
