/* Checks 1000 threads with 32 KiB stacks (or the system's minimum) that allocate, some of which collect. */
// link: shared
// native: resident memory includes the emulator's
#include "hazard.h"

enum { THREADS = 1000 };
static atomic_int ready, turn;

static void *worker(void *set) {
    void *volatile held[2];
    hz_fill(set, held, 2);
    hz_churn(8 * 1024);
    if (turn++ % 200 == 0) GC_gcollect();
    hz_park(held, &ready);
}

int main(void) {
    pthread_attr_t attr;
    pthread_t t;
    char note[80];
    GC_INIT();
    hz_set *set = hz_track("thread stacks", 2 * THREADS);
    long least = sysconf(_SC_THREAD_STACK_MIN);
    pthread_attr_init(&attr);
    MUST(!pthread_attr_setstacksize(&attr, least > 32768 ? least : 32768));
    for (int i = 0; i < THREADS; i++) MUST(!GC_pthread_create(&t, &attr, worker, set));
    hz_await(&ready, THREADS);
    long rss = hz_status("VmRSS:") / 1024;
    CHECK(rss < 200, "%ld MiB resident for %d nearly idle threads", rss, THREADS);
    snprintf(note, sizeof note, "%ld MiB resident", rss);
    hz_verdict(note);
}
