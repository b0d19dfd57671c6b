/* engine/function/aggregate/statistics.c: variance, shape, correlation and regression.
 *
 * States hold the mean and sums of powers of the distances from it, updated by Welford's method,
 * so that a large mean doesn't drown a small spread. */
#include <math.h>

#include "engine/function/aggregate/loops.h"

enum statistic {
    VAR_POP,
    VAR_SAMP,
    STDDEV_POP,
    STDDEV_SAMP,
    SKEWNESS,
    KURTOSIS,
    /* Of pairs. */
    COVAR_POP,
    COVAR_SAMP,
    CORR,
    REGR_R2,
    REGR_SLOPE,
    REGR_INTERCEPT,
    REGR_SXX,
    REGR_SXY,
    REGR_SYY,
};

struct spread {
    int64_t count;
    double mean, squares;
};

struct shape {
    struct spread spread;
    double cubes, fourths;
};

/* y is the first argument, as in regr_slope(y, x). */
enum { Y, X };
typedef double both __attribute__((vector_size(2 * sizeof(double)), aligned(sizeof(double))));

struct pairs {
    int64_t count;
    both means, squares;
    double products;
};

static ALWAYS_INLINE double number_at(const struct aggregate_input *input, int arg, size_t row)
{
    return ((const double *)input->args[arg].values)[row];
}

/* Returns the number's distance from the old mean. */
static ALWAYS_INLINE double spread_add(struct spread *spread, double number)
{
    double delta = number - spread->mean, share = delta / (double)++spread->count;
    spread->mean += share;
    spread->squares += delta * (delta - share);
    return delta;
}

/* Neither is empty. Returns the distance between their means. */
static ALWAYS_INLINE double spread_join(struct spread *spread, const struct spread *other)
{
    double mine = (double)spread->count, theirs = (double)other->count;
    double delta = other->mean - spread->mean, share = delta / (mine + theirs);
    spread->count += other->count;
    spread->mean += share * theirs;
    spread->squares += other->squares + delta * share * mine * theirs;
    return delta;
}

/* Settles a merge in which a side is empty, and returns whether it was one. */
static ALWAYS_INLINE bool merge_empty(void *into, const void *from, size_t bytes)
{
    if (((const struct spread *)from)->count == 0)
        return true;
    if (((const struct spread *)into)->count != 0)
        return false;
    memcpy(into, from, bytes);
    return true;
}

/* ---- Variance ---- */

static ALWAYS_INLINE void spread_step(const struct aggregate_input *input, void *state, size_t row)
{
    spread_add(state, number_at(input, 0, row));
}

static ALWAYS_INLINE void merge_spread_step(const struct aggregate_merge *merge, void *into,
                                            const void *from)
{
    (void)merge;
    if (!merge_empty(into, from, sizeof(struct spread)))
        spread_join(into, from);
}

/* Two passes with no division in them. Measuring from the first number keeps equal ones exact. */
static struct spread spread_of_run(const double *numbers, const uint32_t *rows, struct row_run run)
{
    double origin = numbers[rows ? rows[run.begin] : run.begin], sum = 0;
    for (size_t i = run.begin; i < run.end; i++)
        sum += numbers[rows ? rows[i] : i] - origin;
    struct spread spread = {run.end - run.begin, origin + sum / (run.end - run.begin)};
    for (size_t i = run.begin; i < run.end; i++) {
        double delta = numbers[rows ? rows[i] : i] - spread.mean;
        spread.squares += delta * delta;
    }
    return spread;
}

static void update_spread(const struct aggregate_input *input)
{
    const struct targets *to = &input->to;
    if (to->groups || input->skip || input->count < 64 * to->run_count) {
        for_each_row(input, spread_step);
        return;
    }
    for (const struct row_run *run = to->runs; run < to->runs + to->run_count; run++) {
        if (run->begin == run->end)
            continue;
        struct spread spread = spread_of_run(input->args[0].values, to->rows, *run);
        merge_spread_step(NULL, state_at(to->states, run->group), &spread);
    }
}

static void merge_spread(const struct aggregate_merge *merge)
{
    for_each_merge(merge, merge_spread_step);
}

/* ---- Skewness and kurtosis ---- */

