/* Checks repeated large allocations amid integers that look like heap addresses: no warning, bounded memory. */
// link: shared
// native: resident memory includes the emulator's
#include "hazard.h"

static volatile uintptr_t noise[256];
static int warnings;

static void count_warning(char *message, GC_word arg) { warnings++; }

int main(void) {
    GC_INIT();
    GC_set_warn_proc(count_warning);
    uintptr_t near = (uintptr_t)GC_MALLOC(16);
    for (int i = 0; i < 256; i++) noise[i] = near - 64 * MB + i * (MB / 2) + 24;
    hz_collect();
    for (int i = 0; i < 300; i++) {
        size_t size = (1 + i % 8) * MB;
        char *block = GC_MALLOC_ATOMIC(size);
        MUST(block);
        for (size_t at = 0; at < size; at += 4096) block[at] = 1;
    }
    long peak = hz_status("VmHWM:") / 1024;
    hz_end(!warnings && peak < 256 ? 0 : HZ_FAILED, "%d warnings, peak %ld MiB resident (limit 256) for 1.3 GiB of garbage",
           warnings, peak);
}
