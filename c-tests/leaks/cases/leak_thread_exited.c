/* Four threads each leave a pointer on their stack and end. The C library keeps
   those stacks mapped for reuse, but they are no longer roots. */
// leaks: 4 800 0 0 worker_leaks
#include "common.h"
#include <pthread.h>

/* QEMU keeps the registers of an ended thread in memory that a check can see. */
NOINLINE ZERO_REGS void *worker_leaks(void *arg) {
    void *volatile p = calloc(1, 200);
    USE(p);
    return arg;
}

NOINLINE void run(void) {
    pthread_t t[4];
    for (int i = 0; i < 4; i++) CHECK(!pthread_create(&t[i], NULL, worker_leaks, NULL));
    for (int i = 0; i < 4; i++) CHECK(!pthread_join(t[i], NULL));
}

int main(void) {
    run();
    FINISH();
}
