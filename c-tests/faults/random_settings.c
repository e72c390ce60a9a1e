/* Seeded random values, absurd and malformed ones among them, for the variables that the collector reads.
 * Allocation may fail under them, but nothing may crash or be lost. The argument is the number of runs. */
// link: shared
#include "faults.h"

#include <fcntl.h>
#include <gc.h>

static const char *const names[] = {
    "TIDEMARK_LOG", "TIDEMARK_VERIFY", "TIDEMARK_STRESS", "TIDEMARK_INCREMENTAL", "TIDEMARK_GENERATIONS",
    "TIDEMARK_MARKERS", "TIDEMARK_HEAP_LIMIT", "TIDEMARK_MIN_HEAP", "GC_FREE_SPACE_DIVISOR", "GC_FULL_FREQUENCY",
    "GC_PAUSE_TIME_TARGET", "GC_FORCE_UNMAP_ON_GCOLLECT", "GC_MARKERS", "GC_NPROCS", "GC_ENABLE_INCREMENTAL",
    "GC_MAXIMUM_HEAP_SIZE", "GC_INITIAL_HEAP_SIZE",
};
static const char *const numbers[] = {
    "0", "1", "1", "1", "2", "17", "65536", "2147483648", "9223372036854775807", "18446744073709551615",
    "18446744073709551616", "16777215T", "64M", "300k", "-1", "always", "ON", "",
};
static const char *const noise[] = {" ", "\r", "\n", "+", ".5", "e9", "iB", "%n%s", "\xff", "\xef\xbb\xbf", "\xc3\xa9"};

#define ANY(array) array[random() % COUNT(array)]

static unsigned seed;
static int complaints;

static void program(void) {
    srandom(seed);
    CHECK(ftruncate(complaints, 0) == 0 && dup2(complaints, STDERR_FILENO) >= 0);
    for (int i = 0; i < 5; i++) {
        char value[2000];
        const char *name = ANY(names);
        strcpy(value, ANY(numbers));
        for (int more = random() % 4 ? 0 : random() % 8 ? 1 : 300; more > 0; more--) strcat(value, ANY(noise));
        CHECK(setenv(name, value, 1) == 0 && fprintf(stderr, "%s=%s\n", name, value) > 0);
    }
    GC_INIT();
    struct cell *list = list_of(20);
    for (int i = 0; i < 20; i++) list = extend(list), gc_malloc_atomic(MIB / 2);
    gc_collect();
    churn(500);
    verify(list);
}

int main(int count, char **arguments) {
    complaints = open("complaints", O_WRONLY | O_CREAT | O_APPEND, 0600);
    for (seed = count > 1 ? atoi(arguments[1]) : emulated() ? 20 : 300; seed > 0; seed--) {
        if (succeeds(program)) continue;
        fprintf(stderr, "with seed %u:\n", seed);
        return system("cat complaints >&2") + 1;
    }
}
