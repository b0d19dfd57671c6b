/* engine/exec/aggregate/shortcut.c: an array from small keys straight to their groups. */
#include "engine/exec/aggregate/shortcut.h"

#include "base/cpu.h"
#include "engine/exec/aggregate/group_table.h"
#include "engine/vector/gather.h"
#include "engine/vector/zone.h"

#define MAX_PLACES ((uint64_t)4 << 20)
#define BUDGET_BYTES_PER_PLACE 256
/* A dictionary this small is cheap to learn again each time that it changes. */
#define SMALL_DICTIONARY 4096
/* Clearing the array is paid for with credit, in places, which rows earn. So keys that keep
 * changing their range or dictionary add only a small cost for each row. */
#define CREDIT_PER_ROW 32
#define CREDIT_PER_PLAN (16 * 1024)
#define MAX_NUMBERED_ENTRIES (256 * KIB)
/* A batch seldom has the very ends of a wide range, so this share of it is added at each. */
#define FIRST_ROOM_SHARE 128
#define UNKNOWN_GROUP UINT32_MAX

enum digit_kind {
    DIGIT_RANGE,  /* value - base, with the last place for NULL. */
    DIGIT_CODES,  /* The code in the dictionary with that id. */
    DIGIT_SHARED, /* None: the key has the codes of key `leader`, into the dictionary with that id.
                   */
    DIGIT_NULL,   /* None: the key is a constant NULL. */
};

struct digit {
    enum digit_kind kind;
    uint32_t size; /* The values that it takes; 0 before the first plan. */
    int64_t base;
    uint64_t id;
    int leader;
    const uint32_t *numbers; /* If set, these stand in for the codes. */
};

/* A join's build side is a dictionary in which values repeat. Numbering the distinct ones makes the
 * array smaller and fuller. It costs a hash lookup for each entry, so it waits until as many rows
 * have needed one. */
struct numbering {
    uint64_t id; /* With `leader`: the digit that the key was part of when it was numbered. */
    int leader;
    uint32_t *numbers, count; /* For a leader: by code, and how many there are. */
};

struct shortcut {
    struct memory *account;
    int key_count;
    struct digit *digits;
    uint32_t *groups; /* By place. */
    bool is_ready;
    int64_t credit;
    size_t row_count, miss_count; /* Since the last plan. */
    struct numbering *numberings; /* By key. */
    size_t hashed_rows;           /* Since the last numbering. */
    size_t unnumbered_entries, numbering_patience;
};

static void release(void *object)
{
    struct shortcut *shortcut = object;
    memory_free(shortcut->groups);
    for (int i = 0; i < shortcut->key_count; i++)
        memory_free(shortcut->numberings[i].numbers);
}

struct shortcut *shortcut_create(struct arena *arena, int key_count)
{
    struct shortcut *shortcut = NEW(arena, struct shortcut);
    *shortcut = (struct shortcut){arena->account,
                                  key_count,
                                  NEW_ARRAY(arena, struct digit, key_count),
                                  .credit = 8 * CREDIT_PER_PLAN,
                                  .numberings = NEW_ARRAY(arena, struct numbering, key_count),
                                  .numbering_patience = 1};
    arena_defer(arena, release, shortcut);
    return shortcut;
}

void shortcut_forget(struct shortcut *shortcut)
{
    shortcut->is_ready = false;
}

static uint64_t dictionary_id(const struct vector *key)
{
    return key->form == VECTOR_DICTIONARY ? key->dictionary->id : 0;
}

static bool is_constant_null(const struct vector *key)
{
    return key->form == VECTOR_CONSTANT && vector_is_null(key, 0);
}

/* ---- From keys to places ---- */

