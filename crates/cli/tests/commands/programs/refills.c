/* Makes garbage of two sizes in turn, with a refill for each of the large objects and for every 20 small ones. */
#include <gc.h>

void *volatile latest;

__attribute__((noipa)) void large(void) { latest = GC_malloc_atomic(16383); }
__attribute__((noipa)) void small(void) { latest = GC_malloc_atomic(767); }

int main(void) {
    for (int round = 0; round < 20000; round++) {
        large();
        for (int i = 0; i < 20; i++) small();
    }
    return 0;
}
