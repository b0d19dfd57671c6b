/* engine/exec/aggregate/key_rows.c: group keys as rows of 64-bit words. */
#include "engine/exec/aggregate/key_rows.h"

#include "base/hash.h"
#include "engine/exec/aggregate/nested_key.h"
#include "engine/vector/weight.h"

#define HASH_BYTES 4
/* Strings whose bytes after the first four fit in this many words are handled in line. */
#define SHORT_STRING_WORDS 4
#define SHORT_STRING_BYTES (4 + 8 * SHORT_STRING_WORDS)
/* Rows are written this many bytes at a time, so that they stay in the nearest cache. */
#define STEP_BYTES (16 * KIB)
#define MIN_STEP_ROWS 32
/* Encoding a nested value takes about this many times its weight. */
#define ENCODING_FACTOR 2

static ALWAYS_INLINE bool key_is_null(const char *row, int key)
{
    return row[HASH_BYTES + key / 8] >> key % 8 & 1;
}

struct key_shape key_shape_plan(struct arena *arena, const struct type *const *types, int count)
{
    struct key_shape shape = {RAW_ARRAY(arena, struct key_field, count), count};
    size_t offset = HASH_BYTES + DIVIDE_UP(count, 8);
    for (int i = 0; i < count; i++) {
        shape.fields[i] = (struct key_field){types[i], offset};
        offset += type_has_fixed_width(types[i]) ? layout_bytes(types[i]->layout) : 0;
    }
    shape.bytes = shape.fixed_bytes = ROUND_UP(offset, 8);
    for (int i = 0; i < count; i++) {
        if (!type_has_fixed_width(types[i])) {
            shape.fields[i].offset = shape.bytes;
            shape.bytes += sizeof(struct string);
            shape.has_nested |= type_is_nested(types[i]);
        }
    }
    return shape;
}

