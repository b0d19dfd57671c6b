/* engine/source/parquet/pages.c: reads little more of the file than the pages that are asked for,
 * but in growing steps while they follow one another. */
#include "engine/source/parquet/pages.h"

#include <isa-l/crc.h>

#define FIRST_READ_AHEAD_BYTES (2 * KIB)
#define MOST_READ_AHEAD_BYTES (128 * KIB)
/* Allows for the levels that come before a page's values, and for values of uneven lengths. */
#define FRONT_MARGIN_BYTES (48 * KIB)
#define HEADER_GUESS_BYTES 64
/* Old writers put whole values in a header's statistics. */
#define HEADER_MAX_BYTES (64 * MIB)
/* A larger page must also fit the size that the footer gives for its chunk. */
#define ORDINARY_PAGE_BYTES (16 * (int64_t)MIB)

enum status input_read(struct group_input *input, int64_t offset, size_t bytes, void *into,
                       struct error *err)
{
    input->counts->bytes += (int64_t)bytes;
    return file_read(input->file, offset, bytes, into, err);
}

enum status input_read_extent(struct group_input *input, struct extent extent, struct arena *arena,
                              struct thrift *out, struct error *err)
{
    const struct footer *footer = input->footer;
    if (footer->tail && extent.offset >= footer->tail_offset) {
        const uint8_t *kept = footer->tail + (extent.offset - footer->tail_offset);
        *out = (struct thrift){kept, kept + extent.bytes};
        return STATUS_OK;
    }
    uint8_t *data = arena_try_alloc(arena, extent.bytes, 1, err);
    if (!data)
        return STATUS_OUT_OF_MEMORY;
    *out = (struct thrift){data, data + extent.bytes};
    return input_read(input, extent.offset, extent.bytes, data, err);
}

/* How many bytes from offset on the window has. */
static size_t window_holds(const struct file_window *window, int64_t offset)
{
    int64_t end = window->offset + (int64_t)window->bytes;
    return offset >= window->offset && offset < end ? (size_t)(end - offset) : 0;
}

/* Makes *block hold that many bytes, starting with the `kept` ones at `from`, which lie in it. */
static enum status renew_block(struct page_stream *stream, uint8_t **block, size_t bytes,
                               const uint8_t *from, size_t kept, struct error *err)
{
    uint8_t *old = *block;
    if (stream->pinned || !old || memory_size(old) < bytes) {
        if (!buffer_reserve(&stream->retired, sizeof old))
            return buffer_status(&stream->retired, err);
        uint8_t *fresh = memory_alloc(&stream->input->work->memory, bytes + bytes / 16, err);
        if (!fresh)
            return STATUS_OUT_OF_MEMORY;
        *block = fresh;
    }
    if (kept)
        memmove(*block, from, kept);
    if (*block != old && stream->pinned)
        buffer_append(&stream->retired, &old, sizeof old);
    else if (*block != old)
        memory_free(old);
    return STATUS_OK;
}

static enum status refill_window(struct page_stream *stream, int64_t offset, size_t bytes,
                                 struct error *err)
{
    struct file_window *window = &stream->window;
    size_t kept = window_holds(window, offset);
    bool follows = kept || offset == window->offset + (int64_t)window->bytes;
    stream->read_ahead_bytes = !follows ? FIRST_READ_AHEAD_BYTES
                                        : MIN(2 * stream->read_ahead_bytes, MOST_READ_AHEAD_BYTES);
    /* After a large page, only the next header is worth having in advance. */
    size_t ahead =
        bytes > MOST_READ_AHEAD_BYTES ? FIRST_READ_AHEAD_BYTES : stream->read_ahead_bytes;
    int64_t rest = stream->chunk->offset + stream->chunk->bytes - offset;
    if (rest > (int64_t)bytes)
        bytes = MIN(bytes + ahead, (size_t)rest);
    const uint8_t *from = kept ? window->data + (offset - window->offset) : NULL;
    window->bytes = 0;
    TRY(renew_block(stream, &window->data, bytes, from, kept, err));
    TRY(input_read(stream->input, offset + (int64_t)kept, bytes - kept, window->data + kept, err));
    window->offset = offset;
    window->bytes = bytes;
    return STATUS_OK;
}

static enum status read_small_group(struct group_input *input, struct error *err)
{
    const struct row_group *group = input->group;
    size_t bytes = (size_t)(group->end - group->offset);
    if (input->whole.bytes || bytes > SMALL_GROUP_BYTES)
        return STATUS_OK;
    TRY(memory_grow(&input->work->memory, &input->whole.data, 0, bytes, err));
    TRY(input_read(input, group->offset, bytes, input->whole.data, err));
    input->whole.offset = group->offset;
    input->whole.bytes = bytes;
    return STATUS_OK;
}

