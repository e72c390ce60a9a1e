/* Checks threads that return, exit, detach or are cancelled amid collections; arguments and results stay alive. */
// link: shared
#include "hazard.h"

enum { ROUNDS = 100 };
static void *volatile results[ROUNDS];
static atomic_int stop;

static void *collector(void *unused) {
    while (!stop) GC_gcollect(), usleep(1000);
    return 0;
}

/* Masks all signals for a moment, as process-spawning code does, then returns its argument. */
static void *returns(void *arg) {
    sigset_t all, old;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &old);
    usleep(300);
    sigprocmask(SIG_SETMASK, &old, 0);
    return arg;
}

static void *exits(void *unused) {
    hz_churn(16 * 1024);
    GC_pthread_exit(0);
}

static void *cancelled(void *unused) {
    for (;;) hz_churn(16 * 1024), usleep(100);
    return 0;
}

HZ_FN pthread_t start_with_new_argument(hz_set *set) { return hz_thread(returns, hz_new(set)); }

int main(void) {
    GC_INIT();
    hz_set *passed = hz_track("arguments returned as results", ROUNDS);
    pthread_t background = hz_thread(collector, 0);
    for (int i = 0; i < ROUNDS; i++) {
        pthread_t a = start_with_new_argument(passed), b = hz_thread(exits, 0), c = hz_thread(cancelled, 0);
        MUST(!GC_pthread_detach(hz_thread(returns, 0)));
        hz_scrub();
        hz_sleep_ms(2);
        GC_gcollect(); /* a and b have most likely ended, and are not joined yet */
        MUST(!GC_pthread_cancel(c) && !GC_pthread_join(c, 0));
        MUST(!GC_pthread_join(a, (void **)&results[i]) && !GC_pthread_join(b, 0));
    }
    stop = 1;
    GC_pthread_join(background, 0);
    hz_verdict("400 threads ended");
}
