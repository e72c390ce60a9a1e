/* fork beside other fork handlers, and what a child inherits of the parent's other threads. */
// link: shared
// timeout: 30
#include "check.h"

static void (*volatile on_prepare)(void), (*volatile on_child)(void);

static void prepare(void) {
    if (on_prepare) on_prepare();
}

static void in_child(void) {
    if (on_child) on_child();
}

/* This runs before any library's constructor, so these handlers run while ours holds the collector's lock. */
static void register_handlers(void) { CHECK(pthread_atfork(prepare, 0, in_child) == 0); }
#ifdef __GLIBC__
__attribute__((used, section(".preinit_array"))) static void (*const first)(void) = register_handlers;
#else /* musl ignores that section. This one comes first in a static program. */
__attribute__((used, section(".init_array.00000"))) static void (*first)(void) = register_handlers;
#endif

static probe probes[4];
static sem_t go, done;

static void *work(void *unused) {
    CHECK(gc_malloc(MIB));
    churn(4 * MIB, 64);
    collect_and_reuse();
    return unused;
}

static void *work_on_request(void *unused) {
    for (;;) await(&go), work(0), sem_post(&done);
    return unused;
}

static void wait_for_the_worker(void) { sem_post(&go), await(&done); }
static void run_a_new_worker(void) { CHECK(pthread_join(start_thread(work, 0), 0) == 0); }
static void check_probe(void) { KEPT(probes); }

static void fork_and_check(void) {
    void *volatile held;
    plant(probes, (void *)&held);
    for (int i = 0; i < 3; i++) CHECK(status_of(spawn(check_probe)) == 0);
    KEPT(probes);
}

static void an_earlier_handler_may_wait_for_a_thread_that_allocates(void) {
    start_thread(work_on_request, 0);
    on_prepare = wait_for_the_worker;
    fork_and_check();
}

static void an_earlier_handler_may_start_the_first_thread(void) {
    on_prepare = run_a_new_worker;
    fork_and_check();
}

static void *fork_and_check_on_a_thread(void *unused) { return fork_and_check(), unused; }

static void an_earlier_handler_may_wait_for_a_new_thread_in_the_child(void) {
    NATIVE_ONLY("QEMU aborts when the child of a threaded process starts a thread");
    on_child = run_a_new_worker;
    CHECK(pthread_join(start_thread(fork_and_check_on_a_thread, 0), 0) == 0);
}

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

static void *allocate_under_the_lock(void *unused) {
    for (;; usleep(100)) pthread_mutex_lock(&library_lock), USE(gc_malloc(100 * KIB)), pthread_mutex_unlock(&library_lock);
    return unused;
}

static void pass_the_lock(void) { pthread_mutex_lock(&library_lock), USE(gc_malloc(100 * KIB)), pthread_mutex_unlock(&library_lock); }

static void *fork_often(void *unused) {
    for (int i = 0; i < 10; i++) CHECK(status_of(spawn(collect_and_reuse)) == 0);
    return unused;
}

static void several_threads_may_fork_while_others_hold_the_handlers_lock(void) {
    start_thread(allocate_under_the_lock, 0), start_thread(allocate_under_the_lock, 0);
    on_prepare = pass_the_lock;
    pthread_t other = start_thread(fork_often, 0);
    fork_often(0);
    CHECK(pthread_join(other, 0) == 0);
}

static void *volatile box;

/* Never calls the collector, unless it is given a probe. */
static void *hold(void *probe) {
    void *volatile held = box;
    box = 0;
    if (probe) plant(probe, (void *)&held);
    sem_post(&done);
    for (;;) pause();
    return 0;
}

static void *hold_in_a_thread_local(void *unused) {
    static __thread void *volatile held;
    held = box, box = 0;
    USE(&held), scrub(), sem_post(&done);
    for (;;) pause();
    return unused;
}

static void check_all_probes(void) {
    for (size_t i = 0; i < COUNT(probes); i++) KEPT(&probes[i]);
}

static void check_here_and_in_a_grandchild(void) {
    check_all_probes();
    CHECK(status_of(spawn(check_all_probes)) == 0);
}

static void the_stacks_of_other_threads_are_roots_in_the_child(void) {
    pthread_attr_t own_stack;
    pthread_t thread;
    start_thread(hold, &probes[0]), await(&done);
    plant(&probes[1], (void *)&box), start_thread(hold, 0), await(&done);
    plant(&probes[3], (void *)&box), start_thread(hold_in_a_thread_local, 0), await(&done);
    CHECK(pthread_attr_init(&own_stack) == 0 && pthread_attr_setstack(&own_stack, unscanned(MIB), MIB) == 0);
    CHECK(pthread_create(&thread, &own_stack, hold, &probes[2]) == 0);
    await(&done);
    scrub();
    CHECK(status_of(spawn(check_here_and_in_a_grandchild)) == 0);
}

TESTS(TEST(an_earlier_handler_may_wait_for_a_thread_that_allocates), TEST(an_earlier_handler_may_start_the_first_thread),
      TEST(an_earlier_handler_may_wait_for_a_new_thread_in_the_child),
      TEST(several_threads_may_fork_while_others_hold_the_handlers_lock),
      TEST(the_stacks_of_other_threads_are_roots_in_the_child))