/* Gives at least that many bytes of the file, from offset on. */
static enum status fetch(struct page_stream *stream, int64_t offset, size_t bytes,
                         struct thrift *out, struct error *err)
{
    static const uint8_t nothing[READ_SLACK_BYTES];
    struct group_input *input = stream->input;
    if ((int64_t)bytes > input->footer->data_end - offset)
        return DAMAGED(err, "a page reaches past the end of the data");
    *out = (struct thrift){nothing, nothing};
    if (bytes == 0)
        return STATUS_OK;
    TRY(read_small_group(input, err));
    const struct file_window *window = &input->whole;
    if (window_holds(window, offset) < bytes) {
        window = &stream->window;
        if (window_holds(window, offset) < bytes)
            TRY(refill_window(stream, offset, bytes, err));
    }
    *out = (struct thrift){window->data + (offset - window->offset), window->data + window->bytes};
    return STATUS_OK;
}

void pages_open(struct page_stream *stream, const struct parquet_chunk *chunk)
{
    pages_unpin(stream);
    stream->chunk = chunk;
    stream->next_offset = chunk->offset;
    stream->window.offset = 0;
    stream->window.bytes = 0;
    stream->place_count = 0;
    stream->places_loaded = stream->is_cut = false;
    stream->retired.account = &stream->input->work->memory;
}

void pages_unpin(struct page_stream *stream)
{
    void **blocks = (void **)stream->retired.data;
    for (size_t i = 0; i < stream->retired.length / sizeof *blocks; i++)
        memory_free(blocks[i]);
    stream->retired.length = 0;
    stream->pinned = false;
}

void pages_release(struct page_stream *stream)
{
    pages_unpin(stream);
    buffer_free(&stream->retired);
    memory_free(stream->window.data);
    memory_free(stream->expanded);
    memory_free(stream->places);
}

/* The header that belongs to the page's kind, which is field `id` of PageHeader. */
static void parse_kind_header(struct thrift *in, struct thrift_field outer,
                              struct page_header *header)
{
    int32_t *first_version[] = {NULL,
                                &header->value_count,
                                &header->encoding,
                                &header->definition_encoding,
                                &header->repetition_encoding,
                                NULL,
                                NULL};
    int32_t *second_version[] = {NULL,
                                 &header->value_count,
                                 NULL,
                                 NULL,
                                 &header->encoding,
                                 &header->definition_bytes,
                                 &header->repetition_bytes};
    int32_t **numbers = outer.id == 8 ? second_version : first_version;
    THRIFT_FIELDS(in, outer.type, field)
    {
        if (field.id == 7)
            header->is_compressed = thrift_boolean(in, field.type);
        else if (field.id > 0 && field.id < 7 && numbers[field.id])
            *numbers[field.id] = thrift_size(in, field.type);
        else
            thrift_skip(in, field.type);
    }
}

static void parse_header(struct thrift *in, struct page_header *header)
{
    *header = (struct page_header){-1, -1, -1, -1, -1, .is_compressed = true};
    int32_t *numbers[] = {NULL, &header->kind, &header->expanded_bytes, &header->stored_bytes};
    THRIFT_FIELDS(in, THRIFT_STRUCT, field)
    {
        if (field.id >= 1 && field.id <= 3) {
            *numbers[field.id] = thrift_size(in, field.type);
        } else if (field.id == 4) {
            header->has_checksum = true;
            header->checksum = (uint32_t)thrift_integer(in, field.type);
        } else if (field.id == 5 || field.id == 7 || field.id == 8) {
            parse_kind_header(in, field, header);
        } else {
            thrift_skip(in, field.type);
        }
    }
}

static bool header_is_sound(const struct page_header *header)
{
    int64_t level_bytes = (int64_t)header->definition_bytes + header->repetition_bytes;
    return header->kind >= 0 && header->kind <= PAGE_DATA_V2 && header->definition_bytes >= 0 &&
           header->repetition_bytes >= 0 && level_bytes <= header->stored_bytes &&
           level_bytes <= header->expanded_bytes &&
           (header->kind == PAGE_DATA_V2 || level_bytes == 0) &&
           (header->kind == PAGE_INDEX || (header->value_count >= 0 && header->encoding >= 0));
}

enum status pages_next(struct page_stream *stream, struct page_header *header, struct error *err)
{
    if (pages_ended(stream))
        return DAMAGED(err, "the pages hold fewer rows than the footer says");
    int64_t offset = stream->next_offset;
    size_t most =
        MIN((size_t)(stream->chunk->offset + stream->chunk->bytes - offset), HEADER_MAX_BYTES);
    for (size_t bytes = MIN(HEADER_GUESS_BYTES, most);;) {
        struct thrift in;
        TRY(fetch(stream, offset, bytes, &in, err));
        const uint8_t *start = in.at;
        parse_header(&in, header);
        if (!in.failed && header_is_sound(header)) {
            header->body_offset = offset + (in.at - start);
            stream->next_offset = header->body_offset + header->stored_bytes;
            return STATUS_OK;
        }
        size_t seen = (size_t)(in.end - start);
        if (!in.failed || seen >= most)
            return DAMAGED(err, "the page header at byte %lld is malformed", (long long)offset);
        bytes = MIN(4 * seen, most);
    }
}

