/* The system call that lists written pages also erases the kernel's record of them, and runs without the lock.
 * Whatever comes before the collector has used its answer, no write is lost. */
// env: TIDEMARK_MARKERS=2 TIDEMARK_VERIFY=1
// env: TIDEMARK_MARKERS=1 TIDEMARK_VERIFY=1
// link: shared
#include "tracking.h"

#include "real_syscall.h"
#include <gc.h>

/* The kernel's interface, which older headers lack. */
typedef struct { uint64_t start, end, categories; } region;
typedef struct { uint64_t size, flags, start, end, walk_end, regions, rest[6]; } scan;
enum { WATCHES_AGAIN = 1 };
#define SCAN_PAGES _IOWR('f', 16, scan)

/* One pointer on each of the holder's pages is all that keeps an item. */
enum { PAGES = 64, STRIDE = 4 * KIB / sizeof(void *), ITEM = 200, CELLS = 50000 };
static void *volatile *holder;
static void **volatile list;

/* The errand to catch is the one that brings this to zero, among those that find the holder written. */
static atomic_int countdown;
static atomic_bool is_caught, is_under_way;
static bool fails;

static bool lists_holder(const scan *request, long count) {
    const region *regions = (region *)request->regions;
    for (long i = 0; i < count; i++)
        if (regions[i].start < (uintptr_t)(holder + PAGES * STRIDE) && regions[i].end > (uintptr_t)holder) return true;
    return false;
}

long syscall(long call, ...) {
    TAKE_ARGUMENTS(a, call);
    long result = real_syscall(call, a[0], a[1], a[2], a[3], a[4], a[5]);

    const scan *request = (scan *)a[2];
    bool is_errand = call == SYS_ioctl && (uint32_t)a[1] == (uint32_t)SCAN_PAGES && request->flags & WATCHES_AGAIN;
    if (!is_errand || !lists_holder(request, result) || --countdown != 0) return result;
    is_under_way = true;
    is_caught = true;
    usleep(5000);
    is_under_way = false;
    return fails ? (errno = ENOMEM, -1) : result;
}

APART void start(void) {
    skip_unless_writes_can_be_tracked();
    gc_set_pause_goal(0.1);
    holder = gc_malloc(PAGES * STRIDE * sizeof *holder);
    for (int i = 0; i < CELLS; i++) {
        void **cell = gc_malloc(2 * sizeof *cell);
        cell[0] = cell[1] = list, list = cell;
    }
}

APART void replace_items_until(atomic_bool *is_done) {
    for (int i = 0; i < PAGES || !*is_done; i++) holder[i % PAGES * STRIDE] = memset(gc_malloc(ITEM), CANARY, ITEM);
}

APART void check_items(void) {
    for (int i = 0; i < PAGES; i++) {
        void *item = holder[i * STRIDE];
        CHECK(gc_base(item) == item && filled_with(item, CANARY, ITEM));
    }
}

APART void let_the_collection_end(void) {
    scrub();
    for (uint64_t before = stats().collections; stats().collections == before;) churn(4 * KIB, ITEM);
    check_items();
}

static void (*interruption)(void);

static void interrupt_one_errand(void) {
    alarm(30);
    start();
    replace_items_until(&is_caught);
    interruption();
    let_the_collection_end();
}

/* Only a later round of cleaning finds the holder traced already, so several errands get their turn. */
static void interrupt_errands(void (*body)(void)) {
    skip_unless_writes_can_be_tracked();
    interruption = body;
    for (int turn = 1; turn <= 4; turn++) {
        countdown = turn;
        CHECK(status_of(spawn(interrupt_one_errand)) == 0);
    }
}

static void nothing(void) {}
static void collect(void) { COLLECT(), check_items(); }
static void go_on_in_time(void) { alarm(10), let_the_collection_end(); }
static void fork_a_child(void) { CHECK(status_of(spawn(go_on_in_time)) == 0); }
static void turn_off(void) { gc_set_pause_goal(0); }
static void enable_barrier(void) { CHECK(gc_enable_write_barrier() == 0); }
static void close_descriptors(void) { closefrom(3); }

/* On musl this stops the background thread too, and the program may go on to call the collector. */
static void stop_the_world(void) { GC_stop_world_external(), CHECK(!is_under_way), GC_start_world_external(); }

static void the_next_slice_takes_the_answer(void) { interrupt_errands(nothing); }
static void a_pause_comes_first(void) { interrupt_errands(collect); }
static void a_fork_comes_first(void) { interrupt_errands(fork_a_child); }
static void the_program_stops_the_world(void) { interrupt_errands(stop_the_world); }
static void short_pauses_are_turned_off(void) { interrupt_errands(turn_off); }
static void the_barrier_takes_over(void) { interrupt_errands(enable_barrier); }
static void the_descriptors_are_closed(void) { interrupt_errands(close_descriptors); }
static void the_call_fails_after_erasing(void) { fails = true, interrupt_errands(nothing); }

/* The background thread sees a crowd from the moment that this is set, and then takes its time to end. */
static bool feigns_crowd;
static atomic_bool is_leaving;
static atomic_int leaver;
static pthread_key_t farewell;

static void linger(void *) {
    leaver = gettid();
    is_leaving = true;
    for (int i = 0; i < 30; i++) usleep(1000);
}

int getrusage(int who, struct rusage *usage) {
    static long preemptions;
    int result = syscall(SYS_getrusage, who, usage);
    if (!feigns_crowd) return result;
    usage->ru_nivcsw = preemptions += 1000000;
    CHECK(pthread_setspecific(farewell, &farewell) == 0);
    usleep(2000); /* so that its next look is due at once */
    return result;
}

static void lose_the_background_thread(void) {
    setenv("TIDEMARK_MARKERS", "2", 1);
    alarm(30);
    CHECK(pthread_key_create(&farewell, linger) == 0);
    feigns_crowd = true;
    start(), replace_items_until(&is_leaving);
}

static void mutators_finish_what_a_crowded_thread_leaves(void) { lose_the_background_thread(), let_the_collection_end(); }

static void an_explicit_collection_waits_for_a_thread_that_is_leaving(void) {
    lose_the_background_thread(), collect();
    FAILS_WITH(ESRCH, syscall(SYS_tgkill, getpid(), leaver, 0) == -1);
}

TESTS(TEST(the_next_slice_takes_the_answer), TEST(a_pause_comes_first), TEST(a_fork_comes_first),
      TEST(the_program_stops_the_world), TEST(short_pauses_are_turned_off), TEST(the_barrier_takes_over),
      TEST(the_descriptors_are_closed), TEST(the_call_fails_after_erasing),
      TEST(mutators_finish_what_a_crowded_thread_leaves), TEST(an_explicit_collection_waits_for_a_thread_that_is_leaving))
