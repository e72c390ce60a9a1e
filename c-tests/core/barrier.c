/* The write barrier gives minor collections and short pauses without the kernel, and loses nothing. */
// env: TIDEMARK_GENERATIONS=always TIDEMARK_VERIFY=1 TIDEMARK_MIN_HEAP=1M
// env: TIDEMARK_GENERATIONS=always TIDEMARK_VERIFY=1 TIDEMARK_MIN_HEAP=1M TIDEMARK_INCREMENTAL=1
// not in musl: on musl a filter that the program adds hides its threads
#include "old_and_young.h"

/* The old objects' places are in globals, which need no barrier. */
APART void start(void) {
    CHECK(gc_enable_write_barrier() == 0);
    grow_old();
    CHECK(stats().mode == tracked_mode() && stats().minor_collections > 0);
}

APART void write_young(void) {
    for (int i = 0; i < 2; i++) gc_write(old_place(i), new_probed(&young[i]));
}

static void inline_stores(void) { start(), survives(write_young); }

APART void call_for_young(void) {
    (gc_write)(old_place(0), new_probed(&young[0]));
    void *object = new_probed(&young[1]);
    *old_place(1) = object, (gc_wrote)(old_place(1), object);
}

static void called_stores(void) { start(), survives(call_for_young); }

/* The second object lands on the last of several cards. */
APART void copy_young(void) {
    void *words[200] = {new_probed(&young[0]), [199] = new_probed(&young[1])};
    gc_wrote_range(memcpy(large + 63, words, sizeof words), sizeof words);
    USE(words);
}

static void ranges(void) { start(), survives(copy_young); }

APART void shift_young(void) {
    gc_write(&large[1000], new_probed(&young[0])), gc_write(&large[1999], new_probed(&young[1]));
    gc_memmove(large + 1500, large + 1000, 1000 * sizeof *large);
    gc_write(&large[1000], 0);
}

static void moves(void) { start(), survives(shift_young); }

static void moves_agree_with_memmove(void) {
    enum { BYTES = 4000 };
    static unsigned char expected[BYTES];
    uint64_t state = 1;
    CHECK(gc_enable_write_barrier() == 0);
    unsigned char *bytes = gc_malloc_atomic(BYTES);
    for (int round = 0; round < 1000; round++) {
        size_t to = next_random(&state) % 2000, from = next_random(&state) % 2000, count = next_random(&state) % 2000;
        for (int i = 0; i < BYTES; i++) bytes[i] = expected[i] = i * 7 + i / 256;
        memmove(expected + to, expected + from, count);
        CHECK(gc_memmove(bytes + to, bytes + from, count) == bytes + to && memcmp(bytes, expected, BYTES) == 0);
    }
}

/* One thread rotates the only pointers to some objects through a large array, while another makes it collect. */
enum { ROTATED = 64 * 1024, SPACING = 64 };
static atomic_bool is_done;

static void *rotate(void *array) {
    for (void **words = array; !is_done;) {
        void *last[SPACING];
        memcpy(last, words + ROTATED - SPACING, sizeof last);
        gc_memmove(words + SPACING, words, (ROTATED - SPACING) * sizeof *words);
        gc_memmove(words, last, sizeof last);
    }
    return 0;
}

static void moves_beside_collections(void) {
    CHECK(gc_enable_write_barrier() == 0);
    void **words = gc_calloc(ROTATED, sizeof *words);
    for (size_t i = 0; i < ROTATED; i += SPACING) gc_write(&words[i], memset(gc_malloc(PROBED_SIZE), CANARY, PROBED_SIZE));
    pthread_t thread = start_thread(rotate, words);
    let_it_collect(12);
    is_done = true;
    CHECK(pthread_join(thread, 0) == 0);
    for (size_t i = 0; i < ROTATED; i += SPACING) CHECK(filled_with(words[i], CANARY, PROBED_SIZE));
}

static void **uncollectable;
APART void plant_in_uncollectable(void) { plant(&young[0], &uncollectable[0]), plant(&young[1], &uncollectable[999]); }

static void uncollectable_objects_are_exempt(void) {
    uncollectable = gc_malloc_uncollectable(1000 * sizeof *uncollectable);
    start(), survives(plant_in_uncollectable);
}

/* A freed slot keeps its mark, so what realloc copies into it lands in an old object, growing or shrinking. */
APART void resize_into_old_slots(void) {
    static size_t next = 1;
    for (int i = 0; i < 2; i++) {
        void **resized = gc_malloc(i ? 400 : 8), **old = cells[next += 100];
        gc_write(resized, new_probed(&young[i]));
        cells[next] = 0, gc_free(old);
        CHECK((cells[next] = gc_realloc(resized, 56)) == old);
    }
}

static void realloc_uses_the_barrier(void) { start(), survives(resize_into_old_slots); }

static void earlier_stores_count(void) {
    grow_old(), store_young();
    CHECK(gc_enable_write_barrier() == 0 && young_survive() > 0);
}

static void anywhere_and_before_it_is_enabled(void) {
    void *local, **outside = malloc(sizeof *outside), **inside = gc_malloc(8);
    for (int round = 0; round < 2; round++) {
        void *value = gc_malloc(8);
        gc_write(&local, value), gc_write(outside, value), gc_write(inside, value), gc_wrote_range(inside, 0);
        CHECK(local == value && *outside == value && *inside == value && gc_enable_write_barrier() == 0);
    }
    free(outside);
}

static void under_a_filter_that_kills_for_userfaultfd(void) {
    /* QEMU has no filters, and no userfaultfd either. */
    CHECK(forbid_tracking() || getenv("TEST_EMULATED"));
    start(), survives(write_young);
}

APART void forget_the_barrier(void) {
    start();
    dprintf(2, "offset %d of the object at %p\n", LARGE / 2, (void *)large);
    for (int i = 0; i < 3; i++) plant(&young[1], old_place(1)), let_it_collect(1);
}

static void a_missed_barrier_is_named(void) {
    char expected[100] = "missed write barrier: ";
    const char *errors = errors_of(forget_the_barrier, 128 + SIGABRT);
    strncat(expected, errors, strcspn(errors, "\n") % 64);
    CHECK(strstr(errors, expected) && strstr(errors, "points to the unmarked object at 0x"));
}

TESTS(TEST(inline_stores), TEST(called_stores), TEST(ranges), TEST(moves), TEST(moves_agree_with_memmove),
      TEST(moves_beside_collections), TEST(uncollectable_objects_are_exempt), TEST(realloc_uses_the_barrier),
      TEST(earlier_stores_count), TEST(anywhere_and_before_it_is_enabled),
      TEST(under_a_filter_that_kills_for_userfaultfd), TEST(a_missed_barrier_is_named))
