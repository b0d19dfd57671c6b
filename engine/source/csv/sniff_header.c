/* engine/source/csv/sniff_header.c: telling titles, a header and rows apart in the head of a file.
 */
#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "engine/source/csv/sniff.h"

#define MAX_TITLE_LINES 50
/* How many rows under a line show what its columns hold. */
#define BODY_LINES 20
/* A word above this many numbers or dates, and no other text, is likely their header. */
#define MIN_TYPED_LINES 3
/* A field that is in one of this many rows is a value. */
#define RECURRENCE_LINES 20

enum look sniff_look(struct sniffer *sniffer, const struct csv_line *line, uint32_t field)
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

uint32_t sniff_count_looks(struct sniffer *sniffer, const struct csv_line *line, enum look look)
{
    uint32_t count = 0;
    for (uint32_t field = 0; field < line->width; field++)
        count += sniff_look(sniffer, line, field) == look;
    return count;
}

/* Whether the line has a word above a column of numbers, dates or the like. */
static bool heads_typed_column(struct sniffer *sniffer, const struct split *split, int index)
{
    for (uint32_t field = 0; field < split->lines[index].width; field++) {
        if (sniff_look(sniffer, &split->lines[index], field) != LOOK_TEXT)
            continue;
        int counts[3] = {0};
        for (int i = index + 1; i < MIN(split->count, index + 1 + BODY_LINES); i++)
            counts[sniff_look(sniffer, &split->lines[i], field)]++;
        if (counts[LOOK_TYPED] > 2 * counts[LOOK_TEXT])
            return true;
    }
    return false;
}

/* Whether the line's numbers are labels: rising years, or 0, 1, 2 after an empty corner. */
static bool has_number_labels(struct sniffer *sniffer, const struct csv_line *line)
{
    int64_t count = 0, previous = 0;
    bool years = true, positions = sniff_look(sniffer, line, 0) == LOOK_EMPTY;
    for (uint32_t field = 0; field < line->width; field++) {
        struct text_cell cell = text_cell_trim(line->cells[field]);
        int64_t label;
        if (sniff_look(sniffer, line, field) != LOOK_TYPED)
            continue;
        if (!parse_integer(cell.data, cell.length, &label))
            return false;
        years &= label >= 1800 && label <= 2200 && label > previous;
        positions &= label == count++;
        previous = label;
    }
    return count >= 2 && (years || positions);
}

bool sniff_looks_like_names(struct sniffer *sniffer, const struct csv_line *line)
{
    return !sniff_count_looks(sniffer, line, LOOK_TYPED) || has_number_labels(sniffer, line);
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
        line_ends += text_ends_line(sniffer->head->data + at) &&
                     !csv_starts_comment(&split->dialect, sniffer->head->data[at + 1]);
    return line_ends > 1 || sniff_count_looks(sniffer, above, LOOK_EMPTY) == above->width;
}

/* The line that tells Excel the delimiter. */
static bool is_separator_line(const struct sniffer *sniffer, const struct csv_line *line)
{
    return strncasecmp(sniffer->head->data + line->start, "sep=", 4) == 0;
}

static uint32_t count_filled(struct sniffer *sniffer, const struct csv_line *line)
{
    return line->width - sniff_count_looks(sniffer, line, LOOK_EMPTY);
}

