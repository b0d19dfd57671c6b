/* engine/source/parquet/statistics.c: chunk statistics, the column index and bloom filters. */
#include "engine/source/parquet/statistics.h"

#include <xxhash.h>

#define BLOOM_BLOCK_BYTES 32
/* Holds the header, and the whole filter of a column with few values. */
#define BLOOM_FIRST_READ_BYTES 1024

struct stored_statistics {
    int64_t row_count, null_count; /* The latter is -1 if unknown. */
    bool no_nans, old_bounds;
    /* Writers also say this of pages whose statistics they didn't keep, so it is believed only if
     * null_count agrees. */
    bool is_null_page;
    struct thrift_bytes min, max;
};

/* Whether bounds follow the order of the values that they become. */
static bool bounds_are_ordered(const struct parquet_node *leaf, bool old_bounds)
{
    const struct stored_type *stored = &leaf->stored;
    if (stored->physical == PHYSICAL_INT96 || stored->logical == LOGICAL_INTERVAL ||
        stored->logical == LOGICAL_OTHER || leaf->order == BOUNDS_UNUSABLE)
        return false;
    /* For signed numbers, every order that writers have used is the same. */
    if (stored->physical < PHYSICAL_BYTES && !stored->is_unsigned)
        return true;
    bool reads_decimal_bytes =
        stored->logical == LOGICAL_DECIMAL && stored->scale > DECIMAL_MAX_PRECISION;
    return leaf->order == BOUNDS_OF_TYPE && !old_bounds && !reads_decimal_bytes;
}

static void make_zone(const struct parquet_node *leaf, const struct conversion *conversion,
                      const struct stored_statistics *stored, struct zone *zone)
{
    bool is_required = leaf->definition == 0;
    int64_t null_count = leaf->miscounts_nulls ? -1 : stored->null_count;
    zone->no_nulls = is_required || null_count == 0;
    zone->all_nulls = !is_required && !leaf->overcounts_nulls && null_count == stored->row_count;
    zone->no_nans = stored->no_nans || conversion->kind != CONVERT_FLOAT;
    zone->has_bounds = !zone->all_nulls && stored->min.data && stored->max.data &&
                       bounds_are_ordered(leaf, stored->old_bounds) &&
                       conversion_read_bound(conversion, stored->min, &zone->min) &&
                       conversion_read_bound(conversion, stored->max, &zone->max) &&
                       value_compare(&zone->min, &zone->max) <= 0;
    /* The maximum was rounded down. */
    if (zone->has_bounds && conversion->from_nanos)
        zone->max.i64++;
}

struct zone statistics_chunk_zone(const struct row_group *group, const struct parquet_node *node,
                                  const struct type *type)
{
    if (!node || (node->kind == NODE_LEAF && node->stored.logical == LOGICAL_NULL))
        return (struct zone){.all_nulls = true, .no_nans = true};
    struct zone zone = {0};
    struct conversion conversion;
    if (node->kind != NODE_LEAF || node->ambiguous ||
        !conversion_plan(&node->stored, type, &conversion))
        return zone;
    const struct parquet_chunk *chunk = &group->chunks[node->first_leaf];
    struct stored_statistics stored = {group->row_count, chunk->null_count, chunk->no_nans,
                                       chunk->old_bounds};
    if (chunk->bounds) {
        stored.min = (struct thrift_bytes){chunk->bounds, chunk->min_bytes};
        stored.max = (struct thrift_bytes){chunk->bounds + chunk->min_bytes, chunk->max_bytes};
    }
    make_zone(node, &conversion, &stored, &zone);
    return zone;
}

/* The fields of ColumnIndex, each a list with an element per page. */
enum { NULL_PAGES = 1, MIN_VALUES, MAX_VALUES, NULL_COUNTS = 5, NAN_COUNTS = 8 };

static void parse_page_field(struct thrift *in, int id, enum thrift_type type,
                             struct stored_statistics *page)
{
    if (id == NULL_PAGES) {
        page->is_null_page = thrift_byte(in) == THRIFT_TRUE;
    } else if (id == MIN_VALUES) {
        page->min = thrift_binary(in, type);
    } else if (id == MAX_VALUES) {
        page->max = thrift_binary(in, type);
    } else if (id == NULL_COUNTS) {
        page->null_count = thrift_integer(in, type);
    } else {
        page->no_nans = thrift_integer(in, type) == 0;
    }
}

static bool parse_column_index(struct thrift *in, struct stored_statistics *pages, size_t count)
{
    bool has_null_pages = false;
    THRIFT_FIELDS(in, THRIFT_STRUCT, field)
    {
        int id = field.id;
        if ((id < NULL_PAGES || id > MAX_VALUES) && id != NULL_COUNTS && id != NAN_COUNTS) {
            thrift_skip(in, field.type);
            continue;
        }
        enum thrift_type type;
        if (thrift_list(in, field.type, &type) != count)
            return false;
        for (size_t i = 0; i < count; i++)
            parse_page_field(in, id, type, &pages[i]);
        has_null_pages |= id == NULL_PAGES;
    }
    return has_null_pages && !in->failed;
}

