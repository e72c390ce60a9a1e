/* Correct and leak-free, but the pointers are kept XOR-ed with a key. */
// modes: plain offload leaks check
#include "common.h"

#define KEY ((uintptr_t)0x9e3779b97f4a7c15ULL)
static volatile uintptr_t mangled[16];

NOINLINE void hold(void) { for (int i = 0; i < 16; i++) mangled[i] = (uintptr_t)filled(104) ^ KEY; }
NOINLINE void verify(void) {
    for (int i = 0; i < 16; i++) { void *p = (void *)(mangled[i] ^ KEY); CHECK(intact(p, 104)); free(p); }
}

int main(void) { return survives(hold, verify); }
