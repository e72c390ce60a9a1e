/* Allocation from free lists that the program keeps, for compilers that generate C.
 *
 * `lists` is an array of GC_TINY_FREELISTS pointers that one thread owns, that starts zeroed, and that
 * lies where the collector scans. No spare byte is added for a pointer just past an object. */
#ifndef GC_INLINE_H
#define GC_INLINE_H

#include "gc.h"
#include "gc_tiny_fl.h"

#define GC_EXPECT(condition, usual) __builtin_expect(condition, usual)
#ifndef GC_PREFETCH_FOR_WRITE
#  define GC_PREFETCH_FOR_WRITE(address) __builtin_prefetch(address, 1)
#endif
#ifndef GC_ASSERT
#  include <assert.h>
#  define GC_ASSERT assert
#endif

#define GC_I_PTRFREE 0
#define GC_I_NORMAL 1

GC_BEGIN_DECLARATIONS

/* Always 0: while interior pointers are on, a byte is added to each request. */
GC_API int GC_get_dont_add_byte_at_end(void);

/* Stores a chain of new objects, linked through their first words, or NULL. `bytes` is a whole number of
 * granules. The collector does not follow the links of an atomic chain. */
GC_API void GC_generic_malloc_many(size_t bytes, int kind, void **chain);
GC_ALLOCATOR void *GC_malloc_kind(size_t bytes, int kind);
GC_ALLOCATOR void *GC_malloc_kind_global(size_t bytes, int kind);
GC_API void GC_print_free_list(int kind, size_t granules);

GC_END_DECLARATIONS

/* Takes the first object of a list, after a refill if the list is empty or holds a count. */
static __inline__ void *GC_pop_tiny_list(void **list, size_t granules, GC_word direct, int kind) {
    void *object = *list;
    if (GC_EXPECT((GC_word)object <= direct + GC_TINY_FREELISTS + 1, 0)) {
        GC_generic_malloc_many(GC_RAW_BYTES_FROM_INDEX(granules ? granules : 1), kind, list);
        if (!(object = *list)) return 0;
    }
    *(void *volatile *)list = GC_NEXT(object);
    return object;
}

/* Sets `result` to an object of `granules` granules, and runs `init` if it came from a list, where its
 * first word is still a link. `otherwise` allocates those that are too large for the lists. It also serves
 * the first `direct` granules of each list that starts as (void *)1, which then counts them.
 *
 * Atomic objects always come from `otherwise`: a collection would free the rest of their list. */
#define GC_FAST_MALLOC_GRANS(result, granules, lists, direct, kind, otherwise, init) \
    do { \
        size_t GC_index = (granules); \
        void **GC_list = GC_index < GC_TINY_FREELISTS && (kind) != GC_I_PTRFREE ? (lists) + GC_index : 0; \
        void *GC_object; \
        if (!GC_list || (*GC_list && (GC_word)*GC_list <= (GC_word)(direct))) { \
            if (GC_list) *GC_list = (char *)*GC_list + GC_index + 1; \
            result = (otherwise); \
        } else if ((GC_object = GC_pop_tiny_list(GC_list, GC_index, direct, kind)) != 0) { \
            result = GC_object; \
            init; \
        } else { \
            result = GC_get_oom_fn()(GC_RAW_BYTES_FROM_INDEX(GC_index)); \
        } \
    } while (0)

#define GC_WORDS_TO_WHOLE_GRANULES(words) GC_WORDS_TO_GRANULES((words) + (GC_GRANULE_WORDS - 1))

#define GC_MALLOC_WORDS_KIND(result, words, lists, kind, init) \
    GC_FAST_MALLOC_GRANS(result, GC_WORDS_TO_WHOLE_GRANULES(words), lists, 0, kind, \
                         GC_malloc_kind(GC_RAW_BYTES_FROM_INDEX(GC_index), kind), init)
#define GC_MALLOC_WORDS(result, words, lists) \
    GC_MALLOC_WORDS_KIND(result, words, lists, GC_I_NORMAL, GC_NEXT(result) = 0)
#define GC_MALLOC_ATOMIC_WORDS(result, words, lists) \
    GC_MALLOC_WORDS_KIND(result, words, lists, GC_I_PTRFREE, (void)0)

/* A pair of words. */
#define GC_CONS(result, first, second, lists) \
    do { \
        void *GC_first = (void *)(first), *GC_second = (void *)(second); \
        GC_MALLOC_WORDS_KIND(result, 2, lists, GC_I_NORMAL, (void)0); \
        if (result) ((void **)(result))[0] = GC_first, ((void **)(result))[1] = GC_second; \
    } while (0)

#endif
