/* The dead frames of main and its callees, over which exit builds its own, hide nothing. */
// leaks: 1 100 0 0 smear
#include "common.h"

NOINLINE void smear(void) {
    void *volatile copies[2000], *p = malloc(100);
    for (int i = 0; i < 2000; i++) copies[i] = p;
    USE(copies);
}

int main(void) {
    say("ok\n");
    smear();
    return 0;
}
