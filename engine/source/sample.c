/* engine/source/sample.c: drawing a table's sample, and estimating each column from it.
 *
 * A few units are picked, evenly spread, and rows at random within each. A columnar format's
 * columns are sampled as they are asked for, and a text format's all at once. */
#include "engine/source/sample.h"

#include <pthread.h>

#include "engine/source/model.h"
#include "engine/source/table_internal.h"
#include "engine/source/table_remote.h"
#include "engine/vector/builder.h"
#include "engine/vector/key.h"

#define SAMPLE_ROWS ((size_t)8 * BATCH_ROWS)
_Static_assert(SAMPLE_ROWS <= UINT16_MAX, "a trial lists rows in 16 bits");
#define SAMPLE_FILES 32
#define SAMPLE_COLUMNAR_UNITS 16
#define SAMPLE_TEXT_UNITS 4
#define SAMPLE_MAX_COLUMN_BYTES (4 * MIB)
#define KEPT_TRIALS 128
#define OVERLAP_STRIDE 128
#define ASPECT_SAMPLE (-3)
/* The share of the budget that may be fetched for columns that may not be asked about. */
#define EXPECTED_SHARE 64

struct sampled_unit {
    size_t file, unit;
    uint32_t row_count; /* Of the whole unit. */
    size_t drawn_count;
    uint32_t *rows; /* Ascending. */
};

/* Statements share it. Its first drawing settles the units before any other sees them, and later
 * ones hold no lock while they read, so that a short query never waits for another's columns. */
struct sample {
    pthread_mutex_t mutex; /* Guards the arena and the trials. */
    struct arena *arena;
    double table_rows;
    struct sampled_unit units[SAMPLE_COLUMNAR_UNITS];
    size_t unit_count;
    size_t row_count;
    uint32_t *shuffle;                       /* Sample row i is drawn row shuffle[i]. */
    struct sampled_column *_Atomic *columns; /* By position, from SOURCE_FILE_PATH on. */
    _Atomic double *stored_bytes;            /* By position. 0 until it is asked for. */
    struct trial *trials[KEPT_TRIALS];       /* By hash. */
    atomic_bool *was_expected;               /* By position. */
};

/* One reading of some columns from every sampled unit. */
struct drawing {
    const struct table *table;
    struct work *work;
    struct sample *sample;
    struct int_list positions;
    struct arena *arenas[SAMPLE_COLUMNAR_UNITS];
    struct builder **builders[SAMPLE_COLUMNAR_UNITS]; /* By column; NULL where reading failed. */
};

static size_t spread(size_t i, size_t picked, size_t total)
{
    return (2 * i + 1) * total / (2 * picked);
}

/* Each row has the same chance, whatever its neighbours' luck, as the distinct counts assume. */
static void draw_rows(struct sampled_unit *unit, size_t count)
{
    for (uint32_t row = 0; unit->drawn_count < count; row++) {
        uint64_t lot =
            (uint32_t)hash_combine(unit->unit, row) * (uint64_t)(unit->row_count - row) >> 32;
        unit->rows[unit->drawn_count] = row;
        unit->drawn_count += lot < count - unit->drawn_count;
    }
}

static enum status read_rows(const struct format *format, void *reader, int position,
                             const struct sampled_unit *unit, struct arena *scratch,
                             struct builder *out, struct error *err)
{
    const uint32_t *rows = unit->rows;
    struct arena_mark mark = arena_mark(scratch);
    for (size_t at = 0; at < unit->drawn_count; arena_rewind(scratch, mark)) {
        uint32_t first = rows[at] / BATCH_ROWS * BATCH_ROWS,
                 *offsets = RAW_ARRAY(scratch, uint32_t, BATCH_ROWS);
        struct row_choice choice = {first, MIN(unit->row_count - first, BATCH_ROWS), offsets, 0};
        for (; at < unit->drawn_count && rows[at] < first + BATCH_ROWS; at++)
            offsets[choice.count++] = rows[at] - first;
        struct vector vector;
        TRY(format->read(reader, position, &choice, scratch, &vector, err));
        TRY(builder_append(out, &vector, NULL, choice.count, err));
    }
    return STATUS_OK;
}

