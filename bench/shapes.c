/* Builds about two million objects in one shape, and prints the milliseconds that a full collection takes.
 *
 *     shapes                  lists the shapes
 *     shapes NAME [OPTION]... `shuffled` scatters the objects in memory; `gaps` leaves garbage between them;
 *                             `interior` lets any address in an object count
 *
 * It uses only libgc's interface, so that it can be run on either collector. */
#define GC_THREADS
#include <gc/gc.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { OBJECTS = 2000000, ROUNDS = 7, MOST_WORDS = 128, TAG = 3 };

static void *volatile root;
static void *volatile long_root[OBJECTS / 2];
static int is_shuffled, has_gaps;

static size_t below(size_t limit) {
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (seed >> 33) % limit;
}

/* Where objects come from. Collection is off while a shape is built, so a stock needs no root. */
static void **allocate_plain(size_t words) { return GC_MALLOC(words * sizeof(void *)); }
static void **(*allocate)(size_t words) = allocate_plain;

static void **node(size_t words) {
    static struct { void ***objects; size_t left; } stocks[MOST_WORDS + 1];
    for (size_t garbage = has_gaps ? below(8) : 0; garbage > 0; garbage--) allocate(words);
    if (!is_shuffled) return allocate(words);
    if (!stocks[words].left) {
        stocks[words].left = 2 * OBJECTS / words;
        stocks[words].objects = realloc(stocks[words].objects, stocks[words].left * sizeof(void *));
        for (size_t i = 0; i < stocks[words].left; i++) stocks[words].objects[i] = allocate(words);
    }
    size_t chosen = below(stocks[words].left--);
    void **object = stocks[words].objects[chosen];
    stocks[words].objects[chosen] = stocks[words].objects[stocks[words].left];
    return object;
}

static void **cons(void *head, void *tail) {
    void **cell = node(2);
    cell[0] = head;
    cell[1] = tail;
    return cell;
}

static void *numbers_onto(size_t length, void *list) {
    while (length--) list = cons((void *)(4 * length + 2), list);
    return list;
}

static void *numbers(size_t length) { return numbers_onto(length, NULL); }
static void *tree(int depth) { return depth ? cons(tree(depth - 1), tree(depth - 1)) : NULL; }

static void *lists(size_t count, size_t least, size_t most) {
    void *list = NULL;
    while (count--) list = cons(numbers(least + below(most - least + 1)), list);
    return list;
}

/* A list of nodes of so many words, each with a link in one field and short lists in others. */
static void *wide_list(size_t count, size_t words, size_t link, size_t children) {
    void **last = NULL;
    while (count--) {
        void **next = node(words);
        for (size_t child = 1; child <= children; child++) next[(link + child * 3) % words] = numbers(1);
        next[link] = last;
        last = next;
    }
    return last;
}

static void *list(void) { return numbers(OBJECTS); }
static void *two_lists(void) { return lists(2, OBJECTS / 2, OBJECTS / 2); }
static void *forty_lists(void) { return lists(40, OBJECTS / 40, OBJECTS / 40); }
static void *short_lists(void) { return lists(OBJECTS / 4, 1, 5); }
static void *longer_lists(void) { return lists(OBJECTS / 50, 1, 100); }
static void *link_first(void) { return wide_list(OBJECTS / 3, 8, 0, 2); }
static void *link_last(void) { return wide_list(OBJECTS / 3, 8, 7, 2); }
static void *wide_nodes(void) { return wide_list(OBJECTS / 4, 32, 17, 3); }
static void *sparse_nodes(void) { return wide_list(OBJECTS / 16, 128, 5, 0); }
static void *full_nodes(void) { return wide_list(OBJECTS / 41, 64, 0, 40); }
static void *balanced_tree(void) { return tree(21); }

static void *queue(void) {
    void **first = cons(NULL, NULL), **last = first;
    for (size_t i = 0; i < OBJECTS; i++) last = last[1] = cons(NULL, NULL);
    return first;
}

static void *small_trees(void) {
    void *list = NULL;
    for (size_t i = 0; i < OBJECTS / 16; i++) list = cons(list, tree(4));
    return list;
}

static void *shared_tails(void) {
    void *list = NULL, *tail = NULL;
    for (size_t i = 0; i < OBJECTS / 4; i++) {
        tail = numbers_onto(1, tail);
        list = cons(numbers_onto(2, tail), list);
    }
    return list;
}

/* Records linked both ways, which all point to one class and each have a name. */
static void *records(void) {
    void **class = node(8), **last = NULL;
    for (size_t i = 0; i < OBJECTS / 2; i++) {
        void **record = node(6);
        record[0] = class;
        record[2] = last;
        record[4] = GC_MALLOC_ATOMIC(24);
        if (last) last[1] = record;
        last = record;
    }
    return last;
}

