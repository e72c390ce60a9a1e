/* libgc's manual mode: its calls are the only news that the collector gets of writes. */
// env: TIDEMARK_GENERATIONS=always TIDEMARK_VERIFY=1 TIDEMARK_MIN_HEAP=1M TIDEMARK_INCREMENTAL=1
// link: shared
// not in musl: on musl a filter that the program adds hides its threads
#include "old_and_young.h"

#include <gc.h>

APART void start(void) {
    CHECK(forbid_tracking() || getenv("TEST_EMULATED"));
    GC_set_manual_vdb_allowed(1), GC_enable_incremental();
    grow_old();
    CHECK(GC_get_manual_vdb_allowed() && GC_get_actual_vdb() == GC_VDB_MANUAL && stats().minor_collections > 0);
}

APART void store_and_dirty(void) {
    GC_PTR_STORE_AND_DIRTY(old_place(0), new_probed(&young[0]));
    GC_debug_ptr_store_and_dirty(old_place(1), new_probed(&young[1]));
}

static void stores(void) { start(), survives(store_and_dirty); }

static void **medium;

APART void change_far_from_the_start(void) {
    plant(&young[0], &medium[1000]), GC_END_STUBBORN_CHANGE(medium);
    plant(&young[1], old_place(1)), GC_END_STUBBORN_CHANGE(large + 1);
}

static void a_change_covers_the_whole_object(void) {
    medium = GC_MALLOC(1001 * sizeof *medium);
    start(), survives(change_far_from_the_start);
}

/* The thread's cache keeps its slots, marked, through the collections that another thread does. */
static void *collect_elsewhere(void *) {
    for (uint64_t before = stats().collections; stats().collections == before;) USE(gc_malloc_atomic(40 * KIB));
    return 0;
}

APART void initialise_without_barrier(void) {
    void *objects[2] = {new_probed(&young[0]), 0};
    for (int i = 0; i < 20; i++) USE(GC_MALLOC(100));
    CHECK(pthread_join(start_thread(collect_elsewhere, 0), 0) == 0);
    /* A large object comes from no cache, so it is not marked. */
    objects[1] = watch(&young[1], GC_MALLOC_ATOMIC(30 * KIB), 30 * KIB);
    void **holder = GC_MALLOC(100);
    memcpy(holder, objects, sizeof objects);
    GC_PTR_STORE_AND_DIRTY(old_place(0), holder);
}

/* A second pause would take the waiting thread for idle, and empty its cache. */
static void new_objects_need_no_barrier(void) { start(), gc_set_pause_goal(0), survives(initialise_without_barrier); }

static void allowing_it_too_late_changes_nothing(void) {
    GC_enable_incremental(), GC_set_manual_vdb_allowed(1), GC_enable_incremental();
    grow_old();
    for (int i = 0; i < 3; i++) store_young(), young_survive();
}

TESTS(TEST(stores), TEST(a_change_covers_the_whole_object), TEST(new_objects_need_no_barrier),
      TEST(allowing_it_too_late_changes_nothing))
