/* The functions that libgc has added since 8.2. */
// link: shared
// env:
// env: TIDEMARK_VERIFY=1 TIDEMARK_GENERATIONS=always
// env: TIDEMARK_VERIFY=1 GC_ENABLE_INCREMENTAL=1
#include "scenario.h"

#include <gc/gc_gcj.h>
#include <gc/gc_inline.h>
#include <gc/gc_typed.h>
#include <gc/javaxfc.h>

typedef struct GC_ms_entry entry;
static void *volatile holders[MANY];
static volatile size_t impossible = ~(size_t)0 / 2;
static int calls;
#define WORD(n) ((GC_word)1 << (63 - (n))) /* in a bitmap descriptor */

/* ---- Allocating and freeing ---- */

static void pages_are_aligned_and_rounded(void) {
    size_t page = sysconf(_SC_PAGESIZE);
    for (int i = 0; i < MANY; i++) {
        MUST((GC_word)(holders[i] = GC_valloc(10)) % page == 0 && holders[i]);
        MUST((GC_word)(holders[i] = GC_pvalloc(page + 1)) % page == 0 && GC_size(holders[i]) >= 2 * page);
    }
    GC_set_warn_proc(GC_ignore_warn_proc);
    MUST(!GC_pvalloc(impossible * 2));
    MUST(GC_size(GC_malloc(16)) == (GC_get_dont_add_byte_at_end() ? 16 : 32));
}

/* A freed slot keeps its bytes, but for the link in its first words. */
static void freezero_wipes_as_much_as_asked(void) {
    char *some = memset(GC_malloc_atomic(100), 1, 100), *all = memset(GC_malloc_atomic(100), 1, 100);
    GC_freezero(some, 50), GC_FREEZEROALL(all), GC_freezero(0, 1);
    MUST(all_zero(some + 16, 34) && some[50] == 1 && all_zero(all + 16, 84));
    MUST(GC_get_expl_freed_bytes_since_gc() >= 200);
}

static void reallocf_frees_when_it_fails(void) {
    GC_set_warn_proc(GC_ignore_warn_proc);
    char *text = GC_reallocf(GC_strdup("kept"), 1000);
    MUST(!strcmp(text, "kept"));
    size_t before = GC_get_expl_freed_bytes_since_gc();
    GC_disable();
    MUST(!GC_reallocf(text, impossible) && GC_get_expl_freed_bytes_since_gc() >= before + 1000);
}

static void use_checked_forms(void) {
    GC_set_warn_proc(GC_ignore_warn_proc);
    char *wiped = memset(GC_debug_malloc_atomic_uncollectable(100, GC_EXTRAS), 1, 100);
    GC_debug_freezero(wiped, ~(size_t)0);
    MUST(all_zero(wiped, 100));
    MUST(GC_get_kind_and_size(GC_debug_malloc_uncollectable_replacement(8), 0) == 2);
    char *text = strcpy(GC_debug_generic_malloc(8, 0, GC_EXTRAS), "kept");
    text = GC_debug_reallocf_replacement(text, 100);
    MUST(!strcmp(text, "kept") && GC_get_kind_and_size(text, 0) == 0);
    MUST(!GC_debug_reallocf(text, impossible, GC_EXTRAS));
    GC_debug_free(text);
}

static void the_checking_allocator_has_them_too(void) {
    int status;
    char *text = output_of(use_checked_forms, &status);
    CHECK(!status && occurrences(text, "Second free") == 1 && occurrences(text, "\n") == 1, "%s", text);
}

static void prepared_arrays_repeat_the_layout(void) {
    struct GC_calloc_typed_descr_s shape;
    GC_descr layout = GC_make_descriptor((GC_word[]){2}, 2);
    MUST(GC_calloc_prepare_explicitly_typed(&shape, sizeof shape, MANY, 16, layout));
    void **array = holders[0] = GC_calloc_do_explicitly_typed(&shape, sizeof shape);
    hz_set *traced = store("traced", array + 1, 2, 0), *skipped = store("skipped", array, 2, 0);
    hz_collect();
    KEPT(traced);
    GONE(skipped);
    GC_set_warn_proc(GC_ignore_warn_proc);
    MUST(!GC_calloc_prepare_explicitly_typed(&shape, sizeof shape, impossible, 16, layout));
    MUST(!GC_calloc_do_explicitly_typed(&shape, sizeof shape));
}

