/* engine/source/parquet/leaf.c: moves through a chunk's pages, and joins their levels to their
 * values. A data page holds  | repetition levels | definition levels | values that aren't NULL |.
 */
#include "engine/source/parquet/leaf.h"

/* With fewer than one wanted code in this many, picking them beats unpacking all. */
#define SPARSE_RATIO 8
/* The most list elements of one leaf in one batch. */
#define BATCH_MAX_ENTRIES ((size_t)1 << 28)

static enum status bad_levels(struct error *err)
{
    return DAMAGED(err, "a page's levels are malformed or end early");
}

static void release_leaf(void *object)
{
    struct leaf *leaf = object;
    struct buffer *buffers[] = {
        &leaf->reordered_levels[0], &leaf->reordered_levels[1], &leaf->ahead,
        &leaf->entries.repetitions, &leaf->entries.definitions, &leaf->entries.values};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    pages_release(&leaf->pages);
    decoder_release(&leaf->decoder);
    arena_destroy(leaf->dictionary_arena);
}

struct leaf *leaf_create(struct group_input *input, struct arena *arena)
{
    struct buffer empty = {.account = &input->work->memory};
    struct leaf *leaf = RAW_ARRAY(arena, struct leaf, 1);
    *leaf = (struct leaf){.pages.input = input,
                          .decoder.previous = empty,
                          .reordered_levels = {empty, empty},
                          .ahead = empty,
                          .entries = {empty, empty, empty}};
    arena_defer(arena, release_leaf, leaf);
    return leaf;
}

static void move_to(struct leaf *leaf, struct page_place place)
{
    leaf->pages.next_offset = place.offset;
    leaf->row = place.first_row;
    leaf->entries_left = 0;
    leaf->ahead.length = leaf->ahead_used = 0;
}

void leaf_open(struct leaf *leaf, const struct parquet_node *node)
{
    leaf->node = node;
    leaf->dictionary.id = 0;
    leaf->end_row = 0;
    pages_open(&leaf->pages, &leaf->pages.input->group->chunks[node->first_leaf]);
    move_to(leaf, (struct page_place){leaf->pages.chunk->offset, 0});
}

/* The dictionary. */

static enum status add_null_entry(struct leaf *leaf, struct error *err)
{
    struct dictionary *dictionary = &leaf->dictionary;
    size_t count = leaf->stored_entry_count, bytes = layout_bytes(leaf->conversion.to->layout);
    if (dictionary->entries.nulls)
        return STATUS_OK;
    char *values = arena_try_alloc(leaf->dictionary_arena, count + 1, bytes + 1, err);
    if (!values)
        return STATUS_OUT_OF_MEMORY;
    uint8_t *nulls = (uint8_t *)values + (count + 1) * bytes;
    memcpy(values, dictionary->entries.values, count * bytes);
    memset(values + count * bytes, 0, bytes + count);
    nulls[count] = 1;
    dictionary->entries.values = values;
    dictionary->entries.nulls = nulls;
    dictionary->count++;
    dictionary->id = dictionary_new_id();
    return STATUS_OK;
}

static enum status load_dictionary(struct leaf *leaf, const struct page_header *header,
                                   struct error *err)
{
    if (leaf->dictionary.id || leaf->conversion.kind == CONVERT_NOTHING)
        return STATUS_OK;
    uint32_t count = (uint32_t)header->value_count;
    if (header->kind != PAGE_DICTIONARY || header->encoding > ENCODING_PLAIN_DICTIONARY ||
        (leaf->conversion.kind == CONVERT_BOOLEAN && count > BATCH_ROWS))
        return DAMAGED(err, "a dictionary is missing or malformed");
    if (!leaf->dictionary_arena)
        leaf->dictionary_arena = arena_create(&leaf->pages.input->work->memory);
    struct arena *arena = leaf->dictionary_arena;
    arena_reset(arena);