enum status statistics_page_zones(struct leaf *leaf, int64_t first_row, uint32_t row_count,
                                  struct arena *arena, const struct page_zone **pages,
                                  size_t *page_count, struct error *err)
{
    struct page_stream *stream = &leaf->pages;
    *page_count = 0;
    if (!stream->chunk->column_index.bytes)
        return STATUS_OK;
    TRY(pages_load_places(stream, arena, err));
    size_t count = stream->place_count;
    if (count == 0)
        return STATUS_OK;
    const struct page_place *places = stream->places;
    size_t first = (size_t)(pages_find_place(stream, first_row) - places);
    size_t end = (size_t)(pages_find_place(stream, first_row + row_count - 1) - places) + 1;
    struct stored_statistics *stored = arena_try_alloc(arena, count, sizeof *stored, err);
    struct page_zone *zones = arena_try_alloc(arena, end - first, sizeof *zones, err);
    if (!stored || !zones)
        return STATUS_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++) {
        int64_t end_row = i + 1 < count ? places[i + 1].first_row : stream->input->group->row_count;
        stored[i] = (struct stored_statistics){end_row - places[i].first_row, -1};
    }
    struct thrift in;
    TRY(input_read_extent(stream->input, stream->chunk->column_index, arena, &in, err));
    if (!parse_column_index(&in, stored, count))
        return STATUS_OK;
    for (size_t i = first; i < end; i++) {
        struct page_zone *page = &zones[i - first];
        *page = (struct page_zone){(uint32_t)MAX(places[i].first_row - first_row, 0)};
        if (stored[i].is_null_page == (stored[i].null_count == stored[i].row_count))
            make_zone(leaf->node, &leaf->conversion, &stored[i], &page->zone);
    }
    *pages = zones;
    *page_count = end - first;
    return STATUS_OK;
}

/* | header | blocks of eight 32-bit words |.  A value sets one bit in each word of one block. */
struct bloom {
    struct group_input *input;
    uint8_t start[BLOOM_FIRST_READ_BYTES];
    int64_t offset;
    size_t start_bytes, header_bytes, block_count;
};

/* Leaves block_count 0 unless the filter is of the one kind that exists. */
static enum status bloom_open(struct bloom *bloom, struct error *err)
{
    size_t room = (size_t)(bloom->input->footer->data_end - bloom->offset);
    bloom->start_bytes = MIN(room, sizeof bloom->start);
    TRY(input_read(bloom->input, bloom->offset, bloom->start_bytes, bloom->start, err));
    struct thrift in = {bloom->start, bloom->start + bloom->start_bytes};
    int32_t bytes = -1, known_choices = 0;
    THRIFT_FIELDS(&in, THRIFT_STRUCT, field)
    {
        if (field.id == 1)
            bytes = thrift_size(&in, field.type);
        else
            known_choices += thrift_choice(&in, field.type) == 1 && field.id <= 4;
    }
    bloom->header_bytes = (size_t)(in.at - bloom->start);
    if (!in.failed && known_choices == 3 && bytes > 0 && bytes % BLOOM_BLOCK_BYTES == 0 &&
        (size_t)bytes <= room - bloom->header_bytes)
        bloom->block_count = (size_t)bytes / BLOOM_BLOCK_BYTES;
    return STATUS_OK;
}

/* Sets *found if the filter may hold the bytes. */
static enum status bloom_probe(struct bloom *bloom, struct thrift_bytes stored, bool *found,
                               struct error *err)
{
    static const uint32_t salts[] = {0x47b6137bU, 0x44974d91U, 0x8824ad5bU, 0xa2b7289dU,
                                     0x705495c7U, 0x2df1424bU, 0x9efc4947U, 0x5c6bfb31U};
    uint64_t hash = XXH64(stored.data, stored.length, 0);
    size_t at = bloom->header_bytes + ((hash >> 32) * bloom->block_count >> 32) * BLOOM_BLOCK_BYTES;
    uint32_t words[COUNT_OF(salts)], all_set = 1;
    if (at + sizeof words <= bloom->start_bytes)
        memcpy(words, bloom->start + at, sizeof words);
    else
        TRY(input_read(bloom->input, bloom->offset + (int64_t)at, sizeof words, words, err));
    for (size_t i = 0; i < COUNT_OF(salts); i++)
        all_set &= words[i] >> ((uint32_t)hash * salts[i] >> 27);
    *found |= all_set;
    return STATUS_OK;
}

enum status statistics_may_contain(struct leaf *leaf, const struct value *values, size_t count,
                                   bool *possible, struct error *err)
{
    struct bloom bloom = {leaf->pages.input, .offset = leaf->pages.chunk->bloom_offset};
    if (!bloom.offset)
        return STATUS_OK;
    TRY(bloom_open(&bloom, err));
    bool found = bloom.block_count == 0;
    for (size_t i = 0; i < count && !found; i++) {
        char room[STORED_FORM_MAX_BYTES];
        if (values[i].is_null)
            return STATUS_OK;
        struct thrift_bytes stored = conversion_stored_form(&leaf->conversion, &values[i], room);
        if (!stored.data)
            return STATUS_OK;
        TRY(bloom_probe(&bloom, stored, &found, err));
        if (leaf->conversion.kind == CONVERT_FLOAT && values[i].f64 == 0) {
            room[stored.length - 1] ^= (char)0x80; /* The other zero. */
            TRY(bloom_probe(&bloom, stored, &found, err));
        }
    }
    *possible &= found;
    return STATUS_OK;
}
