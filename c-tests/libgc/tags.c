/* Pointer masks and shifts, and ephemerons that the program marks when the mark stack is empty. */
// env: TIDEMARK_VERIFY=1
#include "scenario.h"

#include <gc/gc_typed.h>

#define TAG ((GC_word)0xfffc << 48)

static unsigned shift;
static GC_word roots[MANY];

HZ_FN hz_set *store_tagged(const char *name, volatile GC_word *words, int stride) {
    hz_set *set = hz_track(name, MANY);
    for (int i = 0; i < MANY; i++) words[i * stride] = (GC_word)hz_new(set) >> shift | TAG;
    return set;
}

HZ_FN void check_place(const char *name, GC_word *words, int stride) {
    hz_set *set = store_tagged(name, words, stride);
    collect_once();
    KEPT(set);
    for (int i = 0; i < MANY; i++) ((volatile GC_word *)words)[i * stride] = 0;
    collect_once();
    GONE(set);
}

/* Typed cells in so many lists, which makes the marker's frontier narrow or wide. */
HZ_FN void check_typed_lists(int lists) {
    enum { CELLS = 16 * MANY };
    hz_set *set = hz_track("typed cells", CELLS);
    GC_word *volatile heads = GC_malloc(lists * sizeof *heads), bitmap = 3;
    for (int i = 0; i < CELLS; i++) {
        GC_word *cell = GC_malloc_explicitly_typed(16, GC_make_descriptor(&bitmap, 2));
        cell[0] = (GC_word)hz_new(set) >> shift | TAG;
        cell[1] = heads[i % lists];
        heads[i % lists] = (GC_word)cell >> shift | TAG;
    }
    collect_once();
    KEPT(set);
    MUST(heads[0]);
}

HZ_FN void check_places(void) {
    GC_word local[MANY], bitmap = 1;
    check_place("a global", roots, 1), check_place("the stack", local, 1);
    check_place("a small object", GC_malloc(sizeof local), 1);
    check_place("a large object", GC_malloc(1000 * sizeof local), 1000);
    check_place("a typed array", GC_calloc_explicitly_typed(MANY, 16, GC_make_descriptor(&bitmap, 2)), 2);
    check_typed_lists(1), check_typed_lists(8 * MANY);
    hz_set *plain = store("plain pointers", roots, 1, 0);
    collect_once();
    KEPT(plain);
}

static void a_mask_set_before_the_start(void) {
    MUST(GC_get_pointer_mask() == ~(GC_word)0 && GC_get_pointer_shift() == 0);
    GC_set_pointer_mask(0xffffffffffff);
    GC_INIT();
    MUST(GC_get_pointer_mask() == 0xffffffffffff);
    check_places();
}

static void a_shift_with_a_mask_that_would_hide_plain_pointers(void) {
    GC_INIT();
    GC_set_pointer_mask(0xfffffffffff), GC_set_pointer_shift(shift = 4);
    MUST(GC_get_pointer_shift() == 4);
    check_places();
}

/* Each object is the value of the one after it, so every call of the callback finds one more. */
static void **chain;
static void *volatile last_key;

static struct GC_ms_entry *push_values(struct GC_ms_entry *top, struct GC_ms_entry *limit) {
    for (int i = 1; i < MANY; i++)
        if (GC_is_marked(chain[i])) top = GC_MARK_AND_PUSH(chain[i - 1], top, limit, &chain[i - 1]);
    return top;
}

HZ_FN hz_set *make_chain(void) {
    GC_disable();
    hz_set *set = store("a chain of ephemerons", chain = malloc(MANY * sizeof *chain), 1, 0);
    last_key = chain[MANY - 1];
    GC_enable();
    return set;
}

static void the_callback_marks_a_chain(void) {
    GC_INIT();
    hz_set *set = make_chain();
    GC_set_on_mark_stack_empty(push_values);
    MUST(GC_get_on_mark_stack_empty() == push_values);
    collect_once();
    KEPT(set);
    last_key = 0;
    collect_once();
    GONE(set);
}

SCENARIOS(SCENARIO(a_mask_set_before_the_start), SCENARIO(a_shift_with_a_mask_that_would_hide_plain_pointers),
          SCENARIO(the_callback_marks_a_chain))
