/* Roots with pages that cannot be read. The rest of each is still scanned. */
// link: shared
#include "check.h"

#include <gc.h>

enum { PAGE = 64 * KIB, READ_WRITE = PROT_READ | PROT_WRITE };
static char room[4 * PAGE];
static probe held[2];

static char *static_pages(void) { return (char *)(((uintptr_t)room + PAGE - 1) & -(uintptr_t)PAGE); }

static char *registered_pages(void) {
    char *pages = unscanned(3 * PAGE);
    CHECK(gc_add_roots(pages, pages + 3 * PAGE) == 0);
    return pages;
}

/* Plants objects on both sides of the second of three pages, which `spoil` then makes unreadable. */
APART void survive_beside(char *pages, void (*spoil)(char *)) {
    plant(&held[0], pages + PAGE - 8), plant(&held[1], pages + 2 * PAGE);
    spoil(pages + PAGE);
    KEPT(&held[0]), KEPT(&held[1]);
}

APART void survive_in_each_root(void (*spoil)(char *)) {
    survive_beside(static_pages(), spoil), survive_beside(registered_pages(), spoil);
}

static void protect(char *page) { CHECK(mprotect(page, PAGE, PROT_NONE) == 0); }
static void unmap(char *page) { CHECK(munmap(page, PAGE) == 0); }

static void guard(char *page) {
    enum { GUARD_INSTALL = 102 };
    if (madvise(page, PAGE, GUARD_INSTALL)) SKIP("the kernel has no guard regions");
}

static void map_empty_file(char *page) {
    CHECK(mmap(page, PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, memfd_create("empty", 0), 0) == page);
}

static void protected_pages(void) { survive_in_each_root(protect); }
static void unmapped_pages(void) { survive_beside(static_pages(), unmap); }
static void guard_regions(void) { survive_in_each_root(guard); }

static void pages_past_the_end_of_a_file(void) {
    NATIVE_ONLY("the emulator itself faults on them");
    survive_in_each_root(map_empty_file);
}

static void pointers_behind_a_protection_key_are_found(void) {
    NOT_IN("systemd", "its filter kills for pkey_alloc");
    GLIBC_ONLY("musl has no functions for protection keys");
#ifdef __GLIBC__
    int key = pkey_alloc(0, 0);
    if (key < 0) SKIP("the processor has no protection keys");
    char *pages[] = {static_pages(), registered_pages()};
    for (int i = 0; i < 2; i++) plant(&held[i], pages[i]), CHECK(pkey_mprotect(pages[i], PAGE, READ_WRITE, key) == 0);
    CHECK(pkey_set(key, PKEY_DISABLE_ACCESS) == 0);
    KEPT(&held[0]), KEPT(&held[1]);
    CHECK(pkey_get(key) == PKEY_DISABLE_ACCESS);
#endif
}

static void excluded_data_is_not_even_probed(void) {
    static char table[64 * MIB];
    struct rusage before, after;
    madvise((void *)((uintptr_t)table & -(uintptr_t)getpagesize()), sizeof table, MADV_NOHUGEPAGE);
    GC_exclude_static_roots(table, table + sizeof table);
    CHECK(getrusage(RUSAGE_SELF, &before) == 0);
    COLLECT();
    CHECK(getrusage(RUSAGE_SELF, &after) == 0);
    CHECK(after.ru_minflt - before.ru_minflt < (long)sizeof table / getpagesize() / 2);
}

TESTS(TEST(protected_pages), TEST(unmapped_pages), TEST(guard_regions), TEST(pages_past_the_end_of_a_file),
      TEST(pointers_behind_a_protection_key_are_found), TEST(excluded_data_is_not_even_probed))