/* Gives the body as it is stored, and its size when expanded or 0 if it needs no expanding. */
static enum status read_stored(struct page_stream *stream, const struct page_header *header,
                               struct page_body *body, size_t *expanded_bytes, struct error *err)
{
    const struct parquet_chunk *chunk = stream->chunk;
    size_t bytes = (size_t)header->stored_bytes;
    struct thrift in;
    TRY(work_check(stream->input->work, err));
    TRY(fetch(stream, header->body_offset, bytes, &in, err));
    if (header->has_checksum && crc32_gzip_refl(0, in.at, bytes) != header->checksum)
        return DAMAGED(err, "the page at byte %lld doesn't match its checksum",
                       (long long)header->body_offset);
    size_t level_bytes = (size_t)header->definition_bytes + (size_t)header->repetition_bytes;
    *body = (struct page_body){in.at, in.at + level_bytes, in.at + bytes};
    *expanded_bytes = 0;
    if (chunk->codec == CODEC_NONE || !header->is_compressed)
        return STATUS_OK;
    *expanded_bytes = (size_t)header->expanded_bytes - level_bytes;
    if (*expanded_bytes > codec_expansion_limit(chunk->codec, bytes - level_bytes) ||
        header->expanded_bytes > MAX(chunk->expanded_bytes, ORDINARY_PAGE_BYTES))
        return DAMAGED(err, "the page at byte %lld claims an impossible size",
                       (long long)header->body_offset);
    if (*expanded_bytes == 0)
        body->end = body->data;
    return STATUS_OK;
}

static enum status expand(struct page_stream *stream, enum codec codec, uint8_t *into, size_t bytes,
                          size_t front_bytes, struct page_body *body, struct error *err)
{
    TRY(codec_decompress_front(&stream->input->codecs, codec, body->data,
                               (size_t)(body->end - body->data), into, bytes, &front_bytes, err));
    stream->is_cut |= front_bytes < bytes;
    body->data = into;
    body->end = into + front_bytes;
    return STATUS_OK;
}

enum status pages_read_body(struct page_stream *stream, const struct page_header *header,
                            double share, struct page_body *body, struct error *err)
{
    size_t bytes;
    TRY(read_stored(stream, header, body, &bytes, err));
    if (bytes == 0)
        return STATUS_OK;
    TRY(renew_block(stream, &stream->expanded, bytes, NULL, 0, err));
    size_t front_bytes = (size_t)(share * (double)bytes) + FRONT_MARGIN_BYTES;
    return expand(stream, stream->chunk->codec, stream->expanded, bytes, front_bytes, body, err);
}

enum status pages_copy_body(struct page_stream *stream, const struct page_header *header,
                            struct arena *arena, struct page_body *body, struct error *err)
{
    size_t bytes;
    TRY(read_stored(stream, header, body, &bytes, err));
    enum codec codec = bytes ? stream->chunk->codec : CODEC_NONE;
    bytes = bytes ? bytes : (size_t)(body->end - body->data);
    uint8_t *copy = arena_try_alloc(arena, bytes, 1, err);
    return copy ? expand(stream, codec, copy, bytes, bytes, body, err) : STATUS_OUT_OF_MEMORY;
}

static bool parse_places(struct page_stream *stream, struct thrift *in, enum thrift_type type,
                         size_t count)
{
    const struct parquet_chunk *chunk = stream->chunk;
    struct page_place last = {chunk->offset - 1, -1};
    for (size_t i = 0; i < count; i++) {
        struct page_place place = {-1, -1};
        THRIFT_FIELDS(in, type, field)
        {
            int64_t number = thrift_integer(in, field.type);
            place.offset = field.id == 1 ? number : place.offset;
            place.first_row = field.id == 3 ? number : place.first_row;
        }
        if (place.offset <= last.offset || place.first_row <= last.first_row)
            return false;
        stream->places[i] = last = place;
    }
    return count && !in->failed && stream->places[0].first_row == 0 &&
           last.first_row < stream->input->group->row_count &&
           last.offset < chunk->offset + chunk->bytes;
}

enum status pages_load_places(struct page_stream *stream, struct arena *scratch, struct error *err)
{
    if (stream->places_loaded || !stream->chunk->offset_index.bytes)
        return STATUS_OK;
    stream->places_loaded = true;
    struct thrift in;
    struct thrift_field field = {0};
    TRY(input_read_extent(stream->input, stream->chunk->offset_index, scratch, &in, err));
    if (!thrift_next_field(&in, &field) || field.id != 1)
        return STATUS_OK;
    enum thrift_type type;
    size_t count = thrift_list(&in, field.type, &type);
    TRY(memory_grow(&stream->input->work->memory, &stream->places, 0,
                    count * sizeof *stream->places, err));
    stream->place_count = parse_places(stream, &in, type, count) ? count : 0;
    return STATUS_OK;
}

const struct page_place *pages_find_place(const struct page_stream *stream, int64_t row)
{
    size_t low = 0;
    for (size_t count = stream->place_count; count > 1; count -= count / 2)
        if (stream->places[low + count / 2].first_row <= row)
            low += count / 2;
    return &stream->places[low];
}
