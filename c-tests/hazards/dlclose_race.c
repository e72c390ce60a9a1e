/* Checks collections racing plain dlopen and dlclose: no crash on unmapped data, and a loaded library is a root. */
// link: shared
// libraries: libplugin
#include "hazard.h"

static atomic_int stop, cycles;

static void *loader(void *unused) {
    while (!stop) dlclose(hz_open("libplugin.so")), cycles++;
    return 0;
}

int main(void) {
    char note[80];
    int collections = 0;
    GC_INIT();
    pthread_t t = hz_thread(loader, 0);
    for (double end = hz_now() + 0.5; hz_now() < end; collections++) GC_gcollect(), usleep(50);
    stop = 1;
    GC_pthread_join(t, 0);
    hz_fill(hz_track("library data", 16), dlsym(hz_open("libplugin.so"), "plugin_slots"), 16);
    snprintf(note, sizeof note, "%d collections against %d unloads", collections, cycles);
    hz_verdict(note);
}
