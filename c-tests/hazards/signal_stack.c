/* Checks a collection while a thread runs a handler on a sigaltstack: both of its stacks hold roots. */
// link: shared
#include "hazard.h"

static void *volatile stage[16];
static atomic_int ready;

static void handler(int sig) {
    void *volatile held[16];
    for (int i = 0; i < 16; i++) held[i] = stage[i], stage[i] = 0;
    hz_park(held, &ready);
}

static void *worker(void *set) {
    void *volatile held[16];
    stack_t alt = {.ss_sp = hz_map(256 * 1024), .ss_size = 256 * 1024};
    MUST(!sigaltstack(&alt, 0));
    hz_fill(set, held, 16);
    hz_scrub();
    raise(SIGUSR1);
    return held[0];
}

int main(void) {
    GC_INIT();
    MUST(!sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0));
    hz_fill(hz_track("signal stack", 16), stage, 16);
    hz_thread(worker, hz_track("interrupted stack", 16));
    hz_await(&ready, 1);
    hz_verdict("");
}
