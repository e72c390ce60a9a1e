/* Threads that are hard to stop: on tiny stacks, out of the usual signal's reach, or waiting for a stopped thread. */
// link: shared
#include "check.h"
#include "system_calls.h"

#include <sched.h>

static probe probes[8];
static sem_t ready;
static atomic_int stage;

static void *hold(void *probe) {
    void *held = new_probed(probe);
    sem_post(&ready);
    for (;;) pause(), USE(held);
    return 0;
}

/* Holds its argument, and never calls the collector. */
static void *hold_quietly(void *box) {
    void *held = __atomic_exchange_n((void **)box, 0, __ATOMIC_SEQ_CST);
    sem_post(&ready);
    for (;;) pause(), USE(held);
    return 0;
}

static void start_holders(void) {
    static void *box;
    for (size_t i = 0; i < COUNT(probes); i++) {
        if (i % 2) start_thread(hold, &probes[i]);
        else plant(&probes[i], &box), start_thread(hold_quietly, &box);
        await(&ready);
    }
}

static void check_holders(void) {
    for (size_t i = 0; i < COUNT(probes); i++) KEPT(&probes[i]);
}

enum { PAINT = 0xab, TINY = 512, MARGIN = 16 << 10, SIGNAL_STACK = 64 << 10 };
static unsigned char *tiny_stack, *signal_stack;
static void *volatile passed;

/* Its frame is at the very end of the stack, so that the red zone lies outside. */
static void spin_at_the_end(void) {
    void *volatile frame[(TINY - 96) / sizeof(void *)];
    frame[COUNT(frame) - 1] = passed;
    passed = 0;
    for (;;) stage = 1;
}

static void *enter_tiny_stack(void *unused) {
    static ucontext_t fiber;
    CHECK(sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = SIGNAL_STACK}, 0) == 0);
    make_fiber(&fiber, spin_at_the_end, tiny_stack, TINY, 0);
    setcontext(&fiber);
    return unused;
}

static size_t signal_stack_used(void) {
    size_t untouched = 0;
    while (untouched < SIGNAL_STACK && signal_stack[untouched] == PAINT) untouched++;
    return SIGNAL_STACK - untouched;
}

static void a_stop_uses_the_signal_stack_and_little_of_it(void) {
    tiny_stack = (unsigned char *)memset(unscanned(2 * MARGIN), PAINT, 2 * MARGIN) + MARGIN;
    signal_stack = memset(unscanned(SIGNAL_STACK), PAINT, SIGNAL_STACK);
    plant(probes, (void *)&passed);
    start_thread(enter_tiny_stack, 0);
    while (!stage) sched_yield();
    /* glibc's own handler of the signal sets the standard. */
    CHECK(setegid(getegid()) == 0);
    size_t without_us = signal_stack_used();
    KEPT(probes);
    CHECK(without_us > 0 && signal_stack_used() <= without_us + 512);
    CHECK(filled_with(tiny_stack - MARGIN, PAINT, MARGIN - 128));
}

static void allocate_and_collect(void) {
    void *volatile held = new_probed(probes);
    churn(16 * MIB, 56);
    gc_collect();
    USE(held);
    CHECK(stats().collections > 1 && is_whole(probes));
}

static void a_small_fiber_may_collect(void) {
    enum { SMALL = 8 << 10 };
    static ucontext_t back, fiber;
    start_thread(hold, &probes[1]), await(&ready);
    /* The loader needs much stack to bind a function, so that is done first. */
    allocate_and_collect();
    unsigned char local[MARGIN + SMALL], *places[] = {unscanned(sizeof local), local};
    for (size_t i = 0; i < COUNT(places); i++) {
        memset(places[i], PAINT, sizeof local);
        make_fiber(&fiber, allocate_and_collect, places[i] + MARGIN, SMALL, &back);
        CHECK(swapcontext(&back, &fiber) == 0);
        CHECK(filled_with(places[i], PAINT, MARGIN) && is_whole(&probes[1]));
    }
}

static void grow_heap(void) {
    for (int i = 0; i < 64; i++) passed = gc_malloc_atomic(i * MIB / 4);
}

/* Growth makes the collector read the files of its control group. */
static void a_small_fiber_may_grow_the_heap(void) {
    /* A context, which the collector makes once, is several times as big on aarch64. */
    enum { SMALL = (4 << 10) + sizeof(ucontext_t) };
    static ucontext_t back, fiber;
    unsigned char *stack = memset(unscanned(MARGIN + SMALL), PAINT, MARGIN + SMALL);
    passed = gc_malloc_atomic(1);
    make_fiber(&fiber, grow_heap, stack + MARGIN, SMALL, &back);
    CHECK(swapcontext(&back, &fiber) == 0);
    CHECK(passed && filled_with(stack, PAINT, MARGIN));
}

