/* Checks collections after the main thread has left by pthread_exit, when /proc/self is of no more use. */
// link: shared
#include "hazard.h"

static void *volatile in_data[16];
static atomic_int ready;
static pthread_t main_thread;

static void *holder(void *set) {
    void *volatile held[16];
    hz_fill(set, held, 16);
    hz_park(held, &ready);
}

static void *heir(void *unused) {
    void *volatile held[16];
    MUST(!pthread_join(main_thread, 0));
    hz_fill(hz_track("collecting thread", 16), held, 16);
    hz_thread(holder, hz_track("thread started later", 16));
    hz_await(&ready, 1);
    HZ_ESCAPE(held);
    hz_verdict("");
}

int main(void) {
    GC_INIT();
    main_thread = pthread_self();
    hz_fill(hz_track("static data", 16), in_data, 16);
    hz_thread(heir, 0);
    pthread_exit(0);
}
