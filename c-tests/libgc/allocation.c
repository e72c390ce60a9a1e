/* The ordinary allocators, batches, interior pointers, and running out of memory. */
#include "scenario.h"

#include <gc/gc_inline.h>
#include <setjmp.h>

static void *volatile slots[MANY], *volatile more_slots[3][MANY];

static void sizes_leave_room_for_a_pointer_past_the_end(void) {
    MUST(GC_size(GC_malloc(0)) == 16 && GC_size(GC_malloc(15)) == 16 && GC_size(GC_malloc(16)) == 32);
    MUST(GC_size(0) == 0 && GC_get_size_map_at(16) == 32 && GC_get_size_map_at(-1) == (size_t)-1);
    for (size_t bytes = 1; bytes < 3 * MB; bytes += bytes / 3 + 1) {
        char *object = GC_malloc(bytes);
        MUST((uintptr_t)object % 16 == 0 && GC_size(object) > bytes && all_zero(object, bytes));
        MUST(GC_base(object + bytes) == object && GC_is_heap_ptr(object + bytes / 2));
        memset(object, 0xEE, bytes);
    }
    hz_set *past = store("past the end", (void *)slots, 1, HZ_WORDS * sizeof(void *));
    hz_collect();
    KEPT(past);
    void *outside[] = {0, &past, (void *)slots, malloc(1), hz_map(4096), (void *)-1};
    for (int i = 0; i < 6; i++) MUST(!GC_base(outside[i]) && !GC_is_heap_ptr(outside[i]));
}

static void without_interior_pointers_only_registered_offsets_count(void) {
    void *volatile on_stack[MANY];
    GC_set_all_interior_pointers(0);
    GC_INIT();
    GC_register_displacement(17);
    MUST(GC_size(GC_malloc(16)) == 16 && GC_size(GC_malloc(0)) == 16);
    void **holder = slots[0] = GC_malloc(2 * MANY * sizeof *holder);
    hz_set *start = store("start", (void *)more_slots[0], 1, 0), *tagged = store("tagged", (void *)more_slots[1], 1, 17);
    hz_set *inner = store("interior", (void *)more_slots[2], 1, 24), *stacked = store("stack", (void *)on_stack, 1, 24);
    hz_set *heap_inner = store("heap interior", holder, 2, 8), *heap_tagged = store("last word", holder + 1, 2, 17);
    hz_collect();
    KEPT(start); KEPT(tagged); KEPT(stacked); KEPT(heap_tagged);
    GONE(inner); GONE(heap_inner);
    HZ_ESCAPE(on_stack);
}

static void kinds_decide_what_is_scanned_and_what_is_kept(void) {
    void *(*const allocators[])(size_t) = {GC_malloc_atomic, GC_malloc, GC_malloc_uncollectable,
        GC_malloc_atomic_uncollectable, GC_malloc_atomic_ignore_off_page, GC_malloc_ignore_off_page};
    hz_set *sets[6];
    for (int i = 0; i < 6; i++) {
        size_t bytes;
        void *holder = allocators[i](MANY * sizeof(void *));
        MUST(GC_get_kind_and_size(holder, &bytes) == i % 4 && bytes == GC_size(holder));
        MUST(GC_get_kind_and_size(GC_generic_or_special_malloc(10, i % 4), 0) == i % 4);
        sets[i] = store("contents", holder, 1, 0);
        slots[i] = i == 2 || i == 3 ? (void *)GC_HIDE_POINTER(holder) : holder;
    }
    *(char *)GC_REVEAL_POINTER(slots[3]) = 42;
    hz_collect();
    KEPT(sets[1]); KEPT(sets[2]); KEPT(sets[5]);
    GONE(sets[0]); GONE(sets[3]); GONE(sets[4]);
    for (int i = 0; i < 20000; i++) *(char *)GC_malloc_atomic(MANY * sizeof(void *)) = 0;
    MUST(*(char *)GC_REVEAL_POINTER(slots[3]) == 42);
    GC_free(GC_REVEAL_POINTER(slots[2]));
    hz_collect();
    GONE(sets[2]);
}

static void realloc_keeps_the_contents_and_the_kind(void) {
    for (int kind = 0; kind < 4; kind++) {
        char *object = GC_generic_or_special_malloc(1, kind);
        size_t held = 1;
        for (*object = 7; held < MB; held *= 3) {
            MUST((object = GC_realloc(object, 3 * held)) && GC_get_kind_and_size(object, 0) == kind);
            MUST(object[0] == 7 && object[held - 1] == 7);
            if (kind == 1 || kind == 2) MUST(all_zero(object + held, 2 * held));
            memset(object, 7, 3 * held);
        }
        MUST(!GC_realloc(object, 0));
    }
    char *object = memset(GC_realloc(0, 100), 7, 100);
    object = GC_realloc(GC_realloc(object, 90), 100);
    MUST(object[89] == 7 && all_zero(object + 90, 10));
}

static void freed_memory_is_used_again_without_a_collection(void) {
    GC_INIT();
    GC_disable();
    GC_free(0);
    for (int i = 0; i < 200000; i++) {
        size_t bytes = i % 1000 ? 1000 : 500000;
        char *object = GC_malloc(bytes), *volatile opaque = object;
        MUST(all_zero(object, 64));
        memset(opaque, 1, 64);
        GC_free(object);
    }
    MUST(GC_get_heap_size() < 16 * MB);
}

