/* engine/source/text/settings.h: the options that CSV and JSON share, checked and made ready. */
#pragma once

#include "base/fields.h"
#include "engine/source/format.h"
#include "engine/source/text/convert.h"

/* Rows for a format's own list of rules. An object gives a value for each column by name. */
#define TEXT_OPTION_RULES                                                                          \
    {"encoding", SHAPE_STRING}, {"on_error", SHAPE_STRING}, {"time_zone", SHAPE_STRING},           \
        {"date_format", SHAPE_STRING | SHAPE_OBJECT},                                              \
        {"timestamp_format", SHAPE_STRING | SHAPE_OBJECT}, {"allow_rounding", SHAPE_BOOLEAN},      \
        {"allow_plus_signs", SHAPE_BOOLEAN | SHAPE_ARRAY},                                         \
    {                                                                                              \
        "allow_leading_zeros", SHAPE_BOOLEAN                                                       \
    }

enum on_error { ON_ERROR_FAIL, ON_ERROR_NULL, ON_ERROR_SKIP };

/* A format's settings start with this. */
struct text_settings {
    const struct text_syntax *syntax;
    const char *encoding; /* NULL for UTF-8. */
    enum on_error on_error;
    struct text_column defaults;       /* For a value that has no option of its own. */
    const struct text_column *columns; /* By schema position. */
};

/* fields_check, with advice for the options of other programs. */
enum status text_check_options(const json_t *options, const struct field_rule *rules,
                               struct error *err);

/* The options have passed text_check_options. */
enum status text_settings_prepare(struct arena *arena, const struct reading *reading,
                                  const struct text_syntax *syntax, struct text_settings *settings,
                                  struct error *err);

/* Fails with STATUS_INVALID_SCHEMA for a column whose type the format can't hold. */
enum status text_check_types(struct arena *arena, const struct reading *reading,
                             bool (*is_readable)(const struct type *type), struct error *err);

/* What an option says for one column, or NULL. */
const char *text_column_option(const json_t *options, const char *option, const char *column);
bool text_allows_plus_signs(const json_t *options, const char *column);
/* Fails if an option is given for a column that the schema lacks. */
enum status text_check_option_columns(const json_t *options, const struct schema *schema,
                                      struct error *err);
