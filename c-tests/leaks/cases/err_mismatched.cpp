/* Each block goes back through the wrong function. */
// errors: mismatched-free in array_as_one, mismatched-free in new_as_malloc, mismatched-free in malloc_as_new
// errors: mismatched-free in counted_array_as_one
// flags: -w
#include "common.h"

struct Counted { long v; ~Counted() { USE(v); } };

NOINLINE void array_as_one() { int *volatile p = new int[4]; delete p; }
NOINLINE void new_as_malloc() { int *volatile p = new int; free(p); }
NOINLINE void malloc_as_new() { int *volatile p = (int *)malloc(4); delete p; }
NOINLINE void counted_array_as_one() { Counted *volatile p = new Counted[3]; delete p; }

int main() {
    array_as_one();
    new_as_malloc();
    malloc_as_new();
    counted_array_as_one();
    FINISH();
}
