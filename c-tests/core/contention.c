/* Many threads that allocate, and register and run finalizers, seldom take the collector's lock and lose nothing. */
// link: shared
#include "check.h"

#include <gc.h>
#include <gc/javaxfc.h>

enum { THREADS = 64 };
static pthread_barrier_t barrier;

static void meet(void) { pthread_barrier_wait(&barrier); }

static void run_threads(int count, void *(*body)(void *)) {
    pthread_t threads[THREADS];
    CHECK(pthread_barrier_init(&barrier, 0, count) == 0);
    for (long i = 0; i < count; i++) threads[i] = start_thread(body, (void *)i);
    for (int i = 0; i < count; i++) CHECK(pthread_join(threads[i], 0) == 0);
}

static atomic_ulong finalized;
static void count(void *, void *) { finalized++; }

/* Has the threads take turns at the lock, as they would anyway on many processors. */
static void contend(void) {
    for (int turn = 0; turn < 16; turn++) {
        void *object = gc_malloc(16);
        CHECK(gc_set_finalizer(object, count, 0) == 0 && gc_set_finalizer(object, 0, 0) == 0);
        meet();
    }
}

/* --- How often the lock is taken --- */

static size_t size, each;
static bool has_finalizers;

static void *allocate(void *) {
    if (has_finalizers) contend();
    for (size_t done = 0; done < each; done += size) {
        void *object = gc_malloc_atomic(size - 1);
        CHECK(object && (!has_finalizers || gc_set_finalizer_unordered(object, count, 0) == 0));
    }
    return 0;
}

/* Counts the acquisitions for each object in a heap that has room for all of them. */
static double acquisitions(size_t object_size, size_t bytes_each) {
    size = object_size, each = bytes_each;
    uint64_t before = stats().lock_acquisitions;
    run_threads(THREADS, allocate);
    return (double)(stats().lock_acquisitions - before) / (THREADS * each / size);
}

static void refills_seldom_take_the_lock(void) {
    setenv("TIDEMARK_MIN_HEAP", "128M", 1);
    acquisitions(64, 4 * MIB);
    CHECK(acquisitions(64, 2 * MIB) * (MIB / 64) < 32);
}

static void large_objects_seldom_take_the_lock(void) {
    setenv("TIDEMARK_MIN_HEAP", "128M", 1);
    acquisitions(32 * KIB, 4 * MIB);
    CHECK(acquisitions(32 * KIB, 8 * MIB) < 0.5);
}

static void *run_finalizers(void *) {
    for (int turn = 0; turn < 4; turn++) meet(), GC_invoke_finalizers();
    meet(), gc_run_finalizers();
    return 0;
}

static void finalizers_seldom_take_the_lock(void) {
    setenv("TIDEMARK_MIN_HEAP", "256M", 1);
    gc_defer_finalizers(true), has_finalizers = true;
    /* The pacer takes the lock at intervals of time, of which an emulator needs many more. */
    CHECK(acquisitions(32, 128 * KIB) < (getenv("TEST_EMULATED") ? 0.6 : 0.2));
    COLLECT();
    uint64_t before = stats().lock_acquisitions;
    GC_set_interrupt_finalizers(1), run_threads(THREADS, run_finalizers);
    CHECK(finalized > 0.9 * THREADS * each / size && !GC_should_invoke_finalizers());
    CHECK(stats().lock_acquisitions - before < finalized / 20);
}

/* --- What the threads get --- */

static void *allocate_large_objects(void *seed) {
    struct { unsigned char *start; size_t size; } kept[4] = {};
    uint64_t random = (uintptr_t)seed;
    for (int step = 0; step < 1500; step++) {
        size_t size = 30 * KIB + (step / 100 % 2 ? next_random(&random) % (40 * KIB) : 0);
        typeof(*kept) *place = &kept[step % COUNT(kept)];
        CHECK(filled_with(place->start, 1 + (long)seed, place->size));
        unsigned char *object = step % 3 ? gc_malloc(size) : GC_malloc(size);
        CHECK(object && gc_size(object) >= size && filled_with(object, 0, gc_size(object)));
        place->start = memset(object, 1 + (long)seed, size), place->size = size;
    }
    return 0;
}

static void large_objects_are_zero_and_apart_and_counted_once(void) {
    setenv("TIDEMARK_MIN_HEAP", "16M", 1);
    run_threads(4, allocate_large_objects);
    gc_stats after = stats();
    CHECK(after.collections > 4 && after.allocations == 4 * 1500);
    CHECK(after.allocated_bytes >= 4 * 1500 * 30 * KIB && after.allocated_bytes <= 4 * 1500 * 52 * KIB);
}

