/* Checks that allocating inside a dl_iterate_phdr callback does not deadlock with another thread's collection. */
// link: shared
#include "hazard.h"
#include <link.h>

static atomic_int inside, collecting;

static int visit(struct dl_phdr_info *info, size_t size, void *unused) {
    inside++;
    hz_await(&collecting, 1);
    hz_sleep_ms(100); /* the other thread now wants the loader's lock, which this one holds */
    MUST(GC_MALLOC(100000));
    hz_churn(8 * MB);
    return 1;
}

static void *walker(void *unused) {
    dl_iterate_phdr(visit, 0);
    return 0;
}

int main(void) {
    static void *volatile held[16];
    GC_INIT();
    hz_fill(hz_track("static data", 16), held, 16);
    pthread_t t = hz_thread(walker, 0);
    hz_await(&inside, 1);
    collecting++;
    GC_gcollect();
    GC_pthread_join(t, 0);
    hz_verdict("no deadlock");
}
