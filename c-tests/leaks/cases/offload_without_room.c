/* A temporary directory that is no disk is passed over, and with no room anywhere lost blocks stay as they are. */
// modes: offload
// native: an emulator keeps the mappings to itself
// env: TMPDIR=/dev/shm
#include "offload.h"

int main(void) {
    volatile uintptr_t before = hidden_block(1000);
    scrub();
    lose(40, 1000);
    CHECK(is_on_disk(REVEAL(before)));
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512]; fgets(line, sizeof line, maps);) CHECK(!strstr(line, "/dev/shm"));

    struct rlimit usual;
    CHECK(!getrlimit(RLIMIT_FSIZE, &usual) && !setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max}));
    volatile uintptr_t after = hidden_block(1000);
    scrub();
    lose(40, 1000);
    CHECK(!is_on_disk(REVEAL(after)) && intact(REVEAL(after), 1000) && intact(REVEAL(before), 1000));
    CHECK(!setrlimit(RLIMIT_FSIZE, &usual));
    FINISH();
}