    struct page_body body;
    struct value_decoder decoder;
    struct stored_values stored;
    struct vector entries;
    TRY(pages_copy_body(&leaf->pages, header, arena, &body, err));
    TRY(decoder_start(&decoder, &leaf->node->stored, ENCODING_PLAIN, body.data, body.end, err));
    TRY(decoder_take(&decoder, take_all(count), arena, &stored, err));
    TRY(conversion_apply(&leaf->conversion, stored, count, arena, &entries, err));
    leaf->stored_entry_count = count;
    leaf->dictionary = (struct dictionary){entries, count, dictionary_new_id()};
    bool expects_nulls = leaf->pages.chunk->null_count > 0 && !leaf->node->slot_repetition;
    return expects_nulls ? add_null_entry(leaf, err) : STATUS_OK;
}

/* For a reader that jumped over the chunk's first page. */
static enum status fetch_dictionary(struct leaf *leaf, struct error *err)
{
    struct page_header header;
    int64_t next_offset = leaf->pages.next_offset;
    leaf->pages.next_offset = leaf->pages.chunk->offset;
    TRY(pages_next(&leaf->pages, &header, err));
    leaf->pages.next_offset = next_offset;
    return load_dictionary(leaf, &header, err);
}

/* Pages. */

/* The oldest files pack levels highest bit first. */
static enum status start_reordered_levels(struct buffer *room, const uint8_t *data, size_t bytes,
                                          uint32_t count, int width, struct hybrid *out,
                                          struct error *err)
{
    uint8_t *packed = (uint8_t *)buffer_reserve(room, bytes);
    if (!packed)
        return buffer_status(room, err);
    memset(packed, 0, bytes);
    for (size_t bit = 0; bit < (size_t)count * (size_t)width; bit++) {
        size_t within = bit % (size_t)width, to = bit - within + ((size_t)width - 1 - within);
        packed[to / 8] |= (uint8_t)((data[bit / 8] >> (7 - bit % 8) & 1) << to % 8);
    }
    *out = hybrid_start_packed(packed, count, width);
    return STATUS_OK;
}

/* Takes one kind of levels from the front of the body. */
static enum status start_levels(struct leaf *leaf, const struct page_header *header,
                                bool is_definition, struct page_body *body, struct error *err)
{
    struct hybrid *out = is_definition ? &leaf->definitions : &leaf->repetitions;
    int width = bit_width(is_definition ? leaf->node->definition : leaf->node->slot_repetition);
    int encoding = is_definition ? header->definition_encoding : header->repetition_encoding;
    size_t left = (size_t)(body->end - body->data);
    if (header->kind == PAGE_DATA_V2 || width == 0) {
        const uint8_t *data = body->levels;
        body->levels += is_definition ? header->definition_bytes : header->repetition_bytes;
        *out = hybrid_start(data, body->levels, width);
        return STATUS_OK;
    }
    if (encoding == ENCODING_RLE && left >= 4 && load_u32(body->data) <= left - 4) {
        const uint8_t *data = body->data + 4;
        body->data = data + load_u32(body->data);
        *out = hybrid_start(data, body->data, width);
        return STATUS_OK;
    }
    size_t bytes = DIVIDE_UP((size_t)header->value_count * (size_t)width, 8);
    if (encoding != ENCODING_BIT_PACKED || bytes > left)
        return bad_levels(err);
    body->data += bytes;
    return start_reordered_levels(&leaf->reordered_levels[is_definition], body->data - bytes, bytes,
                                  (uint32_t)header->value_count, width, out, err);
}

