/* Checks allocation and collection in every round of a thread's key destructors, the last included. */
#include "hazard.h"
#include <gc/gc_mark.h>
#include <limits.h>

enum { THREADS = 8, HELD = 4, ROUNDS = PTHREAD_DESTRUCTOR_ITERATIONS };
static pthread_key_t early_key, late_key;
static atomic_int finished;

static void destroy(pthread_key_t key, uintptr_t round) {
    void *volatile held[HELD];
    uintptr_t links[HELD];
    hz_set set = {"destructor's stack", HELD, 0, links};
    hz_fill(&set, held, HELD);
    hz_scrub();
    GC_gcollect();
    hz_churn(64 * 1024);
    CHECK(!hz_lost(&set), "round %d lost %d of %d objects", (int)round, hz_lost(&set), HELD);
    for (int i = 0; i < HELD; i++) GC_unregister_disappearing_link((void **)&links[i]);
    HZ_ESCAPE(held);
    if (round < ROUNDS) MUST(!pthread_setspecific(key, (void *)(round + 1)));
    finished++;
}

static void destroy_early(void *round) { destroy(early_key, (uintptr_t)round); }
static void destroy_late(void *round) { destroy(late_key, (uintptr_t)round); }

static void *worker(void *allocates) {
    if (allocates) MUST(GC_MALLOC(16));
    MUST(!pthread_setspecific(early_key, (void *)1) && !pthread_setspecific(late_key, (void *)1));
    return 0;
}

int main(void) {
    pthread_t threads[THREADS];
    /* Destructors run in the order of their keys, so these come before and after any of the collector's. */
    MUST(!pthread_key_create(&early_key, destroy_early));
    GC_INIT();
    MUST(!GC_pthread_join(hz_thread(GC_clear_stack, 0), 0));
    MUST(!pthread_key_create(&late_key, destroy_late));
    for (uintptr_t i = 0; i < THREADS; i++)
        MUST(!(i % 4 ? pthread_create : GC_pthread_create)(&threads[i], 0, worker, (void *)(i % 2)));
    for (int i = 0; i < THREADS; i++) MUST(!(i % 4 ? pthread_join : GC_pthread_join)(threads[i], 0));
    MUST(finished == 2 * ROUNDS * THREADS);
    hz_collect(); /* the threads are gone, and must not be waited for */
    PASS("%d destructors collected", finished);
}
