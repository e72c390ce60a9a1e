/* A tracing function never sees what a slot held before, even if the thread that is taking the slot stands
 * still through several collections. A signal handler holds it up, as a busy scheduler might. */
// env: TIDEMARK_GENERATIONS=always
#undef NDEBUG
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <tidemark.h>
#include <time.h>

enum { ROUNDS = 200, SIZE = 1000 };

static atomic_bool held, done;
static char *_Atomic latest;

static void trace(const void *object, size_t size, gc_tracer *tracer) {
    (void)tracer;
    for (size_t i = 1; i < size / sizeof(size_t); i++) assert(((const size_t *)object)[i] == 0);
}

static void *allocate(void *unused) {
    for (int kind = gc_kind_new(trace); !done;) latest = gc_malloc_kind(kind, SIZE);
    return unused;
}

static void nap(void) { nanosleep(&(struct timespec){0, 200000}, NULL); }

/* The wait is bounded because the thread may hold the collector's lock. */
static void hold_up(int number) {
    (void)number;
    for (int i = 0; i < 20 && held; i++) nap();
}

static uint64_t collections(void) {
    gc_stats stats;
    gc_get_stats(&stats, sizeof stats);
    return stats.collections;
}

/* Makes the pages that the thread takes next count as written, as a store to a neighbouring object would. */
static void touch_next_pages(void) {
    for (uintptr_t at = (uintptr_t)latest, end = at + (32 << 10); at < end; at += 4096)
        if (gc_base((void *)at)) atomic_fetch_add((volatile atomic_char *)at, 0);
}

int main(void) {
    pthread_t thread;
    signal(SIGUSR1, hold_up);
    assert(pthread_create(&thread, NULL, allocate, NULL) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        nap();
        held = true;
        pthread_kill(thread, SIGUSR1);
        for (uint64_t until = collections() + 3; collections() < until;) {
            memset(gc_malloc_atomic(1 << 18), 0xff, 1 << 18);
            touch_next_pages();
        }
        held = false;
    }
    done = true;
    pthread_join(thread, NULL);
}
