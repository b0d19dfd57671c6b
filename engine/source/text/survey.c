/* engine/source/text/survey.c: reading all the rows of a small dataset, or samples from every file
 * of a large one, on all threads. */
#include "engine/source/text/survey.h"

#include "base/json.h"
#include "base/map.h"
#include "base/text.h"

#define TELLING_BYTES (4 * KIB)
/* The text that a compressed byte is taken to stand for. */
#define ASSUMED_EXPANSION 6
/* Samples add up to a quarter of text_survey_bytes, or to one for each file if that is more. */
#define SAMPLE_SHARE 4
#define MIN_SAMPLE_BYTES (16 * KIB)
#define MAX_SAMPLE_BYTES (64 * KIB)
/* A file with more units to visit than this is shared among the threads. */
#define UNITS_FOR_ONE_THREAD 4
/* Notes give a line only while counting lines has read less than this. */
#define MAX_LINE_COUNTING_BYTES (2 * GIB)

size_t text_survey_bytes = 128 * MIB;

struct lane {
    struct arena *arena, *file_arena;
    struct read_counts counts;
    void *reader;
};

struct pass {
    struct survey *survey;
    struct lane *lanes;
    double total_bytes;
    size_t sample_bytes;
    bool *postponed; /* For each file. */
};

/* The pass over one file. */
struct file_pass {
    struct pass *pass;
    int file;
    struct file_layout layout;
    struct open_file open;
    size_t pick_count;
};

void survey_default_options(struct inference *inference)
{
    json_t *options = inference->options;
    if (!field_get(options, "on_error"))
        json_object_set_new(options, "on_error", json_string("fail"));
    /* Only whoever declares a number's type, or says so, lets 007 become 7 or a key be rounded. */
    static const char *const liberties[] = {"allow_leading_zeros", "allow_rounding"};
    for (size_t i = 0; !inference->schema.count && i < COUNT_OF(liberties); i++)
        if (!field_get(options, liberties[i]))
            json_object_set_new(options, liberties[i], json_false());
}

enum status survey_blame(const struct inference *inference, int file, enum status status,
                         struct error *err)
{
    const char *path = inference->files.items[file].path;
    if (status == STATUS_OK || err->file[0] || status == STATUS_CANCELLED)
        return status;
    error_copy_text(err->file, sizeof err->file, path, strlen(path));
    return error_prefix(err, "could not read file \"%s\"", path);
}

int survey_telling_file(const struct inference *inference)
{
    const struct file_list *files = &inference->files;
    int best = 0;
    for (int i = 1; i < files->count && files->items[best].bytes < (int64_t)TELLING_BYTES; i++)
        if (files->items[i].bytes > files->items[best].bytes)
            best = i;
    return best;
}

enum status survey_head(struct survey *survey, int number, size_t bytes, survey_head_fn *use,
                        struct error *err)
{
    struct inference *inference = survey->inference;
    const struct text_settings *settings = survey->reading->settings;
    struct file *file;
    struct text_head head;
    TRY(file_open(&inference->files.items[number], &file, err));
    enum status status =
        text_head_open(&head, file, settings->encoding, &inference->work->memory, bytes, err);
    if (status == STATUS_OK)
        status = use(survey, number, &head, err);
    text_head_close(&head);
    file_close(file);
    return status == STATUS_INVALID_OPTION ? status : survey_blame(inference, number, status, err);
}

enum status survey_check_utf8(struct text_reader *reader, struct error *err)
{
    const char *data = reader->chunk.data + reader->chunk.start;
    size_t length = reader->rows.end - reader->chunk.start;
    if (reader->settings->on_error != ON_ERROR_FAIL || text_rows_are_utf8(reader))
        return STATUS_OK;
    text_refuse_bytes(data, length, err);
    return text_locate(reader, reader->chunk.start + utf8_valid_prefix(data, length), err);
}

static double text_bytes_of(const struct file_stat *stat)
{
    return (double)stat->bytes * (path_is_compressed(stat->path) ? ASSUMED_EXPANSION : 1);
}

/* How many of its units to visit: evenly spread from first to last, or a stream's first ones. */
static size_t count_picks(const struct file_pass *file)
{
    const struct pass *pass = file->pass;
    const struct text_layout *text = file->layout.detail;
    if (!pass->survey->sampled)
        return file->layout.unit_count;
    double share = text_bytes_of(file_stat_of(file->open.file)) / pass->total_bytes;
    size_t bytes = share * (double)text_survey_bytes / SAMPLE_SHARE;
    size_t count =
        text->boundaries ? MAX(2, bytes / pass->sample_bytes) : 1 + bytes / text_unit_bytes;
    return MIN(count, file->layout.unit_count);
}

