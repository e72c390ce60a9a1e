/* What keeps an object alive inside the heap, and what allocating, resizing and freeing promise. */
// env: TIDEMARK_VERIFY=1
#include "check.h"

static const size_t SIZES[] = {0, 1, 15, 16, 17, 48, 255, 256, 1000, 4096, 16383, 16384, 28671, 28672, 32768, 100000, MIB};
static void *volatile root;
static probe first, second;

APART void make_ring(size_t length) {
    void **start = watch(&first, gc_malloc(32), 0), **last = start;
    for (size_t i = 1; i < length; i++) last = last[0] = gc_malloc(32);
    watch(&second, last, 0);
    root = last[0] = start;
}

static void cycles_are_reclaimed(void) {
    for (size_t length = 1; length <= 100000; length *= 10) {
        make_ring(length);
        KEPT(&second);
        root = 0;
        FREED(&first);
        CHECK(is_gone(&second) && stats().live_bytes < 4 * KIB);
    }
}

APART void plant_in(void *(*allocate)(size_t), size_t size) {
    char *block = root = allocate(size);
    plant(&first, block);
    plant(&second, block + (size - 8) / 8 * 8);
}

static void scanned_blocks_keep_what_their_first_and_last_words_name(void) {
    for (size_t i = 0; i < COUNT(SIZES); i++) {
        if (SIZES[i] < 16) continue;
        plant_in(gc_malloc, SIZES[i]);
        KEPT(&first);
        KEPT(&second);
    }
}

static void pointer_free_blocks_keep_nothing(void) {
    for (size_t size = 16; size <= MIB; size *= 4) {
        plant_in(gc_malloc_atomic, size);
        FREED(&first);
        CHECK(is_gone(&second));
    }
}

APART void point_into(char *volatile *place, void *(*allocate)(size_t), size_t size, size_t offset) {
    *place = (char *)watch(&first, allocate(size), size) + offset;
}

static void interior_and_one_past_the_end_pointers_keep_an_object(void) {
    char *volatile *in_heap = gc_malloc(8), *volatile on_stack = 0;
    for (size_t i = 0; i < COUNT(SIZES); i++)
        for (size_t halves = 1; halves <= 2; halves++) {
            char *volatile *places[] = {(char *volatile *)&root, in_heap, &on_stack};
            for (size_t place = 0; place < COUNT(places); place++) {
                point_into(places[place], place ? gc_malloc : gc_malloc_atomic, SIZES[i], SIZES[i] * halves / 2);
                KEPT(&first);
                *places[place] = 0;
                FREED(&first);
            }
        }
}

static void every_size_is_aligned_zeroed_and_has_room(void) {
    for (size_t size = 0; size < 70000; size += 1 + size / 1000) {
        char *object = gc_malloc(size);
        size_t usable = gc_size(object);
        CHECK((uintptr_t)object % 16 == 0 && usable >= size && usable <= size + size / 4 + 16);
        CHECK(gc_base(object) == object && gc_base(object + size / 2) == object && gc_base(object + size) == object);
        CHECK(filled_with(object, 0, usable));
        memset(object, 0xff, usable);
        if (size % 3 == 0) gc_free(object);
    }
    CHECK(stats().collections > 0);
    CHECK(!gc_base(0) && !gc_base(&first) && !gc_size(&first) && !gc_base((void *)-1));
}

static void companions_do_as_their_names_say(void) {
    for (size_t alignment = 1; alignment <= 4 * MIB; alignment *= 2)
        for (size_t size = 1; size < 100000; size *= 17) {
            char *object = gc_aligned_alloc(alignment, size);
            CHECK(object && (uintptr_t)object % alignment == 0 && gc_base(object + size) == object);
            CHECK(filled_with(object, 0, size));
            memset(object, 0xff, size);
        }
    FAILS_WITH(EINVAL, !gc_aligned_alloc(24, 8));
    FAILS_WITH(EINVAL, !gc_aligned_alloc(0, 8));
    CHECK(filled_with(gc_calloc(100, 30), 0, 3000));
    CHECK(!strcmp(gc_strdup("caf\xc3\xa9"), "caf\xc3\xa9") && !*gc_strdup("") && !gc_strdup(0));
    gc_free(0);
}

