/* Checks start-up, threads and roots in an empty chroot, with no /proc, /sys or /dev. */
// link: shared
// native: the emulator needs its own files
// not in systemd: the filter kills for chroot
#include "hazard.h"
#include <sched.h>

static atomic_int ready;
static void *volatile in_data[16];

static void *worker(void *set) {
    void *volatile held[16];
    hz_fill(set, held, 16);
    hz_park(held, &ready);
}

int main(void) {
    void *volatile held[16];
    char dir[] = "/tmp/hazard-XXXXXX";
    MUST(mkdtemp(dir) && !chdir(dir) && !rmdir(dir)); /* a deleted directory leaves nothing behind */
    if (chroot(".") && (unshare(CLONE_NEWUSER) || chroot("."))) SKIP("chroot is not allowed here");
    MUST(access("/proc/self", F_OK));
    GC_INIT();
    hz_fill(hz_track("main stack", 16), held, 16);
    hz_fill(hz_track("static data", 16), in_data, 16);
    hz_thread(worker, hz_track("thread stack", 16));
    hz_await(&ready, 1);
    HZ_ESCAPE(held);
    hz_verdict("");
}
