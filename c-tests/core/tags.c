/* With a pointer mask, tagged words keep their objects from everywhere that plain pointers do. */
// env: TIDEMARK_VERIFY=1 TIDEMARK_MARKERS=3
#include "check.h"

#define MASK ((uintptr_t)0xffffffffffff)
#define NAN_TAG ((uintptr_t)0xfffc << 48)

APART uintptr_t box(void *pointer) { return (uintptr_t)pointer | NAN_TAG; }
APART void *unbox(uintptr_t word) { return (void *)(word & MASK); }
APART uintptr_t new_boxed(probe *probe) { return box(new_probed(probe)); }
APART void plant_boxed(probe *probe, void *place) { *(volatile uintptr_t *)place = new_boxed(probe); }

static probe held;
static uintptr_t global;

static void check_place(void *place) {
    plant_boxed(&held, place);
    KEPT(&held);
    *(volatile uintptr_t *)place = 0;
    FREED(&held);
}

static void tags_hide_pointers_without_a_mask(void) { plant_boxed(&held, &global), FREED(&held); }

static void in_roots(void) {
    static __thread uintptr_t thread_local_word;
    static uintptr_t long_root[8192];
    uintptr_t local, *registered = unscanned(KIB);
    CHECK(gc_set_pointer_mask(MASK) == 0 && gc_add_roots(registered, registered + 1) == 0);
    void *places[] = {&global, &thread_local_word, &long_root[5000], &local, registered};
    for (size_t i = 0; i < COUNT(places); i++) check_place(places[i]);
}

static atomic_int step;

static void *spin_holding(void *) {
    uintptr_t word = new_boxed(&held);
    scrub();
    for (step = 1; step == 1;) USE(word);
    return 0;
}

static void in_another_threads_register(void) {
    CHECK(gc_set_pointer_mask(MASK) == 0);
    pthread_t thread = start_thread(spin_holding, 0);
    while (step == 0) sched_yield();
    KEPT(&held);
    step = 2;
    CHECK(pthread_join(thread, 0) == 0);
}

static void trace_first(const void *object, size_t, gc_tracer *tracer) { gc_visit(tracer, *(void *const *)object); }

static void in_objects(void) {
    CHECK(gc_set_pointer_mask(MASK) == 0);
    const gc_layout *layout = gc_layout_new(16, (size_t[]){0}, 1);
    void *objects[] = {gc_malloc(8), gc_malloc(1000), gc_malloc(MIB), gc_malloc_uncollectable(8), gc_malloc_layout(layout, 1),
                       gc_malloc_layout(layout, 50000), gc_malloc_kind(gc_kind_new(trace_first), 8)};
    for (size_t i = 0; i < COUNT(objects); i++) check_place(objects[i]);
}

/* Every other link is plain. One child makes a list, and two a tree. */
APART uintptr_t grow(int depth, int children) {
    uintptr_t *node = gc_malloc(3 * sizeof *node);
    node[2] = depth;
    for (int i = 0; depth > 0 && i < children; i++) node[i] = grow(depth - 1, children);
    return depth % 2 ? box(node) : (uintptr_t)node;
}

APART void check_grown(uintptr_t word, int depth, int children) {
    uintptr_t *node = unbox(word);
    CHECK(node[2] == (uintptr_t)depth);
    for (int i = 0; depth > 0 && i < children; i++) check_grown(node[i], depth - 1, children);
}

static void in_lists_and_trees(void) {
    CHECK(gc_set_pointer_mask(MASK) == 0);
    uintptr_t list = grow(2001, 1), tree = grow(15, 2);
    COLLECT(), churn(4 * MIB, 24);
    check_grown(list, 2001, 1), check_grown(tree, 15, 2);
}

/* Young objects hang from old ones while collections come of their own accord. */
static void on_dirty_pages_under(const char *setting, const char *choice) {
    enum { WORDS = 1 << 20, HELD = 64 };
    static probe young[HELD];
    setenv(setting, choice, 1);
    CHECK(gc_set_pointer_mask(MASK) == 0);
    uintptr_t *old = gc_calloc(WORDS, sizeof *old);
    COLLECT();
    uint64_t before = stats().collections;
    for (int i = 0; i < HELD; i++) plant_boxed(&young[i], &old[i * (WORDS / HELD)]), scrub(), churn(MIB, 1000);
    CHECK(stats().collections > before);
    for (int i = 0; i < HELD; i++) CHECK(is_whole(&young[i]));
    USE(old);
}

static void under_minor_collections(void) { on_dirty_pages_under("TIDEMARK_GENERATIONS", "always"); }
static void under_short_pauses(void) { on_dirty_pages_under("TIDEMARK_INCREMENTAL", "1"); }

static void ignore(void *, void *) {}

APART void give_boxed_data(void *object) { CHECK(gc_set_finalizer(object, ignore, (void *)new_boxed(&held)) == 0); }
APART gc_weak *weak_to_global(void) { return gc_weak_new((void *)global); }

static void as_finalizer_data_and_weak_targets(void) {
    CHECK(gc_set_pointer_mask(MASK) == 0);
    void *object = gc_malloc(8);
    give_boxed_data(object);
    KEPT(&held), USE(object);

    plant_boxed(&held, &global);
    gc_weak *weak = weak_to_global();
    KEPT(&held);
    global = 0;
    FREED(&held), CHECK(!gc_weak_get(weak));
}

static void masks_that_would_hide_plain_pointers_are_refused(void) {
    FAILS_WITH(EINVAL, gc_set_pointer_mask(0) == -1);
    FAILS_WITH(EINVAL, gc_set_pointer_mask(0xffffffff) == -1);
    FAILS_WITH(EINVAL, gc_set_pointer_mask(MASK & ~0x1f) == -1);
    plant(&held, &global), KEPT(&held);
}

static void a_later_mask_keeps_the_earlier_tags(void) {
    CHECK(gc_set_pointer_mask(MASK & ~0xf) == 0 && gc_set_pointer_mask(UINTPTR_MAX) == 0);
    check_place(&global);
}

TESTS(TEST(tags_hide_pointers_without_a_mask), TEST(in_roots), TEST(in_another_threads_register), TEST(in_objects),
      TEST(in_lists_and_trees), TEST(under_minor_collections), TEST(under_short_pauses),
      TEST(as_finalizer_data_and_weak_targets),
      TEST(masks_that_would_hide_plain_pointers_are_refused), TEST(a_later_mask_keeps_the_earlier_tags))