static enum status start_page(struct leaf *leaf, const struct page_header *header,
                              struct error *err)
{
    leaf->is_coded = header->encoding == ENCODING_RLE_DICTIONARY ||
                     header->encoding == ENCODING_PLAIN_DICTIONARY;
    if (leaf->is_coded && !leaf->dictionary.id)
        TRY(fetch_dictionary(leaf, err));
    struct page_body body;
    /* Only plain values lie in the order of their rows, and never read as others when cut off. */
    double share = leaf->end_row > leaf->row && header->encoding == ENCODING_PLAIN
                       ? MIN((double)(leaf->end_row - leaf->row) / header->value_count, 1)
                       : 1;
    TRY(pages_read_body(&leaf->pages, header, share, &body, err));
    TRY(start_levels(leaf, header, false, &body, err));
    TRY(start_levels(leaf, header, true, &body, err));
    leaf->entries_left = (uint32_t)header->value_count;
    if (!leaf->is_coded)
        return decoder_start(&leaf->decoder, &leaf->node->stored, header->encoding, body.data,
                             body.end, err);
    /* A page of NULLs may lack even the width; any code that is asked of it is then an error. */
    int width = body.data < body.end ? *body.data++ : 1;
    if (width > 32)
        return DAMAGED(err, "a page's dictionary codes are %d bits wide", width);
    leaf->codes = hybrid_start(body.data, body.end, width);
    return STATUS_OK;
}

/* Whether a page of a leaf with one entry per row agrees with the footer and the offset index. */
static bool page_rows_agree(const struct leaf *leaf, const struct page_header *header)
{
    const struct page_stream *pages = &leaf->pages;
    int64_t group_rows = pages->input->group->row_count;
    if (header->value_count > group_rows - leaf->row)
        return false;
    int64_t end = leaf->row + header->value_count;
    return !pages->place_count || end == group_rows ||
           pages_find_place(pages, end)->first_row == end;
}

/* No checksum covers a page's header. Where the footer and the offset index have one, they say
 * all that the header does. */
static bool header_agrees(const struct leaf *leaf, const struct page_header *header, int64_t offset)
{
    const struct page_stream *pages = &leaf->pages;
    if (!pages->input->footer->tail || !pages->place_count)
        return true;
    if (offset < pages->places->offset)
        return header->kind == PAGE_DICTIONARY;
    unsigned encodings = pages->chunk->data_encodings;
    return (header->kind == PAGE_DATA || header->kind == PAGE_DATA_V2) && header->value_count &&
           (!encodings || (header->encoding < 16 && encodings >> header->encoding & 1)) &&
           (leaf->node->slot_repetition || pages_find_place(pages, leaf->row)->offset == offset);
}

/* Starts the next data page. Without repetition, pages that end before `row` are passed unread. */
static enum status next_page(struct leaf *leaf, int64_t row, struct error *err)
{
    bool is_repeated = leaf->node->slot_repetition;
    for (;;) {
        struct page_header header;
        int64_t offset = leaf->pages.next_offset;
        TRY(pages_next(&leaf->pages, &header, err));
        if (!header_agrees(leaf, &header, offset))
            return DAMAGED(err, "the page header at byte %lld disagrees with the footer",
                           (long long)offset);
        if (header.kind == PAGE_DICTIONARY)
            TRY(load_dictionary(leaf, &header, err));
        if (header.kind == PAGE_DICTIONARY || header.kind == PAGE_INDEX || !header.value_count) {
            if (is_repeated && pages_ended(&leaf->pages))
                return STATUS_OK;
            continue;
        }
        if (!is_repeated && !page_rows_agree(leaf, &header))
            return DAMAGED(err, "a page's row count disagrees with the footer");
        if (is_repeated || leaf->row + header.value_count > row)
            return start_page(leaf, &header, err);
        leaf->row += header.value_count;
    }
}

/* Values. */

static bool is_sparse(struct take take)
{
    return take.count * (size_t)SPARSE_RATIO < take.span;
}

