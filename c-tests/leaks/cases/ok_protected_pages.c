/* Held only by pages that cannot be read: in a mapping, in a block and in static data. */
#include "common.h"
#include <errno.h>
#include <sys/mman.h>

enum { PAGE = 1 << 16 };
static char room[2 * PAGE];
static void **pages[3];

NOINLINE void hold(void) {
    pages[0] = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pages[1] = aligned_alloc(PAGE, 2 * PAGE);
    pages[2] = (void **)(((uintptr_t)room + PAGE - 1) & -(uintptr_t)PAGE);
    for (int i = 0; i < 3; i++) {
        pages[i][5] = filled(88);
        CHECK(!mprotect(pages[i], PAGE, PROT_NONE));
    }
}

NOINLINE void verify(void) {
    int ends[2];
    CHECK(!pipe(ends));
    for (int i = 0; i < 3; i++) {
        CHECK(write(ends[1], pages[i], 1) < 0 && errno == EFAULT);
        CHECK(!mprotect(pages[i], PAGE, PROT_READ) && intact(pages[i][5], 88));
        CHECK(!mprotect(pages[i], PAGE, PROT_NONE));
    }
}

/* glibc unmaps a block of this size, so it does not mind the guard. */
NOINLINE void free_with_guard(void) {
    for (int i = 0; i < 40; i++) {
        char *stack = memset(aligned_alloc(PAGE, 1 << 20), 1, 1 << 20);
        CHECK(!mprotect(stack, PAGE, PROT_NONE));
        free(stack);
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
