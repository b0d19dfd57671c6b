/* engine/source/csv/sniff.c: working out the dialect, the title rows and the header from the head
 * of a file. Each candidate dialect splits the same text, and the one that makes the best table
 * wins. */
#include <strings.h>

#include "base/text.h"
#include "engine/source/csv/csv_internal.h"
#include "engine/source/text/tally.h"

#define MAX_LINES 1000
#define MAX_TITLE_LINES 50
/* How many rows under a line show what its columns hold. */
#define BODY_LINES 20
/* A word above this many numbers or dates, and no other text, is likely their header. */
#define MIN_TYPED_LINES 3

struct sniffer {
    const struct inference *inference;
    const struct text_chunk *head;
    size_t start;
    struct arena *arena;
    struct csv_marks marks;
    struct tally_rules rules;
};

/* The head as one dialect splits it. */
struct split {
    struct csv_dialect dialect;
    struct csv_line *lines; /* A broken one has width 0. */
    int count;
    int first;      /* The table's first line, after any titles. */
    uint32_t width; /* Of that line, with a place for any row names. */
    bool has_row_names;
    int broken_count;
    double regular_share, typed_share;
};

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

enum look { LOOK_EMPTY, LOOK_TEXT, LOOK_TYPED };

static enum look look_of(struct sniffer *sniffer, const struct csv_line *line, uint32_t field)
{
    if (field >= line->width)
        return LOOK_EMPTY;
    struct text_cell cell = text_cell_trim(line->cells[field]);
    if (text_cell_is_null(&sniffer->rules.column, cell))
        return LOOK_EMPTY;
    struct tally tally = {.rules = &sniffer->rules};
    enum value_kind kind =
        tally_add(&tally, sniffer->arena, cell, KINDS_ALL, (struct text_place){0});
    return kind == KIND_MISSING ? LOOK_EMPTY : kind == KIND_TEXT ? LOOK_TEXT : LOOK_TYPED;
}

static uint32_t count_looks(struct sniffer *sniffer, const struct csv_line *line, enum look look)
{
    uint32_t count = 0;
    for (uint32_t field = 0; field < line->width; field++)
        count += look_of(sniffer, line, field) == look;
    return count;
}

/* Whether the line has a word above a column of numbers, dates or the like. */
static bool heads_typed_column(struct sniffer *sniffer, const struct split *split, int index)
{
    for (uint32_t field = 0; field < split->lines[index].width; field++) {
        if (look_of(sniffer, &split->lines[index], field) != LOOK_TEXT)
            continue;
        int counts[3] = {0};
        for (int i = index + 1; i < MIN(split->count, index + 1 + BODY_LINES); i++)
            counts[look_of(sniffer, &split->lines[i], field)]++;
        if (counts[LOOK_TYPED] > 2 * counts[LOOK_TEXT])
            return true;
    }
    return false;
}

/* Whether the line's numbers are labels: rising years, or 0, 1, 2 after an empty corner. */
static bool has_number_labels(struct sniffer *sniffer, const struct csv_line *line)
{
    int64_t count = 0, previous = 0;
    bool years = true, positions = look_of(sniffer, line, 0) == LOOK_EMPTY;
    for (uint32_t field = 0; field < line->width; field++) {
        struct text_cell cell = text_cell_trim(line->cells[field]);
        int64_t label;
        if (look_of(sniffer, line, field) != LOOK_TYPED)
            continue;
        if (!parse_integer(cell.data, cell.length, &label))
            return false;
        years &= label >= 1800 && label <= 2200 && label > previous;
        positions &= label == count++;
        previous = label;
    }
    return count >= 2 && (years || positions);
}

static bool looks_like_names(struct sniffer *sniffer, const struct csv_line *line)
{
    return !count_looks(sniffer, line, LOOK_TYPED) || has_number_labels(sniffer, line);
}

