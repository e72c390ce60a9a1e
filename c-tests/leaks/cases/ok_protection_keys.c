/* Held only by pages behind a protection key: in a mapping, in a block and in static data. */
// not in systemd: its filter kills for pkey_alloc
#include "common.h"
#include <sys/mman.h>

enum { PAGE = 1 << 16, READ_WRITE = PROT_READ | PROT_WRITE };
static char room[2 * PAGE];
static void **pages[3];
static int key;

NOINLINE void hold(void) {
    if ((key = pkey_alloc(0, 0)) < 0) SKIP("the processor has no protection keys");
    pages[0] = mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pages[1] = aligned_alloc(PAGE, 2 * PAGE);
    pages[2] = (void **)(((uintptr_t)room + PAGE - 1) & -(uintptr_t)PAGE);
    for (int i = 0; i < 3; i++) {
        pages[i][5] = filled(88);
        CHECK(!pkey_mprotect(pages[i], PAGE, READ_WRITE, key));
    }
    CHECK(!pkey_set(key, PKEY_DISABLE_ACCESS));
    /* glibc unmaps a block of this size, so it does not mind the key. */
    for (int i = 0; i < 40; i++) {
        char *block = memset(aligned_alloc(PAGE, 1 << 20), 1, 1 << 20);
        CHECK(!pkey_mprotect(block, PAGE, READ_WRITE, key));
        free(block);
    }
}

NOINLINE void verify(void) {
    CHECK(pkey_get(key) == PKEY_DISABLE_ACCESS && !pkey_set(key, 0));
    for (int i = 0; i < 3; i++) CHECK(intact(pages[i][5], 88));
    CHECK(!pkey_set(key, PKEY_DISABLE_ACCESS));
}

int main(void) { return survives(hold, verify); }
