/* engine/function/registry.c: the families of functions, and finding a function by name. */
#include <pthread.h>

#include "base/map.h"
#include "engine/function/function.h"

/* Each is defined as `const struct function_family <name>_family` beside its functions. */
/* clang-format off */
#define FOR_EACH_FAMILY(X) \
    X(arithmetic) X(comparison) X(bits) X(math) X(random) X(string) X(search) X(regex) X(time_parts) \
    X(time_shift) X(time_make) X(array) X(array_order) X(map) X(lambda) X(json) X(encode) \
    X(format) X(hash) X(check) X(sum) X(extreme) X(choice) X(logic) X(statistics) X(distribution) \
    X(collect) X(sketch) X(ranking) X(offset)
/* clang-format on */

#define DECLARE(name) extern const struct function_family name##_family;
FOR_EACH_FAMILY(DECLARE)

#define ADDRESS(name) &name##_family,
const struct function_family *const function_families[] = {FOR_EACH_FAMILY(ADDRESS) NULL};

static struct map functions_by_name;

static void add_name(const char *name, const struct function *function)
{
    void **slot = map_slot_name(&functions_by_name, name);
    assert(!*slot);
    *slot = (void *)function;
}

static void index_functions(void)
{
    struct arena *arena = functions_by_name.arena = arena_create(NULL);
    for (const struct function_family *const *family = function_families; *family; family++) {
        for (const struct function *function = (*family)->functions; function->name; function++) {
            add_name(function->name, function);
            char *aliases = function->aliases ? arena_strdup(arena, function->aliases) : NULL;
            while (aliases)
                add_name(strsep(&aliases, " "), function);
        }
    }
}

const struct function *function_find(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_functions);
    return map_get_name(&functions_by_name, name);
}
