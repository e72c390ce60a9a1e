/* Collected objects in C++.
 *
 *     struct Node : gc { ... };            new Node is collected, and its destructor never runs
 *     struct File : gc_cleanup { ... };    new File is collected, and its destructor runs first
 *     new (UseGC) int[10]                  any type can be collected
 *     new (NoGC) Node                      scanned, and lives until it is deleted
 *     new (PointerFreeGC) char[100]        collected, and not scanned
 *     ::new (UseGC, function, data) T      function(object, data) runs when the object dies
 *
 * Plain `new` of any other type is left alone, and its memory is not scanned.
 * GC_NAMESPACE puts the names in `boehmgc`; GC_NAME_CONFLICT leaves out `GC`, the old name of UseGC. */
#ifndef GC_CPP_H
#define GC_CPP_H

#include <new>

#include "gc.h"

#define GC_cdecl
#define GC_OP_NEW_OOM_CHECK(object) \
    do { \
        if (!(object)) GC_ALLOCATOR_THROW_OR_ABORT(); \
    } while (0)

#ifdef GC_NAMESPACE
#  define GC_NS_QUALIFY(name) boehmgc::name
namespace boehmgc {
#else
#  define GC_NS_QUALIFY(name) name
#endif

enum GCPlacement {
    UseGC,
#ifndef GC_NAME_CONFLICT
    GC = UseGC,
#endif
    NoGC,
    PointerFreeGC,
    PointerFreeNoGC
};

extern "C" {
typedef void (*GCCleanUpFunc)(void *object, void *data);
}

class gc {
public:
    static void *operator new(size_t bytes, GCPlacement placement) {
        void *object = placement == UseGC             ? GC_MALLOC(bytes)
                       : placement == PointerFreeGC   ? GC_MALLOC_ATOMIC(bytes)
                       : placement == PointerFreeNoGC ? GC_MALLOC_ATOMIC_UNCOLLECTABLE(bytes)
                                                      : GC_MALLOC_UNCOLLECTABLE(bytes);
        GC_OP_NEW_OOM_CHECK(object);
        return object;
    }
    static void *operator new[](size_t bytes, GCPlacement placement) { return operator new(bytes, placement); }
    static void *operator new(size_t bytes) { return operator new(bytes, UseGC); }
    static void *operator new[](size_t bytes) { return operator new(bytes, UseGC); }
    static void operator delete(void *object) GC_NOEXCEPT { GC_FREE(object); }
    static void operator delete[](void *object) GC_NOEXCEPT { GC_FREE(object); }

    /* For a constructor that throws. */
    static void operator delete(void *object, GCPlacement) GC_NOEXCEPT { GC_FREE(object); }
    static void operator delete[](void *object, GCPlacement) GC_NOEXCEPT { GC_FREE(object); }

    /* The operators above would hide construction in place. */
    static void *operator new(size_t, void *place) GC_NOEXCEPT { return place; }
    static void *operator new[](size_t, void *place) GC_NOEXCEPT { return place; }
    static void operator delete(void *, void *) GC_NOEXCEPT {}
    static void operator delete[](void *, void *) GC_NOEXCEPT {}
};

/* An object is destroyed before those it points to, and never if it is on a longer cycle than itself.
 * Of an array, only the first element is destroyed. */
class gc_cleanup : public virtual gc {
public:
    gc_cleanup() {
        char *base = static_cast<char *>(GC_base(this));
        if (!base) return;
        void *offset = reinterpret_cast<void *>(reinterpret_cast<char *>(this) - base), *first_data = 0;
        GC_finalization_proc first = 0;
        GC_register_finalizer_ignore_self(base, destroy, offset, &first, &first_data);
        /* A base is constructed before the members, and its destructor destroys them all. */
        if (first) GC_register_finalizer_ignore_self(base, first, first_data, 0, 0);
    }

    virtual ~gc_cleanup() {
        if (void *base = GC_base(this)) GC_register_finalizer_ignore_self(base, 0, 0, 0, 0);
    }

private:
    static void destroy(void *base, void *offset) {
        void *object = static_cast<char *>(base) + reinterpret_cast<ptrdiff_t>(offset);
        static_cast<gc_cleanup *>(object)->~gc_cleanup();
    }
};

#ifdef GC_NAMESPACE
}
#endif

inline void *operator new(size_t bytes, GC_NS_QUALIFY(GCPlacement) placement,
                          GC_NS_QUALIFY(GCCleanUpFunc) cleanup = 0, void *data = 0) {
    void *object = GC_NS_QUALIFY(gc)::operator new(bytes, placement);
    if (cleanup && placement == GC_NS_QUALIFY(UseGC)) GC_REGISTER_FINALIZER_IGNORE_SELF(object, cleanup, data, 0, 0);
    return object;
}

inline void *operator new[](size_t bytes, GC_NS_QUALIFY(GCPlacement) placement,
                            GC_NS_QUALIFY(GCCleanUpFunc) cleanup = 0, void *data = 0) {
    return ::operator new(bytes, placement, cleanup, data);
}

/* For a constructor that throws. */
inline void operator delete(void *object, GC_NS_QUALIFY(GCPlacement), GC_NS_QUALIFY(GCCleanUpFunc) cleanup,
                            void *) GC_NOEXCEPT {
    if (cleanup) GC_REGISTER_FINALIZER_IGNORE_SELF(object, 0, 0, 0, 0);
    GC_FREE(object);
}

inline void operator delete[](void *object, GC_NS_QUALIFY(GCPlacement) placement,
                              GC_NS_QUALIFY(GCCleanUpFunc) cleanup, void *data) GC_NOEXCEPT {
    ::operator delete(object, placement, cleanup, data);
}

#endif
