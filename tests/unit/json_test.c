/* tests/unit/json_test.c: JSON values that threads share. `make test-races` runs it under
 * ThreadSanitizer, which fails it unless each free is ordered after the other thread's read. */
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/json.h"

#define TEXT "read by one thread, freed by another"

struct reader {
    json_t *value;
    char *text;
    atomic_bool is_done; /* Relaxed, so that only the value's count orders the threads. */
};

static void *read_and_release(void *state)
{
    struct reader *reader = state;
    reader->text = json_dumps(reader->value, JSON_COMPACT | JSON_ENCODE_ANY);
    json_release(reader->value);
    atomic_store_explicit(&reader->is_done, true, memory_order_relaxed);
    return NULL;
}

/* Takes both values. This thread lets go of its own last. */
static void check_release_after_read(json_t *own, json_t *read, const char *expected)
{
    struct reader reader = {read};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, read_and_release, &reader), 0);
    while (!atomic_load_explicit(&reader.is_done, memory_order_relaxed))
        sched_yield();
    json_release(own);
    pthread_join(thread, NULL);
    assert_string_equal(reader.text, expected);
    free(reader.text);
}

static void a_shared_value_is_freed_after_its_reads(void **state)
{
    (void)state;
    json_t *text = json_string(TEXT);
    check_release_after_read(text, json_share(text), "\"" TEXT "\"");
}

static void a_shared_member_is_freed_after_its_reads(void **state)
{
    (void)state;
    json_t *text = json_string(TEXT);
    check_release_after_read(json_pack("[o]", text), json_pack("{sO}", "a", text),
                             "{\"a\":\"" TEXT "\"}");
    text = json_string(TEXT);
    check_release_after_read(json_pack("{s[{so}]}", "a", "b", text), json_pack("[[nO]]", text),
                             "[[null,\"" TEXT "\"]]");
}

static void *share_and_release(void *value)
{
    json_release(json_share(value));
    return NULL;
}

static void threads_count_references_at_once(void **state)
{
    (void)state;
    json_t *text = json_string(TEXT);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, share_and_release, text), 0);
    share_and_release(text);
    pthread_join(thread, NULL);
    assert_int_equal(text->refcount, 1);
    json_release(text);
}

static void a_member_that_is_still_held_stays_whole(void **state)
{
    (void)state;
    json_t *leaf = json_string(TEXT), *kept = json_pack("[Ob]", leaf, true);
    json_release(json_pack("{sO s[OOn]}", "a", kept, "b", kept, leaf));
    assert_int_equal(kept->refcount, 1);
    assert_ptr_equal(json_array_get(kept, 0), leaf);
    json_release(kept);
    assert_int_equal(leaf->refcount, 1);
    json_release(leaf);
    json_release(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shared_value_is_freed_after_its_reads),
        cmocka_unit_test(a_shared_member_is_freed_after_its_reads),
        cmocka_unit_test(threads_count_references_at_once),
        cmocka_unit_test(a_member_that_is_still_held_stays_whole),
    };
    return cmocka_run_group_tests_name("json", tests, NULL, NULL);
}
