/* Collections come forward for what lies outside the heap and for a quiet program, and memory stays bounded. */
// link: shared
// native: an emulator's resident size is not the program's
#include "scenario.h"

#include <tidemark.h>

void GC_incr_bytes_allocd(size_t);

static long pending, most_pending;

static void *handle_with(GC_finalization_proc finalize, size_t size) {
    void *handle = GC_MALLOC(size);
    MUST(handle);
    GC_REGISTER_FINALIZER_IGNORE_SELF(handle, finalize, 0, 0, 0);
    if (++pending > most_pending) most_pending = pending;
    return handle;
}

enum { LISTS = 1024 };
static void *volatile lists[LISTS];

static void keep(size_t bytes) {
    for (size_t done = 0; done < bytes; done += 256) {
        void **node = GC_MALLOC(240);
        MUST(node);
        *node = lists[done / 256 % LISTS];
        lists[done / 256 % LISTS] = node;
    }
}

static void free_image(void *handle, void *) { free(*(void **)handle), pending--; }

static void undeclared_memory(void) {
    keep(32 * MB);
    for (int i = 0; i < 20000; i++) {
        void **handle = handle_with(free_image, 24);
        MUST((*handle = malloc(65536)));
        memset(*handle, 1, 65536);
    }
    CHECK(most_pending < 3000, "%ld images awaited their finalizers", most_pending);
}

static void forget(void *, void *) { pending--; }

static void declared_memory(void) {
    void (*const ways[])(size_t) = {GC_incr_bytes_allocd, gc_add_external_bytes};
    for (int i = 0; i < 20000; i++) {
        handle_with(forget, 24);
        ways[i / 10000](256 * 1024);
    }
    CHECK(most_pending < 100, "%ld handles awaited their finalizers", most_pending);
}

static void memory_that_is_taken_back_brings_no_collection(void) {
    GC_INIT();
    GC_word before = GC_get_gc_no();
    for (int i = 0; i < 1000; i++) gc_add_external_bytes(MB), gc_remove_external_bytes(MB), hz_churn(1000);
    CHECK(GC_get_gc_no() == before, "it collected");
}

static void close_file(void *handle, void *) { close(*(int *)handle), pending--; }

static void descriptors(void) {
    keep(32 * MB);
    MUST(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}));
    for (int i = 0; i < 10000; i++) {
        int file = open("/dev/null", O_RDONLY);
        CHECK(file >= 0, "open %d failed", i);
        *(int *)handle_with(close_file, 24) = file;
    }
}

static void descriptors_that_the_program_closes(void) {
    static int *handles[800];
    GC_INIT();
    MUST(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}));
    GC_word before = GC_get_gc_no();
    for (int round = 0; round < 30; round++) {
        for (int i = 0; i < 800; i++) MUST((*(handles[i] = handle_with(close_file, 24)) = open("/dev/null", O_RDONLY)) >= 0);
        for (int i = 0; i < 800; i++) close(*handles[i]), GC_register_finalizer(handles[i], 0, 0, 0, 0);
    }
    CHECK(GC_get_gc_no() - before < 15, "%lu collections", GC_get_gc_no() - before);
    descriptors();
}

static void allocate_a_farewell(void *, void *) { MUST(GC_MALLOC(200)); pending--; }

static void finalizers_that_allocate(void) {
    GC_INIT();
    char *roots = calloc(16, MB);
    MUST(roots);
    GC_add_roots(roots, roots + 16 * MB);
    for (long i = 0; i < 2000000; i++) handle_with(allocate_a_farewell, 8);
    CHECK(GC_get_heap_size() <= 12 * MB, "the heap has %zu MiB", GC_get_heap_size() / MB);
}

static void count_one_less(void *, void *) { pending--; }

static void drop_chains(long count, int length) {
    for (long i = 0; i < count; i++) {
        void *chain = 0;
        for (int link = 0; link < length; link++) {
            void **handle = handle_with(count_one_less, 200);
            *handle = chain, chain = handle;
        }
    }
    CHECK(GC_get_heap_size() < 24 * MB, "the heap has %zu MiB", GC_get_heap_size() / MB);
}

static void chains_of_ordered_finalizers(void) { drop_chains(100000, 5); }
static void long_chains_of_ordered_finalizers(void) { drop_chains(5000, 50); }

static void a_quiet_program_shrinks(void) {
    keep(64 * MB);
    for (int i = 0; i < LISTS; i++) lists[i] = 0;
    hz_scrub();
    for (int tick = 0; tick < 250 && GC_get_heap_size() > 16 * MB; tick++) hz_churn(30000), usleep(100000);
    CHECK(GC_get_heap_size() <= 16 * MB, "the heap has %zu MiB", GC_get_heap_size() / MB);
}

