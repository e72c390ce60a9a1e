/* For tests that define `syscall` themselves, to see the collector's calls. */
#ifndef REAL_SYSCALL_H
#define REAL_SYSCALL_H
#include <errno.h>
#include <stdarg.h>

/* A static program has no next definition to call. */
static long real_syscall(long call, long a, long b, long c, long d, long e, long f) {
#ifdef __x86_64__
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    long result = call;
    __asm__ volatile("syscall" : "+a"(result) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
#else
    register long x8 __asm__("x8") = call, result __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc 0" : "+r"(result) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
#endif
    long answer = result;
    return answer < 0 && answer > -4096 ? (errno = -answer, -1) : answer;
}

/* Reads arguments that may not have been passed, as glibc's own variadic wrappers do. */
#define TAKE_ARGUMENTS(name, last)                                                                           \
    long name[6];                                                                                            \
    va_list rest;                                                                                            \
    va_start(rest, last);                                                                                    \
    for (int i = 0; i < 6; i++) name[i] = va_arg(rest, long);                                                \
    va_end(rest)

#endif
