/* Ends as a daemon does, by SIGTERM with the default action. It must still die of
   that signal. */
// leaks: 1 222 0 0 drop_before_signal
// signal: 15
#include "common.h"
#include <signal.h>

NOINLINE void drop_before_signal(void) { USE(calloc(1, 222)); }

int main(void) {
    drop_before_signal();
    scrub();
    say("ok\n");
    raise(SIGTERM);
    for (;;) pause();
}
