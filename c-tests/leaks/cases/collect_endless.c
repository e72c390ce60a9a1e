/* Loses 2 GB through plain malloc while it keeps one block. */
// modes: offload collect ignore-free
#include "common.h"

int main(void) {
    void *volatile kept = filled(1000);
    for (int i = 0; i < 2000000; i++) USE(filled(1000));
    CHECK(intact(kept, 1000));
    CHECK(emulated() || peak_megabytes() <= 64);
    say("ok\n");
    return 0;
}
