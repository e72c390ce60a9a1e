/* Checks a runtime that adds SA_ONSTACK to every handler, as Go's does: threads are then stopped on their
 * signal stacks, and their real ones still hold roots. */
// link: shared
#include "hazard.h"
#include <sys/syscall.h>

static atomic_int ready;

static void *worker(void *set) {
    void *volatile held[16];
    MUST(!sigaltstack(&(stack_t){.ss_sp = hz_map(64 * 1024), .ss_size = 64 * 1024}, 0));
    hz_fill(set, held, 16);
    hz_park(held, &ready);
}

int main(void) {
    int changed = 0;
    GC_INIT();
    hz_thread(worker, hz_track("older thread", 16));
    hz_await(&ready, 1);
    GC_gcollect();
    for (int signal = 1; signal < 64; signal++) { /* by system call, as glibc hides some signals */
        struct { void (*handler)(int); unsigned long flags, rest[2]; } action;
        if (syscall(SYS_rt_sigaction, signal, 0, &action, 8) || (uintptr_t)action.handler < 2) continue;
        action.flags |= SA_ONSTACK;
        changed += !syscall(SYS_rt_sigaction, signal, &action, 0, 8);
    }
    MUST(changed);
    hz_thread(worker, hz_track("newer thread", 16));
    hz_await(&ready, 2);
    hz_verdict("");
}
