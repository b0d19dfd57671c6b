/* tests/unit/base_test.c: memory accounts, lists, names and the worker pool. */
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "base/work.h"

static void the_budget_refuses_and_recovers(void **state)
{
    (void)state;
    struct work work = {0};
    struct error err;
    memory_configure(8 * MIB, NULL, NULL);
    void *block = memory_alloc(&work.memory, 5 * MIB, &err);
    assert_non_null(block);
    assert_null(memory_alloc(&work.memory, 5 * MIB, &err));
    assert_int_equal(work_check(&work, &err), STATUS_OK);
    struct arena *arena = arena_create(&work.memory);
    assert_null(arena_try_alloc(arena, SIZE_MAX / 2, 4, &err));
    arena_alloc(arena, 4 * MIB);
    assert_int_equal(work_check(&work, &err), STATUS_OUT_OF_MEMORY);
    arena_destroy(arena);
    memory_free(block);
    assert_int_equal(work.memory.used_bytes, 0);
    assert_int_equal(memory_used_bytes(), 0);
    memory_configure(SIZE_MAX, NULL, NULL);
}

static void only_a_buffer_that_overdraws_passes_the_budget(void **state)
{
    (void)state;
    memory_configure(MIB, NULL, NULL);
    struct buffer plain = {0}, overdrawing = {.overdraws = true};
    for (size_t i = 0; i < 2 * MIB; i++) {
        buffer_append_char(&plain, 'a');
        buffer_append_char(&overdrawing, 'a');
    }
    assert_true(plain.failed);
    assert_false(overdrawing.failed);
    assert_int_equal(overdrawing.length, 2 * MIB);
    buffer_free(&plain);
    buffer_free(&overdrawing);
    assert_int_equal(memory_used_bytes(), 0);
    memory_configure(SIZE_MAX, NULL, NULL);
}

static void copies_of_a_list_stay_apart(void **state)
{
    (void)state;
    struct arena *arena = arena_create(NULL);
    struct int_list list = {0};
    LIST_PUSH(arena, &list, 1);
    struct int_list copy = list;
    LIST_PUSH(arena, &list, 2);
    LIST_PUSH(arena, &copy, 3);
    assert_int_equal(list.items[1], 2);
    assert_int_equal(copy.items[1], 3);
    arena_destroy(arena);
}

static void names_ignore_letter_case(void **state)
{
    (void)state;
    struct map map = {.arena = arena_create(NULL)};
    for (int i = 0; i < 100; i++)
        *map_slot_name(&map, arena_printf(map.arena, "Größe Ü%d", i)) = &map;
    assert_non_null(map_get_name(&map, "GRÖßE ü99"));
    assert_null(map_get_name(&map, "Größe Ü100"));
    arena_destroy(map.arena);
    struct suggestion suggestion = {.typed = "zipcode"};
    suggestion_offer(&suggestion, "score");
    suggestion_offer(&suggestion, "Zip Code");
    assert_string_equal(suggestion.best, "Zip Code");
}

/* The forms that RFC 3629 forbids: overlong, a surrogate, too large, and cut short. */
static void invalid_utf8_is_found_anywhere(void **state)
{
    (void)state;
    static const char *const invalid[] = {"\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80",
                                          "\xe2\x82"};
    char text[400];
    for (size_t at = 2; at < 390; at++) {
        memset(text, 'a', sizeof text);
        text[0] = "é"[0];
        text[1] = "é"[1];
        assert_int_equal(utf8_valid_prefix(text, sizeof text), sizeof text);
        for (size_t i = 0; invalid[at % 4][i]; i++)
            text[at + i] = invalid[at % 4][i];
        assert_int_equal(utf8_valid_prefix(text, sizeof text), at);
    }
}

struct tally {
    atomic_int runs[1000], in_lane[4];
    size_t first_failure;
};

static enum status count_task(void *state, size_t task, int lane, struct error *err)
{
    struct tally *tally = state;
    bool is_shared = tally->in_lane[lane]++ > 0;
    tally->runs[task] += 1 + is_shared;
    tally->in_lane[lane]--;
    return task < tally->first_failure ? STATUS_OK
                                       : error_set(err, STATUS_BAD_FILE, NULL, "%zu", task);
}

static void the_pool_reports_the_first_failure(void **state)
{
    (void)state;
    struct work work = {0};
    struct error err;
    assert_int_equal(pool_create(4, &work.pool, &err), STATUS_OK);
    for (int round = 0; round < 50; round++) {
        struct tally tally = {.first_failure = 700};
        assert_int_equal(work_run(&work, 1000, count_task, &tally, &err), STATUS_BAD_FILE);
        assert_string_equal(err.message, "700");
        for (int i = 0; i <= 700; i++)
            assert_int_equal(tally.runs[i], 1);
    }
    work.cancelled = true;
    assert_int_equal(work_run(&work, 9, count_task, &(struct tally){0}, &err), STATUS_CANCELLED);
    pool_destroy(work.pool);
}

#define MEETING_SIZE 4

struct meeting {
    struct pool *pool;
    atomic_int started_jobs, begun_tasks;
    atomic_bool gave_up;
};

