/* Kinds with descriptors and mark procedures, and typed, gcj and disclaimed objects. */
// link: shared
// env:
// env: TIDEMARK_VERIFY=1 TIDEMARK_GENERATIONS=always
// env: TIDEMARK_VERIFY=1 GC_ENABLE_INCREMENTAL=1 TIDEMARK_PAUSE_GOAL=0.1
#include "scenario.h"

#include <gc/gc_disclaim.h>
#include <gc/gc_gcj.h>
#include <gc/gc_typed.h>

typedef struct GC_ms_entry entry;
static void *volatile holders[MANY];
#define WORD(n) ((GC_word)1 << (63 - (n))) /* in a bitmap descriptor */

static int kind_with(GC_word descriptor, int add_size) {
    GC_INIT();
    return GC_new_kind(GC_new_free_list(), descriptor, add_size, 1);
}

/* Checks that, in every holder, the pointer in word `traced` counts and the one in word `skipped` does not. */
static void check_words(int traced, int skipped) {
    hz_set *kept = hz_track("traced words", MANY), *dropped = hz_track("skipped words", MANY);
    for (int i = 0; i < MANY; i++) {
        hz_fill(kept, (void **)holders[i] + traced, 1);
        hz_fill(dropped, (void **)holders[i] + skipped, 1);
    }
    hz_collect();
    KEPT(kept);
    GONE(dropped);
}

static void make_holders(int kind, size_t words, int at, GC_word value) {
    for (int i = 0; i < MANY; i++) {
        GC_word *holder = holders[i] = GC_generic_malloc(words * sizeof *holder, kind);
        MUST(all_zero(holder, words * sizeof *holder) && GC_get_kind_and_size(holder, 0) == kind);
        holder[at] = value;
    }
}

static void length_and_bitmap_descriptors(void) {
    make_holders(kind_with(16 | GC_DS_LENGTH, 0), 4, 0, 0);
    check_words(1, 2);
    make_holders(kind_with(WORD(2) | WORD(61) | GC_DS_BITMAP, 0), 64, 0, 0);
    check_words(61, 60);
    GC_set_all_interior_pointers(0); /* so that 64 words take no more */
    make_holders(kind_with((GC_word)-16 | GC_DS_LENGTH, 1), 64, 0, 0);
    int words = GC_size(holders[0]) / sizeof(GC_word);
    check_words(words - 3, words - 2);
}

static void descriptors_in_the_object_and_in_its_type(void) {
    static GC_word type[] = {0, 0, WORD(3) | GC_DS_BITMAP};
    make_holders(kind_with(8 | GC_DS_PER_OBJECT, 0), 6, 1, WORD(4) | GC_DS_BITMAP);
    check_words(4, 3);
    make_holders(kind_with((GC_word)(-16 - GC_INDIR_PER_OBJ_BIAS) | GC_DS_PER_OBJECT, 0), 6, 0, (GC_word)type);
    check_words(3, 4);
}

static entry *mark_word_env(GC_word *object, entry *top, entry *limit, GC_word env) {
    MUST(top);
    return GC_MARK_AND_PUSH((void *)object[env], top, limit, (void **)&object[env]);
}

static void a_procedure_gets_its_environment(void) {
    GC_INIT();
    unsigned index = GC_new_proc(mark_word_env);
    MUST(index >= GC_RESERVED_MARK_PROCS);
    make_holders(kind_with(GC_MAKE_PROC(index, 3), 0), 6, 0, 0);
    check_words(3, 2);
}

enum { OUTSIDE = 200000 };
static entry *mark_outside(GC_word *object, entry *top, entry *limit, GC_word env) {
    void **area = (void **)object[1];
    for (int i = 0; area && i < OUTSIDE; i++) top = GC_mark_and_push(area[i], top, limit, 0);
    return top;
}

static void a_procedure_is_the_only_route_to_memory_outside_the_heap(void) {
    GC_INIT();
    void **area = hz_map(OUTSIDE * sizeof *area), **owner;
    holders[0] = owner = GC_generic_malloc(16, kind_with(GC_MAKE_PROC(GC_new_proc(mark_outside), 0), 0));
    owner[1] = area;
    hz_set *set = hz_track("reached through cells", OUTSIDE / 100);
    /* The owner grows old and is never written again, so every kind of collection has to call it. */
    for (int i = 0; i < OUTSIDE; i++) {
        void **cell = area[i] = i % 2 ? (void *)(i * 0x9E3779B97F4A7C15) : GC_malloc(200);
        if (i % 100 == 0) *cell = hz_new(set);
        hz_churn(100);
    }
    hz_collect();
    KEPT(set);
}

static void typed_objects_of_any_length(void) {
    for (int words = 4; words < 5000; words *= 4) {
        GC_word bitmap[80] = {0};
        GC_set_bit(bitmap, words - 2);
        GC_descr layout = GC_make_descriptor(bitmap, words - 1);
        for (int i = 0; i < MANY; i++) holders[i] = GC_malloc_explicitly_typed(words * sizeof(GC_word), layout);
        MUST(all_zero(holders[0], words * sizeof(GC_word)));
        check_words(words - 2, words - 1);
        check_words(words - 2, words - 3);
    }
}