static void resizing_keeps_the_contents_and_zeroes_the_rest(void) {
    for (size_t from = 0; from < COUNT(SIZES); from++)
        for (size_t to = 0; to < COUNT(SIZES); to++) {
            size_t old = SIZES[from], new = SIZES[to], kept = old < new ? old : new;
            char *object = gc_realloc(memset(gc_realloc(0, old), 7, old), new);
            CHECK(filled_with(object, 7, kept) && filled_with(object + kept, 0, gc_size(object) - kept));
            object = gc_realloc(object, old);
            CHECK(filled_with(object, 7, kept) && filled_with(object + kept, 0, gc_size(object) - kept));
        }
}

APART void grow_root(void) { root = gc_realloc(root, 50000); }

static void resizing_keeps_the_kind(void) {
    plant_in(gc_malloc, 64), grow_root();
    KEPT(&second);
    plant_in(gc_malloc_atomic, 64), grow_root();
    FREED(&second);
    plant_in(gc_malloc_uncollectable, 64), grow_root(), root = 0;
    KEPT(&second);
}

static void freed_memory_is_used_again_without_a_collection(void) {
    for (size_t i = 0; i < 100000; i++) gc_free(gc_malloc(i % 100 ? 200 : 100000));
    CHECK(stats().collections == 0 && stats().peak_heap_bytes < MIB);
}

static void free_the_middle(void) { gc_free((char *)gc_malloc(64) + 16); }
static void free_a_static(void) { gc_init(), gc_free(&first); }
static void free_small_twice(void) { gc_free(root = gc_malloc(64)), gc_free(root); }
static void free_large_twice(void) { gc_free(root = gc_malloc(MIB)), gc_free(root); }
static void resize_the_middle(void) { gc_realloc((char *)gc_malloc(64) + 16, 1); }

static void freeing_what_is_no_object_aborts_with_the_reason(void) {
    void (*misuses[])(void) = {free_the_middle, free_a_static, free_small_twice, free_large_twice, resize_the_middle};
    for (size_t i = 0; i < COUNT(misuses); i++)
        CHECK(strstr(errors_of(misuses[i], 128 + SIGABRT), "not the start of an object"));
}

static void disabling_nests(void) {
    gc_disable(), gc_disable(), gc_enable();
    churn(12 * MIB, 100);
    gc_collect();
    CHECK(stats().collections == 0);
    gc_enable();
    gc_collect();
    CHECK(stats().collections == 1);
}

static void statistics_add_up(void) {
    void **kept = gc_malloc(1000 * sizeof *kept);
    for (int i = 0; i < 4000; i++) kept[i / 4] = gc_malloc(63);
    uint64_t table = gc_size(kept) + 1;
    COLLECT();
    gc_stats now = stats();
    CHECK(now.allocations == 4001 && now.allocated_bytes == table + 4000 * 64);
    CHECK(now.live_bytes == table + 1000 * 64 && now.reclaimed_bytes == 3000 * 64);
    CHECK(now.collections == 1 && now.pauses == 1 && now.longest_pause_ns > 0 && now.total_pause_ns == now.longest_pause_ns);
    CHECK(now.fragmentation > 0.7 && now.fragmentation < 0.8);
    CHECK(now.heap_bytes >= now.allocated_bytes && now.peak_heap_bytes >= now.heap_bytes);
    USE(kept);

    /* A program that was built with a shorter structure gets just that much. */
    memset(&now, 0xff, sizeof now);
    gc_get_stats(&now, sizeof now.allocations);
    CHECK(now.allocations == 4001 && now.allocated_bytes == UINT64_MAX);
}

TESTS(TEST(cycles_are_reclaimed), TEST(scanned_blocks_keep_what_their_first_and_last_words_name),
      TEST(pointer_free_blocks_keep_nothing), TEST(interior_and_one_past_the_end_pointers_keep_an_object),
      TEST(every_size_is_aligned_zeroed_and_has_room), TEST(companions_do_as_their_names_say),
      TEST(resizing_keeps_the_contents_and_zeroes_the_rest), TEST(resizing_keeps_the_kind),
      TEST(freed_memory_is_used_again_without_a_collection), TEST(freeing_what_is_no_object_aborts_with_the_reason),
      TEST(disabling_nests), TEST(statistics_add_up))
