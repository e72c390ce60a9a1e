/* The model's interface on tidemark.h. With ON_MALLOC, SCANNED and ALIGNED objects come from malloc. */
#include "interface.h"

static const gc_layout *pair_layout;
static int pair_kind;

static __thread bool is_in_malloc;
#define IN_MALLOC(call) ({ is_in_malloc = true; void *result = (call); is_in_malloc = false; result; })

enum { BREAKS_CYCLES = true };

static bool is_from_malloc(enum kind kind) { return ON_MALLOC && (kind == SCANNED || kind == ALIGNED); }

static void trace_pairs(const void *object, size_t size, gc_tracer *tracer) {
    for (size_t i = 0; i < size / 8; i += 2) gc_visit(tracer, ((void *const *)object)[i]);
}

static void start_collector(void) {
    if (getenv("BARRIER")) CHECK(gc_enable_write_barrier() == 0);
    gc_defer_finalizers(getenv("DEFERRED"));
    CHECK((pair_layout = gc_layout_new(16, (size_t[]){0}, 1)) && (pair_kind = gc_kind_new(trace_pairs)) >= 0);
}

static void drop_own_objects(void) {}
static void collect(void) { gc_collect(); }
static void set_collection_enabled(bool enabled) { enabled ? gc_enable() : gc_disable(); }

static void *allocate(enum kind kind, size_t size, size_t alignment) {
    if (is_from_malloc(kind) && kind == ALIGNED) return IN_MALLOC(aligned_alloc(alignment, size));
    if (is_from_malloc(kind)) return IN_MALLOC(roll(4) ? malloc(size) : roll(2) ? calloc(size, 1) : realloc(0, size));
    switch (kind) {
    case SCANNED: return roll(4) ? gc_malloc(size) : roll(2) ? gc_calloc(size, 1) : gc_realloc(0, size);
    case ALIGNED: return gc_aligned_alloc(alignment, size);
    case UNCOLLECTABLE: return gc_malloc_uncollectable(size);
    case POINTER_FREE: return gc_malloc_atomic(size);
    case DESCRIBED: return gc_malloc_layout(pair_layout, size / 16);
    default: return gc_malloc_kind(pair_kind, size);
    }
}

static void *allocate_plainly(enum kind kind, size_t size) {
    if (is_from_malloc(kind)) return IN_MALLOC(calloc(size, 1));
    return kind == SCANNED ? gc_malloc(size) : gc_malloc_atomic(size);
}

static bool is_zeroed(enum kind kind) { return kind != POINTER_FREE && !is_from_malloc(kind); }

/* realloc to no bytes frees. */
static bool can_resize(enum kind kind, size_t size) { return size > 0 || !is_from_malloc(kind); }

static void *resize(enum kind kind, void *object, size_t size) {
    return is_from_malloc(kind) ? IN_MALLOC(realloc(object, size)) : gc_realloc(object, size);
}

static void release(enum kind kind, void *object) { is_from_malloc(kind) ? free(object) : gc_free(object); }
static void wrote(const volatile void *word, const void *value) { gc_wrote((const void *)word, value); }
static void *base_of(void *pointer) { return gc_base(pointer); }
static size_t size_of(void *object) { return gc_size(object); }
static size_t slot_bytes_of(void *object) { return (gc_size(object) + 16) / 16 * 16; }

static void attach_finalizer(void *object, enum finalizer order, void (*finalize)(void *, void *), void *data) {
    CHECK((order == ORDERED ? gc_set_finalizer : gc_set_finalizer_unordered)(object, finalize, data) == 0);
}

static void run_finalizers(void) { gc_run_finalizers(); }
static bool may_run_finalizers(void) { return !is_in_malloc; }
static bool can_be_weak_target(enum kind) { return true; }

/* Half of the weak references are ephemerons, marked by their lowest bit. Each one's value points to its key. */
typedef struct { char *key; uintptr_t negated_key; } mirror;
enum { MIRROR_BYTES = 32 };
static gc_ephemeron *ephemeron_of(void *weak) { return (uintptr_t)weak % 2 ? (gc_ephemeron *)((char *)weak - 1) : 0; }

static void *new_weak(char *object, size_t offset) {
    if (roll(2)) return gc_weak_new(object + offset);
    mirror *value = gc_malloc(sizeof *value);
    if (!value) return 0;
    *value = (mirror){object + offset, -(uintptr_t)(object + offset)};
    char *made = (char *)gc_ephemeron_new(value->key, value);
    return made ? made + 1 : 0;
}

static char *read_weak(void *weak) {
    if (!ephemeron_of(weak)) return gc_weak_get(weak);
    mirror *value = gc_ephemeron_value(ephemeron_of(weak));
    if (!value) return CHECK(!gc_ephemeron_key(ephemeron_of(weak))), NULL;
    CHECK(gc_base(value) == value && value->negated_key == -(uintptr_t)value->key);
    return value->key;
}

static size_t bytes_kept_by(void *weak) { return gc_ephemeron_key(ephemeron_of(weak)) ? MIRROR_BYTES : 0; }

static void set_root_range(void *start, void *end, bool is_root) {
    if (is_root) CHECK(gc_add_roots(start, end) == 0);
    else gc_remove_roots(start, end);
}

static void set_fiber_stack(void *start, void *end, bool is_declared) {
    if (is_declared) CHECK(gc_add_stack(start, end, 0) == 0);
    else gc_remove_stack(start, end);
}

static pthread_t start_mutator(void *(*body)(void *), void *argument) { return start_thread(body, argument); }
static void join_mutator(pthread_t thread) { CHECK(pthread_join(thread, 0) == 0); }