static enum status draw_unit(void *state, size_t task, int lane, struct error *err)
{
    (void)lane;
    struct drawing *drawing = state;
    const struct table *table = drawing->table;
    struct sampled_unit *unit = &drawing->sample->units[task];
    struct arena *arena = drawing->arenas[task], *scratch = arena_create(arena->account);
    struct open_file file = {0};
    struct reader_setup setup = {drawing->work, .counts = NEW(scratch, struct read_counts),
                                 .sampling = true};
    void *reader = NULL;
    uint32_t row_count = 0;
    bool loaded = !table_open_file(table, unit->file, drawing->work, &file, err) &&
                  !reader_start(&table->reading, drawing->positions.items, drawing->positions.count,
                                scratch, setup, &reader, err) &&
                  !table->reading.format->load(reader, &file, unit->unit, &row_count, err);
    if (loaded && !drawing->sample->shuffle) {
        unit->row_count = row_count;
        draw_rows(unit, MIN(row_count, SAMPLE_ROWS / drawing->sample->unit_count));
    }
    for (int i = 0; loaded && i < drawing->positions.count; i++) {
        int position = drawing->positions.items[i];
        struct value constant;
        bool is_constant = table_file_constant(table, unit->file, position, &constant);
        struct builder *builder =
            builder_create(arena, is_constant ? constant.type : table->schema.items[position].type);
        struct vector repeated =
            is_constant ? vector_constant(scratch, &constant) : (struct vector){0};
        enum status status =
            is_constant
                ? builder_append(builder, &repeated, NULL, unit->drawn_count, err)
                : read_rows(table->reading.format, reader, position, unit, scratch, builder, err);
        drawing->builders[task][i] = status == STATUS_OK ? builder : NULL;
    }
    arena_destroy(scratch);
    table_close_file(&file);
    return STATUS_OK;
}

/* A value's sightings so far: in all, and in the unit where it was last seen. */
struct sighting {
    uint64_t hash;
    uint32_t count, unit, count_in_unit;
};

/* Two estimates, each too low in its own case: one from the values seen just once, which suits
 * skew, and one from how often two rows agree, which allows for equal values lying together. */
static double estimate_distinct(const struct sample *sample, const struct vector *drawn,
                                double rows, struct arena *scratch)
{
    uint64_t *hashes = RAW_ARRAY(scratch, uint64_t, sample->row_count);
    keys_hash(scratch, drawn, 1, sample->row_count, hashes);
    size_t mask = power_of_two_above(2 * sample->row_count) - 1, row = 0;
    struct sighting *table = NEW_ARRAY(scratch, struct sighting, mask + 1);
    double known = 0, distinct = 0, single = 0, covered = 0;
    double equal_near = 0, equal_far = 0, pairs_near = 0, pairs_far = 0;
    for (uint32_t unit = 0; unit < sample->unit_count; unit++) {
        double known_before = known;
        covered += sample->units[unit].row_count;
        for (size_t end = row + sample->units[unit].drawn_count; row < end; row++) {
            if (drawn->nulls && drawn->nulls[row])
                continue;
            size_t at = hashes[row] & mask;
            while (table[at].count && table[at].hash != hashes[row])
                at = (at + 1) & mask;
            struct sighting *seen = &table[at];
            uint32_t near = seen->unit == unit ? seen->count_in_unit : 0;
            equal_near += near, equal_far += seen->count - near;
            pairs_near += known - known_before, pairs_far += known_before;
            distinct += seen->count == 0, single += (seen->count == 0) - (seen->count == 1);
            *seen = (struct sighting){hashes[row], seen->count + 1, unit, near + 1};
            known++;
        }
    }
    if (known >= rows || known < 2)
        return MAX(distinct, 1);
    double by_singles = known * distinct / (known - single + single * known / rows);
    double near_share =
        pairs_far ? MIN(covered / (double)sample->unit_count / sample->table_rows, 1) : 1;
    double agreement = near_share * equal_near / MAX(pairs_near, 1) +
                       (1 - near_share) * equal_far / MAX(pairs_far, 1) + 1 / rows;
    return MIN(MAX(by_singles, 1 / agreement), rows);
}