static void *skip_list(void) {
    void **fronts[6] = {0};
    for (size_t i = 0; i < OBJECTS; i++) {
        size_t levels = 1;
        while (levels < 6 && below(4) == 0) levels++;
        void **next = node(levels + 1);
        for (size_t level = 0; level < levels; level++) {
            next[level + 1] = fronts[level];
            fronts[level] = next;
        }
    }
    return fronts[0];
}

static void *tagged_list(void) {
    GC_register_displacement(TAG);
    void *list = NULL;
    for (size_t i = 0; i < OBJECTS / 2; i++) list = (char *)cons((char *)numbers(1) + TAG, list) + TAG;
    return list;
}

/* Each link points to the next link, in the middle of its record. */
static void *embedded_links(void) {
    GC_register_displacement(3 * sizeof(void *));
    void **last = NULL;
    for (size_t i = 0; i < OBJECTS; i++) {
        void **link = node(4) + 3;
        *link = last;
        last = link;
    }
    return last;
}

static void *static_table(void) {
    for (size_t i = 0; i < OBJECTS / 2; i++) long_root[i] = numbers(2);
    return long_root[0];
}

static GC_descr pair_descriptor(GC_word bitmap) { return GC_make_descriptor(&bitmap, 2); }

static void **allocate_typed(size_t words) {
    return GC_malloc_explicitly_typed(words * sizeof(void *), pair_descriptor(3));
}

static void *typed_array(void) {
    void **array = GC_calloc_explicitly_typed(OBJECTS, 2 * sizeof(void *), pair_descriptor(1));
    for (size_t i = 0; i < OBJECTS; i++) array[2 * i] = numbers(1);
    return array;
}

static struct GC_ms_entry *mark_pair(GC_word *pair, struct GC_ms_entry *top, struct GC_ms_entry *limit, GC_word env) {
    (void)env;
    top = GC_MARK_AND_PUSH((void *)pair[0], top, limit, (void **)pair);
    return GC_MARK_AND_PUSH((void *)pair[1], top, limit, (void **)pair + 1);
}

static void **allocate_with_procedure(size_t words) {
    static unsigned kind;
    if (!kind) kind = GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(mark_pair), 0), 0, 1);
    return GC_generic_malloc(words * sizeof(void *), (int)kind);
}

#define PLAIN(shape) {#shape, shape, allocate_plain}
#define TRACED(shape) {"typed_" #shape, shape, allocate_typed}, {"procedure_" #shape, shape, allocate_with_procedure}

static const struct {
    const char *name;
    void *(*build)(void);
    void **(*allocate)(size_t words);
} shapes[] = {
    PLAIN(list), PLAIN(queue), PLAIN(two_lists), PLAIN(forty_lists), PLAIN(short_lists), PLAIN(longer_lists),
    PLAIN(link_first), PLAIN(link_last), PLAIN(wide_nodes), PLAIN(sparse_nodes), PLAIN(full_nodes),
    PLAIN(small_trees), PLAIN(shared_tails), PLAIN(records), PLAIN(skip_list), PLAIN(tagged_list),
    PLAIN(embedded_links), PLAIN(balanced_tree), PLAIN(static_table), PLAIN(typed_array),
    TRACED(list), TRACED(short_lists), TRACED(balanced_tree),
};

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(int argc, char **argv) {
    int is_interior = 0;
    for (int i = 2; i < argc; i++) {
        if (!strcmp(argv[i], "shuffled")) is_shuffled = 1;
        else if (!strcmp(argv[i], "gaps")) has_gaps = 1;
        else if (!strcmp(argv[i], "interior")) is_interior = 1;
        else return fprintf(stderr, "no such option: %s\n", argv[i]), 2;
    }
    GC_set_all_interior_pointers(is_interior);
    GC_INIT();
    GC_allow_register_threads(); /* which starts libgc's marker threads */
    GC_disable();
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        if (argc < 2) puts(shapes[i].name);
        else if (!strcmp(argv[1], shapes[i].name)) {
            allocate = shapes[i].allocate;
            root = shapes[i].build();
        }
    }
    GC_enable();
    if (argc < 2) return 0;
    if (!root) return fprintf(stderr, "no such shape: %s\n", argv[1]), 2;

    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now_ms();
        GC_gcollect();
        double time = now_ms() - start;
        if (time < best) best = time;
    }
    if (GC_get_heap_size() - GC_get_free_bytes() < OBJECTS * 15u) return fputs("the objects are gone\n", stderr), 1;
    printf("%.3f\n", best);
}
