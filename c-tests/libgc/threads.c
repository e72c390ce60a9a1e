/* Registration, blocking calls, stack bottoms, the lock, and stopping threads on request. */
// link: shared
// env:
// env: TIDEMARK_VERIFY=1 TIDEMARK_GENERATIONS=always
// env: TIDEMARK_VERIFY=1 GC_ENABLE_INCREMENTAL=1 TIDEMARK_PAUSE_GOAL=0.1
#include "scenario.h"

#include <gc/javaxfc.h>
#include <poll.h>
#include <ucontext.h>

static atomic_int ready, turn;
static atomic_long ticks;

static void *with_base(struct GC_stack_base *base, void *unused) {
    void *volatile held[MANY];
    struct GC_stack_base system;
    MUST(!GC_thread_is_registered() && GC_get_stack_base(&system) == GC_SUCCESS);
    MUST((char *)held < (char *)base->mem_base && base->mem_base <= system.mem_base);
    for (int round = 0; round < 2; round++) {
        MUST(GC_register_my_thread(base) == GC_SUCCESS && GC_register_my_thread(base) == GC_DUPLICATE);
        MUST(GC_thread_is_registered());
        hz_set *set = store("registered stack", (void *)held, 1, 0);
        ready++;
        hz_await(&turn, round + 1);
        KEPT(set);
        MUST(GC_unregister_my_thread() == GC_SUCCESS && !GC_thread_is_registered());
    }
    ready++;
#ifdef __GLIBC__ /* On musl every thread is stopped. */
    CHECK(poll(0, 0, 300) == 0, "a thread was disturbed after it left");
#endif
    return held[0];
}

static void *foreign(void *unused) { return GC_call_with_stack_base(with_base, 0); }

static void foreign_threads_register_and_leave(void) {
    pthread_t thread;
    GC_INIT();
    GC_allow_register_threads();
    MUST(GC_thread_is_registered() && !pthread_create(&thread, 0, foreign, 0));
    for (int round = 1; round <= 3; round++) hz_await(&ready, round), hz_collect(), turn++;
    MUST(!pthread_join(thread, 0));
}

static void *register_and_end(void *unused) {
    struct GC_stack_base base;
    MUST(GC_MALLOC(16) && !GC_thread_is_registered() && GC_get_stack_base(&base) == GC_SUCCESS);
    MUST(GC_register_my_thread(&base) == GC_SUCCESS);
    return 0;
}

/* glibc gives each of these the stack of the one before, and the collector its record. */
static void a_thread_inherits_no_registration(void) {
    GC_INIT();
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        MUST(!pthread_create(&thread, 0, register_and_end, 0) && !pthread_join(thread, 0));
    }
}

static void *wait_for_turn(void *unused) {
    ready++;
    while (!turn) CHECK(poll(0, 0, 5) == 0, "a blocked thread was disturbed");
    return &turn;
}

static void *block(void *depth);

static void *active(void *depth) {
    void *volatile held[MANY];
    hz_set *set = store("active frame", (void *)held, 1, 0);
    hz_scrub();
    void *result = GC_do_blocking(depth ? block : wait_for_turn, depth);
    KEPT(set);
    HZ_ESCAPE(held);
    return result;
}

static void *block(void *depth) { return GC_call_with_gc_active(active, (char *)depth - 1); }

static void blocking_and_active_calls_nest(void) {
    void *result;
    GC_INIT();
    MUST(GC_call_with_gc_active(return_argument, &result) == &result);
    pthread_t thread = hz_thread(active, (void *)3);
    hz_await(&ready, 1);
    hz_collect();
    turn++;
    MUST(!GC_pthread_join(thread, &result) && result == &turn);
}

static ucontext_t home, fiber;

static void run_on_fiber(void (*body)(void), char *stack, size_t bytes) {
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    fiber.uc_link = &home;
    makecontext(&fiber, body, 0);
    MUST(!swapcontext(&home, &fiber));
}

static void hold_and_collect(void) {
    void *volatile held[MANY];
    hz_set *set = store("running stack", (void *)held, 1, 0);
    hz_collect();
    KEPT(set);
    HZ_ESCAPE(held);
}

static void the_stack_bottom_variable_is_read_at_each_collection(void) {
    struct GC_stack_base base;
    GC_INIT();
    char *stack = hz_map(MB), *own = GC_stackbottom;
    MUST(own > (char *)&base && GC_get_my_stackbottom(&base) && base.mem_base == own);
    GC_stackbottom = stack + MB; /* by assignment, as Crystal does it */
    run_on_fiber(hold_and_collect, stack, MB);
    GC_stackbottom = own;
    hold_and_collect();
}

static void *handle;
static char *fiber_stack;

static void park_on_fiber(void) {
    void *volatile held[MANY];
    store("another thread's fiber", (void *)held, 1, 0);
    hz_park(held, &ready);
}

static void *switch_to_fiber(void *unused) {
    struct GC_stack_base base;
    handle = GC_get_my_stackbottom(&base);
    run_on_fiber(park_on_fiber, fiber_stack, MB);
    return 0;
}

static GC_push_other_roots_proc earlier;
static void announce_fiber(void) {
    GC_set_stackbottom(handle, &(struct GC_stack_base){fiber_stack + MB});
    earlier();
}

static void the_hook_may_set_the_bottom_of_another_thread(void) {
    GC_INIT();
    fiber_stack = hz_map(MB);
    hz_thread(switch_to_fiber, 0);
    hz_await(&ready, 1);
    earlier = GC_get_push_other_roots();
    GC_set_push_other_roots(announce_fiber);
    hz_collect();
    KEPT((&hz_sets[0]));
}

