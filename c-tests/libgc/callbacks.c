/* Every callback of a collection may allocate and free, and what it allocates is neither lost nor handed out twice. */
// env:
// env: TIDEMARK_GENERATIONS=always TIDEMARK_VERIFY=1
#include "scenario.h"

#include <gc/gc_disclaim.h>

enum { SMALL = 40, LARGE = 100000, AFTERWARDS = 20000 };

static int armed, kind;
static long *small, *large, *batch, *doomed, *afterwards[AFTERWARDS];

/* Each run of a callback adds a record, which is then all that leads to the earlier ones. */
static struct record { struct record *earlier; long number; } *journal;
static long records;

static void add_record(void) {
    struct record *record = GC_malloc(SMALL);
    *record = (struct record){journal, ++records};
    journal = record;
}

static void use_the_heap(void) {
    if (!armed) return;
    armed = 0;
    add_record();
    MUST((small = GC_malloc(SMALL)) && (large = GC_malloc(LARGE)) && (batch = GC_malloc_many(SMALL)));
    small[1] = large[1] = batch[1] = -1;
    long *freed = doomed;
    doomed = 0;
    GC_free(freed);
}

static void check_after_a_collection(void) {
    doomed = GC_malloc(SMALL);
    for (int i = 0; i < MANY; i++) add_record();
    armed = 1;
    collect_once();
    CHECK(!armed, "the callback did not run");
    GC_disable();
    for (long i = 0; i < AFTERWARDS; i++) (afterwards[i] = GC_malloc(i % 1000 ? SMALL : LARGE))[1] = i;
    for (long i = 0; i < AFTERWARDS; i++) CHECK(afterwards[i][1] == i, "object %ld was handed out twice", i);
    CHECK(small[1] == -1 && large[1] == -1 && batch[1] == -1, "an object of the callback's was lost");
    long expected = records;
    for (struct record *record = journal; expected > 0; record = record->earlier, expected--)
        CHECK(record && record->number == expected && GC_base(record), "record %ld was lost", expected);
    GC_enable();
}

static int wanted_event;
static void on_event(GC_EventType event) {
    if ((int)event == wanted_event) use_the_heap();
}

static void each_event(void) {
    GC_set_on_collection_event(on_event);
    for (wanted_event = GC_EVENT_START; wanted_event <= GC_EVENT_POST_START_WORLD; wanted_event++)
        check_after_a_collection();
}

static void start_callback(void) {
    GC_set_start_callback(use_the_heap);
    check_after_a_collection();
}

static void other_roots_hook(void) {
    GC_set_push_other_roots(use_the_heap);
    check_after_a_collection();
}

static int accept_segment(const char *, void *, size_t) { return use_the_heap(), 1; }

static void static_roots_filter(void) {
    GC_register_has_static_roots_callback(accept_segment);
    check_after_a_collection();
}

static struct GC_ms_entry *mark(GC_word *, struct GC_ms_entry *top, struct GC_ms_entry *, GC_word) {
    return use_the_heap(), top;
}

static void mark_procedure(void) {
    static void *volatile traced;
    kind = GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(mark), 0), 0, 1);
    MUST((traced = GC_generic_malloc(SMALL, kind)));
    check_after_a_collection();
}

static int disclaim(void *) { return use_the_heap(), 0; }
static void make_disclaimed(int) { MUST(GC_generic_malloc(SMALL, kind)); }

static void disclaimer(void) {
    kind = GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
    GC_register_disclaim_proc(kind, disclaim, 0);
    repeat(make_disclaimed);
    check_after_a_collection();
}

SCENARIOS(SCENARIO(each_event), SCENARIO(start_callback), SCENARIO(other_roots_hook), SCENARIO(static_roots_filter),
          SCENARIO(mark_procedure), SCENARIO(disclaimer))
