/* The interface of libgc 8.2, as Tidemark provides it.
 *
 * Most programs need only GC_MALLOC, GC_MALLOC_ATOMIC and GC_REALLOC. Any call starts the collector.
 * "The lock" is the one that every collection holds from start to end.
 *
 * Define these before the include to change what it does:
 *   GC_THREADS              redirects pthread_create and its kin (see gc_pthread_redirects.h)
 *   GC_DEBUG                makes the upper-case macros use the checking allocator
 *   TIDEMARK_NO_INLINE      makes GC_MALLOC and GC_MALLOC_ATOMIC call the library even for small constant sizes
 *   GC_INITIAL_HEAP_SIZE    and the other names in gc_init.h, for GC_INIT()
 */
#ifndef GC_H
#define GC_H

#include "gc_config_macros.h"
#include "gc_version.h"
#include "../../tidemark_inline.h"

GC_BEGIN_DECLARATIONS

typedef void *GC_PTR;
typedef unsigned long GC_word;
typedef long GC_signed_word;
typedef unsigned long GC_uintptr_t;
typedef void *(*GC_fn_type)(void *data);

#define GC_ADDR_LT(lower, higher) ((GC_word)(lower) < (GC_word)(higher))
#define GC_CAST_AWAY_CONST_PVOID(pointer) ((void *)(GC_uintptr_t)(pointer))

/* Results of the calls that register something. */
#define GC_SUCCESS 0
#define GC_DUPLICATE 1
#define GC_NO_MEMORY 2
#define GC_NO_THREADS 2
#define GC_UNIMPLEMENTED 3
#define GC_NOT_FOUND 4

/* ---- Starting ---- */

GC_API void GC_init(void);
GC_API int GC_is_init_called(void);
GC_API void GC_deinit(void);
/* Major, minor and micro version, a byte each. */
GC_API unsigned GC_get_version(void);

/* ---- Allocating ----
 * Objects are aligned to 16 bytes and never move. When memory runs out, the result is that of the
 * out-of-memory function: NULL unless the program set one. */

/* Zeroed, and scanned for pointers. */
GC_ALLOCATOR void *GC_malloc(size_t bytes);
/* Neither zeroed nor scanned. */
GC_ALLOCATOR void *GC_malloc_atomic(size_t bytes);
/* These two live until GC_free. */
GC_ALLOCATOR void *GC_malloc_uncollectable(size_t bytes);
GC_ALLOCATOR void *GC_malloc_atomic_uncollectable(size_t bytes);
/* The caller promises to keep a pointer near the object's start. */
GC_ALLOCATOR void *GC_malloc_ignore_off_page(size_t bytes);
GC_ALLOCATOR void *GC_malloc_atomic_ignore_off_page(size_t bytes);
GC_API GC_ATTR_MALLOC GC_ATTR_ALLOC_SIZE(2) void *GC_memalign(size_t alignment, size_t bytes);
/* Returns 0, EINVAL or ENOMEM. */
GC_API int GC_posix_memalign(void **result, size_t alignment, size_t bytes);
/* Aligned to the system's page. GC_pvalloc also rounds the size up to whole pages. */
GC_ALLOCATOR void *GC_valloc(size_t bytes);
GC_API GC_ATTR_MALLOC void *GC_pvalloc(size_t bytes);
GC_API GC_ATTR_MALLOC char *GC_strdup(const char *text);
GC_API GC_ATTR_MALLOC char *GC_strndup(const char *text, size_t most);
/* A chain of objects like GC_malloc's, linked through their first words. */
GC_API void *GC_malloc_many(size_t bytes);
#define GC_NEXT(object) (*(void **)(object))
/* Keeps the object's kind. A size of 0 frees it and gives NULL; a failure leaves it as it was. */
GC_API GC_ATTR_ALLOC_SIZE(2) void *GC_realloc(void *object, size_t bytes);
/* Like GC_realloc, but a failure frees the object. */
GC_API GC_ATTR_ALLOC_SIZE(2) void *GC_reallocf(void *object, size_t bytes);
/* Takes NULL or the start of an object that has no finalizer and holds no registered link. */
GC_API void GC_free(void *object);
/* Zeroes the first `bytes` of the object, or all if it has fewer, and frees it. */
GC_API void GC_freezero(void *object, size_t bytes);
/* Does nothing. A heap profiler that defines it too is called with each freed object, perhaps under the lock. */
GC_API void GC_CALLBACK GC_free_profiler_hook(void *object);

