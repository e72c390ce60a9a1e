/* Stands between the collector and the system: a program's definitions come before glibc's.
 * glibc's own calls, such as those of pthread_create, do not pass through here. */
#ifndef INTERPOSE_H
#define INTERPOSE_H
#include "faults.h"

#include "../core/real_syscall.h"

#include <dlfcn.h>
#include <sched.h>

/* The test defines this. It may change the arguments, and returns an error for the call or else zero. */
static int intercept(long call, long arguments[6]);

#ifdef __GLIBC__
static int (*real_clone)(int (*)(void *), void *, int, void *, ...);

static void find_the_real_clone(void) { real_clone = dlsym(RTLD_NEXT, "clone"); }

/* The library's constructors make system calls, and run before the program's. */
__attribute__((section(".preinit_array"), used)) static void (*const at_start)(void) = find_the_real_clone;
#endif

static bool is_refused(long call, long arguments[6]) {
    int error = intercept(call, arguments);
    if (error) errno = error;
    return error;
}

static long perform(long call, long a[6]) {
    return is_refused(call, a) ? -1 : real_syscall(call, a[0], a[1], a[2], a[3], a[4], a[5]);
}

long syscall(long call, ...) {
    TAKE_ARGUMENTS(arguments, call);
    return perform(call, arguments);
}

void *mmap(void *start, size_t bytes, int protection, int flags, int descriptor, off_t offset) {
    return (void *)perform(SYS_mmap, (long[6]){(long)start, bytes, protection, flags, descriptor, offset});
}

void *mremap(void *start, size_t old_bytes, size_t bytes, int flags, ...) {
    return (void *)perform(SYS_mremap, (long[6]){(long)start, old_bytes, bytes, flags});
}

int munmap(void *start, size_t bytes) { return perform(SYS_munmap, (long[6]){(long)start, bytes}); }

int madvise(void *start, size_t bytes, int advice) {
    return perform(SYS_madvise, (long[6]){(long)start, bytes, advice});
}

#ifdef __GLIBC__
enum { SEES_CLONE = true };

int clone(int (*body)(void *), void *stack, int flags, void *argument, ...) {
    TAKE_ARGUMENTS(a, argument);
    return is_refused(SYS_clone, (long[6]){flags}) ? -1 : real_clone(body, stack, flags, argument, a[0], a[1], a[2]);
}
#else
enum { SEES_CLONE = false }; /* On musl the collector makes that system call itself. */
#endif

#endif
