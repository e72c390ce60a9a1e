/* A profiler that defines GC_free_profiler_hook hears of every freed object, and of no live one. */
// link: shared
// flags: -rdynamic
// not in musl: a static program, as on musl, cannot replace the function
#include "scenario.h"

/* Hidden addresses, which keep nothing. */
static GC_hidden_pointer watched[MANY];
static int reports[MANY];
/* A stopped thread may hold the profiler's lock. */
static int is_stopped;

void GC_free_profiler_hook(void *object) {
    MUST(!is_stopped);
    for (int i = 0; i < MANY; i++) reports[i] += watched[i] == GC_HIDE_POINTER(object);
}

static void *watch(int i) {
    void *object = GC_malloc(i % 2 ? 48 : 100000);
    watched[i] = GC_HIDE_POINTER(object);
    return object;
}

static int reported(void) {
    int count = 0;
    for (int i = 0; i < MANY; i++) {
        CHECK(reports[i] <= 1, "object %d came %d times", i, reports[i]);
        count += reports[i];
    }
    return count;
}

static void *volatile held[MANY];
static void hold(int i) { held[i] = watch(i); }

static void only_dead_objects_are_reported(void) {
    repeat(hold), collect_once();
    CHECK(reported() == 0, "%d live objects were reported", reported());
    for (int i = 0; i < MANY; i++) held[i] = 0;
    collect_once();
    CHECK(reported() >= MOST, "only %d dead objects were reported", reported());
}

static void explicit_frees_are_reported(void) {
    repeat(hold);
    for (int i = 0; i < MANY; i++) GC_free(held[i]);
    collect_once();
    CHECK(reported() == MANY, "only %d frees were reported", reported());
}

static void a_resize_reports_the_object_that_it_leaves(void) {
    hold(1);
    MUST(GC_realloc(held[1], 47) == held[1] && reported() == 0);
    MUST(GC_realloc(held[1], 4000) != held[1] && reported() == 1);
}

static void note_stops(GC_EventType event) {
    if (event == GC_EVENT_POST_STOP_WORLD || event == GC_EVENT_PRE_START_WORLD) is_stopped = event == GC_EVENT_POST_STOP_WORLD;
}

static void drop(int i) { watch(i); }

/* The collector attends early to a span in which a stack points to a free slot. */
static void nothing_is_reported_while_threads_are_stopped(void) {
    GC_set_on_collection_event(note_stops);
    char *volatile neighbour = GC_malloc(48);
    char *volatile free_slot = neighbour + 8192;
    repeat(drop), collect_once();
    CHECK(free_slot && reported() >= MOST, "only %d dead objects were reported", reported());
}

SCENARIOS(SCENARIO(only_dead_objects_are_reported), SCENARIO(explicit_frees_are_reported),
          SCENARIO(a_resize_reports_the_object_that_it_leaves), SCENARIO(nothing_is_reported_while_threads_are_stopped))
