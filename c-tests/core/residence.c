/* Memory is resident only where the program has used it. */
// native: an emulator ignores advice about pages
#include "check.h"

static void *volatile kept[4096];

static size_t resident(void) { return process_bytes(1); }

/* The bytes between `low` and `high` whose mappings have `flag`. */
APART size_t bytes_with_flag(const void *low, const void *high, const char *flag) {
    FILE *file = fopen("/proc/self/smaps", "r");
    char line[512];
    uintptr_t start = 0, end = 0, from, to;
    size_t bytes = 0;
    CHECK(file);
    while (fgets(line, sizeof line, file)) {
        if (sscanf(line, "%lx-%lx ", &from, &to) == 2) {
            start = from > (uintptr_t)low ? from : (uintptr_t)low, end = to < (uintptr_t)high ? to : (uintptr_t)high;
        } else if (!strncmp(line, "VmFlags:", 8) && strstr(line, flag) && start < end) {
            bytes += end - start;
        }
    }
    fclose(file);
    return bytes;
}

/* The bytes around an object of the heap for which huge pages are asked. */
APART size_t huge_bytes_near(const char *object) {
    if (access("/sys/kernel/mm/transparent_hugepage", F_OK)) SKIP("the kernel has no huge pages");
    return bytes_with_flag(object - 1024 * MIB, object + 1024 * MIB, " hg");
}

APART void *list_of(size_t bytes) {
    void **head = 0;
    for (size_t done = 0; done < bytes; done += 16) {
        void **cell = gc_malloc(sizeof *cell);
        *cell = head, head = cell;
    }
    return head;
}

static void small_objects_get_huge_pages(void) { CHECK(huge_bytes_near(kept[0] = list_of(32 * MIB)) >= 24 * MIB); }

static void buffers_that_are_filled_get_huge_pages(void) {
    for (int i = 0; i < 7; i++) kept[i] = memset(gc_malloc_atomic(MIB << i), 1, MIB << i);
    CHECK(huge_bytes_near(kept[0]) >= 100 * MIB);
}

static void a_setting_refuses_huge_pages(void) {
    setenv("TIDEMARK_HUGE_PAGES", "0", 1);
    char *list = kept[0] = list_of(32 * MIB);
    CHECK(huge_bytes_near(list) == 0 && bytes_with_flag(list, list + 1, " nh") == 1);
}

static void buffers_that_are_hardly_used_take_little_even_after_a_dense_phase(void) {
    kept[0] = list_of(16 * MIB);
    for (size_t size = 64 * KIB; size <= 16 * MIB; size *= 4) {
        size_t before = resident(), count = 128 * MIB / size;
        gc_disable();
        for (size_t i = 0; i < count; i++) memset(gc_malloc_atomic(size), 1, 100);
        CHECK(resident() < before + count * getpagesize() + 8 * MIB);
    }
}

static void one_sparse_table_takes_little(void) {
    kept[0] = list_of(8 * MIB);
    size_t before = resident();
    char *table = kept[1] = gc_malloc_atomic(512 * MIB);
    for (size_t at = 0; at < 512 * MIB; at += 2 * MIB) table[at] = 1;
    CHECK(resident() < before + 256 * getpagesize() + 8 * MIB);
}

static void sampling_leaves_protected_buffers_alone(void) {
    for (int i = 0; i < 64; i++) {
        char *buffer = kept[i] = memset(gc_malloc_atomic(MIB), 1, MIB);
        uintptr_t page = getpagesize(), start = ((uintptr_t)buffer + page - 1) & -page;
        CHECK(mprotect((void *)start, MIB - page, PROT_NONE) == 0);
    }
}

static void released_regions_lose_their_huge_pages(void) {
    for (int i = 0; i < 4096; i++) kept[i] = memset(gc_malloc_atomic(60 * KIB), 1, 60 * KIB);
    CHECK(huge_bytes_near(kept[0]) > 200 * MIB);
    for (int i = 0; i < 4096; i++) kept[i] = i % 32 ? 0 : kept[i];
    COLLECT();
    CHECK(resident() < 100 * MIB && huge_bytes_near(kept[0]) <= resident());
}

