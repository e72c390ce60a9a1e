/* Under every small `ulimit -v`, from none to spare upwards: allocation ends in NULL, nothing is lost, most of
 * the room is used, and it can be used again. The mark stack has to do without growing. */
// link: shared
// env: TIDEMARK_MARKERS=2
// env: TIDEMARK_INCREMENTAL=1
// native: the emulator needs the address space too
#include "faults.h"

static size_t spare;
static struct cell *lists[30000];

static size_t mapped_bytes(void) {
    size_t pages;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%zu", &pages) == 1 && fclose(file) == 0);
    return pages * getpagesize();
}

/* Returns the bytes that it got. */
HELPER size_t fill(void) {
    size_t cells = 0, found = 0;
    for (;; cells++) {
        struct cell **list = &lists[cells % COUNT(lists)], *longer = extend(*list);
        if (longer == *list) break;
        *list = longer;
    }
    gc_collect();
    for (size_t i = 0; i < COUNT(lists); i++) found += verify(lists[i]);
    CHECK(found == cells);
    memset(lists, 0, sizeof lists);
    return 32 * cells;
}

static void program(void) {
    struct rlimit limit = {mapped_bytes() + spare, RLIM_INFINITY};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    size_t first = fill(), second = fill();
    CHECK(first + 4 * MIB >= spare / 10 * 9 && second >= first / 10 * 9);
    limit.rlim_cur = RLIM_INFINITY;
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    check_health();
}

int main(void) {
    for (spare = 0; spare < 20 * MIB; spare += spare < 4 * MIB ? 100 << 10 : spare / 3) {
        if (succeeds(program)) continue;
        fprintf(stderr, "with %zu KiB to spare\n", spare >> 10);
        return 1;
    }
}
