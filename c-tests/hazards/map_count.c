/* Checks that giving a fragmented heap back does not use up mappings (vm.max_map_count is 65530 by default). */
// link: shared
#include "hazard.h"

enum { BLOCKS = 30000, SIZE = 12000 };
static char *volatile blocks[BLOCKS];

int main(void) {
    GC_INIT();
    for (int i = 0; i < BLOCKS; i++) {
        MUST((blocks[i] = GC_MALLOC_ATOMIC(SIZE)));
        blocks[i][0] = i;
    }
    for (int i = 0; i < BLOCKS; i += 2) blocks[i] = 0;
    hz_collect();
    for (int i = 0; i < 3; i++) GC_gcollect_and_unmap();
    int maps = 0;
    FILE *f = fopen("/proc/self/maps", "r");
    if (!f) SKIP("no /proc/self/maps");
    for (int c; (c = getc(f)) != EOF;) maps += c == '\n';
    for (int i = 1; i < BLOCKS; i += 2) CHECK(blocks[i][0] == (char)i, "live block %d was damaged", i);
    hz_end(maps < 2000 ? 0 : HZ_FAILED, "%d mappings for a heap with %d holes (limit 2000)", maps, BLOCKS / 2);
}
