/* Checks that a registered thread which blocks every signal for good neither stalls a collection nor loses objects. */
// link: shared
#include "hazard.h"

static atomic_int ready;

static void *worker(void *set) {
    void *volatile held[16];
    sigset_t all;
    hz_fill(set, held, 16);
    sigfillset(&all);
    MUST(!pthread_sigmask(SIG_BLOCK, &all, 0)); /* as a library that never saw gc.h would */
    hz_park(held, &ready);
}

int main(void) {
    GC_INIT();
    hz_thread(worker, hz_track("masked thread's stack", 16));
    hz_await(&ready, 1);
    hz_verdict("");
}
