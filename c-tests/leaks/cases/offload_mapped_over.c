/* A file that the program has mapped over a block keeps its contents, even in pages that were never read. */
// modes: offload
// native: an emulator keeps the mappings to itself
#include "offload.h"

enum { SIZE = 256 << 10 };
static volatile uintptr_t window;

NOINLINE void map_a_file(void) {
    FILE *file = tmpfile();
    CHECK(file && fwrite(filled(SIZE), 1, SIZE, file) == SIZE && !fflush(file));
    void *block = valloc(SIZE);
    CHECK(block && mmap(block, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, fileno(file), 0) == block);
    CHECK(!fclose(file));
    window = HIDE(block);
}

int main(void) {
    map_a_file();
    volatile uintptr_t neighbour = hidden_block(1000);
    scrub();
    lose(40, 1000);
    CHECK(is_on_disk(REVEAL(neighbour)) && intact(REVEAL(window), SIZE));
    FINISH();
}
