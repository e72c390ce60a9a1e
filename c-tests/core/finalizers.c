/* Finalizers and weak references. */
// env: TIDEMARK_VERIFY=1
#include "check.h"

typedef struct node { struct node *next; char name; } node;
static char order[16];
static void *volatile root;
static probe held;

static void note(void *object, void *) {
    node *dying = object;
    CHECK(gc_base(dying) == dying && (!dying->next || dying->next->name));
    order[strlen(order)] = dying->name;
}

/* Nodes with these names, each pointing to the next. The last one points to the one at `loop`, if any. */
APART void make_chain(const char *names, int loop, int (*set)(void *, gc_finalizer, void *)) {
    node *nodes[8] = {0};
    int count = strlen(names);
    for (int i = 0; i < count; i++) (nodes[i] = gc_malloc(sizeof(node)))->name = names[i], CHECK(!set(nodes[i], note, 0));
    for (int i = 0; i < count; i++) nodes[i]->next = i + 1 < count ? nodes[i + 1] : loop >= 0 ? nodes[loop] : 0;
    root = nodes[0];
}

#define ORDER_IS(names) (COLLECT(), CHECK(!strcmp(order, names)))

static void ordered_finalizers_run_once_and_referrers_first(void) {
    make_chain("abc", -1, gc_set_finalizer);
    ORDER_IS("");
    root = 0;
    ORDER_IS("a"), ORDER_IS("ab"), ORDER_IS("abc"), ORDER_IS("abc");
    CHECK(stats().live_bytes == 0);
}

/* Only an explicit collection looks for cycles at once, so the others order finalizers by other code. */
static void automatic_collections_keep_the_order_too(void) {
    make_chain("cba", -1, gc_set_finalizer), root = 0;
    for (size_t seen = 0; seen < 3; seen = strlen(order)) {
        uint64_t before = stats().collections;
        scrub(), churn(4 * KIB, 1000);
        CHECK(strlen(order) - seen <= stats().collections - before && stats().collections < 200);
    }
    CHECK(!strcmp(order, "cba"));
}

APART void hang_below_the_cycle(void) {
    node *cycle = ((node *)root)->next, **both = gc_malloc(2 * sizeof *both);
    make_chain("yz", -1, gc_set_finalizer);
    both[0] = cycle->next, both[1] = root;
    cycle->next = (node *)both;
}

static void an_ordered_cycle_is_finalized_after_its_referrers_and_before_its_referents(void) {
    make_chain("s", 0, gc_set_finalizer), root = 0;
    ORDER_IS("s");
    make_chain("axxx", 1, gc_set_finalizer), hang_below_the_cycle(), root = 0;
    ORDER_IS("sa"), ORDER_IS("saxxx"), ORDER_IS("saxxxy"), ORDER_IS("saxxxyz"), ORDER_IS("saxxxyz");
    CHECK(stats().live_bytes == 0);
}

static long ring_members;
static void count_member(void *, void *) { ring_members++; }

APART void make_ring(int length) {
    node *first = gc_malloc(sizeof *first), *last = first;
    for (int i = 0; i < length; i++) {
        CHECK(!gc_set_finalizer(last, count_member, 0));
        last = last->next = i + 1 < length ? gc_malloc(sizeof *last) : first;
    }
}

static void ordered_cycles_of_any_length_do_not_pile_up(void) {
    make_ring(300000);
    COLLECT();
    CHECK(ring_members == 300000);
    for (int i = 0; i < 500000; i++) make_ring(2);
    CHECK(ring_members > 800000);
}

static void unordered_finalizers_run_on_cycles(void) {
    make_chain("xxx", 0, gc_set_finalizer_unordered), root = 0;
    ORDER_IS("xxx"), ORDER_IS("xxx");
    CHECK(stats().live_bytes == 0);
}

static int revivals;
static void revive(void *object, void *) { root = object, revivals++, churn(64 * KIB, PROBED_SIZE), gc_collect(); }

APART void make_revivable(probe *self, int (*set)(void *, gc_finalizer, void *)) {
    void **object = watch(self, gc_malloc(16), 0);
    *object = memset(gc_malloc(PROBED_SIZE), CANARY, PROBED_SIZE);
    CHECK(set(object, revive, 0) == 0);
}

APART void watch_child_of_root(void) {
    CHECK(filled_with(*(void **)root, CANARY, PROBED_SIZE));
    watch(&held, *(void **)root, PROBED_SIZE);
}

static void a_finalizer_may_revive_its_object_but_not_weak_references(void) {
    for (int round = 1; round <= 2; round++) {
        probe self;
        make_revivable(&self, round == 1 ? gc_set_finalizer : gc_set_finalizer_unordered);
        FREED(&self);
        CHECK(root && revivals == round);
        watch_child_of_root();
        KEPT(&held);
        root = 0;
        FREED(&held);
        CHECK(revivals == round);
    }
}

static void check_data(void *, void *data) { CHECK(filled_with(data, CANARY, PROBED_SIZE)), strcat(order, "d"); }
APART void make_with_data(void) { CHECK(gc_set_finalizer(root = gc_malloc(8), check_data, new_probed(&held)) == 0); }

static void data_lives_until_a_deferred_finalizer_has_run(void) {
    gc_defer_finalizers(true);
    make_with_data();
    KEPT(&held);
    root = 0;
    KEPT(&held), KEPT(&held);
    CHECK(!*order && gc_run_finalizers() == 1 && gc_run_finalizers() == 0);
    FREED(&held);
    ORDER_IS("d");
}

