/* Checks locals that AddressSanitizer moves off the stack, into fake frames, to catch use after return. */
// link: shared
// flags: -fsanitize=address
// env: ASAN_OPTIONS=detect_stack_use_after_return=1:detect_leaks=0
// native: AddressSanitizer does not run under the emulator
// not in musl: GCC's sanitizers do not run on musl
#include "hazard.h"
#include <sanitizer/asan_interface.h>

static atomic_int ready;

static void *worker(void *set) {
    void *volatile held[16];
    hz_fill(set, held, 16);
    HZ_ESCAPE(held);
    hz_scrub();
    ready++;
    while (ready < 2) pause();
    return held[0];
}

int main(void) {
    void *volatile held[16];
    GC_INIT();
    MUST(__asan_addr_is_in_fake_stack(__asan_get_current_fake_stack(), (void *)held, 0, 0));
    hz_set *own = hz_track("collecting thread", 16), *other = hz_track("stopped thread", 16);
    hz_fill(own, held, 16);
    hz_thread(worker, other);
    hz_await(&ready, 1);
    hz_collect();
    HZ_ESCAPE(held);
    CHECK(!hz_lost(own) && !hz_lost(other), "lost %d here and %d in the other thread", hz_lost(own), hz_lost(other));
    PASS("fake frames are roots");
}
