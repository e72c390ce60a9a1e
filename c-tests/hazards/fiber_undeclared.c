/* Checks a collection on a makecontext stack that is a root range but was never announced as a stack. */
// link: shared
#include "hazard.h"
#include <ucontext.h>

enum { STACK = 256 * 1024 };
static ucontext_t home, fiber;

static void body(void) {
    void *volatile held[16];
    hz_fill(hz_track("fiber stack", 16), held, 16);
    HZ_ESCAPE(held);
    hz_verdict("");
}

int main(void) {
    void *volatile held[16];
    GC_INIT();
    hz_fill(hz_track("suspended main stack", 16), held, 16);
    char *stack = hz_map(STACK);
    GC_add_roots(stack, stack + STACK);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
    makecontext(&fiber, body, 0);
    hz_scrub();
    swapcontext(&home, &fiber);
    HZ_ESCAPE(held);
    FAIL("the fiber came back");
}