/* The start of the object that holds `address`, or NULL. */
GC_API void *GC_base(void *address);
#define GC_base_C(address) ((const void *)GC_base((void *)(GC_word)(address)))
GC_API int GC_is_heap_ptr(const void *address);
/* The bytes that the object occupies, which may be more than were asked for. */
GC_API size_t GC_size(const void *object);

/* Runs without the lock. It returns an object or NULL, or leaves by longjmp or an exception. */
typedef void *(*GC_oom_func)(size_t bytes);
GC_API GC_oom_func GC_oom_fn;
GC_API void GC_set_oom_fn(GC_oom_func);
GC_API GC_oom_func GC_get_oom_fn(void);
/* Prints a message and exits with status 1. */
GC_API void GC_abort_on_oom(void);

/* Keeps the compiler from dropping its last copy of `pointer` before this point. */
GC_API void GC_noop1(GC_word);
GC_API void GC_noop1_ptr(volatile void *);
#ifdef __GNUC__
#  define GC_reachable_here(pointer) __asm__ __volatile__("" : : "X"(pointer) : "memory")
#else
#  define GC_reachable_here(pointer) GC_noop1((GC_word)(pointer))
#endif

/* Write barriers. Tidemark needs none, so only the stores have an effect. */
GC_API void GC_ptr_store_and_dirty(void *slot, const void *value);
GC_API void GC_change_stubborn(const void *object);
GC_API void GC_end_stubborn_change(const void *object);
GC_ALLOCATOR void *GC_malloc_stubborn(size_t bytes);

/* ---- Collecting ---- */

GC_API void GC_gcollect(void);
/* Also gives every free page back to the system. */
GC_API void GC_gcollect_and_unmap(void);
/* Collects if a collection is due. Returns nonzero while there is more to do. */
GC_API int GC_collect_a_little(void);

/* Runs under the lock. A nonzero result calls the collection off. */
typedef int (*GC_stop_func)(void);
/* Returns 1 if the collection took place. */
GC_API int GC_try_to_collect(GC_stop_func);
GC_API void GC_set_stop_func(GC_stop_func);
GC_API GC_stop_func GC_get_stop_func(void);

/* These nest, and hold off GC_gcollect too. GC_dont_gc is the depth. */
GC_API void GC_disable(void);
GC_API void GC_enable(void);
GC_API int GC_is_disabled(void);
GC_API int GC_dont_gc;
/* GC_disable, after completing any incremental collection that is under way. */
GC_API void GC_finish_and_disable(void);
/* Leaves only the collections that the program asks for. */
GC_API void GC_set_disable_automatic_collection(int);
GC_API int GC_get_disable_automatic_collection(void);

/* Asks for short pauses. No page is ever protected in a way that a system call could notice. */
GC_API void GC_enable_incremental(void);
GC_API int GC_is_incremental_mode(void);
GC_API void GC_start_incremental_collection(void);
GC_API int GC_incremental_protection_needs(void);
#define GC_PROTECTS_NONE 0
#define GC_PROTECTS_POINTER_HEAP 1
#define GC_PROTECTS_PTRFREE_HEAP 2
#define GC_PROTECTS_STATIC_DATA 4
#define GC_PROTECTS_STACK 8
/* How writes are tracked in incremental mode: the ways that this library has, and the one in use. */
GC_API unsigned GC_get_supported_vdbs(void);
GC_API unsigned GC_get_actual_vdb(void);
#define GC_VDB_NONE 0
#define GC_VDB_MPROTECT 1
#define GC_VDB_MANUAL 2
#define GC_VDB_DEFAULT 4
#define GC_VDB_GWW 8
#define GC_VDB_PROC 32
#define GC_VDB_SOFT 64
#define GC_VDB_UFFDWP 128

/* Lets the heap grow by `bytes` before the next collection. Returns 0 if it cannot. */
GC_API int GC_expand_hp(size_t bytes);
/* 0 means no limit. */
GC_API void GC_set_max_heap_size(GC_word bytes);

/* No collection is under way between these, nor while `function` runs. They do not nest. */
GC_API void GC_alloc_lock(void);
GC_API void GC_alloc_unlock(void);
GC_API void *GC_call_with_alloc_lock(GC_fn_type function, void *data);
/* Takes the same lock, so readers wait for each other, and `release` makes no difference. */
GC_API void *GC_call_with_reader_lock(GC_fn_type function, void *data, int release);

/* ---- Roots ----
 * A range includes `low` and excludes `high`; neither need be aligned. */

GC_API void GC_add_roots(void *low, void *high);
/* Forgets the added ranges that lie wholly in this one. */
GC_API void GC_remove_roots(void *low, void *high);
GC_API void GC_clear_roots(void);
GC_API void GC_exclude_static_roots(void *low, void *high);
GC_API void GC_clear_exclusion_table(void);