/* ---- Marking ---- */

static void **outside;

static entry *push_range(GC_word *object, entry *top, entry *limit, GC_word env) {
    return GC_ms_push_all(outside + env * MANY, outside + (env + 1) * MANY, top, limit);
}

static entry *push_by_length(GC_word *object, entry *top, entry *limit, GC_word env) {
    return GC_ms_push_obj_descr(outside, MANY * sizeof *outside | GC_DS_LENGTH, top, limit);
}

static void push_by_descriptors(void) {
    GC_push_obj_descr(0, GC_DS_LENGTH);
    GC_push_obj_descr(outside, GC_MAKE_PROC(GC_RESERVED_MARK_PROCS, 1));
    for (int i = 0; i < MANY; i++) GC_push_obj_descr(outside + 2 * MANY + 2 * i, WORD(1) | GC_DS_BITMAP);
}

static void descriptors_and_ranges_can_be_pushed(void) {
    outside = hz_map(4 * MANY * sizeof *outside);
    MUST(GC_new_proc(push_range) == GC_RESERVED_MARK_PROCS);
    GC_init_gcj_malloc_mp(0, push_by_length, GC_GCJ_MARK_DESCR_OFFSET);
    static GC_word type[2] = {0, GC_MAKE_PROC(0, 0)};
    holders[0] = GC_gcj_malloc(16, type);
    GC_set_push_other_roots(push_by_descriptors);
    hz_set *length = store("length", outside, 1, 0), *range = store("range", outside + MANY, 1, 0);
    hz_set *set = store("set bits", outside + 2 * MANY + 1, 2, 0), *clear = store("clear bits", outside + 2 * MANY, 2, 0);
    hz_collect();
    KEPT(length);
    KEPT(range);
    KEPT(set);
    GONE(clear);
}

static void find_word(void **low, void **high, void *hidden, unsigned hint) {
    MUST(hint == GC_CUSTOM_PUSH_HINT_EAGER && low <= high);
    for (; low < high; low++) calls += GC_HIDE_POINTER(*low) == (GC_word)hidden;
}

static void *push_own_stack(struct GC_stack_base *base, void *unused) {
    volatile GC_word local = 0x5eed5eed5eed;
    GC_custom_push_regs_and_stack(find_word, (void *)~(GC_word)0x5eed5eed5eed, base, 0);
    return (void *)local;
}

static void a_thread_can_push_its_own_stack(void) {
    GC_call_with_stack_base(push_own_stack, 0);
    MUST(calls > 0 && !GC_is_init_called());
}

static GC_ToggleRefStatus hold_strongly(void *base) {
    calls += base == GC_base(base);
    return GC_TOGGLE_REF_STRONG;
}

static void checked_objects_can_be_toggle_references(void) {
    GC_set_toggleref_func(hold_strongly);
    MUST(GC_debug_toggleref_add(GC_debug_malloc(8, GC_EXTRAS), 1) == GC_SUCCESS);
    collect_once();
    MUST(calls > 0);
}

/* ---- Control and figures ---- */

static void count_finalizer(void *object, void *data) { calls++; }
static void make_finalizable(int i) { GC_register_finalizer(GC_malloc(16), count_finalizer, 0, 0, 0); }

static void finalizers_run_in_limited_batches(void) {
    GC_set_interrupt_finalizers(5);
    repeat(make_finalizable);
    collect_once();
    MUST(calls == 5 && GC_invoke_finalizers() == 5 && GC_should_invoke_finalizers());
    GC_finalize_all();
    MUST(calls == MANY && GC_get_interrupt_finalizers() == 0);
}

static void count_open_collections(GC_EventType event) { calls += (event == GC_EVENT_START) - (event == GC_EVENT_END); }

