/* engine/source/parquet/chunk.c: chooses a chunk's encoding and codec, cuts it into version 1 data
 * pages, and writes its column index. */
#include "engine/source/parquet/chunk.h"

#include <isa-l/crc.h>

#include "base/current_work.h"
#include "engine/source/parquet/delta.h"
#include "engine/source/parquet/hybrid.h"

/* A page of strings is cut short of its rows to stay near this size. */
#define PAGE_GOAL_BYTES MIB
#define PAGE_MAX_BYTES (GIB + GIB / 2)
/* Compression and deltas slow reading, so each must leave at most this share of the bytes. A
 * file that favors speed asks more of compression, and most for packed bits, whose short matches
 * are slow to find and to copy. */
#define WORTHWHILE_SHARE 0.75
#define SPEEDY_PLAIN_SHARE (1 / 3.0)
#define SPEEDY_PACKED_SHARE (1 / 6.0)
#define TRIED_DICTIONARY_ENTRIES 256
#define COMPRESSIBLE_MIN_BYTES 256
/* A dictionary this small is used without weighing the other encodings. */
#define SMALL_DICTIONARY_ENTRIES 256

/* A count of each, or where each starts. */
struct page_range {
    size_t rows, entries, values;
};

struct page_statistics {
    struct bounds bounds;
    struct stored_bounds stored;
    size_t null_count;
};

struct chunk_job {
    struct chunk_encoder *encoder;
    const struct collector *collector;
    struct parquet_group *group;
    struct chunk_summary summary;
    int code_width;
    struct page_statistics_list LIST_OF(struct page_statistics) pages;
};

static enum status choose_encoding(struct collector *collector, enum page_encoding *encoding,
                                   struct error *err)
{
    const struct plain_list *dictionary = &collector->dictionary, *values = &collector->values;
    size_t count = collector->value_count;
    bool is_integer = plain_list_has_integers(values);
    bool has_dictionary = collector->is_coded && count && dictionary->count * 2 <= count;
    *encoding = ENCODING_RLE_DICTIONARY;
    if (has_dictionary && (!is_integer || dictionary->count <= SMALL_DICTIONARY_ENTRIES))
        return STATUS_OK;
    if (collector->is_coded)
        TRY(collector_decode(collector, err));
    *encoding = ENCODING_PLAIN;
    if (!is_integer || count == 0)
        return STATUS_OK;
    double delta_bits = delta_estimate_bits(values->bytes.data, count, values->width);
    double dictionary_bits =
        bit_width(dictionary->count) + 8.0 * (double)dictionary->bytes.length / (double)count;
    if (has_dictionary && dictionary_bits * WORTHWHILE_SHARE <= delta_bits)
        *encoding = ENCODING_RLE_DICTIONARY;
    else if (delta_bits <= WORTHWHILE_SHARE * 8.0 * (double)values->width)
        *encoding = ENCODING_DELTA;
    return STATUS_OK;
}

static struct page_range measure_rows(const struct collector *collector, struct page_range start,
                                      size_t rows)
{
    struct page_range size = {rows, rows, rows};
    if (collector->max_repetition) {
        const uint8_t *levels = (const uint8_t *)collector->repetitions.data + start.entries;
        int64_t rows_left = (int64_t)rows;
        size.values = size.entries =
            levels_in_rows(levels, collector->entry_count - start.entries, &rows_left);
    }
    if (collector->definitions.length)
        size.values = levels_count((const uint8_t *)collector->definitions.data + start.entries,
                                   size.entries, collector->max_definition);
    return size;
}

static struct page_range measure_page(const struct chunk_job *job, struct page_range start)
{
    const struct plain_list *values = &job->collector->values;
    size_t rows = MIN(job->encoder->page_rows, (size_t)job->group->row_count - start.rows);
    for (;; rows /= 2) {
        struct page_range size = measure_rows(job->collector, start, rows);
        size_t bytes = job->summary.encoding != ENCODING_PLAIN
                           ? size.values
                           : plain_list_offset(values, start.values + size.values) -
                                 plain_list_offset(values, start.values);
        if (bytes <= PAGE_GOAL_BYTES || rows == 1)
            return size;
    }
}

