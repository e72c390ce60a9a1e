/* For language runtimes: kinds of object with layouts of their own, and roots that the runtime finds. */
#ifndef GC_MARK_H
#define GC_MARK_H

#include "gc.h"

GC_BEGIN_DECLARATIONS

/* ---- Descriptors ----
 * A descriptor says where an object's pointers are. Its low two bits choose the form. */

#define GC_DS_TAG_BITS 2
#define GC_DS_TAGS 3
/* The descriptor is the number of bytes to scan. */
#define GC_DS_LENGTH 0
/* Each bit stands for a word that may be a pointer, the top bit for the first word. */
#define GC_DS_BITMAP 1
/* A mark procedure finds them. */
#define GC_DS_PROC 2
/* The rest is an offset. If it is not negative, the real descriptor lies at that offset in the object.
 * Otherwise it lies -offset - GC_INDIR_PER_OBJ_BIAS bytes into what the first word points to. */
#define GC_DS_PER_OBJECT 3
#define GC_INDIR_PER_OBJ_BIAS 16

#define GC_LOG_MAX_MARK_PROCS 6
#define GC_MAX_MARK_PROCS 64
/* GC_new_proc gives no index below this, so that compilers can fix those. */
#define GC_RESERVED_MARK_PROCS 8
#define GC_GCJ_RESERVED_MARK_PROC_INDEX 0
#define GC_MAKE_PROC(index, env) (((GC_word)(env) * GC_MAX_MARK_PROCS + (index)) << GC_DS_TAG_BITS | GC_DS_PROC)

/* ---- Mark procedures ----
 * One is called with the other threads stopped, perhaps on several marker threads at once, and perhaps
 * for an object that is still all zero. It passes each pointer to GC_MARK_AND_PUSH, and returns what
 * the last such call returned. `top` and `limit` are opaque. */

#if !defined(GC_BUILD) && !defined(NOT_GCBUILD)
struct GC_ms_entry {
    void *opaque;
};
#else
struct GC_ms_entry;
#endif
typedef struct GC_ms_entry *(*GC_mark_proc)(GC_word *object, struct GC_ms_entry *top, struct GC_ms_entry *limit,
                                            GC_word env);
#define GC_PROC_BYTES 100

/* Takes any word as `pointer`. `slot` is where that was found, and is not used. */
GC_API struct GC_ms_entry *GC_mark_and_push(void *pointer, struct GC_ms_entry *top, struct GC_ms_entry *limit,
                                            void **slot);
/* Every object lies between these two. */
GC_API void *GC_least_plausible_heap_addr, *GC_greatest_plausible_heap_addr;
#define GC_MARK_AND_PUSH(pointer, top, limit, slot) \
    ((GC_word)(pointer) < (GC_word)GC_least_plausible_heap_addr || \
             (GC_word)(pointer) > (GC_word)GC_greatest_plausible_heap_addr \
         ? (top) \
         : GC_mark_and_push(pointer, top, limit, slot))

/* Returns the index for GC_MAKE_PROC. Here and below, the _inner form is for holders of the lock. */
GC_API unsigned GC_new_proc(GC_mark_proc procedure);
GC_API unsigned GC_new_proc_inner(GC_mark_proc procedure);
/* GC_init_gcj_malloc with exact types. `descriptor_offset` must be GC_GCJ_MARK_DESCR_OFFSET. */
GC_API void GC_init_gcj_malloc_mp(unsigned index, GC_mark_proc procedure, size_t descriptor_offset);
#define GC_GCJ_MARK_DESCR_OFFSET sizeof(void *)

/* Called with the other threads stopped whenever nothing is left to trace, until it pushes no unmarked object.
 * It can push the values of those ephemerons whose keys GC_is_marked finds marked. Returns the new `top`. */
typedef struct GC_ms_entry *(*GC_on_mark_stack_empty_proc)(struct GC_ms_entry *top, struct GC_ms_entry *limit);
GC_API void GC_set_on_mark_stack_empty(GC_on_mark_stack_empty_proc callback);
GC_API GC_on_mark_stack_empty_proc GC_get_on_mark_stack_empty(void);

/* ---- Tagged pointers ----
 * A word also keeps the object at (word & mask) << shift. Set both before the first such word is made. */

GC_API void GC_set_pointer_mask(GC_word mask);
GC_API GC_word GC_get_pointer_mask(void);
GC_API void GC_set_pointer_shift(unsigned shift);
GC_API unsigned GC_get_pointer_shift(void);

/* ---- Kinds ----
 * 0 is atomic, 1 normal, 2 uncollectable and 3 atomic uncollectable. */

/* The first argument for GC_new_kind. */
GC_API void **GC_new_free_list(void);
GC_API void **GC_new_free_list_inner(void);
/* With `add_size`, each object's size is added to `descriptor`. With `zeroed`, new objects are zeroed. */
GC_API unsigned GC_new_kind(void **free_list, GC_word descriptor, int add_size, int zeroed);
GC_API unsigned GC_new_kind_inner(void **free_list, GC_word descriptor, int add_size, int zeroed);

