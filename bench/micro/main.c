/* Times one case, and prints the nanoseconds that an operation takes.
 *
 * Usage: micro MILLISECONDS FAMILY N
 *
 * The status is 77 if this interface has no such family. */
#include "micro.h"
#include <time.h>

static double now_ns(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

/* Runs ever larger batches until `budget` nanoseconds have passed. */
static double ns_per_operation(const struct family *family, size_t n, double budget)
{
    double began = now_ns(), spent = 0;
    long done = 0;
    while (spent < budget) {
        long batch = 1 + done / 4;
        family->run(batch, n);
        done += batch;
        spent = now_ns() - began;
    }
    return spent / done;
}

int main(int argc, char **argv)
{
    heap_init();
    if (argc == 1) { /* what the family `start` runs */
        drop(used(heap_alloc(8)));
        return 0;
    }
    require(argc == 4, "usage: micro MILLISECONDS FAMILY N");
    double budget = atof(argv[1]) * 1e6;
    size_t n = strtoul(argv[3], NULL, 10);

    const struct family *lists[] = { allocation_families, collector_families, process_families };
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        for (const struct family *family = lists[i]; family->name; family++)
            if (strcmp(family->name, argv[2]) == 0) {
                if (family->prepare)
                    family->prepare(n);
                ns_per_operation(family, n, budget / 4); /* lets the heap reach its size */
                fprintf(stderr, "ns=%.3f\n", ns_per_operation(family, n, budget));
                return 0;
            }
    return 77;
}
