/* Checks that objects held only by __thread variables of the program survive, in the main thread and another. */
#include "hazard.h"

static __thread void *volatile slots[16];
static atomic_int ready;

static void *worker(void *set) {
    hz_fill(set, slots, 16);
    hz_park(0, &ready);
}

int main(void) {
    GC_INIT();
    hz_fill(hz_track("main thread", 16), slots, 16);
    hz_thread(worker, hz_track("other thread", 16));
    hz_await(&ready, 1);
    hz_verdict("");
}
