/* Three blocks of no bytes are dropped; a fourth is held and is no leak. */
// leaks: 3 0 0 0 drop_empty
#include "common.h"

static void *volatile kept;

NOINLINE void keep_empty(void) { kept = malloc(0); }
NOINLINE void drop_empty(void) { for (int i = 0; i < 3; i++) USE(malloc(0)); }

int main(void) {
    keep_empty();
    drop_empty();
    FINISH();
}
