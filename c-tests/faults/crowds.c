/* Many threads at once, and many threads coming and going, with and without a usable /proc.
 *
 * The argument multiplies the work. */
// link: shared
// env: TIDEMARK_MARKERS=4
// env: TIDEMARK_INCREMENTAL=1 TIDEMARK_PAUSE_GOAL=0.1
// env: TIDEMARK_GENERATIONS=always
#include "interpose.h"

#include <sched.h>

static int scale;
static enum { NOTHING, PROC, DESCRIPTORS } missing;

static int intercept(long call, long arguments[6]) {
    if (call == SYS_openat && missing == PROC && !strncmp((char *)arguments[1], "/proc", 5)) return ENOENT;
    return missing == DESCRIPTORS && (call == SYS_openat || call == SYS_pipe2) ? EMFILE : 0;
}

enum { BUSY = 64, SPAWNERS = 4 };

/* Threads swap lists through here, so each verifies what others made. */
static struct cell *_Atomic mailbox[16];
static pthread_barrier_t start;
static atomic_int passed, spawning;

static void trade(size_t turn, size_t length) {
    struct cell *mine = list_of(length);
    CHECK(verify(mine) == length);
    verify(atomic_exchange(&mailbox[turn % COUNT(mailbox)], mine));
}

static void *work(void *number) {
    struct cell *kept = list_of(2000);
    pthread_barrier_wait(&start);
    for (int turn = 0; turn < 50 * scale; turn++) {
        trade(turn + (size_t)number, 300);
        gc_free(gc_malloc(turn % 7 * 9000));
    }
    CHECK(verify(kept) == 2000);
    return NULL;
}

static void busy_threads_on_two_processors(void) {
    cpu_set_t allowed;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    for (int processor = 0; CPU_COUNT(&allowed) > 2; processor++) CPU_CLR(processor, &allowed);
    CHECK(sched_setaffinity(0, sizeof allowed, &allowed) == 0);
    pthread_t threads[BUSY];
    pthread_barrier_init(&start, NULL, BUSY);
    for (size_t i = 0; i < BUSY; i++) threads[i] = spawn(work, (void *)i);
    for (size_t i = 0; i < BUSY; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK(stats().collections > 0);
    check_health();
}

/* Holds the only pointer to its argument. Every other visitor never calls the collector. */
static void *visit(void *list) {
    size_t length = verify(list);
    if (length % 2) trade(length, 100);
    passed++;
    return list;
}

static void *spawn_visitors(void *unused) {
    for (int round = 0; round < 8 * scale; round++) {
        /* Together their stacks are more than glibc keeps for reuse, so descriptors get unmapped. */
        pthread_t threads[16];
        for (size_t i = 0; i < COUNT(threads); i++) threads[i] = spawn(visit, list_of(10 + i));
        for (size_t i = 0; i < COUNT(threads); i++) {
            void *list;
            if (i % 4 < 2) CHECK(pthread_detach(threads[i]) == 0);
            else CHECK(pthread_join(threads[i], &list) == 0 && verify(list) == 10 + i);
        }
    }
    spawning--;
    return unused;
}

static void threads_coming_and_going(void) {
    spawning = SPAWNERS;
    for (int i = 0; i < SPAWNERS; i++) CHECK(pthread_detach(spawn(spawn_visitors, NULL)) == 0);
    while (spawning > 0) {
        gc_collect();
        churn(64 << 10);
        usleep(100);
    }
    await(&passed, SPAWNERS * 8 * scale * 16);
#ifndef __GLIBC__ /* Without /proc, musl's collections are postponed. */
    if (missing != NOTHING) return;
#endif
    check_health();
    /* The caches of ended threads have gone back to the heap. */
    gc_collect();
    CHECK(stats().live_bytes < 2 * MIB);
}

int main(int count, char **arguments) {
    scale = count > 1 ? atoi(arguments[1]) : emulated() ? 1 : 2;
    CHECK(succeeds(busy_threads_on_two_processors));
    /* QEMU offers no way to read memory safely without a descriptor. */
    for (missing = NOTHING; missing <= (emulated() ? PROC : DESCRIPTORS); missing++)
        CHECK(succeeds(threads_coming_and_going));
}
