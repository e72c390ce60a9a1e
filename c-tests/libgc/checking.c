/* The checking allocator, find-leak mode and the pointer checks. */
// link: shared
// flags: -DGC_DEBUG
#include "scenario.h"

static void *volatile held[MANY];
static int finalized, complaints;

static void count(void *object, void *data) { finalized += *(char *)object == 7 && data == &finalized; }
static void make_finalized(int i) { GC_REGISTER_FINALIZER(memset(GC_MALLOC(20), 7, 20), count, &finalized, 0, 0); }

static void checked_objects_work_like_plain_ones(void) {
    GC_finalization_proc old;
    void *old_data;
    GC_set_all_interior_pointers(0);
    GC_INIT();
    char *text = held[0] = GC_REALLOC(GC_STRNDUP("tidemark", 4), 100);
    MUST(text - (char *)GC_base(text) == 32 && GC_get_debug_header_size() == 32 && GC_debug_header_size == 32);
    MUST(GC_get_kind_and_size(GC_base(text), 0) == 0);
    GC_REGISTER_FINALIZER_NO_ORDER(text, count, &old, 0, 0);
    GC_REGISTER_FINALIZER_IGNORE_SELF(text, 0, 0, &old, &old_data);
    MUST(old == count && old_data == &old);
    repeat(make_finalized);
    for (int i = 0; i < 3; i++) collect_once();
    for (int i = 0; i < 10000; i++) GC_FREE(memset(GC_MALLOC_ATOMIC(100), 1, 100));
    MUST(finalized >= MOST && !strcmp(held[0], "tide"));
}

static void overrun_and_collect(void) {
    volatile int past = 21;
    ((char *)(held[0] = GC_debug_malloc(20, "ebb.c", 12)))[past] = 1;
    held[1] = GC_debug_malloc(20, "whole.c", 1);
    GC_gcollect();
}

static void underrun_and_free(void) {
    char *volatile object = GC_debug_malloc_uncollectable(20, "flow.c", 34);
    object[-1] = 1;
    GC_debug_free(object);
}

static void free_twice(void) {
    void *volatile object = GC_MALLOC(20);
    GC_FREE(object), GC_FREE(object);
    MUST(GC_MALLOC(20) != GC_MALLOC(20));
}

static void damage_is_reported_with_the_place_of_allocation(void) {
    int status;
    char *report = output_of(overrun_and_collect, &status);
    MUST(strstr(report, "ebb.c:12") && !strstr(report, "whole.c") && status == 0);
    MUST(strstr(output_of(underrun_and_free, &status), "flow.c:34") && status == 0);
    MUST(*output_of(free_twice, &status) && status == 0);
    MUST(!*output_of(checked_objects_work_like_plain_ones, &status) && status == 0);
}

static GC_hidden_pointer hidden[MANY];

static void make_leaks(int i) {
    hidden[i] = GC_HIDE_POINTER(memset(GC_debug_malloc(40, "lost.c", 5), 7, 40));
    held[i] = GC_debug_malloc(40, "held.c", 6);
    GC_debug_free(GC_debug_malloc(40, "freed.c", 7));
}

static void leak_and_collect(void) {
    GC_set_find_leak(1);
    repeat(make_leaks);
    collect_once(), collect_once();
    for (int i = 0; i < 100000; i++) GC_debug_free(GC_debug_malloc(40, "freed.c", 8));
    for (int i = 0; i < MANY; i++) held[i] = GC_debug_realloc(held[i], 41, "held.c", 9);
    for (int i = 0; i < MANY; i++) MUST(((char *)GC_REVEAL_POINTER(hidden[i]))[39] == 7);
}

static void leak_and_exit(void) {
    setenv("GC_FIND_LEAK", "1", 1);
    repeat(make_leaks);
}

static void leak_and_abort(void) { setenv("GC_ABORT_ON_LEAK", "1", 1), leak_and_exit(); }