/* Decides, under the lock, whether a module's data segment is scanned. */
typedef int (*GC_has_static_roots_func)(const char *module, void *start, size_t bytes);
GC_API void GC_register_has_static_roots_callback(GC_has_static_roots_func);

/* With interior pointers off, a pointer this far into an object still keeps it. */
GC_API void GC_register_displacement(size_t offset);

/* ---- Settings ----
 * Each has a setter and a getter, and the older ones are also variables. */

#define GC_SETTING(type, name) \
    GC_API void GC_set_##name(type); \
    GC_API type GC_get_##name(void)

/* 1 by default. With 0, a pointer in the heap or in static data must name an object's start or a
 * registered displacement, and objects get no spare byte at the end. Set it before the first allocation. */
GC_SETTING(int, all_interior_pointers);
GC_API int GC_all_interior_pointers;
/* Nonzero: static data is no root, in the program or in its libraries. */
GC_SETTING(int, no_dls);
GC_API int GC_no_dls;
/* Nonzero: report unreachable objects and keep them. */
GC_SETTING(int, find_leak);
GC_API int GC_find_leak;
/* 3 by default. A larger value collects more often, in a smaller heap. */
GC_SETTING(GC_word, free_space_divisor);
GC_API GC_word GC_free_space_divisor;
/* Nonzero: code may run from objects. Set it before the collector starts. */
GC_SETTING(int, pages_executable);
/* Nonzero: GC_gcollect acts like GC_gcollect_and_unmap. */
GC_SETTING(int, force_unmap_on_gcollect);

/* These tune Boehm's own mechanisms. docs/libgc.md says what becomes of each. */
GC_SETTING(GC_word, allocd_bytes_per_finalizer);
GC_SETTING(int, dont_expand);
GC_SETTING(int, dont_precollect);
GC_SETTING(int, full_freq);
GC_SETTING(int, manual_vdb_allowed);
GC_SETTING(int, max_prior_attempts);
GC_SETTING(GC_word, max_retries);
GC_SETTING(size_t, min_bytes_allocd);
GC_SETTING(int, mprotect_vdb_allowed);
GC_SETTING(GC_word, non_gc_bytes);
GC_SETTING(int, rate);
GC_SETTING(unsigned long, time_limit);
struct GC_timeval_s {
    unsigned long tv_ms;
    unsigned long tv_nsec;
};
GC_SETTING(struct GC_timeval_s, time_limit_tv);
#define GC_TIME_UNLIMITED 999999
GC_API int GC_dont_expand, GC_dont_precollect, GC_full_freq, GC_use_entire_heap;
GC_API GC_word GC_max_retries, GC_non_gc_bytes;
GC_API unsigned long GC_time_limit;

/* ---- Finalizers ----
 * A finalizer runs once, without the lock, after its object became unreachable. Registering replaces the
 * object's finalizer and stores the old one and its data, where the last two arguments are not NULL.
 * A NULL finalizer removes it. `data` is a root until the finalizer has run. */

typedef void (*GC_finalization_proc)(void *object, void *data);
#define GC_FINALIZER_PARAMS \
    void *object, GC_finalization_proc finalizer, void *data, GC_finalization_proc *old, void **old_data

/* Runs before the finalizers of what the object points to. An object on a cycle is never finalized. */
GC_API void GC_register_finalizer(GC_FINALIZER_PARAMS);
/* The same, but the object's pointers to itself make no cycle. */
GC_API void GC_register_finalizer_ignore_self(GC_FINALIZER_PARAMS);
/* Runs in no order, so cycles are finalized too. */
GC_API void GC_register_finalizer_no_order(GC_FINALIZER_PARAMS);
/* Waits for as long as any object that awaits finalization can reach this one. */
GC_API void GC_register_finalizer_unreachable(GC_FINALIZER_PARAMS);

/* Runs the finalizers that are ready, and returns their number. */
GC_API int GC_invoke_finalizers(void);
GC_API int GC_should_invoke_finalizers(void);
/* The most finalizers that one call runs, or 0 for no limit. GC_finalize_all sets it to 0. */
GC_SETTING(unsigned, interrupt_finalizers);
/* Nonzero: only GC_invoke_finalizers runs them. Otherwise allocation and GC_gcollect do too. */
GC_SETTING(int, finalize_on_demand);
GC_API int GC_finalize_on_demand;
/* Under finalize_on_demand, told once per collection, without the lock, that finalizers are ready. */
typedef void (*GC_finalizer_notifier_proc)(void);
GC_SETTING(GC_finalizer_notifier_proc, finalizer_notifier);
GC_API GC_finalizer_notifier_proc GC_finalizer_notifier;
/* Told of each object, under the lock, as its finalizer becomes ready. */
typedef void (*GC_await_finalize_proc)(void *object);
GC_SETTING(GC_await_finalize_proc, await_finalize_proc);
/* All that an object reaches is kept for its finalizer, whatever this says. */
GC_SETTING(int, java_finalization);
GC_API int GC_java_finalization;