static enum status visit_pick(void *state, size_t pick, int lane_number, struct error *err)
{
    struct file_pass *file = state;
    struct survey *survey = file->pass->survey;
    struct lane *lane = &file->pass->lanes[lane_number];
    if (!lane->reader) {
        struct reader_setup setup = {.work = survey->inference->work,
                                     .reading = survey->reading,
                                     .arena = lane->arena,
                                     .counts = &lane->counts,
                                     .sampling = survey->sampled};
        TRY(survey->reading->format->start(&setup, &lane->reader, err));
    }
    struct text_reader *reader = lane->reader;
    size_t last = file->layout.unit_count - 1;
    size_t unit = pick ? pick * last / (file->pick_count - 1) : 0;
    /* The end of a file is where totals and the newest rows are. */
    reader->sample_bytes = survey->sampled && (!unit || unit < last) ? file->pass->sample_bytes : 0;
    TRY(text_load_rows(reader, &file->open, unit, err));
    if (!reader->rows.count)
        return STATUS_OK;
    return survey->visit(survey, lane_number, lane->arena, reader, file->file, err);
}

/* With a lane, this runs in that lane's task and postpones a large file. */
static enum status visit_open_file(struct file_pass *file, int lane, struct error *err)
{
    struct work *work = file->pass->survey->inference->work;
    file->pick_count = count_picks(file);
    if (lane < 0)
        return work_run(work, file->pick_count, visit_pick, file, err);
    /* Threads that shared a compressed file would wait for the one that decodes it. */
    bool is_small_share =
        text_bytes_of(file_stat_of(file->open.file)) * 2 < file->pass->total_bytes;
    if (file->pick_count > UNITS_FOR_ONE_THREAD &&
        !(file->layout.is_sequential && is_small_share)) {
        file->pass->postponed[file->file] = true;
        return STATUS_OK;
    }
    for (size_t pick = 0; pick < file->pick_count; pick++) {
        TRY(visit_pick(file, pick, lane, err));
        TRY(work_check(work, err));
        work_yield(work);
    }
    return STATUS_OK;
}

static enum status visit_file(void *state, size_t number, int lane, struct error *err)
{
    struct pass *pass = state;
    struct inference *inference = pass->survey->inference;
    const struct reading *reading = pass->survey->reading;
    struct file_pass file = {.pass = pass, .file = number};
    struct arena *arena = pass->lanes[MAX(lane, 0)].file_arena;
    file.open = (struct open_file){.layout = &file.layout, .reading = reading};
    arena_reset(arena);
    enum status status = file_open(&inference->files.items[number], &file.open.file, err);
    if (status != STATUS_OK)
        return status;
    status = text_layout(file.open.file, reading, arena, &file.layout, err);
    if (status == STATUS_OK)
        status = text_open(&file.open, inference->work, err);
    if (status == STATUS_OK)
        status = visit_open_file(&file, lane, err);
    if (status != STATUS_OK && file_verify(file.open.file, NULL) != STATUS_OK)
        status = file_verify(file.open.file, err);
    text_close(&file.open);
    file_close(file.open.file);
    return survey_blame(inference, number, status, err);
}

static struct arena *child_arena(const struct inference *inference)
{
    struct arena *arena = arena_create(&inference->work->memory);
    arena_defer(inference->arena, arena_release, arena);
    return arena;
}

enum status survey_run(struct survey *survey, struct error *err)
{
    struct inference *inference = survey->inference;
    int lane_count = work_lane_count(inference->work), file_count = inference->files.count;
    size_t share = text_survey_bytes / SAMPLE_SHARE / file_count;
    struct pass pass = {.survey = survey,
                        .lanes = NEW_ARRAY(inference->arena, struct lane, lane_count),
                        .sample_bytes = MIN(MAX(share, MIN_SAMPLE_BYTES), MAX_SAMPLE_BYTES),
                        .postponed = NEW_ARRAY(inference->arena, bool, file_count)};
    for (int lane = 0; lane < lane_count; lane++)
        pass.lanes[lane] = (struct lane){child_arena(inference), child_arena(inference)};
    for (int file = 0; file < file_count; file++)
        pass.total_bytes += text_bytes_of(&inference->files.items[file]);
    survey->sampled = pass.total_bytes > (double)text_survey_bytes;
    TRY(work_run(inference->work, file_count, visit_file, &pass, err));
    for (int file = 0; file < file_count; file++)
        if (pass.postponed[file])
            TRY(visit_file(&pass, file, -1, err));
    return STATUS_OK;
}

int64_t survey_line_at(const struct survey *survey, struct text_place place)
{
    const struct text_settings *settings = survey->reading->settings;
    struct file *file;
    struct error ignored;
    if (file_open(&survey->inference->files.items[place.file], &file, &ignored) != STATUS_OK)
        return 0;
    int64_t line = text_line_at(survey->inference->work, file, settings->encoding, place.offset);
    file_close(file);
    return line;
}