static void a_typed_object_may_use_all_but_the_last_word_of_its_slot(void) {
    enum { WORDS = 70 };
    GC_word bitmap[2] = {0};
    GC_set_bit(bitmap, WORDS - 1);
    GC_descr layout = GC_make_descriptor(bitmap, WORDS);
    for (int i = 0; i < MANY; i++) {
        holders[i] = GC_malloc_explicitly_typed(WORDS * sizeof(GC_word), layout);
        memset(holders[i], 0x11, GC_size(holders[i]) - sizeof(GC_word));
    }
    check_words(WORDS - 1, WORDS - 2);
}

static void simple_bitmaps_need_no_memory_however_long(void) {
    GC_word first[2] = {1, 0}, all[2] = {~(GC_word)0, ~(GC_word)0};
    MUST(GC_make_descriptor(first, 128) == GC_make_descriptor(first, 1));
    MUST(GC_make_descriptor(all, 100) == (100 * sizeof(GC_word) | GC_DS_LENGTH));
}

static entry *mark_only_starts(GC_word *object, entry *top, entry *limit, GC_word env) {
    MUST(GC_base(object) == object);
    return mark_word_env(object, top, limit, env);
}

static void a_tiny_typed_object_is_shown_to_its_procedure_as_a_whole(void) {
    GC_INIT();
    GC_descr layout = GC_MAKE_PROC(GC_new_proc(mark_only_starts), 0);
    hz_set *kept = hz_track("referents", MANY);
    for (int i = 0; i < MANY; i++) hz_fill(kept, holders[i] = GC_malloc_explicitly_typed(8, layout), 1);
    hz_collect();
    KEPT(kept);
}

static void typed_arrays_repeat_the_layout(void) {
    for (int words = 3; words < 200; words *= 6) {
        GC_word bitmap[2] = {0};
        GC_set_bit(bitmap, words - 2);
        GC_descr layout = GC_make_descriptor(bitmap, words);
        for (int count = 1; count < 500; count *= 20) {
            for (int i = 0; i < MANY; i++) holders[i] = GC_calloc_explicitly_typed(count, words * 8, layout);
            check_words(count * words - 2, count * words - 3);
        }
        GC_set_warn_proc(GC_ignore_warn_proc);
        volatile size_t too_many = SIZE_MAX / 8;
        MUST(!GC_calloc_explicitly_typed(too_many, words * 8, layout));
    }
}

static entry *mark_gcj(GC_word *object, entry *top, entry *limit, GC_word env) {
    return mark_word_env(env == 1 ? GC_USR_PTR_FROM_BASE(object) : object, top, limit, 3);
}

static void gcj_objects_follow_their_type(void) {
    static GC_word types[][2] = {{0, WORD(3) | GC_DS_BITMAP}, {0, GC_MAKE_PROC(GC_GCJ_RESERVED_MARK_PROC_INDEX, 0)}};
    GC_init_gcj_malloc(GC_GCJ_RESERVED_MARK_PROC_INDEX, (void *)mark_gcj);
    for (int i = 0; i < MANY; i++) {
        void *type = types[i % 2];
        holders[i] = i % 3 ? GC_gcj_malloc(40, type) : GC_debug_gcj_malloc(40, type, GC_EXTRAS);
        MUST(*(void **)holders[i] == type);
        MUST(GC_get_kind_and_size(GC_base(holders[i]), 0) == (i % 3 ? GC_gcj_kind : GC_gcj_debug_kind));
    }
    check_words(3, 2);
}

static void *allocate_with_a_type(void *barrier) {
    static GC_word type[] = {0, GC_DS_LENGTH};
    holders[0] = GC_gcj_malloc(40, type);
    pthread_barrier_wait(barrier);
    while (pause()) {}
    return 0;
}

/* A free slot may be traced, and its first word is then taken for a type. So that must be null or a free slot. */
static void free_slots_of_a_resting_thread_have_a_readable_type(void) {
    pthread_barrier_t barrier;
    pthread_t thread;
    GC_init_gcj_malloc(GC_GCJ_RESERVED_MARK_PROC_INDEX, (void *)mark_gcj);
    MUST(!pthread_barrier_init(&barrier, 0, 2) && !pthread_create(&thread, 0, allocate_with_a_type, &barrier));
    pthread_barrier_wait(&barrier);
    for (GC_word until = GC_get_gc_no() + 4; GC_get_gc_no() < until;) MUST(GC_malloc(1000));
    MUST(GC_base(holders[0]));
}

static int finalized[MANY], disclaimed_kind, refusals;

static void count(void *object, void *data) {
    uintptr_t *payload = *(uintptr_t **)object;
    MUST(data == finalized && *payload < MANY && !finalized[*payload]++);
}

