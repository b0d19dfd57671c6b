/* engine/source/text/tally.h: counting what a column's values look like, and choosing the type
 * that holds them all. Each thread keeps its own tallies, and they are merged at the end. */
#pragma once

#include "engine/source/text/settings.h"

enum value_kind {
    KIND_TEXT,
    KIND_BOOLEAN,
    KIND_INTEGER,
    KIND_POINT,   /* 1.5 or 1e3 */
    KIND_COMMA,   /* 1,5 */
    KIND_SPECIAL, /* NaN or an infinity */
    KIND_GROUPED, /* 1,234.5 */
    KIND_AMOUNT,  /* $5, 5% or 5 kg */
    KIND_CODE,    /* 007 */
    KIND_TIME,
    KIND_MISSING, /* NA, or another word that often stands for no value */
    KIND_COUNT,
};

#define KINDS_ALL ((1U << KIND_COUNT) - 1)

/* A place in one of the files that are being registered. */
struct text_place {
    int file;
    int64_t offset;
};

static inline bool text_place_before(struct text_place a, struct text_place b)
{
    return a.file != b.file ? a.file < b.file : a.offset < b.offset;
}

/* What the tallies of one column may take its values for. Immutable. */
struct tally_rules {
    struct text_column column;
    bool mark_is_given, plus_is_given;
    bool only_iso; /* No option can name this column, so it can have no other spelling of time. */
    struct time_format given[2]; /* The user's date_format and timestamp_format. */
    const struct time_format *spellings;
};

/* The spellings of time that inference knows, to be shared by all rules. */
const struct time_format *tally_spellings(struct arena *arena);
/* Fills the rest of the rules, for a column's name. spellings must be set. */
enum status tally_rules_prepare(struct arena *arena, const struct reading *reading,
                                const char *name, struct tally_rules *rules, struct error *err);

struct kind_count {
    int64_t count;
    struct text_place first;
    char example[40];
};

/* Start from {.rules = ...}. */
struct tally {
    const struct tally_rules *rules;
    int64_t value_count; /* Not NULL. */
    struct kind_count kinds[KIND_COUNT];
    uint64_t magnitude; /* Of the largest integer, less one if it is negative. It saturates. */
    uint32_t whole_digits, scale;
    bool has_exponent, exceeds_double, has_rounded_fraction, has_plus, has_minus;
    /* Whether a point or a comma was seen that can't be a thousands mark. */
    bool sure_point, sure_comma;
    int64_t *time_counts; /* For each spelling; made for the first time. */
    int last_spelling;
    bool has_zone, has_nanoseconds;
};

/* Counts a value that isn't NULL as the first of `kinds`, a set of bits, that it can be, or else
 * as text. Returns that. */
enum value_kind tally_add(struct tally *tally, struct arena *arena, struct text_cell cell,
                          unsigned kinds, struct text_place place);
/* A decimal mark and a thousands mark with which it is a number of several groups, or NULL. */
const char *const *tally_find_marks(struct text_cell cell, bool has_decimal_point);
/* Whether it has so much text that no more values can matter. */
static inline bool tally_is_settled(const struct tally *tally)
{
    int64_t count = tally->kinds[KIND_TEXT].count + tally->kinds[KIND_CODE].count +
                    tally->kinds[KIND_AMOUNT].count;
    return count > 1000 && count > tally->value_count / 2;
}
void tally_merge(struct tally *into, struct arena *arena, const struct tally *from);

/* What is known of all the columns together. */
struct tally_context {
    bool sampled;
    bool decimal_commas; /* Some column certainly has them. */
    bool commas_separate;
};

struct verdict {
    const struct type *type;
    const char *time_format, *decimal_mark; /* Or NULL where they don't apply. */
    bool has_plus_signs;                    /* Of a number. */
    const char *note; /* Or NULL. It says why the type is STRING, and advice follows. */
    /* If set, the note ends with where this lies and then the advice. */
    const struct kind_count *odd;
    const char *advice;
};

bool tally_has_decimal_commas(const struct tally *tally);
struct verdict tally_judge(const struct tally *tally, struct tally_context context,
                           struct arena *arena);
/* Finds how a column of a declared type is spelled. Fails if its dates are ambiguous. */
enum status tally_judge_declared(const struct tally *tally, struct tally_context context,
                                 const struct type *type, struct arena *arena,
                                 struct verdict *verdict, struct error *err);
