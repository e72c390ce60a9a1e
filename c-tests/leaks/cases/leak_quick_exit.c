/* Ends through quick_exit, after a vfork child, which shares its memory and takes a fault, has ended through _exit. */
// leaks: 1 77 0 0 drop
#include "common.h"
#include <sys/wait.h>

NOINLINE void drop(void) { USE(malloc(77)); }

int main(void) {
    static volatile char untouched[1 << 20];
    if (!vfork()) untouched[sizeof untouched / 2] = 1, _exit(0);
    wait(NULL);
    drop();
    scrub();
    say("ok\n");
    quick_exit(0);
}
