/* new (24), new[] (400), aligned new (256), nothrow new (8), and new[] with a
   count cookie (8 + 5 * 4). */
// leaks: 5 716 0 0 make_objects
#include "common.h"
#include <new>

struct Plain { long a, b, c; };
struct alignas(256) Wide { char bytes[256]; };
struct Counted { int v = 0; ~Counted() { USE(v); } };

NOINLINE void make_objects() {
    USE(new Plain());
    USE(new int[100]());
    Wide *w = new Wide();
    CHECK((uintptr_t)w % 256 == 0);
    USE(new (std::nothrow) long());
    USE(new Counted[5]);
}

int main(void) {
    make_objects();
    FINISH();
}