static ALWAYS_INLINE uint64_t mix(uint64_t hash, uint64_t word)
{
    uint128_t product = (uint128_t)(hash ^ word ^ 0xa0761d6478bd642fULL) * 0x9e3779b97f4a7c15ULL;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* For a short string that isn't inline. The last words repeat, so that no branch needs the length.
 */
static ALWAYS_INLINE uint64_t short_string_word(const struct string *string, size_t word)
{
    return load_u64(string->pointer + MIN(4 + 8 * word, string->length - 8));
}

/* One key on its way into the rows. */
struct column_writer {
    const struct vector *data; /* Flat, constant or narrow. */
    const uint32_t *places;    /* Of each row's value. */
    size_t count;
    char *out, *null_bits;
    char null_bit;
    size_t stride;
    uint64_t *hashes; /* Of the values that point elsewhere. */
};

/* A NULL only sets its bit. */
static ALWAYS_INLINE bool write_null(const struct column_writer *w, const uint8_t *nulls, size_t i)
{
    if (LIKELY(!nulls || !nulls[w->places[i]]))
        return false;
    w->null_bits[i * w->stride] |= w->null_bit;
    return true;
}

static ALWAYS_INLINE void write_fixed(struct column_writer w, enum layout layout, bool is_narrow)
{
    const char *values = w.data->values;
    const uint8_t *nulls = w.data->nulls;
    size_t bytes = layout_bytes(layout);
    for (size_t i = 0; i < w.count; i++) {
        size_t place = w.places[i];
        if (write_null(&w, nulls, i))
            continue;
        if (is_narrow)
            memcpy(w.out + i * w.stride, &(int128_t){((const int64_t *)values)[place]}, bytes);
        else if (layout == LAYOUT_F64)
            memcpy(w.out + i * w.stride,
                   &(uint64_t){double_key_bits(((const double *)values)[place])}, bytes);
        else
            memcpy(w.out + i * w.stride, values + place * bytes, bytes);
    }
}

/* Row i has string string_places[i]. */
static void write_strings(struct column_writer w, const struct string *strings,
                          const uint32_t *string_places)
{
    const uint8_t *nulls = w.data->nulls;
    for (size_t i = 0; i < w.count; i++) {
        if (write_null(&w, nulls, i))
            continue;
        const struct string *string = &strings[string_places[i]];
        size_t length = string->length;
        uint64_t hash = w.hashes[i] + string->head * 0xe7037ed1a0b428dbULL, rest = string->tail;
        memcpy(w.out + i * w.stride, string, sizeof *string);
        if (length > SHORT_STRING_BYTES) {
            rest = hash_bytes(string->pointer, length);
        } else if (length > STRING_INLINE_BYTES) {
            for (size_t word = 0; word < SHORT_STRING_WORDS - 1; word++)
                hash = mix(hash, short_string_word(string, word));
            rest = short_string_word(string, SHORT_STRING_WORDS - 1);
        }
        w.hashes[i] = mix(hash, rest);
    }
}

static void write_values(struct arena *scratch, struct column_writer w)
{
    const struct vector *data = w.data;
    switch (data->type->layout) {
    case LAYOUT_BOOL:
        return write_fixed(w, LAYOUT_BOOL, false);
    case LAYOUT_I32:
        return write_fixed(w, LAYOUT_I32, false);
    case LAYOUT_I64:
        return write_fixed(w, LAYOUT_I64, false);
    case LAYOUT_F64:
        return write_fixed(w, LAYOUT_F64, false);
    case LAYOUT_I128:
        return write_fixed(w, LAYOUT_I128, data->form == VECTOR_NARROW);
    case LAYOUT_STRING:
        return write_strings(w, data->values, w.places);
    default:
        return write_strings(w, nested_keys_encode(scratch, data, w.places, w.count), all_rows);
    }
}

/* Where each row's value is in the vector's flat data. */
static const uint32_t *find_places(struct arena *scratch, const struct vector *vector,
                                   const uint32_t *rows, size_t count)
{
    static const uint32_t zeros[BATCH_ROWS + READ_SLACK_BYTES];
    if (vector->form == VECTOR_CONSTANT)
        return zeros;
    if (vector->form != VECTOR_DICTIONARY)
        return rows ? rows : all_rows;
    if (!rows)
        return vector->codes;
    uint32_t *places = RAW_ARRAY(scratch, uint32_t, count);
    for (size_t i = 0; i < count; i++)
        places[i] = vector->codes[rows[i]];
    return places;
}

static ALWAYS_INLINE void write_hashes(const uint64_t *hashes, size_t fixed_bytes, size_t count,
                                       char *out, size_t stride)
{
    for (size_t i = 0; i < count; i++, out += stride) {
        uint64_t hash = hashes[i];
        for (size_t at = 0; at < fixed_bytes; at += 8)
            hash = mix(hash, load_u64(out + at));
        memcpy(out, &(uint32_t){hash * 0xd6e8feb86659fd93ULL >> 32}, HASH_BYTES);
    }
}

void key_rows_encode(struct arena *scratch, const struct key_shape *shape,
                     const struct vector *keys, const uint32_t *rows, size_t count, char *out,
                     size_t stride)
{
    const uint32_t **places = RAW_ARRAY(scratch, const uint32_t *, shape->count);
    for (int key = 0; key < shape->count; key++)
        places[key] = find_places(scratch, &keys[key], rows, count);
    uint64_t hashes[STEP_BYTES / 8];
    for (size_t first = 0, step; first < count; first += step, out += step * stride) {
        step = MIN(count - first, MAX(STEP_BYTES / stride, MIN_STEP_ROWS));
        memset(out, 0, step * stride);
        memset(hashes, 0, step * sizeof *hashes);
        for (int key = 0; key < shape->count; key++) {
            const struct vector *data =
                keys[key].form == VECTOR_DICTIONARY ? &keys[key].dictionary->entries : &keys[key];
            write_values(scratch, (struct column_writer){data, places[key] + first, step,
                                                         out + shape->fields[key].offset,
                                                         out + HASH_BYTES + key / 8,
                                                         (char)(1 << key % 8), stride, hashes});
        }
        if (shape->fixed_bytes == 16)
            write_hashes(hashes, 16, step, out, stride);
        else
            write_hashes(hashes, shape->fixed_bytes, step, out, stride);
    }
}

struct vector *key_rows_decode(struct arena *arena, const struct key_shape *shape,
                               const bool *is_wanted, const char *rows, size_t stride, size_t count)
{
    struct vector *keys = RAW_ARRAY(arena, struct vector, shape->count);
    uint8_t null_bits = 0;
    for (int key = 0; key < shape->count; key++) {
        if (key % 8 == 0) {
            null_bits = 0;
            for (size_t i = 0; i < count; i++)
                null_bits |= rows[i * stride + HASH_BYTES + key / 8];
        }
        const struct type *type = shape->fields[key].type;
        if (is_wanted && !is_wanted[key]) {
            keys[key] = vector_null(arena, type);
            continue;
        }
        uint8_t *nulls = null_bits >> key % 8 & 1 ? arena_alloc(arena, count) : NULL;
        for (size_t i = 0; nulls && i < count; i++)
            nulls[i] = key_is_null(rows + i * stride, key);
        keys[key] = cells_vector(arena, type_is_nested(type) ? type_of(TYPE_BINARY) : type,
                                 rows + shape->fields[key].offset, stride, nulls, count);
        if (type_is_nested(type))
            keys[key] = nested_keys_decode(arena, type, &keys[key], count);
    }
    return keys;
}

static ALWAYS_INLINE bool strings_equal(const struct string *a, const struct string *b)
{
    size_t length = a->length;
    if (a->head != b->head || length <= STRING_INLINE_BYTES || length > SHORT_STRING_BYTES)
        return string_equal(a, b);
    uint64_t difference = 0;
    for (size_t word = 0; word < SHORT_STRING_WORDS; word++)
        difference |= short_string_word(a, word) ^ short_string_word(b, word);
    return !difference;
}

bool key_rows_equal(const struct key_shape *shape, const char *a, const char *b)
{
    for (size_t at = 0; at < shape->fixed_bytes; at += 8)
        if (load_u64(a + at) != load_u64(b + at))
            return false;
    for (size_t at = shape->fixed_bytes; at < shape->bytes; at += sizeof(struct string))
        if (!strings_equal((const void *)(a + at), (const void *)(b + at)))
            return false;
    return true;
}

enum status key_rows_own(struct arena *arena, const struct key_shape *shape, char *rows,
                         size_t stride, size_t count, struct error *err)
{
    for (size_t i = 0; key_shape_points(shape) && i < count; i++) {
        for (size_t at = shape->fixed_bytes; at < shape->bytes; at += sizeof(struct string)) {
            struct string *string = (struct string *)(rows + i * stride + at);
            TRY(weight_check_value(string->length, err));
            string_own(arena, string);
        }
    }
    return STATUS_OK;
}

enum status key_rows_choose_step(const struct key_shape *shape, const struct vector *keys,
                                 const uint32_t *rows, size_t count, size_t *step,
                                 struct error *err)
{
    size_t bytes = 0;
    for (int key = 0; shape->has_nested && count && key < shape->count; key++)
        if (type_is_nested(keys[key].type))
            bytes += vector_heaviest_row(&keys[key], rows ? rows[count - 1] + 1 : count);
    if (bytes > STRING_MAX_BYTES)
        return error_set(err, STATUS_LIMIT_EXCEEDED, NULL,
                         "cannot group by a value of more than %zu bytes", STRING_MAX_BYTES);
    *step = LIGHT_BYTES / (bytes + 1) + 1;
    return weight_check(ENCODING_FACTOR * bytes, err);
}
