/* The header is strict C++11, and an exception from a finalizer passes through the collector. */
// flags: -std=c++11 -pedantic
#include <tidemark.h>

__attribute__((noinline)) static void drop_objects() {
    for (int i = 0; i < 100; i++) gc_set_finalizer(gc_malloc(8), [](void *, void *) { throw 1; }, nullptr);
}

int main() {
    int caught = 0;
    drop_objects();
    for (int i = 0; i < 10; i++) try {
        gc_collect();
    } catch (int one) {
        caught += one;
    }
    return caught != 10;
}
