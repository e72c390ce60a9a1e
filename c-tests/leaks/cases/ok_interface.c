/* The rules of each allocation function, from their manual pages. */
// flags: -w
#include "common.h"
#include <errno.h>
#include <malloc.h>

#define FAILS(call, error) do { errno = 0; CHECK(!(call) && errno == (error)); } while (0)

static int zeroed(const char *p, size_t n) {
    while (n--)
        if (p[n]) return 0;
    return 1;
}

NOINLINE void sizes(void) {
    for (size_t n = 0; n < 3000000; n += 1 + n / 9) {
        char *p = malloc(n);
        size_t usable = malloc_usable_size(p);
        CHECK(p && (uintptr_t)p % 16 == 0 && usable >= n);
        memset(p, 0xff, usable);
        errno = EDOM;
        free(p);
        CHECK(errno == EDOM);
        p = calloc(1, n);
        CHECK(p && zeroed(p, n));
        free(p);
    }
    CHECK(malloc_usable_size(NULL) == 0);
    free(NULL);
}

NOINLINE void alignments(void) {
    for (size_t align = 8; align <= 4 << 20; align *= 2) {
        size_t sizes[] = { 0, 1, align - 1, align, 3 * align + 5 };
        for (int i = 0; i < 5; i++) {
            size_t n = sizes[i];
            void *p[3] = { memalign(align, n), aligned_alloc(align, n) };
            CHECK(!posix_memalign(&p[2], align, n));
            for (int j = 0; j < 3; j++) {
                CHECK(p[j] && (uintptr_t)p[j] % align == 0 && malloc_usable_size(p[j]) >= n);
                memset(p[j], 0x5a, n);
            }
            p[0] = realloc(p[0], n + 100);
            for (int j = 0; j < 3; j++) {
                CHECK(intact(p[j], n));
                free(p[j]);
            }
        }
    }
    size_t page = getpagesize();
    void *a = valloc(10), *b = pvalloc(10), *c = memalign(48, 1);
    CHECK((uintptr_t)a % page == 0 && (uintptr_t)b % page == 0 && malloc_usable_size(b) >= page);
    CHECK((uintptr_t)c % 64 == 0);
    free(a), free(b), free(c);
}

NOINLINE void resizing(void) {
    size_t n = 1;
    char *p = memset(realloc(NULL, n), 0x5a, n);
    for (size_t next; (next = n + 1 + n / 3) < 9000000; n = next) {
        p = realloc(p, next);
        CHECK(p && intact(p, n));
        memset(p, 0x5a, next);
    }
    while (n /= 2) CHECK((p = reallocarray(p, n, 1)) && intact(p, n));
    CHECK(!realloc(p, 0));
}

NOINLINE void failures(void) {
    void *p = filled(10), *out = p;
    for (size_t n = SIZE_MAX; n > SIZE_MAX - 70000; n -= 1 + (SIZE_MAX - n) / 2) {
        FAILS(malloc(n), ENOMEM);
        FAILS(realloc(p, n), ENOMEM);
        FAILS(memalign(1 << 16, n), ENOMEM);
        FAILS(pvalloc(n), ENOMEM);
    }
    FAILS(malloc(1UL << 60), ENOMEM);
    FAILS(calloc(1UL << 32, 1UL << 32), ENOMEM);
    FAILS(reallocarray(p, 1UL << 32, 1UL << 32), ENOMEM);
    FAILS(aligned_alloc(24, 24), EINVAL);
    FAILS(memalign(SIZE_MAX, 1), EINVAL);
    FAILS(memalign(1UL << 63, 1), ENOMEM);
    CHECK(posix_memalign(&out, 4, 8) == EINVAL && posix_memalign(&out, 24, 8) == EINVAL);
    CHECK(posix_memalign(&out, 64, SIZE_MAX / 2) == ENOMEM && out == p && intact(p, 10));
    free(p);
}

NOINLINE void totals(void) {
    void *p = filled(30 << 20);
    struct mallinfo2 info = mallinfo2();
    CHECK(info.uordblks >= 30 << 20 && info.arena >= info.uordblks);
    free(p);
    malloc_trim(0);
}

int main(void) {
    sizes();
    alignments();
    resizing();
    failures();
    totals();
    FINISH();
}
