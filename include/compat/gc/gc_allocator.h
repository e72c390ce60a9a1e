/* Allocators for the standard containers.
 *
 *     gc_allocator<T>                    collected; not scanned if T is declared pointer-free
 *     gc_allocator_ignore_off_page<T>    the same, for storage that is always held by its start
 *     traceable_allocator<T>             scanned, and lives until the container frees it
 *
 * If GC_NAMESPACE_ALLOCATOR is defined, they are in the namespace boehmgc.
 */
#ifndef GC_ALLOCATOR_H
#define GC_ALLOCATOR_H

#include <new>

#include "gc.h"

#ifdef GC_NAMESPACE_ALLOCATOR
#  define GC_ALLOCATOR_SCOPE ::boehmgc::
namespace boehmgc {
#else
#  define GC_ALLOCATOR_SCOPE ::
#endif

struct GC_true_type {};
struct GC_false_type {};

template <class T> struct GC_type_traits {
    GC_false_type GC_is_ptr_free;
};

/* Says that values of a type hold no pointers. Use it in the allocators' namespace. */
#define GC_DECLARE_PTRFREE(T) \
    template <> struct GC_type_traits<T> { \
        GC_true_type GC_is_ptr_free; \
    }

GC_DECLARE_PTRFREE(char);
GC_DECLARE_PTRFREE(signed char);
GC_DECLARE_PTRFREE(unsigned char);
GC_DECLARE_PTRFREE(short);
GC_DECLARE_PTRFREE(unsigned short);
GC_DECLARE_PTRFREE(int);
GC_DECLARE_PTRFREE(unsigned);
GC_DECLARE_PTRFREE(long);
GC_DECLARE_PTRFREE(unsigned long);
GC_DECLARE_PTRFREE(float);
GC_DECLARE_PTRFREE(double);
GC_DECLARE_PTRFREE(long double);

namespace GC_detail {

/* Where an allocator gets storage, with and without pointers in it. */
struct collected {
    static void *get(size_t bytes, GC_false_type) { return GC_MALLOC(bytes); }
    static void *get(size_t bytes, GC_true_type) { return GC_MALLOC_ATOMIC(bytes); }
};
struct held_by_start {
    static void *get(size_t bytes, GC_false_type) { return GC_MALLOC_IGNORE_OFF_PAGE(bytes); }
    static void *get(size_t bytes, GC_true_type) { return GC_MALLOC_ATOMIC_IGNORE_OFF_PAGE(bytes); }
};
struct uncollectable {
    template <class Either> static void *get(size_t bytes, Either) { return GC_MALLOC_UNCOLLECTABLE(bytes); }
};

/* The members that make sense for void too. */
template <class T, template <class> class Allocator> struct types {
    typedef T value_type;
    typedef T *pointer;
    typedef const T *const_pointer;
    typedef size_t size_type;
    typedef ptrdiff_t difference_type;
    template <class U> struct rebind {
        typedef Allocator<U> other;
    };
};

template <class T, template <class> class Allocator, class Storage> struct allocator : types<T, Allocator> {
    typedef T &reference;
    typedef const T &const_reference;

    T *allocate(size_t count, const void * = 0) {
        void *storage = Storage::get(GC_array_bytes(count, sizeof(T)), GC_type_traits<T>().GC_is_ptr_free);
        if (!storage) GC_ALLOCATOR_THROW_OR_ABORT();
        return static_cast<T *>(storage);
    }
    void deallocate(T *storage, size_t) GC_NOEXCEPT { GC_FREE(storage); }
    size_t max_size() const GC_NOEXCEPT { return static_cast<size_t>(-1) / sizeof(T); }

    T *address(T &value) const { return &value; }
    const T *address(const T &value) const { return &value; }
    void construct(T *place, const T &value) { ::new (static_cast<void *>(place)) T(value); }
    void destroy(T *place) { place->~T(); }
};

template <template <class> class Allocator, class Storage>
struct allocator<void, Allocator, Storage> : types<void, Allocator> {};

}

/* The allocators have no state, so any two of one family are equal. */
#define GC_DEFINE_ALLOCATOR(name, storage) \
    template <class T> class name : public GC_detail::allocator<T, GC_ALLOCATOR_SCOPE name, GC_detail::storage> { \
    public: \
        GC_CONSTEXPR name() GC_NOEXCEPT {} \
        template <class U> GC_CONSTEXPR name(const name<U> &) GC_NOEXCEPT {} \
    }; \
    template <class T, class U> GC_CONSTEXPR bool operator==(const name<T> &, const name<U> &) GC_NOEXCEPT { \
        return true; \
    } \
    template <class T, class U> GC_CONSTEXPR bool operator!=(const name<T> &, const name<U> &) GC_NOEXCEPT { \
        return false; \
    }

GC_DEFINE_ALLOCATOR(gc_allocator, collected)
GC_DEFINE_ALLOCATOR(gc_allocator_ignore_off_page, held_by_start)
GC_DEFINE_ALLOCATOR(traceable_allocator, uncollectable)
#undef GC_DEFINE_ALLOCATOR
#undef GC_ALLOCATOR_SCOPE

#ifdef GC_NAMESPACE_ALLOCATOR
}
#endif

#endif
