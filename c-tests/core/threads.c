/* Threads are roots without registering, whatever they do with signals, and `fork` and `setuid` still work. */
// env: TIDEMARK_VERIFY=1
#include "check.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/syscall.h>

static probe held;
static sem_t ready, go;
static atomic_bool done;
/* Where an object waits for a thread, out of the collector's sight. */
static void *volatile *handed;

/* `body` never calls the collector. It takes the only pointer to an object, and posts `ready`. */
APART pthread_t hand_to(void *(*body)(void *)) {
    plant(&held, (void *)(handed = unscanned(sizeof *handed)));
    pthread_t thread = start_thread(body, 0);
    await(&ready);
    return thread;
}

APART void holds_until_it_ends(void *(*body)(void *)) {
    pthread_t thread = hand_to(body);
    KEPT(&held);
    KEPT(&held);
    done = true;
    sem_post(&go);
    CHECK(pthread_join(thread, 0) == 0);
    FREED(&held);
}

APART __attribute__((zero_call_used_regs("all"))) void take(void *volatile *place) { *place = *handed; }

static void *wait_with(void *volatile *place) { return take(place), sem_post(&ready), await(&go), NULL; }
static void *on_stack(void *) { return wait_with(&(void *volatile){0}); }
static void a_thread_that_was_only_handed_a_pointer(void) { holds_until_it_ends(on_stack); }

static __thread void *volatile local;
static void *in_thread_local(void *) { return wait_with(&local); }
static void another_threads_locals(void) { holds_until_it_ends(in_thread_local); }

static void *with_signals_blocked(void *) {
    sigset_t all;
    sigfillset(&all);
    CHECK(pthread_sigmask(SIG_SETMASK, &all, 0) == 0);
    return on_stack(0);
}
static void a_thread_that_blocks_every_signal(void) { holds_until_it_ends(with_signals_blocked); }

static void *in_sigwait(void *) {
    void *volatile pointer;
    sigset_t all;
    int signal;
    sigfillset(&all);
    CHECK(pthread_sigmask(SIG_SETMASK, &all, 0) == 0);
    take(&pointer), sem_post(&ready);
    CHECK(sigwait(&all, &signal) == 0 && signal == SIGUSR1);
    return 0;
}

static void a_thread_in_sigwait_sees_only_the_programs_signals(void) {
    pthread_t thread = hand_to(in_sigwait);
    KEPT(&held);
    KEPT(&held);
    CHECK(pthread_kill(thread, SIGUSR1) == 0 && pthread_join(thread, 0) == 0);
}

/* Each loads the pointer, leaves it in just one unusual place, says so and spins. */
static atomic_bool spinning;
#ifdef __x86_64__
#define SPIN(stash) \
    __asm__ volatile("mov %2, %%rax; " stash "; xor %%eax, %%eax; movb $1, %0; 1: pause; cmpb $0, %1; je 1b" \
                     : "=m"(spinning) : "m"(done), "m"(*handed) : "rax", "r11", "xmm9")
static void *in_scratch_register(void *) { sem_post(&ready); SPIN("mov %%rax, %%r11"); return 0; }
static void *in_vector_register(void *) { sem_post(&ready); SPIN("movq %%rax, %%xmm9"); return 0; }
static void *in_red_zone(void *) { sem_post(&ready); SPIN("mov %%rax, -128(%%rsp)"); return 0; }
static void *(*const SPINNERS[])(void *) = {in_scratch_register, in_vector_register, in_red_zone};
#else
#define SPIN(stash) \
    __asm__ volatile("ldr x9, %2; " stash "; mov x9, 1; strb w9, %0; 1: ldrb w9, %1; cbz w9, 1b" \
                     : "=Q"(spinning) : "Q"(done), "Q"(*handed) : "x9", "x15", "v20")
static void *in_scratch_register(void *) { sem_post(&ready); SPIN("mov x15, x9"); return 0; }
static void *in_vector_register(void *) { sem_post(&ready); SPIN("fmov d20, x9"); return 0; }
static void *(*const SPINNERS[])(void *) = {in_scratch_register, in_vector_register};
#endif

static void the_registers_of_a_running_thread(void) {
    for (size_t i = 0; i < COUNT(SPINNERS); i++) {
        done = spinning = false;
        pthread_t thread = hand_to(SPINNERS[i]);
        while (!spinning) usleep(100);
        KEPT(&held);
        done = true;
        CHECK(pthread_join(thread, 0) == 0);
        FREED(&held);
    }
}

