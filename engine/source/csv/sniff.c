/* engine/source/csv/sniff.c: working out the dialect from the head of a file. Each candidate splits
 * the same text, and the one that makes the best table wins. */
#include "engine/source/csv/sniff.h"

#define MAX_LINES 1000

static enum status split_lines(struct sniffer *sniffer, struct split *split, struct error *err)
{
    const struct text_chunk *head = sniffer->head;
    split->lines = RAW_ARRAY(sniffer->arena, struct csv_line, MAX_LINES);
    for (size_t at = sniffer->start; split->count < MAX_LINES;) {
        struct csv_line *line = &split->lines[split->count];
        TRY(csv_read_line(&split->dialect, head, at, &sniffer->marks, sniffer->arena, line, err));
        if (line->outcome == CSV_CUT_OFF ||
            (line->outcome == CSV_CUT_OFF_IN_QUOTES && head->ending != TEXT_ENDS))
            break;
        if (line->outcome != CSV_STOPPED) {
            split->broken_count++;
            line->end = csv_find_newline(head, line->end);
        }
        at = line->end;
        split->count += line->width != 1 || text_cell_trim(line->cells[0]).length;
    }
    return STATUS_OK;
}

static bool is_quoted(struct text_cell cell)
{
    return cell.origin != 0;
}

/* Whether it is as R writes a table: quoted names, then rows that each have a quoted name in front.
 * Without the quotes, the name that the header lacks could as well be the last. */
static bool looks_like_row_names(const struct split *split)
{
    const struct csv_line *header = &split->lines[split->first];
    bool fits = header->width && split->count - split->first > 1;
    for (uint32_t field = 0; field < header->width; field++)
        fits &= is_quoted(header->cells[field]);
    for (const struct csv_line *row = header + 1; fits && row < split->lines + split->count; row++)
        fits = row->width == header->width + 1 && is_quoted(row->cells[0]);
    /* If the last field is never filled, that is a trailing delimiter. */
    for (int i = split->first + 1; fits && i < split->count; i++)
        if (!csv_ends_with_delimiter(&split->lines[i]))
            return true;
    return false;
}

static void measure(struct sniffer *sniffer, struct split *split)
{
    if (!split->count)
        return;
    const json_t *options = sniffer->inference->options;
    split->has_row_names = field_boolean(options, "header", true) &&
                           field_boolean(options, "row_names", looks_like_row_names(split));
    if (!split->has_row_names &&
        (!field_get(options, "skip_rows") || field_boolean(options, "skip_remarks", false)))
        split->first = sniff_find_table(sniffer, split);
    const struct csv_line *lines = split->lines + split->first;
    int count = split->count - split->first, regular_count = split->has_row_names;
    split->width = lines[0].width + split->has_row_names;
    for (int i = 0; i < count; i++)
        regular_count += lines[i].width &&
                         (lines[i].width == split->width || (lines[i].width == split->width + 1 &&
                                                             csv_ends_with_delimiter(&lines[i])));
    split->regular_share = (double)regular_count / count;
    const struct csv_line *row = &lines[count > 1];
    split->typed_share = (double)sniff_count_looks(sniffer, row, LOOK_TYPED) / MAX(row->width, 1);
}

static bool is_better(const struct split *a, const struct split *b)
{
    if ((a->width > 1) != (b->width > 1))
        return a->width > 1;
    if (a->regular_share != b->regular_share)
        return a->regular_share > b->regular_share;
    if (a->broken_count != b->broken_count)
        return a->broken_count < b->broken_count;
    if (a->dialect.delimiter == b->dialect.delimiter)
        return false;
    return a->typed_share != b->typed_share ? a->typed_share > b->typed_share : a->width > b->width;
}

/* Keeps the dialect in *best if it makes a better table than the one there. */
static enum status try_dialect(struct sniffer *sniffer, struct csv_dialect dialect,
                               struct split *best, struct error *err)
{
    struct split split = {.dialect = dialect};
    if (dialect.delimiter == dialect.quote || dialect.delimiter == dialect.escape)
        return STATUS_OK;
    TRY(split_lines(sniffer, &split, err));
    measure(sniffer, &split);
    if (!best->lines || is_better(&split, best))
        *best = split;
    return STATUS_OK;
}

/* Whether spaces follow the delimiters, as in "a, b, c": in the first line and before every field
 * that has no quotes. The split is a trimming one. */
static bool is_spaced(const struct split *split)
{
    bool seen = false;
    for (int i = split->first; i < split->count; i++) {
        for (uint32_t field = 1; field < split->lines[i].width; field++) {
            struct text_cell cell = split->lines[i].cells[field];
            bool quoted = cell.origin, spaced = cell.data[-1 - quoted] == ' ';
            if (cell.length && !spaced && (!quoted || i == split->first))
                return false;
            seen |= cell.length && spaced;
        }
    }
    return seen;
}

