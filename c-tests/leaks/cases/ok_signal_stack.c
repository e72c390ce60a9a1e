/* Held only by the kernel, as the signal stack. */
#include "common.h"
#include <signal.h>

enum { SIZE = 1 << 17 };

NOINLINE void hold(void) { CHECK(!sigaltstack(&(stack_t){ .ss_sp = filled(SIZE), .ss_size = SIZE }, NULL)); }

NOINLINE void verify(void) {
    stack_t stack;
    CHECK(!sigaltstack(NULL, &stack) && intact(stack.ss_sp, SIZE));
}

int main(void) { return survives(hold, verify); }
