/* Buffers of 4 KB to 4 MB, log-uniform in size; one in four may hold pointers.
 * Stresses: the large-object allocator, zeroing, fragmentation, page faults. */
#include "common.h"

enum { SLOTS = 128, STRIDE = 512 / sizeof(uint64_t) };

static struct {
    uint64_t *data;
    size_t words;
} slots[SLOTS];

int main(int argc, char **argv)
{
    long steps = 20000 * start(argc, argv, 1);
    uint64_t rng = 6, sum = 0;

    for (long i = 0; i < steps; i++) {
        int slot = random_below(&rng, SLOTS);
        for (size_t at = 0; at < slots[slot].words; at += 8 * STRIDE)
            sum = mix(sum, slots[slot].data[at]);
        slots[slot].data = NULL;

        size_t bytes = (size_t)4096 << random_below(&rng, 10);
        bytes += random_below(&rng, bytes);
        uint64_t *data = i % 4 ? alloc_atomic(bytes) : alloc(bytes);
        size_t words = bytes / sizeof *data;
        for (size_t at = 0; at < words; at += STRIDE)
            data[at] = tagged(i + at);
        slots[slot].data = data;
        slots[slot].words = words;
    }
    return finish("large", sum);
}
