/* The ways in which a program adds roots and takes them away. */
// link: shared
// libraries: libslots
// env:
// env: TIDEMARK_VERIFY=1 TIDEMARK_GENERATIONS=always
// env: TIDEMARK_VERIFY=1 GC_ENABLE_INCREMENTAL=1 TIDEMARK_PAUSE_GOAL=0.1
#include "scenario.h"

static void *volatile in_data[MANY], *volatile excluded[MANY];
static void **area;

static void added_ranges_count_until_removed_or_cleared(void) {
    GC_INIT();
    area = hz_map(3 * MANY * sizeof *area);
    hz_set *first = store("first", area, 1, 0), *second = store("second", area + 2 * MANY, 1, 0);
    GC_add_roots((char *)area, (char *)(area + MANY) + 3);
    GC_add_roots((char *)(area + 2 * MANY) - 3, area + 3 * MANY);
    GC_remove_roots(area + 1, area + MANY + 1); /* holds neither range whole */
    hz_collect();
    KEPT(first); KEPT(second);
    GC_remove_roots(area, area + MANY + 1);
    hz_collect();
    GONE(first); KEPT(second);
    GC_clear_roots();
    hz_collect();
    GONE(second);
}

static void exclusions_cut_static_data_and_added_ranges(void) {
    GC_INIT();
    area = hz_map(2 * MANY * sizeof *area);
    GC_add_roots(area, area + 2 * MANY);
    GC_exclude_static_roots((void *)excluded, (void *)(excluded + MANY));
    GC_exclude_static_roots(area, area + MANY);
    hz_set *cut = store("excluded", (void *)excluded, 1, 0), *rest = store("other data", (void *)in_data, 1, 0);
    hz_set *cut_range = store("excluded half", area, 1, 0), *rest_of_range = store("other half", area + MANY, 1, 0);
    hz_collect();
    GONE(cut); GONE(cut_range); KEPT(rest); KEPT(rest_of_range);
    GC_clear_exclusion_table();
    hz_set *again = store("no longer excluded", (void *)excluded, 1, 0);
    hz_collect();
    KEPT(again);
}

static void no_dls_leaves_out_all_static_data(void) {
    GC_INIT();
    GC_no_dls = 1; /* late and by assignment, as Neko does it */
    GC_clear_roots();
    GC_add_roots((void *)excluded, (void *)(excluded + MANY));
    hz_set *data = store("data", (void *)in_data, 1, 0), *added = store("added", (void *)excluded, 1, 0);
    hz_collect();
    GONE(data); KEPT(added);
}

static int all_but_the_library(const char *module, void *start, size_t bytes) { return !strstr(module, "libslots"); }

static void a_callback_chooses_the_libraries(void) {
    GC_INIT();
    void *slots = dlsym(GC_dlopen("./libslots.so", RTLD_NOW), "slots");
    hz_set *library = store("library", slots, 1, 0), *program = store("program", (void *)in_data, 1, 0);
    hz_collect();
    KEPT(library);
    MUST(GC_is_tmp_root(slots) && !GC_is_tmp_root(&slots));
    GC_register_has_static_roots_callback(all_but_the_library);
    hz_collect();
    GONE(library); KEPT(program);
}

extern GC_push_other_roots_proc GC_push_other_roots;
static GC_push_other_roots_proc earlier;
static int calls;

static void push(void) {
    calls++;
    GC_push_all(area, area + MANY);
    GC_push_conditional(area + MANY, area + 2 * MANY, 1);
    GC_push_all_eager(area + 2 * MANY, area + 3 * MANY);
    for (int i = 3 * MANY; i < 4 * MANY; i++) {
        GC_set_mark_bit(area[i]);
        MUST(GC_is_marked(area[i]));
    }
    if (earlier) earlier();
}

static void the_hook_pushes_ranges_and_sets_marks(void) {
    GC_set_all_interior_pointers(0);
    GC_INIT();
    GC_disable();
    area = hz_map(4 * MANY * sizeof *area);
    hz_set *all = store("all", area, 1, 0), *conditional = store("conditional", area + MANY, 1, 0);
    hz_set *eager = store("eager", area + 2 * MANY, 1, 8), *marked = store("marked", area + 3 * MANY, 1, 0);
    hz_set *behind = hz_track("behind a mark", MANY);
    for (int i = 3 * MANY; i < 4 * MANY; i++) hz_fill(behind, (void **)area[i] + 1, 1);
    earlier = GC_push_other_roots; /* by assignment, as ECL does it */
    GC_push_other_roots = push;
    MUST(GC_get_push_other_roots() == push);
    GC_enable();
    GC_word before = GC_get_gc_no();
    hz_collect();
    KEPT(all); KEPT(conditional); KEPT(eager); KEPT(marked);
    if (!GC_is_incremental_mode()) GONE(behind);
    int collections = GC_get_gc_no() - before;
    MUST(GC_is_incremental_mode() ? calls >= collections : calls == collections);
}

static void tally(void *object, size_t bytes, void *count) {
    MUST(GC_base(object) == object && GC_size(object) == bytes && GC_is_marked(object));
    *(int *)count += bytes > 3000 && bytes < 5000;
}

static void make_large(int i) { in_data[i] = GC_malloc(3100), excluded[i] = GC_malloc_atomic(3100); }

static void enumeration_finds_what_the_last_collection_kept(void) {
    int count = 0;
    repeat(make_large);
    memset((void *)excluded, 0, sizeof excluded);
    collect_once();
    GC_alloc_lock();
    GC_enumerate_reachable_objects_inner(tally, &count);
    GC_clear_mark_bit(in_data[0]);
    MUST(!GC_is_marked(in_data[0]));
    GC_set_mark_bit(in_data[0]);
    GC_alloc_unlock();
    MUST(count >= MANY && count <= 2 * MANY - MOST);
}

SCENARIOS(SCENARIO(added_ranges_count_until_removed_or_cleared), SCENARIO(exclusions_cut_static_data_and_added_ranges),
          SCENARIO(no_dls_leaves_out_all_static_data), SCENARIO(a_callback_chooses_the_libraries),
          SCENARIO(the_hook_pushes_ranges_and_sets_marks), SCENARIO(enumeration_finds_what_the_last_collection_kept))
