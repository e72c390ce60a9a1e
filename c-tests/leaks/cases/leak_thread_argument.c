/* A thread's argument, result and thread-local are lost once it is joined, though its stack stays mapped. */
// leaks: 3 60 0 0 make
// native: QEMU's own memory is scanned, and holds the registers of threads that have ended
#include "common.h"
#include <pthread.h>

static __thread void *volatile local;

NOINLINE void *make(size_t n) { return malloc(n); }
static void *worker(void *argument) { USE(argument); local = make(20); return make(30); }

NOINLINE void run(void) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, worker, make(10)) && !pthread_join(thread, NULL));
}

int main(void) {
    run();
    FINISH();
}
