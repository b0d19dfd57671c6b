/* engine/source/text/verdict.c: from a column's tally to its type. Where a type would take a guess
 * or lose something, the column stays a STRING and a note says why. */
#include "engine/source/text/spelling.h"
#include "engine/source/text/tally.h"

/* When only samples were seen, an INT must have this much room to grow. */
#define SAMPLED_HEADROOM 1000
#define COMPACT_DATE "yyyyMMdd"

#define NUMBER_KINDS (1U << KIND_INTEGER | 1U << KIND_POINT | 1U << KIND_COMMA | 1U << KIND_SPECIAL)

static int64_t count_of(const struct tally *tally, unsigned kinds)
{
    int64_t count = 0;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        count += kinds >> kind & 1 ? tally->kinds[kind].count : 0;
    return count;
}

static const struct kind_count *first_of(const struct tally *tally, unsigned kinds)
{
    const struct kind_count *first = NULL;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        const struct kind_count *count = &tally->kinds[kind];
        if (kinds >> kind & 1 && count->count &&
            (!first || text_place_before(count->first, first->first)))
            first = count;
    }
    return first;
}

static struct verdict text_because(const char *note, const struct kind_count *odd,
                                   const char *advice)
{
    return (struct verdict){
        .type = type_of(TYPE_STRING), .note = note, .odd = odd, .advice = advice};
}

static const char *counted_values(struct arena *arena, int64_t count, bool sampled)
{
    return arena_printf(arena, "%lld %s%s", (long long)count, sampled ? "sampled " : "",
                        count == 1 ? "value" : "values");
}

bool tally_has_decimal_commas(const struct tally *tally)
{
    return tally->sure_comma && !tally->sure_point &&
           count_of(tally, NUMBER_KINDS | 1U << KIND_GROUPED) > tally->value_count / 2;
}

static const struct type *number_type(const struct tally *tally, bool sampled)
{
    if (tally->kinds[KIND_INTEGER].count == tally->value_count) {
        if (tally->magnitude <= INT32_MAX / (sampled ? SAMPLED_HEADROOM : 1))
            return type_of(TYPE_INT);
        return tally->magnitude <= INT64_MAX ? type_of(TYPE_BIGINT)
                                             : type_decimal(DECIMAL_MAX_PRECISION, 0);
    }
    bool fixed = !tally->has_exponent && !tally->kinds[KIND_SPECIAL].count &&
                 tally->whole_digits + tally->scale <= DECIMAL_MAX_PRECISION;
    if (tally->exceeds_double && fixed)
        return type_decimal(DECIMAL_MAX_PRECISION, tally->scale);
    bool is_rounded = tally->magnitude >> 53 || tally->has_rounded_fraction;
    return is_rounded && !tally->rules->column.allow_rounding ? NULL : type_of(TYPE_DOUBLE);
}

static struct verdict text_for_marks(const struct tally *tally, const char *note,
                                     enum value_kind kind, struct arena *arena)
{
    const struct kind_count *odd = &tally->kinds[kind];
    const char *const *marks =
        tally_find_marks((struct text_cell){odd->example, strlen(odd->example)}, tally->sure_point);
    return text_because(
        note, odd,
        marks ? arena_printf(arena,
                             "To read numbers, set the option decimal_mark to \"%s\" and "
                             "thousands_mark to \"%s\", if that is what they mean.",
                             marks[0], marks[1])
              : "Set the options decimal_mark and thousands_mark to read numbers.");
}