/* Takes the zone and the stored size from the footers of the files that stand for the table. */
static void read_footers(const struct table *table, int position, struct column_estimate *estimate)
{
    const struct format *format = table->reading.format;
    size_t picked = MIN(table->file_count, SAMPLE_FILES);
    double rows = 0, bytes = 0;
    struct zone all = {.no_nulls = true, .all_nulls = true, .no_nans = true};
    for (size_t i = 0; i < picked; i++) {
        const struct file_layout *layout;
        struct error ignored;
        if (table_layout(table, spread(i, picked, table->file_count), &layout, &ignored))
            continue;
        for (size_t unit = 0; unit < layout->unit_count; unit++) {
            struct zone zone = {0};
            format->unit_zone(layout, &table->reading, unit, position, &zone);
            zone_merge(&all, &zone);
            rows += (double)layout->units[unit].row_count;
            bytes += (double)format->column_bytes(layout, unit, position);
        }
    }
    estimate->stored_bytes = bytes / MAX(rows, 1);
    if (all.has_bounds && estimate->zone.has_bounds)
        zone_merge(&estimate->zone, &all);
}

static void measure_values(const struct sample *sample, const struct vector *drawn,
                           struct arena *scratch, struct column_estimate *estimate)
{
    size_t count = sample->row_count, null_count = 0, text_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        null_count += drawn->nulls && drawn->nulls[i];
        if (drawn->type->layout == LAYOUT_STRING)
            text_bytes += ((const struct string *)drawn->values)[i].length;
    }
    estimate->null_fraction = (double)null_count / (double)count;
    estimate->value_bytes = (double)layout_bytes(drawn->type->layout) +
                            (type_is_nested(drawn->type) ? 64 : (double)text_bytes / (double)count);
    estimate->zone = zone_of_vector(scratch, drawn, count);
    estimate->distinct_count = estimate_distinct(
        sample, drawn, sample->table_rows * (1 - estimate->null_fraction), scratch);
}

/* Copies the bounds into the arena, and lets them limit the distinct count. */
static void keep_bounds(struct column_estimate *estimate, struct arena *arena)
{
    struct zone *zone = &estimate->zone;
    if (!zone->has_bounds)
        return;
    zone->min = value_copy(arena, &zone->min);
    zone->max = value_copy(arena, &zone->max);
    if (zone->min.type->layout <= LAYOUT_I64)
        estimate->distinct_count =
            MIN(estimate->distinct_count,
                (double)(value_as_integer(&zone->max) - value_as_integer(&zone->min) + 1));
}

static double unit_overlap(const struct sample *sample, const struct vector *drawn,
                           struct arena *scratch)
{
    double inside = 0, tried = 0;
    for (size_t unit = 0, first = 0; unit < sample->unit_count; unit++) {
        size_t count = sample->units[unit].drawn_count;
        struct vector part = vector_slice(scratch, drawn, first);
        struct zone zone = count ? zone_of_vector(scratch, &part, count) : (struct zone){0};
        for (size_t row = 0; zone.has_bounds && row < sample->row_count; row += OVERLAP_STRIDE) {
            struct value value = vector_value(drawn, row);
            if (row >= first && row < first + count)
                continue;
            inside +=
                value_compare(&value, &zone.min) >= 0 && value_compare(&value, &zone.max) <= 0;
            tried++;
        }
        first += count;
    }
    return tried ? inside / tried : 1;
}

static void estimate_column(const struct drawing *drawing, int position, const struct vector *drawn,
                            struct arena *scratch, struct column_estimate *estimate)
{
    const struct table *table = drawing->table;
    measure_values(drawing->sample, drawn, scratch, estimate);
    if (position >= 0 && position < table->reading.schema.count && table->reading.format->columnar)
        read_footers(table, position, estimate);
    keep_bounds(estimate, drawing->sample->arena);
    if (estimate->distinct_count >= 2 && !type_is_nested(drawn->type))
        estimate->disorder = unit_overlap(drawing->sample, drawn, scratch);
}