static ALWAYS_INLINE bool add_range(const void *values, enum layout layout, const uint8_t *nulls,
                                    size_t count, struct digit digit, uint32_t *restrict places)
{
    uint32_t null_digit = digit.size - 1, outside = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t low, high = 0;
        if (layout == LAYOUT_I64) {
            uint64_t distance = ((const uint64_t *)values)[i] - (uint64_t)digit.base;
            low = (uint32_t)distance;
            high = distance >> 32;
        } else {
            low =
                layout == LAYOUT_I32 ? ((const uint32_t *)values)[i] : ((const uint8_t *)values)[i];
            low -= (uint32_t)digit.base;
        }
        uint32_t is_null = nulls ? -(uint32_t)nulls[i] : 0;
        outside |= (high | (low >= null_digit)) & ~is_null;
        places[i] = places[i] * digit.size + ((low & ~is_null) | (null_digit & is_null));
    }
    return !outside;
}

KERNEL(bool, add_values,
       (const struct vector *key, size_t count, struct digit digit, uint32_t *places),
       (key, count, digit, places))
{
    if (key->type->layout == LAYOUT_BOOL)
        return add_range(key->values, LAYOUT_BOOL, key->nulls, count, digit, places);
    if (key->type->layout == LAYOUT_I32)
        return key->nulls ? add_range(key->values, LAYOUT_I32, key->nulls, count, digit, places)
                          : add_range(key->values, LAYOUT_I32, NULL, count, digit, places);
    return key->nulls ? add_range(key->values, LAYOUT_I64, key->nulls, count, digit, places)
                      : add_range(key->values, LAYOUT_I64, NULL, count, digit, places);
}

KERNEL(void, add_codes,
       (const uint32_t *codes, size_t count, uint32_t size, uint32_t *restrict places),
       (codes, count, size, places))
{
    for (size_t i = 0; i < count; i++)
        places[i] = places[i] * size + codes[i];
}

/* NULL if the keys don't fit the digits. */
static const uint32_t *find_places(const struct shortcut *shortcut, struct arena *scratch,
                                   const struct vector *keys, size_t count)
{
    for (int i = 0; i < shortcut->key_count; i++) {
        const struct digit *digit = &shortcut->digits[i];
        if (digit->kind == DIGIT_NULL
                ? !is_constant_null(&keys[i])
                : digit->kind != DIGIT_RANGE && (dictionary_id(&keys[i]) != digit->id ||
                                                 keys[i].codes != keys[digit->leader].codes))
            return NULL;
    }
    if (shortcut->key_count == 1 && shortcut->digits[0].kind == DIGIT_CODES)
        return keys[0].codes;
    uint32_t *places = NEW_ARRAY(scratch, uint32_t, count);
    for (int i = 0; i < shortcut->key_count; i++) {
        const struct digit *digit = &shortcut->digits[i];
        struct vector key = keys[i];
        if (digit->numbers) {
            uint32_t *numbers = RAW_ARRAY(scratch, uint32_t, count);
            values_gather(sizeof *numbers, digit->numbers, key.codes, count, numbers);
            key.codes = numbers;
        }
        if (digit->kind == DIGIT_CODES)
            add_codes(key.codes, count, digit->size, places);
        if (digit->kind != DIGIT_RANGE)
            continue;
        vector_flatten(scratch, &key, count);
        if (!add_values(&key, count, *digit, places))
            return NULL;
    }
    return places;
}

/* ---- Choosing the digits ---- */

/* Covers the batch's values and the old digit's, with room to go on the way that they grew. */
static bool plan_range(struct arena *scratch, struct vector key, size_t count, struct digit *digit)
{
    enum layout layout = key.type->layout;
    if (layout != LAYOUT_BOOL && layout != LAYOUT_I32 && layout != LAYOUT_I64)
        return false;
    vector_flatten(scratch, &key, count);
    struct zone zone = zone_of_vector(scratch, &key, count);
    bool had_range = digit->kind == DIGIT_RANGE && digit->size > 1;
    if (!zone.has_bounds) {
        *digit = had_range ? *digit : (struct digit){DIGIT_RANGE, 1};
        return true;
    }
    int128_t low = value_as_integer(&zone.min), high = value_as_integer(&zone.max);
    int128_t old_low = digit->base, old_high = old_low + digit->size - 2;
    if (had_range && MAX(high, old_high) - MIN(low, old_low) < MAX_PLACES / 2) {
        int128_t room = (MAX(high, old_high) - MIN(low, old_low)) / 2;
        low = low < old_low ? MAX(low - room, INT64_MIN) : old_low;
        high = high > old_high ? high + room : old_high;
    } else {
        int128_t room = (high - low) / FIRST_ROOM_SHARE;
        low = MAX(low - room, INT64_MIN);
        high += room;
    }
    if (high - low >= MAX_PLACES)
        return false;
    *digit = (struct digit){DIGIT_RANGE, (uint32_t)(high - low + 2), (int64_t)low};
    return true;
}

