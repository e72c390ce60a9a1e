/* A block grown by realloc is dropped. The last size and the last caller count,
   even where the block did not move. */
// leaks: 1 5001 0 0 last_growth
#include "common.h"

NOINLINE void *first_buffer(void) { return calloc(1, 10); }
NOINLINE void *grow_buffer(void *p, size_t n) { return realloc(p, n); }
NOINLINE void *last_growth(void *p) { return realloc(p, 5001); }

NOINLINE void run(void) {
    void *p = first_buffer();
    for (size_t n = 50; n <= 5000; n *= 10) p = grow_buffer(p, n);
    p = last_growth(p);
    USE(p);
}

int main(void) {
    run();
    FINISH();
}
