/* Checks that the stop signal's handler realigns a stack that is eight bytes out of line, as QEMU 7.2 leaves it on
 * x86-64. The handler that it replaced, and passes signals on to, sees the result. */
// link: shared
#include "hazard.h"
#include <sys/syscall.h>

#ifdef __GLIBC__
#define STOP_SIGNAL 33
#else
#define STOP_SIGNAL 34
#endif

typedef void handler(int, siginfo_t *, void *);
static struct { handler *function; unsigned long rest[3]; } action;
static volatile long misalignment = -1;
static atomic_int ready;

void call_misaligned(int signal, siginfo_t *details, void *context, handler *function);
#ifdef __x86_64__
__asm__(".pushsection .text; call_misaligned: call *%rcx; ret; .popsection");
#else /* aarch64 allows no misaligned stack pointer */
__asm__(".pushsection .text; call_misaligned: br x3; .popsection");
#endif

static void measure(int, siginfo_t *, void *) { misalignment = (uintptr_t)__builtin_frame_address(0) % 16; }

static void *worker(void *set) {
    void *volatile held[16];
    hz_fill(set, held, 16);
    hz_park(held, &ready);
}

int main(void) {
    static ucontext_t context;
    GC_INIT();
    hz_thread(worker, hz_track("a thread's stack", 16));
    hz_await(&ready, 1);
    /* The C library's `sigaction` refuses the stop signal, so that gets a copy of another signal's action. */
    MUST(!sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = measure, .sa_flags = SA_SIGINFO}, 0));
    MUST(!syscall(SYS_rt_sigaction, SIGUSR1, 0, &action, 8) && !syscall(SYS_rt_sigaction, STOP_SIGNAL, &action, 0, 8));
    GC_gcollect();
    MUST(!syscall(SYS_rt_sigaction, STOP_SIGNAL, 0, &action, 8) && action.function != measure);
    call_misaligned(STOP_SIGNAL, &(siginfo_t){.si_code = SI_TKILL}, &context, action.function);
    MUST(misalignment == 0);
    hz_verdict("");
}