static ALWAYS_INLINE void shape_step(const struct aggregate_input *input, void *state, size_t row)
{
    struct shape *shape = state;
    double delta = spread_add(&shape->spread, number_at(input, 0, row));
    double share = delta / (double)shape->spread.count, squares = shape->spread.squares;
    double delta2 = delta * delta, share2 = share * share;
    shape->cubes = shape->cubes - 3 * share * squares + delta * (delta2 - share2);
    shape->fourths = shape->fourths - 4 * share * shape->cubes - 6 * share2 * squares +
                     delta * (delta * delta2 - share * share2);
}

static void update_shape(const struct aggregate_input *input)
{
    for_each_row(input, shape_step);
}

static ALWAYS_INLINE void merge_shape_step(const struct aggregate_merge *merge, void *into,
                                           const void *from)
{
    (void)merge;
    if (merge_empty(into, from, sizeof(struct shape)))
        return;
    struct shape *shape = into, a = *shape, b = *(const struct shape *)from;
    double m = (double)a.spread.count, n = (double)b.spread.count;
    double delta = spread_join(&shape->spread, &b.spread), share = delta / (m + n);
    shape->cubes += b.cubes + share * share * delta * m * n * (m - n) +
                    3 * share * (m * b.spread.squares - n * a.spread.squares);
    shape->fourths += b.fourths + share * share * share * delta * m * n * (m * m - m * n + n * n) +
                      6 * share * share * (m * m * b.spread.squares + n * n * a.spread.squares) +
                      4 * share * (m * b.cubes - n * a.cubes);
}

static void merge_shape(const struct aggregate_merge *merge)
{
    for_each_merge(merge, merge_shape_step);
}

/* ---- Pairs ---- */

/* spread_add on both at once, which takes one division. */
static ALWAYS_INLINE void pairs_step(const struct aggregate_input *input, void *state, size_t row)
{
    struct pairs *pairs = state;
    both numbers = {number_at(input, Y, row), number_at(input, X, row)};
    both deltas = numbers - pairs->means, shares = deltas / (double)++pairs->count;
    both means = pairs->means + shares;
    pairs->squares += deltas * (deltas - shares);
    pairs->products += deltas[Y] * (numbers - means)[X];
    pairs->means = means;
}

static void update_pairs(const struct aggregate_input *input)
{
    for_each_row(input, pairs_step);
}

static ALWAYS_INLINE void merge_pairs_step(const struct aggregate_merge *merge, void *into,
                                           const void *from)
{
    (void)merge;
    if (merge_empty(into, from, sizeof(struct pairs)))
        return;
    struct pairs *pairs = into;
    const struct pairs *other = from;
    double mine = (double)pairs->count, theirs = (double)other->count;
    both deltas = other->means - pairs->means, shares = deltas / (mine + theirs);
    pairs->count += other->count;
    pairs->means += shares * theirs;
    pairs->squares += other->squares + deltas * shares * mine * theirs;
    pairs->products += other->products + deltas[Y] * shares[X] * mine * theirs;
}

static void merge_pairs(const struct aggregate_merge *merge)
{
    for_each_merge(merge, merge_pairs_step);
}

/* ---- Results ---- */

/* False, for NULL, when the divisor is 0. */
static bool divide(double dividend, double divisor, double *quotient)
{
    *quotient = divisor == 0 ? 0 : dividend / divisor;
    return divisor != 0;
}

static bool pairs_result(enum statistic statistic, const struct pairs *pairs, double *result)
{
    double count = (double)pairs->count, xx = pairs->squares[X], yy = pairs->squares[Y];
    bool exists;
    switch (statistic) {
    case COVAR_POP:
    case COVAR_SAMP:
        return divide(pairs->products, count - (statistic == COVAR_SAMP), result);
    case CORR:
        return divide(pairs->products, sqrt(xx * yy), result);
    case REGR_R2:
        *result = divide(pairs->products, sqrt(xx * yy), result) ? *result * *result : 1;
        return xx != 0;
    case REGR_SLOPE:
        return divide(pairs->products, xx, result);
    case REGR_INTERCEPT:
        exists = divide(pairs->products, xx, result);
        *result = pairs->means[Y] - *result * pairs->means[X];
        return exists;
    default:
        *result = statistic == REGR_SXX ? xx : statistic == REGR_SYY ? yy : pairs->products;
        return true;
    }
}