static struct verdict judge_numbers(const struct tally *tally, struct tally_context context,
                                    struct arena *arena)
{
    bool commas = tally->kinds[KIND_COMMA].count, points = tally->kinds[KIND_POINT].count;
    if (tally->kinds[KIND_GROUPED].count || (commas && tally->sure_point))
        return text_for_marks(tally, "its numbers have thousands marks",
                              tally->kinds[KIND_GROUPED].count ? KIND_GROUPED : KIND_COMMA, arena);
    if (commas && (points || context.commas_separate || !context.decimal_commas))
        return text_for_marks(tally, "its commas could be decimal or thousands marks", KIND_COMMA,
                              arena);
    if (points && !tally->sure_point && !tally->has_exponent && context.decimal_commas &&
        !tally->rules->mark_is_given)
        return text_for_marks(tally, "its points could be decimal or thousands marks", KIND_POINT,
                              arena);
    bool is_signed =
        tally->rules->plus_is_given ? tally->rules->column.allow_plus_signs : tally->has_minus;
    if (tally->has_plus && !is_signed && tally->kinds[KIND_INTEGER].count == tally->value_count)
        return text_because("its plus signs could be part of a code, as in +44", NULL,
                            "Set the option allow_plus_signs to read numbers.");
    struct verdict verdict = {.type = number_type(tally, context.sampled),
                              .has_plus_signs = tally->has_plus && is_signed};
    if (!verdict.type)
        return text_because("no numeric type holds every digit of all its numbers", NULL,
                            "Set the option allow_rounding to read it as a DOUBLE.");
    if (commas || points)
        verdict.decimal_mark = commas || tally->rules->column.decimal_mark == ',' ? "," : ".";
    else if (context.decimal_commas && !tally->rules->mark_is_given)
        verdict.decimal_mark = ","; /* So that a later 1.000 is refused and not read as 1. */
    return verdict;
}

static int64_t count_of_form(const struct tally *tally, int form)
{
    const int64_t *counts = &tally->time_counts[form * CLOCK_COUNT];
    return counts[CLOCK_NONE] + MAX(counts[CLOCK_24], counts[CLOCK_12]);
}

static int commonest_form(const struct tally *tally)
{
    int best = 0;
    for (int form = 1; form < FORM_COUNT; form++)
        if (count_of_form(tally, form) > count_of_form(tally, best))
            best = form;
    return best;
}

static bool form_has_clock(const struct tally *tally, int form)
{
    return form == FORM_GIVEN_TIMESTAMP ||
           count_of_form(tally, form) > tally->time_counts[form * CLOCK_COUNT];
}

static const char *pattern_of(const struct tally *tally, int form, struct arena *arena)
{
    if (form < FORM_FIRST_PATTERN)
        return form == FORM_ISO ? TIME_FORMAT_ISO : tally->rules->given[form].text;
    const int64_t *counts = &tally->time_counts[form * CLOCK_COUNT];
    if (!form_has_clock(tally, form))
        return date_forms[form];
    const char *clock = clock_forms[counts[CLOCK_12] > counts[CLOCK_24] ? CLOCK_12 : CLOCK_24];
    return arena_printf(arena, counts[CLOCK_NONE] ? "%s[%s]" : "%s%s", date_forms[form], clock);
}

/* Why reading in that form would be a guess, or NULL. `option` is the one that would settle it. */
static const char *doubt_about(const struct tally *tally, int form, const char *option,
                               struct arena *arena, const char **advice)
{
    bool either = form >= FORM_FIRST_AMBIGUOUS &&
                  count_of_form(tally, form ^ 1) == count_of_form(tally, form);
    if (!either && form < FORM_FIRST_SHORT_YEAR)
        return NULL;
    *advice = arena_printf(
        arena, "If they are dates, set the option %s to \"%s\"%s.%s", option,
        pattern_of(tally, form, arena),
        either ? arena_printf(arena, " or \"%s\"", pattern_of(tally, form ^ 1, arena)) : "",
        form >= FORM_FIRST_SHORT_YEAR ? " That reads the years as 2000 to 2099." : "");
    return either ? "its dates are ambiguous: they could be day-first or month-first"
                  : "its dates have two-digit years";
}

static struct verdict judge_times(const struct tally *tally, struct arena *arena)
{
    int form = commonest_form(tally);
    bool has_clock = form_has_clock(tally, form);
    const char *option = has_clock ? "timestamp_format" : "date_format", *advice = NULL;
    if (count_of_form(tally, form) < tally->value_count)
        return text_because("its dates are spelled in more than one way", NULL,
                            arena_printf(arena, "%lld of %lld fit the %s \"%s\".",
                                         (long long)count_of_form(tally, form),
                                         (long long)tally->value_count, option,
                                         pattern_of(tally, form, arena)));
    const char *doubt = doubt_about(tally, form, option, arena, &advice);
    if (doubt)
        return text_because(doubt, NULL, advice);
    if (tally->has_nanoseconds && !tally->rules->column.allow_rounding)
        return text_because("its times have nanoseconds, which a TIMESTAMP would cut off", NULL,
                            "Set the option allow_rounding to read them to the microsecond.");
    bool has_zone = tally->has_zone || tally->rules->column.zone_is_given;
    enum type_id id = !has_clock ? TYPE_DATE : has_zone ? TYPE_TIMESTAMP : TYPE_TIMESTAMP_NTZ;
    return (struct verdict){.type = type_of(id), .time_format = pattern_of(tally, form, arena)};
}

