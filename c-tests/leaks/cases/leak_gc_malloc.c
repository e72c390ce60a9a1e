/* Collected objects are checked too, and a pointer-free one holds nothing. */
// leaks: 2 47 1 9 drop
// link: malloc
#include "common.h"
#include <tidemark.h>

static void **volatile kept, **volatile pointer_free;

NOINLINE void drop(void) {
    *(void **)gc_malloc(40) = malloc(9);
    *(pointer_free = gc_malloc_atomic(8)) = gc_malloc(7);
}

NOINLINE void keep(void) {
    gc_free(gc_malloc(50));
    *(kept = malloc(8)) = gc_malloc(60);
}

int main(void) {
    drop();
    keep();
    scrub();
    gc_collect();
    FINISH();
}