static uint32_t commonest_width(const struct split *split)
{
    uint32_t best = 0;
    int best_count = 0;
    /* Titles may outnumber a short table's rows, so lines count for their fields. */
    for (int i = 0; i < MIN(split->count, 2 * MAX_TITLE_LINES); i++) {
        int count = 0;
        for (int k = 0; k < split->count; k++)
            count += split->lines[k].width == split->lines[i].width;
        if ((uint64_t)count * split->lines[i].width > (uint64_t)best_count * best)
            best = split->lines[i].width, best_count = count;
    }
    return best;
}

static bool follows_gap(struct sniffer *sniffer, const struct split *split, int index)
{
    const struct csv_line *above = &split->lines[index - 1];
    int line_ends = 0;
    for (size_t at = above->end - 1; at < split->lines[index].start; at++)
        line_ends += text_ends_line(sniffer->head->data + at);
    return line_ends > 1 || count_looks(sniffer, above, LOOK_EMPTY) == above->width;
}

/* The line that tells Excel the delimiter. */
static bool is_separator_line(const struct sniffer *sniffer, const struct csv_line *line)
{
    return strncasecmp(sniffer->head->data + line->start, "sep=", 4) == 0;
}

static uint32_t count_filled(struct sniffer *sniffer, const struct csv_line *line)
{
    return line->width - count_looks(sniffer, line, LOOK_EMPTY);
}

/* Whether a line after the first is plainly the header of a table of that width. */
static bool is_clear_header(struct sniffer *sniffer, const struct split *split, int index,
                            uint32_t width)
{
    const struct csv_line *line = &split->lines[index];
    return index < split->count && (line->width == width || line->width + 1 == width) &&
           2 * count_filled(sniffer, line) > width && looks_like_names(sniffer, line) &&
           (heads_typed_column(sniffer, split, index) || follows_gap(sniffer, split, index));
}

static bool is_remark(const struct sniffer *sniffer, const struct csv_line *line)
{
    return csv_is_remark(sniffer->head->data + line->start);
}

static int count_words(const struct sniffer *sniffer, const struct csv_line *line)
{
    const char *data = sniffer->head->data;
    int count = 1;
    for (uint32_t at = line->start + 1; at + 1 < line->end; at++)
        count += data[at - 1] == ' ' && data[at] != ' ';
    return count;
}

static bool is_declared_name(struct sniffer *sniffer, const struct csv_line *line, uint32_t field)
{
    const struct schema *declared = &sniffer->inference->schema;
    if (field >= MIN(line->width, (uint32_t)declared->count))
        return false;
    struct text_cell cell = text_cell_trim(line->cells[field]);
    return name_equal(arena_strndup(sniffer->arena, cell.data, cell.length),
                      declared->items[field].name);
}

/* Whether a blank line lies above that one and no other. A line of "" is a NULL, and many blank
 * lines may be. */
static bool follows_only_gap(struct sniffer *sniffer, const struct split *split, int index)
{
    for (int i = index + 1; i < split->count; i++)
        if (follows_gap(sniffer, split, i))
            return false;
    uint32_t gap = split->lines[index - 1].end;
    return !field_boolean(sniffer->inference->options, "keep_blank_lines", false) &&
           follows_gap(sniffer, split, index) &&
           !memchr(sniffer->head->data + gap, '"', split->lines[index].start - gap);
}

/* The last word in a column of one field, if enough typed values follow it. Otherwise 0. */
static int find_word_above_values(struct sniffer *sniffer, const struct split *split)
{
    for (int i = split->count - 1, typed_count = 0; i > 0; i--) {
        enum look look = look_of(sniffer, &split->lines[i], 0);
        if (look == LOOK_TEXT)
            return typed_count >= MIN_TYPED_LINES && i < MAX_TITLE_LINES ? i : 0;
        typed_count += look == LOOK_TYPED;
    }
    return 0;
}

/* Above a single column, a title and a header look much like a header and a row. So it takes two
 * signs to leave lines out. */
