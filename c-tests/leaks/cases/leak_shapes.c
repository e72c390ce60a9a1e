/* A ring that holds an older block, a list of a million that points from old to new, and a block that holds itself. */
// leaks: 3 40 1000001 8000108 build
#include "common.h"

NOINLINE void build(void) {
    void *held = malloc(100), **a = malloc(16), **b = malloc(16), **self = malloc(16), **last = malloc(8);
    a[0] = b, b[0] = a, b[1] = held, *self = self;
    USE(a); USE(self);
    for (int i = 1; i < 1000000; i++, last = *last) {
        *last = malloc(8);
        USE(last);
    }
}

int main(void) {
    build();
    FINISH();
}