/* Whether the quotes all pair up, and are as many as the rows: too many to be apostrophes. */
static bool is_well_quoted(const struct split *split)
{
    int count = 0;
    for (int i = split->first; i < split->count; i++)
        for (uint32_t field = 0; field < split->lines[i].width; field++)
            count += is_quoted(split->lines[i].cells[field]);
    return !split->broken_count && count && count >= split->count - split->first - 1;
}

/* Whether a run of spaces is one delimiter, and holds no empty fields. The splits are by a space,
 * without and with trimming. */
static bool is_lined_up(struct sniffer *sniffer, const struct split *plain,
                        const struct split *trimmed)
{
    uint32_t declared_count = sniffer->inference->schema.count;
    if (plain->regular_share == 1 && plain->first <= trimmed->first &&
        (declared_count ? declared_count == plain->width
                        : !sniff_count_looks(sniffer, &plain->lines[plain->first], LOOK_EMPTY)))
        return false;
    return trimmed->width == plain->width ? is_better(trimmed, plain) : !is_better(plain, trimmed);
}

/* Tries the ways of quoting that the options leave open, with one delimiter. */
static enum status try_delimiter(struct sniffer *sniffer, struct csv_dialect dialect,
                                 struct split *best, struct error *err)
{
    const json_t *options = sniffer->inference->options;
    const struct text_chunk *head = sniffer->head;
    struct split own = {0}, other = {0};
    struct csv_dialect variant = dialect;
    variant.trim = true;
    if (!field_get(options, "trim") && dialect.delimiter == ' ') {
        struct split plain = {0};
        TRY(try_dialect(sniffer, dialect, &plain, err));
        TRY(try_dialect(sniffer, variant, &other, err));
        dialect.trim = is_lined_up(sniffer, &plain, &other);
    } else if (!field_get(options, "trim") &&
               memmem(head->data, head->length, (char[]){dialect.delimiter, ' '}, 2)) {
        TRY(try_dialect(sniffer, variant, &other, err));
        dialect.trim = is_spaced(&other);
    }
    TRY(try_dialect(sniffer, dialect, &own, err));
    variant = dialect, variant.escape = '\\';
    if (own.broken_count && !field_get(options, "escape"))
        TRY(try_dialect(sniffer, variant, &own, err));
    /* Tab-separated files often have no quoting at all. Elsewhere a broken quote is a fault. */
    variant = dialect, variant.quote = variant.escape = 0;
    if (own.broken_count && dialect.delimiter == '\t' && !field_get(options, "quote"))
        TRY(try_dialect(sniffer, variant, &own, err));
    if (!field_get(options, "quote") && memchr(head->data, '\'', head->length) &&
        !memchr(head->data, '"', head->length)) {
        variant = dialect, variant.quote = '\'', other = (struct split){0};
        TRY(try_dialect(sniffer, variant, &other, err));
        if (other.lines && is_well_quoted(&other) && !is_better(&own, &other))
            own = other;
    }
    if (own.lines && (!best->lines || is_better(&own, best)))
        *best = own;
    return STATUS_OK;
}

/* Whether the rows could each be one number in groups, such as a telephone's: those after the first
 * keep their lengths of several digits, or some start as only a code does. */
static bool could_be_digit_groups(const struct csv_line *first, const struct csv_line *end)
{
    bool are_even = true;
    for (const struct csv_line *row = first; row < end; row++) {
        for (uint32_t field = 0; field < MIN(row->width, first->width); field++) {
            struct text_cell cell = row->cells[field];
            if (text_has_leading_zero(cell) || *cell.data == '+')
                return true;
            are_even &= !field || (cell.length > 1 && cell.length == first->cells[field].length);
        }
    }
    return are_even;
}

/* Whether a split at spaces gives mostly numbers or dates that are plainly apart: one follows a
 * fraction, most rows are padded, or each has a name. */
static bool is_table_of_values(struct sniffer *sniffer, const struct split *split)
{
    const struct csv_line *top = &split->lines[split->first], *end = split->lines + split->count;
    const struct csv_line *first = MIN(top + 1, end - 1);
    if (2 * split->typed_share < 1 || sniff_count_looks(sniffer, first, LOOK_TYPED) < 2)
        return false;
    int padded_count = 0;
    for (const struct csv_line *row = first; row < end; row++) {
        bool is_padded = false;
        for (uint32_t field = 0; field + 1 < row->width; field++) {
            struct text_cell cell = row->cells[field];
            if (memchr(cell.data, '.', cell.length) &&
                sniff_look(sniffer, row, field) == LOOK_TYPED &&
                sniff_look(sniffer, row, field + 1) == LOOK_TYPED)
                return true;
            is_padded |= cell.data[cell.length + 1] == ' ';
        }
        padded_count += is_padded;
    }
    return 2 * padded_count > end - first ||
           (split->width > 2 && split->typed_share == 1 && sniff_looks_like_names(sniffer, top) &&
            !could_be_digit_groups(first, end));
}

