/* One block is dropped; its neighbours are freed or kept. */
// leaks: 1 100 0 0 drop_one
#include "common.h"

static void *volatile kept;

NOINLINE void drop_one(void) {
    void *a = malloc(100), *b = malloc(100);
    kept = malloc(100);
    USE(a); USE(b);
    free(a);
}

int main(void) {
    drop_one();
    FINISH();
}
