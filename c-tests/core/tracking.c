/* Minor and sliced collections see every write, and fall back to full ones when the kernel stops telling. */
// env: TIDEMARK_GENERATIONS=always
// env: TIDEMARK_GENERATIONS=always TIDEMARK_INCREMENTAL=1 TIDEMARK_VERIFY=1 TIDEMARK_PAUSE_GOAL=0.1
// link: shared
#include "old_and_young.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

static void old_objects_keep_young_ones(void) {
    start_tracking();
    for (int i = 0; i < 4; i++) store_young(), CHECK(young_survive() > 0);
}

APART void store_young_through_the_kernel(int way) {
    int ends[2];
    CHECK((way == 0 ? pipe(ends) : socketpair(AF_UNIX, SOCK_DGRAM, 0, ends)) == 0);
    for (int which = 0; which < 2; which++) {
        void *pointer = new_probed(&young[which]);
        struct iovec from = {&pointer, 8}, to = {old_place(which), 8};
        CHECK(writev(ends[1], &from, 1) == 8);
        CHECK((way == 2 ? process_vm_writev(getpid(), &from, 1, &to, 1, 0) : readv(ends[0], &to, 1)) == 8);
    }
}

static void system_calls_write_into_the_heap(void) {
    start_tracking();
    for (int way = 0; way < 3; way++) store_young_through_the_kernel(way), CHECK(young_survive() > 0);
}

static char *guarded;
static volatile int faults;
static void unguard(int) { faults++, mprotect(guarded, 1, PROT_READ | PROT_WRITE); }

static void the_programs_fault_handler_sees_only_its_own_faults(void) {
    signal(SIGSEGV, unguard);
    old_objects_keep_young_ones();
    CHECK(faults == 0 && mprotect(guarded = unscanned(1), 1, PROT_NONE) == 0);
    *(volatile char *)guarded = 1;
    CHECK(faults == 1);
}

static int finalized;
static void count(void *, void *) { finalized++; }
APART void give_a_finalizer(void) { CHECK(gc_set_finalizer(*old_place(0), count, 0) == 0); }

static void explicit_collections_are_full(void) {
    start_tracking(), store_young(), give_a_finalizer();
    COLLECT();
    *old_place(0) = *old_place(1) = 0;
    let_it_collect(1);
    CHECK(finalized == 0 && !is_gone(&young[1]));
    FREED(&young[1]);
    CHECK(finalized == 1);
}

/* This is the policy that programs get, on a heap that is large and quiet enough for it to choose minors. */
static void old_garbage_its_finalizers_and_its_links_go_in_bounded_time(void) {
    unsetenv("TIDEMARK_GENERATIONS"), unsetenv("TIDEMARK_VERIFY");
    skip_unless_writes_can_be_tracked();
    gc_disable();
    void **ballast = gc_malloc(2 * MIB);
    for (size_t i = 0; i < 2 * MIB / sizeof *ballast; i++) ballast[i] = gc_malloc(24);
    /* The collector's own frames handle the addresses of pages, so no probe may be the first object of one. */
    void *first = gc_malloc(PROBED_SIZE);
    make_places(), gc_enable(), store_young(), give_a_finalizer();
    while (stats().minor_collections == 0) let_it_collect(1), CHECK(stats().collections <= 64);
    *old_place(0) = *old_place(1) = 0;
    gc_stats before = stats();
    while (!finalized) let_it_collect(1), CHECK(stats().collections - before.collections <= 64);
    CHECK(is_gone(&young[0]) && is_gone(&young[1]) && stats().minor_collections > before.minor_collections);
    USE(ballast), USE(first);
}

static void start_under_a_filter(void) {
    GLIBC_ONLY("on musl a filter that the program adds hides its threads");
    if (!forbid_tracking()) SKIP("no seccomp");
    grow_old(), collect_in_full_and_say_so();
}

static void a_filter_that_comes_later_is_noticed(void) {
    GLIBC_ONLY("on musl a filter that the program adds hides its threads");
    start_tracking();
    CHECK(forbid_tracking());
    collect_in_full_and_say_so();
}

static void the_log_names_the_mode(void) {
    setenv("TIDEMARK_LOG", "1", 1);
    const char *log;
#ifdef __GLIBC__
    log = errors_of(start_under_a_filter, 0);
    CHECK(strstr(log, "mode untracked\n") && !strstr(log, " minor: "));
#endif
    log = errors_of(start_tracking, 0);
    CHECK(strstr(log, tracked_mode() == GC_MODE_INCREMENTAL ? "mode incremental\n" : "mode generational\n"));
    CHECK(strstr(log, " minor: ") && strstr(log, " full: "));
}

static void the_program_can_ask_for_short_pauses(void) {
    unsetenv("TIDEMARK_GENERATIONS");
    skip_unless_writes_can_be_tracked();
    setenv("TIDEMARK_PAUSE_GOAL", "0.1", 1), setenv("TIDEMARK_INCREMENTAL", "0", 1);
    gc_enable_incremental();
    void *ballast = memset(gc_malloc(32 * MIB), 1, 32 * MIB); /* Untouched pages would not be scanned. */
    COLLECT();
    gc_stats before = stats();
    while (stats().collections - stats().minor_collections == before.collections - before.minor_collections) let_it_collect(1);
    CHECK(stats().mode == GC_MODE_INCREMENTAL && stats().pauses - before.pauses > stats().collections - before.collections);
    USE(ballast);
}

