/* Blocks allocated inside the C library (12 + 8 bytes). The stack must get out of it. */
// leaks: 2 20 0 0 make_labels
#include "common.h"

NOINLINE void make_labels(void) {
    char *a = strdup("hello world"), *b;
    CHECK(asprintf(&b, "id-%d", 1234) == 7);
    USE(a); USE(b);
}

int main(void) {
    make_labels();
    FINISH();
}