/* Appends  | length, 4 bytes | runs |.  With no levels given, all are the greatest. */
static void append_levels(struct buffer *page, const struct buffer *levels, size_t first,
                          size_t count, uint8_t greatest)
{
    size_t start = page->length;
    buffer_append(page, &(uint32_t){0}, sizeof(uint32_t));
    const uint8_t *bytes = levels->length ? (const uint8_t *)levels->data + first : NULL;
    if (!bytes || levels_count(bytes, count, greatest) == count)
        hybrid_append_run(page, greatest, count, bit_width(greatest));
    else
        hybrid_append_bytes(page, bytes, count, bit_width(greatest));
    uint32_t length = (uint32_t)(page->length - start - sizeof length);
    if (!page->failed)
        memcpy(page->data + start, &length, sizeof length);
}

static void append_plain(struct buffer *page, const struct plain_list *list, size_t first,
                         size_t count)
{
    size_t offset = plain_list_offset(list, first);
    size_t bytes = plain_list_offset(list, first + count) - offset;
    char *room = buffer_reserve(page, bytes);
    if (!room || count == 0)
        return;
    const char *data = list->bytes.data + offset;
    if (list->physical == PHYSICAL_BOOLEAN) {
        bytes = DIVIDE_UP(count, 8);
        bits_pack_bytes((const uint8_t *)data, count, (uint8_t *)room);
    } else if (list->physical == PHYSICAL_FIXED) {
        for (size_t i = 0; i < count; i++)
            store_big_endian(((const int128_t *)data)[i], room + i * sizeof(int128_t));
    } else {
        memcpy(room, data, bytes);
    }
    page->length += bytes;
}

static void build_data_page(const struct chunk_job *job, struct page_range start,
                            struct page_range size)
{
    const struct collector *collector = job->collector;
    const struct plain_list *values = &collector->values;
    struct buffer *page = &job->encoder->page;
    page->length = 0;
    if (collector->max_repetition)
        append_levels(page, &collector->repetitions, start.entries, size.entries,
                      collector->max_repetition);
    append_levels(page, &collector->definitions, start.entries, size.entries,
                  collector->max_definition);
    if (job->summary.encoding == ENCODING_RLE_DICTIONARY) {
        buffer_append_char(page, (char)job->code_width);
        hybrid_append(page, (const uint32_t *)collector->codes.data + start.values, size.values,
                      job->code_width);
    } else if (job->summary.encoding == ENCODING_DELTA) {
        delta_append(page, values->bytes.data + start.values * values->width, size.values,
                     values->width);
    } else {
        append_plain(page, values, start.values, size.values);
    }
}

static enum status compress_page(struct chunk_encoder *encoder, enum codec codec, struct error *err)
{
    TRY(work_check_current(err));
    TRY(buffer_status(&encoder->page, err));
    if (encoder->page.length > PAGE_MAX_BYTES)
        return error_set(err, STATUS_LIMIT_EXCEEDED, NULL,
                         "a value of %zu bytes is too large for Parquet", encoder->page.length);
    encoder->compressed.length = 0;
    if (codec == CODEC_NONE)
        return STATUS_OK;
    return codec_compress(&encoder->codecs, codec, encoder->page.data, encoder->page.length,
                          &encoder->compressed, err);
}

struct codec_trial {
    double worthwhile_bytes, compressed_bytes;
};

/* Counts the encoder's page as a sample of something `scale` times as large. */
static enum status try_codec(struct chunk_encoder *encoder, double scale, bool is_packed,
                             struct codec_trial *trial, struct error *err)
{
    bool is_tried = encoder->page.length >= COMPRESSIBLE_MIN_BYTES;
    if (is_tried)
        TRY(compress_page(encoder, encoder->codec, err));
    double share = !encoder->favors_speed ? WORTHWHILE_SHARE
                   : is_packed            ? SPEEDY_PACKED_SHARE
                                          : SPEEDY_PLAIN_SHARE;
    trial->worthwhile_bytes += scale * share * (double)encoder->page.length;
    trial->compressed_bytes +=
        scale * (double)(is_tried ? encoder->compressed : encoder->page).length;
    return STATUS_OK;
}

/* Tries the codec on the start of the dictionary, and on some rows from the middle, since sorted
 * ones begin with their NULLs. */
