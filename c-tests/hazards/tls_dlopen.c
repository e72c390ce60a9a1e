/* Checks that objects held only by __thread variables of a dlopen'ed library survive. */
// link: shared
// libraries: libtlsvar libtlsstatic
#include "hazard.h"

static void **(*tls_slots)(void);
static atomic_int started, loaded, ready;

static void *worker(void *set) {
    started++;
    hz_await(&loaded, 1);
    hz_fill(set, tls_slots(), 16);
    hz_park(0, &ready);
}

int main(void) {
    GC_INIT();
    hz_thread(worker, hz_track("thread older than the library", 16));
    hz_await(&started, 1);
#ifdef __GLIBC__ /* musl refuses to load a library whose variables are static. */
    /* A library whose variables are static leaves its index to the next, whose variables are not. */
    void *closed = hz_open("libtlsstatic.so");
    MUST((tls_slots = dlsym(closed, "tls_slots")) && tls_slots());
    hz_collect();
    MUST(!dlclose(closed));
#endif
    MUST((tls_slots = dlsym(hz_open("libtlsvar.so"), "tls_slots")));
#ifdef __GLIBC__
    void **(*static_slots)(void) = dlsym(hz_open("libtlsstatic.so"), "tls_slots");
    hz_fill(hz_track("static slots", 16), static_slots(), 16);
#endif
    loaded++;
    hz_thread(worker, hz_track("newer thread", 16));
    hz_fill(hz_track("main thread", 16), tls_slots(), 16);
    hz_await(&ready, 2);
    hz_verdict("");
}
