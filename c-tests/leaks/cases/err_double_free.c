/* Frees a block twice, with another free in between. */
// errors: double-free in free_twice
// flags: -w
#include "common.h"

NOINLINE void free_twice(void) {
    void *a = malloc(40), *b = malloc(40);
    free(a);
    free(b);
    free(a);
}

int main(void) {
    free_twice();
    FINISH();
}