static enum status take_codes(struct leaf *leaf, struct take take, struct arena *scratch,
                              const uint32_t **out, struct error *err)
{
    bool picks = is_sparse(take);
    uint32_t *codes = RAW_ARRAY(scratch, uint32_t, (picks ? take.count : take.span) + UNPACK_SLACK);
    if (picks ? !hybrid_pick(&leaf->codes, take, codes)
              : !hybrid_read(&leaf->codes, take.span, codes))
        return DAMAGED(err, "a page's dictionary codes are malformed or end early");
    *out = picks ? codes : take_gather(take, codes, sizeof *codes, scratch);
    bool may_exceed = (uint64_t)1 << leaf->codes.width > leaf->stored_entry_count;
    if (may_exceed && take.count && bits_largest(*out, take.count) >= leaf->stored_entry_count)
        return DAMAGED(err, "a code lies outside its dictionary");
    return STATUS_OK;
}

/* Gives the wanted ones of the page's next values as a flat or a dictionary vector. */
static enum status take_values(struct leaf *leaf, struct take take, struct arena *scratch,
                               struct vector *out, struct error *err)
{
    if (leaf->is_coded) {
        *out = vector_coded(&leaf->dictionary, NULL);
        return take_codes(leaf, take, scratch, &out->codes, err);
    }
    struct stored_values stored;
    TRY(decoder_take(&leaf->decoder, take, scratch, &stored, err));
    leaf->pages.pinned |= take.count && leaf->conversion.kind == CONVERT_BYTES;
    return conversion_apply(&leaf->conversion, stored, take.count, scratch, out, err);
}

/* Nested columns. */

static enum status read_levels(struct hybrid *levels, uint32_t count, uint32_t most, uint8_t *out,
                               struct error *err)
{
    uint32_t wide[BATCH_ROWS + UNPACK_SLACK];
    if (hybrid_read_run(levels, count, wide)) {
        memset(out, (int)wide[0], count);
        return wide[0] <= most ? STATUS_OK : bad_levels(err);
    }
    if (levels->width == 1)
        return hybrid_read_bytes(levels, count, 0, out) ? STATUS_OK : bad_levels(err);
    if (!hybrid_read(levels, count, wide) || bits_largest(wide, count) > most)
        return bad_levels(err);
    for (size_t i = 0; i < count; i++)
        out[i] = (uint8_t)wide[i];
    return STATUS_OK;
}

/* Passes up to BATCH_ROWS of the page's entries, and appends them to `out` unless that is NULL. */
static enum status pass_entries(struct leaf *leaf, uint32_t count, struct leaf_entries *out,
                                struct arena *scratch, struct error *err)
{
    uint8_t definitions[BATCH_ROWS + UNPACK_SLACK], most = leaf->node->definition;
    TRY(read_levels(&leaf->definitions, count, most, definitions, err));
    leaf->entries_left -= count;
    uint32_t value_count = (uint32_t)levels_count(definitions, count, most);
    if (out) {
        if (out->definitions.length + count > BATCH_MAX_ENTRIES)
            return error_set(err, STATUS_LIMIT_EXCEEDED, NULL,
                             "%d consecutive rows hold over %zu list elements", BATCH_ROWS,
                             BATCH_MAX_ENTRIES);
        buffer_append(&out->definitions, definitions, count);
        TRY(buffer_status(&out->definitions, err));
    }
    if (value_count == 0 || leaf->conversion.kind == CONVERT_NOTHING)
        return STATUS_OK;

    struct arena_mark mark = arena_mark(scratch);
    struct vector values;
    TRY(take_values(leaf, (struct take){value_count, out ? value_count : 0}, scratch, &values,
                    err));
    if (out) {
        vector_flatten(scratch, &values, value_count);
        buffer_append(&out->values, values.values, value_count * layout_bytes(values.type->layout));
        TRY(buffer_status(&out->values, err));
    }
    /* Some encodings put the bytes of strings together in scratch. */
    if (!out || leaf->is_coded || values.type->layout != LAYOUT_STRING)
        arena_rewind(scratch, mark);
    return STATUS_OK;
}

/* Decodes more repetition levels, or none at the end of the chunk. Pages that are indexed end with
 * a row, so the next is started only if more rows are wanted. */