APART void change_finalizers(void) {
    make_chain("c", -1, gc_set_finalizer), CHECK(gc_set_finalizer(root, 0, 0) == 0);
    make_chain("f", -1, gc_set_finalizer), gc_free(root);
    make_with_data(), CHECK(gc_set_finalizer(root, note, 0) == 0);
    ((node *)(root = gc_realloc(root, 5000)))->name = 'm';
    FAILS_WITH(EINVAL, gc_set_finalizer((char *)root + 8, note, 0) == -1);
    FAILS_WITH(EINVAL, gc_set_finalizer(order, note, 0) == -1);
}

static void finalizers_can_be_removed_replaced_cancelled_and_moved(void) {
    change_finalizers();
    ORDER_IS("");
    root = 0;
    ORDER_IS("m"), ORDER_IS("m");
}

static int freed_by_others;
static void free_next(void *object, void *) { freed_by_others++, gc_free(((node *)object)->next); }

static int set_to_free_next(void *object, gc_finalizer, void *) { return gc_set_finalizer_unordered(object, free_next, 0); }

static void freeing_an_object_cancels_a_finalizer_that_is_already_due(void) {
    make_chain("ab", 0, set_to_free_next), root = 0;
    COLLECT();
    CHECK(freed_by_others == 1);
}

static size_t finalized;
static void count(void *, void *) { finalized++, CHECK(gc_malloc(24)); }

static void allocation_alone_runs_finalizers(void) {
    enum { MANY = 100000 };
    for (int i = 0; i < MANY; i++) CHECK(gc_set_finalizer(gc_malloc(200), count, 0) == 0);
    CHECK(finalized > MANY / 2);
    COLLECT();
    CHECK(finalized == MANY);
}

APART void watch_the_middle(void) { held.weak = gc_weak_new((char *)(root = gc_malloc(100)) + 50); }
APART bool names_the_middle(void) { return gc_weak_get(held.weak) == (char *)root + 50; }

static void weak_references_may_point_anywhere(void) {
    gc_weak *outside = gc_weak_new(order), *null = gc_weak_new(0);
    watch_the_middle();
    COLLECT();
    CHECK(names_the_middle());
    root = 0;
    FREED(&held);
    CHECK(gc_weak_get(outside) == order && !gc_weak_get(null));
}

APART void drop_weak_references(void) {
    root = gc_malloc(8);
    for (int i = 0; i < 1000; i++) gc_weak_new(root);
}

static void a_dead_weak_reference_is_not_written_to(void) {
    char *successors[2000];
    drop_weak_references();
    COLLECT();
    for (size_t i = 0; i < COUNT(successors); i++) successors[i] = memset(gc_malloc_atomic(15), CANARY, 15);
    root = 0;
    COLLECT();
    for (size_t i = 0; i < COUNT(successors); i++) CHECK(filled_with(successors[i], CANARY, 15));
}

APART void watch_and_free(void *(*allocate)(size_t), size_t size) {
    gc_free(watch(&held, allocate(size), size));
    root = allocate(size);
}

static void a_weak_reference_to_a_freed_object_is_cleared(void) {
    for (size_t size = 10; size < MIB; size *= 100) {
        watch_and_free(gc_malloc, size);
        FREED(&held);
        watch_and_free(gc_malloc_uncollectable, size);
        FREED(&held);
    }
}

APART void watch_the_end_and_shrink(void) {
    held.weak = gc_weak_new((char *)(root = gc_malloc(MIB)) + MIB - 1);
    root = gc_realloc(root, MIB / 8);
}

static void a_weak_reference_to_the_part_that_resizing_cuts_off_is_cleared(void) {
    watch_the_end_and_shrink();
    root = 0;
    FREED(&held);
}

static uintptr_t hidden;

APART void hide(void *object) { hidden = ~(uintptr_t)memset(object, CANARY, PROBED_SIZE); }

static void collect_with_the_object_hidden(void *object, void *) {
    hide(object);
    collect_and_reuse();
    CHECK(filled_with((void *)~hidden, CANARY, PROBED_SIZE));
}

APART void make_hiding_object(void) { CHECK(!gc_set_finalizer(gc_malloc(PROBED_SIZE), collect_with_the_object_hidden, 0)); }

static void an_object_lives_until_its_finalizer_returns(void) {
    make_hiding_object();
    COLLECT();
    CHECK(hidden);
}

TESTS(TEST(an_object_lives_until_its_finalizer_returns), TEST(ordered_finalizers_run_once_and_referrers_first),
      TEST(automatic_collections_keep_the_order_too),
      TEST(an_ordered_cycle_is_finalized_after_its_referrers_and_before_its_referents),
      TEST(ordered_cycles_of_any_length_do_not_pile_up),
      TEST(unordered_finalizers_run_on_cycles), TEST(a_finalizer_may_revive_its_object_but_not_weak_references),
      TEST(data_lives_until_a_deferred_finalizer_has_run), TEST(finalizers_can_be_removed_replaced_cancelled_and_moved),
      TEST(freeing_an_object_cancels_a_finalizer_that_is_already_due), TEST(allocation_alone_runs_finalizers),
      TEST(weak_references_may_point_anywhere), TEST(a_dead_weak_reference_is_not_written_to),
      TEST(a_weak_reference_to_a_freed_object_is_cleared), TEST(a_weak_reference_to_the_part_that_resizing_cuts_off_is_cleared))
