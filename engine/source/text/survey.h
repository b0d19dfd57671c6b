/* engine/source/text/survey.h: the pass over a dataset's rows that inference makes, and recording
 * what it concluded. */
#pragma once

#include "engine/source/text/tally.h"
#include "engine/source/text/text.h"

/* Every row is seen of files that together have up to this much text. Tests lower it. */
extern size_t text_survey_bytes;

struct survey {
    struct inference *inference;
    /* A prepared reading that is good enough to find the rows. */
    const struct reading *reading;
    /* Takes the rows that the reader has loaded. Each lane has an arena that lasts as long as the
     * inference's. */
    enum status (*visit)(struct survey *survey, int lane, struct arena *arena,
                         struct text_reader *reader, int file, struct error *err);
    bool declared; /* The schema came with the request. */
    bool sampled;  /* Out: some rows were left out. */
};

/* Adds the options that have a default to the inference's, before its schema is inferred. */
void survey_default_options(struct inference *inference);

enum status survey_run(struct survey *survey, struct error *err);

/* Names one of the inference's files in err, and returns the status. */
enum status survey_blame(const struct inference *inference, int file, enum status status,
                         struct error *err);
/* As text_line_at. */
int64_t survey_line_at(const struct survey *survey, struct text_place place);
/* Fails if the loaded rows aren't UTF-8, unless on_error deals with that. */
enum status survey_check_utf8(struct text_reader *reader, struct error *err);

/* Gives the inference's schema the verdicts' types, one for each column, and records their
 * spellings in its options and their notes. */
void survey_conclude(const struct survey *survey, const struct verdict *verdicts);
/* After that, appends to a column's note. The text must last as long as the inference's arena. */
void survey_add_note(struct inference *inference, int column, const char *note);

/* Makes the names distinct whatever their letter case, by adding _1, _2 and so on to later ones. */
void survey_distinguish_names(struct arena *arena, const char **names, int count);

/* The largest of the first files, which shows the most: others may be empty, or only a header. */
int survey_telling_file(const struct inference *inference);
typedef enum status survey_head_fn(struct survey *survey, int file, struct text_head *head,
                                   struct error *err);
/* Calls `use` with at least that many bytes of a file's text, or all. */
enum status survey_head(struct survey *survey, int number, size_t bytes, survey_head_fn *use,
                        struct error *err);
