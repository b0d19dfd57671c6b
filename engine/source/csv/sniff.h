/* engine/source/csv/sniff.h: what sniff.c, which picks a dialect, shares with sniff_header.c. */
#pragma once

#include "engine/source/csv/csv_internal.h"
#include "engine/source/text/tally.h"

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

/* A typed field is a number, a date or the like. */
enum look { LOOK_EMPTY, LOOK_TEXT, LOOK_TYPED };

enum look sniff_look(struct sniffer *sniffer, const struct csv_line *line, uint32_t field);
uint32_t sniff_count_looks(struct sniffer *sniffer, const struct csv_line *line, enum look look);
bool sniff_looks_like_names(struct sniffer *sniffer, const struct csv_line *line);

/* The table's first line, below any titles. */
int sniff_find_table(struct sniffer *sniffer, const struct split *split);
/* HEADING_NAMES_ASSUMED: the line is text above text, and nothing shows it to be a row. */
enum heading { HEADING_NONE, HEADING_NAMES, HEADING_NAMES_ASSUMED };
enum heading sniff_heading(struct sniffer *sniffer, const struct split *split);