/* Whether a line after the first is plainly the header of a table of that width. */
static bool is_clear_header(struct sniffer *sniffer, const struct split *split, int index,
                            uint32_t width)
{
    const struct csv_line *line = &split->lines[index];
    return index < split->count && (line->width == width || line->width + 1 == width) &&
           2 * count_filled(sniffer, line) > width && sniff_looks_like_names(sniffer, line) &&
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

/* How it is spelled: whether it starts in lower case, and has digits, spaces or punctuation. */
static unsigned shape_of(struct text_cell cell)
{
    unsigned shape = cell.length && islower((uint8_t)*cell.data);
    for (uint32_t i = 0; i < cell.length; i++) {
        uint8_t byte = cell.data[i];
        shape |= isdigit(byte) ? 2 : byte == ' ' ? 4 : ispunct(byte) ? 8 : 0;
    }
    return shape;
}

/* Whether each field of the line is spelled like some value below it. */
static bool resembles_rows(const struct split *split, int index)
{
    const struct csv_line *top = &split->lines[index], *end = split->lines + split->count;
    for (uint32_t field = 0; field < top->width; field++) {
        const struct csv_line *row = top + 1;
        unsigned shape = shape_of(top->cells[field]);
        while (row < end && (field >= row->width || shape_of(row->cells[field]) != shape))
            row++;
        if (row == end)
            return false;
    }
    return true;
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
        enum look look = sniff_look(sniffer, &split->lines[i], 0);
        if (look == LOOK_TEXT)
            return typed_count >= MIN_TYPED_LINES && i < MAX_TITLE_LINES ? i : 0;
        typed_count += look == LOOK_TYPED;
    }
    return 0;
}

/* Above a single column, a title and a header look much like a header and a row. So it takes two
 * signs to leave lines out, and words alone never do: "Test score", "absent", 90, 85 is a table. */
static int find_lone_header(struct sniffer *sniffer, const struct split *split)
{
    const struct csv_line *lines = split->lines;
    int remark_count = 0, word = find_word_above_values(sniffer, split);
    while (remark_count < MIN(split->count, MAX_TITLE_LINES) &&
           is_remark(sniffer, &lines[remark_count]))
        remark_count++;
    int header = word ? word : MAX(remark_count, 1);
    if (header + 1 >= split->count || lines[header].width != 1 ||
        is_remark(sniffer, &lines[header]) || sniff_look(sniffer, &lines[header], 0) != LOOK_TEXT ||
        is_declared_name(sniffer, lines, 0) ||
        !field_boolean(sniffer->inference->options, "header", true))
        return 0;
    bool are_phrases = word || count_words(sniffer, lines) > count_words(sniffer, &lines[header]);
    for (int i = 0; i < header; i++)
        are_phrases &= count_words(sniffer, &lines[i]) > 1;
    bool is_declared = is_declared_name(sniffer, &lines[header], 0);
    /* One blank line may be a NULL, so what follows it must stand out from the rows. */
    bool is_set_apart = follows_only_gap(sniffer, split, header) &&
                        (word || is_declared || remark_count || !resembles_rows(split, header));
    int firm_signs = (remark_count > 1) + is_set_apart + is_declared;
    bool has_two_signs = firm_signs && firm_signs + are_phrases + (word > 0) >= 2;
    return has_two_signs && (are_phrases || header == 1) ? header : 0;
}

/* Lines above the table are remarks, of another width, or mostly empty. Dropping a row of data
 * would be a silent loss, so they go only if a clear header follows, or they are remarks that could
 * not be rows. */
int sniff_find_table(struct sniffer *sniffer, const struct split *split)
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
        if (line == end && count >= MAX(2, (end - first) / RECURRENCE_LINES))
            return true;
    }
    return false;
}

enum heading sniff_heading(struct sniffer *sniffer, const struct split *split)
{
    if (!split->count || split->has_row_names)
        return HEADING_NAMES;
    const struct csv_line *line = &split->lines[split->first];
    for (uint32_t field = 0; field < line->width; field++)
        if (is_declared_name(sniffer, line, field))
            return HEADING_NAMES;
    if (heads_typed_column(sniffer, split, split->first))
        return HEADING_NAMES;
    if (sniff_count_looks(sniffer, line, LOOK_TYPED))
        return has_number_labels(sniffer, line) ? HEADING_NAMES : HEADING_NONE;
    /* With no header, nothing would show that a later file lacks the title, and loses rows. */
    bool has_title = split->first && !is_remark(sniffer, line - 1);
    bool is_row = !has_title && has_recurring_field(split) && resembles_rows(split, split->first);
    return is_row ? HEADING_NONE : HEADING_NAMES_ASSUMED;
}
