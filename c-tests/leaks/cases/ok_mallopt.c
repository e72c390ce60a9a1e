/* mallopt makes freed memory stay resident, or leave at once. */
// modes: plain offload
// native: an emulator's memory is counted too
#include "common.h"
#include <malloc.h>

#define MB (1L << 20)

NOINLINE long kept_after_freeing(int count, size_t size) {
    static void *blocks[20000];
    malloc_trim(0);
    long before = resident_megabytes();
    for (int i = 0; i < count; i++) blocks[i] = filled(size);
    for (int i = 0; i < count; i++) free(blocks[i]);
    return resident_megabytes() - before;
}

int main(void) {
    CHECK(kept_after_freeing(20, 900000) >= 15);
    CHECK(mallopt(M_MMAP_THRESHOLD, 128 << 10) == 1 && kept_after_freeing(20, 900000) <= 4);
    CHECK(kept_after_freeing(20000, 1000) >= 15);
    CHECK(mallopt(M_TRIM_THRESHOLD, 128 << 10) == 1 && kept_after_freeing(20000, 1000) <= 6);

    CHECK(mallopt(M_TRIM_THRESHOLD, -1) == 1 && mallopt(M_MMAP_MAX, 0) == 1);
    CHECK(kept_after_freeing(1, 128 * MB) >= 127);
    long resident = resident_megabytes();
    char *table = calloc(64, MB);
    CHECK(table && !table[MB] && resident_megabytes() >= resident);
    free(table);
    CHECK(malloc_trim(40 * MB) == 1 && resident_megabytes() >= 38 && resident_megabytes() <= 60);
    FINISH();
}
