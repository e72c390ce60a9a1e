/* Sends a file's malloc and free to the checking allocator. In find-leak mode (GC_FIND_LEAK=1, or
 * GC_set_find_leak), each collection and the program's exit then report what was lost, with file and line. */
#ifndef GC_LEAK_DETECTOR_H
#define GC_LEAK_DETECTOR_H

#ifndef GC_DEBUG
#  define GC_DEBUG
#endif
#include "gc.h"

/* The real declarations have to be seen before the names become macros. */
#ifndef GC_DONT_INCLUDE_STDLIB
#  include <malloc.h>
#  include <stdlib.h>
#  include <string.h>
#endif

#undef malloc
#undef calloc
#undef realloc
#undef reallocf
#undef free
#undef strdup
#undef strndup
#undef memalign
#undef posix_memalign
#undef valloc
#undef pvalloc
#undef malloc_usable_size
#undef reallocarray
#undef aligned_alloc
#undef free_sized
#undef free_aligned_sized
#undef freezero
#undef freezeroall
#undef cfree
#undef malloc_size
#undef _msize
#undef _aligned_malloc
#undef _aligned_free

#define malloc(bytes) GC_MALLOC(bytes)
#define calloc(count, bytes) GC_MALLOC(GC_array_bytes(count, bytes))
#define realloc(object, bytes) GC_REALLOC(object, bytes)
#define reallocf(object, bytes) GC_REALLOCF(object, bytes)
#define free(object) GC_FREE(object)
#define strdup(text) GC_STRDUP(text)
#define strndup(text, most) GC_STRNDUP(text, most)
#define memalign(alignment, bytes) GC_memalign(alignment, bytes)
#define posix_memalign(result, alignment, bytes) GC_posix_memalign(result, alignment, bytes)
#define valloc(bytes) GC_valloc(bytes)
#define pvalloc(bytes) GC_pvalloc(bytes)
#define malloc_usable_size(object) GC_size(object)
#define reallocarray(object, count, bytes) GC_REALLOC(object, GC_array_bytes(count, bytes))
#define aligned_alloc(alignment, bytes) GC_memalign(alignment, bytes)
#define free_sized(object, bytes) ((void)(bytes), GC_FREE(object))
/* An aligned object has no header for the checking allocator. */
#define free_aligned_sized(object, alignment, bytes) ((void)(alignment), (void)(bytes), GC_free(object))

/* Other systems' names. */
#define freezero(object, bytes) GC_FREEZERO(object, bytes)
#define freezeroall(object) GC_FREEZEROALL(object)
#define cfree(object) GC_FREE(object)
#define malloc_size(object) GC_size(object)
#define _msize(object) GC_size(object)
#define _aligned_malloc(bytes, alignment) GC_memalign(alignment, bytes)
#define _aligned_free(object) GC_free(object)

#ifndef CHECK_LEAKS
#  define CHECK_LEAKS() GC_gcollect()
#endif

#endif