static struct column_estimate guess_column(const struct sample *sample)
{
    return (struct column_estimate){MAX(sample->table_rows / 10, 1), .value_bytes = 16,
                                    .disorder = 1};
}

static struct sampled_column *assemble_column(const struct drawing *drawing, int at)
{
    struct sample *sample = drawing->sample;
    int position = drawing->positions.items[at];
    struct sampled_column *column = NEW(sample->arena, struct sampled_column);
    column->estimate = guess_column(sample);
    struct arena *scratch = arena_create(&drawing->work->memory);
    const struct type *type = position == SOURCE_FILE_PATH ? type_of(TYPE_STRING)
                              : position < 0               ? type_of(TYPE_BIGINT)
                                             : drawing->table->schema.items[position].type;
    struct builder *all = builder_create(scratch, type_copy(sample->arena, type));
    for (size_t unit = 0; unit < sample->unit_count; unit++) {
        if (drawing->builders[unit][at] && builder_absorb(all, drawing->builders[unit][at], NULL))
            break;
    }
    if (sample->row_count > 0 && builder_count(all) == sample->row_count) {
        struct vector drawn = builder_vector(all);
        estimate_column(drawing, position, &drawn, scratch, &column->estimate);
        drawn = vector_gather(scratch, &drawn, sample->shuffle, sample->row_count);
        if (column->estimate.value_bytes * (double)sample->row_count < SAMPLE_MAX_COLUMN_BYTES)
            sample_keep_values(column, &drawn, sample->row_count, sample->arena);
    }
    arena_destroy(scratch);
    return column;
}

/* After the first drawing the sample's size is known, and for text the table's. */
static void settle_rows(const struct table *table, struct sample *sample)
{
    double rows = 0, bytes = 0, table_bytes = 0;
    for (const struct sampled_unit *unit = sample->units; unit < sample->units + sample->unit_count;
         unit++) {
        const struct file_layout *layout = table->memo->layouts[unit->file]->object;
        sample->row_count += unit->drawn_count;
        rows += unit->row_count;
        bytes += unit->row_count ? (double)layout->units[unit->unit].bytes : 0;
    }
    for (size_t i = 0; i < table->file_count; i++)
        table_bytes += (double)table->files[i].stat.bytes;
    if (sample->table_rows < 0)
        sample->table_rows = bytes > 0 ? rows * MAX(table_bytes / bytes, 1) : table_bytes / 100;
    sample->shuffle = RAW_ARRAY(sample->arena, uint32_t, sample->row_count);
    for (uint32_t i = 0; i < sample->row_count; i++) {
        uint32_t other = (uint32_t)(hash_u64(i + 1) % (i + 1));
        sample->shuffle[i] = sample->shuffle[other];
        sample->shuffle[other] = i;
    }
}

/* Starts on those columns of the sampled units of a remote table, unless that takes too much. */
static void fetch_columns(const struct table *table, const struct sample *sample,
                          struct int_list positions, size_t most_bytes)
{
    const struct format *format = table->reading.format;
    struct arena *arena = table->memo->arena;
    struct byte_ranges ranges[SAMPLE_COLUMNAR_UNITS] = {0};
    size_t bytes = 0;
    for (size_t i = 0; i < sample->unit_count; i++) {
        const struct sampled_unit *unit = &sample->units[i];
        const struct file_layout *layout;
        struct error ignored;
        if (table_layout(table, unit->file, &layout, &ignored) != STATUS_OK)
            return;
        for (int c = 0; c < (format->columnar ? positions.count : 1); c++) {
            int position = format->columnar ? positions.items[c] : 0;
            if (position >= 0 && position < table->reading.schema.count)
                format->unit_ranges(layout, unit->unit, position, arena, &ranges[i]);
        }
        for (int r = 0; r < ranges[i].count; r++)
            bytes += (size_t)ranges[i].items[r].bytes;
    }
    for (size_t i = 0; bytes <= most_bytes && i < sample->unit_count; i++)
        table_hold_fetch(table, fetch_start(&table->files[sample->units[i].file].stat, ranges[i]));
}