/* ---- Weak references ----
 * A link is a word that the collector zeroes when its target dies. It must not itself keep the target:
 * store it in an atomic object, or hide it. A link inside an object is forgotten when that object dies. */

typedef GC_word GC_hidden_pointer;
#define GC_HIDE_POINTER(pointer) (~(GC_hidden_pointer)(pointer))
/* With threads, reveal a link's pointer only under the lock. */
#define GC_REVEAL_POINTER(hidden) ((void *)~(GC_hidden_pointer)(hidden))
/* With this pair, NULL is hidden as zero. */
#define GC_HIDE_NZ_POINTER(pointer) (0 - (GC_hidden_pointer)(pointer))
#define GC_REVEAL_NZ_POINTER(hidden) ((void *)(0 - (GC_hidden_pointer)(hidden)))
#if defined(I_HIDE_POINTERS) || defined(GC_I_HIDE_POINTERS)
#  define HIDE_POINTER GC_HIDE_POINTER
#  define REVEAL_POINTER GC_REVEAL_POINTER
#endif

/* Zeroed before any finalizer can revive `target`. GC_DUPLICATE means that the link had another target. */
GC_API int GC_general_register_disappearing_link(void **link, const void *target);
/* The target is the object that holds the link. */
GC_API int GC_register_disappearing_link(void **link);
/* Moves the registration and not the word. Gives GC_SUCCESS, GC_DUPLICATE or GC_NOT_FOUND. */
GC_API int GC_move_disappearing_link(void **link, void **new_link);
/* Returns 1 if the link was registered. */
GC_API int GC_unregister_disappearing_link(void **link);

/* The same for links that are zeroed only once no finalizer can revive the target. */
GC_API int GC_register_long_link(void **link, const void *target);
GC_API int GC_move_long_link(void **link, void **new_link);
GC_API int GC_unregister_long_link(void **link);

/* Before each collection the function says, under the lock, how each added object is to be held. */
typedef enum { GC_TOGGLE_REF_DROP, GC_TOGGLE_REF_STRONG, GC_TOGGLE_REF_WEAK } GC_ToggleRefStatus;
typedef GC_ToggleRefStatus (*GC_toggleref_func)(void *object);
GC_SETTING(GC_toggleref_func, toggleref_func);
GC_API int GC_toggleref_add(void *object, int strong);
/* For an object of the checking allocator. The function is then given its GC_base. */
GC_API int GC_debug_toggleref_add(void *object, int strong);

/* ---- Threads and stacks ----
 * A thread is scanned from its first allocation until it ends, whether or not it registers. */

/* The cold end of a stack: its highest address. */
struct GC_stack_base {
    void *mem_base;
};
typedef void *(*GC_stack_base_func)(struct GC_stack_base *base, void *data);
/* Passes a base just above the frames of `function`. */
GC_API void *GC_call_with_stack_base(GC_stack_base_func function, void *data);
/* The base of the stack that the system gave this thread. */
GC_API int GC_get_stack_base(struct GC_stack_base *base);

/* For fibers: the base that the collector now uses for this thread. Returns the thread's handle. */
GC_API void *GC_get_my_stackbottom(struct GC_stack_base *base);
/* Changes it, for this thread if `thread` is NULL. The caller holds the lock. */
GC_API void GC_set_stackbottom(void *thread, const struct GC_stack_base *base);
/* The main thread's base, read at each collection. */
GC_API char *GC_stackbottom;

GC_API void GC_allow_register_threads(void);
/* Gives GC_SUCCESS, or GC_DUPLICATE if the thread is registered already. */
GC_API int GC_register_my_thread(const struct GC_stack_base *base);
GC_API int GC_unregister_my_thread(void);
GC_API int GC_thread_is_registered(void);
GC_API void GC_register_altstack(void *stack, GC_word stack_bytes, void *altstack, GC_word altstack_bytes);

/* Collections neither signal nor wait for this thread while `function` runs. It must leave objects
 * alone, except inside GC_call_with_gc_active. The two nest. */
