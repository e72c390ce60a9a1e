/* A thread with a small stack aborts, after the main thread has gone. */
// leaks: 1 77 0 0 drop
// signal: 6
// native: QEMU crashes when the main thread has gone
#include "common.h"
#include <limits.h>
#include <pthread.h>

static pthread_t first;

NOINLINE void drop(void) { USE(malloc(77)); }
static void *last(void *unused) { USE(unused); pthread_join(first, NULL); say("ok\n"); abort(); }

int main(void) {
    pthread_t thread;
    pthread_attr_t small;
    drop();
    scrub();
    first = pthread_self();
    CHECK(!setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
    CHECK(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 2 * PTHREAD_STACK_MIN));
    CHECK(!pthread_create(&thread, &small, last, NULL));
    pthread_exit(NULL);
}