/* What a stopped job drew, or one that could not reach the files, is incomplete. */
static enum status check_drawing(const struct table *table, struct work *work, struct error *err)
{
    TRY(table_failure(table, err));
    return work_check(work, err);
}

/* Gives the last of the columns. An incomplete one isn't shared. */
static const struct sampled_column *draw_columns(const struct table *table, struct work *work,
                                                 struct sample *sample, struct int_list positions)
{
    struct drawing drawing = {table, work, sample, positions};
    if (table_is_remote(table))
        fetch_columns(table, sample, positions, SIZE_MAX);
    for (size_t i = 0; i < sample->unit_count; i++) {
        drawing.arenas[i] = arena_create(&work->memory);
        drawing.builders[i] = NEW_ARRAY(drawing.arenas[i], struct builder *, positions.count);
    }
    struct error ignored;
    work_run(work, sample->unit_count, draw_unit, &drawing, &ignored);
    bool is_first = !sample->shuffle;
    if (is_first)
        settle_rows(table, sample);
    struct sampled_column *column = NULL;
    pthread_mutex_lock(&sample->mutex);
    for (int i = 0; i < positions.count; i++) {
        struct sampled_column *_Atomic *slot =
            &sample->columns[positions.items[i] - SOURCE_FILE_PATH];
        column = *slot ? *slot : assemble_column(&drawing, i);
        if (is_first || check_drawing(table, work, NULL) == STATUS_OK)
            *slot = column;
    }
    pthread_mutex_unlock(&sample->mutex);
    for (size_t i = 0; i < sample->unit_count; i++)
        arena_destroy(drawing.arenas[i]);
    return column;
}

void sample_expect_files(const struct table *table)
{
    size_t picked = table_is_remote(table) ? MIN(table->file_count, SAMPLE_FILES) : 0;
    for (size_t i = 0; i < picked; i++)
        table_hold_fetch(table, table_fetch_layout(table, spread(i, picked, table->file_count)));
}

/* Picks the units, and counts the table's rows if its files record them; otherwise leaves -1. */
static void pick_units(const struct table *table, struct sample *sample, struct arena *scratch)
{
    struct LIST_OF(struct sampled_unit) units = {0};
    size_t picked = MIN(table->file_count, SAMPLE_FILES);
    double rows = 0, bytes = 0, table_bytes = 0;
    for (size_t i = 0; i < picked; i++) {
        size_t file = spread(i, picked, table->file_count);
        const struct file_layout *layout;
        struct error ignored;
        if (table_layout(table, file, &layout, &ignored) != STATUS_OK)
            continue;
        bytes += (double)table->files[file].stat.bytes;
        for (size_t unit = 0; unit < layout->unit_count; unit++) {
            int64_t row_count = layout->units[unit].row_count;
            rows = row_count < 0 || rows < 0 ? -1 : rows + (double)row_count;
            if (row_count != 0)
                LIST_PUSH(scratch, &units, (struct sampled_unit){file, unit});
        }
    }
    for (size_t i = 0; i < table->file_count; i++)
        table_bytes += (double)table->files[i].stat.bytes;
    sample->table_rows = rows < 0 ? -1 : rows * table_bytes / MAX(bytes, 1);
    sample->unit_count = (size_t)MIN(
        units.count, table->reading.format->columnar ? SAMPLE_COLUMNAR_UNITS : SAMPLE_TEXT_UNITS);
    for (size_t i = 0; i < sample->unit_count; i++) {
        sample->units[i] = units.items[spread(i, sample->unit_count, (size_t)units.count)];
        const struct file_layout *layout = table->memo->layouts[sample->units[i].file]->object;
        uint64_t most_rows = (uint64_t)layout->units[sample->units[i].unit].row_count;
        sample->units[i].rows =
            RAW_ARRAY(sample->arena, uint32_t, MIN(most_rows, SAMPLE_ROWS / sample->unit_count));
    }
}

