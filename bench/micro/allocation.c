/* Getting, growing and freeing blocks. N is a size in bytes. */
#include "micro.h"

#ifdef USE_LIBGC
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>
#endif

enum { WINDOW = 64 };

/* Defines a family that evaluates `allocation` for each operation, and hands the block to `release`
 * WINDOW operations later. */
#define WINDOWED(name, allocation, release)           \
    void name(long operations, size_t n)              \
    {                                                 \
        void *volatile window[WINDOW] = { 0 };        \
        for (long i = 0; i < operations; i++) {       \
            release(window[i % WINDOW]);              \
            window[i % WINDOW] = used(allocation);    \
        }                                             \
        for (int i = 0; i < WINDOW; i++)              \
            release(window[i]);                       \
    }

/* Touches each page of a large block after the first, so that putting off the page faults gains nothing. */
static inline void *paged(char *block, size_t size)
{
    for (size_t at = 4096; block && at < size; at += 4096)
        ((volatile char *)block)[at] = 1;
    return block;
}

static char *text;

static void make_text(size_t n)
{
    text = memset(used(calloc(1, n + 1)), 'x', n);
}

WINDOWED(churn, paged(heap_alloc(n), n), drop)
static WINDOWED(mixed, heap_alloc(1 + ((uint64_t)scramble(i) * n >> 32)), drop)
static WINDOWED(aligned, heap_alloc_aligned(n, 40), drop)
static WINDOWED(duplicate, ((void)n, heap_strdup(text)), drop)
#if COLLECTED
static WINDOWED(pointer_free, paged(heap_alloc_atomic(n), n), drop)
static WINDOWED(freed, paged(heap_alloc(n), n), heap_free)
static WINDOWED(uncollectable, heap_alloc_uncollectable(n), heap_free)
#else
static WINDOWED(zeroed, paged(calloc(1, n), n), drop)
#endif

#ifdef USE_NATIVE
static WINDOWED(exact, gc_malloc_exact(n), drop)
static WINDOWED(inlined_16, ((void)n, gc_malloc_exact_inline(16)), drop)
static WINDOWED(inlined_48, ((void)n, gc_malloc_exact_inline(48)), drop)

static void inlined(long operations, size_t n)
{
    require(n == 16 || n == 48, "inline allocation is compiled for 16 and 48 bytes");
    (n == 16 ? inlined_16 : inlined_48)(operations, n);
}
#endif

#ifdef USE_LIBGC
static GC_descr layout;

/* The first and third words are pointers. */
static void describe(size_t n)
{
    GC_word bitmap[] = { 5 };
    require(n >= 3 * sizeof(GC_word), "a typed block has three words at least");
    layout = GC_make_descriptor(bitmap, 3);
}

static void *from_batch(void **list, size_t n)
{
    void *block = *list ? *list : GC_malloc_many(n);
    require(block != NULL, "out of memory");
    *list = GC_NEXT(block);
    GC_NEXT(block) = NULL;
    return block;
}

static void *batch;
static WINDOWED(batched, from_batch(&batch, n), drop)
static WINDOWED(typed, GC_malloc_explicitly_typed(n, layout), drop)
static WINDOWED(generic, GC_generic_malloc(n, GC_I_NORMAL), drop)
static WINDOWED(off_page, paged(GC_malloc_ignore_off_page(n), n), drop)
#endif

/* One operation is one realloc, on a block that grows to n bytes by `step` and a `share` of its size. */
static inline void grow(long operations, size_t n, size_t step, size_t share)
{
    static char *block;
    static size_t size;
    for (long i = 0; i < operations; i++) {
        size += step + (share ? size / share : 0);
        if (size > n) {
            drop(block);
            block = NULL;
            size = step;
        }
        block = used(heap_realloc(block, size));
        block[size - 1] = 1;
    }
}

static void grow_by_half(long operations, size_t n)
{
    grow(operations, n, 16, 2);
}

static void grow_by_little(long operations, size_t n)
{
    grow(operations, n, 24, 0);
}

enum { KNOWN = 4096 };
static char *known[KNOWN];

static void make_known(size_t n)
{
    for (int i = 0; i < KNOWN; i++)
        known[i] = used(heap_alloc(n));
}

static void size(long operations, size_t n)
{
    for (long i = 0; i < operations; i++)
        require(heap_size(known[scramble(i) % KNOWN]) >= n, "a block is too small");
}

#if COLLECTED
static void base(long operations, size_t n)
{
    for (long i = 0; i < operations; i++) {
        char *block = known[scramble(i) % KNOWN];
        require(heap_base(block + n / 2) == block, "the base of a block is wrong");
    }
}
#endif

const struct family allocation_families[] = {
    { "alloc", NULL, churn },
    { "mixed", NULL, mixed },
    { "aligned", NULL, aligned },
    { "strdup", make_text, duplicate },
    { "realloc", NULL, grow_by_half },
    { "append", NULL, grow_by_little },
    { "size", make_known, size },
#if COLLECTED
    { "atomic", NULL, pointer_free },
    { "free", NULL, freed },
    { "uncollectable", NULL, uncollectable },
    { "base", make_known, base },
#else
    { "calloc", NULL, zeroed },
#endif
#ifdef USE_NATIVE
    { "exact", NULL, exact },
    { "inline", NULL, inlined },
#endif
#ifdef USE_LIBGC
    { "batch", NULL, batched },
    { "typed", describe, typed },
    { "generic", NULL, generic },
    { "off-page", NULL, off_page },
#endif
    { NULL, NULL, NULL },
};