static void mark_bytes_are_released_with_their_spans(void) {
    kept[0] = list_of(256 * MIB);
    kept[0] = 0;
    COLLECT();
    CHECK(stats().heap_bytes < 64 * MIB && resident() < stats().heap_bytes + 10 * MIB);
}

static void big_zeroed_objects_are_left_to_the_kernel(void) {
    for (size_t round = 0, size = 24 * MIB; round < 8; round++) {
        char *table = gc_malloc(size);
        CHECK(!table[size / 2] && !table[0] && !table[size - 1] && resident() < 16 * MIB);
        table[size / 2] = table[0] = table[size - 1] = 1;
        gc_free(table);
    }
}

/* Grows a full array that has a neighbour, and checks that it was never held twice. */
APART void grow_a_big_array(void) {
    size_t words = (64 * MIB + 1000) / sizeof(size_t);
    size_t *array = gc_malloc(words * sizeof *array);
    for (size_t i = 0; i < words; i++) array[i] = i + 1;
    for (int round = 0; round < 3; round++, words += words / 8) {
        size_t *before = array, more = words / 8;
        kept[round] = gc_malloc_atomic(200 * MIB);
        CHECK((array = gc_realloc(array, (words + more) * sizeof *array)) && array != before);
        for (size_t i = 0; i < words + more; i++) CHECK(array[i] == (i < words ? i + 1 : 0));
        for (size_t i = words; i < words + more; i++) array[i] = i + 1;
    }
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss * KIB < words * sizeof *array + 24 * MIB);
}

static void a_big_array_moves_without_being_held_twice(void) {
    setenv("TIDEMARK_GENERATIONS", "0", 1);
    grow_a_big_array();
}

static void a_big_array_moves_while_writes_are_tracked(void) {
    setenv("TIDEMARK_GENERATIONS", "always", 1);
    gc_collect();
    grow_a_big_array();
}

static void sparse_tables_stay_sparse_when_they_move(void) {
    enum { TABLES = 16, SIZE = 2 * MIB };
    setenv("TIDEMARK_GENERATIONS", "0", 1);
    for (int i = 0; i < TABLES; i++) {
        char *table = gc_malloc_atomic(SIZE), *moved;
        table[0] = 1, table[SIZE / 2] = 2, table[SIZE - 1] = 3;
        kept[TABLES + i] = gc_malloc_atomic(4 * SIZE);
        kept[i] = moved = gc_realloc(table, 5 * SIZE);
        CHECK(moved && moved[0] == 1 && moved[SIZE / 2] == 2 && moved[SIZE - 1] == 3);
    }
    CHECK(resident() < TABLES * SIZE / 2);
}

static void a_moved_array_keeps_what_it_points_to(void) {
    probe held;
    setenv("TIDEMARK_VERIFY", "1", 1);
    void **array = gc_malloc(8 * MIB);
    plant(&held, &array[MIB / 2]);
    kept[0] = gc_malloc_atomic(MIB);
    kept[1] = gc_realloc(array, 40 * MIB);
    CHECK(kept[1] != array);
    KEPT(&held);
}

TESTS(TEST(small_objects_get_huge_pages), TEST(buffers_that_are_filled_get_huge_pages), TEST(a_setting_refuses_huge_pages),
      TEST(buffers_that_are_hardly_used_take_little_even_after_a_dense_phase), TEST(one_sparse_table_takes_little),
      TEST(sampling_leaves_protected_buffers_alone), TEST(released_regions_lose_their_huge_pages),
      TEST(mark_bytes_are_released_with_their_spans), TEST(big_zeroed_objects_are_left_to_the_kernel),
      TEST(a_big_array_moves_without_being_held_twice), TEST(a_big_array_moves_while_writes_are_tracked),
      TEST(sparse_tables_stay_sparse_when_they_move), TEST(a_moved_array_keeps_what_it_points_to))
