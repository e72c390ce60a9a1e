/* Checks fork while other threads allocate, with no GC_set_handle_fork: each child collects and starts a thread. */
// native: QEMU aborts when the child of a threaded process starts a thread
// native: QEMU cannot start a thread in the forked child of a program that has several
#include "hazard.h"

static void *busy(void *unused) {
    for (;;) hz_churn(MB), GC_MALLOC(20000), usleep(200);
    return 0;
}

static void *brief(void *unused) {
    hz_churn(MB);
    return 0;
}

int main(void) {
    void *volatile held[64];
    GC_INIT();
    hz_set *set = hz_track("parent", 64);
    hz_fill(set, held, 64);
    for (int i = 0; i < 3; i++) hz_thread(busy, 0);
    for (int i = 0; i < 30; i++) {
        pid_t pid = hz_fork();
        if (pid == 0) {
            MUST(!GC_pthread_join(hz_thread(brief, 0), 0));
            hz_collect();
            _exit(hz_lost(set) != 0);
        }
        int status = hz_reap(pid, 30);
        CHECK(status == 0, "child %d: wait status %d (-1: hung, 256: lost objects)", i, status);
    }
    HZ_ESCAPE(held);
    hz_verdict("30 children collected");
}
