/* A thread's cache costs what the thread uses, and is taken back when the thread is idle. */
#include "check.h"

enum { THREADS = 40 };
static sem_t served;

static void *serve_and_wait(void *rounds) {
    for (size_t size = 16; size <= 2000; size += 16 + size / 8) {
        for (size_t i = 0; i < (size_t)rounds; i++) gc_free(memset(gc_malloc(size), 1, size)), USE(gc_malloc_atomic(size));
    }
    sem_post(&served);
    for (;;) pause();
    return 0;
}

static void start_threads(size_t rounds) {
    sem_init(&served, 0, 0);
    for (int i = 0; i < THREADS; i++) start_thread(serve_and_wait, (void *)rounds), await(&served);
}

static void threads_that_allocate_little_take_little(void) {
    gc_disable();
    start_threads(1);
    CHECK(stats().heap_bytes < THREADS * 100 * KIB);
}

static void collections_take_back_the_lists_of_idle_threads(void) {
    start_threads(300);
    uint64_t before = stats().collections;
    while (stats().collections < before + 10) churn(MIB, 16);
    CHECK(stats().live_bytes < MIB);
}

static atomic_bool is_over;

/* Keeps a few objects, each filled with its own number, and checks them as it replaces them. */
static void *replace_objects(void *seed) {
    uint64_t state = (uintptr_t)seed, *objects[16] = {0}, numbers[16];
    while (!is_over) {
        uint64_t number = next_random(&state), **object = &objects[number % 16];
        if (*object) CHECK((*object)[0] == numbers[number % 16] && (*object)[2] == ~numbers[number % 16]);
        if (number & 16) gc_free(*object);
        *object = gc_malloc(24);
        CHECK(*object && !(*object)[0] && !(*object)[2]);
        (*object)[0] = numbers[number % 16] = number, (*object)[2] = ~number;
    }
    return 0;
}

static void lists_are_taken_from_threads_in_the_middle_of_allocating(void) {
    pthread_t threads[] = {start_thread(replace_objects, (void *)1), start_thread(replace_objects, (void *)2)};
    for (int i = 0; i < 400; i++) gc_collect(), usleep(20);
    is_over = true;
    for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], 0);
}

TESTS(TEST(threads_that_allocate_little_take_little), TEST(collections_take_back_the_lists_of_idle_threads),
      TEST(lists_are_taken_from_threads_in_the_middle_of_allocating))