static void leaks_are_reported_once_and_left_alone(void) {
    void (*const programs[])(void) = {leak_and_collect, leak_and_exit, leak_and_abort};
    for (int i = 0, status; i < 3; i++) {
        char *report = output_of(programs[i], &status);
        int found = occurrences(report, "lost.c:5");
        CHECK(found >= MOST && found <= MANY && !strstr(report, "held.c") && !strstr(report, "freed.c"), "%s", report);
        MUST(i < 2 ? status == 0 : WIFSIGNALED(status));
    }
}

static void describe(void *object, char *name) { sprintf(name, "pebble %d", *(char *)object); }
static void make_described(int i) { *(volatile char *)GC_malloc_atomic(1) = 7; }

static void leak_described_objects(void) {
    GC_set_find_leak(1);
    GC_register_describe_type_fn(0, describe);
    repeat(make_described);
}

static void a_kind_can_describe_its_leaks(void) {
    int status;
    MUST(occurrences(output_of(leak_described_objects, &status), "pebble 7") >= MOST && status == 0);
}

static void complain_of_pair(void *pointer, void *other) { complaints++; }

static void make_held_finalized(int i) {
    void *object = memset(GC_MALLOC(20), 7, 20);
    GC_REGISTER_FINALIZER(object, complain_of_pair, 0, 0, 0);
    hidden[i] = GC_HIDE_POINTER(object);
}

static void freeing_cancels_a_finalizer_that_is_due(void) {
    GC_set_finalize_on_demand(1);
    repeat(make_held_finalized);
    collect_once();
    MUST(GC_should_invoke_finalizers());
    for (int i = 0; i < MANY; i++) GC_FREE(GC_REVEAL_POINTER(hidden[i]));
    GC_invoke_finalizers();
    MUST(complaints == 0);
}

static void complain(void *pointer) { complaints++; }

static void pointer_checks_call_their_procedures(void) {
    GC_set_all_interior_pointers(0);
    GC_INIT();
    GC_same_obj_print_proc = complain_of_pair;
    GC_is_visible_print_proc = GC_is_valid_displacement_print_proc = complain;
    char *object = GC_malloc(64), *other = GC_malloc(64), *cursor = object;
    GC_register_displacement(4), GC_register_displacement(5), GC_register_displacement(8);
    MUST(GC_same_obj(object + 63, object) == object + 63 && GC_same_obj(&cursor, (void *)held) == &cursor);
    MUST(GC_PRE_INCR(cursor, 5) == object + 5 && GC_POST_DECR(cursor) == object + 5 && cursor == object + 4);
    MUST(GC_is_valid_displacement(object + 8) && GC_is_valid_displacement(&cursor));
    MUST(GC_is_visible(object + 8) && GC_is_visible((void *)held) && GC_is_visible(&cursor) && complaints == 0);
    MUST(GC_same_obj(object, other) == object && GC_same_obj(object, &cursor) && complaints == 2);
    MUST(GC_is_valid_displacement(object + 9) == object + 9 && complaints == 3);
}

static void say_goodbye(const char *message) { dprintf(1, "goodbye: %s\n", message); }

static void fail_a_check(void) {
    GC_set_abort_func(say_goodbye);
    GC_same_obj(GC_malloc(16), GC_malloc(16));
}

static void a_failed_check_aborts_by_default(void) {
    int status;
    MUST(strstr(output_of(fail_a_check, &status), "goodbye: ") && WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

SCENARIOS(SCENARIO(checked_objects_work_like_plain_ones), SCENARIO(damage_is_reported_with_the_place_of_allocation),
          SCENARIO(leaks_are_reported_once_and_left_alone), SCENARIO(pointer_checks_call_their_procedures),
          SCENARIO(a_kind_can_describe_its_leaks), SCENARIO(freeing_cancels_a_finalizer_that_is_due),
          SCENARIO(a_failed_check_aborts_by_default))
