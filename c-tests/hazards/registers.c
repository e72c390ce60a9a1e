/* Checks that objects held only in a running thread's general or vector registers, or its red zone, survive. */
// link: shared
#include "hazard.h"

static void *volatile stage[16]; /* 0-7 general, 8-11 vector, 12-13 wide vector, 14-15 red zone */
static atomic_int ready;

/* Loads the staged pointers, raises `ready`, and spins for ever. */
static void *spinner(void *wide) {
#if defined(__x86_64__)
    __asm__ volatile("mov 0(%0),%%rax; mov 8(%0),%%rcx; mov 16(%0),%%rbx; mov 24(%0),%%r8\n"
                     "mov 32(%0),%%r11; mov 40(%0),%%r12; mov 48(%0),%%r14; mov 56(%0),%%r15\n"
                     "movups 64(%0),%%xmm0; movups 80(%0),%%xmm15\n"
                     "test %2,%2; jz 1f; vinsertf128 $1,96(%0),%%ymm7,%%ymm7\n"
                     "1: mov 112(%0),%%r9; mov %%r9,-8(%%rsp); mov 120(%0),%%r9; mov %%r9,-128(%%rsp)\n"
                     "xor %%r9,%%r9; movl $1,(%1)\n"
                     "2: pause; jmp 2b"
                     : : "D"(stage), "S"(&ready), "d"(wide) : "memory");
#elif defined(__aarch64__)
    __asm__ volatile("ldp x9,x10,[%0]; ldp x14,x15,[%0,16]; ldp x19,x20,[%0,32]; ldp x27,x28,[%0,48]\n"
                     "ldr q8,[%0,64]; ldr q31,[%0,80]; mov w11,1; stlr w11,[%1]\n"
                     "1: yield; b 1b"
                     : : "r"(stage), "r"(&ready)
                     : "x9", "x10", "x11", "x14", "x15", "x19", "x20", "x27", "x28", "memory");
#else
    SKIP("unknown architecture");
#endif
    __builtin_unreachable();
}

int main(void) {
    GC_INIT();
    long wide = 0;
    hz_fill(hz_track("general", 8), stage, 8);
    hz_fill(hz_track("vector", 4), stage + 8, 4);
#ifdef __x86_64__
    wide = __builtin_cpu_supports("avx");
    if (wide) hz_fill(hz_track("upper half of ymm", 2), stage + 12, 2);
    hz_fill(hz_track("red zone", 2), stage + 14, 2);
#endif
    hz_thread(spinner, (void *)wide);
    hz_await(&ready, 1);
    for (int i = 0; i < 16; i++) stage[i] = 0;
    hz_verdict("");
}