static void wait_in_handler(int) { on_stack(0); }

static void run_on_signal_stack(void (*handler)(int)) {
    CHECK(sigaltstack(&(stack_t){.ss_sp = unscanned(64 * KIB), .ss_size = 64 * KIB}, 0) == 0);
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0) == 0);
    raise(SIGUSR1);
}

static void *on_signal_stack(void *) { return run_on_signal_stack(wait_in_handler), NULL; }
static void a_thread_on_its_signal_stack(void) { holds_until_it_ends(on_signal_stack); }

static void just_wait(int) { sem_post(&ready), await(&go); }

static void hold_and_be_interrupted(void) {
    void *volatile pointer;
    take(&pointer), run_on_signal_stack(just_wait);
    USE(&pointer);
}

static void *interrupted(void *) { return hold_and_be_interrupted(), NULL; }

static void *interrupted_on_a_fiber(void *) {
    ucontext_t home, fiber;
    make_fiber(&fiber, hold_and_be_interrupted, unscanned(64 * KIB), 64 * KIB, &home);
    return swapcontext(&home, &fiber), NULL;
}

static void the_stack_that_a_handler_interrupted(void) {
    holds_until_it_ends(interrupted);
    holds_until_it_ends(interrupted_on_a_fiber);
}

static void *identity(void *argument) { return argument; }

APART pthread_t pass_through_a_thread(void) { return start_thread(identity, new_probed(&held)); }

static void a_threads_argument_and_result(void) {
    for (int i = 0; i < 20; i++) {
        pthread_t thread = pass_through_a_thread();
        usleep(i % 2 * 2000);
        KEPT(&held);
        CHECK(pthread_join(thread, 0) == 0);
        FREED(&held);
    }
}

APART pthread_t pass_through_unseen(const pthread_attr_t *attributes, probe *result) {
    pthread_t thread;
    CHECK(pthread_create(&thread, attributes, identity, new_probed(result)) == 0);
    return thread;
}

