/* Short-lived objects of 16 to 64 bytes and a tiny live set.
 * Stresses: the allocation fast path and the fixed cost of a collection. */
#include "common.h"

enum { WINDOW = 1024 };

static uint64_t *window[WINDOW];

int main(int argc, char **argv)
{
    long steps = 40000000 * start(argc, argv, 1);
    uint64_t rng = 1, sum = 0;

    for (long i = 0; i < steps; i++) {
        size_t words = 2 + random_below(&rng, 7);
        uint64_t *object = alloc(words * sizeof *object);
        object[0] = tagged(i);
        object[1] = words;

        uint64_t *old = window[i % WINDOW];
        window[i % WINDOW] = object;
        if (old)
            sum = mix(sum, old[0] + old[1]);
    }
    return finish("churn", sum);
}
