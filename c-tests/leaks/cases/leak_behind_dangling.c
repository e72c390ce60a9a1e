/* A global still points to a freed block. The next block of that size is lost, and must not be in its place. */
// leaks: 2 50064 0 0 drop
#include "common.h"

static void *volatile dangling[2];

NOINLINE void drop(size_t n) { USE(malloc(n)); }

int main(void) {
    for (int i = 0; i < 2; i++) {
        free(dangling[i] = malloc(i ? 50000 : 64));
        drop(i ? 50000 : 64);
    }
    FINISH();
}