/* Each thread starts and ends between two collections. Its memory may have no guard, and merge with a neighbour's. */
static void the_results_of_threads_that_no_collection_saw(void) {
    enum { GUARDED, UNGUARDED, ON_OWN_STACK, WAYS };
    pthread_attr_t ways[WAYS];
    pthread_t threads[WAYS];
    probe results[WAYS];
    for (int way = 0; way < WAYS; way++) CHECK(pthread_attr_init(&ways[way]) == 0);
    CHECK(pthread_attr_setguardsize(&ways[UNGUARDED], 0) == 0);
    CHECK(pthread_attr_setstack(&ways[ON_OWN_STACK], unscanned(MIB), MIB) == 0);
    for (int way = 0; way < WAYS; way++) {
        COLLECT();
        char *neighbour = mmap(0, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(neighbour != MAP_FAILED);
        /* A page that begins with its own address, as an empty list does, is no thread's. */
        for (size_t at = 0; at < MIB; at += sizeof(char *)) *(char **)(neighbour + at) = neighbour + at;
        threads[way] = pass_through_unseen(&ways[way], &results[way]);
        usleep(5000);
        for (int earlier = 0; earlier <= way; earlier++) KEPT(&results[earlier]);
    }
    for (int way = 0; way < WAYS; way++) CHECK(pthread_join(threads[way], 0) == 0);
    for (int way = 0; way < WAYS; way++) FREED(&results[way]);
}

/* An empty root directory has no /proc. */
APART void leave_proc_behind(void) {
    char directory[] = "/tmp/threads-XXXXXX";
    NATIVE_ONLY("the emulator needs its own files");
    NOT_IN("systemd", "the filter kills for chroot");
    CHECK(mkdtemp(directory) && chdir(directory) == 0 && rmdir(directory) == 0);
    if (chroot(".") && (unshare(CLONE_NEWUSER) || chroot("."))) SKIP("no namespaces");
}

static void a_result_is_kept_without_proc(void) {
    leave_proc_behind();
    collect_and_reuse();
    pthread_t thread = pass_through_a_thread();
    usleep(5000);
    /* On musl this collection is postponed. */
    COLLECT();
    CHECK(is_whole(&held) && pthread_join(thread, 0) == 0);
}

static void *allocate_until_done(void *) {
    probe own;
    void *volatile pointer = new_probed(&own);
    sem_post(&ready);
    while (!done) churn(64 * KIB, PROBED_SIZE), gc_free(gc_malloc(100 * KIB)), CHECK(is_whole(&own));
    return USE(pointer), NULL;
}

APART void beside_busy_threads(void (*step)(void), int steps) {
    pthread_t threads[3];
    done = false;
    for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(allocate_until_done, 0), await(&ready);
    while (steps--) step();
    done = true;
    for (size_t i = 0; i < COUNT(threads); i++) CHECK(pthread_join(threads[i], 0) == 0);
}

/* Slots so large that the thread spends much of its time taking spans from its reserve. */
static void *stamp_until_done(void *) {
    uintptr_t *volatile latest[64] = {0};
    for (uintptr_t i = 0; !done; i++) {
        uintptr_t *old = latest[i % 64], *new = gc_malloc_atomic(16000);
        CHECK(gc_base(new) == new && (!old || old[1] == (uintptr_t)&latest[i % 64]));
        new[1] = (uintptr_t)&latest[i % 64], latest[i % 64] = new;
    }
    return NULL;
}

/* Otherwise a stop would nearly always find it waiting for the lock. The stop's signal ends the sleep. */
static void hold_up(int) { sem_post(&ready), usleep(300); }

static void a_reserve_is_not_taken_from_under_its_thread(void) {
    void *room = gc_malloc_atomic(64 * MIB);
    COLLECT();
    signal(SIGUSR1, hold_up);
    pthread_t thread = start_thread(stamp_until_done, 0);
    for (int i = 0; i < (getenv("TEST_EMULATED") ? 50 : 1500); i++) {
        usleep(20);
        CHECK(pthread_kill(thread, SIGUSR1) == 0);
        await(&ready);
        gc_collect();
    }
    done = true;
    CHECK(pthread_join(thread, 0) == 0);
    USE(room);
}

static void collect_and_keep(void) { KEPT(&held); }

static void in_the_child(void) {
    collect_and_keep();
    /* QEMU cannot start a thread in the child of a threaded program. */
    if (!getenv("TEST_EMULATED")) beside_busy_threads(collect_and_keep, 1);
}

static void fork_and_collect(void) { CHECK(status_of(spawn(in_the_child)) == 0); }

static void *fork_from_here(void *) {
    void *volatile pointer = new_probed(&held);
    beside_busy_threads(fork_and_collect, 4);
    return USE(pointer), NULL;
}

static void fork_while_other_threads_allocate(void) {
    fork_from_here(0);
    CHECK(pthread_join(start_thread(fork_from_here, 0), 0) == 0);
}

static void *fork_once(void *) { return CHECK(status_of(spawn(collect_and_keep)) == 0), NULL; }

/* A thread is often given a pointer to the main thread's locals, which its child can still follow. */
static void the_main_stack_outlasts_another_threads_fork(void) {
    void *volatile pointer;
    plant(&held, (void *)&pointer);
    CHECK(pthread_join(start_thread(fork_once, (void *)&pointer), 0) == 0);
}

static void *collect_and_allocate(void *) {
    KEPT(&held);
    return memset(gc_malloc(PROBED_SIZE), CANARY, PROBED_SIZE);
}

/* If the forker were taken to have ended, the next thread would get its cache while it still uses that. */
APART void outlives_a_collection_by_another_thread(void) {
    void *volatile pointer = new_probed(&held), *theirs;
    CHECK(pthread_join(start_thread(collect_and_allocate, 0), &theirs) == 0);
    beside_busy_threads(collect_and_keep, 20);
    CHECK(filled_with(theirs, CANARY, PROBED_SIZE));
    USE(pointer);
}

/* A process with one thread does nothing at a fork, and `_Fork` runs no handler in any case. */
static void the_only_thread_is_known_in_its_child(void) {
    pid_t (*const ways[])(void) = {fork, _Fork};
    churn(KIB, PROBED_SIZE);
    for (size_t i = 0; i < COUNT(ways); i++) {
#ifndef __GLIBC__ /* On musl it takes a fork handler to tell the emulator's own thread in the child. */
        if (ways[i] == _Fork && getenv("TEST_EMULATED")) continue;
#endif
        pid_t child = ways[i]();
        if (child == 0) outlives_a_collection_by_another_thread(), _exit(0);
        CHECK(status_of(child) == 0);
    }
}

static void set_the_same_ids(void) { gc_collect(), CHECK(setuid(getuid()) == 0 && setgid(getgid()) == 0); }
static void *report_user(void *) { return await(&go), (void *)syscall(SYS_getuid); }

/* glibc changes the ids of other threads with the same signal that stops them. */
static void setuid_reaches_every_thread(void) {
    COLLECT();
    beside_busy_threads(set_the_same_ids, 10);
    pthread_t thread = start_thread(report_user, 0);
    uid_t user = getuid() == 0 ? 65534 : getuid();
    void *reported;
    gc_collect();
    if (setuid(user) != 0) SKIP("there is no other user");
    sem_post(&go);
    CHECK(pthread_join(thread, &reported) == 0 && (uintptr_t)reported == user);
    holds_until_it_ends(on_stack);
}

static void *outlive(void *main_thread) {
    CHECK(pthread_join((pthread_t)main_thread, 0) == 0);
    holds_until_it_ends(on_stack);
    _exit(0);
}

static void the_main_thread_may_exit_first(void) {
    gc_init();
    start_thread(outlive, (void *)pthread_self());
    pthread_exit(0);
}

static pid_t ended_id;
static void *call_in_and_end(void *) { return gc_init(), ended_id = gettid(), sem_post(&ready), NULL; }
static void *collect_if_namesake(void *) { return gettid() == ended_id ? (collect_and_reuse(), &done) : NULL; }

APART void set_last_id(pid_t id) {
    int last_id = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
    if (dprintf(last_id, "%d", id) < 0) SKIP("the next thread id cannot be chosen");
    close(last_id);
}

static void reuse_an_id(void) {
    void *collected = 0;
    /* It is never joined, or its namesake would get its stack and take its record over. */
    start_thread(call_in_and_end, 0), await(&ready);
    while (!collected) {
        set_last_id(ended_id - 1);
        CHECK(pthread_join(start_thread(collect_if_namesake, 0), &collected) == 0);
    }
}

/* The test chooses ids in a namespace of its own, so that no other process is affected. */
static void a_thread_may_get_the_id_of_one_that_ended(void) {
    NATIVE_ONLY("QEMU has threads of its own");
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0) SKIP("no namespaces");
    _exit(status_of(spawn(reuse_an_id)));
}

