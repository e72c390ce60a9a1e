/* Checks that collections leave errno, read(2), and a sleep inside GC_do_blocking undisturbed. */
// link: shared
#include "hazard.h"
#include <poll.h>

static int channel[2];
static atomic_int ready;

static void *reader(void *unused) {
    char c;
    ready++;
    FAIL("read returned %zd, errno %d", read(channel[0], &c, 1), errno);
}

static void *errno_watcher(void *unused) {
    volatile int *e = &errno;
    *e = EDOM;
    ready++;
    while (*e == EDOM) {}
    FAIL("errno changed to %d under a running thread", *e);
}

static void *wait_for_ever(void *unused) {
    ready++;
    poll(0, 0, -1);
    FAIL("poll inside GC_do_blocking was interrupted, errno %d", errno);
}

static void *blocker(void *set) {
    void *volatile held[16];
    hz_fill(set, held, 16);
    hz_scrub();
    GC_do_blocking(wait_for_ever, 0);
    return held[0];
}

int main(void) {
    GC_INIT();
    MUST(!pipe(channel));
    hz_thread(reader, 0);
    hz_thread(errno_watcher, 0);
    hz_thread(blocker, hz_track("stack above GC_do_blocking", 16));
    hz_await(&ready, 3);
    for (int i = 0; i < 50; i++) GC_gcollect(), hz_sleep_ms(1);
    hz_verdict("no call disturbed by 50 collections");
}
