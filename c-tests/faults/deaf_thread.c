/* A thread that will not stop postpones collections: the heap grows, and at its limit allocation waits.
 * It is waited for once and not each time, and collections resume as soon as it listens. */
// link: shared
// timeout: 30
#include "faults.h"

static atomic_int deaf, listening, stage;

/* glibc's wrapper would leave the collector's signal open. */
static void mask_signals(int how) { CHECK(syscall(SYS_rt_sigprocmask, how, &(uint64_t){-1}, NULL, 8) == 0); }

static void *hold(void *list) {
    mask_signals(SIG_BLOCK);
    deaf = 1;
    await(&stage, 1);
    usleep(300000);
    listening = 1;
    mask_signals(SIG_UNBLOCK);
    await(&stage, 2);
    return (void *)verify(list);
}

static void program(void) {
    pthread_t holder = spawn(hold, list_of(1000));
    await(&deaf, 1);
    for (int i = 0; i < 100; i++) gc_collect();
    struct cell *list = list_of(300000);
    churn(32 * MIB);
    CHECK(stats().collections == 0);

    gc_set_heap_limit(32 * MIB);
    stage = 1;
    CHECK(gc_malloc(MIB) && listening);
    check_health();
    stage = 2;
    void *length;
    CHECK(pthread_join(holder, &length) == 0 && (size_t)length == 1000 && verify(list) == 300000);
}

static void incremental_program(void) {
    gc_enable_incremental();
    program();
}

int main(void) {
    /* Both mostly wait, so they do it side by side. */
    pid_t other = fork();
    CHECK(succeeds(other ? program : incremental_program));
    int status = 0;
    CHECK(!other || (waitpid(other, &status, 0) == other && status == 0));
}
