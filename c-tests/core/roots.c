/* Each kind of root keeps an object, and its removal frees it. */
// libraries: libplaces
// env: TIDEMARK_VERIFY=1
#include "check.h"

#include <dlfcn.h>

static probe held, below;

#define IS_A_ROOT(place) (plant(&held, (void *)(place)), KEPT(&held), *(void *volatile *)(place) = 0, FREED(&held))

static void data_and_bss(void) {
    static void *data = &data, *bss[100000];
    IS_A_ROOT(&data);
    IS_A_ROOT(&bss[0]);
    IS_A_ROOT(&bss[COUNT(bss) - 1]);
}

static void stack(void) {
    void *volatile frame[50000];
    IS_A_ROOT(&frame[0]);
    IS_A_ROOT(&frame[COUNT(frame) - 1]);
}

/* The compiler must hold the pointer in a register that calls preserve; the test asks for each in turn. */
#define IN_REGISTER(name) \
    do { \
        register void *pointer __asm__(name) = new_probed(&held); \
        __asm__ volatile("" : "+r"(pointer)); \
        COLLECT(); \
        __asm__ volatile("" : "+r"(pointer)); \
        pointer = 0; \
        __asm__ volatile("" : "+r"(pointer)); \
        CHECK(is_whole(&held)); \
        FREED(&held); \
    } while (0)

static void registers(void) {
#ifdef __x86_64__
    IN_REGISTER("rbx"); IN_REGISTER("r12"); IN_REGISTER("r13"); IN_REGISTER("r14"); IN_REGISTER("r15");
#else
    IN_REGISTER("x19"); IN_REGISTER("x20"); IN_REGISTER("x21"); IN_REGISTER("x22"); IN_REGISTER("x23");
    IN_REGISTER("x24"); IN_REGISTER("x25"); IN_REGISTER("x26"); IN_REGISTER("x27"); IN_REGISTER("x28");
#endif
}

static void thread_locals(void) {
    static __thread void *local;
    IS_A_ROOT(&local);
}

APART void set_key(pthread_key_t key) { CHECK(pthread_setspecific(key, new_probed(&held)) == 0); }

/* glibc keeps the first 32 keys in the thread's descriptor, and the rest in blocks from malloc. */
static void pthread_keys(void) {
    for (int i = 0; i < 100; i++) {
        pthread_key_t key;
        CHECK(pthread_key_create(&key, 0) == 0);
        if (i % 33) continue;
        set_key(key);
        KEPT(&held);
        pthread_setspecific(key, 0);
        FREED(&held);
    }
}

static void loaded_libraries(void) {
    COLLECT();
    for (int which = 0; which < 3; which++) {
        void *library = dlopen("./libplaces.so", RTLD_NOW);
        CHECK(library);
        void *place = ((void *(*)(int))dlsym(library, "library_place"))(which);
        IS_A_ROOT(place);
        plant(&held, place);
        CHECK(dlclose(library) == 0);
#ifndef __GLIBC__
        /* musl never unloads a library. */
        *(void **)place = 0;
#elif defined __aarch64__
        /* Here glibc puts a late library's thread-locals among the static ones, where they stay. */
        if (which == 2) *(void **)place = 0;
#endif
        FREED(&held);
    }
}

static void *locals_and_keys(void *) { return stack(), thread_locals(), pthread_keys(), loaded_libraries(), NULL; }

static void the_same_on_another_thread(void) { pthread_join(start_thread(locals_and_keys, 0), 0); }

static void registered_ranges(void) {
    void **range = unscanned(100 * sizeof *range);
    plant(&held, &range[1]);
    FREED(&held);
    CHECK(gc_add_roots(range + 1, range + 98) == 0);
    IS_A_ROOT(&range[1]);
    IS_A_ROOT(&range[97]);
    plant(&held, &range[0]), plant(&below, &range[98]);
    FREED(&held);
    CHECK(is_gone(&below));

    range[0] = range[98] = 0;
    plant(&held, &range[50]);
    gc_remove_roots(range + 2, range + 100);
    KEPT(&held);
    gc_remove_roots(range, range + 100);
    FREED(&held);
}

APART void plant_in_uncollectable(void **address, size_t size) { plant(&held, *address = gc_malloc_uncollectable(size)); }
APART void free_at(void **address) { gc_free(*address); }

static void uncollectable_objects(void) {
    void **address = unscanned(sizeof *address);
    for (size_t size = 8; size < MIB; size *= 100) {
        plant_in_uncollectable(address, size);
        KEPT(&held);
        KEPT(&held);
        free_at(address);
        FREED(&held);
    }
}

enum { STACK = 128 * KIB };
static ucontext_t home, fiber;
static void *saved_pointer;

/* Holds one object while it runs and collects, and then while it is suspended. */
static void visit(void) {
    void *volatile local;
    plant(&held, (void *)&local);
    KEPT(&held);
    CHECK(is_whole(&below));
    saved_pointer = (void *)((uintptr_t)&local - 512);
    swapcontext(&fiber, &home);
    local = 0;
}

/* The frame of this function lies below its caller's, and so below a stack that is the caller's array. */
APART void run_fiber_on(void *stack) {
    void *volatile local;
    plant(&below, (void *)&local);
    make_fiber(&fiber, visit, stack, STACK, &home);
    scrub();
    CHECK(swapcontext(&home, &fiber) == 0);
    local = 0;
}

static void declared_fibers(void) {
    for (int precise = 0; precise < 2; precise++) {
        char *stack = unscanned(STACK);
        CHECK(gc_add_stack(stack, stack + STACK, precise ? &saved_pointer : 0) == 0);
        run_fiber_on(stack);
        KEPT(&held);
        plant(&below, stack);
        COLLECT();
        CHECK(precise ? is_gone(&below) : is_whole(&below));
        gc_remove_stack(stack, stack + STACK);
        memset(&fiber, 0, sizeof fiber);
        FREED(&held);
    }
}

static void a_running_undeclared_fiber(void) { run_fiber_on(unscanned(STACK)), run_fiber_on(malloc(STACK)); }

static void a_fiber_on_a_collected_object(void) {
    run_fiber_on(gc_malloc(STACK));
    KEPT(&held);
    memset(&fiber, 0, sizeof fiber), memset(&home, 0, sizeof home), saved_pointer = 0;
    FREED(&held);
}

static void a_fiber_on_a_local_array(void) {
    char stack[STACK];
    run_fiber_on(stack);
    KEPT(&held);
    USE(stack);
}

static void *fibers(void *) { return declared_fibers(), a_running_undeclared_fiber(), a_fiber_on_a_local_array(), NULL; }

static void fibers_on_another_thread(void) { pthread_join(start_thread(fibers, 0), 0); }

TESTS(TEST(data_and_bss), TEST(stack), TEST(registers), TEST(thread_locals), TEST(pthread_keys),
      TEST(loaded_libraries), TEST(the_same_on_another_thread), TEST(registered_ranges), TEST(uncollectable_objects),
      TEST(declared_fibers), TEST(a_running_undeclared_fiber), TEST(a_fiber_on_a_collected_object),
      TEST(a_fiber_on_a_local_array), TEST(fibers_on_another_thread))