/* " at line 7", with the file's name if there are several; less once the budget is spent. */
static const char *describe_place(const struct survey *survey, struct text_place place,
                                  int64_t *budget_bytes)
{
    const struct inference *inference = survey->inference;
    const struct file_stat *stat = &inference->files.items[place.file];
    int64_t line = 0;
    if (place.offset <= *budget_bytes) {
        line = survey_line_at(survey, place);
        *budget_bytes -= place.offset;
    }
    char name[256];
    const char *path = strrchr(stat->path, '/') + 1;
    error_copy_text(name, sizeof name, path, strlen(path));
    bool several = inference->files.count > 1;
    return arena_printf(inference->arena, " at %s %lld%s%s", line ? "line" : "byte",
                        (long long)(line ? line : place.offset), several ? " of " : "",
                        several ? name : "");
}

static const char *write_note(const struct survey *survey, const struct verdict *verdict,
                              int64_t *budget_bytes)
{
    struct arena *arena = survey->inference->arena;
    const struct kind_count *odd = verdict->odd;
    const char *first = odd ? arena_printf(arena, "; the first is \"%s\"%s", odd->example,
                                           describe_place(survey, odd->first, budget_bytes))
                            : "";
    return arena_printf(arena, "It is a STRING because %s%s. %s", verdict->note, first,
                        verdict->advice);
}

static const char *spelling_for(const struct verdict *verdict, const char *option)
{
    if (strcmp(option, "decimal_mark") == 0)
        return verdict->decimal_mark;
    bool is_date = verdict->type->id == TYPE_DATE;
    return is_date == (strcmp(option, "date_format") == 0) ? verdict->time_format : NULL;
}

/* Records one string if the columns agree, and otherwise one for each. */
static void record_spelling(struct inference *inference, const struct verdict *verdicts,
                            const char *option)
{
    json_t *by_column = json_object();
    const char *common = NULL;
    bool agree = true;
    for (int i = 0; i < inference->schema.count; i++) {
        const char *spelling = spelling_for(&verdicts[i], option);
        if (!spelling)
            continue;
        agree &= !common || strcmp(common, spelling) == 0;
        common = spelling;
        json_object_set_new(by_column, inference->schema.items[i].name, json_string(spelling));
    }
    if (common)
        json_object_set_new(inference->options, option,
                            agree ? json_string(common) : json_share(by_column));
    json_release(by_column);
}

/* A later +44 is refused wherever it would have made the column a STRING. */
static void record_plus_signs(struct inference *inference, const struct verdict *verdicts)
{
    struct name_list names = {0};
    for (int i = 0; i < inference->schema.count; i++)
        if (verdicts[i].has_plus_signs)
            LIST_PUSH(inference->arena, &names, inference->schema.items[i].name);
    json_object_set_new(inference->options, "allow_plus_signs",
                        names.count ? names_to_json(names) : json_false());
}

void survey_conclude(const struct survey *survey, const struct verdict *verdicts)
{
    struct inference *inference = survey->inference;
    struct schema schema = {0};
    int64_t budget_bytes = MAX_LINE_COUNTING_BYTES;
    inference->notes = NEW_ARRAY(inference->arena, const char *, inference->schema.count);
    for (int i = 0; i < inference->schema.count; i++) {
        LIST_PUSH(inference->arena, &schema,
                  (struct field){inference->schema.items[i].name, verdicts[i].type});
        if (verdicts[i].note)
            inference->notes[i] = write_note(survey, &verdicts[i], &budget_bytes);
    }
    inference->schema = schema;
    record_spelling(inference, verdicts, "date_format");
    record_spelling(inference, verdicts, "timestamp_format");
    record_spelling(inference, verdicts, "decimal_mark");
    if (!survey->declared && !field_get(inference->options, "allow_plus_signs"))
        record_plus_signs(inference, verdicts);
}

void survey_add_note(struct inference *inference, int column, const char *note)
{
    const char *earlier = inference->notes[column];
    inference->notes[column] =
        earlier ? arena_printf(inference->arena, "%s %s", earlier, note) : note;
}

void survey_distinguish_names(struct arena *arena, const char **names, int count)
{
    /* Each name leads to the last suffix that was tried for it. Names as written come first. */
    struct map taken = {.arena = arena};
    int *suffixes = NEW_ARRAY(arena, int, count);
    for (int i = count - 1; i >= 0; i--)
        *map_slot_name(&taken, names[i]) = &suffixes[i];
    for (int i = 0; i < count; i++) {
        int *suffix = map_get_name(&taken, names[i]);
        if (suffix == &suffixes[i])
            continue;
        const char *written = names[i];
        while (map_get_name(&taken, names[i]))
            names[i] = arena_printf(arena, "%s_%d", written, ++*suffix);
        *map_slot_name(&taken, names[i]) = &suffixes[i];
    }
}