static bool result_step(const struct binding *binding, const void *state, void *value)
{
    enum statistic statistic = binding->function->variant;
    const struct spread *spread = state;
    const struct shape *shape = state;
    double count = (double)spread->count, squares = spread->squares, *result = value;
    if (spread->count == 0)
        return false;
    if (statistic >= COVAR_POP)
        return pairs_result(statistic, state, result);
    if (statistic == SKEWNESS)
        return divide(sqrt(count) * shape->cubes, sqrt(squares * squares * squares), result);
    if (statistic == KURTOSIS) {
        bool exists = divide(count * shape->fourths, squares * squares, result);
        *result -= 3;
        return exists;
    }
    if (!divide(squares, count - (statistic == VAR_SAMP || statistic == STDDEV_SAMP), result))
        return false;
    *result = statistic >= STDDEV_POP ? sqrt(*result) : *result;
    return true;
}

static enum status finish(const struct aggregate_output *output, struct vector *out,
                          struct error *err)
{
    (void)err;
    return for_each_result(output, result_step, out);
}

static enum status bind_statistic(struct binding *binding, struct error *err)
{
    enum { FLAGS = AGGREGATE_COUNTS | AGGREGATE_SHARED };
    static const struct aggregate spread = {sizeof(struct spread), FLAGS,        1,
                                            update_spread,         merge_spread, finish};
    static const struct aggregate shape = {sizeof(struct shape), FLAGS,       1,
                                           update_shape,         merge_shape, finish};
    static const struct aggregate pairs = {sizeof(struct pairs), FLAGS,       2,
                                           update_pairs,         merge_pairs, finish};
    enum statistic statistic = binding->function->variant;
    binding->aggregate = statistic >= COVAR_POP ? &pairs : statistic >= SKEWNESS ? &shape : &spread;
    return bind_signature(binding, statistic >= COVAR_POP ? "dd>d" : "d>d", err);
}

#define OF_NUMBERS(name, aliases, summary, statistic)                                              \
    AGGREGATE_ROW(name, aliases, name "(number)", summary, 1, 1, bind_statistic, statistic)
#define OF_PAIRS(name, summary, statistic)                                                         \
    AGGREGATE_ROW(name, NULL, name "(y, x)", summary, 2, 2, bind_statistic, statistic)

static const struct function functions[] = {
    OF_NUMBERS("var_pop", NULL, "The variance of a population.", VAR_POP),
    OF_NUMBERS("var_samp", "variance", "The variance, estimated from a sample.", VAR_SAMP),
    OF_NUMBERS("stddev_pop", NULL, "The standard deviation of a population.", STDDEV_POP),
    OF_NUMBERS("stddev_samp", "stddev std", "The standard deviation, estimated from a sample.",
               STDDEV_SAMP),
    OF_NUMBERS("skewness", NULL, "The skewness of a population.", SKEWNESS),
    OF_NUMBERS("kurtosis", NULL, "The excess kurtosis of a population.", KURTOSIS),
    OF_PAIRS("covar_pop", "The covariance of a population.", COVAR_POP),
    OF_PAIRS("covar_samp", "The covariance, estimated from a sample.", COVAR_SAMP),
    OF_PAIRS("corr", "Pearson's coefficient of correlation.", CORR),
    OF_PAIRS("regr_r2", "The share of y's variance that the least-squares line explains.", REGR_R2),
    OF_PAIRS("regr_slope", "The slope of the least-squares line.", REGR_SLOPE),
    OF_PAIRS("regr_intercept", "The least-squares line's y where x is 0.", REGR_INTERCEPT),
    OF_PAIRS("regr_sxx", "The sum of the squares of x less its mean.", REGR_SXX),
    OF_PAIRS("regr_sxy", "The sum of the products of x and y, each less its mean.", REGR_SXY),
    OF_PAIRS("regr_syy", "The sum of the squares of y less its mean.", REGR_SYY),
    {0},
};

const struct function_family statistics_family = {"Aggregates: statistics", functions};
