/* Allocation that is compiled into its caller gives what the library's functions give. */
// flags: -Wl,--wrap=gc_malloc,--wrap=GC_malloc,--wrap=gc_malloc_exact
#include "check.h"

#include <gc.h>

static _Thread_local long calls;
#define COUNTED(function) \
    void *__real_##function(size_t); \
    void *__wrap_##function(size_t size) { return calls++, __real_##function(size); }
COUNTED(gc_malloc) COUNTED(GC_malloc) COUNTED(gc_malloc_exact)

enum { MANY = 20000 };

/* Allocates many objects of a constant size, each of which must be zero and have a slot of `slot` bytes. */
#define EXPECT(allocate, size, slot, most_calls) \
    do { \
        calls = 0; \
        for (int i = 0; i < MANY; i++) { \
            char *object = allocate(size); \
            CHECK(object && gc_base(object) == object && gc_base(object + slot - 1) == object); \
            CHECK(gc_base(object + slot) != object && filled_with(object, 0, slot)); \
            memset(object, 0xee, slot); \
        } \
        CHECK(calls > 0 && calls <= most_calls); \
    } while (0)

static void small_constant_sizes_seldom_call_the_library(void) {
    EXPECT(gc_malloc_inline, 0, 16, MANY / 20);
    EXPECT(gc_malloc_inline, 15, 16, MANY / 20);
    EXPECT(gc_malloc_inline, 16, 32, MANY / 20);
    EXPECT(gc_malloc_inline, 255, 256, MANY / 20);
    EXPECT(gc_malloc_exact_inline, 0, 16, MANY / 20);
    EXPECT(gc_malloc_exact_inline, 16, 16, MANY / 20);
    EXPECT(gc_malloc_exact_inline, 256, 256, MANY / 20);
    EXPECT(GC_MALLOC, 16, 32, MANY / 20);
    EXPECT(GC_MALLOC, 40, 48, MANY / 20);
    CHECK(stats().allocations == 9 * MANY);
}

static void other_sizes_call_it_and_are_evaluated_once(void) {
    volatile size_t size = 40;
    EXPECT(gc_malloc_inline, 256, 288, MANY);
    EXPECT(gc_malloc_inline, size, 48, MANY);
    CHECK(calls == MANY && gc_malloc_inline(size++) && GC_MALLOC(size++) && size == 42);
    FAILS_WITH(ENOMEM, !gc_malloc_inline(SIZE_MAX));
}

static void libgc_drops_the_pad_without_interior_pointers(void) {
    GC_set_all_interior_pointers(0);
    EXPECT(GC_MALLOC, 16, 16, MANY / 20);
}

static void pointer_free_objects_keep_nothing(void) {
    probe probes[3];
    for (int i = 0; i < 10; i++) {
        void *volatile holders[] = {gc_malloc_atomic_inline(16), gc_malloc_atomic_exact_inline(16), GC_MALLOC_ATOMIC(16)};
        if (i < 9) continue;
        for (int j = 0; j < 3; j++) plant(&probes[j], holders[j]);
        for (int j = 0; j < 3; j++) FREED(&probes[j]);
    }
}

static void stress_still_collects_at_every_allocation(void) {
    setenv("TIDEMARK_STRESS", "1", 1);
    for (int i = 0; i < 50; i++) USE(gc_malloc_inline(16));
    CHECK(stats().collections >= 50);
}

static void an_unknown_layout_is_refused(void) { CHECK(gc_inline_offset(1) != 0 && gc_inline_offset(2) == 0); }

static atomic_bool is_over;

static void *build_and_check_lists(void *unused) {
    while (!is_over) {
        struct cell { struct cell *next; size_t depth; } *list = 0;
        for (size_t depth = 1; depth <= 500; depth++) {
            struct cell *cell = gc_malloc_exact_inline(sizeof *cell);
            CHECK(cell && !cell->next && !cell->depth);
            *cell = (struct cell){list, depth}, list = cell;
        }
        for (size_t depth = 500; depth > 0; depth--, list = list->next) CHECK(list->depth == depth);
    }
    return unused;
}

static void threads_can_be_stopped_at_any_step(void) {
    pthread_t threads[] = {start_thread(build_and_check_lists, 0), start_thread(build_and_check_lists, 0)};
    for (int i = 0; i < 300; i++) gc_collect(), usleep(20);
    is_over = true;
    for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], 0);
}

TESTS(TEST(small_constant_sizes_seldom_call_the_library), TEST(other_sizes_call_it_and_are_evaluated_once),
      TEST(libgc_drops_the_pad_without_interior_pointers), TEST(pointer_free_objects_keep_nothing),
      TEST(stress_still_collects_at_every_allocation), TEST(an_unknown_layout_is_refused), TEST(threads_can_be_stopped_at_any_step))