GC_API void *GC_do_blocking(GC_fn_type function, void *data);
GC_API void *GC_call_with_gc_active(GC_fn_type function, void *data);

/* May change the stack pointer from which a stopped thread, a pthread_t, is scanned. */
typedef void (*GC_sp_corrector_proc)(void **stack_pointer, void *thread);
GC_SETTING(GC_sp_corrector_proc, sp_corrector);

/* Takes the lock and stops every other registered thread; undoes that. */
GC_API void GC_stop_world_external(void);
GC_API void GC_start_world_external(void);
GC_SETTING(int, suspend_signal);
GC_SETTING(int, thr_restart_signal);

/* The count includes the thread that collects; 0 leaves it to the collector. */
GC_API void GC_set_markers_count(unsigned count);
GC_API void GC_start_mark_threads(void);
/* The number of markers besides the thread that collects. */
GC_API int GC_get_parallel(void);
GC_API int GC_parallel;

/* fork always works, so none of these is needed. */
GC_API void GC_set_handle_fork(int);
GC_API void GC_atfork_prepare(void);
GC_API void GC_atfork_parent(void);
GC_API void GC_atfork_child(void);

/* ---- Events and messages ---- */

typedef enum {
    GC_EVENT_START,
    GC_EVENT_MARK_START,
    GC_EVENT_MARK_END,
    GC_EVENT_RECLAIM_START,
    GC_EVENT_RECLAIM_END,
    GC_EVENT_END,
    GC_EVENT_PRE_STOP_WORLD,
    GC_EVENT_POST_STOP_WORLD,
    GC_EVENT_PRE_START_WORLD,
    GC_EVENT_POST_START_WORLD,
    GC_EVENT_THREAD_SUSPENDED,
    GC_EVENT_THREAD_UNSUSPENDED
} GC_EventType;

/* These three run under the lock, perhaps with the other threads stopped. */
typedef void (*GC_on_collection_event_proc)(GC_EventType event);
GC_SETTING(GC_on_collection_event_proc, on_collection_event);
typedef void (*GC_on_thread_event_proc)(GC_EventType event, void *thread);
GC_SETTING(GC_on_thread_event_proc, on_thread_event);
typedef void (*GC_on_heap_resize_proc)(GC_word heap_bytes);
GC_SETTING(GC_on_heap_resize_proc, on_heap_resize);
GC_API GC_on_heap_resize_proc GC_on_heap_resize;
/* Told, under the lock, of each range that has been mapped for objects. */
typedef void (*GC_on_os_get_mem_proc)(void *start, size_t bytes);
GC_SETTING(GC_on_os_get_mem_proc, on_os_get_mem);

/* A warning is a printf format that takes one word. */
typedef void (*GC_warn_proc)(char *format, GC_word argument);
GC_SETTING(GC_warn_proc, warn_proc);
GC_API void GC_ignore_warn_proc(char *format, GC_word argument);
/* Runs before the collector ends the process: with a message before abort, with NULL before exit. */
typedef void (*GC_abort_func)(const char *message);
GC_SETTING(GC_abort_func, abort_func);
GC_API void GC_set_log_fd(int descriptor);

/* ---- Statistics ----
 * Sizes are in bytes. Callbacks may read them. */

GC_API GC_word GC_get_gc_no(void);
GC_API GC_word GC_gc_no;
/* Without the pages that went back to the system, which are "unmapped". */
GC_API size_t GC_get_heap_size(void);
GC_API size_t GC_get_free_bytes(void);
GC_API size_t GC_get_unmapped_bytes(void);
GC_API size_t GC_get_memory_use(void);
GC_API size_t GC_get_obtained_from_os_bytes(void);
GC_API size_t GC_get_bytes_since_gc(void);
GC_API size_t GC_get_expl_freed_bytes_since_gc(void);
GC_API size_t GC_get_total_bytes(void);
/* Any of the arguments may be NULL. */
GC_API void GC_get_heap_usage_safe(GC_word *heap_size, GC_word *free_bytes, GC_word *unmapped_bytes,
                                   GC_word *bytes_since_gc, GC_word *total_bytes);

struct GC_prof_stats_s {
    GC_word heapsize_full;   /* with the unmapped pages */
    GC_word free_bytes_full; /* likewise */
    GC_word unmapped_bytes;
    GC_word bytes_allocd_since_gc;
    GC_word allocd_bytes_before_gc;
    GC_word non_gc_bytes;
    GC_word gc_no;
    GC_word markers_m1;
    GC_word bytes_reclaimed_since_gc;
    GC_word reclaimed_bytes_before_gc;
    GC_word expl_freed_bytes_since_gc;
    GC_word obtained_from_os_bytes;
};
/* Fills `bytes` bytes, those past the known fields with ones. Returns how many hold known fields. */
GC_API size_t GC_get_prof_stats(struct GC_prof_stats_s *stats, size_t bytes);
GC_API size_t GC_get_prof_stats_unsafe(struct GC_prof_stats_s *stats, size_t bytes);