static char id_limit[] = "/tmp/threads-XXXXXX";

static void end_a_thread_as_ids_come_round(void) {
    probe result;
    /* Each PID namespace may have its own file, so only a member can cover it. */
    if (mount(id_limit, "/proc/sys/kernel/pid_max", "none", MS_BIND, 0) != 0) SKIP("no namespaces");
    COLLECT();
    set_last_id(300);
    COLLECT();
    pthread_t thread = pass_through_unseen(0, &result);
    usleep(5000);
    set_last_id(300);
    KEPT(&result);
    CHECK(pthread_join(thread, 0) == 0);
}

/* With the lowest limit, every thread gets the id 300. The limit is feigned, since old kernels have one for all. */
static void a_result_is_kept_where_ids_are_few(void) {
    NATIVE_ONLY("QEMU has threads of its own");
    NOT_IN("systemd", "the filter kills for mount");
    CHECK(dprintf(mkstemp(id_limit), "301\n") > 0);
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS) != 0) unlink(id_limit), SKIP("no namespaces");
    int status = status_of(spawn(end_a_thread_as_ids_come_round));
    unlink(id_limit);
    _exit(status);
}

static void __attribute__((constructor)) prepare(void) { sem_init(&ready, 0, 0), sem_init(&go, 0, 0); }

TESTS(TEST(a_thread_that_was_only_handed_a_pointer), TEST(another_threads_locals),
      TEST(a_thread_that_blocks_every_signal), TEST(a_thread_in_sigwait_sees_only_the_programs_signals),
      TEST(the_registers_of_a_running_thread), TEST(a_thread_on_its_signal_stack), TEST(a_threads_argument_and_result),
      TEST(the_stack_that_a_handler_interrupted), TEST(the_main_stack_outlasts_another_threads_fork),
      TEST(fork_while_other_threads_allocate), TEST(setuid_reaches_every_thread), TEST(the_main_thread_may_exit_first),
      TEST(the_only_thread_is_known_in_its_child), TEST(a_thread_may_get_the_id_of_one_that_ended),
      TEST(a_reserve_is_not_taken_from_under_its_thread), TEST(the_results_of_threads_that_no_collection_saw),
      TEST(a_result_is_kept_without_proc), TEST(a_result_is_kept_where_ids_are_few))
