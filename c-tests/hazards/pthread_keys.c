/* Checks that objects held only by pthread_setspecific survive (glibc keeps keys from 32 up in malloc memory). */
#include "hazard.h"

enum { KEYS = 80 };
static pthread_key_t keys[KEYS];
static atomic_int ready;

HZ_FN void fill(hz_set *low, hz_set *high) {
    for (int i = 0; i < KEYS; i++) MUST(!pthread_setspecific(keys[i], hz_new(keys[i] < 32 ? low : high)));
}

static void *worker(void *unused) {
    fill(hz_track("other thread low keys", KEYS), hz_track("other thread high keys", KEYS));
    hz_park(0, &ready);
}

int main(void) {
    GC_INIT();
    for (int i = 0; i < KEYS; i++) MUST(!pthread_key_create(&keys[i], 0));
    fill(hz_track("main low keys", KEYS), hz_track("main high keys", KEYS));
    hz_thread(worker, 0);
    hz_await(&ready, 1);
    hz_verdict("");
}