struct verdict tally_judge(const struct tally *tally, struct tally_context context,
                           struct arena *arena)
{
    static const struct {
        unsigned kinds;
        const char *noun;
    } families[] = {{NUMBER_KINDS | 1U << KIND_GROUPED, "a number"},
                    {1U << KIND_TIME, "a date or time"},
                    {1U << KIND_BOOLEAN, "true or false"}};
    int64_t total = tally->value_count, codes = tally->kinds[KIND_CODE].count;
    const struct kind_count *missing = &tally->kinds[KIND_MISSING];
    if (total == tally->kinds[KIND_SPECIAL].count)
        return text_because(NULL, NULL, NULL);
    if (codes && count_of(tally, families[0].kinds) + codes == total)
        return text_because(arena_printf(arena, "of leading zeros in %s",
                                         counted_values(arena, codes, context.sampled)),
                            &tally->kinds[KIND_CODE],
                            "Set the option allow_leading_zeros to read numbers.");
    if (tally->kinds[KIND_AMOUNT].count > total / 2)
        return text_because("its numbers have a currency sign or a unit",
                            &tally->kinds[KIND_AMOUNT],
                            "In SQL, take that off with replace() and CAST the rest.");
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        int64_t odd_count = total - count_of(tally, families[i].kinds);
        if (!odd_count)
            return i == 0   ? judge_numbers(tally, context, arena)
                   : i == 1 ? judge_times(tally, arena)
                            : (struct verdict){.type = type_of(TYPE_BOOLEAN)};
        bool are_missing = odd_count < total && odd_count == missing->count;
        if (odd_count <= total / 2 || are_missing)
            return text_because(
                arena_printf(arena, "%s %s not %s",
                             counted_values(arena, odd_count, context.sampled),
                             odd_count == 1 ? "is" : "are", families[i].noun),
                first_of(tally, ~families[i].kinds),
                are_missing
                    ? arena_printf(
                          arena, "If \"%s\" stands for no value, set the option null_value to it.",
                          missing->example)
                    : "To read the rest, declare the type in a schema and set the option "
                      "on_error to \"null\" or \"skip\".");
    }
    return text_because(NULL, NULL, NULL);
}

enum status tally_judge_declared(const struct tally *tally, struct tally_context context,
                                 const struct type *type, struct arena *arena,
                                 struct verdict *verdict, struct error *err)
{
    const struct tally_rules *rules = tally->rules;
    *verdict = (struct verdict){.type = type};
    if (type_is_numeric(type)) {
        bool commas = rules->mark_is_given ? rules->column.decimal_mark == ','
                                           : context.decimal_commas && !context.commas_separate &&
                                                 !tally->sure_point;
        /* For an integer too, so that 1.000 is refused and not read as 1. */
        if (commas || !type_is_integer(type))
            verdict->decimal_mark = commas ? "," : ".";
    }
    if (!text_type_is_time(type))
        return STATUS_OK;
    const char *given = rules->given[type->id != TYPE_DATE].text, *advice = NULL;
    /* A day-first or month-first date never fits this, since 19 and 20 are no months. */
    bool is_compact = type->id == TYPE_DATE && tally->whole_digits == strlen(COMPACT_DATE);
    verdict->time_format = given ? given : is_compact ? COMPACT_DATE : TIME_FORMAT_ISO;
    if (given || !tally->time_counts)
        return STATUS_OK;
    int form = commonest_form(tally);
    const char *option = type->id == TYPE_DATE ? "date_format" : "timestamp_format";
    const char *doubt = doubt_about(tally, form, option, arena, &advice);
    if (doubt)
        return error_set(err, STATUS_INVALID_OPTION, advice, "cannot read column \"%.100s\": %s",
                         rules->column.name, doubt);
    verdict->time_format = pattern_of(tally, form, arena);
    return STATUS_OK;
}
