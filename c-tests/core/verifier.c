/* The verifier raises no false alarm over the stale words of a large object whose thread stalls before clearing it. */
// link: shared
// native: an emulator cannot track writes
// not in musl: it replaces memset, which a static program on musl shares with the C library
#include "check.h"

enum { THREADS = 16, STEPS = 800, STALL_EVERY = 40, SPACING = 97 };

/* The library's calls come here too. */
void *memset(void *start, int byte, size_t size) {
    static atomic_uint calls;
    struct timespec left = {.tv_nsec = 4 * 1000 * 1000};
    if (size > 16 * KIB && ++calls % STALL_EVERY == 0) while (nanosleep(&left, &left)) {}
    for (size_t i = 0; i < size / 8; i++) ((volatile uint64_t *)start)[i] = (unsigned char)byte * 0x0101010101010101UL;
    for (size_t i = size / 8 * 8; i < size; i++) ((volatile char *)start)[i] = byte;
    return start;
}

static void *replace_and_grow_vectors(void *seed) {
    struct { size_t **cells, length; } vectors[8] = {};
    uint64_t random = (uintptr_t)seed;
    for (int step = 0; step < STEPS; step++) {
        typeof(*vectors) *vector = &vectors[next_random(&random) % COUNT(vectors)];
        for (size_t i = 0; i < vector->length; i += SPACING) CHECK(*vector->cells[i] == i);
        vector->length = 1 + next_random(&random) % (256 << step % 8);
        CHECK(vector->cells = gc_realloc(step % 3 ? 0 : vector->cells, vector->length * sizeof *vector->cells));
        for (size_t i = 0; i < vector->length; i += SPACING) *(vector->cells[i] = gc_malloc_atomic(sizeof i)) = i;
    }
    return 0;
}

static void objects_that_are_not_yet_cleared_raise_no_alarm(void) {
    pthread_t threads[THREADS];
    setenv("TIDEMARK_VERIFY", "1", 1), setenv("TIDEMARK_INCREMENTAL", "1", 1);
    for (long i = 0; i < THREADS; i++) threads[i] = start_thread(replace_and_grow_vectors, (void *)i);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], 0) == 0);
    CHECK(stats().collections > 4);
}

TESTS(TEST(objects_that_are_not_yet_cleared_raise_no_alarm))
