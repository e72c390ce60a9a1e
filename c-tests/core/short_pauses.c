/* The pause goal, and the thread that marks in the background. */
// env: TIDEMARK_MARKERS=2
// env: TIDEMARK_MARKERS=1
// link: shared
#include "tracking.h"

#include <dirent.h>
#include <sys/resource.h>

typedef struct pair { struct pair *item, *next; } pair;
enum { PAIRS = 100000 };
static pair *volatile list;

/* Pairs that all point to other pairs take the most work for their size. */
APART void rebuild_list(void) {
    pair *head = 0, *item = 0;
    for (int i = 0; i < PAIRS; i++) {
        pair *cell = gc_malloc(sizeof *cell);
        *cell = (pair){item, head};
        item = head, head = cell;
    }
    list = head;
}

static void check_list(void) {
    int length = 0;
    for (pair *cell = list; cell; cell = cell->next) CHECK(!cell->item || cell->item == cell->next->next), length++;
    CHECK(length == PAIRS);
}

/* Returns the pauses that each of the next few collections took. */
static uint64_t pauses_of_a_collection(void) {
    COLLECT();
    gc_stats before = stats();
    while (stats().collections < before.collections + 3) rebuild_list(), check_list();
    return (stats().pauses - before.pauses) / (stats().collections - before.collections);
}

static void start(double goal) {
    skip_unless_writes_can_be_tracked();
    gc_set_pause_goal(goal), rebuild_list();
}

static void a_collection_that_fits_the_goal_is_one_pause(void) {
    start(1000);
    CHECK(pauses_of_a_collection() == 1);
    gc_set_pause_goal(0.1);
    CHECK(pauses_of_a_collection() > 1 && stats().mode == GC_MODE_INCREMENTAL);
}

static void short_pauses_can_be_turned_off_in_the_middle_of_a_collection(void) {
    start(0.1);
    for (gc_stats before = stats(); stats().pauses == before.pauses || stats().collections != before.collections;)
        before = stats(), churn(4 * KIB, 64);
    gc_set_pause_goal(0);
    check_list();
    CHECK(pauses_of_a_collection() == 1 && stats().mode != GC_MODE_INCREMENTAL);
}

static atomic_bool is_done;
static sem_t has_joined;

static void *keep_allocating(void *) {
    CHECK(gc_malloc(16) && sem_post(&has_joined) == 0);
    while (!is_done) churn(4 * KIB, 64), usleep(100);
    return 0;
}

static void an_explicit_collection_is_in_slices_only_beside_other_threads(void) {
    static probe dropped;
    static void *volatile root;
    start(0.1), COLLECT();
    uint64_t before = stats().pauses;
    COLLECT();
    CHECK(stats().pauses == before + 1);

    CHECK(sem_init(&has_joined, 0, 0) == 0);
    pthread_t other = start_thread(keep_allocating, 0);
    await(&has_joined);
    for (int round = 0; round < 10; round++) {
        plant(&dropped, (void *)&root), KEPT(&dropped), rebuild_list();
        gc_stats start = stats();
        root = 0, FREED(&dropped), check_list();
        CHECK(stats().pauses - start.pauses > 2 * (stats().collections - start.collections));
    }
    is_done = true;
    CHECK(pthread_join(other, 0) == 0);
}

static sem_t may_end;

static void *join_and_wait(void *) {
    CHECK(gc_malloc(16) && sem_post(&has_joined) == 0);
    await(&may_end);
    return 0;
}

static pthread_t start_idle_thread(void) {
    CHECK(sem_init(&has_joined, 0, 0) == 0 && sem_init(&may_end, 0, 0) == 0);
    pthread_t thread = start_thread(join_and_wait, 0);
    await(&has_joined);
    return thread;
}

static void end_idle_thread(pthread_t thread) { CHECK(sem_post(&may_end) == 0 && pthread_join(thread, 0) == 0); }

static long sleeps_of_this_thread(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_nvcsw;
}

/* A caller that took the lock again at once would starve every thread that has to wake up first. */
static void the_caller_of_an_explicit_collection_sleeps_between_slices(void) {
    static pair *volatile lists[10];
    start(0.1);
    for (size_t i = 0; i < COUNT(lists); i++) rebuild_list(), lists[i] = list;
    pthread_t other = start_idle_thread();
    COLLECT();
    long slices = stats().pauses, sleeps = sleeps_of_this_thread();
    COLLECT();
    slices = stats().pauses - slices, sleeps = sleeps_of_this_thread() - sleeps;
    CHECK(lists[0] && sleeps * 100 > slices);
    end_idle_thread(other);
}

static int finalized;
static void count_finalized(void *, void *) { finalized++; }