static enum status look_ahead(struct leaf *leaf, bool wants_rows, struct error *err)
{
    leaf->ahead.length = leaf->ahead_used = 0;
    bool may_continue = !leaf->pages.chunk->offset_index.bytes && !pages_ended(&leaf->pages);
    if (leaf->entries_left == 0 && (wants_rows || may_continue))
        TRY(next_page(leaf, 0, err));
    uint32_t count = MIN(leaf->entries_left, BATCH_ROWS);
    if (count == 0)
        return wants_rows ? DAMAGED(err, "the pages hold fewer rows than the footer says")
                          : STATUS_OK;
    uint8_t *levels = (uint8_t *)buffer_reserve(&leaf->ahead, BATCH_ROWS + UNPACK_SLACK);
    if (!levels)
        return buffer_status(&leaf->ahead, err);
    leaf->ahead.length = count;
    return read_levels(&leaf->repetitions, count, leaf->node->slot_repetition, levels, err);
}

static enum status pass_repeated_rows(struct leaf *leaf, int64_t rows, struct leaf_entries *out,
                                      struct arena *scratch, struct error *err)
{
    leaf->row += rows;
    for (bool starts = true;; starts = false) {
        if (leaf->ahead_used == leaf->ahead.length)
            TRY(look_ahead(leaf, rows > 0, err));
        size_t available = leaf->ahead.length - leaf->ahead_used;
        if (available == 0)
            return STATUS_OK;
        const uint8_t *levels = (const uint8_t *)leaf->ahead.data + leaf->ahead_used;
        if (starts && levels[0] != 0)
            return DAMAGED(err, "a page starts in the middle of a row");
        uint32_t count = (uint32_t)levels_in_rows(levels, available, &rows);
        if (count == 0)
            return STATUS_OK;
        leaf->ahead_used += count;
        if (out) {
            buffer_append(&out->repetitions, levels, count);
            TRY(buffer_status(&out->repetitions, err));
        }
        TRY(pass_entries(leaf, count, out, scratch, err));
    }
}

/* Passes rows of any leaf, and appends their entries to `out` unless that is NULL. */
static enum status pass_rows(struct leaf *leaf, int64_t rows, struct leaf_entries *out,
                             struct arena *scratch, struct error *err)
{
    if (leaf->node->slot_repetition)
        return rows ? pass_repeated_rows(leaf, rows, out, scratch, err) : STATUS_OK;
    while (rows) {
        if (leaf->entries_left == 0)
            TRY(next_page(leaf, leaf->row, err));
        uint32_t count = (uint32_t)MIN(MIN(rows, BATCH_ROWS), leaf->entries_left);
        TRY(pass_entries(leaf, count, out, scratch, err));
        leaf->row += count;
        rows -= count;
    }
    return STATUS_OK;
}

/* Moves to no later than `row`. Without repetition, its page is then the current one. */
static enum status approach(struct leaf *leaf, int64_t row, struct arena *scratch,
                            struct error *err)
{
    struct page_stream *pages = &leaf->pages;
    bool is_repeated = leaf->node->slot_repetition;
    if (pages->input->footer->tail)
        TRY(pages_load_places(pages, scratch, err));
    if (row < leaf->row)
        move_to(leaf, (struct page_place){pages->chunk->offset, 0});
    if (!is_repeated && row - leaf->row >= leaf->entries_left)
        move_to(leaf, (struct page_place){pages->next_offset, leaf->row + leaf->entries_left});
    if (row > leaf->row && (is_repeated || leaf->entries_left == 0)) {
        TRY(pages_load_places(pages, scratch, err));
        if (pages->place_count && pages_find_place(pages, row)->first_row > leaf->row)
            move_to(leaf, *pages_find_place(pages, row));
    }
    return !is_repeated && leaf->entries_left == 0 ? next_page(leaf, row, err) : STATUS_OK;
}

/* Makes `row` the next one. */
static enum status seek(struct leaf *leaf, int64_t row, struct arena *scratch, struct error *err)
{
    TRY(approach(leaf, row, scratch, err));
    return pass_rows(leaf, row - leaf->row, NULL, scratch, err);
}

