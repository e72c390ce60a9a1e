/* Blocks that were taken for lost and moved to disk still serve every use, here and in a child. */
// modes: offload
// native: an emulator keeps the mappings to itself
#include "offload.h"

static volatile uintptr_t small, large, parent, locked, guarded;

NOINLINE void hide(void) {
    small = hidden_block(100);
    large = hidden_block(300000);
    parent = hidden_block(48);
    *(void **)REVEAL(parent) = filled(5000);
    locked = hidden_block(2000);
    CHECK(!mlock(REVEAL(locked), 2000));
    lose(2, 100000);
    guarded = HIDE(memset(valloc(200000), 0x5a, 200000));
    CHECK(!mprotect(REVEAL(guarded), 65536, PROT_READ));
}

static void overwrite_and_lose(void) {
    CHECK(intact(REVEAL(small), 100) && intact(REVEAL(large), 300000));
    memset(REVEAL(small), 1, 100);
    lose(30, 500);
    CHECK(*(char *)REVEAL(small) == 1);
    free(REVEAL(large));
}

int main(void) {
    hide();
    scrub();
    lose(60, 1000);
    CHECK(is_on_disk(REVEAL(small)) && is_on_disk(REVEAL(large)) && is_on_disk(REVEAL(parent)));
    CHECK(!is_on_disk(REVEAL(locked)) && !is_on_disk(REVEAL(guarded)));
    for (int fd = 3; fd < 1024; fd++) close(fd);
    CHECK(in_child(overwrite_and_lose) == 0);

    char *block = REVEAL(small), *table = REVEAL(large);
    CHECK(intact(block, 100) && intact(table, 300000) && intact(*(void **)REVEAL(parent), 5000));
    CHECK(malloc_usable_size(block) >= 100 && malloc_usable_size(table) >= 300000);
    int ends[2];
    CHECK(!pipe(ends) && write(ends[1], block, 100) == 100 && write(ends[1], "x", 1) == 1);
    CHECK(read(ends[0], table + 9, 101) == 101 && intact(table, 109) && table[109] == 'x');
    CHECK((block = realloc(block, 9000)) && intact(block, 100));

    char *page = (char *)(((uintptr_t)table + 131072) & -65536UL);
    CHECK(!madvise(page, 65536, MADV_DONTNEED) && !page[0] && !page[65535] && page[-1] == 0x5a && page[65536] == 0x5a);
    CHECK((table = realloc(table, 100)) && intact(table, 100));
    FINISH();
}
