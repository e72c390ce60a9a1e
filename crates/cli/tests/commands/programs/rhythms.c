/* Allocates like objects from several functions in a fixed rhythm, with frees in between: what would bias a
   sampler that counts refills. It uses libgc with -DCOLLECTED, and otherwise malloc. */
#include <stdlib.h>

#ifdef COLLECTED
#include <gc.h>
#define malloc GC_malloc
#define free GC_free
#endif

#define NOINLINE __attribute__((noipa))
enum { ROUNDS = 1 << 16 };

void *kept[ROUNDS], *batch[300], *volatile latest;

NOINLINE void temporary(void) { free(latest = malloc(100)); }
NOINLINE void lasting(int round) { kept[round] = malloc(100); }
NOINLINE void small(void) { free(latest = malloc(40)); }
/* Frees in a row, more than a list has room for, and then takes some of the slots again. */
NOINLINE void burst(int count) {
    for (int i = 0; i < count; i++) batch[i] = malloc(400);
    for (int i = 0; i < count; i++) free(batch[i]);
}
NOINLINE void after_burst(void) { free(latest = malloc(400)); }
NOINLINE void big(void) { free(latest = malloc(5000)); }

#ifdef COLLECTED
static void *chain;

/* As Guile and Nix do, it takes objects from a chain of its own. */
static inline __attribute__((always_inline)) void take(void) {
    if (!chain) chain = GC_malloc_many(100);
    latest = chain;
    chain = GC_NEXT(chain);
    GC_NEXT(latest) = NULL;
}
NOINLINE void even(void) { take(); }
NOINLINE void odd(void) { take(); }
#endif

int main(void) {
    for (int round = 0; round < ROUNDS; round++) {
        temporary(), lasting(round), small(), small();
        if (round % 32 == 0) big();
        if (round % 4 == 0) burst(round % 256 == 0 ? 300 : round % 7), after_burst();
#ifdef COLLECTED
        even(), odd();
        /* Each collection flushes the thread's lists. */
        if (round < ROUNDS / 4 && round % 64 == 0) GC_gcollect();
#endif
    }
    return 0;
}