/* With is_thrifty it takes the fewest places. Otherwise it prefers a range, which outlasts a
 * dictionary, unless that is small. */
static bool plan_digit(struct shortcut *shortcut, struct arena *scratch, const struct vector *keys,
                       int index, size_t count, bool is_thrifty)
{
    const struct vector *key = &keys[index];
    struct digit *digit = &shortcut->digits[index];
    uint64_t id = dictionary_id(key);
    if (!id) {
        if (plan_range(scratch, *key, count, digit))
            return true;
        *digit = (struct digit){DIGIT_NULL, 1};
        return is_constant_null(key);
    }
    struct digit codes = {DIGIT_CODES, key->dictionary->count, .id = id, .leader = index};
    bool has_sharer = false;
    for (int other = 0; other < shortcut->key_count; other++) {
        if (other == index || !dictionary_id(&keys[other]) || keys[other].codes != key->codes)
            continue;
        has_sharer = true;
        if (other < index && shortcut->digits[other].kind == DIGIT_CODES) {
            *digit = (struct digit){DIGIT_SHARED, 1, .id = id, .leader = other};
            return true;
        }
    }
    bool is_small = codes.size <= SMALL_DICTIONARY;
    if (has_sharer || (is_small && shortcut->key_count == 1) ||
        !plan_range(scratch, *key, count, digit) ||
        ((is_small || is_thrifty) && digit->size > codes.size + 1))
        *digit = codes;
    return true;
}

static bool is_in_digit(const struct digit *digit, int leader)
{
    return (digit->kind == DIGIT_CODES || digit->kind == DIGIT_SHARED) && digit->leader == leader;
}

static bool is_numbered(const struct shortcut *shortcut, int leader)
{
    for (int i = 0; i < shortcut->key_count; i++)
        if (is_in_digit(&shortcut->digits[i], leader) &&
            (shortcut->numberings[i].id != shortcut->digits[i].id ||
             shortcut->numberings[i].leader != leader))
            return false;
    return true;
}

static enum status number_entries(struct shortcut *shortcut, struct arena *scratch,
                                  const struct vector *keys, int leader)
{
    struct numbering *numbering = &shortcut->numberings[leader];
    const struct type **types = RAW_ARRAY(scratch, const struct type *, shortcut->key_count);
    const struct vector **entries = RAW_ARRAY(scratch, const struct vector *, shortcut->key_count);
    struct vector *slices = RAW_ARRAY(scratch, struct vector, shortcut->key_count);
    size_t count = shortcut->digits[leader].size;
    int member_count = 0;
    for (int i = 0; i < shortcut->key_count; i++) {
        struct numbering *other = &shortcut->numberings[i];
        other->id = other->leader == leader ? 0 : other->id;
        if (is_in_digit(&shortcut->digits[i], leader)) {
            types[member_count] = keys[i].type;
            entries[member_count++] = &keys[i].dictionary->entries;
            if (keys[i].dictionary->count != count)
                return STATUS_UNSUPPORTED;
        }
    }
    struct key_shape shape = key_shape_plan(scratch, types, member_count);
    struct group_table table = {&shape, shape.bytes, shortcut->account};
    struct arena *owner = arena_create(shortcut->account);
    enum status status =
        memory_grow(shortcut->account, &numbering->numbers, 0, count * sizeof(uint32_t), NULL);
    for (size_t first = 0; first < count && status == STATUS_OK; first += BATCH_ROWS) {
        for (int i = 0; i < member_count; i++)
            slices[i] = vector_slice(scratch, entries[i], first);
        status = group_table_find(&table, scratch, owner, slices, NULL,
                                  MIN(count - first, BATCH_ROWS), numbering->numbers + first, NULL);
    }
    numbering->count = table.count;
    group_table_release(&table);
    arena_destroy(owner);
    for (int i = 0; i < shortcut->key_count && status == STATUS_OK; i++) {
        if (is_in_digit(&shortcut->digits[i], leader)) {
            shortcut->numberings[i].id = shortcut->digits[i].id;
            shortcut->numberings[i].leader = leader;
        }
    }
    return status;
}

