/* A fatal signal that comes while the allocator is locked is not lost when the program goes on to exec. */
// leaks: 1 77 0 0 drop
// signal: 15
#include "common.h"
#include <pthread.h>
#include <signal.h>

NOINLINE void drop(void) { USE(malloc(77)); }

/* Blocking the signal afterwards stands for a program that is quicker than its return. */
static void signal_while_locked(void) {
    sigset_t set;
    CHECK(!raise(SIGTERM) && !sigemptyset(&set) && !sigaddset(&set, SIGTERM) && !sigprocmask(SIG_BLOCK, &set, NULL));
}

/* A fork handler that is older than the allocator's runs while that holds its lock. */
static void register_handler(void) { pthread_atfork(signal_while_locked, NULL, NULL); }
__attribute__((section(".preinit_array"), used)) static void (*const at_start)(void) = register_handler;

int main(void) {
    if (!fork()) raise(SIGKILL);
    drop();
    scrub();
    say("ok\n");
    execl("/bin/true", "true", NULL);
    return 1;
}