/* The size of the object that a request for `bytes` gets; (size_t)-1 unless that is a small object. */
GC_API size_t GC_get_size_map_at(int bytes);
/* The milliseconds spent collecting since the first call. */
GC_API void GC_start_performance_measurement(void);
GC_API unsigned long GC_get_full_gc_total_time(void);
/* The nanoseconds that GC_get_full_gc_total_time has rounded off. */
GC_API unsigned long GC_get_full_gc_total_ns_frac(void);
/* Marking with the other threads stopped: the milliseconds in all, and the nanoseconds of the average pause. */
GC_API unsigned long GC_get_stopped_mark_total_time(void);
GC_API unsigned long GC_get_avg_stopped_mark_time_ns(void);

/* These describe the heap on the standard output. */
GC_API void GC_dump(void);
GC_API void GC_dump_named(const char *name);
GC_API void GC_dump_regions(void);
GC_API void GC_dump_finalization(void);

/* Visits the whole heap, and then each of its parts in the order of their addresses. */
typedef enum {
    GC_HEAP_SECTION_TYPE_FREE,
    GC_HEAP_SECTION_TYPE_PADDING,
    GC_HEAP_SECTION_TYPE_USED,
    GC_HEAP_SECTION_TYPE_UNMAPPED,
    GC_HEAP_SECTION_TYPE_FORWARDING,
    GC_HEAP_SECTION_TYPE_WHOLE_SECT
} GC_heap_section_type;
typedef void (*GC_heap_section_proc)(void *start, void *end, GC_heap_section_type type, void *data);
GC_API void GC_foreach_heap_section_inner(GC_heap_section_proc visit, void *data);

/* ---- The checking allocator ----
 * Its objects record where they were allocated and have guard words at both ends, which collections and
 * GC_debug_free check. GC_base of such an object is the start of its header. */

#define GC_EXTRAS __FILE__, __LINE__
#define GC_EXTRA_PARAMS const char *s, int i
#define GC_RETURN_ADDR ((GC_word)__builtin_return_address(0))

GC_ALLOCATOR void *GC_debug_malloc(size_t bytes, GC_EXTRA_PARAMS);
GC_ALLOCATOR void *GC_debug_malloc_atomic(size_t bytes, GC_EXTRA_PARAMS);
GC_ALLOCATOR void *GC_debug_malloc_uncollectable(size_t bytes, GC_EXTRA_PARAMS);
GC_ALLOCATOR void *GC_debug_malloc_atomic_uncollectable(size_t bytes, GC_EXTRA_PARAMS);
GC_ALLOCATOR void *GC_debug_malloc_ignore_off_page(size_t bytes, GC_EXTRA_PARAMS);
GC_ALLOCATOR void *GC_debug_malloc_atomic_ignore_off_page(size_t bytes, GC_EXTRA_PARAMS);
GC_ALLOCATOR void *GC_debug_malloc_stubborn(size_t bytes, GC_EXTRA_PARAMS);
GC_ALLOCATOR void *GC_debug_malloc_replacement(size_t bytes);
GC_ALLOCATOR void *GC_debug_malloc_uncollectable_replacement(size_t bytes);
GC_API GC_ATTR_MALLOC char *GC_debug_strdup(const char *text, GC_EXTRA_PARAMS);
GC_API GC_ATTR_MALLOC char *GC_debug_strndup(const char *text, size_t most, GC_EXTRA_PARAMS);
GC_API GC_ATTR_ALLOC_SIZE(2) void *GC_debug_realloc(void *object, size_t bytes, GC_EXTRA_PARAMS);
GC_API GC_ATTR_ALLOC_SIZE(2) void *GC_debug_realloc_replacement(void *object, size_t bytes);
GC_API GC_ATTR_ALLOC_SIZE(2) void *GC_debug_reallocf(void *object, size_t bytes, GC_EXTRA_PARAMS);
GC_API GC_ATTR_ALLOC_SIZE(2) void *GC_debug_reallocf_replacement(void *object, size_t bytes);
GC_API void GC_debug_free(void *object);
GC_API void GC_debug_freezero(void *object, size_t bytes);
GC_API void GC_debug_register_displacement(size_t offset);
GC_API void GC_debug_register_finalizer(GC_FINALIZER_PARAMS);
GC_API void GC_debug_register_finalizer_ignore_self(GC_FINALIZER_PARAMS);
GC_API void GC_debug_register_finalizer_no_order(GC_FINALIZER_PARAMS);
GC_API void GC_debug_register_finalizer_unreachable(GC_FINALIZER_PARAMS);
GC_API void GC_debug_ptr_store_and_dirty(void *slot, const void *value);
GC_API void GC_debug_change_stubborn(const void *object);
GC_API void GC_debug_end_stubborn_change(const void *object);