static int find_lone_header(struct sniffer *sniffer, const struct split *split)
{
    const struct csv_line *lines = split->lines;
    int remark_count = 0, word = find_word_above_values(sniffer, split);
    while (remark_count < MIN(split->count, MAX_TITLE_LINES) &&
           is_remark(sniffer, &lines[remark_count]))
        remark_count++;
    int header = word ? word : MAX(remark_count, 1);
    if (header + 1 >= split->count || lines[header].width != 1 ||
        is_remark(sniffer, &lines[header]) || look_of(sniffer, &lines[header], 0) != LOOK_TEXT ||
        is_declared_name(sniffer, lines, 0) ||
        !field_boolean(sniffer->inference->options, "header", true))
        return 0;
    bool are_phrases = word || count_words(sniffer, lines) > count_words(sniffer, &lines[header]);
    for (int i = 0; i < header; i++)
        are_phrases &= count_words(sniffer, &lines[i]) > 1;
    int signs = are_phrases + (word > 0) + (remark_count > 1) +
                follows_only_gap(sniffer, split, header) +
                is_declared_name(sniffer, &lines[header], 0);
    return signs >= 2 && (are_phrases || header == 1) ? header : 0;
}

/* Lines above the table are remarks, of another width, or mostly empty. Dropping a row of data
 * would be a silent loss, so they go only if a clear header follows, or they are remarks that could
 * not be rows. */