void leaf_clear_entries(struct leaf *leaf)
{
    struct leaf_entries *entries = &leaf->entries;
    entries->repetitions.length = entries->definitions.length = entries->values.length = 0;
    pages_unpin(&leaf->pages);
}

enum status leaf_append_entries(struct leaf *leaf, int64_t row, uint32_t row_count,
                                struct arena *scratch, struct error *err)
{
    TRY(seek(leaf, row, scratch, err));
    return pass_rows(leaf, row_count, &leaf->entries, scratch, err);
}

/* Plain columns. */

/* Turns a choice of rows, some of them NULL, into the choice of their values. */
static struct take take_of_values(struct take rows, const uint8_t *nulls, uint32_t value_count,
                                  struct arena *scratch)
{
    const uint64_t every_byte = 0x0101010101010101ULL;
    uint32_t nulls_before[BATCH_ROWS / 8], total = 0;
    for (size_t word = 0; word < DIVIDE_UP(rows.span, 8); word++) {
        nulls_before[word] = total;
        total += (uint32_t)(load_u64(nulls + 8 * word) * every_byte >> 56);
    }
    uint32_t *ranks = RAW_ARRAY(scratch, uint32_t, rows.count), count = 0;
    for (size_t i = 0; i < rows.count; i++) {
        uint32_t row = rows.rows[i] - rows.base;
        uint64_t sums = load_u64(nulls + row / 8 * 8) * every_byte << 8;
        ranks[count] = row - nulls_before[row / 8] - (uint8_t)(sums >> row % 8 * 8);
        count += nulls[row] ^ 1;
    }
    return (struct take){value_count, count, ranks};
}

static enum status read_nullable(struct leaf *leaf, struct take take, const uint8_t *nulls,
                                 uint32_t value_count, struct arena *scratch, struct vector *out,
                                 struct error *err)
{
    if (take.rows && leaf->is_coded && !is_sparse(take)) {
        TRY(read_nullable(leaf, take_all(take.span), nulls, value_count, scratch, out, err));
        out->codes = take_gather(take, out->codes, sizeof *out->codes, scratch);
        return STATUS_OK;
    }
    struct take values = take_all(value_count);
    if (take.rows) {
        values = take_of_values(take, nulls, value_count, scratch);
        nulls = take_gather(take, nulls, 1, scratch);
    }
    TRY(take_values(leaf, values, scratch, out, err));
    if (values.count == take.count)
        return STATUS_OK;
    size_t bytes = leaf->is_coded ? sizeof(uint32_t) : layout_bytes(out->type->layout);
    void *spread = arena_alloc(scratch, take.count * bytes);
    mask_spread(nulls, take.count, out->values, bytes,
                leaf->is_coded ? leaf->stored_entry_count : 0, spread);
    out->values = spread;
    if (leaf->is_coded)
        return add_null_entry(leaf, err);
    out->nulls = nulls;
    return STATUS_OK;
}

/* Reads rows that all lie in the current page. If they are all that was asked for, a run of one
 * value becomes a constant. */
static enum status read_piece(struct leaf *leaf, struct take take, bool is_whole,
                              struct arena *scratch, struct vector *out, struct error *err)
{
    leaf->entries_left -= take.span;
    leaf->row += take.span;
    uint32_t run, value_count = take.span;
    bool is_run = hybrid_read_run(&leaf->definitions, take.span, &run);
    if (is_run && run < leaf->node->definition) {
        *out = vector_null(scratch, leaf->conversion.to);
        return STATUS_OK;
    }
    if (!is_run) {
        uint8_t *nulls = arena_alloc(scratch, take.span + UNPACK_SLACK);
        if (!hybrid_read_bytes(&leaf->definitions, take.span, 1, nulls))
            return bad_levels(err);
        value_count -= (uint32_t)mask_count(nulls, take.span);
        if (value_count < take.span)
            return read_nullable(leaf, take, nulls, value_count, scratch, out, err);
    }
    if (!is_whole || !leaf->is_coded || !hybrid_read_run(&leaf->codes, take.span, &run))
        return take_values(leaf, take, scratch, out, err);
    if (run >= leaf->stored_entry_count)
        return DAMAGED(err, "a code lies outside its dictionary");
    const struct vector *entries = &leaf->dictionary.entries;
    *out = vector_flat(entries->type,
                       (const char *)entries->values + run * layout_bytes(entries->type->layout),
                       NULL);
    out->form = VECTOR_CONSTANT;
    return STATUS_OK;
}

