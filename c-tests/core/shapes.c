/* Every marking loop keeps all that is reachable: narrow and wide frontiers, and objects that are traced in pieces. */
// env: TIDEMARK_VERIFY=1 TIDEMARK_MARKERS=1 TIDEMARK_GENERATIONS=always
// env: TIDEMARK_VERIFY=1 TIDEMARK_MARKERS=3
// env: TIDEMARK_VERIFY=1 TIDEMARK_MARKERS=5 TIDEMARK_INCREMENTAL=1 TIDEMARK_PAUSE_GOAL=0.1
#include "check.h"

#include <gc/gc.h>
#include <gc/gc_typed.h>

enum { WORD = sizeof(void *), LEAVES = 6000 };

static uint64_t seed = 7;
static size_t below(size_t limit) { return next_random(&seed) % limit; }

/* Watches the objects that only the structure under test holds. */
static gc_weak *leaves[LEAVES];
static void **volatile holder;

static void *leaf(size_t number) {
    void *object = gc_malloc(8);
    leaves[number] = gc_weak_new(object);
    return object;
}

static size_t survivors(size_t from, size_t to) {
    size_t count = 0;
    while (from < to) count += gc_weak_get(leaves[from++]) != NULL;
    return count;
}

static void check_leaves(size_t count) {
    COLLECT();
    CHECK(survivors(0, count) == count);
}

static void trace_words(const void *object, size_t size, gc_tracer *tracer) {
    for (size_t i = 0; i < size / WORD; i++) gc_visit(tracer, ((void *const *)object)[i]);
}

static void **with_bitmap(size_t words, GC_word bits) {
    return GC_malloc_explicitly_typed(words * WORD, GC_make_descriptor(&bits, words < 64 ? words : 62));
}

/* An object whose words all count, by any of the ways of tracing. */
static void **any_object(size_t words) {
    static const gc_layout *layout;
    static int kind;
    if (!layout) layout = gc_layout_new(WORD, &(size_t){0}, 1), kind = gc_kind_new(trace_words);
    switch (below(6)) {
    case 0: return gc_malloc_layout(layout, words);
    case 1: return gc_malloc_kind(kind, words * WORD);
    case 2: return words < 64 ? with_bitmap(words, ~(GC_word)0) : gc_malloc(words * WORD);
    default: return gc_malloc(words * WORD);
    }
}

/* Chains of nodes of all sizes, with links in any field and to any byte. Some nodes fan out. */
static void build_chains(size_t chains) {
    holder = gc_malloc(chains * WORD);
    for (size_t number = 0; number < LEAVES;) {
        size_t words = 2 + below(below(8) ? 20 : below(8) ? 200 : 5000), link = below(words), chain = below(chains);
        void **node = any_object(words);
        for (size_t fan = below(32) ? 1 : below(words); fan > 0 && number < LEAVES; fan--)
            if ((link + fan) % words != link) node[(link + fan) % words] = leaf(number++);
        node[link] = holder[chain];
        holder[chain] = (char *)node + (below(2) ? 0 : below(words * WORD));
    }
}

static void frontiers_of_every_width_are_traced(void) {
    static const size_t widths[] = {1, 3, 55, 57, 97, 200, 3000};
    for (size_t i = 0; i < COUNT(widths); i++) {
        build_chains(widths[i]);
        check_leaves(LEAVES);
    }
}

/* One list, long enough to be shared along its spine. The fields before the link lead to false spines: to an object in
 * which the same field does not count, and to one that ends before it. */
static void a_shared_list_keeps_what_hangs_from_it_and_no_more(void) {
    enum { RUNS = 100, CELLS = 3000, LINK = 3 };
    for (size_t run = 0; run < RUNS; run++) {
        void *dead = leaf(RUNS + run);
        for (size_t index = 0, watched = below(CELLS); index < CELLS; index++) {
            void **cell = gc_malloc((LINK + 1 + 2 * below(2)) * WORD);
            void **decoy = cell[0] = index % 4 ? with_bitmap(2, 2) : gc_malloc_atomic(WORD);
            decoy[0] = dead;
            cell[1] = index == watched ? leaf(run) : NULL;
            cell[2] = gc_malloc(WORD);
            void *volatile *neighbour = gc_malloc(WORD);
            *neighbour = dead;
            cell[LINK] = holder;
            holder = cell + run % 3;
        }
    }
    check_leaves(RUNS);
    CHECK(survivors(RUNS, 2 * RUNS) < RUNS / 10);
}