static void disabling_can_finish_a_collection_first(void) {
    GC_set_on_collection_event(count_open_collections);
    GC_set_mprotect_vdb_allowed(0);
    for (int i = 0; i < 300000; i++) {
        void **node = GC_malloc(16);
        *node = holders[0], holders[0] = node;
    }
    GC_start_incremental_collection();
    GC_finish_and_disable();
    MUST(calls == 0 && GC_is_disabled() && !GC_get_mprotect_vdb_allowed());
    MUST(GC_get_actual_vdb() == (GC_is_incremental_mode() ? GC_VDB_UFFDWP : GC_VDB_NONE));
    MUST(GC_get_supported_vdbs() == (GC_VDB_UFFDWP | GC_VDB_MANUAL));
}

static void *try_collecting(void *unused) { return (void *)(GC_word)GC_try_to_collect(0); }

static void a_reader_holds_collections_off(void) {
    MUST(GC_call_with_reader_lock(return_argument, &calls, 0) == &calls);
    MUST(!GC_call_with_reader_lock(try_collecting, 0, 1) && try_collecting(0));
}

static void marking_is_timed_on_request(void) {
    collect_once();
    MUST(GC_get_avg_stopped_mark_time_ns() == 0 && GC_get_full_gc_total_ns_frac() == 0);
    GC_start_performance_measurement();
    collect_once();
    unsigned long marking = GC_get_avg_stopped_mark_time_ns(), fraction = GC_get_full_gc_total_ns_frac();
    MUST(marking > 0 && GC_get_stopped_mark_total_time() == marking / 1000000);
    MUST(fraction < 1000000 && GC_get_full_gc_total_time() * 1000000 + fraction >= marking);
}

static void count_complaint(void *pointer) { calls++; }
static void count_pair(void *pointer, void *other) { calls++; }

static void complaints_can_be_replaced(void) {
    GC_set_all_interior_pointers(0);
    GC_set_same_obj_print_proc(count_pair);
    GC_set_is_visible_print_proc(count_complaint);
    GC_set_is_valid_displacement_print_proc(count_complaint);
    char *object = GC_malloc(32);
    GC_same_obj(object, GC_malloc(32)), GC_is_visible(object + 1), GC_is_valid_displacement(object + 3);
    MUST(calls == 3 && GC_get_same_obj_print_proc() == count_pair);
    MUST(GC_get_is_visible_print_proc() == count_complaint);
    MUST(GC_get_is_valid_displacement_print_proc() == count_complaint);
}

/* ---- Blocks ---- */

static char *mapped_end, *walked, *whole_end, *free_run;
static int used_runs, free_runs;

static void note_mapping(void *start, size_t bytes) {
    MUST(!mapped_end || start == mapped_end);
    mapped_end = (char *)start + bytes;
}

static void follow_sections(void *start, void *end, GC_heap_section_type type, void *large) {
    if (type == GC_HEAP_SECTION_TYPE_WHOLE_SECT) {
        walked = start, whole_end = end;
        return;
    }
    MUST(start == walked && end > start);
    walked = end;
    used_runs += type == GC_HEAP_SECTION_TYPE_USED;
    free_runs += type == GC_HEAP_SECTION_TYPE_FREE || type == GC_HEAP_SECTION_TYPE_UNMAPPED;
    if (start != large) return;
    MUST(type == GC_HEAP_SECTION_TYPE_USED && (size_t)(walked - (char *)start) == GC_size(large));
    calls++;
}

static void count_used(struct GC_hblk_s *run, void *large) {
    MUST((GC_word)run % GC_get_hblk_size() == 0);
    used_runs--, calls += (void *)run == large;
}

static void count_free(struct GC_hblk_s *run, int list, void *unused) {
    MUST(!GC_base(run));
    free_runs--, free_run = (char *)run;
}