static pthread_t corrected;
static void **low_slots;
static void correct(void **stack_pointer, void *thread) {
    if (pthread_equal((pthread_t)thread, corrected)) *stack_pointer = low_slots;
}

static void *hide_below_the_stack_pointer(void *unused) {
    low_slots = (void **)__builtin_frame_address(0) - 16384;
    store("below the stack pointer", low_slots, 1, 0);
    hz_park(0, &ready);
}

static void the_corrector_moves_the_stack_pointer(void) {
    GC_INIT();
    corrected = hz_thread(hide_below_the_stack_pointer, 0);
    hz_await(&ready, 1);
    GC_set_sp_corrector(correct);
    hz_collect();
    KEPT((&hz_sets[0]));
    GC_set_sp_corrector(0);
    hz_collect();
    GONE((&hz_sets[0]));
}

static void *tick(void *unused) {
    void *volatile held[MANY];
    store("ticking thread", (void *)held, 1, 0);
    HZ_ESCAPE(held);
    for (ready++;; ticks++) GC_malloc(5000), sched_yield();
    return 0;
}

static int ticking(void) {
    long before = ticks;
    hz_sleep_ms(20);
    return ticks != before;
}

static void threads_stand_still_on_request(void) {
    GC_INIT();
    pthread_t thread = hz_thread(tick, 0);
    hz_await(&ready, 1);
    GC_stop_world_external();
    MUST(!ticking());
    GC_start_world_external();
    while (!ticking()) {}
    MUST(!GC_is_thread_suspended(thread));
    GC_suspend_thread(thread), GC_suspend_thread(thread);
    MUST(GC_is_thread_suspended(thread) && !ticking());
    hz_collect();
    KEPT((&hz_sets[0]));
    MUST(!ticking());
    GC_resume_thread(thread);
    MUST(!GC_is_thread_suspended(thread));
    while (!ticking()) {}
}

static void *block_then_suspend_self(void *unused) {
    void *volatile held[MANY];
    store("suspended thread", (void *)held, 1, 0);
    GC_do_blocking(wait_for_turn, 0);
    ticks++;
    GC_suspend_thread(pthread_self());
    ticks++;
    return held[0];
}

static void blocked_threads_and_the_caller_can_be_suspended(void) {
    GC_INIT();
    pthread_t thread = hz_thread(block_then_suspend_self, 0);
    hz_await(&ready, 1);
    GC_suspend_thread(thread);
    turn++;
    for (long passed = 0; passed < 2; passed++) {
        while (ticks < passed || !GC_is_thread_suspended(thread)) usleep(100);
        hz_collect();
        hz_sleep_ms(20);
        KEPT((&hz_sets[0]));
        MUST(ticks == passed);
        GC_resume_thread(thread);
    }
    MUST(!GC_pthread_join(thread, 0) && ticks == 2);
}

static atomic_int collecting;
static void track(GC_EventType event) { collecting = event != GC_EVENT_END; }

static void *collect_often(void *unused) {
    for (;; ready++) GC_gcollect(), usleep(100);
    return 0;
}

static void *watch(void *unused) {
    GC_word before = GC_get_gc_no();
    usleep(200);
    MUST(!collecting && GC_get_gc_no() == before);
    return &collecting;
}

static void the_lock_excludes_every_phase(void) {
    GC_INIT();
    GC_set_on_collection_event(track);
    hz_thread(collect_often, 0);
    for (; ready < 30; usleep(100)) MUST(GC_call_with_alloc_lock(watch, 0) == &collecting);
}

static void *mask_and_park(void *unused) {
    void *volatile held[MANY];
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, GC_get_suspend_signal()), sigdelset(&all, GC_get_thr_restart_signal());
    MUST(GC_get_suspend_signal() > 0 && !GC_pthread_sigmask(SIG_BLOCK, &all, 0));
    store("masked thread", (void *)held, 1, 0);
    hz_park(held, &ready);
}

static void a_signal_thread_is_scanned(void) {
    GC_INIT();
    hz_thread(mask_and_park, 0);
    hz_await(&ready, 1);
    hz_collect();
    KEPT((&hz_sets[0]));
}

static void results_live_until_the_join_and_no_longer(void) {
    pthread_t threads[MANY];
    GC_INIT();
    hz_set *set = hz_track("results", MANY);
    for (int i = 0; i < MANY; i++) threads[i] = hz_thread(return_argument, hz_new(set));
    hz_sleep_ms(50);
    hz_collect();
    KEPT(set);
    for (int i = 0; i < MANY; i++) MUST(!(i % 2 ? GC_pthread_join(threads[i], 0) : GC_pthread_detach(threads[i])));
    for (int i = 0; i < 100 && hz_lost(set) < MOST; i++) hz_collect();
    GONE(set);
}

SCENARIOS(SCENARIO(foreign_threads_register_and_leave), SCENARIO(blocking_and_active_calls_nest),
          SCENARIO(a_thread_inherits_no_registration), SCENARIO(the_stack_bottom_variable_is_read_at_each_collection),
          SCENARIO(the_hook_may_set_the_bottom_of_another_thread), SCENARIO(the_corrector_moves_the_stack_pointer),
          SCENARIO(threads_stand_still_on_request), SCENARIO(the_lock_excludes_every_phase),
          SCENARIO(blocked_threads_and_the_caller_can_be_suspended),
          SCENARIO(a_signal_thread_is_scanned), SCENARIO(results_live_until_the_join_and_no_longer))
