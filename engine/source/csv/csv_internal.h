/* engine/source/csv/csv_internal.h: what the CSV reader's files share. */
#pragma once

#include "base/map.h"
#include "engine/source/csv/csv.h"
#include "engine/source/csv/scan.h"

/* It bounds what a quote that is never closed can cost. */
#define CSV_MAX_ROW_BYTES (64 * MIB)

#define CSV_ALIKE_HINT                                                                             \
    "The files of a dataset must be alike in header, delimiter, quotes and title rows. To leave "  \
    "other files out, use a glob such as folder/*.csv."

struct csv_settings {
    struct text_settings text;
    struct csv_dialect dialect;
    bool header, row_names, trailing_delimiter, skip_empty_rows, skip_remarks;
    bool keep_blank_lines; /* In a file of one column. Then "" is the empty string. */
    uint32_t column_count; /* 0 until the columns are known. */
    int64_t skip_rows;
    /* From a name in a header to its column among text.columns. */
    struct map columns_by_header;
};

/* The detail of one file's text_layout. */
struct csv_layout {
    uint32_t width;    /* The fields in a row, without an empty one after a trailing delimiter. */
    const int *fields; /* For each column its field or -1; or NULL when they are in order. */
};

struct csv_reader {
    struct text_reader text;
    /* A row's marks follow one that lies before its first byte, with only line endings between, and
     * with nothing between where blank lines are kept. */
    struct csv_marks marks;
    /* For each row, its first mark and how many of its fields can be read. */
    struct csv_row {
        uint32_t mark, width;
    } * rows;
};

/* One row on its own, for headers and for guessing the dialect. */
struct csv_line {
    struct text_cell *cells;
    uint32_t width;
    uint32_t start, end;
    enum csv_outcome outcome; /* Only CSV_STOPPED has cells. */
};

/* header.c */

/* Reads the row at or after `at`. At the end of the text, the outcome is CSV_CUT_OFF. */
enum status csv_read_line(const struct csv_dialect *dialect, const struct text_chunk *chunk,
                          size_t at, struct csv_marks *marks, struct arena *arena,
                          struct csv_line *line, struct error *err);
bool csv_ends_with_delimiter(const struct csv_line *line);
/* Where the text resumes after that many lines, or its length if it ends first. */
size_t csv_skip_lines(const struct text_chunk *chunk, int64_t count);
/* Where the line ending at that place is over, or 0 if that takes more text to tell. */
size_t csv_line_end(const struct text_chunk *chunk, size_t at);
/* Whether a line starts as a comment does, or as the one that tells Excel the delimiter. */
bool csv_is_remark(const char *line);
const char *csv_unnamed(struct arena *arena, int position);
/* Gives a name for each field of a file's first row, or none if it has no rows, and where its data
 * starts. Without a header the names are _c0, _c1 and so on. */
enum status csv_read_names(const struct csv_settings *settings, struct text_head *head,
                           struct arena *arena, struct name_list *names, int64_t *first_row,
                           struct error *err);
enum status csv_read_head(struct text_head *head, const struct reading *reading,
                          struct arena *arena, struct text_layout *layout,
                          struct name_list *unknown_columns, struct error *err);

/* rows.c */

uint32_t csv_guess_start(struct text_reader *reader);
enum status csv_find_rows(struct text_reader *text, const struct text_chunk *chunk, bool lenient,
                          struct text_rows *rows, struct error *err);
uint32_t csv_row_start(const struct text_reader *text, uint32_t row);
/* A column's cells in the listed rows. */
void csv_cells(const struct csv_reader *reader, int column, const uint32_t *rows, size_t count,
               struct arena *scratch, struct text_cell *cells);
enum status csv_refuse_quotes(enum csv_outcome outcome, struct error *err);

/* format.c */

/* Reads the dialect. What the options lack is as in RFC 4180. */
enum status csv_dialect_from_options(const json_t *options, struct csv_dialect *dialect,
                                     struct error *err);

/* sniff.c */

/* Adds to the options what they don't say of the dialect, the title rows and the header, from the
 * head of one file. Also says whether it added a header that nothing in the file bears out. */
enum status csv_sniff(struct inference *inference, const struct text_chunk *head,
                      const struct reading *reading, bool *assumes_names, struct error *err);

/* infer.c */

enum status csv_infer(struct inference *inference, struct error *err);
