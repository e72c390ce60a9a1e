/* How much memory the collector takes, where it puts objects, and what it does when there is no more. */
#include "check.h"

static void *volatile root;
static probe held;

static void garbage_takes_a_few_megabytes(void) {
    for (int i = 0; i < 10000000; i++) root = gc_malloc(24);
    CHECK(stats().peak_heap_bytes <= 5 * MIB);
}

static void the_heap_follows_live_data(void) {
    void **live = gc_malloc(32 * KIB * sizeof *live);
    for (size_t i = 0; i < 256 * KIB; i++) live[i % (32 * KIB)] = gc_malloc(1000);
    CHECK(stats().peak_heap_bytes < 64 * MIB && stats().collections < 40);
}

enum { BLOCKS = 16, BLOCK = 64 * KIB };
static uintptr_t *addresses;
static volatile uintptr_t false_pointers[BLOCKS];

APART void allocate_blocks(probe *probes) {
    for (int i = 0; i < BLOCKS; i++) addresses[i] = (uintptr_t)watch(&probes[i], gc_malloc(BLOCK), 0);
}

APART void name_the_blocks(void) {
    for (int i = 0; i < BLOCKS; i++) false_pointers[i] = addresses[i] + BLOCK / 2;
}

/* Integers come to look like addresses in free pages. Counts the new garbage that they then keep. */
APART int kept_by_false_pointers(bool seen_by_a_collection) {
    probe probes[BLOCKS];
    int kept = 0;
    addresses = unscanned(BLOCKS * sizeof *addresses);
    allocate_blocks(probes);
    COLLECT();
    name_the_blocks();
    if (seen_by_a_collection) COLLECT();
    allocate_blocks(probes);
    COLLECT();
    for (int i = 0; i < BLOCKS; i++) kept += !is_gone(&probes[i]);
    return kept;
}

static void false_pointers_keep_garbage_until_they_are_blacklisted(void) { CHECK(kept_by_false_pointers(false) >= BLOCKS - 2); }
static void blacklisted_pages_are_avoided(void) { CHECK(kept_by_false_pointers(true) == 0); }

/* Builds a list until allocation fails, and returns its length. */
APART size_t fill_the_heap(size_t size) {
    size_t length = 0;
    for (void **link; (errno = 0, link = gc_malloc(size)); root = link) link[0] = root, link[1] = (void *)++length;
    CHECK(errno == ENOMEM);
    size_t expected = length;
    for (void **link = root; link; link = link[0]) CHECK(link[1] == (void *)expected--);
    CHECK(expected == 0);
    return length;
}

static void the_limit_gives_enomem_and_leaves_live_objects_whole(void) {
    gc_set_heap_limit(8 * MIB);
    for (size_t size = 31; size < MIB; size = size * 32 + 31) {
        size_t used = fill_the_heap(size) * size;
        CHECK(used > 7 * MIB && used <= 8 * MIB);
        root = 0;
        scrub();
    }
    churn(32 * MIB, 1000);
    FAILS_WITH(ENOMEM, !gc_malloc(9 * MIB));
    gc_set_heap_limit(0);
    CHECK(gc_malloc(9 * MIB));
}

static void ignore(void *, void *) {}

static void finalizers_run_before_allocation_gives_up(void) {
    gc_set_heap_limit(2 * MIB);
    for (int i = 0; i < 200; i++) CHECK(gc_set_finalizer(gc_malloc(100 * KIB), ignore, 0) == 0);
}

static void impossible_sizes_give_enomem(void) {
    const size_t sizes[] = {SIZE_MAX, SIZE_MAX - 1, SIZE_MAX - 15, SIZE_MAX - 16 * KIB, SIZE_MAX / 2, SIZE_MAX / 2 + 1, MIB << 20};
    void *large = gc_malloc(MIB);
    plant(&held, (void *)&root);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        FAILS_WITH(ENOMEM, !gc_malloc(sizes[i]));
        FAILS_WITH(ENOMEM, !gc_malloc_atomic(sizes[i]));
        FAILS_WITH(ENOMEM, !gc_malloc_uncollectable(sizes[i]));
        FAILS_WITH(ENOMEM, !gc_calloc(sizes[i], 2));
        FAILS_WITH(ENOMEM, !gc_aligned_alloc(4096, sizes[i]));
        FAILS_WITH(ENOMEM, !gc_realloc(root, sizes[i]));
        FAILS_WITH(ENOMEM, !gc_realloc(large, sizes[i]));
    }
    FAILS_WITH(ENOMEM, !gc_aligned_alloc(SIZE_MAX / 2 + 1, 1));
    KEPT(&held);
    CHECK(gc_size(large) >= MIB && stats().peak_heap_bytes < 4 * MIB);
}

