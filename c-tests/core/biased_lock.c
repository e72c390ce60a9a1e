/* A thread that keeps calling GC_call_with_alloc_lock gets a bias. Others still get the lock, and only in turn. */
// link: shared
#include "tracking.h"

#include <gc.h>

/* Enough calls for a bias. */
enum { CALLS = 150000, ROUNDS = 6 };
static volatile long count;

static void *add_one(void *) { return count = count + 1, NULL; }

static void *call_often(void *) {
    for (int i = 0; i < CALLS; i++) GC_call_with_alloc_lock(add_one, 0);
    return 0;
}

static void use_the_lock(void) { call_often(0), GC_gcollect(); }
static void fork_and_use_the_lock(void) { CHECK(status_of(spawn(use_the_lock)) == 0); }

/* Each action meets a bias towards its own thread, towards one that has ended, and towards one that runs. */
static void beside(void (*action)(void)) {
    alarm(50), GC_set_handle_fork(1), GC_init();
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t other = start_thread(call_often, 0);
        if (round % 2 == 0) call_often(0), action();
        CHECK(pthread_join(other, 0) == 0);
        if (round % 2 == 1) action(), call_often(0), action();
    }
    CHECK(count == 2 * ROUNDS * CALLS);
}

static void collections(void) { beside(GC_gcollect); }
static void forks(void) { beside(fork_and_use_the_lock); }

static sem_t is_inside;

static void *call_once(void *is_sandboxed) {
    if (is_sandboxed && !forbid(SYS_membarrier, SYS_membarrier)) SKIP("no seccomp");
    await(&is_inside);
    return GC_call_with_alloc_lock(add_one, 0);
}

static void *stay_inside(void *) {
    CHECK(sem_post(&is_inside) == 0);
    usleep(50000);
    return CHECK(count == CALLS), NULL;
}

static void wait_for_the_owner(bool is_sandboxed) {
    alarm(50), GC_init();
    CHECK(sem_init(&is_inside, 0, 0) == 0);
    pthread_t other = start_thread(call_once, is_sandboxed ? &is_inside : 0);
    call_often(0), GC_call_with_alloc_lock(stay_inside, 0);
    CHECK(pthread_join(other, 0) == 0 && count == CALLS + 1);
}

static void a_thread_waits_until_the_owner_leaves(void) { wait_for_the_owner(false); }
static void a_thread_that_may_not_fence_waits_too(void) { wait_for_the_owner(true); }

TESTS(TEST(collections), TEST(forks), TEST(a_thread_waits_until_the_owner_leaves), TEST(a_thread_that_may_not_fence_waits_too))
