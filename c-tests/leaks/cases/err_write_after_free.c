/* Writes into a freed block, past the words that a free list would use. */
// errors: write-after-free in touch_freed
// flags: -w
#include "common.h"

NOINLINE void touch_freed(void) {
    volatile long *p = malloc(64);
    free((void *)p);
    p[4] = 42;
}

int main(void) {
    touch_freed();
    FINISH();
}
