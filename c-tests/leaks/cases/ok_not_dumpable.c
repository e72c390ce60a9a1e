/* A process that is not dumpable cannot open its own page map, unless it is root's. It has a vast reservation. */
// native: an emulator keeps a record for each page of the reservation
#include "common.h"
#include <sys/mman.h>
#include <sys/prctl.h>

static void **page;

NOINLINE void hold(void) {
    CHECK(mmap(NULL, (size_t)16 << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED);
    page = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    page[70000] = filled(88);
}

NOINLINE void verify(void) { CHECK(intact(page[70000], 88)); }

int main(void) {
    CHECK(!prctl(PR_SET_DUMPABLE, 0));
    return survives(hold, verify);
}
