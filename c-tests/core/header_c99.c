/* The header stands alone, may be included twice, and is strict C99. */
// flags: -std=c99 -pedantic -Wstrict-prototypes
// link: shared
#include <tidemark.h>
#include <tidemark.h>

int main(void) {
    gc_stats stats;
    void *object = gc_malloc(1);
    gc_weak *weak = gc_weak_new(object);
    gc_get_stats(&stats, sizeof stats);
    return gc_weak_get(weak) != object || stats.allocations != 2 || stats.mode != GC_MODE_FULL;
}