static void *allocate_similar_sizes(void *) {
    for (int step = 0; step < 300; step++) CHECK(gc_size(gc_malloc(33 * KIB + step % 7 * 16)) < 35 * KIB);
    return 0;
}

static void large_objects_of_similar_sizes_are_not_rounded_to_whole_pages(void) { run_threads(2, allocate_similar_sizes); }

/* Each object has a fate, which says how often its finalizer has run. That gets an object as its data. */
enum { SHARERS = 4, ROUNDS = 12, BATCH = 1000 };
enum change { KEEP, REPLACE, CANCEL, FREE, MOVE, CHANGES };
static atomic_char runs[ROUNDS * SHARERS * BATCH];
static long *batches[SHARERS][BATCH];

static void must_not_run(void *, void *) { CHECK(!"a finalizer that was replaced or cancelled runs"); }

static void record_run(void *object, void *data) {
    long number = *(long *)object;
    CHECK(gc_base(object) == object && gc_base(data) == data && *(long *)data == number && runs[number]++ == 0);
}

static long *numbered(long number) {
    long *object = gc_malloc_atomic(sizeof *object);
    return *object = number, object;
}

/* Each thread registers finalizers, and its neighbour changes them at once. */
static void *change_the_neighbours(void *argument) {
    long me = (long)argument;
    for (int round = 0; round < ROUNDS; round++) {
        contend();
        for (int i = 0; i < BATCH; i++) {
            long number = (round * SHARERS + me) * BATCH + i;
            GC_finalization_proc old = count, first = i % CHANGES == KEEP || i % CHANGES == MOVE ? record_run : must_not_run;
            GC_register_finalizer(batches[me][i] = numbered(number), first, numbered(number), &old, 0);
            CHECK(!old);
        }
        meet();
        if (me == 0 && round % 3 == 1) gc_collect();
        for (int i = 0; i < BATCH; i++) {
            long *object = batches[(me + 1) % SHARERS][i], *old_data;
            batches[(me + 1) % SHARERS][i] = 0;
            GC_finalization_proc old;
            if (i % CHANGES == FREE) gc_free(object);
            if (i % CHANGES == MOVE) CHECK(gc_realloc(object, 200));
            if (i % CHANGES != REPLACE && i % CHANGES != CANCEL) continue;
            GC_register_finalizer(object, i % CHANGES == REPLACE ? record_run : 0, numbered(*object), &old, (void **)&old_data);
            CHECK(old == must_not_run && *old_data == *object);
        }
        meet();
        if (me == 0) gc_collect();
        meet(), run_finalizers(0);
    }
    return 0;
}

static void changes_by_other_threads_take_effect_in_order(void) {
    gc_defer_finalizers(true), GC_set_interrupt_finalizers(1);
    run_threads(SHARERS, change_the_neighbours);
    GC_finalize_all();
    for (size_t number = 0; number < COUNT(runs); number++)
        CHECK(runs[number] == (number % CHANGES != CANCEL && number % CHANGES != FREE));
}

/* Two threads set the finalizer of each object at once, and each must learn of the other's or be replaced by it. */
static void *race_to_register(void *me) {
    for (int round = 0; round < 40; round++) {
        if (!me) for (int i = 0; i < BATCH; i++) batches[0][i] = numbered(0);
        contend();
        for (int i = 0; i < BATCH; i++) {
            GC_finalization_proc old;
            GC_register_finalizer(batches[0][i], count, 0, &old, 0);
            if (old) __atomic_add_fetch(batches[0][i], 1, __ATOMIC_RELAXED);
        }
        meet();
        for (int i = 0; i < BATCH; i++) CHECK(*batches[0][i] == 1);
        meet();
    }
    return 0;
}

static void one_of_two_racing_registrations_sees_the_other(void) { run_threads(2, race_to_register); }

/* Leaves due finalizers waiting where threads take them without the lock. */
static void *take_a_few(void *) {
    for (int turn = 0; turn < 16; turn++) meet(), GC_invoke_finalizers();
    return 0;
}

static GC_hidden_pointer *hidden;

APART void drop_finalized_objects(void) {
    for (long number = 0; number < BATCH; number++) {
        long *object = numbered(number);
        CHECK(gc_set_finalizer(object, record_run, numbered(number)) == 0);
        hidden[number] = GC_HIDE_POINTER(object);
    }
}

static void waiting_finalizers_keep_their_objects_and_can_be_cancelled(void) {
    static bool is_freed[BATCH];
    gc_defer_finalizers(true), GC_set_interrupt_finalizers(1);
    hidden = unscanned(BATCH * sizeof *hidden);
    drop_finalized_objects(), COLLECT(), run_threads(SHARERS, take_a_few);
    for (int number = 0; number < BATCH; number += 2)
        if ((is_freed[number] = !runs[number])) gc_free(GC_REVEAL_POINTER(hidden[number]));
    COLLECT();
    for (int i = 0; i < 100 * BATCH; i++) numbered(-1);
    GC_finalize_all();
    for (int number = 0; number < BATCH; number++) CHECK(runs[number] == !is_freed[number]);
}

