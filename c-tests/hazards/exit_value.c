/* Checks that an object passed to GC_pthread_exit stays alive until the thread is joined. */
// link: shared
#include "hazard.h"

static void *volatile results[16];
static atomic_int leaving;

static void *worker(void *set) {
    void *result = hz_new(set);
    leaving++;
    GC_pthread_exit(result);
}

int main(void) {
    pthread_t threads[16];
    GC_INIT();
    hz_set *set = hz_track("exit values", 16);
    for (int i = 0; i < 16; i++) threads[i] = hz_thread(worker, set);
    hz_await(&leaving, 16);
    hz_sleep_ms(200);
    hz_collect();
    for (int i = 0; i < 16; i++) MUST(!GC_pthread_join(threads[i], (void **)&results[i]));
    hz_verdict("");
}