GC_ALLOCATOR void *GC_generic_malloc(size_t bytes, int kind);
GC_ALLOCATOR void *GC_generic_malloc_ignore_off_page(size_t bytes, int kind);
GC_ALLOCATOR void *GC_generic_malloc_uncollectable(size_t bytes, int kind);
GC_ALLOCATOR void *GC_debug_generic_malloc(size_t bytes, int kind, GC_EXTRA_PARAMS);
#define GC_GENERIC_MALLOC(bytes, kind) GC_CHECKED_ALLOC2(generic_malloc, bytes, kind)
/* Takes any kind that GC_get_kind_and_size gives, except those of typed and gcj objects. */
GC_ALLOCATOR void *GC_generic_or_special_malloc(size_t bytes, int kind);
GC_ALLOCATOR void *GC_debug_generic_or_special_malloc(size_t bytes, int kind, GC_EXTRA_PARAMS);
#define GC_GENERIC_OR_SPECIAL_MALLOC(bytes, kind) GC_CHECKED_ALLOC2(generic_or_special_malloc, bytes, kind)
/* `bytes` may be NULL. */
GC_API int GC_get_kind_and_size(const void *object, size_t *bytes);

/* Names an object's type for reports, in a string of at most GC_TYPE_DESCR_LEN bytes. */
typedef void (*GC_describe_type_fn)(void *object, char *name);
#define GC_TYPE_DESCR_LEN 40
GC_API void GC_register_describe_type_fn(int kind, GC_describe_type_fn describe);

/* The checking allocator's header, which mark procedures have to step over. */
GC_API GC_ATTR_CONST size_t GC_get_debug_header_size(void);
GC_API size_t GC_debug_header_size;
#define GC_USR_PTR_FROM_BASE(base) ((void *)((char *)(base) + GC_get_debug_header_size()))

/* ---- Hooks ---- */

/* Runs under the lock as a collection starts, on the thread that collects. It must not allocate. */
typedef void (*GC_start_callback_proc)(void);
GC_API void GC_set_start_callback(GC_start_callback_proc);
GC_API GC_start_callback_proc GC_get_start_callback(void);

/* Runs once per collection, with the other threads stopped. It should call the procedure it replaced. */
typedef void (*GC_push_other_roots_proc)(void);
GC_API void GC_set_push_other_roots(GC_push_other_roots_proc);
GC_API GC_push_other_roots_proc GC_get_push_other_roots(void);

/* That procedure names its roots with these. The eager form is for stacks: it has read the range when
 * it returns, and any pointer into an object counts. */
GC_API void GC_push_all(void *low, void *high);
GC_API void GC_push_all_eager(void *low, void *high);
GC_API void GC_push_conditional(void *low, void *high, int even_if_unchanged);
GC_API void GC_push_finalizer_structures(void);
/* Pushes the pointers that a descriptor finds at `start`, which need not be in the heap. */
GC_API void GC_push_obj_descr(void *start, GC_word descriptor);
/* The forms for callbacks that are given a mark stack. They return the new `top`. */
GC_API struct GC_ms_entry *GC_ms_push_all(void *low, void *high, struct GC_ms_entry *top, struct GC_ms_entry *limit);
GC_API struct GC_ms_entry *GC_ms_push_obj_descr(void *start, GC_word descriptor, struct GC_ms_entry *top,
                                                struct GC_ms_entry *limit);

/* Passes the caller's registers, and its stack up to `base`, to `push`. `cold_frame` is not used. */
typedef void (*GC_custom_push_proc)(void **low, void **high, void *data, unsigned hint);
/* The hint that a range must be read before `push` returns. */
#define GC_CUSTOM_PUSH_HINT_EAGER 1U
GC_API void GC_custom_push_regs_and_stack(GC_custom_push_proc push, void *data, const struct GC_stack_base *base,
                                          void *cold_frame);

/* ---- Marks ----
 * The caller holds the lock. Setting a mark keeps the object, but not what it points to. */

GC_API int GC_is_marked(const void *object);
GC_API void GC_set_mark_bit(const void *object);
GC_API void GC_clear_mark_bit(const void *object);
/* Visits the objects that the last collection kept. */
typedef void (*GC_reachable_object_proc)(void *object, size_t bytes, void *data);
GC_API void GC_enumerate_reachable_objects_inner(GC_reachable_object_proc visit, void *data);

/* Whether `address` is in static data that the collector found by itself. */
GC_API int GC_is_tmp_root(void *address);
/* Zeroes some dead stack below the caller, and returns `result`. */
GC_API void *GC_clear_stack(void *result);

/* ---- Blocks ----
 * Objects of one size and kind lie together in a run of blocks, which is known by its first. */

struct GC_hblk_s;
GC_API GC_ATTR_CONST size_t GC_get_hblk_size(void);
/* Visits each run that holds objects. */
typedef void (*GC_walk_hblk_fn)(struct GC_hblk_s *run, void *data);
GC_API void GC_apply_to_all_blocks(GC_walk_hblk_fn visit, void *data);
/* Visits each free run. `list` is always 0. */
typedef void (*GC_walk_free_blk_fn)(struct GC_hblk_s *run, int list, void *data);
GC_API void GC_iterate_free_hblks(GC_walk_free_blk_fn visit, void *data);
/* The end of the first free blocks in the range that are avoided because of a false pointer, or NULL. */
GC_API struct GC_hblk_s *GC_is_black_listed(struct GC_hblk_s *start, size_t bytes);
/* The marked objects in the run that holds `object`. */
GC_API unsigned GC_count_set_marks_in_hblk(const void *object);

GC_END_DECLARATIONS

#endif
