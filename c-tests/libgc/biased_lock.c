/* A thread that keeps calling GC_call_with_alloc_lock gets a bias. Others still get the lock, and only in turn. */
// link: shared
#include "scenario.h"

#include <sys/wait.h>

/* Enough calls for a bias. */
enum { CALLS = 150000, ROUNDS = 6 };
static volatile long count;

static void *add_one(void *) { return count = count + 1, NULL; }

static void *call_often(void *) {
    for (int i = 0; i < CALLS; i++) GC_call_with_alloc_lock(add_one, 0);
    return 0;
}

static void *collect(void *) { return GC_gcollect(), NULL; }

static void *fork_and_use_the_lock(void *) {
    pid_t child = fork();
    MUST(child >= 0);
    if (child == 0) call_often(0), GC_gcollect(), _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0, "the child failed");
    return 0;
}

/* Each action meets a bias towards its own thread, towards one that has ended, and towards one that runs. */
static void beside(void *(*action)(void *)) {
    GC_set_handle_fork(1);
    GC_INIT();
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t other;
        MUST(pthread_create(&other, 0, call_often, 0) == 0);
        if (round % 2 == 0) call_often(0), action(0);
        MUST(pthread_join(other, 0) == 0);
        if (round % 2 == 1) action(0), call_often(0), action(0);
    }
    CHECK(count == 2 * ROUNDS * CALLS, "%ld calls were counted", count);
}

static void collections(void) { beside(collect); }
static void forks(void) { beside(fork_and_use_the_lock); }

SCENARIOS(SCENARIO(collections), SCENARIO(forks))