static void the_walks_agree_on_the_heap(void) {
    GC_set_on_os_get_mem(note_mapping);
    char *large = holders[0] = GC_malloc_atomic(40 << 20);
    for (int i = 1; i < MANY; i++) holders[i] = GC_malloc(100);
    collect_once();
    GC_foreach_heap_section_inner(follow_sections, large);
    MUST(walked == whole_end && walked == mapped_end && used_runs >= 2 && GC_get_on_os_get_mem() == note_mapping);
    GC_apply_to_all_blocks(count_used, large), GC_iterate_free_hblks(count_free, 0);
    MUST(calls == 2 && used_runs == 0 && free_runs == 0);
    MUST(GC_count_set_marks_in_hblk(large) == 1 && GC_count_set_marks_in_hblk(holders[MANY / 2]) > 1);
}

static void a_false_pointer_blacklists_its_block(void) {
    size_t block = 4 * GC_get_hblk_size(); /* one page of the heap */
    MUST(GC_expand_hp(8 << 20));
    holders[0] = GC_malloc(16);
    GC_iterate_free_hblks(count_free, 0);
    char *run = free_run + 10 * block;
    MUST(!GC_is_black_listed((struct GC_hblk_s *)run, 8 * block));
    holders[1] = run + block + 8;
    collect_once();
    MUST((char *)GC_is_black_listed((struct GC_hblk_s *)((char *)holders[1] - 8), block) == run + 2 * block);
}

/* Nothing else here names dlopen, so in a static program only the library can bring it in. */
static void opening_a_missing_library_fails(void) { MUST(!GC_dlopen("./no-such-library.so", RTLD_NOW)); }

static void *inner_link;

static void the_new_macros_follow_the_functions(void) {
    struct pair { long number; void *pointer; } *pairs = holders[0] = GC_NEW_ARRAY(struct pair, 9);
    MUST(GC_size(pairs) >= 9 * sizeof *pairs && GC_base_C((const void *)&pairs[8]) == pairs);
    MUST(GC_SIZEOF_IN_PTRS(struct pair) == 2 && GC_OFFSETOF_IN_PTRS(struct pair, pointer) == 1);
    MUST(GC_PTRS_TO_GRANULES(3) == 1 && GC_PTRS_TO_WHOLE_GRANULES(3) == 2 && GC_ADDR_LT(pairs, pairs + 1));
    MUST(!GC_HIDE_NZ_POINTER(NULL) && GC_REVEAL_NZ_POINTER(GC_HIDE_NZ_POINTER(pairs)) == pairs);
    MUST(GC_GENERAL_REGISTER_DISAPPEARING_LINK_SAFE(&inner_link, &pairs[8]) == GC_SUCCESS);
    GC_set_warn_proc(GC_ignore_warn_proc);
    MUST(!GC_NEW_ATOMIC_ARRAY(struct pair, ~(size_t)0 / sizeof *pairs + 2));
}

/* What follows allocates through the collector. */
#include <gc/leak_detector.h>

/* Its `free` takes only the collector's objects, so no allocator may be left to the C library. */
static void the_leak_detector_takes_over_the_newer_allocators(void) {
    void *array = reallocarray(NULL, 10, 10), *aligned = aligned_alloc(64, 64);
    MUST(GC_base(array) && GC_base(aligned) && (GC_word)aligned % 64 == 0);
    free_sized(array, 100), free_aligned_sized(aligned, 64, 64);
}

SCENARIOS(SCENARIO(the_new_macros_follow_the_functions), SCENARIO(the_leak_detector_takes_over_the_newer_allocators),
          SCENARIO(opening_a_missing_library_fails), SCENARIO(pages_are_aligned_and_rounded), SCENARIO(freezero_wipes_as_much_as_asked),
          SCENARIO(reallocf_frees_when_it_fails), SCENARIO(the_checking_allocator_has_them_too),
          SCENARIO(prepared_arrays_repeat_the_layout), SCENARIO(descriptors_and_ranges_can_be_pushed),
          SCENARIO(a_thread_can_push_its_own_stack),
          SCENARIO(checked_objects_can_be_toggle_references), SCENARIO(finalizers_run_in_limited_batches),
          SCENARIO(disabling_can_finish_a_collection_first), SCENARIO(a_reader_holds_collections_off),
          SCENARIO(marking_is_timed_on_request), SCENARIO(complaints_can_be_replaced),
          SCENARIO(the_walks_agree_on_the_heap), SCENARIO(a_false_pointer_blacklists_its_block))
