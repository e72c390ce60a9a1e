/* Allocates ten million objects and frees none, in a few megabytes. `make demo` builds and runs it. */
// native: an emulator's own memory would count
#include <stdio.h>
#include <tidemark.h>

enum { LISTS = 10000, LENGTH = 1000 };

struct cell {
    struct cell *next;
    long value;
};

static struct cell *count_to(long last) {
    struct cell *list = NULL;
    for (long value = last; value > 0; value--) {
        struct cell *cell = gc_malloc(sizeof *cell);
        if (!cell) return NULL;
        *cell = (struct cell){list, value};
        list = cell;
    }
    return list;
}

static long sum(const struct cell *list) {
    long total = 0;
    for (; list; list = list->next) total += list->value;
    return total;
}

/* The most memory that this whole process has held, as the kernel counts it. */
static double peak_megabytes(void) {
    char line[256];
    long kibibytes = 0;
    FILE *status = fopen("/proc/self/status", "r");
    if (!status) return 0;
    while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kibibytes);
    fclose(status);
    return kibibytes * 1024 / 1e6;
}

int main(void) {
    /* The first list stays reachable through every collection. Each of the others is dropped at once. */
    struct cell *first = count_to(LENGTH);
    for (int i = 1; i < LISTS; i++) {
        if (sum(count_to(LENGTH)) != sum(first)) return 1;
    }

    gc_stats stats;
    gc_get_stats(&stats, sizeof stats);
    printf("%lu objects, %.0f MB in all, and no call to free\n", stats.allocations, stats.allocated_bytes / 1e6);
    printf("%lu collections; the heap peaked at %.1f MB, and the whole process at %.1f MB\n", stats.collections,
           stats.peak_heap_bytes / 1e6, peak_megabytes());
    return sum(first) == LENGTH * (LENGTH + 1) / 2 && stats.peak_heap_bytes < 10e6 ? 0 : 1;
}
