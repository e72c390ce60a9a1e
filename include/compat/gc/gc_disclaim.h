/* Procedures that see the dead objects of a kind: cheaper than one finalizer for each. */
#ifndef GC_DISCLAIM_H
#define GC_DISCLAIM_H

#include "gc.h"

GC_BEGIN_DECLARATIONS

/* Runs under the lock for each unreachable object, which may be all zero if it was never used.
 * A nonzero result keeps the object until the next collection. GC_free does not ask. */
typedef int (*GC_disclaim_proc)(void *object);
/* With `keep_referents`, whatever any object of the kind points to is kept, so the procedure may follow
 * pointers. A dead chain then loses one link per collection. */
GC_API void GC_register_disclaim_proc(int kind, GC_disclaim_proc disclaim, int keep_referents);

struct GC_finalizer_closure {
    GC_finalization_proc proc;
    void *cd;
};
/* Must come before GC_finalized_malloc. */
GC_API void GC_init_finalized_malloc(void);
/* A zeroed, scanned object for which `closure` runs, under the lock, as it is reclaimed. The closure
 * cannot revive it. The result is one word past its GC_base. */
GC_API GC_ATTR_ALLOC_SIZE(1) void *GC_finalized_malloc(size_t bytes, const struct GC_finalizer_closure *closure);

GC_END_DECLARATIONS

#endif