/* It allocates less than a thread may have in reserve, and only of the spike's size. */
static void a_trickle_is_enough_to_shrink(void) {
    enum { SIZE = 48 };
    for (size_t i = 0; i < 64 * MB / SIZE; i++) {
        void **node = GC_MALLOC(SIZE);
        *node = lists[i % LISTS], lists[i % LISTS] = node;
    }
    for (int i = 0; i < LISTS; i++) lists[i] = 0;
    hz_scrub();
    for (int tick = 0; tick < 5 && GC_get_heap_size() > 16 * MB; tick++) {
        sleep(1u << tick);
        for (int i = 0; i < 400; i++) CHECK(GC_MALLOC(SIZE), "no memory");
    }
    CHECK(GC_get_heap_size() <= 16 * MB, "the heap has %zu MiB", GC_get_heap_size() / MB);
}

static void a_call_releases_everything(void) {
    keep(64 * MB);
    for (int i = 0; i < LISTS; i++) lists[i] = 0;
    hz_scrub();
    gc_release_memory();
    gc_stats stats;
    gc_get_stats(&stats, sizeof stats);
    CHECK(stats.heap_bytes < 4 * MB, "the heap has %zu KiB", (size_t)stats.heap_bytes / 1024);
}

static void the_least_heap_may_be_small(void) {
    setenv("TIDEMARK_MIN_HEAP", "512K", 1);
    hz_churn(16 * MB);
    CHECK(GC_get_heap_size() <= MB, "the heap has %zu KiB", GC_get_heap_size() / 1024);
}

/* A refill brings an even number of slots of this size, so each one falls in the same half of the loop. */
static void disable_for_every_other_allocation(void (*disable)(void), void (*enable)(void)) {
    GC_INIT();
    for (int i = 0; i < 1000000; i++) {
        disable();
        lists[0] = GC_malloc(56);
        enable();
        lists[0] = GC_malloc(56);
    }
    CHECK(GC_get_heap_size() <= 8 * MB, "the heap has %zu MiB", GC_get_heap_size() / MB);
}

static void a_loop_that_disables_collection(void) { disable_for_every_other_allocation(GC_disable, GC_enable); }
static void a_loop_that_disables_it_natively(void) { disable_for_every_other_allocation(gc_disable, gc_enable); }

/* Like Guile's weak tables, it drops an entry only after a collection has cleared the link to its key. */
static void a_weak_table_that_is_cleaned_after_collections(void) {
    enum { KEYS = 20000 };
    struct entry { struct entry *next; void **key; void *value[10]; };
    static struct entry *volatile table;
    void **keys = lists[0] = GC_MALLOC(KEYS * sizeof *keys);
    GC_word cleaned_after = 0;
    for (int i = 0; i < 600000; i++) {
        struct entry *entry = GC_MALLOC(sizeof *entry);
        entry->key = GC_MALLOC_ATOMIC(sizeof(void *));
        *entry->key = keys[i % KEYS] = GC_MALLOC(40);
        MUST(GC_general_register_disappearing_link(entry->key, keys[i % KEYS]) == GC_SUCCESS);
        entry->next = table, table = entry;
        if (cleaned_after == GC_get_gc_no()) continue;
        cleaned_after = GC_get_gc_no();
        while (entry->next) {
            struct entry *next = entry->next;
            /* A stale pointer to one dropped entry must not keep the others. */
            if (*next->key) entry = next;
            else entry->next = next->next, next->next = 0;
        }
    }
    CHECK(GC_get_heap_size() <= 12 * MB, "the heap has %zu MiB", GC_get_heap_size() / MB);
}

SCENARIOS(SCENARIO(a_loop_that_disables_collection), SCENARIO(a_loop_that_disables_it_natively),
          SCENARIO(a_weak_table_that_is_cleaned_after_collections),
          SCENARIO(undeclared_memory), SCENARIO(declared_memory), SCENARIO(memory_that_is_taken_back_brings_no_collection),
          SCENARIO(descriptors), SCENARIO(descriptors_that_the_program_closes),
          SCENARIO(finalizers_that_allocate), SCENARIO(a_quiet_program_shrinks),
          SCENARIO(a_trickle_is_enough_to_shrink), SCENARIO(chains_of_ordered_finalizers), SCENARIO(long_chains_of_ordered_finalizers),
          SCENARIO(a_call_releases_everything), SCENARIO(the_least_heap_may_be_small))
