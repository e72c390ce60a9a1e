/* Allocation and a write barrier that compile into their caller. Include tidemark.h or the compatible gc.h, not this file.
 *
 * The manual describes the layout and the order of the steps, under "Inline allocation" and "Write barrier"
 * in c.md. Define TIDEMARK_NO_INLINE before the include to make each of them a call. */
#ifndef TIDEMARK_INLINE_H
#define TIDEMARK_INLINE_H

#include <stddef.h>

/* These two sanitizers cannot see what the library does to a list, and would report it. */
#if defined __has_feature
#  if __has_feature(thread_sanitizer) || __has_feature(memory_sanitizer)
#    define TIDEMARK_IS_SANITIZED
#  endif
#endif

#if defined TIDEMARK_NO_INLINE || defined TIDEMARK_IS_SANITIZED || defined __SANITIZE_THREAD__ || !defined __OPTIMIZE__ || \
    !defined __GNUC__ || !(defined __x86_64__ || defined __aarch64__)
#  define TIDEMARK_INLINE_OR(kind, size, pad, call) (call)
#else
#  pragma GCC system_header

/* A slot for `size + pad` bytes if `size` is a small constant and the thread has one, or else `call`. */
#  define TIDEMARK_INLINE_OR(kind, size, pad, call) \
      (__extension__(tidemark_pop(TIDEMARK_KIND_##kind, __builtin_constant_p(size) ? 0ul + (size) : ~0ul, pad) ?: (call)))

#  ifdef __cplusplus
extern "C" {
#  endif

/* Version 1 of the layout. */
enum {
    TIDEMARK_LAYOUT = 1,
    TIDEMARK_KIND_LIBGC_ATOMIC = 0,
    TIDEMARK_KIND_LIBGC_SCANNED = 1,
    TIDEMARK_KIND_ATOMIC = 4,
    TIDEMARK_KIND_SCANNED = 5,
    TIDEMARK_LISTS_PER_KIND = 64,
    TIDEMARK_GRANULE = 16,
    TIDEMARK_LARGEST_INLINE = 256,
    /* The bit of `ahead` that says that the links are often not zero. */
    TIDEMARK_SCATTERED = 1
};

struct tidemark_list {
    char *head;
    size_t count;
    int ahead;
    char rest[12];
};

/* It is weak so that the program still runs on a library without it, where every allocation is then a call. */
extern ptrdiff_t gc_inline_offset(int layout) __attribute__((__weak__, __visibility__("default")));

/* Each executable and shared library has one copy of the answer. */
extern ptrdiff_t tidemark_offset_1;
__attribute__((__weak__, __visibility__("hidden"))) ptrdiff_t tidemark_offset_1;

/* Takes the first slot of one of the calling thread's free lists. NULL means that the library must be called. */
extern __inline__ __attribute__((__gnu_inline__, __always_inline__, __artificial__)) void *
tidemark_pop(size_t kind, size_t size, size_t pad) {
    ptrdiff_t offset, ahead;
    volatile struct tidemark_list *list;
    size_t granules, count, link, next;
    char *slot;

    if (size > TIDEMARK_LARGEST_INLINE || size + pad > TIDEMARK_LARGEST_INLINE) return 0;
    granules = size == 0 ? 1 : (size + pad + TIDEMARK_GRANULE - 1) / TIDEMARK_GRANULE;
    offset = __atomic_load_n(&tidemark_offset_1, __ATOMIC_RELAXED);
    if (__builtin_expect(offset == 0, 0)) {
        if (gc_inline_offset) __atomic_store_n(&tidemark_offset_1, gc_inline_offset(TIDEMARK_LAYOUT), __ATOMIC_RELAXED);
        return 0;
    }

    /* A fiber may move to another thread, so the compiler must not keep the thread pointer from last time. */
#  ifdef __x86_64__
    __asm__ __volatile__("{movq %%fs:(%1), %0|mov %0, qword ptr fs:[%1]}" : "=r"(list) : "r"(offset) : "memory");
#  else
    __asm__ __volatile__("mrs %0, tpidr_el0\n\tldr %0, [%0, %1]" : "=&r"(list) : "r"(offset) : "memory");
#  endif
    if (__builtin_expect(list == 0, 0)) return 0;
    list += kind * TIDEMARK_LISTS_PER_KIND + granules;

    count = list->count;
    list->count = count + 1;
    slot = list->head;
    if (__builtin_expect(slot == 0, 0)) {
        list->count = count;
        return 0;
    }
    link = *(volatile size_t *)slot;
    ahead = list->ahead;
    next = (size_t)slot + granules * TIDEMARK_GRANULE;
    /* Once the head has moved, only this thread's registers keep the slot, so its address must be in one. */
    if (__builtin_expect((link | (ahead & TIDEMARK_SCATTERED)) == 0, 1)) {
        /* In a new span this branch is predicted, so the next allocation does not wait for the link. */
        list->head = (char *)next;
        __asm__ __volatile__("" : "+r"(slot) : : "memory");
    } else {
        list->head = (char *)(next + link);
        __asm__ __volatile__("" : "+r"(slot) : : "memory");
        __builtin_memset(slot, 0, sizeof link);
    }
    __builtin_prefetch(slot + ahead, 0, 2);
    if (slot == 0) __builtin_unreachable();
    return slot;
}

/* Version 1 of the card table's layout. The size is zero until the barrier is enabled. */
extern struct tidemark_cards {
    size_t base, size;
    unsigned char *table;
} gc_cards_1 __attribute__((__visibility__("default")));

enum { TIDEMARK_CARD = 512 };

/* Dirties the card of a field that has just been given `value`. */
extern __inline__ __attribute__((__gnu_inline__, __always_inline__, __artificial__)) void
tidemark_wrote(const volatile void *field, const volatile void *value) {
    size_t offset;

    __asm__ __volatile__("" : "+r"(value) : : "memory");
    offset = (size_t)field - gc_cards_1.base;
    if (offset < gc_cards_1.size) __atomic_store_n(gc_cards_1.table + offset / TIDEMARK_CARD, 1, __ATOMIC_RELEASE);
    /* Until the card is dirty, a collection may find the value only in this thread's registers. */
    __asm__ __volatile__("" : : "r"(value) : "memory");
}

extern __inline__ __attribute__((__gnu_inline__, __always_inline__, __artificial__)) void
tidemark_write(volatile void *field, const volatile void *value) {
    typedef const volatile void *__attribute__((__may_alias__)) any_pointer;

    *(volatile any_pointer *)field = value;
    tidemark_wrote(field, value);
}

#  define TIDEMARK_HAS_INLINE_BARRIER

#  ifdef __cplusplus
}
#  endif
#endif
#endif
