/* Objects of which only chosen words are scanned.
 *
 *     GC_word bitmap[GC_BITMAP_SIZE(struct node)] = {0};
 *     GC_set_bit(bitmap, GC_WORD_OFFSET(struct node, next));
 *     GC_descr layout = GC_make_descriptor(bitmap, GC_WORD_LEN(struct node));
 *     struct node *node = GC_MALLOC_EXPLICITLY_TYPED(sizeof *node, layout);
 */
#ifndef GC_TYPED_H
#define GC_TYPED_H

#include "gc.h"

GC_BEGIN_DECLARATIONS

/* Bit n, counted from the low end of the first word, is set if word n may be a pointer. */
typedef GC_word *GC_bitmap;
#define GC_WORDSZ (sizeof(GC_word) * 8)
#define GC_set_bit(bitmap, n) ((bitmap)[(n) / GC_WORDSZ] |= 1UL << (n) % GC_WORDSZ)
#define GC_get_bit(bitmap, n) ((bitmap)[(n) / GC_WORDSZ] >> (n) % GC_WORDSZ & 1)
#define GC_WORD_LEN(type) (sizeof(type) / sizeof(GC_word))
#define GC_WORD_OFFSET(type, field) (offsetof(type, field) / sizeof(GC_word))
#define GC_SIZEOF_IN_PTRS GC_WORD_LEN
#define GC_OFFSETOF_IN_PTRS GC_WORD_OFFSET
#define GC_BITMAP_SIZE(type) ((GC_WORD_LEN(type) + (GC_WORDSZ - 1)) / GC_WORDSZ)

/* Words past the first `bits` hold no pointers. A descriptor is never freed, so make one per type. */
typedef GC_word GC_descr;
GC_API GC_descr GC_make_descriptor(const GC_word *bitmap, size_t bits);

/* The results are zeroed, and must not be passed to GC_realloc. */
GC_ALLOCATOR void *GC_malloc_explicitly_typed(size_t bytes, GC_descr layout);
GC_ALLOCATOR void *GC_malloc_explicitly_typed_ignore_off_page(size_t bytes, GC_descr layout);
/* An array in which each element has the layout. */
GC_API GC_ATTR_MALLOC GC_ATTR_CALLOC_SIZE(1, 2) void *GC_calloc_explicitly_typed(size_t count, size_t bytes,
                                                                                 GC_descr layout);

/* GC_calloc_explicitly_typed in two steps, for many arrays of one shape. `size` is that of the structure.
 * Preparing returns 0 if the array's size overflows, and allocating then runs out of memory. */
struct GC_calloc_typed_descr_s {
    GC_word opaque[8];
};
GC_API int GC_calloc_prepare_explicitly_typed(struct GC_calloc_typed_descr_s *shape, size_t size, size_t count,
                                              size_t bytes, GC_descr layout);
GC_API GC_ATTR_MALLOC void *GC_calloc_do_explicitly_typed(const struct GC_calloc_typed_descr_s *shape, size_t size);

GC_END_DECLARATIONS

/* The checking allocator has no typed objects. */
#ifdef GC_DEBUG
#  define GC_MALLOC_EXPLICITLY_TYPED(bytes, layout) ((void)(layout), GC_MALLOC(bytes))
#  define GC_MALLOC_EXPLICITLY_TYPED_IGNORE_OFF_PAGE GC_MALLOC_EXPLICITLY_TYPED
#  define GC_CALLOC_EXPLICITLY_TYPED(count, bytes, layout) \
      ((void)(layout), GC_MALLOC(GC_array_bytes(count, bytes)))
#else
#  define GC_MALLOC_EXPLICITLY_TYPED GC_malloc_explicitly_typed
#  define GC_MALLOC_EXPLICITLY_TYPED_IGNORE_OFF_PAGE GC_malloc_explicitly_typed_ignore_off_page
#  define GC_CALLOC_EXPLICITLY_TYPED GC_calloc_explicitly_typed
#endif

#endif
