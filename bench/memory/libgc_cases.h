/* Cases for a collector. */
#include <fcntl.h>

void GC_incr_bytes_allocd(size_t bytes);

#define OWN_CASES \
    CASE(allocating_finalizers) CASE(external_memory) CASE(declared_memory) CASE(descriptors) CASE(finalizer_cycles) \
    CASE(sparse_buffers) CASE(released) CASE(spike) CASE(trimmed_strings) CASE(garbage_beside_threads) \
    CASE(excluded_table) CASE(link_churn)

static void *finalized(void *object, GC_finalization_proc finalizer) {
    GC_REGISTER_FINALIZER_IGNORE_SELF(object, finalizer, 0, 0, 0);
    return object;
}

static void say_farewell(void *, void *) { new_data(64), new_object(96); }

/* A stream of objects whose finalizers allocate. */
static void allocating_finalizers(void) {
    for (long i = 0; i < 5000000; i++) finalized(new_object(8), say_farewell);
}

static void free_owned(void *handle, void *) { free(*(void **)handle); }

static void own_block(size_t size) {
    void **handle = finalized(new_object(24), free_owned);
    *handle = written(malloc(size), size);
}

/* Small handles each own 64 KiB from malloc, and one is in use at a time. */
static void external_memory(void) {
    for (int i = 0; i < 15000; i++) own_block(64 * KIB);
}

static void *declare(void *bytes) {
    GC_incr_bytes_allocd((size_t)bytes);
    return 0;
}

/* Small handles each own 256 KiB, which the program declares. */
static void declared_memory(void) {
    for (int i = 0; i < 4000; i++) {
        own_block(256 * KIB);
        GC_call_with_alloc_lock(declare, (void *)(256 * KIB));
        GC_collect_a_little();
    }
}

static void close_file(void *file, void *) { close(*(int *)file); }

/* Files are left to their finalizers. A program that runs out of descriptors collects and tries again. */
static void descriptors(void) {
    for (int i = 0; i < 20000; i++) {
        int *file = finalized(new_object(96), close_file);
        new_data(1000);
        if ((*file = open("/dev/null", O_RDONLY)) >= 0) continue;
        GC_gcollect();
        CHECK((*file = open("/dev/null", O_RDONLY)) >= 0);
    }
}

static void **grow_tree(int depth) {
    void **node = new_object(16);
    for (int i = 0; depth > 0 && i < 2; i++) node[i] = grow_tree(depth - 1);
    return node;
}

static void do_nothing(void *, void *) {}

/* 128 dead cycles of ordered finalizers, which libgc's rules never free, each hold a tree of 1 MB. */
static void finalizer_cycles(void) {
    for (int i = 0; i < 128; i++) {
        void **document = finalized(new_object(16), do_nothing), **peer = finalized(new_object(16), do_nothing);
        document[0] = peer;
        document[1] = grow_tree(14);
        peer[0] = document;
    }
    make_garbage(100 * MIB, 56);
}

/* 300 buffers of 1 MiB each have 4 KiB written. */
static void sparse_buffers(void) {
    static void *volatile buffers[300];
    for (size_t i = 0; i < COUNT(buffers); i++) replace(&buffers[i], written(GC_MALLOC_ATOMIC(MIB), 4 * KIB));
}

/* Of 240 MiB in blocks of 60 KiB one in 32 survives, and the program asks that the rest be unmapped. */
static void released(void) {
    static void *volatile blocks[4096];
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = new_data(60 * KIB);
    for (size_t i = 0; i < COUNT(blocks); i++)
        if (i % 32 != 0) replace(&blocks[i], 0);
    for (int i = 0; i < 3; i++) GC_gcollect_and_unmap();
}

/* 256 MiB of short lists are built and dropped. The program never asks for a collection. */
static void spike(void) {
    static void *volatile lists[4096];
    for (size_t i = 0; i < COUNT(lists); i++)
        for (size_t bytes = 0; bytes < 64 * KIB; bytes += 240) {
            void **node = new_object(240);
            *node = lists[i];
            lists[i] = node;
        }
    for (size_t i = 0; i < COUNT(lists); i++) lists[i] = 0;
}

/* Four million strings are built in 49 bytes and trimmed to 26, as Crystal's interpolation does. */
static void trimmed_strings(void) {
    static void **volatile strings;
    strings = new_object(4000000 * sizeof *strings);
    for (int i = 0; i < 4000000; i++) CHECK((strings[i] = GC_REALLOC(new_data(49), 26)));
}

/* One thread makes garbage while 1,000 others wait. */
static void garbage_beside_threads(void) {
    run_threads(1000, serve_one_request, IN_TURN);
    make_garbage(128 * MIB, 48);
}

/* The program takes a table of 64 MiB out of its roots again, and makes garbage. */
static void excluded_table(void) {
    char *table = written(malloc(64 * MIB), 64 * MIB);
    GC_add_roots(table, table + 64 * MIB);
    GC_exclude_static_roots(table, table + 64 * MIB);
    make_garbage(512 * MIB, 48);
}

/* A weak table grows to a million links, and drops an old one for every two that it adds. */
static void link_churn(void) {
    static void **volatile slots;
    slots = new_object(2000000 * sizeof *slots);
    for (int i = 0; i < 2000000; i++) {
        slots[i] = new_data(8);
        CHECK(GC_general_register_disappearing_link(&slots[i], slots[i]) == GC_SUCCESS);
        if (i % 2 == 1) GC_unregister_disappearing_link(&slots[i / 2]);
    }
}
