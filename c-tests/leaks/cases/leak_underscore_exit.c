/* Ends through _exit, so no atexit handler or destructor runs. */
// leaks: 1 111 0 0 drop_before_exit
#include "common.h"

NOINLINE void drop_before_exit(void) { USE(calloc(1, 111)); }

int main(void) {
    drop_before_exit();
    scrub();
    say("ok\n");
    _exit(0);
}
