/* Writes beside blocks of every kind, found at free, at realloc and at exit. One that repeats is reported once. */
// errors: overflow in before, overflow in large, overflow in aligned, overflow in resized
// errors: overflow in never_freed, overflow in repeated
// flags: -w
#include "common.h"

static char *volatile p;

NOINLINE void before(void) { p = malloc(32); p[-1] = 0; free(p); }
NOINLINE void large(void) { p = malloc(1 << 22); p[1 << 22] = 0; free(p); }
NOINLINE void aligned(void) { p = aligned_alloc(256, 256); p[260] = 0; free(p); }
NOINLINE void resized(void) { p = malloc(16); p[16] = 0; free(realloc(p, 17)); }
NOINLINE void repeated(void) { p = malloc(0); p[0] = 0; free(p); }
NOINLINE void never_freed(void) { p = malloc(48); p[55] = 0; }

int main(void) {
    before(), large(), aligned(), resized();
    for (int i = 0; i < 100; i++) repeated();
    never_freed();
    FINISH();
}
