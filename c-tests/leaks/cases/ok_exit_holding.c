/* Held only by the callers of exit, in registers or on the stack; or freed only by exit's handlers. */
// flags: -O2
#include "common.h"

static volatile uintptr_t hidden;
static volatile int leaving = 1;

__attribute__((destructor)) static void clean_up(void) { free((void *)~hidden); }
NOINLINE void hide(void) { hidden = ~(uintptr_t)malloc(30); }
NOINLINE void leave(void) { scrub(); say("ok\n"); if (leaving) exit(0); }

int main(void) {
    hide();
    void *a = malloc(10), *b = malloc(20);
    leave();
    free(a), free(b);
    return 1;
}
