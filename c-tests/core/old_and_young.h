/* Young objects to which only old ones point, so that they die if a write goes unseen. */
#ifndef OLD_AND_YOUNG_H
#define OLD_AND_YOUNG_H
#include "tracking.h"

/* Old objects, small and large, on pages that the collector believes to be clean. */
enum { CELLS = 2048, LARGE = 256 * KIB };
static void **cells[CELLS], **large;
static probe young[2];

static void **old_place(int which) { return which ? &large[LARGE / 16] : cells[CELLS / 2]; }
static gc_mode tracked_mode(void) { return getenv("TIDEMARK_INCREMENTAL") ? GC_MODE_INCREMENTAL : GC_MODE_GENERATIONAL; }

/* Allocates until the collector has done that many collections of its own accord. */
APART void let_it_collect(uint64_t count) {
    scrub();
    for (uint64_t until = stats().collections + count; stats().collections < until;)
        churn(4 * KIB, PROBED_SIZE), USE(gc_malloc_atomic(40 * KIB));
}

APART void make_places(void) {
    for (int i = 0; i < CELLS; i++) cells[i] = gc_malloc(56);
    large = gc_malloc(LARGE);
}

APART void grow_old(void) { make_places(), COLLECT(), let_it_collect(2); }

APART void start_tracking(void) {
    skip_unless_writes_can_be_tracked();
    grow_old();
    CHECK(stats().mode == tracked_mode() && stats().minor_collections > 0);
}

/* A child that is made without fork handlers may allocate only if its parent had no other thread. Call this first. */
APART void do_without_the_background_thread(void) { setenv("TIDEMARK_MARKERS", "1", 1); }

APART void store_young(void) { plant(&young[0], old_place(0)), plant(&young[1], old_place(1)); }

/* Returns how many of the collections that they survived were minor. */
APART uint64_t young_survive(void) {
    uint64_t before = stats().minor_collections;
    let_it_collect(3);
    CHECK(is_whole(&young[0]) && is_whole(&young[1]));
    return stats().minor_collections - before;
}

/* A full collection finds the young objects without help, so there are enough tries to begin with a minor one. */
APART void survives(void (*store)(void)) {
    uint64_t minors = 0;
    for (int i = 0; i < 3; i++) store(), scrub(), minors += young_survive();
    CHECK(minors > 3);
}

APART void collect_in_full_and_say_so(void) {
    store_young();
    CHECK(young_survive() == 0 && stats().mode == GC_MODE_UNTRACKED);
}

APART void go_on_tracking(void) { young_survive(), store_young(), CHECK(young_survive() > 0); }
#endif
