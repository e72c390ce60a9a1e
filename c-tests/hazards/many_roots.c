/* Checks 20000 separate GC_add_roots ranges, and that removed ranges stop being roots. */
// link: shared
#include "hazard.h"

enum { RANGES = 20000, STRIDE = 8 };

int main(void) {
    GC_INIT();
    void **area = hz_map(RANGES * STRIDE * sizeof *area);
    hz_set *kept = hz_track("registered ranges", RANGES);
    hz_set removed = {"removed", 100, 0, hz_map(100 * sizeof(uintptr_t))};
    for (int i = 0; i < RANGES; i++) {
        void **slot = area + i * STRIDE;
        GC_add_roots(slot, slot + 2);
        hz_fill(i < 100 ? &removed : kept, slot, 1);
    }
    GC_remove_roots(area, area + 100 * STRIDE);
    hz_collect();
    CHECK(hz_lost(&removed) >= 90, "only %d of 100 objects in removed ranges went", hz_lost(&removed));
    hz_verdict("");
}