static int find_table(struct sniffer *sniffer, const struct split *split)
{
    uint32_t width = commonest_width(split);
    bool only_remarks = true;
    for (int i = 0; width > 1 && i < MIN(split->count, MAX_TITLE_LINES); i++) {
        const struct csv_line *line = &split->lines[i];
        bool remark = is_remark(sniffer, line);
        if (i && is_clear_header(sniffer, split, i, width) &&
            !(remark && is_clear_header(sniffer, split, i + 1, width)))
            return i;
        bool fits = line->width == width && !is_separator_line(sniffer, line);
        if (i && fits && only_remarks && !remark)
            return i;
        only_remarks &= remark && !fits;
        /* A label and a value are a title only in a wider table. */
        uint32_t filled = count_filled(sniffer, line);
        if (fits && !remark && 2 * filled > width && (filled > 2 || filled == width))
            break;
    }
    int header = width == 1 ? find_lone_header(sniffer, split) : 0;
    if (header)
        return header;
    /* Excel's line is never a header. */
    const struct csv_line *top = split->lines;
    return split->count > 1 && is_separator_line(sniffer, top) &&
           csv_is_newline(sniffer->head->data[top->start + strlen("sep=,")]);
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
        split->first = find_table(sniffer, split);
    const struct csv_line *lines = split->lines + split->first;
    int count = split->count - split->first, regular_count = split->has_row_names;
    split->width = lines[0].width + split->has_row_names;
    for (int i = 0; i < count; i++)
        regular_count += lines[i].width &&
                         (lines[i].width == split->width || (lines[i].width == split->width + 1 &&
                                                             csv_ends_with_delimiter(&lines[i])));
    split->regular_share = (double)regular_count / count;
    const struct csv_line *row = &lines[count > 1];
    split->typed_share = (double)count_looks(sniffer, row, LOOK_TYPED) / MAX(row->width, 1);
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
        dialect.trim =
            other.width == plain.width ? is_better(&other, &plain) : !is_better(&plain, &other);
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

/* Whether a split at spaces gives mostly numbers or dates that are plainly apart. Digits in groups,
 * as in a telephone number, aren't lined up, and have no point before a space and no name each. */
static bool is_table_of_values(struct sniffer *sniffer, const struct split *split)
{
    const struct csv_line *top = &split->lines[split->first];
    const struct csv_line *row = &split->lines[MIN(split->first + 1, split->count - 1)];
    if (2 * split->typed_share < 1 || count_looks(sniffer, row, LOOK_TYPED) < 2)
        return false;
    bool is_apart = split->width > 2 && split->typed_share == 1 && looks_like_names(sniffer, top);
    for (const struct csv_line *line = row; line < split->lines + split->count; line++) {
        for (uint32_t field = 0; !is_apart && field + 1 < line->width; field++) {
            struct text_cell cell = line->cells[field];
            is_apart =
                cell.data[cell.length + 1] == ' ' || (memchr(cell.data, '.', cell.length) &&
                                                      look_of(sniffer, line, field) == LOOK_TYPED);
        }
    }
    return is_apart;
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
    if (!best->lines || best->width > 1 || best->typed_share > 0)
        return STATUS_OK;
    dialect.delimiter = ' ';
    TRY(try_delimiter(sniffer, dialect, &spaced, err));
    if (spaced.width > 1 && spaced.regular_share == 1 &&
        (best->broken_count || is_table_of_values(sniffer, &spaced)))
        *best = spaced;
    return STATUS_OK;
}

static bool is_repeated(const struct csv_line *first, const struct csv_line *line, uint32_t field)
{
    struct text_cell cell = first->cells[field];
    return field < line->width && cell.length == line->cells[field].length &&
           memcmp(cell.data, line->cells[field].data, cell.length) == 0;
}

/* Whether a field of the first line keeps coming back in its column, as values do and names don't.
 * But a form's check box is saved as its name or as nothing, and a whole header may be repeated. */
static bool has_recurring_field(const struct split *split)
{
    const struct csv_line *first = &split->lines[split->first], *end = split->lines + split->count;
    for (uint32_t field = 0; field < first->width; field++) {
        const struct csv_line *line = first + 1;
        int count = 0;
        for (; line < end && field < line->width && line->cells[field].length; line++)
            count += is_repeated(first, line, field) &&
                     !is_repeated(first, line, (field + 1) % first->width);
        if (line == end && count >= MAX(2, (end - first) / BODY_LINES))
            return true;
    }
    return false;
}

static bool has_header(struct sniffer *sniffer, const struct split *split)
{
    if (!split->count || split->has_row_names)
        return true;
    const struct csv_line *line = &split->lines[split->first];
    for (uint32_t field = 0; field < line->width; field++)
        if (is_declared_name(sniffer, line, field))
            return true;
    if (heads_typed_column(sniffer, split, split->first))
        return true;
    return count_looks(sniffer, line, LOOK_TYPED) ? has_number_labels(sniffer, line)
                                                  : !has_recurring_field(split);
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
        json_decref(value);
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
                        is_remark(sniffer, &split->lines[i]);
    if (only_remarks && !field_boolean(options, "header", true))
        suggest(options, "skip_remarks", json_true());
    int64_t skipped = 0;
    bool counts_lines =
        split->first && !(only_remarks && field_boolean(options, "skip_remarks", false));
    for (size_t at = sniffer->start; counts_lines && at < split->lines[split->first].start; at++)
        skipped += text_ends_line(sniffer->head->data + at);
    suggest(options, "skip_rows", json_integer(skipped));
}

static void record(struct sniffer *sniffer, const struct split *split, json_t *options)
{
    const struct csv_dialect *dialect = &split->dialect;
    char escape = dialect->escape ? dialect->escape : dialect->quote;
    suggest(options, "delimiter", json_stringn(&dialect->delimiter, 1));
    suggest(options, "quote", json_stringn(&dialect->quote, dialect->quote != 0));
    suggest(options, "escape", json_stringn(&escape, escape != 0));
    suggest(options, "header", json_boolean(has_header(sniffer, split)));
    record_titles(sniffer, split, options);
    if (dialect->trim)
        suggest(options, "trim", json_true());
    if (split->has_row_names)
        suggest(options, "row_names", json_true());
    else if (has_trailing_delimiter(sniffer, split, field_boolean(options, "header", true)))
        suggest(options, "trailing_delimiter", json_true());
}

enum status csv_sniff(struct inference *inference, const struct text_chunk *head,
                      const struct reading *reading, struct error *err)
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
        record(&sniffer, &best, inference->options);
    memory_free(sniffer.marks.items);
    arena_destroy(arena);
    return status;
}
