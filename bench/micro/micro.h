/* What the microbenchmarks share. They are compiled once for each interface:
 * with -DUSE_LIBGC (GC_*), -DUSE_NATIVE (gc_*) or -DUSE_MALLOC.
 *
 * A case is named FAMILY or FAMILY-N, as in alloc-48, and any N may be asked for. */
#ifndef MICRO_H
#define MICRO_H

#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined USE_LIBGC
#define GC_THREADS
#include <gc.h>
#define COLLECTED 1
#define heap_init() (GC_set_handle_fork(1), GC_init())
#define heap_alloc GC_malloc
#define heap_alloc_atomic GC_malloc_atomic
#define heap_alloc_uncollectable GC_malloc_uncollectable
#define heap_alloc_aligned GC_memalign
#define heap_realloc GC_realloc
#define heap_strdup GC_strdup
#define heap_free GC_free
#define heap_size GC_size
#define heap_base GC_base
#define heap_collect GC_gcollect
#define heap_add_roots GC_add_roots
#define heap_remove_roots GC_remove_roots
#elif defined USE_NATIVE
#include <tidemark.h>
#define COLLECTED 1
#define heap_init() gc_init()
#define heap_alloc gc_malloc
#define heap_alloc_atomic gc_malloc_atomic
#define heap_alloc_uncollectable gc_malloc_uncollectable
#define heap_alloc_aligned gc_aligned_alloc
#define heap_realloc gc_realloc
#define heap_strdup gc_strdup
#define heap_free gc_free
#define heap_size gc_size
#define heap_base gc_base
#define heap_collect gc_collect
#define heap_add_roots gc_add_roots
#define heap_remove_roots gc_remove_roots
#else
#include <malloc.h>
#define COLLECTED 0
#define heap_init() ((void)0)
#define heap_alloc malloc
#define heap_alloc_aligned memalign
#define heap_realloc realloc
#define heap_strdup strdup
#define heap_free free
#define heap_size malloc_usable_size
#endif

struct family {
    const char *name;
    void (*prepare)(size_t n);             /* not timed; may be null */
    void (*run)(long operations, size_t n);
};

/* Each list ends with a null name. */
extern const struct family allocation_families[], collector_families[], process_families[];

static inline void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "FAILED: %s\n", what);
        exit(1);
    }
}

/* Writes to a new block, as any program would. */
static inline void *used(void *block)
{
    require(block != NULL, "out of memory");
    *(volatile char *)block = 1;
    return block;
}

/* Lets go of a block in the interface's usual way. */
static inline void drop(void *block)
{
    if (!COLLECTED)
        heap_free(block);
}

/* 32 pseudo-random bits for each i. */
static inline uint32_t scramble(uint64_t i)
{
    return (i * 0x9e3779b97f4a7c15u) >> 32;
}

/* Allocates blocks of `size` bytes, of which the last few stay alive. */
void churn(long operations, size_t size);

/* Keeps a binary tree of about `kb` kilobytes alive. */
void keep_tree(size_t kb);

#endif
