/* The shape of the free-list arrays that gc_inline.h allocates from: list n holds objects of n granules. */
#ifndef GC_TINY_FL_H
#define GC_TINY_FL_H

#ifndef GC_GRANULE_BYTES
#  define GC_GRANULE_BYTES 16
#  define GC_GRANULE_WORDS 2
#endif
#ifndef GC_TINY_FREELISTS
#  define GC_TINY_FREELISTS 25
#endif
#define GC_WORDS_TO_GRANULES(words) ((words) / GC_GRANULE_WORDS)
#define GC_GRANULE_PTRS (GC_GRANULE_BYTES / 8)
#define GC_PTRS_TO_GRANULES(pointers) ((pointers) / GC_GRANULE_PTRS)
#define GC_PTRS_TO_WHOLE_GRANULES(pointers) (((pointers) + (GC_GRANULE_PTRS - 1)) / GC_GRANULE_PTRS)
#define GC_RAW_BYTES_FROM_INDEX(granules) (GC_GRANULE_BYTES * (granules))

#endif
