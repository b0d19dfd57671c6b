/* base/json.h: JSON values beside threads, arenas and lists of names. */
#pragma once

#include <jansson.h>

#include "base/arena.h"

/* Threads share values, and jansson's counting isn't made for that: it reads a count plainly, and
 * doesn't order a free after other threads' reads. So references are counted by the next two, and
 * given to containers with the functions that end in _new. jansson still drops a member that is
 * replaced or deleted, which must not be the last reference to what another thread has read. */
#pragma GCC poison json_incref json_decref json_object_set json_object_setn json_array_set
#pragma GCC poison json_array_append json_array_insert

/* A new reference, or NULL for NULL. Nobody changes a value that another thread holds. */
json_t *json_share(const json_t *value);
/* Drops a reference to a json_t. It accepts NULL, and fits arena_defer. */
void json_release(void *held);

/* Keeps a new reference, which may be NULL, as long as the arena, and returns it. */
static inline json_t *json_hold(struct arena *arena, json_t *value)
{
    arena_defer(arena, json_release, value);
    return value;
}

/* Returns a new array. */
json_t *names_to_json(struct name_list names);
/* Copies an array of strings. NULL gives no names. */
struct name_list names_from_json(struct arena *arena, const json_t *array);
