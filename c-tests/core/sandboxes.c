/* Under seccomp filters the collector makes only the calls that the manual lists, and tracks writes where it may. */
// env: TIDEMARK_GENERATIONS=always
// env: TIDEMARK_GENERATIONS=always TIDEMARK_INCREMENTAL=1 TIDEMARK_PAUSE_GOAL=0.1
// link: shared
// native: an emulator has no seccomp
// not in musl: on musl a filter that the program adds hides its threads
#include "old_and_young.h"
#include "system_calls.h"

/* Runs the calling test again in a new program, after `preparation`. Only that program goes on. */
#define RESTART_AFTER(preparation) \
    if (!getenv("RESTARTED")) { \
        CHECK((preparation) && setenv("RESTARTED", "1", 1) == 0); \
        CHECK(execl("/proc/self/exe", "sandboxes", __func__, NULL) == 0); \
    }

#define ANSWER(verdict, call) FILTER(verdict, SECCOMP_RET_ALLOW, call)
#define ALLOW_ALL() ANSWER(SECCOMP_RET_ALLOW, SYS_read)

static void **volatile forest;
static sem_t ready, never;

APART void **tree(int depth) {
    void **node = gc_malloc(24);
    if (depth > 0) node[0] = tree(depth - 1), node[1] = tree(depth - 1);
    return node;
}

static void *idle(void *allocates) {
    if (allocates) USE(gc_malloc(8));
    return sem_post(&ready), await(&never), NULL;
}

APART void start_threads(void) {
    for (long allocates = 0; allocates < 2; allocates++) start_thread(idle, (void *)allocates), await(&ready);
}

/* The heap is large enough to want markers, generations and the limits of its control group. */
APART void work(void) {
    forest = tree(18);
    grow_old(), store_young(), young_survive();
    KEPT(&young[0]);
}

APART void work_with_essential_calls(void) {
    CHECK(ALLOW_ONLY(ESSENTIAL_CALLS));
    work();
    CHECK(stats().mode == GC_MODE_UNTRACKED);
    _exit(0);
}

static void a_filter_before_the_first_allocation(void) { work_with_essential_calls(); }
static void a_filter_after_much_work(void) { work(), work_with_essential_calls(); }
static void a_filter_beside_other_threads(void) { start_threads(), work(), work_with_essential_calls(); }

static void a_second_filter(void) {
    RESTART_AFTER(ALLOW_ALL());
    start_threads(), work(), work_with_essential_calls();
}

static void a_second_filter_in_a_child(void) {
    RESTART_AFTER(ALLOW_ALL());
    work();
    CHECK(status_of(spawn(work_with_essential_calls)) == 0);
    work_with_essential_calls();
}

/* A thread other than the main one can learn of its own second filter only by opening a file. */
static void *work_in_a_thread(void *) {
    CHECK(ALLOW_ONLY(ESSENTIAL_CALLS, SYS_openat));
    work(), _exit(0);
}

static void a_second_filter_in_another_thread(void) {
    RESTART_AFTER(ALLOW_ALL());
    work(), pthread_join(start_thread(work_in_a_thread, 0), 0);
}

static void the_listed_calls_are_enough_to_track_writes(void) {
    skip_unless_writes_can_be_tracked();
    RESTART_AFTER(setenv("TIDEMARK_IGNORE_SECCOMP", "1", 1) == 0);
    start_threads();
    CHECK(ALLOW_ONLY(ESSENTIAL_CALLS, COLLECTOR_CALLS, TRACKING_CALLS));
    work();
    CHECK(stats().mode == tracked_mode());
    _exit(0);
}

static void fail_on_signal(int) { _exit(FAILED); }

APART void work_and_see_no_child(void) {
    signal(SIGCHLD, fail_on_signal), signal(SIGSYS, fail_on_signal);
    work();
    FAILS_WITH(ECHILD, waitpid(-1, 0, __WALL | WNOHANG) < 0);
}

static void an_inherited_filter_that_allows_tracking(void) {
    skip_unless_writes_can_be_tracked();
    RESTART_AFTER(ALLOW_ALL());
    work_and_see_no_child();
    CHECK(stats().mode == tracked_mode());
    closefrom(3), store_young(), go_on_tracking();
}

/* The complaint comes once, and only if short pauses were asked for. */
APART void work_untracked(void) {
    const char *said = errors_of(work_and_see_no_child, 0);
    CHECK(getenv("TIDEMARK_INCREMENTAL") ? strstr(said, "userfaultfd") && !strchr(said, '\n')[1] : !*said);
    grow_old(), collect_in_full_and_say_so();
}

static void an_inherited_filter_that_refuses_tracking(void) {
    RESTART_AFTER(ANSWER(SECCOMP_RET_ERRNO | EPERM, SYS_userfaultfd));
    work_untracked();
}

static void an_inherited_filter_that_traps_tracking(void) {
    RESTART_AFTER(ANSWER(SECCOMP_RET_TRAP, SYS_userfaultfd));
    work_untracked();
}

static void an_inherited_filter_that_kills_for_a_later_call(void) {
    RESTART_AFTER(ANSWER(SECCOMP_RET_KILL_PROCESS, SYS_ioctl));
    work_untracked();
}

TESTS(TEST(a_filter_before_the_first_allocation), TEST(a_filter_after_much_work), TEST(a_filter_beside_other_threads),
      TEST(a_second_filter), TEST(a_second_filter_in_a_child), TEST(a_second_filter_in_another_thread),
      TEST(the_listed_calls_are_enough_to_track_writes), TEST(an_inherited_filter_that_allows_tracking),
      TEST(an_inherited_filter_that_refuses_tracking), TEST(an_inherited_filter_that_traps_tracking),
      TEST(an_inherited_filter_that_kills_for_a_later_call))