APART void drop_a_cycle_of_finalizers(void) {
    pair *one = gc_malloc(sizeof *one), *other = gc_malloc(sizeof *other);
    one->next = other, other->next = one;
    CHECK(!gc_set_finalizer(one, count_finalized, 0) && !gc_set_finalizer(other, count_finalized, 0));
}

static void an_explicit_collection_in_slices_breaks_a_cycle_of_finalizers(void) {
    start(0.1);
    pthread_t other = start_idle_thread();
    drop_a_cycle_of_finalizers(), COLLECT();
    CHECK(finalized == 2);
    end_idle_thread(other);
}

static void floating_garbage_does_not_feed_on_itself(void) {
    start(0.1);
    for (int i = 0; i < 100; i++) rebuild_list();
    CHECK(stats().heap_bytes < 8 * 2 * PAIRS * 32);
}

static void slices_see_to_uncollectable_objects(void) {
    enum { HOLDERS = 50000 };
    uintptr_t **holders = unscanned(HOLDERS * sizeof *holders);
    start(0.1);
    for (uintptr_t i = 0; i < HOLDERS; i++) {
        uintptr_t *item = gc_malloc(2 * sizeof *item);
        item[1] = i, holders[i] = gc_malloc_uncollectable(sizeof item), *holders[i] = (uintptr_t)item;
    }
    CHECK(pauses_of_a_collection() > 1);
    for (uintptr_t i = 0; i < HOLDERS; i++) CHECK(((uintptr_t *)*holders[i])[1] == i);
}

/* The C library calls this when it starts a thread. A program may serve it from the collector. */
static size_t size_for_calloc;
void *calloc(size_t count, size_t size) {
    static void *(*volatile allocate)(size_t) = malloc;
    if (size_for_calloc) CHECK(gc_malloc_atomic(size_for_calloc *= 2));
    void *block = allocate(count * size);
    return block ? memset(block, 0, count * size) : 0;
}

static void the_program_may_allocate_as_the_background_thread_starts(void) {
    size_for_calloc = 500;
    start(0.1);
    for (int i = 0; i < 4; i++) rebuild_list();
    check_list();
}

static int threads(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static void go_on(void) { check_list(), CHECK(pauses_of_a_collection() > 1); }

static void children_of_any_moment_go_on_collecting(void) {
    start(0.1);
    for (int i = 0; i < 8; i++) rebuild_list(), churn(i * 100 * KIB, 64), CHECK(status_of(spawn(go_on)) == 0);
    go_on();
}

static void the_background_thread_follows_setuid_and_ends_when_idle(void) {
    NATIVE_ONLY("the emulator has threads of its own");
    start(0.1), go_on();
    CHECK(atoi(getenv("TIDEMARK_MARKERS")) > 1 || threads() == 1);
    CHECK(setgid(getgid()) == 0 && setuid(getuid()) == 0);
    go_on(), COLLECT();
    CHECK(threads() == 1);
    go_on();
    while (threads() > 1) usleep(10000);
}

static void allocate_through_collections(void) {
    for (uint64_t until = stats().collections + 3; stats().collections < until;) rebuild_list();
}

static void the_background_thread_starts_from_a_small_fiber(void) {
    enum { SMALL = 8 << 10, MARGIN = 16 << 10, PAINT = 0xab };
    static ucontext_t back, fiber;
    NATIVE_ONLY("the emulator has threads of its own");
    start(0.1), allocate_through_collections();
    int with_a_large_stack = threads();
    while (threads() > 1) usleep(10000);
    unsigned char *place = memset(unscanned(MARGIN + SMALL), PAINT, MARGIN + SMALL);
    /* While the machine is busy, the collector does without the thread for a while. */
    time_t deadline = time(0) + 20;
    do {
        make_fiber(&fiber, allocate_through_collections, place + MARGIN, SMALL, &back);
        CHECK(swapcontext(&back, &fiber) == 0);
    } while (threads() < with_a_large_stack && time(0) < deadline);
    CHECK(threads() >= with_a_large_stack);
    CHECK(filled_with(place, PAINT, MARGIN));
}

TESTS(TEST(a_collection_that_fits_the_goal_is_one_pause), TEST(short_pauses_can_be_turned_off_in_the_middle_of_a_collection),
      TEST(an_explicit_collection_is_in_slices_only_beside_other_threads),
      TEST(the_caller_of_an_explicit_collection_sleeps_between_slices),
      TEST(an_explicit_collection_in_slices_breaks_a_cycle_of_finalizers),
      TEST(floating_garbage_does_not_feed_on_itself), TEST(slices_see_to_uncollectable_objects),
      TEST(children_of_any_moment_go_on_collecting),
      TEST(the_program_may_allocate_as_the_background_thread_starts),
      TEST(the_background_thread_follows_setuid_and_ends_when_idle),
      TEST(the_background_thread_starts_from_a_small_fiber))