/* Objects that end with a bitmap, small and large, in a list and in a table. They are written once they are old. */
static void a_bitmap_says_which_words_count(void) {
    enum { OBJECTS = LEAVES / 4 };
    void **volatile list = NULL;
    holder = gc_malloc(OBJECTS * WORD);
    for (size_t number = 0; number < OBJECTS; number++) {
        void **cell = with_bitmap(3, 3);
        cell[0] = list;
        list = cell;
        holder[number] = with_bitmap(number % 50 ? 3 + below(100) : 9000, 2);
    }
    COLLECT();
    void **cell = list;
    for (size_t number = 0; number < OBJECTS; number++, cell = cell[0]) {
        for (size_t word = 1; word <= 2; word++) {
            cell[word] = leaf((word - 1) * 2 * OBJECTS + number);
            ((void **)holder[number])[word] = leaf((word - 1) * 2 * OBJECTS + OBJECTS + number);
        }
        for (int garbage = 0; garbage < 16; garbage++) USE(gc_malloc(1000));
    }
    check_leaves(2 * OBJECTS);
    CHECK(survivors(2 * OBJECTS, LEAVES) < OBJECTS / 10);
    USE(list);
}

/* A root that markers scan in pieces, with pointers at both of its ends, which lie within granules. */
static void a_long_root_is_scanned_to_its_ends(void) {
    void **root = (void **)aligned_alloc(16, (LEAVES + 2) * WORD) + 1;
    memset(root, 0, LEAVES * WORD);
    GC_add_roots(root, root + LEAVES);
    for (size_t number = 0; number < LEAVES; number++) root[number] = leaf(number);
    check_leaves(LEAVES);
}

/* Fills an array in which every third word counts, a few words between collections, so that they are found on
 * written pages. The words after those must keep nothing. */
static void check_array_of_triples(void **array) {
    enum { HALF = LEAVES / 2 };
    holder = array;
    for (size_t step = 0; step < HALF; step++) {
        size_t number = step * 7 % HALF;
        holder[3 * number + 1] = leaf(number);
        holder[3 * number + 2] = leaf(HALF + number);
        for (int garbage = 0; garbage < 8; garbage++) USE(gc_malloc(1000));
    }
    check_leaves(HALF);
    CHECK(survivors(HALF, LEAVES) < HALF / 10);
}

static void elements_of_a_layout_straddle_pieces(void) {
    check_array_of_triples(gc_malloc_layout(gc_layout_new(3 * WORD, &(size_t){WORD}, 1), LEAVES / 2));
}

static void an_element_with_unsorted_offsets_spans_many_pieces(void) {
    static size_t offsets[LEAVES / 4];
    for (size_t i = 0; i < COUNT(offsets); i++) offsets[i] = (3 * (i * 7 % COUNT(offsets)) + 1) * WORD;
    check_array_of_triples(gc_malloc_layout(gc_layout_new(3 * COUNT(offsets) * WORD, offsets, COUNT(offsets)), 2));
}

static void elements_of_a_typed_array_straddle_pieces(void) {
    check_array_of_triples(GC_calloc_explicitly_typed(LEAVES / 2, 3 * WORD, GC_make_descriptor(&(GC_word){2}, 3)));
}

static void a_long_bitmap_spans_many_pieces(void) {
    enum { WORDS = 3 * LEAVES / 2 };
    static GC_word bitmap[WORDS / 64 + 1];
    for (size_t word = 1; word < WORDS; word += 3) GC_set_bit(bitmap, word);
    check_array_of_triples(GC_malloc_explicitly_typed(WORDS * WORD, GC_make_descriptor(bitmap, WORDS)));
}

TESTS(TEST(frontiers_of_every_width_are_traced), TEST(a_shared_list_keeps_what_hangs_from_it_and_no_more),
      TEST(a_bitmap_says_which_words_count), TEST(a_long_root_is_scanned_to_its_ends),
      TEST(elements_of_a_layout_straddle_pieces), TEST(an_element_with_unsorted_offsets_spans_many_pieces),
      TEST(elements_of_a_typed_array_straddle_pieces), TEST(a_long_bitmap_spans_many_pieces))
