/* Frees a pointer into the middle of a block. */
// errors: invalid-free in free_middle
// flags: -w
#include "common.h"

static char *volatile block;

NOINLINE void free_middle(void) { block = calloc(1, 64); free(block + 16); }

int main(void) {
    free_middle();
    FINISH();
}