static bool numbering_is_due(const struct shortcut *shortcut)
{
    return shortcut->unnumbered_entries &&
           shortcut->hashed_rows / shortcut->numbering_patience > shortcut->unnumbered_entries;
}

/* Gives digits the numberings that there are, after making those that are due. */
static void apply_numberings(struct shortcut *shortcut, struct arena *scratch,
                             const struct vector *keys)
{
    bool is_due = numbering_is_due(shortcut), has_shrunk = false;
    size_t allowed_entries = is_due ? shortcut->hashed_rows : 0;
    shortcut->unnumbered_entries = 0;
    for (int i = 0; i < shortcut->key_count; i++) {
        struct digit *digit = &shortcut->digits[i];
        if (digit->kind != DIGIT_CODES || shortcut->key_count == 1 ||
            digit->size > MAX_NUMBERED_ENTRIES)
            continue;
        if (is_numbered(shortcut, i) || (digit->size <= allowed_entries &&
                                         number_entries(shortcut, scratch, keys, i) == STATUS_OK)) {
            has_shrunk |= shortcut->numberings[i].count < digit->size;
            digit->numbers = shortcut->numberings[i].numbers;
            digit->size = shortcut->numberings[i].count;
        } else {
            shortcut->unnumbered_entries += digit->size;
        }
    }
    if (is_due) {
        shortcut->hashed_rows = 0;
        shortcut->numbering_patience *= has_shrunk ? 2 : 16;
    }
}

/* The number of places, or 0 if the keys don't suit. */
static uint64_t plan_digits(struct shortcut *shortcut, struct arena *scratch,
                            const struct vector *keys, size_t count, bool is_thrifty)
{
    for (int i = 0; i < shortcut->key_count; i++) {
        if (!plan_digit(shortcut, scratch, keys, i, count, is_thrifty)) {
            shortcut->unnumbered_entries = 0;
            return 0;
        }
    }
    apply_numberings(shortcut, scratch, keys);
    uint64_t place_count = 1;
    for (int i = 0; i < shortcut->key_count && place_count <= MAX_PLACES; i++)
        place_count *= shortcut->digits[i].size;
    return place_count <= MIN(MAX_PLACES, memory_budget_bytes() / BUDGET_BYTES_PER_PLACE)
               ? place_count
               : 0;
}

