/* Two things that a Java runtime needs. */
#ifndef GC_JAVAXFC_H
#define GC_JAVAXFC_H

#include "gc.h"

#ifndef GC_SUSPEND_THREAD_ID
#  define GC_SUSPEND_THREAD_ID void *
#endif

GC_BEGIN_DECLARATIONS

/* Runs every finalizer, of live objects too, until none is registered. */
GC_API void GC_finalize_all(void);

/* Holds a registered thread still, and lets it go. Suspensions do not nest. */
GC_API void GC_suspend_thread(GC_SUSPEND_THREAD_ID thread);
GC_API void GC_resume_thread(GC_SUSPEND_THREAD_ID thread);
GC_API int GC_is_thread_suspended(GC_SUSPEND_THREAD_ID thread);

GC_END_DECLARATIONS

#endif
