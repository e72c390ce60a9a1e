/* The only pointers lie in memory that was freed and handed out again, or cut off by realloc. */
// leaks: 5 1500 0 0 make_name
#include "common.h"

static void *volatile kept[5];

NOINLINE void *make_name(void) { return calloc(1, 300); }

NOINLINE void run(void) {
    size_t sizes[] = { 64, 3000, 200000 };
    for (int i = 0; i < 3; i++) {
        void **block = malloc(sizes[i]);
        block[5] = make_name();
        free(block);
        kept[i] = malloc(sizes[i]);
    }
    for (int i = 0; i < 2; i++) {
        size_t words = i ? 10000 : 7;
        void **block = malloc(words * 8);
        block[words - 1] = make_name();
        kept[3 + i] = realloc(realloc(block, words * 8 - 8), words * 8);
    }
}

int main(void) {
    run();
    FINISH();
}
