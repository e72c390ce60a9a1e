/* Checks that a 300 MiB spike leaves resident memory within 2 s of being collected, with no call asking for it. */
// link: shared
// native: resident memory includes the emulator's
#include "hazard.h"

enum { OBJECTS = 300 * 1024 };
static void *volatile spike[OBJECTS];

int main(void) {
    GC_INIT();
    for (int i = 0; i < OBJECTS; i++) {
        MUST((spike[i] = GC_MALLOC(1000)));
        memset(spike[i], 0xEE, 1000);
    }
    long peak = hz_status("VmRSS:") / 1024, now = peak;
    for (int i = 0; i < OBJECTS; i++) spike[i] = 0;
    hz_collect();
    for (int tick = 0; tick < 40 && (now = hz_status("VmRSS:") / 1024) > peak / 3; tick++) {
        hz_churn(MB / 4); /* a quiet server */
        hz_sleep_ms(50);
    }
    GC_gcollect_and_unmap();
    GC_gcollect_and_unmap();
    long forced = hz_status("VmRSS:") / 1024;
    hz_end(now <= peak / 3 && forced <= peak / 3 ? 0 : HZ_FAILED,
           "resident %ld MiB at the peak, %ld later, %ld after GC_gcollect_and_unmap", peak, now, forced);
}
