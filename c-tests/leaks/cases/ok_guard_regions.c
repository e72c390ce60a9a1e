/* Held by the pages next to guard regions, which the list of mappings calls readable. */
// native: an emulator ignores the advice
#include "common.h"
#include <errno.h>
#include <sys/mman.h>

enum { PAGE = 1 << 16, GUARD_INSTALL = 102, PLACES = 4, BESIDE = PAGE / sizeof(void *) };
static char room[3 * PAGE];
static void **places[PLACES];

NOINLINE void hold(void) {
    places[0] = mmap(NULL, 512 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    places[1] = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    places[2] = aligned_alloc(PAGE, 4 * PAGE);
    places[3] = (void **)(((uintptr_t)room + PAGE - 1) & -(uintptr_t)PAGE);
    for (int i = 0; i < PLACES; i++) {
        memset(places[i], 1, PAGE);
        places[i][BESIDE] = filled(88);
        if (madvise(places[i], PAGE, GUARD_INSTALL)) SKIP("the kernel has no guard regions");
    }
}

/* glibc unmaps a block of this size, so it does not mind the guard. */
NOINLINE void free_with_guard(void) {
    for (int i = 0; i < 40; i++) {
        char *stack = memset(aligned_alloc(PAGE, 1 << 20), 1, 1 << 20);
        CHECK(!madvise(stack, PAGE, GUARD_INSTALL));
        free(stack);
    }
}

NOINLINE void verify(void) {
    int ends[2];
    CHECK(!pipe(ends));
    for (int i = 0; i < PLACES; i++) {
        CHECK(intact(places[i][BESIDE], 88));
        CHECK(write(ends[1], places[i], 1) < 0 && errno == EFAULT);
    }
}

int main(void) {
    hold();
    free_with_guard();
    scrub();
    churn();
    verify();
    FINISH();
}
