/* Every order of finalization, short and long links, and toggle references. */
// link: shared
// env:
// env: TIDEMARK_VERIFY=1 TIDEMARK_GENERATIONS=always
// env: TIDEMARK_VERIFY=1 GC_ENABLE_INCREMENTAL=1 TIDEMARK_PAUSE_GOAL=0.1
#include "scenario.h"

#include <gc/javaxfc.h>
#include <setjmp.h>

typedef void registration(void *, GC_finalization_proc, void *, GC_finalization_proc *, void **);
struct node { struct node *next; uintptr_t serial; };
static int first_ran, second_ran, notified, awaited;
static void *volatile held[MANY];
static registration *first_order, *second_order;
static enum { ALONE, SELF, CHAIN, CYCLE } shape;

static void count(void *object, void *counter) { ++*(int *)counter; }

static void make_pair(int i) {
    struct node *first = GC_NEW(struct node), *second = GC_NEW(struct node);
    first->next = shape == ALONE ? 0 : shape == SELF ? first : second;
    if (shape == CYCLE) second->next = first;
    first_order(first, count, &first_ran, 0, 0);
    if (second_order) second_order(second, count, &second_ran, 0, 0);
}

static void drop_pairs(int wanted_shape, registration *first, registration *second) {
    GC_INIT();
    shape = wanted_shape, first_order = first, second_order = second, first_ran = second_ran = 0;
    repeat(make_pair);
    collect_once();
}

static void second_follows_a_collection_later(registration *first, registration *second) {
    drop_pairs(CHAIN, first, second);
    MUST(first_ran >= MOST && second_ran == 0);
    collect_once();
    MUST(second_ran >= MOST);
}

static void ordered_finalizers_take_one_collection_for_each_link(void) {
    second_follows_a_collection_later(GC_register_finalizer, GC_register_finalizer_no_order);
}

static int warnings;
static void count_warning(char *format, GC_word) { warnings += strstr(format, "Finalization cycle") != 0; }

static void ordered_cycles_are_never_finalized(void) {
    GC_set_warn_proc(count_warning);
    drop_pairs(SELF, GC_register_finalizer, 0);
    MUST(first_ran == 0 && warnings == 1);
    drop_pairs(CYCLE, GC_register_finalizer_ignore_self, GC_register_finalizer_ignore_self);
    hz_collect();
    MUST(first_ran == 0 && second_ran == 0);
    drop_pairs(SELF, GC_register_finalizer_ignore_self, 0);
    MUST(first_ran >= MOST);
}

static void unordered_cycles_go_in_one_collection(void) {
    drop_pairs(CYCLE, GC_register_finalizer_no_order, GC_register_finalizer_no_order);
    MUST(first_ran >= MOST && second_ran >= MOST);
}

static void unreachable_finalizers_wait_for_unordered_ones(void) {
    second_follows_a_collection_later(GC_register_finalizer_no_order, GC_register_finalizer_unreachable);
}

static void registering_replaces_and_data_is_a_root(void) {
    GC_finalization_proc old = count;
    void *old_data = &old;
    hz_set *data = hz_track("finalizer data", MANY);
    GC_INIT();
    GC_register_finalizer(&old, count, 0, &old, &old_data); /* not an object */
    MUST(!old && !old_data);
    for (int i = 0; i < MANY; i++) {
        GC_register_finalizer(held[i] = GC_malloc(16), count, &first_ran, &old, &old_data);
        MUST(!old && !old_data);
        GC_register_finalizer_no_order(held[i], count, hz_new(data), &old, &old_data);
        MUST(old == count && old_data == &first_ran);
    }
    hz_collect();
    KEPT(data);
    for (int i = 0; i < MANY; held[i++] = 0) GC_register_finalizer(held[i], 0, 0, 0, 0);
    hz_collect();
    GONE(data);
    MUST(first_ran == 0);
}

static void notify(void) { notified += GC_malloc(100000) != 0; }
static void await(void *object) { awaited++; }

static void on_demand_they_wait_for_the_program(void) {
    GC_set_finalize_on_demand(1);
    GC_set_finalizer_notifier(notify);
    GC_set_await_finalize_proc(await);
    drop_pairs(ALONE, GC_register_finalizer, 0);
    MUST(first_ran == 0 && notified == 1 && awaited >= MOST && GC_should_invoke_finalizers());
    hz_collect();
    MUST(first_ran == 0 && GC_invoke_finalizers() == awaited && first_ran == awaited);
    MUST(!GC_should_invoke_finalizers());
}

static void allocation_alone_runs_them(void) {
    GC_INIT();
    first_order = GC_register_finalizer;
    repeat(make_pair);
    for (int i = 0; i < 200 && first_ran < MOST; i++) hz_churn(MB);
    MUST(first_ran >= MOST);
}

static jmp_buf escape;
static void jump_out(void *object, void *data) { longjmp(escape, 1); }
static void make_jumper(int i) { GC_register_finalizer(GC_malloc(16), jump_out, 0, 0, 0); }

static void a_finalizer_that_jumps_out_does_not_hold_up_the_rest(void) {
    static int jumps;
    repeat(make_jumper);
    if (setjmp(escape)) jumps++;
    for (int i = 0; i < 20 && jumps < 3; i++) collect_once();
    MUST(jumps == 3);
}

static void register_another(void *object, void *data) { GC_register_finalizer(object, count, data, 0, 0); }

static void finalize_all_reaches_live_objects_and_new_finalizers(void) {
    GC_INIT();
    for (int i = 0; i < MANY; i++) GC_register_finalizer(held[i] = GC_malloc(16), register_another, &first_ran, 0, 0);
    GC_finalize_all();
    MUST(first_ran == MANY);
}