static enum status choose_codec(struct chunk_job *job, struct error *err)
{
    struct chunk_encoder *encoder = job->encoder;
    job->summary.codec = encoder->codec;
    if (!encoder->codec_is_optional)
        return STATUS_OK;
    struct codec_trial trial = {0};
    size_t row_count = (size_t)job->group->row_count;
    size_t skipped = (row_count - MIN(row_count, BATCH_ROWS)) / 2;
    struct page_range start = {0};
    if (skipped)
        start = measure_rows(job->collector, start, skipped);
    size_t rows = MIN(measure_page(job, start).rows, BATCH_ROWS);
    build_data_page(job, start, measure_rows(job->collector, start, rows));
    TRY(try_codec(encoder, (double)row_count / (double)rows,
                  job->summary.encoding != ENCODING_PLAIN, &trial, err));
    if (job->summary.encoding == ENCODING_RLE_DICTIONARY) {
        const struct plain_list *dictionary = &job->collector->dictionary;
        size_t entries = MIN(dictionary->count, TRIED_DICTIONARY_ENTRIES);
        encoder->page.length = 0;
        append_plain(&encoder->page, dictionary, 0, entries);
        TRY(try_codec(encoder, (double)dictionary->count / (double)entries, false, &trial, err));
    }
    if (trial.compressed_bytes > trial.worthwhile_bytes)
        job->summary.codec = CODEC_NONE;
    return STATUS_OK;
}

/* Appends the encoder's page to the group, behind its header. */
static enum status emit_page(struct chunk_job *job, enum page_kind kind, size_t count,
                             struct error *err)
{
    struct chunk_encoder *encoder = job->encoder;
    struct buffer *data = &job->group->data;
    TRY(compress_page(encoder, job->summary.codec, err));
    const struct buffer *body =
        job->summary.codec == CODEC_NONE ? &encoder->page : &encoder->compressed;
    size_t start = data->length;
    struct thrift_writer header = {data};
    thrift_begin_struct(&header, 0);
    thrift_put_i32(&header, 1, kind);
    thrift_put_i32(&header, 2, (int32_t)encoder->page.length);
    thrift_put_i32(&header, 3, (int32_t)body->length);
    if (encoder->has_checksums)
        thrift_put_i32(&header, 4,
                       (int32_t)crc32_gzip_refl(0, (const uint8_t *)body->data, body->length));
    thrift_begin_struct(&header, kind == PAGE_DATA ? 5 : 7);
    thrift_put_i32(&header, 1, (int32_t)count);
    thrift_put_i32(&header, 2, kind == PAGE_DATA ? job->summary.encoding : ENCODING_PLAIN);
    if (kind == PAGE_DATA) {
        thrift_put_i32(&header, 3, ENCODING_RLE);
        thrift_put_i32(&header, 4, ENCODING_RLE);
    }
    thrift_end_struct(&header);
    thrift_end_struct(&header);
    job->summary.expanded_bytes += (int64_t)(data->length - start + encoder->page.length);
    buffer_append(data, body->data, body->length);
    return buffer_status(data, err);
}

static struct bounds bounds_of_codes(const struct chunk_job *job, size_t first, size_t count)
{
    const struct plain_list *dictionary = &job->collector->dictionary;
    const uint32_t *codes = (const uint32_t *)job->collector->codes.data + first;
    if (count && memcmp(codes, codes + 1, (count - 1) * sizeof *codes) == 0)
        count = 1;
    if (count <= dictionary->count)
        return bounds_of(dictionary, 0, codes, count);
    /* Each entry that is used is compared once. */
    struct arena *scratch = job->encoder->scratch;
    struct arena_mark mark = arena_mark(scratch);
    uint32_t *used = RAW_ARRAY(scratch, uint32_t, dictionary->count + 16);
    count = rows_from_codes(scratch, codes, count, dictionary->count, used);
    struct bounds bounds = bounds_of(dictionary, 0, used, count);
    arena_rewind(scratch, mark);
    return bounds;
}

static enum status write_data_pages(struct chunk_job *job, struct error *err)
{
    const struct collector *collector = job->collector;
    struct parquet_group *group = job->group;
    struct bounds all = {0};
    for (struct page_range at = {0}; at.rows < (size_t)group->row_count;) {
        struct page_range size = measure_page(job, at);
        struct page_summary page = {(int64_t)group->data.length, (int64_t)at.rows};
        build_data_page(job, at, size);
        TRY(emit_page(job, PAGE_DATA, size.entries, err));
        page.bytes = (int32_t)((int64_t)group->data.length - page.offset);
        buffer_append(&group->pages, &page, sizeof page);

        struct page_statistics statistics = {.null_count = size.entries - size.values};
        if (size.values)
            statistics.bounds = job->summary.encoding == ENCODING_RLE_DICTIONARY
                                    ? bounds_of_codes(job, at.values, size.values)
                                    : bounds_of(&collector->values, at.values, NULL, size.values);
        bounds_store(&statistics.bounds, collector, &statistics.stored);
        bounds_merge(&all, &statistics.bounds, collector->values.physical);
        LIST_PUSH(job->encoder->scratch, &job->pages, statistics);
        at = (struct page_range){at.rows + size.rows, at.entries + size.entries,
                                 at.values + size.values};
    }
    bounds_store(&all, collector, &job->summary.bounds);
    job->summary.no_nans = collector->type->layout == LAYOUT_F64 && !all.has_nans;
    job->summary.page_count = (size_t)job->pages.count;
    return buffer_status(&group->pages, err);
}

