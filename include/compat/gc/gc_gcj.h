/* Objects whose first word points to a type record. The second word of that record is the object's
 * descriptor (see gc_mark.h). The record itself is not kept alive by its objects. */
#ifndef GC_GCJ_H
#define GC_GCJ_H

#include "gc.h"

GC_BEGIN_DECLARATIONS

/* Must come first. It gives `procedure`, a GC_mark_proc, the reserved index `index`. Objects from
 * GC_debug_gcj_malloc are marked by that procedure, with an `env` of 1. */
GC_API void GC_init_gcj_malloc(int index, void *procedure);
GC_API int GC_gcj_kind, GC_gcj_debug_kind;

/* The results are zeroed, but for `type` in the first word. */
GC_API GC_ATTR_ALLOC_SIZE(1) void *GC_gcj_malloc(size_t bytes, void *type);
GC_API GC_ATTR_ALLOC_SIZE(1) void *GC_gcj_malloc_ignore_off_page(size_t bytes, void *type);
GC_API GC_ATTR_ALLOC_SIZE(1) void *GC_debug_gcj_malloc(size_t bytes, void *type, GC_EXTRA_PARAMS);

GC_END_DECLARATIONS

#define GC_GCJ_MALLOC(bytes, type) GC_CHECKED_ALLOC2(gcj_malloc, bytes, type)
#define GC_GCJ_MALLOC_IGNORE_OFF_PAGE(bytes, type) GC_GCJ_MALLOC(bytes, type)

#endif