/* A child has the finalizers that were registered before the fork, whatever the other threads were in the middle of. */
static atomic_bool has_forked;

static void *register_and_run(void *) {
    contend(), meet();
    for (int i = 0; !has_forked; i++) {
        CHECK(gc_set_finalizer(gc_malloc(i % 256 ? 16 : 32 * KIB), count, 0) == 0);
        if (i % 1024 == 0) usleep(100);
    }
    return 0;
}

static void finalize_in_child(void) {
    for (long number = BATCH; number < 2 * BATCH; number++)
        CHECK(gc_set_finalizer(numbered(number), record_run, numbered(number)) == 0);
    COLLECT(), churn(MIB, 32 * KIB), GC_finalize_all();
    for (int number = 0; number < 2 * BATCH; number++) CHECK(runs[number] == 1);
}

static void *fork_or_register(void *me) {
    if (me) return register_and_run(0);
    contend(), meet();
    for (int round = 0; round < 8; round++) {
        for (long number = 0; number < BATCH; number++)
            CHECK(gc_set_finalizer(batches[0][number] = numbered(number), record_run, numbered(number)) == 0);
        CHECK(status_of(spawn(finalize_in_child)) == 0);
        for (int number = 0; number < BATCH; number++) gc_free(batches[0][number]);
    }
    has_forked = true;
    return 0;
}

static void a_child_inherits_the_finalizers_of_contending_threads(void) { run_threads(SHARERS, fork_or_register); }

static void close_file(void *file, void *) { CHECK(close(*(long *)file) == 0); }

static void drop_files(int count) {
    for (int i = 0; i < count; i++) {
        long *file = numbered(open("/dev/null", O_RDONLY));
        CHECK(*file >= 0 && gc_set_finalizer(file, close_file, 0) == 0);
    }
}

static void *open_files(void *) {
    contend(), drop_files(3000);
    return 0;
}

static void descriptors_that_threads_drop_still_bring_collections(void) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
    run_threads(8, open_files);
}

/* Opens files for objects that exist already, so the thread does not come to the collection that they call for. */
static void *open_files_without_allocating(void *) {
    for (int i = 0; i < 600; i++) {
        CHECK((*batches[0][i] = open("/dev/null", O_RDONLY)) >= 0 && gc_set_finalizer(batches[0][i], close_file, 0) == 0);
        batches[0][i] = 0;
        if (i % 64 == 0) usleep(200);
    }
    return 0;
}

static void descriptors_bring_a_collection_after_the_thread_that_noticed_them_stalls(void) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
    setenv("TIDEMARK_MIN_HEAP", "64M", 1);
    for (int i = 0; i < 600; i++) batches[0][i] = numbered(0);
    /* A refill under the lock would collect, so this thread stops right after one. Reading the count adds one to it. */
    for (int i = 0; i < 100 * BATCH; i++) numbered(0);
    for (uint64_t before = stats().lock_acquisitions; stats().lock_acquisitions == ++before;) numbered(0);
    run_threads(1, open_files_without_allocating);
    uint64_t collections = stats().collections;
    drop_files(32);
    CHECK(stats().collections > collections);
    drop_files(600);
}

static void descriptors_do_not_wait_for_a_collection_in_slices(void) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
    setenv("TIDEMARK_INCREMENTAL", "1", 1), setenv("TIDEMARK_PAUSE_GOAL", "0.1", 1);
    void *live = 0;
    for (size_t done = 0; done < 16 * MIB; done += 64) live = memcpy(gc_malloc(63), &live, sizeof live);
    COLLECT(), drop_files(4000), USE(live);
}

TESTS(TEST(refills_seldom_take_the_lock), TEST(large_objects_seldom_take_the_lock), TEST(finalizers_seldom_take_the_lock),
      TEST(large_objects_are_zero_and_apart_and_counted_once), TEST(changes_by_other_threads_take_effect_in_order),
      TEST(large_objects_of_similar_sizes_are_not_rounded_to_whole_pages),
      TEST(one_of_two_racing_registrations_sees_the_other), TEST(waiting_finalizers_keep_their_objects_and_can_be_cancelled),
      TEST(a_child_inherits_the_finalizers_of_contending_threads), TEST(descriptors_that_threads_drop_still_bring_collections),
      TEST(descriptors_bring_a_collection_after_the_thread_that_noticed_them_stalls),
      TEST(descriptors_do_not_wait_for_a_collection_in_slices))
