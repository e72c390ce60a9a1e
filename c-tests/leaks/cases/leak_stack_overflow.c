/* Dies with no stack left for a handler. */
// leaks: 1 77 0 0 drop
// signal: 11
// flags: -w
#include "common.h"

NOINLINE void drop(void) { USE(malloc(77)); }
NOINLINE void recurse(void) { volatile char frame[200] = { 0 }; recurse(); USE(frame); }

int main(void) {
    drop();
    scrub();
    say("ok\n");
    CHECK(!setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
    recurse();
}
