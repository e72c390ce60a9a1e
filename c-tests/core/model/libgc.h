/* The model's interface on libgc: kinds, typed objects, batches, disappearing links, and hooks that allocate. */
#include "interface.h"

#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>

enum { BREAKS_CYCLES = false };

static GC_descr pair_layout;
static int pair_kind, whole_kind;

/* The unused rest of a batch, for each small size. */
static void *batches[64];

/* The roots that only the other-roots hook tells of. */
static void *volatile pushed_start, *volatile pushed_end;

/* The newest objects that callbacks have made. Each is the only way to a second, which holds its serial number. */
static struct cell { size_t serial, *child; } *volatile cells[16];
static atomic_bool callbacks_allocate;

/* Callbacks hold the collector's lock, so only one runs at a time. */
static void allocate_in_callback(void) {
    static size_t serial;
    if (!callbacks_allocate) return;
    for (size_t i = 0; i < COUNT(cells); i++)
        CHECK(!cells[i] || (cells[i]->serial % COUNT(cells) == i && cells[i]->child[1] == cells[i]->serial));
    serial++;
    struct cell *cell = GC_malloc(sizeof *cell);
    size_t *child = GC_malloc_atomic(16 + serial * 40 % 5000);
    if (!cell || !child) return;
    child[1] = cell->serial = serial;
    GC_PTR_STORE_AND_DIRTY(&cell->child, child);
    cells[serial % COUNT(cells)] = cell;
}

static void on_event(GC_EventType) { allocate_in_callback(); }

static void push_roots(void) {
    allocate_in_callback();
    if (pushed_end) GC_push_all(pushed_start, pushed_end);
}

static struct GC_ms_entry *mark_pairs(GC_word *object, struct GC_ms_entry *top, struct GC_ms_entry *limit, GC_word) {
    for (size_t i = 0; i < GC_size(object) / 8; i += 2) top = GC_MARK_AND_PUSH((void *)object[i], top, limit, (void **)object + i);
    return top;
}

static void start_collector(void) {
    GC_set_handle_fork(1);
    GC_set_finalize_on_demand(getenv("DEFERRED") != 0);
    GC_INIT();
    if (getenv("BARRIER")) GC_set_manual_vdb_allowed(1), GC_enable_incremental();
    GC_set_warn_proc(GC_ignore_warn_proc);
    pair_layout = GC_make_descriptor((GC_word[]){1}, 2);
    pair_kind = GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(mark_pairs), 0), 0, 1);
    whole_kind = GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
    GC_set_push_other_roots(push_roots);
    GC_set_start_callback(allocate_in_callback);
    GC_set_on_collection_event(on_event);
}

static void *forget_cells(void *) {
    callbacks_allocate = false;
    for (size_t i = 0; i < COUNT(cells); i++) cells[i] = 0;
    return 0;
}

static void drop_own_objects(void) {
    GC_call_with_alloc_lock(forget_cells, 0);
    memset(batches, 0, sizeof batches);
}

static void collect(void) { GC_gcollect(); }
static void set_collection_enabled(bool enabled) { enabled ? GC_enable() : GC_disable(); }

/* libgc leaves no room for a pointer just past an uncollectable object, and the model makes such pointers. */
static size_t padded(enum kind kind, size_t size) { return size + (kind == UNCOLLECTABLE); }

static void *take_from_batch(size_t size) {
    void **batch = &batches[size / 16];
    if (!*batch && !(*batch = GC_malloc_many(size | 15))) return errno = ENOMEM, NULL;
    void *taken = *batch;
    *batch = GC_NEXT(taken);
    GC_NEXT(taken) = 0;
    return taken;
}

static void *allocate(enum kind kind, size_t size, size_t alignment) {
    /* They begin with the first step, so that the heap's fixed part is counted without their objects. */
    callbacks_allocate = true;
    switch (kind) {
    case SCANNED:
        if (size / 16 < COUNT(batches) && roll(3) == 0) return take_from_batch(size);
        if (roll(4) == 0) return GC_generic_malloc(size, whole_kind);
        return roll(4) ? GC_malloc(size) : roll(2) ? GC_malloc_ignore_off_page(size) : GC_realloc(0, size);
    case ALIGNED: return GC_memalign(alignment, size);
    case UNCOLLECTABLE: return GC_malloc_uncollectable(padded(kind, size));
    case POINTER_FREE: return GC_malloc_atomic(size);
    case DESCRIBED: return GC_calloc_explicitly_typed(size / 16, 16, pair_layout);
    default: return GC_generic_malloc(size, pair_kind);
    }
}

static void *allocate_plainly(enum kind kind, size_t size) { return kind == SCANNED ? GC_malloc(size) : GC_malloc_atomic(size); }
static bool is_zeroed(enum kind kind) { return kind != POINTER_FREE; }

/* GC_realloc to no bytes frees, and a typed object ends with its descriptor. */
static bool can_resize(enum kind kind, size_t size) { return size > 0 && kind != DESCRIBED; }

static void *resize(enum kind kind, void *object, size_t size) {
    char *start = GC_realloc(object, padded(kind, size));
    if (start) memset(start + size, 0, padded(kind, size) - size);
    return start;
}

static void release(enum kind, void *object) { GC_free(object); }
static void wrote(const volatile void *word, const void *value) { GC_end_stubborn_change((const void *)word), USE(value); }
static void *base_of(void *pointer) { return GC_base(pointer); }
static size_t size_of(void *object) { return GC_size(object); }
static size_t slot_bytes_of(void *object) { return GC_size(object); }

static void attach_finalizer(void *object, enum finalizer order, void (*finalize)(void *, void *), void *data) {
    (order == ORDERED ? GC_register_finalizer_ignore_self : GC_register_finalizer_no_order)(object, finalize, data, 0, 0);
}

static void run_finalizers(void) { GC_invoke_finalizers(); }
static bool may_run_finalizers(void) { return true; }

/* libgc does not promise to clear a link to an uncollectable object that the program frees. */
static bool can_be_weak_target(enum kind kind) { return kind != UNCOLLECTABLE; }

static void *new_weak(char *object, size_t offset) {
    GC_hidden_pointer *link = GC_malloc_atomic(sizeof *link);
    if (!link) return 0;
    *link = GC_HIDE_POINTER(object + offset);
    CHECK(GC_general_register_disappearing_link((void **)link, object) == GC_SUCCESS);
    return link;
}

static void *reveal(void *link) { return *(GC_hidden_pointer *)link ? GC_REVEAL_POINTER(*(GC_hidden_pointer *)link) : 0; }
static char *read_weak(void *weak) { return weak ? GC_call_with_alloc_lock(reveal, weak) : 0; }

static size_t bytes_kept_by(void *) { return 0; }

static void set_root_range(void *start, void *end, bool is_root) {
    pushed_start = start;
    pushed_end = is_root ? end : 0;
}

static void set_fiber_stack(void *start, void *end, bool is_declared) { (is_declared ? GC_add_roots : GC_remove_roots)(start, end); }

static pthread_t start_mutator(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(GC_pthread_create(&thread, 0, body, argument) == 0);
    return thread;
}

static void join_mutator(pthread_t thread) { CHECK(GC_pthread_join(thread, 0) == 0); }
