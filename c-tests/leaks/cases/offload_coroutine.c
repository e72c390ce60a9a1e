/* A coroutine whose stack has moved to disk runs there, and causes further collections. */
// modes: offload
// native: an emulator keeps the mappings to itself
#include "offload.h"
#include <ucontext.h>

enum { STACK = 200000, TABLES = 24 };
static ucontext_t outer, inner;
static volatile uintptr_t tables[TABLES];

static void run(void) {
    /* With this much back in memory, extents are moved out again. */
    for (int round = 0; round < 3; round++) {
        volatile char local[STACK / 2];
        for (size_t i = 0; i < sizeof local; i++) local[i] = round;
        void *volatile shown[TABLES];
        for (int i = 0; i < TABLES; i++) {
            char *table = shown[i] = REVEAL(tables[i]);
            table[round] = 1;
            CHECK(intact(table + 9, MB - 9));
        }
        lose(40, 1000);
        for (int i = 0; i < TABLES; i++) CHECK(((char *)shown[i])[round] == 1);
        CHECK(local[round] == round);
    }
}

int main(void) {
    volatile uintptr_t stack = hidden_block(STACK);
    for (int i = 0; i < TABLES; i++) tables[i] = HIDE(filled(MB));
    scrub();
    lose(40, 1000);
    CHECK(is_on_disk(REVEAL(stack)) && !getcontext(&inner));
    CHECK(intact(REVEAL(stack), STACK));
    inner.uc_stack = (stack_t){.ss_sp = REVEAL(stack), .ss_size = STACK};
    inner.uc_link = &outer;
    makecontext(&inner, run, 0);
    CHECK(!swapcontext(&outer, &inner));
    FINISH();
}
