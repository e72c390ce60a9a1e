/* What only a collector does: collections, roots, finalizers and weak references. */
#include "micro.h"
#include <dlfcn.h>
#include <unistd.h>

struct tree {
    struct tree *left, *right;
    uint64_t payload;
};

static struct tree *volatile kept;

static struct tree *tree(size_t nodes)
{
    if (nodes == 0)
        return NULL;
    struct tree *t = used(heap_alloc(sizeof *t));
    t->left = tree(nodes / 2);
    t->right = tree((nodes - 1) / 2);
    return t;
}

void keep_tree(size_t kb)
{
    kept = tree(kb * 1024 / 32);
}

#if COLLECTED
static void collect(long operations, size_t n)
{
    (void)n;
    while (operations-- > 0) {
        used(heap_alloc(16));
        heap_collect();
    }
}

static void *sleep_for_ever(void *barrier)
{
    void *volatile block = used(heap_alloc(16));
    pthread_barrier_wait(barrier);
    while (block)
        pause();
    return NULL;
}

static void start_sleepers(size_t threads)
{
    static pthread_barrier_t started;
    pthread_barrier_init(&started, NULL, threads + 1);
    for (pthread_t thread; threads > 0; threads--)
        require(pthread_create(&thread, NULL, sleep_for_ever, &started) == 0, "cannot start a thread");
    pthread_barrier_wait(&started);
}

/* The loader takes each copy of a library for another library. */
static void load_libraries(size_t libraries)
{
    static char image[1 << 18];
    FILE *original = fopen("plugin.so", "r");
    size_t length = original ? fread(image, 1, sizeof image, original) : 0;
    require(length > 0 && length < sizeof image, "cannot read plugin.so");
    for (size_t i = 0; i < libraries; i++) {
        char name[64];
        snprintf(name, sizeof name, "./plugin-%d-%zu.so", getpid(), i);
        FILE *copy = fopen(name, "w");
        require(copy && fwrite(image, length, 1, copy) == 1 && fclose(copy) == 0, "cannot copy plugin.so");
        require(dlopen(name, RTLD_NOW) && unlink(name) == 0, "cannot load a copy of plugin.so");
    }
}

/* Ranges lie apart, so that no collector can merge them. */
static struct range {
    void *words[4], *gap[4];
} *ranges;

static void add_ranges(size_t count)
{
    ranges = used(calloc(count + 1, sizeof *ranges));
    for (size_t i = 0; i < count; i++)
        heap_add_roots(ranges[i].words, ranges[i].gap);
}

static void add_and_remove_range(long operations, size_t count)
{
    while (operations-- > 0) {
        heap_add_roots(ranges[count].words, ranges[count].gap);
        heap_remove_roots(ranges[count].words, ranges[count].gap);
    }
}

enum { ALIVE = 1024 };
static void *volatile alive[ALIVE];

static void finalize(void *object, void *unused)
{
    (void)unused;
    require(*(char *)object == 1, "a finalized block was damaged");
}

/* One operation is a block's whole life: it is allocated, registered, dropped and finalized. */
static void finalized(long operations, size_t size)
{
    for (long i = 0; i < operations; i++) {
        void *block = alive[i % ALIVE] = used(heap_alloc(size));
#ifdef USE_LIBGC
        GC_register_finalizer(block, finalize, NULL, NULL, NULL);
#else
        require(gc_set_finalizer(block, finalize, NULL) == 0, "cannot set a finalizer");
#endif
    }
}

/* One operation allocates a block and a weak reference to it. Both die, at different times. */
static void weakly_held(long operations, size_t size)
{
    static void *volatile references[4 * ALIVE];
    for (long i = 0; i < operations; i++) {
        void *block = alive[i % ALIVE] = used(heap_alloc(size));
#ifdef USE_LIBGC
        void **link = references[i % (4 * ALIVE)] = used(heap_alloc_atomic(sizeof *link));
        *link = block;
        require(GC_general_register_disappearing_link(link, block) == GC_SUCCESS, "cannot register a link");
#else
        references[i % (4 * ALIVE)] = gc_weak_new(block);
#endif
    }
    require(references[0] != NULL, "cannot make a weak reference");
}
#endif

const struct family collector_families[] = {
#if COLLECTED
    { "collect-kb", keep_tree, collect },
    { "collect-threads", start_sleepers, collect },
    { "collect-libraries", load_libraries, collect },
    { "collect-roots", add_ranges, collect },
    { "add-roots", add_ranges, add_and_remove_range },
    { "finalizer", NULL, finalized },
    { "weak", NULL, weakly_held },
#endif
    { NULL, NULL, NULL },
};