/* The heap takes several slices to sweep, and the spans that have room come last. */
static void objects_allocated_while_a_sweep_is_under_way_survive_it(void) {
    enum { BALLAST = 4096, OBJECTS = 4096, SIZE = 2000 };
    static void *volatile ballast[BALLAST], *kept[OBJECTS];
    skip_unless_writes_can_be_tracked();
    setenv("TIDEMARK_GENERATIONS", "1", 1), gc_enable_incremental(), gc_disable();
    for (int i = 0; i < BALLAST; i++) USE(ballast[i] = gc_malloc_atomic(16000));
    for (int i = 0; i < OBJECTS; i++) kept[i / 2] = memset(gc_malloc_atomic(SIZE), i / 2, SIZE);
    gc_enable(), COLLECT();
    for (int i = OBJECTS / 2; i < OBJECTS; i++) kept[i] = memset(gc_malloc_atomic(SIZE), i, SIZE), USE(gc_malloc_atomic(32 * KIB));
    for (int i = 0; i < OBJECTS; i++) CHECK(gc_base(kept[i]) == kept[i] && filled_with(kept[i], i, SIZE));
    CHECK(stats().collections > 2);
}

static void generations_can_be_turned_off(void) {
    setenv("TIDEMARK_GENERATIONS", "0", 1);
    grow_old(), store_young();
    CHECK(young_survive() == 0 && stats().mode == GC_MODE_FULL);
    /* CRIU could not dump it otherwise. */
    for (int file = 0; file < 1024; file++) {
        char path[32], name[32] = "";
        sprintf(path, "/proc/self/fd/%d", file);
        CHECK(readlink(path, name, sizeof name - 1) < 0 || !strstr(name, "userfaultfd"));
    }
}

/* The child inherits descriptors that address its parent, whose record of writes it must leave alone. */
static void a_fork_loses_no_write_on_either_side(void) {
    start_tracking(), store_young();
    CHECK(status_of(spawn(go_on_tracking)) == 0);
    go_on_tracking();
}

static void a_fork_without_handlers_loses_no_write(void) {
    do_without_the_background_thread(), start_tracking(), store_young();
    pid_t without_handlers = _Fork();
    if (without_handlers == 0) go_on_tracking(), _exit(0);
    CHECK(status_of(without_handlers) == 0);
    go_on_tracking();
}

static void closing_every_descriptor_loses_no_write(void) {
    start_tracking(), store_young();
    closefrom(3);
    go_on_tracking();
    closefrom(3);
    store_young(), go_on_tracking();
}

static void descriptors_that_the_program_takes_over_are_left_alone(void) {
    int taken[16], count = 0, own = open("/dev/null", O_RDONLY);
    start_tracking(), store_young();
    for (int file = own + 1; file < 1024 && count < 16; file++)
        if (fcntl(file, F_GETFD) >= 0) CHECK(dup2(own, taken[count++] = file) == file);
    CHECK(count >= 2);
    go_on_tracking();
    for (struct stat status; count--;) CHECK(fstat(taken[count], &status) == 0 && S_ISCHR(status.st_mode));
}

APART void drop_privileges(void) {
    if (getuid() == 0 && (setgid(65534) != 0 || setuid(65534) != 0)) SKIP("there is no other user");
}

static void an_unprivileged_user_gets_tracking(void) {
    drop_privileges();
    /* As after an exec. Without this the process may not open its own files in /proc. */
    CHECK(prctl(PR_SET_DUMPABLE, 1) == 0);
    system_calls_write_into_the_heap();
}

static void go_on_somehow(void) { young_survive(), store_young(), young_survive(); }

static void dropping_privileges_loses_no_write(void) {
    start_tracking(), store_young(), drop_privileges();
    go_on_tracking();
    CHECK(status_of(spawn(go_on_somehow)) == 0);
}

static void *start_and_end(void *) { return start_tracking(), NULL; }

static void tracking_outlives_the_thread_that_began_it(void) {
    CHECK(pthread_join(start_thread(start_and_end, 0), 0) == 0);
    store_young(), go_on_tracking();
}

TESTS(TEST(old_objects_keep_young_ones), TEST(system_calls_write_into_the_heap),
      TEST(the_programs_fault_handler_sees_only_its_own_faults), TEST(explicit_collections_are_full),
      TEST(old_garbage_its_finalizers_and_its_links_go_in_bounded_time), TEST(start_under_a_filter),
      TEST(a_filter_that_comes_later_is_noticed), TEST(the_log_names_the_mode), TEST(the_program_can_ask_for_short_pauses),
      TEST(objects_allocated_while_a_sweep_is_under_way_survive_it),
      TEST(generations_can_be_turned_off), TEST(a_fork_loses_no_write_on_either_side),
      TEST(a_fork_without_handlers_loses_no_write),
      TEST(closing_every_descriptor_loses_no_write), TEST(descriptors_that_the_program_takes_over_are_left_alone),
      TEST(an_unprivileged_user_gets_tracking), TEST(dropping_privileges_loses_no_write),
      TEST(tracking_outlives_the_thread_that_began_it))