static bool plan(struct shortcut *shortcut, struct arena *scratch, const struct vector *keys,
                 size_t count)
{
    /* An array that was mostly missed did harm, so the next has to wait. */
    if (shortcut->miss_count > 8 * BATCH_ROWS && shortcut->miss_count > shortcut->row_count * 3 / 4)
        shortcut->credit =
            MIN(shortcut->credit, 0) - (int64_t)shortcut->miss_count * CREDIT_PER_ROW;
    shortcut->row_count = shortcut->miss_count = 0;
    shortcut->is_ready = false;
    if (numbering_is_due(shortcut))
        shortcut->credit = MAX(shortcut->credit, 0);
    if (shortcut->credit < 0)
        return false;
    uint64_t place_count = plan_digits(shortcut, scratch, keys, count, false);
    if (!place_count) {
        memset(shortcut->digits, 0, shortcut->key_count * sizeof *shortcut->digits);
        place_count = plan_digits(shortcut, scratch, keys, count, true);
    }
    if (!place_count || (int64_t)place_count > shortcut->credit + 16 * CREDIT_PER_PLAN) {
        shortcut->credit -= place_count ? CREDIT_PER_PLAN : 16 * BATCH_ROWS * CREDIT_PER_ROW;
        return false;
    }
    shortcut->credit -= CREDIT_PER_PLAN + (int64_t)place_count;
    size_t bytes = place_count * sizeof *shortcut->groups;
    if (memory_grow(shortcut->account, &shortcut->groups, 0, bytes, NULL) != STATUS_OK)
        return false;
    memset(shortcut->groups, 0xff, bytes);
    return shortcut->is_ready = true;
}

/* Returns whether any group is unknown. */
static bool read_groups(const uint32_t *known, const uint32_t *places, size_t count,
                        uint32_t *restrict groups)
{
    uint32_t seen = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        groups[i] = known[places[i]];
        seen |= groups[i];
        __asm__("" : "+r"(seen)); /* Plain loads beat the vector code made for this loop. */
    }
    return seen == UNKNOWN_GROUP;
}

static bool has_only_ranges(const struct shortcut *shortcut)
{
    for (int i = 0; i < shortcut->key_count; i++)
        if (shortcut->digits[i].kind != DIGIT_RANGE)
            return false;
    return true;
}

bool shortcut_find(struct shortcut *shortcut, struct arena *scratch, const struct vector *keys,
                   size_t count, uint32_t *groups, struct shortcut_lookup *lookup)
{
    shortcut->credit =
        MIN(shortcut->credit + (int64_t)count * CREDIT_PER_ROW, 4 * (int64_t)MAX_PLACES);
    const uint32_t *places = shortcut->is_ready && !numbering_is_due(shortcut)
                                 ? find_places(shortcut, scratch, keys, count)
                                 : NULL;
    if (!places && plan(shortcut, scratch, keys, count))
        places = find_places(shortcut, scratch, keys, count);
    if (!places) {
        shortcut->hashed_rows += count;
        return false;
    }
    *lookup = (struct shortcut_lookup){places};
    shortcut->row_count += count;
    if (!read_groups(shortcut->groups, places, count, groups))
        return true;
    uint8_t *is_unknown = arena_alloc(scratch, count);
    for (size_t i = 0; i < count; i++)
        is_unknown[i] = groups[i] == UNKNOWN_GROUP;
    uint32_t *unknown = RAW_ARRAY(scratch, uint32_t, count + 16);
    size_t unknown_count = rows_from_mask(is_unknown, count, unknown), miss_count = 0;
    /* Sorted rows bring each new key many times at once, and only the first needs looking up. */
    uint32_t *misses = RAW_ARRAY(scratch, uint32_t, unknown_count);
    for (size_t i = 0; i < unknown_count; i++) {
        uint32_t row = misses[miss_count] = unknown[i], *known = &shortcut->groups[places[row]];
        miss_count += *known == UNKNOWN_GROUP;
        *known = 0;
    }
    *lookup = (struct shortcut_lookup){
        places,        unknown,    misses,
        unknown_count, miss_count, has_only_ranges(shortcut) ? shortcut->miss_count : SIZE_MAX};
    shortcut->miss_count += miss_count;
    shortcut->hashed_rows += miss_count;
    return true;
}

void shortcut_learn(struct shortcut *shortcut, const struct shortcut_lookup *lookup,
                    const uint32_t *miss_groups, uint32_t *groups)
{
    for (size_t i = 0; i < lookup->miss_count; i++)
        shortcut->groups[lookup->places[lookup->misses[i]]] = miss_groups[i];
    for (size_t i = 0; i < lookup->unknown_count; i++)
        groups[lookup->unknown[i]] = shortcut->groups[lookup->places[lookup->unknown[i]]];
}