static void aligned_objects_and_strings(void) {
    void *result;
    for (size_t alignment = 8; alignment <= 4096; alignment *= 2) {
        MUST(!GC_posix_memalign(&result, alignment, 100) && (uintptr_t)result % alignment == 0);
        result = GC_memalign(alignment, 5000);
        MUST((uintptr_t)result % alignment == 0 && all_zero(result, 5000));
    }
    MUST(GC_posix_memalign(&result, 24, 1) == EINVAL && GC_posix_memalign(&result, 4, 1) == EINVAL);
    MUST(!strcmp(GC_strdup("tide"), "tide") && !GC_strdup(0));
    MUST(!strcmp(GC_strndup("tidemark", 4), "tide") && !strcmp(GC_strndup("ebb", 100), "ebb"));
}

static void batches_are_zeroed_chains_that_survive_collections(void) {
    GC_INIT();
    for (size_t bytes = 16; bytes <= 65536; bytes *= 4) {
        int length = 0;
        GC_generic_malloc_many(bytes, GC_I_NORMAL, (void **)&slots[0]);
        slots[1] = GC_malloc_many(bytes);
        for (void *each = slots[0]; each; each = GC_NEXT(each)) length++;
        MUST(length > 0 && GC_size(slots[0]) >= bytes && GC_size(slots[1]) > bytes);
        collect_once();
        for (int i = 0; i < 100; i++) memset(GC_malloc(bytes - 1), 0xEE, bytes - 1);
        for (void **each = slots[0]; each; each = GC_NEXT(each), length--) MUST(all_zero(each + 1, bytes - 8));
        MUST(length == 0);
    }
}

static void inline_lists_build_a_list(void) {
    static void *lists[GC_TINY_FREELISTS], *counted[GC_TINY_FREELISTS] = {[3] = (void *)1};
    void **list = 0, **object;
    int direct = 0;
    GC_set_all_interior_pointers(0);
    GC_INIT();
    for (uintptr_t i = 0; i < 300000; i++) {
        GC_MALLOC_WORDS(object, i % 60 + 1, lists);
        MUST(all_zero(object, (i % 60 + 1) * sizeof *object));
        *object = (void *)i;
        if (i % 100 == 0) GC_CONS(list, object, list, lists);
    }
    for (uintptr_t i = 300000; i; list = list[1]) MUST(*(uintptr_t *)list[0] == (i -= 100));
    for (int i = 0; i < 20; i++)
        GC_FAST_MALLOC_GRANS(object, 3, counted, 12, GC_I_NORMAL, (direct++, GC_malloc(48)), *object = 0);
    MUST(direct == 3 && all_zero(object, 48));
}

static jmp_buf escape;
static void *jump_out(size_t bytes) { longjmp(escape, 1); }

static void *raise_the_limit(size_t bytes) {
    GC_gcollect();
    GC_set_max_heap_size(0);
    return GC_malloc(bytes);
}

static void the_out_of_memory_function_may_jump_or_allocate(void) {
    GC_INIT();
    GC_set_warn_proc(GC_ignore_warn_proc);
    GC_set_max_heap_size(16 * MB);
    MUST(!GC_get_oom_fn()(1) && !GC_malloc(32 * MB));
    GC_set_oom_fn(jump_out);
    if (!setjmp(escape))
        for (;;) {
            void **cell = GC_malloc(1000);
            *cell = slots[0];
            slots[0] = cell;
        }
    MUST(GC_get_heap_size() <= 16 * MB);
    GC_set_oom_fn(raise_the_limit);
    MUST(GC_malloc(32 * MB));
}

static void executable_pages_run_code(void) {
    GC_set_pages_executable(1);
    GC_INIT();
#ifdef __x86_64__
    const unsigned char code[] = {0xB8, 42, 0, 0, 0, 0xC3}; /* mov $42, %eax; ret */
#else
    const uint32_t code[] = {0x52800540, 0xD65F03C0}; /* mov w0, 42; ret */
#endif
    for (size_t bytes = 16; bytes < 100 * MB; bytes *= 128) {
        char *copy = memcpy(GC_malloc_atomic(bytes), code, sizeof code);
        __builtin___clear_cache(copy, copy + sizeof code);
        HZ_ESCAPE(copy);
        MUST(((int (*)(void))copy)() == 42 && GC_get_pages_executable());
    }
}

SCENARIOS(SCENARIO(sizes_leave_room_for_a_pointer_past_the_end),
          SCENARIO(without_interior_pointers_only_registered_offsets_count),
          SCENARIO(kinds_decide_what_is_scanned_and_what_is_kept), SCENARIO(realloc_keeps_the_contents_and_the_kind),
          SCENARIO(freed_memory_is_used_again_without_a_collection), SCENARIO(aligned_objects_and_strings),
          SCENARIO(batches_are_zeroed_chains_that_survive_collections), SCENARIO(inline_lists_build_a_list),
          SCENARIO(the_out_of_memory_function_may_jump_or_allocate), SCENARIO(executable_pages_run_code))