static void the_queue_of_signals_may_be_full(void) {
    NATIVE_ONLY("QEMU has its own queue of signals");
    start_holders();
    CHECK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}) == 0);
    check_holders();
}

static void *change_ids(void *unused) {
    while (!stage) CHECK(setegid(getegid()) == 0);
    return unused;
}

/* Our signals then look like those with which glibc has every thread change its ids. */
static void check_holders_beside_setegid(void) {
    pthread_t changer = start_thread(change_ids, 0);
    for (int round = 0; round < 10; round++) check_holders();
    stage = 1;
    CHECK(pthread_join(changer, 0) == 0);
}

static void a_later_filter_may_kill_for_the_usual_call(void) {
    GLIBC_ONLY("on musl a filter that the program adds hides its threads");
    start_holders();
    check_holders();
    if (!FILTER(SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW, SYS_rt_tgsigqueueinfo, SYS_kill)) SKIP("no seccomp");
    check_holders_beside_setegid();
}

static void an_inherited_filter_may_refuse_the_usual_call(void) {
    GLIBC_ONLY("musl ignores the stop signal after each setegid, so a stream of them postpones collections");
    if (!getenv("FILTERED")) {
        if (!FILTER(SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW, SYS_rt_tgsigqueueinfo)) SKIP("no seccomp");
        CHECK(setenv("FILTERED", "1", 1) == 0 && execl("/proc/self/exe", "stopping", __func__, NULL) == 0);
    }
    start_holders();
    check_holders_beside_setegid();
}

static atomic_long ticks;

static void *tick(void *unused) {
    for (;; usleep(100)) ticks++;
    return unused;
}

/* glibc's wrappers would leave the collector's signal out. */
static void mask_signals(int how) { CHECK(syscall(SYS_rt_sigprocmask, how, &(uint64_t){-1}, NULL, 8) == 0); }

static bool is_signalled(void) {
    uint64_t pending;
    CHECK(syscall(SYS_rt_sigpending, &pending, 8) == 0);
    return pending != 0;
}

/* Takes its signal only once another thread has run for a good while since that was sent. */
static void *wait_for_the_ticker(void *unused) {
    mask_signals(SIG_BLOCK);
    sem_post(&ready);
    while (!is_signalled()) usleep(100);
    for (long until = ticks + 100; ticks < until;) usleep(100);
    mask_signals(SIG_UNBLOCK);
    return unused;
}

static void a_thread_may_wait_for_a_stopped_one_with_signals_blocked(void) {
    NATIVE_ONLY("QEMU renumbers the signals");
    start_holders();
    start_thread(tick, 0), start_thread(wait_for_the_ticker, 0);
    await(&ready);
    check_holders();
}

static void *nothing(void *unused) { return unused; }

/* glibc has a thread with an affinity wait, with every signal blocked, for a lock that its creator holds. */
static void *start_pinned_threads(void *unused) {
    pthread_attr_t attributes;
    cpu_set_t processors;
    CHECK(pthread_attr_init(&attributes) == 0 && sched_getaffinity(0, sizeof processors, &processors) == 0);
#ifdef __GLIBC__
    CHECK(pthread_attr_setaffinity_np(&attributes, sizeof processors, &processors) == 0);
#endif
    for (pthread_t thread;; ticks++) CHECK(!pthread_create(&thread, &attributes, nothing, 0) && !pthread_join(thread, 0));
    return unused;
}

static void pinned_threads_may_be_starting(void) {
    for (int i = 0; i < 4; i++) start_thread(start_pinned_threads, 0);
    for (int round = 0; round < 40; round++) {
        for (long before = ticks; ticks == before;) usleep(50);
        collect_and_reuse();
    }
}

static void *outlive_main(void *main_thread) {
    for (clockid_t clock; pthread_getcpuclockid((pthread_t)main_thread, &clock) == 0;) usleep(1000);
    if (!FILTER(SECCOMP_RET_ERRNO | EACCES, SECCOMP_RET_ALLOW, SYS_openat)) SKIP("no seccomp");
    check_holders();
    _exit(0);
}

static void the_main_thread_may_exit_where_proc_is_out_of_reach(void) {
    GLIBC_ONLY("on musl a filter that the program adds hides its threads");
    start_holders();
    start_thread(outlive_main, (void *)pthread_self());
    pthread_exit(0);
}

TESTS(TEST(a_stop_uses_the_signal_stack_and_little_of_it), TEST(a_small_fiber_may_collect),
      TEST(a_small_fiber_may_grow_the_heap), TEST(the_queue_of_signals_may_be_full),
      TEST(a_later_filter_may_kill_for_the_usual_call), TEST(an_inherited_filter_may_refuse_the_usual_call),
      TEST(a_thread_may_wait_for_a_stopped_one_with_signals_blocked), TEST(pinned_threads_may_be_starting),
      TEST(the_main_thread_may_exit_where_proc_is_out_of_reach))
