/* Checks that impossible sizes give NULL from every allocator, and that a failed realloc keeps the old object. */
// link: shared
#include "hazard.h"

static void *aligned(size_t n) { return GC_memalign(4096, n); }

int main(void) {
    static void *volatile held[1];
    void *(*const allocators[])(size_t) = {GC_malloc, GC_malloc_atomic, GC_malloc_uncollectable,
        GC_malloc_ignore_off_page, GC_malloc_atomic_ignore_off_page, aligned};
    const size_t bases[] = {SIZE_MAX, SIZE_MAX / 2 + 1, SIZE_MAX / 2, (size_t)1 << 60};
    const size_t below[] = {0, 1, 7, 8, 15, 16, 4095, 4096, 4097, 65536, 2 * MB, 4096 * MB};
    GC_INIT();
    GC_set_warn_proc(GC_ignore_warn_proc);
    hz_fill(hz_track("object whose realloc failed", 1), held, 1);
    for (int b = 0; b < 4; b++)
        for (int d = 0; d < 12; d++) {
            volatile size_t n = bases[b] - below[d];
            for (int a = 0; a < 6; a++) CHECK(!allocators[a](n), "allocator %d granted %#zx bytes", a, n);
            CHECK(!GC_realloc(held[0], n), "GC_realloc granted %#zx bytes", n);
            CHECK(!GC_expand_hp(n), "GC_expand_hp granted %#zx bytes", n);
        }
    hz_verdict("384 impossible requests refused");
}