APART void allow_no_more_than(size_t bytes) {
    NATIVE_ONLY("QEMU ignores limits on memory");
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){process_bytes(0) + bytes, RLIM_INFINITY}) == 0);
}

static void the_system_running_out_gives_enomem(void) {
    allow_no_more_than(24 * MIB);
    CHECK(fill_the_heap(63) * 64 > 16 * MIB);
    root = 0;
    scrub();
    churn(48 * MIB, 1000);
}

/* A fan of short lists, far wider than the mark stack, whose last one leads to the next fan. */
enum { FANS = 3, WIDTH = 50000, DEPTH = 3 };

APART void build_fans(void) {
    for (int fan = 0; fan < FANS; fan++) {
        void **ribs = gc_malloc(WIDTH * sizeof *ribs);
        ribs[WIDTH - 1] = root;
        for (int i = 0; i < WIDTH * DEPTH; i++) {
            void **link = gc_malloc(sizeof *link);
            *link = ribs[i % WIDTH], ribs[i % WIDTH] = link;
        }
        root = ribs;
    }
}

static void marking_finishes_with_no_memory_to_spare(void) {
    /* All the ribs of one fan are roots as well, so they reach the stack at once. */
    void **copy = unscanned(WIDTH * sizeof *copy);
    gc_disable();
    build_fans();
    memcpy(copy, root, WIDTH * sizeof *copy), root = 0;
    CHECK(gc_add_roots(copy, copy + WIDTH) == 0);
    uint64_t live = stats().allocated_bytes - (WIDTH * sizeof *copy + 16);
    churn(MIB, 8);
    gc_enable();
    scrub();
    allow_no_more_than(0);
    CHECK(mmap(0, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    COLLECT();
    CHECK(stats().collections == 1 && stats().live_bytes == live);
}

/* libgc's order, in which an object's pointers to itself count, has its own way through the marker. */
void GC_register_finalizer(void *object, gc_finalizer finalize, void *data, void *old_finalize, void *old_data);
static void do_nothing(void *, void *) {}

APART void drop_wide_finalizable_objects(void) {
    for (int i = 0; i < 100; i++) {
        void **object = gc_malloc(500 * sizeof *object);
        for (int j = 0; j < 500; j++) object[j] = gc_malloc(sizeof *object);
        GC_register_finalizer(object, do_nothing, 0, 0, 0);
    }
}

static void what_finalizers_need_is_kept_with_no_memory_to_spare(void) {
    gc_disable();
    drop_wide_finalizable_objects();
    gc_enable();
    scrub();
    allow_no_more_than(0);
    COLLECT();
    CHECK(stats().collections == 1 && stats().reclaimed_bytes == 0);
}

APART void use_memory(size_t bytes) {
    for (size_t i = 0; i < bytes / KIB; i++) {
        void **link = memset(gc_malloc(1000), 1, 1000);
        *link = root, root = link;
    }
}

static void memory_goes_back_to_the_system_unasked(void) {
    NATIVE_ONLY("QEMU's own memory would count");
    use_memory(128 * MIB);
    CHECK(process_bytes(1) > 128 * MIB);
    root = 0;
    scrub();
    for (int round = 0; stats().heap_bytes > 48 * MIB; round++) CHECK(round < 256), churn(16 * MIB, 1000);
    CHECK(process_bytes(1) < 64 * MIB);
}

static void explicit_frees_give_memory_back(void) {
    NATIVE_ONLY("QEMU's own memory would count");
    gc_disable();
    gc_free(memset(gc_malloc_atomic(128 * MIB), 1, 128 * MIB));
    CHECK(process_bytes(1) < 64 * MIB);
}

static void large_objects_are_zero_in_a_heap_beyond_the_caches(void) {
    root = gc_malloc_atomic(96 * MIB);
    for (size_t i = 0; i < 200; i++) {
        size_t size = MIB + 1000 * i;
        void *object = gc_malloc(size);
        CHECK(filled_with(object, 0, size));
        memset(object, 0xee, size);
    }
    CHECK(stats().reclaimed_bytes > 100 * MIB);
}

static void slots_of_every_size_in_the_cache_cause_no_collections(void) {
    for (int round = 0; round < 1000; round++) {
        void *object = 0;
        for (size_t size = 24; size < 40000; size += 24) object = gc_realloc(object, size);
    }
    CHECK(stats().collections < 50);
}

static sem_t busy_no_more;

static void *allocate_and_rest(void *unused) {
    for (size_t size = 16; size <= 64; size += 16) churn(2 * MIB, size);
    sem_post(&busy_no_more);
    while (pause()) {}
    return unused;
}

static void resting_threads_keep_a_page_for_each_size(void) {
    root = gc_malloc_atomic(256 * MIB);
    CHECK(sem_init(&busy_no_more, 0, 0) == 0 && (COLLECT(), true));
    for (int i = 0; i < 8; i++) start_thread(allocate_and_rest, 0), await(&busy_no_more);
    COLLECT();
    CHECK(stats().live_bytes < 256 * MIB + 8 * 5 * 16 * KIB);
}

/* Leaves the address of the stream's first cell all over the stack below, except where the next few frames will be. */
APART void litter_the_stack(void) {
    void *volatile words[1024];
    root = gc_malloc(8);
    for (size_t i = 0; i < COUNT(words); i++) words[i] = i < COUNT(words) - 24 ? root : NULL;
}

APART void advance_the_stream(void) { root = *(void **)root = gc_malloc(8); }

static void stale_words_in_the_slow_path_do_not_keep_a_stream(void) {
    churn(16 * MIB, 8);
    litter_the_stack();
    for (int i = 0; i < 4000000; i++) advance_the_stream();
    CHECK(stats().live_bytes < 16 * MIB);
}

/* The word points to a slot that is free, in a span that has either a live object or none. */
APART void run_a_stream_beside_a_false_pointer(size_t neighbour_size, bool is_neighbour_kept) {
    char *volatile neighbour = gc_malloc(neighbour_size);
    char *volatile false_pointer = neighbour + 4096;
    if (!is_neighbour_kept) neighbour = 0;
    scrub();
    gc_collect();
    root = gc_malloc(8);
    for (int i = 0; i < 4000000; i++) advance_the_stream();
    CHECK(stats().live_bytes < 16 * MIB && false_pointer);
}

static void a_word_that_names_a_free_slot_does_not_keep_a_stream(void) { run_a_stream_beside_a_false_pointer(8, true); }
static void a_word_that_names_a_dying_span_does_not_keep_a_stream(void) { run_a_stream_beside_a_false_pointer(100, false); }

/* The frames are roots, as ECL's are, and the program never writes them. Their memory last held a table of cells. */
static void old_words_in_a_pointer_free_stack_do_not_keep_a_stream(void) {
    enum { STACK = 512 * KIB, FRAMES = 2 * KIB };
    root = gc_malloc(8);
    void *volatile *table = gc_malloc(STACK);
    for (size_t i = 0; i < STACK / sizeof *table; i++) table[i] = root;
    gc_free((void *)table);
    char *volatile stack = gc_malloc_atomic(STACK);
    CHECK(stack == (char *)table);
    gc_add_roots(stack, stack + FRAMES);
    for (int i = 0; i < 4000000; i++) advance_the_stream();
    CHECK(stats().live_bytes < 16 * MIB && stack);
}

TESTS(TEST(old_words_in_a_pointer_free_stack_do_not_keep_a_stream),
      TEST(a_word_that_names_a_free_slot_does_not_keep_a_stream), TEST(a_word_that_names_a_dying_span_does_not_keep_a_stream),
      TEST(stale_words_in_the_slow_path_do_not_keep_a_stream), TEST(garbage_takes_a_few_megabytes), TEST(the_heap_follows_live_data),
      TEST(false_pointers_keep_garbage_until_they_are_blacklisted), TEST(blacklisted_pages_are_avoided),
      TEST(the_limit_gives_enomem_and_leaves_live_objects_whole), TEST(finalizers_run_before_allocation_gives_up),
      TEST(impossible_sizes_give_enomem), TEST(the_system_running_out_gives_enomem),
      TEST(marking_finishes_with_no_memory_to_spare), TEST(memory_goes_back_to_the_system_unasked),
      TEST(explicit_frees_give_memory_back), TEST(large_objects_are_zero_in_a_heap_beyond_the_caches),
      TEST(resting_threads_keep_a_page_for_each_size), TEST(what_finalizers_need_is_kept_with_no_memory_to_spare),
      TEST(slots_of_every_size_in_the_cache_cause_no_collections))
