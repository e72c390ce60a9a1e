/* Sends the thread calls of a file that defines GC_THREADS through the collector, so that a new thread's
 * stack, argument and result are roots from the start. GC_NO_THREAD_REDIRECTS leaves the names alone. */
#include "gc.h"

#if defined(GC_PTHREADS) && !defined(GC_PTHREAD_REDIRECTS_H)
#define GC_PTHREAD_REDIRECTS_H

/* With GC_PTHREAD_REDIRECTS_ONLY the program declares the functions itself. */
#ifndef GC_PTHREAD_REDIRECTS_ONLY
#  include <dlfcn.h>
#  include <pthread.h>
#  include <signal.h>

#  ifndef GC_SUSPEND_THREAD_ID
#    define GC_SUSPEND_THREAD_ID pthread_t
#  endif
/* Strict ISO C has no sigset_t. */
#  if !defined(SIG_BLOCK) && !defined(GC_NO_PTHREAD_SIGMASK)
#    define GC_NO_PTHREAD_SIGMASK
#  endif

GC_BEGIN_DECLARATIONS
GC_API int GC_pthread_create(pthread_t *thread, const pthread_attr_t *, void *(*start)(void *), void *argument);
GC_API int GC_pthread_join(pthread_t thread, void **result);
GC_API int GC_pthread_detach(pthread_t thread);
GC_API int GC_pthread_cancel(pthread_t thread);
GC_API GC_ATTRIBUTE((__noreturn__)) void GC_pthread_exit(void *result);
GC_API void *GC_dlopen(const char *path, int mode);
#  ifndef GC_NO_PTHREAD_SIGMASK
GC_API int GC_pthread_sigmask(int how, const sigset_t *set, sigset_t *old);
#  endif
GC_END_DECLARATIONS
#endif

#if !defined(GC_NO_THREAD_REDIRECTS) && !defined(GC_USE_LD_WRAP)
#  define pthread_create GC_pthread_create
#  define pthread_join GC_pthread_join
#  define pthread_detach GC_pthread_detach
#  define pthread_exit GC_pthread_exit
#  ifndef GC_NO_PTHREAD_CANCEL
#    define pthread_cancel GC_pthread_cancel
#  endif
#  ifndef GC_NO_PTHREAD_SIGMASK
#    define pthread_sigmask GC_pthread_sigmask
#  endif
#  ifndef GC_NO_DLOPEN
#    define dlopen GC_dlopen
#  endif
#endif

#endif
