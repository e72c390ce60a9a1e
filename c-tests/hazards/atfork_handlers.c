/* Checks allocation in fork handlers that were registered before the collector's own, and after. */
// link: shared
#include "hazard.h"

enum { FORKS = 5, HANDLERS = 6 };
static void *volatile made[FORKS * HANDLERS];
static hz_set *set;

static void allocate(void) {
    void *volatile *slot = &made[set->count];
    hz_fill(set, slot, 1);
    MUST(GC_MALLOC(100000));
    hz_churn(2 * MB);
}

static void *busy(void *unused) {
    for (;;) hz_churn(MB / 4), usleep(200);
    return 0;
}

int main(void) {
    MUST(!pthread_atfork(allocate, allocate, allocate));
    GC_INIT();
    set = hz_track("made in handlers", FORKS * HANDLERS);
    hz_thread(busy, 0);
    MUST(!pthread_atfork(allocate, allocate, allocate));
    for (int i = 0; i < FORKS; i++) {
        pid_t pid = hz_fork();
        if (pid == 0) hz_collect(), _exit(hz_lost(set) != 0);
        int status = hz_reap(pid, 30);
        CHECK(status == 0, "child %d: wait status %d (-1: hung, 256: lost objects)", i, status);
    }
    hz_verdict("");
}