/* Pointer checks. Each returns its first argument, after calling its print_proc if the check fails.
 * The default procedures abort. */

/* Both point into one object, or neither points into the heap. */
GC_API void *GC_same_obj(void *pointer, void *other);
GC_API void (*GC_same_obj_print_proc)(void *pointer, void *other);
/* The collector would see a pointer stored at `slot`. */
GC_API void *GC_is_visible(void *slot);
GC_API void (*GC_is_visible_print_proc)(void *slot);
/* If it points into the heap, `pointer` would keep its object. */
GC_API void *GC_is_valid_displacement(void *pointer);
GC_API void (*GC_is_valid_displacement_print_proc)(void *pointer);
typedef void (*GC_same_obj_print_proc_t)(void *pointer, void *other);
typedef void (*GC_valid_ptr_print_proc_t)(void *pointer);
GC_SETTING(GC_same_obj_print_proc_t, same_obj_print_proc);
GC_SETTING(GC_valid_ptr_print_proc_t, is_visible_print_proc);
GC_SETTING(GC_valid_ptr_print_proc_t, is_valid_displacement_print_proc);
/* These move `*pointer` by `bytes` within its object, and return the new and the old value. */
GC_API void *GC_pre_incr(void **pointer, ptrdiff_t bytes);
GC_API void *GC_post_incr(void **pointer, ptrdiff_t bytes);

#undef GC_SETTING
#undef GC_FINALIZER_PARAMS

GC_END_DECLARATIONS

/* ---- Macros that follow GC_DEBUG ---- */

#ifdef GC_DEBUG
#  define GC_CHECKED(name) GC_debug_##name
#  define GC_CHECKED_ALLOC(name, argument) GC_debug_##name(argument, GC_EXTRAS)
#  define GC_CHECKED_INLINE(kind, name, bytes) GC_debug_##name(bytes, GC_EXTRAS)
#  define GC_CHECKED_ALLOC2(name, first, second) GC_debug_##name(first, second, GC_EXTRAS)
#  define GC_LINK_TARGET(object) GC_base((void *)(object))
#  define GC_PTR_STORE(slot, value) \
      (*(void **)GC_is_visible((void *)(slot)) = GC_is_valid_displacement((void *)(value)))
#  define GC_PTR_ADD(p, n) ((__typeof__(p))GC_same_obj((p) + (n), p))
#  define GC_PTR_STEP(step, p, n) ((__typeof__(p))step((void **)&(p), (n) * (ptrdiff_t)sizeof *(p)))
#  define GC_PRE_INCR(p, n) GC_PTR_STEP(GC_pre_incr, p, n)
#  define GC_POST_INCR(p) GC_PTR_STEP(GC_post_incr, p, 1)
#  define GC_POST_DECR(p) GC_PTR_STEP(GC_post_incr, p, -1)
#else
#  define GC_CHECKED(name) GC_##name
#  define GC_CHECKED_ALLOC(name, argument) GC_##name(argument)
#  define GC_CHECKED_INLINE(kind, name, bytes) TIDEMARK_INLINE_OR(kind, bytes, GC_all_interior_pointers != 0, GC_##name(bytes))
#  define GC_CHECKED_ALLOC2(name, first, second) GC_##name(first, second)
#  define GC_LINK_TARGET(object) (object)
#  define GC_PTR_STORE(slot, value) (*(void **)(slot) = (void *)(value))
#  define GC_PTR_ADD(p, n) ((p) + (n))
#  define GC_PRE_INCR(p, n) ((p) += (n))
#  define GC_POST_INCR(p) ((p)++)
#  define GC_POST_DECR(p) ((p)--)
#endif

