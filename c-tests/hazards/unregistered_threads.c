/* Checks that threads from plain pthread_create can allocate, collect, exit, and keep objects on their stacks. */
// link: shared
#include "hazard.h"

static atomic_int ready;

static void *short_lived(void *unused) {
    hz_churn(4 * MB);
    return 0;
}

static void *holder(void *set) {
    void *volatile held[16];
    hz_fill(set, held, 16);
    hz_churn(16 * MB);
    GC_gcollect();
    hz_park(held, &ready);
}

int main(void) {
    pthread_t t;
    GC_INIT();
    hz_set *set = hz_track("unregistered stacks", 64);
    for (int i = 0; i < 4; i++) MUST(!pthread_create(&t, 0, holder, set));
    for (int i = 0; i < 8; i++) MUST(!pthread_create(&t, 0, short_lived, 0) && !pthread_join(t, 0));
    hz_await(&ready, 4);
    hz_verdict("");
}
