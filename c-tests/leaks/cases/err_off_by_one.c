/* Writes a terminating zero one byte past a block, inside any size-class padding. */
// errors: overflow in copy_name
// flags: -w
#include "common.h"

NOINLINE void copy_name(void) {
    volatile char *p = malloc(13);
    for (int i = 0; i < 13; i++) p[i] = 'n';
    p[13] = 0;
    free((void *)p);
}

int main(void) {
    copy_name();
    FINISH();
}
