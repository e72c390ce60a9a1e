/* Overflows with zeros into a free slot that a live block follows. That block must not be handed out again. */
// errors: overflow in wipe_a_link
// flags: -w
#include "common.h"

enum { BLOCKS = 300000, SIZE = 64 };
static char *blocks[BLOCKS];

/* Slots come in the order free, free, live. After a gap, the next one in line is thus the second. */
NOINLINE void wipe_a_link(size_t slot) {
    char *before = 0, *p;
    while ((p = malloc(SIZE)) != before + 2 * slot) free(before), before = p;
    for (size_t i = 0; i < slot - 8; i++) ((volatile char *)p)[i] = 0;
    free(before), free(p);
}

int main(void) {
    for (int i = 0; i < BLOCKS; i++) blocks[i] = filled(SIZE);
    size_t slot = blocks[1001] - blocks[1000];
    for (int i = 0; i < BLOCKS; i++)
        if (i % 3) free(blocks[i]);
    for (int i = 1; i < 30000; i += 3) blocks[i] = filled(SIZE);
    wipe_a_link(slot);
    for (int i = 2; i < 3000; i += 3) blocks[i] = memset(malloc(SIZE), 0, SIZE);
    for (int i = 0; i < BLOCKS; i += 3) CHECK(intact(blocks[i], SIZE));
    FINISH();
}