static enum status create_sample(void *state, struct cache_item *item, struct error *err)
{
    const struct drawing *request = state;
    const struct table *table = request->table;
    struct sample *sample = item->object = NEW(item->arena, struct sample);
    pthread_mutex_init(&sample->mutex, NULL);
    sample->arena = item->arena;
    sample->columns = NEW_ARRAY(item->arena, struct sampled_column * _Atomic,
                                table->schema.count - SOURCE_FILE_PATH);
    sample->stored_bytes = NEW_ARRAY(item->arena, _Atomic double, table->schema.count);
    sample->was_expected = NEW_ARRAY(item->arena, atomic_bool, table->schema.count);
    sample_expect_files(table);
    pick_units(table, sample, table->memo->arena);
    struct int_list positions = {0};
    for (int i = 0; !table->reading.format->columnar && i < table->schema.count; i++)
        LIST_PUSH(table->memo->arena, &positions, i);
    draw_columns(table, request->work, sample, positions);
    return err ? check_drawing(table, request->work, err) : STATUS_OK;
}

static enum status create_private_sample(void *state, struct cache_item *item, struct error *err)
{
    (void)err;
    return create_sample(state, item, NULL);
}

static struct sample *sample_of(const struct table *table, struct work *work)
{
    if (table->model)
        return sample_of(table->model->source, work);
    if (table->memo->stand_in)
        return sample_of(table->memo->stand_in, work);
    if (table->memo->sample)
        return table->memo->sample;
    struct cache_key key = {table->index ? table->index : table->dataset,
                            table->reading_hash + (uint64_t)ASPECT_SAMPLE};
    if (table->is_part && table->file_count > 0)
        key.aspect ^= hash_bytes(table->files[0].stat.path, strlen(table->files[0].stat.path));
    for (size_t i = 0; i < table->file_count; i++) {
        const struct file_stat *stat = &table->files[i].stat;
        key.version[0] = hash_combine(key.version[0], hash_bytes(stat->path, strlen(stat->path)));
        key.version[1] =
            hash_combine(key.version[1], (uint64_t)(stat->bytes ^ stat->changed_ns ^ stat->inode));
    }
    struct drawing request = {table, work};
    struct cache_item *item;
    struct error ignored;
    if (cache_get(table->cache, SHELF_METADATA, &key, create_sample, &request, &item, &ignored))
        cache_get(table->cache, SHELF_METADATA, NULL, create_private_sample, &request, &item,
                  &ignored);
    arena_defer(table->memo->arena, cache_release, item);
    return table->memo->sample = item->object;
}

void sample_expect_columns(const struct table *table, struct work *work, struct int_list positions)
{
    struct sample *sample = sample_of(table, work);
    struct int_list missing = {0};
    for (int i = 0; i < positions.count; i++) {
        int position = positions.items[i];
        if (position >= 0 && !sample->columns[position - SOURCE_FILE_PATH] &&
            !atomic_exchange(&sample->was_expected[position], true))
            LIST_PUSH(table->memo->arena, &missing, position);
    }
    if (missing.count > 0)
        fetch_columns(table, sample, missing, memory_budget_bytes() / EXPECTED_SHARE);
}

bool sample_is_at_hand(const struct table *table, struct work *work, int position)
{
    if (table->original || !table_is_remote(table) || table->memo->stand_in || position < 0)
        return true;
    const struct sample *sample = sample_of(table, work);
    return sample->columns[position - SOURCE_FILE_PATH] || sample->was_expected[position];
}

/* The stand-in's rows lie in another order, so how they lie says nothing. */
static const struct sampled_column *stand_in_column(const struct table *table, struct work *work,
                                                    int position)
{
    int own = table_stand_in_position(table, position);
    struct sampled_column *column = NEW(table->memo->arena, struct sampled_column);
    if (own >= 0)
        *column = *sample_column(table->memo->stand_in, work, own);
    else
        column->estimate = guess_column(sample_of(table, work));
    column->estimate.disorder = 1;
    return column;
}