/* Copies a piece to rows `at` and after of a vector of `total` rows, which stays dictionary-coded
 * as long as its pieces are. */
static void join_piece(struct vector piece, size_t at, size_t count, size_t total,
                       struct arena *scratch, struct vector *out)
{
    size_t bytes = layout_bytes(piece.type->layout);
    if (at == 0)
        *out = piece.form == VECTOR_DICTIONARY
                   ? vector_coded(piece.dictionary, RAW_ARRAY(scratch, uint32_t, total))
                   : vector_flat(piece.type, arena_alloc(scratch, total * bytes), NULL);
    if (out->form == VECTOR_DICTIONARY && piece.form == VECTOR_DICTIONARY) {
        memcpy((uint32_t *)out->codes + at, piece.codes, count * sizeof *piece.codes);
        return;
    }
    if (out->form == VECTOR_DICTIONARY) {
        struct vector earlier = *out;
        vector_flatten(scratch, &earlier, at);
        join_piece(earlier, 0, at, total, scratch, out);
    }
    vector_flatten(scratch, &piece, count);
    memcpy((char *)out->values + at * bytes, piece.values, count * bytes);
    if (piece.nulls && !out->nulls)
        out->nulls = arena_alloc_zeroed(scratch, total);
    if (piece.nulls)
        memcpy((uint8_t *)out->nulls + at, piece.nulls, count);
}

/* The chosen rows from number `done` on that lie within the next `limit` rows. */
static struct take next_take(const struct row_choice *choice, uint32_t done, uint32_t limit)
{
    uint32_t count = MIN(choice->count - done, limit);
    if (!choice->rows)
        return take_all(count);
    const uint32_t *rows = choice->rows + done;
    while (rows[count - 1] - rows[0] >= limit)
        count--;
    uint32_t span = rows[count - 1] - rows[0] + 1;
    return span == count ? take_all(count) : (struct take){span, count, rows, rows[0]};
}

static int64_t chosen_row(const struct row_choice *choice, uint32_t number)
{
    return choice->first_row + (choice->rows ? choice->rows[number] : number);
}

static void begin_choice(struct leaf *leaf, int64_t first_row, const struct row_choice *choice)
{
    pages_unpin(&leaf->pages);
    leaf->end_row = choice->end_row ? first_row + choice->end_row : 0;
}

enum status leaf_start(struct leaf *leaf, int64_t first_row, const struct row_choice *choice,
                       struct arena *scratch, struct error *err)
{
    begin_choice(leaf, first_row, choice);
    return approach(leaf, first_row + chosen_row(choice, 0), scratch, err);
}

enum status leaf_read(struct leaf *leaf, int64_t first_row, const struct row_choice *choice,
                      struct arena *scratch, struct vector *out, struct error *err)
{
    begin_choice(leaf, first_row, choice);
    for (uint32_t done = 0; done < choice->count;) {
        TRY(seek(leaf, first_row + chosen_row(choice, done), scratch, err));
        struct take take = next_take(choice, done, leaf->entries_left);
        if (take.count == choice->count)
            return read_piece(leaf, take, true, scratch, out, err);
        struct vector piece;
        TRY(read_piece(leaf, take, false, scratch, &piece, err));
        join_piece(piece, done, take.count, choice->count, scratch, out);
        done += take.count;
    }
    return STATUS_OK;
}
