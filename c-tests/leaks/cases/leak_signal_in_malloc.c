/* The fatal signal comes while the program does nothing but allocate, after a handler that ran once. */
// leaks: 1 77 0 0 drop
// signal: 14
#include "common.h"
#include <signal.h>

NOINLINE void drop(void) { USE(malloc(77)); }
static void once(int signal) { USE(signal); }

int main(void) {
    drop();
    scrub();
    say("ok\n");
    CHECK(!sigaction(SIGALRM, &(struct sigaction){ .sa_handler = once, .sa_flags = SA_RESETHAND }, NULL));
    ualarm(5000, 5000);
    for (unsigned i = 0;; i++) free(malloc(i % 100000));
}
