/* base/json.c: references to JSON values, and lists of names to and from JSON. */
#include "base/json.h"

/* The count of null, true and false, which are never freed. */
#define CONSTANT_COUNT SIZE_MAX

static bool is_counted(const json_t *value)
{
    return value && __atomic_load_n(&value->refcount, __ATOMIC_RELAXED) != CONSTANT_COUNT;
}

json_t *json_share(const json_t *value)
{
    json_t *shared = (json_t *)value;
    if (is_counted(shared))
        __atomic_add_fetch(&shared->refcount, 1, __ATOMIC_RELAXED);
    return shared;
}

static void release_shared_members(json_t *value);

/* Whether others hold this member too. If not, it is made ready to go with its container. */
static bool outlives_container(json_t *member)
{
    size_t count = __atomic_load_n(&member->refcount, __ATOMIC_ACQUIRE);
    if (count == 1)
        release_shared_members(member);
    return count != 1 && count != CONSTANT_COUNT;
}

/* json_delete would drop them with json_decref, whose last step doesn't acquire. */
static void release_shared_members(json_t *value)
{
    json_t *member;
    if (json_is_array(value)) {
        for (size_t i = 0; (member = json_array_get(value, i)); i++) {
            if (outlives_container(member)) {
                json_share(member);
                json_array_set_new(value, i, json_null());
                json_release(member);
            }
        }
    } else if (json_is_object(value)) {
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
            if (outlives_container(member = json_object_iter_value(at))) {
                json_share(member);
                json_object_iter_set_new(value, at, json_null());
                json_release(member);
            }
        }
    }
}

void json_release(void *held)
{
    json_t *value = held;
    if (!is_counted(value) || __atomic_sub_fetch(&value->refcount, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    release_shared_members(value);
    json_delete(value);
}

json_t *names_to_json(struct name_list names)
{
    json_t *array = json_array();
    for (int i = 0; i < names.count; i++)
        json_array_append_new(array, json_string(names.items[i]));
    return array;
}

struct name_list names_from_json(struct arena *arena, const json_t *array)
{
    struct name_list names = {0};
    for (size_t i = 0; i < json_array_size(array); i++)
        LIST_PUSH(arena, &names, arena_strdup(arena, json_string_value(json_array_get(array, i))));
    return names;
}
