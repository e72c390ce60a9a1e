/* Checks that a program which starts no thread has one thread between collections (unshare and setns need that). */
// link: shared
// native: the emulator has threads of its own
#include "hazard.h"

static void **volatile list;

int main(void) {
    GC_INIT();
    for (int i = 0; i < 1000000; i++) { /* enough live data to tempt a parallel marker */
        void **cell = GC_MALLOC(64);
        MUST(cell);
        *cell = list;
        list = cell;
    }
    hz_collect();
    long threads = hz_status("Threads:");
    hz_end(threads == 1 ? 0 : HZ_FAILED, "%ld thread(s) after collecting a million live objects", threads);
}
