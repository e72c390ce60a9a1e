/* Has 64 threads allocate 16 MiB each, and counts how often they take the collector's lock.
 *
 * Usage: locks CASE. It prints the acquisitions for each MiB, or 0 on another collector. */
#define _GNU_SOURCE
#define GC_THREADS
#include <dlfcn.h>
#include <gc.h>
#include <stdio.h>
#include <string.h>
#include <tidemark.h>

enum { THREADS = 64, MIB_EACH = 16, LIVE_MIB = 128, KIB = 1 << 10, MIB = 1 << 20 };

/* Sizes are spread evenly from the least to the most. Every `kept`th object stays alive. */
static const struct job {
    const char *name;
    size_t least, most, kept;
    int has_finalizers;
} jobs[] = {
    {"small", 48, 48, 0, 0},
    {"mixed_small", 16, 512, 0, 0},
    {"fragmented", 48, 48, 16, 0},
    {"large", 32 * KIB, 32 * KIB, 0, 0},
    {"mixed_large", 32 * KIB, 256 * KIB, 0, 0},
    {"finalizers", 48, 48, 0, 1},
}, *job;

static void *volatile live;
/* On a few processors, one thread would otherwise finish before the next begins. */
static pthread_barrier_t after_each_mib;

static void do_nothing(void *object, void *data)
{
    (void)object, (void)data;
}

static void *allocate(void *seed)
{
    unsigned long random = (unsigned long)seed;
    void *kept = NULL;
    for (size_t done = 0, count = 1; done < (size_t)MIB_EACH * MIB; count++) {
        random = random * 6364136223846793005 + 1;
        size_t size = job->least + (random >> 33) % (job->most - job->least + 1);
        void **object = GC_malloc(size - 1);
        if (job->has_finalizers)
            GC_register_finalizer_no_order(object, do_nothing, NULL, NULL, NULL);
        if (job->kept && count % job->kept == 0) {
            *object = kept;
            kept = object;
        }
        if ((done + size) / MIB > done / MIB)
            pthread_barrier_wait(&after_each_mib);
        done += size;
    }
    return kept;
}

static uint64_t acquisitions(void)
{
    gc_stats stats = {0};
    __typeof__(gc_get_stats) *get_stats = dlsym(RTLD_DEFAULT, "gc_get_stats");
    if (get_stats)
        get_stats(&stats, sizeof stats);
    return stats.lock_acquisitions;
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 2 && i < sizeof jobs / sizeof *jobs; i++)
        if (strcmp(argv[1], jobs[i].name) == 0)
            job = &jobs[i];
    if (!job) {
        fputs("usage: locks CASE\n", stderr);
        return 2;
    }
    GC_INIT();
    for (size_t done = 0; done < (size_t)LIVE_MIB * MIB; done += KIB) {
        void **object = GC_malloc(KIB - 1);
        *object = live;
        live = object;
    }
    uint64_t before = acquisitions();
    pthread_t threads[THREADS];
    pthread_barrier_init(&after_each_mib, NULL, THREADS);
    for (long i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, allocate, (void *)i) != 0)
            return 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    fprintf(stderr, "per_mib=%.1f\n", (double)(acquisitions() - before) / (THREADS * MIB_EACH));
}
