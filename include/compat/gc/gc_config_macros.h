/* Macros that declarations use, here and in programs. Only Linux is covered. */
#ifndef GC_CONFIG_MACROS_H
#define GC_CONFIG_MACROS_H

#include <stddef.h>

/* Defined when a program is built with these headers and not with Boehm's. */
#define GC_TIDEMARK 1

#define GC_SIZEOF_PTR 8
#define GC_VERSION_VAL_T unsigned

/* Any of these names asks for the thread interface, and implies the others. */
#if defined(GC_THREADS) || defined(GC_LINUX_THREADS) || defined(LINUX_THREADS) || defined(GC_PTHREADS)
#  ifndef GC_THREADS
#    define GC_THREADS
#  endif
#  ifndef GC_LINUX_THREADS
#    define GC_LINUX_THREADS
#  endif
#  ifndef GC_PTHREADS
#    define GC_PTHREADS
#  endif
#  ifndef GC_HAVE_PTHREAD_EXIT
#    define GC_HAVE_PTHREAD_EXIT
#  endif
#  define GC_PTHREAD_CREATE_CONST const
#endif

#if defined(__GNUC__) && defined(__GNUC_MINOR__)
#  define GC_GNUC_PREREQ(major, minor) (__GNUC__ * 100 + __GNUC_MINOR__ >= (major) * 100 + (minor))
#  define GC_ATTRIBUTE(list) __attribute__(list)
#else
#  define GC_GNUC_PREREQ(major, minor) 0
#  define GC_ATTRIBUTE(list)
#endif

/* A program may define any of the following first. */
#ifndef GC_API
#  define GC_API extern
#endif
#ifndef GC_CALL
#  define GC_CALL
#endif
#ifndef GC_CALLBACK
#  define GC_CALLBACK
#endif
#ifndef GC_ATTR_MALLOC
#  ifdef GC_OOM_FUNC_RETURNS_ALIAS /* the out-of-memory function may hand out an object in use */
#    define GC_ATTR_MALLOC
#  else
#    define GC_ATTR_MALLOC GC_ATTRIBUTE((__malloc__))
#  endif
#endif
#ifndef GC_ATTR_ALLOC_SIZE
#  define GC_ATTR_ALLOC_SIZE(position) GC_ATTRIBUTE((__alloc_size__(position)))
#endif
#ifndef GC_ATTR_CALLOC_SIZE
#  define GC_ATTR_CALLOC_SIZE(count, size) GC_ATTRIBUTE((__alloc_size__(count, size)))
#endif
#ifndef GC_ATTR_NONNULL
#  define GC_ATTR_NONNULL(position) GC_ATTRIBUTE((__nonnull__(position)))
#endif
#ifndef GC_ATTR_CONST
#  define GC_ATTR_CONST GC_ATTRIBUTE((__const__))
#endif
#ifndef GC_ATTR_DEPRECATED
#  define GC_ATTR_DEPRECATED GC_ATTRIBUTE((__deprecated__))
#endif

/* A function that returns a new object, whose size is the first argument. */
#define GC_ALLOCATOR GC_API GC_ATTR_MALLOC GC_ATTR_ALLOC_SIZE(1)

#ifdef __cplusplus
#  define GC_BEGIN_DECLARATIONS extern "C" {
#  define GC_END_DECLARATIONS }
#  ifndef GC_ATTR_EXPLICIT
#    define GC_ATTR_EXPLICIT explicit
#  endif
#  ifndef GC_NOEXCEPT
#    if __cplusplus >= 201103L
#      define GC_NOEXCEPT noexcept
#    else
#      define GC_NOEXCEPT throw()
#    endif
#  endif
#  ifndef GC_CONSTEXPR
#    if __cplusplus >= 202002L
#      define GC_CONSTEXPR constexpr
#    else
#      define GC_CONSTEXPR
#    endif
#  endif
#  if defined(GC_NEW_ABORTS_ON_OOM) || !(defined(__cpp_exceptions) || defined(__EXCEPTIONS))
#    define GC_ALLOCATOR_THROW_OR_ABORT() GC_abort_on_oom()
#  else
#    define GC_ALLOCATOR_THROW_OR_ABORT() throw std::bad_alloc()
#  endif
#else
#  define GC_BEGIN_DECLARATIONS
#  define GC_END_DECLARATIONS
#endif

#endif