/* Ends only once all tasks of both jobs have begun. */
static enum status meet_others(void *state, size_t task, int lane, struct error *err)
{
    (void)task, (void)lane, (void)err;
    struct meeting *meeting = state;
    int64_t give_up_ns = clock_steady_ns() + 20000000000;
    for (meeting->begun_tasks++; meeting->begun_tasks < MEETING_SIZE && !meeting->gave_up;
         sched_yield())
        if (clock_steady_ns() > give_up_ns)
            meeting->gave_up = true;
    return STATUS_OK;
}

static void *run_half_of_meeting(void *state)
{
    struct meeting *meeting = state;
    struct work work = {.pool = meeting->pool};
    struct error err;
    for (meeting->started_jobs++; meeting->started_jobs < 2;)
        sched_yield();
    return work_run(&work, MEETING_SIZE / 2, meet_others, meeting, &err) == STATUS_OK ? NULL
                                                                                      : state;
}

static void jobs_that_arrive_together_get_every_lane(void **state)
{
    (void)state;
    struct pool *pool;
    struct error err;
    assert_int_equal(pool_create(MEETING_SIZE, &pool, &err), STATUS_OK);
    for (int round = 0; round < 200; round++) {
        usleep(1000); /* The workers fall asleep. */
        struct meeting meeting = {pool};
        pthread_t other;
        assert_int_equal(pthread_create(&other, NULL, run_half_of_meeting, &meeting), 0);
        run_half_of_meeting(&meeting);
        pthread_join(other, NULL);
        assert_int_equal(meeting.begun_tasks, MEETING_SIZE);
        assert_false(meeting.gave_up);
    }
    pool_destroy(pool);
}

static enum status share_meeting(void *state, size_t task, int lane, struct error *err)
{
    (void)lane;
    struct meeting *meeting = state;
    struct work work = {.pool = meeting->pool};
    return task ? STATUS_OK : work_share(&work, MEETING_SIZE, meet_others, meeting, err);
}

static void idle_lanes_take_parts_of_a_task(void **state)
{
    (void)state;
    struct work work = {0};
    struct error err;
    assert_int_equal(pool_create(MEETING_SIZE, &work.pool, &err), STATUS_OK);
    for (size_t round = 0; round < 100; round++) {
        struct meeting meeting = {work.pool};
        assert_int_equal(work_run(&work, 1 + round % 5, share_meeting, &meeting, &err), STATUS_OK);
        assert_int_equal(meeting.begun_tasks, MEETING_SIZE);
        assert_false(meeting.gave_up);
    }
    pool_destroy(work.pool);
}

static enum status hold_lane(void *state, size_t task, int lane, struct error *err)
{
    (void)task, (void)lane, (void)err;
    struct meeting *meeting = state;
    for (meeting->started_jobs++; !meeting->begun_tasks;)
        sched_yield();
    return STATUS_OK;
}

static void *hold_every_lane(void *state)
{
    struct work work = {.pool = ((struct meeting *)state)->pool};
    struct error err;
    work_run(&work, MEETING_SIZE - 1, hold_lane, state, &err);
    return NULL;
}

/* The lanes come free only once the task's own thread, which has none, is in the first part. */
static void a_task_without_a_lane_leaves_them_all_to_its_helpers(void **state)
{
    (void)state;
    struct work work = {0};
    struct error err;
    assert_int_equal(pool_create(MEETING_SIZE - 1, &work.pool, &err), STATUS_OK);
    struct meeting meeting = {work.pool};
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, hold_every_lane, &meeting), 0);
    while (meeting.started_jobs < MEETING_SIZE - 1)
        sched_yield();
    assert_int_equal(work_run(&work, 1, share_meeting, &meeting, &err), STATUS_OK);
    pthread_join(other, NULL);
    assert_false(meeting.gave_up);
    pool_destroy(work.pool);
}

static enum status nap(void *state, size_t task, int lane, struct error *err)
{
    (void)state, (void)task, (void)lane, (void)err;
    usleep(5000);
    return STATUS_OK;
}

static enum status share_naps(void *work, size_t task, int lane, struct error *err)
{
    (void)task, (void)lane;
    return work_share(work, 2, nap, NULL, err);
}

static void one_lane_serves_a_job_no_longer_than_it_ran(void **state)
{
    (void)state;
    struct work work = {0};
    struct error err;
    assert_int_equal(pool_create(1, &work.pool, &err), STATUS_OK);
    int64_t start_ns = clock_steady_ns();
    assert_int_equal(work_run(&work, 2, share_naps, &work, &err), STATUS_OK);
    assert_in_range(work.served_ns, 20000000, clock_steady_ns() - start_ns);
    pool_destroy(work.pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_budget_refuses_and_recovers),
        cmocka_unit_test(only_a_buffer_that_overdraws_passes_the_budget),
        cmocka_unit_test(copies_of_a_list_stay_apart),
        cmocka_unit_test(names_ignore_letter_case),
        cmocka_unit_test(invalid_utf8_is_found_anywhere),
        cmocka_unit_test(the_pool_reports_the_first_failure),
        cmocka_unit_test(jobs_that_arrive_together_get_every_lane),
        cmocka_unit_test(idle_lanes_take_parts_of_a_task),
        cmocka_unit_test(a_task_without_a_lane_leaves_them_all_to_its_helpers),
        cmocka_unit_test(one_lane_serves_a_job_no_longer_than_it_ran)};
    return cmocka_run_group_tests_name("base", tests, NULL, NULL);
}