static bool pages_ascend(const struct chunk_job *job)
{
    enum physical physical = job->collector->values.physical;
    const struct bounds *last = NULL;
    for (int i = 0; i < job->pages.count; i++) {
        const struct bounds *next = &job->pages.items[i].bounds;
        if (!next->has_values)
            continue;
        if (job->pages.items[i].stored.is_cut ||
            (last && (bound_compare(&last->min, &next->min, physical) > 0 ||
                      bound_compare(&last->max, &next->max, physical) > 0)))
            return false;
        last = next;
    }
    return true;
}

/* Writes nothing if a page that has values lacks bounds. */
static void write_column_index(const struct chunk_job *job, struct buffer *out)
{
    const struct page_statistics *pages = job->pages.items;
    size_t count = (size_t)job->pages.count;
    for (size_t i = 0; i < count; i++)
        if (pages[i].bounds.has_values && !pages[i].stored.present)
            return;
    struct thrift_writer index = {out};
    thrift_begin_struct(&index, 0);
    thrift_put_list(&index, 1, THRIFT_TRUE, count);
    for (size_t i = 0; i < count; i++)
        thrift_put_boolean(&index, 0, !pages[i].bounds.has_values);
    thrift_put_list(&index, 2, THRIFT_BINARY, count);
    for (size_t i = 0; i < count; i++)
        thrift_put_binary(&index, 0, pages[i].stored.min, pages[i].stored.min_bytes);
    thrift_put_list(&index, 3, THRIFT_BINARY, count);
    for (size_t i = 0; i < count; i++)
        thrift_put_binary(&index, 0, pages[i].stored.max, pages[i].stored.max_bytes);
    thrift_put_i32(&index, 4, pages_ascend(job));
    thrift_put_list(&index, 5, THRIFT_I64, count);
    for (size_t i = 0; i < count; i++)
        thrift_put_i64(&index, 0, (int64_t)pages[i].null_count);
    if (job->summary.no_nans) {
        thrift_put_list(&index, 8, THRIFT_I64, count);
        for (size_t i = 0; i < count; i++)
            thrift_put_i64(&index, 0, 0);
    }
    thrift_end_struct(&index);
}

enum status chunk_encode(struct chunk_encoder *encoder, struct collector *collector,
                         struct parquet_group *group, struct error *err)
{
    const struct plain_list *dictionary = &collector->dictionary;
    struct chunk_job job = {encoder, collector, group};
    struct chunk_summary *summary = &job.summary;
    if (collector->entry_count > INT32_MAX)
        return error_set(err, STATUS_LIMIT_EXCEEDED, NULL,
                         "a row group holds over %d list elements", INT32_MAX);
    arena_reset(encoder->scratch);
    summary->offset = (int64_t)group->data.length;
    summary->entry_count = (int64_t)collector->entry_count;
    summary->null_count = (int64_t)(collector->entry_count - collector->value_count);
    job.code_width = bit_width(MAX(dictionary->count, 2) - 1);
    TRY(choose_encoding(collector, &summary->encoding, err));
    TRY(choose_codec(&job, err));
    if (summary->encoding == ENCODING_RLE_DICTIONARY) {
        encoder->page.length = 0;
        append_plain(&encoder->page, dictionary, 0, dictionary->count);
        TRY(emit_page(&job, PAGE_DICTIONARY, dictionary->count, err));
    }
    summary->data_offset = (int64_t)group->data.length;
    TRY(write_data_pages(&job, err));
    summary->bytes = (int64_t)group->data.length - summary->offset;

    size_t index_start = group->column_indexes.length;
    write_column_index(&job, &group->column_indexes);
    summary->column_index_bytes = group->column_indexes.length - index_start;
    buffer_append(&group->chunks, summary, sizeof *summary);
    TRY(buffer_status(&group->column_indexes, err));
    return buffer_status(&group->chunks, err);
}