static void **short_links, **long_links;

static int zeroes(void **links) {
    int count = 0;
    for (int i = 0; i < MANY; i++) count += !links[i];
    return count;
}

static void revive(void *object, void *i) { held[(uintptr_t)i] = object; }

static void make_linked(int i) {
    struct node *owner = GC_NEW(struct node);
    short_links[i] = long_links[i] = owner->next = GC_NEW(struct node);
    MUST(!GC_general_register_disappearing_link(&short_links[i], owner->next));
    MUST(!GC_register_long_link(&long_links[i], owner->next));
    GC_register_finalizer_no_order(owner, revive, (void *)(uintptr_t)i, 0, 0);
}

static void short_links_go_before_revival_and_long_links_after(void) {
    short_links = GC_malloc_atomic(MANY * sizeof(void *)), long_links = hz_map(MANY * sizeof(void *));
    repeat(make_linked);
    collect_once();
    MUST(zeroes(short_links) >= MOST && zeroes(long_links) == 0);
    memset((void *)held, 0, sizeof held);
    collect_once();
    MUST(zeroes(long_links) >= MOST);
}

static void make_moved(int i) {
    void *target = short_links[i] = long_links[i] = GC_malloc(16);
    MUST(GC_general_register_disappearing_link(&short_links[i], held[0]) == GC_SUCCESS);
    MUST(GC_general_register_disappearing_link(&short_links[i], target) == GC_DUPLICATE);
    MUST(GC_move_disappearing_link(&short_links[i], &short_links[i]) == GC_SUCCESS);
    MUST(GC_move_long_link(&short_links[i], &long_links[i]) == GC_NOT_FOUND);
    MUST(GC_move_disappearing_link(&short_links[i], &long_links[i]) == GC_SUCCESS);
    MUST(GC_general_register_disappearing_link(&short_links[i], target) == GC_SUCCESS);
    MUST(GC_move_disappearing_link(&short_links[i], &long_links[i]) == GC_DUPLICATE);
    MUST(!GC_unregister_long_link(&short_links[i]) && GC_unregister_disappearing_link(&short_links[i]));
    MUST(!GC_unregister_disappearing_link(&short_links[i]));
}

static void links_move_and_change_target(void) {
    held[0] = GC_malloc(16);
    short_links = hz_map(MANY * sizeof(void *)), long_links = hz_map(MANY * sizeof(void *));
    repeat(make_moved);
    collect_once();
    MUST(zeroes(short_links) == 0 && zeroes(long_links) >= MOST);
}

static void make_holder(int i) {
    void **holder = GC_malloc_atomic(16);
    MUST(!GC_general_register_disappearing_link(holder, held[i] = GC_malloc(16)));
    MUST(!GC_register_long_link(holder + 1, held[i]));
}

static void a_link_dies_with_its_holder(void) {
    enum { REUSED = 100000 };
    repeat(make_holder);
    hz_collect();
    uintptr_t **reused = GC_malloc(REUSED * sizeof *reused);
    for (int i = 0; i < REUSED; i++) memset(reused[i] = GC_malloc_atomic(16), 1, 16);
    memset((void *)held, 0, sizeof held);
    hz_collect();
    for (int i = 0; i < REUSED; i++) MUST(reused[i][0] && reused[i][1]);
}

static void make_cycle_with_link(int i) {
    struct node *node = GC_NEW(struct node);
    node->next = node;
    MUST(!GC_register_disappearing_link((void **)&node->next));
    GC_register_finalizer(node, count, &first_ran, 0, 0);
}

static void a_link_breaks_a_cycle_before_the_order_is_decided(void) {
    repeat(make_cycle_with_link);
    collect_once();
    MUST(first_ran >= MOST);
}

static GC_ToggleRefStatus status;
static int asked;
static GC_ToggleRefStatus decide(void *object) { return asked++, status; }

static hz_set *add_toggled(void) {
    hz_set *set = hz_track("toggled", MANY);
    for (int i = 0; i < MANY; i++) MUST(GC_toggleref_add(hz_new(set), i % 2) == GC_SUCCESS);
    return set;
}

static void toggle_references_follow_the_callback(void) {
    GC_INIT();
    GC_set_toggleref_func(decide);
    for (GC_ToggleRefStatus end = GC_TOGGLE_REF_DROP; end <= GC_TOGGLE_REF_WEAK; end += 2) {
        status = GC_TOGGLE_REF_STRONG;
        hz_set *set = add_toggled();
        hz_collect();
        KEPT(set);
        status = end;
        collect_once();
        GONE(set);
        asked = 0;
        collect_once();
        MUST(asked <= MANY - MOST);
    }
}

SCENARIOS(SCENARIO(ordered_finalizers_take_one_collection_for_each_link), SCENARIO(ordered_cycles_are_never_finalized),
          SCENARIO(unordered_cycles_go_in_one_collection), SCENARIO(unreachable_finalizers_wait_for_unordered_ones),
          SCENARIO(registering_replaces_and_data_is_a_root), SCENARIO(on_demand_they_wait_for_the_program),
          SCENARIO(allocation_alone_runs_them), SCENARIO(finalize_all_reaches_live_objects_and_new_finalizers),
          SCENARIO(short_links_go_before_revival_and_long_links_after), SCENARIO(links_move_and_change_target),
          SCENARIO(a_link_dies_with_its_holder), SCENARIO(a_link_breaks_a_cycle_before_the_order_is_decided),
          SCENARIO(a_finalizer_that_jumps_out_does_not_hold_up_the_rest), SCENARIO(toggle_references_follow_the_callback))
