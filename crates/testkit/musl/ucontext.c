/* As much of <ucontext.h> as the tests' fibers use, since musl declares those functions and leaves them to another
 * library. Signal masks are not switched, and a fiber takes at most two arguments. */
#define _GNU_SOURCE
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <ucontext.h>

#define FUNCTION(name) ".globl " #name "; .type " #name ", %function; " #name ":\n"

/* A fiber's function returns here, with its successor in a preserved register. */
__attribute__((visibility("hidden"))) void fiber_return(void);

__attribute__((used)) static void fiber_exit(const ucontext_t *next) {
    if (next) setcontext(next);
    exit(0);
}

#ifdef __x86_64__
_Static_assert(offsetof(ucontext_t, uc_mcontext.gregs[REG_R12]) == 72 && REG_RBP == 10 && REG_RIP == 16, "offsets");
#define SAVE \
    "mov %r12, 72(%rdi); mov %r13, 80(%rdi); mov %r14, 88(%rdi); mov %r15, 96(%rdi); mov %rbp, 120(%rdi)\n" \
    "mov %rbx, 128(%rdi); lea 8(%rsp), %rax; mov %rax, 160(%rdi); mov (%rsp), %rax; mov %rax, 168(%rdi)\n"
__asm__(".text\n" FUNCTION(getcontext) SAVE "xor %eax, %eax; ret\n"
        FUNCTION(swapcontext) SAVE "mov %rsi, %rdi\n"
        FUNCTION(setcontext)
        "mov 72(%rdi), %r12; mov 80(%rdi), %r13; mov 88(%rdi), %r14; mov 96(%rdi), %r15; mov 120(%rdi), %rbp\n"
        "mov 128(%rdi), %rbx; mov 160(%rdi), %rsp; mov 168(%rdi), %rcx; mov 112(%rdi), %rsi; mov 104(%rdi), %rdi\n"
        "xor %eax, %eax; jmp *%rcx\n"
        "fiber_return: mov %rbx, %rdi; call fiber_exit");
#else
_Static_assert(offsetof(ucontext_t, uc_mcontext.regs) == 184 && offsetof(ucontext_t, uc_mcontext.sp) == 432, "offsets");
/* The floating-point registers that a call preserves go in the places of x2 to x9. */
#define PRESERVED(op) \
    op " x19, x20, [x0, 336];" op " x21, x22, [x0, 352];" op " x23, x24, [x0, 368];" op " x25, x26, [x0, 384]\n" \
    op " x27, x28, [x0, 400];" op " x29, x30, [x0, 416];" op " d8, d9, [x0, 200];" op " d10, d11, [x0, 216]\n" \
    op " d12, d13, [x0, 232];" op " d14, d15, [x0, 248]\n"
#define SAVE PRESERVED("stp") "mov x2, sp; stp x2, x30, [x0, 432]; str xzr, [x0, 184]\n"
__asm__(".text\n" FUNCTION(getcontext) SAVE "mov x0, 0; ret\n"
        FUNCTION(swapcontext) SAVE "mov x0, x1\n"
        FUNCTION(setcontext) PRESERVED("ldp") "ldp x2, x16, [x0, 432]; mov sp, x2; ldp x0, x1, [x0, 184]; br x16\n"
        "fiber_return: mov x0, x19; bl fiber_exit");
#endif

void makecontext(ucontext_t *context, void (*function)(), int count, ...) {
    uintptr_t top = ((uintptr_t)context->uc_stack.ss_sp + context->uc_stack.ss_size) & -16, given[2] = {0};
    va_list arguments;
    va_start(arguments, count);
    if (count > 2) abort();
    for (int i = 0; i < count; i++) given[i] = va_arg(arguments, uintptr_t);
    va_end(arguments);
#ifdef __x86_64__
    greg_t *registers = context->uc_mcontext.gregs;
    registers[REG_RSP] = top - 24, *(uintptr_t *)(top - 24) = (uintptr_t)fiber_return;
    registers[REG_RIP] = (uintptr_t)function, registers[REG_RBX] = (uintptr_t)context->uc_link;
    registers[REG_RDI] = given[0], registers[REG_RSI] = given[1];
#else
    mcontext_t *machine = &context->uc_mcontext;
    machine->sp = top, machine->regs[30] = (uintptr_t)fiber_return;
    machine->pc = (uintptr_t)function, machine->regs[19] = (uintptr_t)context->uc_link;
    machine->regs[0] = given[0], machine->regs[1] = given[1];
#endif
}