static int sum_finalized(void) {
    int sum = 0;
    for (int i = 0; i < MANY; i++) sum += finalized[i];
    return sum;
}

static void make_finalized(int i) {
    struct GC_finalizer_closure *closure = GC_NEW(struct GC_finalizer_closure);
    *closure = (struct GC_finalizer_closure){count, finalized};
    uintptr_t **object = holders[i] = GC_finalized_malloc(i % 8 ? 24 : 50000, closure);
    *(*object = GC_malloc(HZ_WORDS * sizeof(uintptr_t))) = i;
}

static void finalized_objects_see_their_referents_once(void) {
    GC_set_all_interior_pointers(0);
    GC_init_finalized_malloc();
    repeat(make_finalized);
    hz_collect();
    MUST(sum_finalized() == 0);
    memset((void *)holders, 0, sizeof holders);
    hz_collect();
    MUST(sum_finalized() >= MOST);
}

static GC_hidden_pointer hidden[MANY];
static GC_word marking; /* the count of collections, which moves on when marking ends */

static void check_referent(void *object, void *data) {
    uintptr_t *link = *(uintptr_t **)object;
    CHECK(!link || *link, "a closure found its object's referent dead");
    finalized[((uintptr_t *)object)[2]]++;
}

static void make_hidden(int i) {
    static const struct GC_finalizer_closure closure = {check_referent, 0};
    uintptr_t *object = holders[i] = GC_finalized_malloc(3 * sizeof *object, &closure);
    object[2] = i;
    hidden[i] = GC_HIDE_POINTER(object);
}

/* Gives each hidden object that is still there a new referent, and notes in it where that one's link is. */
static void rewrite_hidden(int i) {
    uintptr_t *referent = GC_malloc(16), *link = calloc(1, sizeof *link);
    *link = GC_HIDE_POINTER(referent);
    MUST(!GC_general_register_disappearing_link((void **)link, referent));
    if (!finalized[i] && GC_get_gc_no() == marking)
        memcpy(GC_REVEAL_POINTER(hidden[i]), (void *[]){link, referent}, 16);
}

static void referents_stored_between_slices_are_kept_too(void) {
    GC_enable_incremental();
    GC_init_finalized_malloc();
    void **list = 0;
    for (int i = 0; i < 300000; i++) list = memcpy(GC_malloc(64), &list, sizeof list);
    repeat(make_hidden);
    collect_once();
    memset((void *)holders, 0, sizeof holders);
    while (sum_finalized() < MOST) {
        marking = GC_get_gc_no();
        GC_start_incremental_collection();
        while (GC_collect_a_little()) repeat(rewrite_hidden);
        if (!GC_is_incremental_mode()) collect_once();
    }
    HZ_ESCAPE(list);
}

/* Refuses each object once. */
static int disclaim(void *start) {
    uintptr_t *object = start;
    if (object[1] != 0xD15C) return 0;
    if (!object[2]++) return ++refusals;
    object[1] = 0;
    finalized[object[3]]++;
    return 0;
}

static void make_disclaimed(int i) {
    uintptr_t *volatile object = GC_generic_malloc(4 * sizeof *object, disclaimed_kind);
    object[1] = 0xD15C, object[3] = i;
    if (i == 0) GC_free(object);
}

static void a_disclaim_procedure_can_keep_an_object(void) {
    GC_register_disclaim_proc(disclaimed_kind = kind_with(GC_DS_LENGTH, 1), disclaim, 0);
    repeat(make_disclaimed);
    hz_collect();
    MUST(refusals >= MOST && sum_finalized() >= MOST && sum_finalized() <= refusals && !finalized[0]);
}

static void forty_kinds_can_be_made(void) {
    for (int i = 0; i < 40; i++) holders[i] = GC_generic_malloc(16, kind_with(WORD(i) | GC_DS_BITMAP, 0));
    make_holders(kind_with(WORD(1) | GC_DS_BITMAP, 0), 4, 0, 0);
    check_words(1, 0);
}

SCENARIOS(SCENARIO(length_and_bitmap_descriptors), SCENARIO(descriptors_in_the_object_and_in_its_type),
          SCENARIO(a_procedure_gets_its_environment),
          SCENARIO(a_procedure_is_the_only_route_to_memory_outside_the_heap), SCENARIO(typed_objects_of_any_length),
          SCENARIO(a_typed_object_may_use_all_but_the_last_word_of_its_slot),
          SCENARIO(simple_bitmaps_need_no_memory_however_long),
          SCENARIO(a_tiny_typed_object_is_shown_to_its_procedure_as_a_whole),
          SCENARIO(typed_arrays_repeat_the_layout), SCENARIO(gcj_objects_follow_their_type),
          SCENARIO(finalized_objects_see_their_referents_once), SCENARIO(a_disclaim_procedure_can_keep_an_object),
          SCENARIO(referents_stored_between_slices_are_kept_too), SCENARIO(forty_kinds_can_be_made),
          SCENARIO(free_slots_of_a_resting_thread_have_a_readable_type))
