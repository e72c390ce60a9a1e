/* Checks that after GC_enable_incremental, read(2) into an old GC_MALLOC buffer never fails with EFAULT. */
// link: shared
#include "hazard.h"

enum { BUFFERS = 200, SIZE = 16384 };
static char *volatile buffers[BUFFERS];

int main(void) {
    int channel[2], faults = 0;
    GC_INIT();
    GC_enable_incremental();
    MUST(!pipe(channel));
    for (int i = 0; i < BUFFERS; i++) MUST((buffers[i] = GC_MALLOC(SIZE)));
    hz_collect();
    for (int i = 0; i < BUFFERS; i++) {
        char spare[8];
        hz_churn(MB / 8);
        MUST(write(channel[1], "payload", 8) == 8);
        if (read(channel[0], buffers[i] + SIZE / 2, 8) == 8) {
            MUST(!strcmp(buffers[i] + SIZE / 2, "payload"));
        } else {
            faults++;
            MUST(errno == EFAULT && read(channel[0], spare, 8) == 8);
        }
    }
    hz_end(faults ? HZ_FAILED : 0, "%d of %d reads failed with EFAULT (incremental mode %d)", faults, BUFFERS,
           GC_is_incremental_mode());
}
