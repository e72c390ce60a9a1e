/* Support code shared by the workloads.
 *
 * Every workload is deterministic and prints one line, "<name> <checksum>".
 * The checksum is computed from the contents of live objects, so it changes
 * (or the program crashes) if a collector reuses one of them.
 */
#ifndef WORKLOAD_COMMON_H
#define WORKLOAD_COMMON_H

#define GC_THREADS
#include <gc.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))

static inline void fail(const char *message)
{
    fprintf(stderr, "FAILED: %s\n", message);
    exit(1);
}

static inline void *checked(void *p)
{
    if (__builtin_expect(p == NULL, 0))
        fail("out of memory");
    return p;
}

#define alloc(n) checked(GC_MALLOC(n))
#define alloc_atomic(n) checked(GC_MALLOC_ATOMIC(n))
#define resize(p, n) checked(GC_REALLOC(p, n))

/* Initialises the heap and returns the optional positive integer argument. */
static inline long start(int argc, char **argv, long fallback)
{
    long value = argc > 1 ? atol(argv[1]) : fallback;
    if (value < 1)
        fail("the argument must be a positive integer");
    GC_INIT();
    /* Boehm starts its marker threads only when the program starts a thread, or asks. */
    if (getenv("WORKLOAD_START_MARKERS"))
        GC_start_mark_threads();
    return value;
}

/* Unlike getrusage, this leaves out what the process held before exec. */
static inline long peak_kb(void)
{
    char line[256];
    long peak = 0;
    FILE *status = checked(fopen("/proc/self/status", "r"));
    while (fgets(line, sizeof line, status) && sscanf(line, "VmHWM: %ld", &peak) != 1)
        continue;
    fclose(status);
    return peak;
}

/* The checksum goes to stdout; what may vary between runs goes to stderr. */
static inline int finish(const char *name, uint64_t checksum)
{
    printf("%s %016" PRIx64 "\n", name, checksum);
    fprintf(stderr, "collections=%lu cpu_s=%.3f peak_kb=%ld\n", (unsigned long)GC_get_gc_no(),
            (double)clock() / CLOCKS_PER_SEC, peak_kb());
    return 0;
}

/* Folds one value into a checksum; the order of the values matters. */
static inline uint64_t mix(uint64_t checksum, uint64_t value)
{
    return ((checksum << 5 | checksum >> 59) ^ value) * 0x9e3779b97f4a7c15u;
}

/* 32 pseudo-random bits from a linear congruential generator. */
static inline uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 32);
}

/* A pseudo-random number in [0, bound). */
static inline uint32_t random_below(uint64_t *state, uint32_t bound)
{
    return (uint32_t)((uint64_t)next_random(state) * bound >> 32);
}

/* Sets the top bit, so that a stored number never looks like an address. */
static inline uint64_t tagged(uint64_t value)
{
    return value | UINT64_C(1) << 63;
}

#endif