#ifdef GC_DEBUG_REPLACEMENT
#  define GC_MALLOC(bytes) GC_debug_malloc_replacement(bytes)
#  define GC_REALLOC(object, bytes) GC_debug_realloc_replacement(object, bytes)
#  define GC_REALLOCF(object, bytes) GC_debug_reallocf_replacement(object, bytes)
#  define GC_MALLOC_UNCOLLECTABLE(bytes) GC_debug_malloc_uncollectable_replacement(bytes)
#else
#  define GC_MALLOC(bytes) GC_CHECKED_INLINE(LIBGC_SCANNED, malloc, bytes)
#  define GC_REALLOC(object, bytes) GC_CHECKED_ALLOC2(realloc, object, bytes)
#  define GC_REALLOCF(object, bytes) GC_CHECKED_ALLOC2(reallocf, object, bytes)
#  define GC_MALLOC_UNCOLLECTABLE(bytes) GC_CHECKED_ALLOC(malloc_uncollectable, bytes)
#endif
#define GC_MALLOC_ATOMIC(bytes) GC_CHECKED_INLINE(LIBGC_ATOMIC, malloc_atomic, bytes)
#define GC_MALLOC_ATOMIC_UNCOLLECTABLE(bytes) GC_CHECKED_ALLOC(malloc_atomic_uncollectable, bytes)
#define GC_MALLOC_IGNORE_OFF_PAGE(bytes) GC_CHECKED_ALLOC(malloc_ignore_off_page, bytes)
#define GC_MALLOC_ATOMIC_IGNORE_OFF_PAGE(bytes) GC_CHECKED_ALLOC(malloc_atomic_ignore_off_page, bytes)
#define GC_MALLOC_STUBBORN(bytes) GC_MALLOC(bytes)
#define GC_STRDUP(text) GC_CHECKED_ALLOC(strdup, text)
#define GC_STRNDUP(text, most) GC_CHECKED_ALLOC2(strndup, text, most)
#define GC_FREE(object) GC_CHECKED(free)(object)
#define GC_FREEZERO(object, bytes) GC_CHECKED(freezero)(object, bytes)
#define GC_FREEZEROALL(object) GC_FREEZERO(object, ~(size_t)0)

/* The size of an array. One that overflows becomes a size that no allocation can have. */
static __inline__ size_t GC_array_bytes(size_t count, size_t bytes) {
    const size_t most = ~(size_t)0 / 2;
    return bytes && count > most / bytes ? most : count * bytes;
}

#define GC_NEW(type) ((type *)GC_MALLOC(sizeof(type)))
#define GC_NEW_ATOMIC(type) ((type *)GC_MALLOC_ATOMIC(sizeof(type)))
#define GC_NEW_UNCOLLECTABLE(type) ((type *)GC_MALLOC_UNCOLLECTABLE(sizeof(type)))
#define GC_NEW_STUBBORN(type) GC_NEW(type)
#define GC_NEW_ARRAY(type, count) ((type *)GC_MALLOC(GC_array_bytes(count, sizeof(type))))
#define GC_NEW_ATOMIC_ARRAY(type, count) ((type *)GC_MALLOC_ATOMIC(GC_array_bytes(count, sizeof(type))))
#define GC_NEW_UNCOLLECTABLE_ARRAY(type, count) ((type *)GC_MALLOC_UNCOLLECTABLE(GC_array_bytes(count, sizeof(type))))

#define GC_REGISTER_FINALIZER GC_CHECKED(register_finalizer)
#define GC_REGISTER_FINALIZER_IGNORE_SELF GC_CHECKED(register_finalizer_ignore_self)
#define GC_REGISTER_FINALIZER_NO_ORDER GC_CHECKED(register_finalizer_no_order)
#define GC_REGISTER_FINALIZER_UNREACHABLE GC_CHECKED(register_finalizer_unreachable)
#define GC_REGISTER_DISPLACEMENT GC_CHECKED(register_displacement)
#define GC_TOGGLEREF_ADD GC_CHECKED(toggleref_add)
#define GC_GENERAL_REGISTER_DISAPPEARING_LINK(link, object) \
    GC_general_register_disappearing_link(link, GC_LINK_TARGET(object))
#define GC_REGISTER_LONG_LINK(link, object) GC_register_long_link(link, GC_LINK_TARGET(object))
/* These two take any address within the object. */
#define GC_GENERAL_REGISTER_DISAPPEARING_LINK_SAFE(link, within) \
    GC_general_register_disappearing_link(link, GC_base_C(within))
#define GC_REGISTER_LONG_LINK_SAFE(link, within) GC_register_long_link(link, GC_base_C(within))
#define GC_PTR_STORE_AND_DIRTY GC_CHECKED(ptr_store_and_dirty)
#define GC_CHANGE_STUBBORN GC_change_stubborn
#define GC_END_STUBBORN_CHANGE GC_CHECKED(end_stubborn_change)

#ifdef GC_PTHREADS
#  include "gc_pthread_redirects.h"
#endif

#include "gc_init.h"

#endif
