/* Held only by coroutines' stacks, in a block and in a mapping, and by the stack that they left. */
#include "common.h"
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK = 1 << 18 };
static ucontext_t home, away[2];

static void body(int i) {
    void *volatile held = filled(88);
    for (;;) {
        swapcontext(&away[i], &home);
        scrub();
        churn();
        CHECK(intact(held, 88));
    }
}

int main(void) {
    void *volatile held = filled(88);
    for (volatile int i = 0; i < 2; i++) {
        getcontext(&away[i]);
        away[i].uc_stack.ss_size = STACK;
        away[i].uc_stack.ss_sp =
            i ? malloc(STACK) : mmap(NULL, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        makecontext(&away[i], (void (*)(void))body, 1, i);
        swapcontext(&home, &away[i]);
    }
    swapcontext(&home, &away[0]);
    swapcontext(&home, &away[1]);
    CHECK(intact(held, 88));
    free(held);
    FINISH();
}