static enum status choose_dialect(struct sniffer *sniffer, struct split *best, struct error *err)
{
    const json_t *options = sniffer->inference->options;
    const struct text_chunk *head = sniffer->head;
    struct csv_dialect dialect;
    TRY(csv_dialect_from_options(options, &dialect, err));
    if (field_get(options, "delimiter"))
        return try_delimiter(sniffer, dialect, best, err);
    bool tried_absent = false;
    for (const char *delimiter = ",;\t|\x01"; *delimiter; delimiter++) {
        /* Delimiters that don't occur all make the same single column. */
        bool absent = !memchr(head->data, *delimiter, head->length);
        dialect.delimiter = *delimiter;
        if (!absent || !tried_absent)
            TRY(try_delimiter(sniffer, dialect, best, err));
        tried_absent |= absent;
    }
    /* Spaces are common in text, so they delimit only where quotes show it, as in "a" "b", or where
     * they divide values. */
    struct split spaced = {0};
    if (!best->lines || best->width > 1 || best->typed_share > 0 ||
        sniffer->inference->schema.count == 1)
        return STATUS_OK;
    dialect.delimiter = ' ';
    TRY(try_delimiter(sniffer, dialect, &spaced, err));
    if (spaced.width > 1 && spaced.regular_share == 1 &&
        (best->broken_count || is_table_of_values(sniffer, &spaced)))
        *best = spaced;
    return STATUS_OK;
}

/* Whether rows end with a delimiter that has no column: the header or the schema has none there. */
static bool has_trailing_delimiter(const struct sniffer *sniffer, const struct split *split,
                                   bool header)
{
    if (!split->count)
        return false;
    const struct csv_line *first = &split->lines[split->first];
    uint32_t declared_count = sniffer->inference->schema.count;
    uint32_t width = first->width - (header && csv_ends_with_delimiter(first));
    if (declared_count && (!header || declared_count == first->width))
        width = declared_count;
    int with = 0, without = 0;
    for (int i = split->first + header; i < split->count; i++) {
        const struct csv_line *line = &split->lines[i];
        if (line->width == width + 1 && !csv_ends_with_delimiter(line))
            return false;
        with += line->width == width + 1;
        without += line->width == width;
    }
    return first->width == width + 1 ? csv_ends_with_delimiter(first) : with && !without;
}

static void suggest(json_t *options, const char *name, json_t *value)
{
    if (field_get(options, name))
        json_release(value);
    else
        json_object_set_new(options, name, value);
}

/* If a later file has fewer lines above its table, a header shows that. With no header, skipping a
 * number of lines would lose rows unnoticed, so remarks are known by how they start. */
static void record_titles(const struct sniffer *sniffer, const struct split *split, json_t *options)
{
    bool only_remarks = split->first > 0;
    for (int i = 0; i < split->first; i++)
        only_remarks &= split->lines[i].width && split->lines[i].width != split->width &&
                        csv_is_remark(sniffer->head->data + split->lines[i].start);
    if (only_remarks && !field_boolean(options, "header", true))
        suggest(options, "skip_remarks", json_true());
    int64_t skipped = 0;
    bool counts_lines =
        split->first && !(only_remarks && field_boolean(options, "skip_remarks", false));
    for (size_t at = sniffer->start; counts_lines && at < split->lines[split->first].start; at++)
        skipped += text_ends_line(sniffer->head->data + at);
    suggest(options, "skip_rows", json_integer(skipped));
}

static void record(struct sniffer *sniffer, const struct split *split, json_t *options,
                   bool *assumes_names)
{
    const struct csv_dialect *dialect = &split->dialect;
    char escape = dialect->escape ? dialect->escape : dialect->quote;
    suggest(options, "delimiter", json_stringn(&dialect->delimiter, 1));
    suggest(options, "quote", json_stringn(&dialect->quote, dialect->quote != 0));
    suggest(options, "escape", json_stringn(&escape, escape != 0));
    enum heading heading = sniff_heading(sniffer, split);
    *assumes_names = heading == HEADING_NAMES_ASSUMED && !field_get(options, "header");
    suggest(options, "header", json_boolean(heading != HEADING_NONE));
    record_titles(sniffer, split, options);
    if (dialect->trim)
        suggest(options, "trim", json_true());
    if (split->has_row_names)
        suggest(options, "row_names", json_true());
    else if (has_trailing_delimiter(sniffer, split, field_boolean(options, "header", true)))
        suggest(options, "trailing_delimiter", json_true());
}

enum status csv_sniff(struct inference *inference, const struct text_chunk *head,
                      const struct reading *reading, bool *assumes_names, struct error *err)
{
    struct arena *arena = arena_create(&inference->work->memory);
    struct sniffer sniffer = {
        .inference = inference,
        .head = head,
        .start = csv_skip_lines(head, field_integer(inference->options, "skip_rows")),
        .arena = arena,
        .marks.account = arena->account,
        .rules.spellings = tally_spellings(arena)};
    struct split best = {0};
    enum status status = tally_rules_prepare(arena, reading, "", &sniffer.rules, err);
    if (status == STATUS_OK)
        status = choose_dialect(&sniffer, &best, err);
    if (status == STATUS_OK)
        record(&sniffer, &best, inference->options, assumes_names);
    memory_free(sniffer.marks.items);
    arena_destroy(arena);
    return status;
}