/* NULL if the table only borrows a sample, or if another statement is at work on it. */
static struct sample *lock_own_sample(const struct table *table, struct work *work)
{
    struct sample *sample = table->model || table->memo->stand_in ? NULL : sample_of(table, work);
    return sample && pthread_mutex_trylock(&sample->mutex) == 0 ? sample : NULL;
}

bool sample_recall_trial(const struct table *table, struct work *work, struct trial *trial)
{
    struct sample *sample = lock_own_sample(table, work);
    if (!sample)
        return false;
    const struct trial *kept = sample->trials[trial->filters_hash % KEPT_TRIALS];
    bool is_known = kept && kept->filters_hash == trial->filters_hash;
    if (is_known)
        *trial = *kept;
    pthread_mutex_unlock(&sample->mutex);
    return is_known;
}

void sample_keep_trial(const struct table *table, struct work *work, const struct trial *trial)
{
    struct sample *sample = lock_own_sample(table, work);
    if (!sample)
        return;
    struct trial **slot = &sample->trials[trial->filters_hash % KEPT_TRIALS];
    if (!*slot)
        *slot = NEW(sample->arena, struct trial);
    **slot = *trial;
    pthread_mutex_unlock(&sample->mutex);
}

double sample_table_rows(const struct table *table, struct work *work)
{
    return sample_of(table, work)->table_rows;
}

size_t sample_row_count(const struct table *table, struct work *work)
{
    return sample_of(table, work)->row_count;
}

const struct sampled_column *sample_column(const struct table *table, struct work *work,
                                           int position)
{
    if (table->model)
        return model_column(table, work, position);
    if (table->memo->stand_in)
        return stand_in_column(table, work, position);
    struct sample *sample = sample_of(table, work);
    const struct sampled_column *column = sample->columns[position - SOURCE_FILE_PATH];
    return column ? column : draw_columns(table, work, sample, (struct int_list){&position, 1});
}

double sample_stored_bytes(const struct table *table, struct work *work, int position)
{
    if (table->model)
        return model_column(table, work, position)->estimate.stored_bytes;
    if (table->memo->stand_in)
        return sample_stored_bytes(table->memo->stand_in, work,
                                   table_stand_in_position(table, position));
    if (position < 0 || position >= table->reading.schema.count)
        return 0;
    struct sample *sample = sample_of(table, work);
    struct column_estimate estimate = {.stored_bytes = sample->stored_bytes[position]};
    if (estimate.stored_bytes == 0) {
        read_footers(table, position, &estimate);
        sample->stored_bytes[position] = estimate.stored_bytes;
    }
    return estimate.stored_bytes;
}

/* The rows of each sampled unit in turn, as they were drawn. */
static struct vector unshuffle(const struct sample *sample, const struct vector *values,
                               struct arena *scratch)
{
    uint32_t *rows = RAW_ARRAY(scratch, uint32_t, sample->row_count);
    for (uint32_t i = 0; i < sample->row_count; i++)
        rows[sample->shuffle[i]] = i;
    return vector_gather(scratch, values, rows, sample->row_count);
}

struct column_estimate sample_estimate_values(const struct table *table, struct work *work,
                                              const struct vector *values, struct arena *arena)
{
    const struct sample *sample = sample_of(table, work);
    struct arena *scratch = arena_create(&work->memory);
    struct vector drawn = unshuffle(sample, values, scratch);
    struct column_estimate estimate = {0};
    measure_values(sample, &drawn, scratch, &estimate);
    keep_bounds(&estimate, arena);
    arena_destroy(scratch);
    return estimate;
}

double sample_unit_overlap(const struct table *table, struct work *work, int position)
{
    const struct sampled_column *column = sample_column(table, work, position);
    if (!column->values)
        return 1;
    const struct sample *sample = sample_of(table, work);
    struct arena *scratch = arena_create(&work->memory);
    struct vector drawn =
        unshuffle(sample, sample_read(column, 0, NULL, sample->row_count, scratch), scratch);
    double overlap = unit_overlap(sample, &drawn, scratch);
    arena_destroy(scratch);
    return overlap;
}
