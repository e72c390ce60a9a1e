/* Under libgc's rule: threads from plain pthread_create, forks beside collections, and correctors on fibers. */
// link: shared
#include "scenario.h"

#include <link.h>
#include <ucontext.h>

static atomic_int ready, turn;
static pthread_t threads[MANY];
static hz_set *set;

static void *make_result(void *unused) {
    void *result = hz_new(set);
    ready++;
    return result;
}

static void join_all(void) {
    for (int i = 0; i < MANY; i++) MUST(!pthread_join(threads[i], 0));
    for (int i = 0; i < 100 && hz_lost(set) < MOST; i++) hz_collect();
    GONE(set);
}

/* For a thread that has ended, musl answers with the clock of thread 0. */
static int is_running(pthread_t thread) {
    clockid_t clock;
    return !pthread_getcpuclockid(thread, &clock) && ~(clock >> 3) != 0;
}

static void results_live_until_the_join(void) {
    GC_INIT();
    set = hz_track("results", MANY);
    for (int i = 0; i < MANY; hz_await(&ready, ++i)) MUST(!pthread_create(&threads[i], 0, make_result, 0));
    for (int i = 0; i < MANY; i++)
        while (is_running(threads[i])) hz_sleep_ms(1);
    hz_collect();
    KEPT(set);
    join_all();
}

static void *wait_for_the_turn(void *unused) { return hz_await(&turn, 1), NULL; }
static void start_with_an_object(int i) { MUST(!pthread_create(&threads[i], 0, wait_for_the_turn, hz_new(set))); }

/* The stacks are too many for glibc to keep, so it unmaps them while the collector reads its list. */
static void *churn_threads(void *unused) {
    pthread_attr_t attributes;
    pthread_t batch[4];
    MUST(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, 64 * MB));
    while (!turn) {
        for (int i = 0; i < 4; i++) MUST(!pthread_create(&batch[i], &attributes, return_argument, 0));
        for (int i = 0; i < 4; i++) MUST(!pthread_join(batch[i], 0));
    }
    return unused;
}

static void arguments_live_while_threads_that_never_call_in_come_and_go(void) {
    pthread_t churner;
    GC_INIT();
    set = hz_track("arguments", MANY);
    repeat(start_with_an_object);
    MUST(!pthread_create(&churner, 0, churn_threads, 0));
    for (int round = 0; round < 20; round++) hz_collect();
    KEPT(set);
    turn = 1;
    MUST(!pthread_join(churner, 0));
    join_all();
}

static void *collect_for_ever(void *unused) {
    for (;; ready++) GC_gcollect(), usleep(100);
    return unused;
}

static int visit_nothing(struct dl_phdr_info *module, size_t size, void *unused) { return 1; }

static void a_child_finds_the_loader_unlocked(void) {
    GC_INIT();
    hz_thread(collect_for_ever, 0), hz_thread(collect_for_ever, 0);
    for (int i = 0; i < 50; i++) {
        hz_await(&ready, ready + 1);
        pid_t pid = hz_fork();
        if (pid == 0) _exit(dl_iterate_phdr(visit_nothing, 0) != 1);
        MUST(hz_reap(pid, 20) == 0);
    }
}

static void await_collections(void) {
    if (turn) hz_await(&ready, ready + 3);
}

/* This runs before any library's constructor, so the handler runs while ours holds the collector's lock. */
static void register_handler(void) { MUST(!pthread_atfork(await_collections, 0, 0)); }
__attribute__((used, section(".preinit_array"))) static void (*const first)(void) = register_handler;

static void collections_go_on_during_a_slow_fork(void) {
    GC_INIT();
    hz_thread(collect_for_ever, 0);
    turn = 1;
    pid_t pid = hz_fork();
    if (pid == 0) _exit(dl_iterate_phdr(visit_nothing, 0) != 1);
    MUST(hz_reap(pid, 20) == 0);
}

static void *low_end;

static void answer_with_the_low_end(void **stack_pointer, void *thread) { *stack_pointer = low_end; }
static void collect_on_the_fiber(void) { hz_collect(); }

static void a_corrector_may_answer_with_the_unmapped_end_of_the_stack(void) {
    static ucontext_t back, fiber;
    void *volatile held[MANY];
    pthread_attr_t attributes;
    size_t size;
    GC_INIT();
    MUST(!pthread_getattr_np(pthread_self(), &attributes) && !pthread_attr_getstack(&attributes, &low_end, &size));
    set = store("own stack", (void *)held, 1, 0);
    GC_set_sp_corrector(answer_with_the_low_end);
    MUST(!getcontext(&fiber));
    fiber.uc_link = &back;
    fiber.uc_stack = (stack_t){.ss_sp = hz_map(MB), .ss_size = MB};
    makecontext(&fiber, collect_on_the_fiber, 0);
    MUST(!swapcontext(&back, &fiber));
    KEPT(set);
}

SCENARIOS(SCENARIO(results_live_until_the_join), SCENARIO(arguments_live_while_threads_that_never_call_in_come_and_go),
          SCENARIO(a_child_finds_the_loader_unlocked), SCENARIO(collections_go_on_during_a_slow_fork),
          SCENARIO(a_corrector_may_answer_with_the_unmapped_end_of_the_stack))
