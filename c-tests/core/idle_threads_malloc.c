/* Without any collection, and without a signal, what other threads' caches hold is taken back. */
// link: malloc
// native: an emulator ignores advice about pages
#include "check.h"

#include <malloc.h>

enum { THREADS = 24, BLOCKS = 400 };
static sem_t served;

static void *use_and_free(void *wait) {
    void *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) USE(blocks[i] = memset(malloc(16 + i * 24), 1, 16 + i * 24));
    for (int i = 0; i < BLOCKS; i++) free(blocks[i]);
    if (wait) sem_post(&served), pause(), CHECK(!"a signal came");
    return 0;
}

static void start_threads(int count) {
    sem_init(&served, 0, 0);
    for (int i = 0; i < count; i++) start_thread(use_and_free, &served), await(&served);
}

static void a_trim_takes_every_cache(void) {
    size_t before = process_bytes(1);
    start_threads(THREADS);
    malloc_trim(0);
    CHECK(process_bytes(1) < before + THREADS * 128 * KIB);
}

static void a_growing_heap_takes_the_idle_caches(void) {
    start_threads(8 * THREADS);
    CHECK(process_bytes(1) < 48 * MIB);
}

static void *use_a_buffer(void *) {
    void *buffer = memset(malloc(1000000), 1, 1000000);
    USE(buffer);
    free(buffer);
    sem_post(&served), pause(), CHECK(!"a signal came");
    return 0;
}

/* A block in 64 stays, so no span is empty. */
static void a_quiet_program_gives_back_buffers_and_the_gaps_in_spans(void) {
    static unsigned char *blocks[1 << 16];
    size_t before = process_bytes(1);
    sem_init(&served, 0, 0);
    for (int i = 0; i < 16; i++) start_thread(use_a_buffer, 0), await(&served);
    CHECK(process_bytes(1) < before + 7 * MIB);
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = memset(malloc(250), 7, 250);
    for (size_t i = 0; i < COUNT(blocks); i++)
        if (i % 64 != 0) free(blocks[i]);
    usleep(1100 * 1000);
    void *first_of_its_size = malloc(20000);
    USE(first_of_its_size);
    CHECK(sysconf(_SC_PAGESIZE) > 4096 || process_bytes(1) < before + 10 * MIB);
    for (size_t i = 0; i < COUNT(blocks); i += 64) CHECK(blocks[i][0] == 7 && blocks[i][249] == 7);
}

static atomic_bool is_over;

/* Keeps a few blocks, each filled with its own number, and checks them as it replaces them. */
static void *replace_blocks(void *seed) {
    uint64_t state = (uintptr_t)seed, *blocks[64] = {0}, numbers[64];
    while (!is_over) {
        uint64_t number = next_random(&state), index = number % 64, *block = blocks[index];
        if (block) CHECK(block[0] == numbers[index] && block[2] == ~numbers[index]);
        free(block);
        blocks[index] = block = number & 64 ? 0 : malloc(24);
        if (block) block[0] = numbers[index] = number, block[2] = ~number;
    }
    return 0;
}

static void caches_are_taken_from_running_threads(void) {
    pthread_t threads[] = {start_thread(replace_blocks, (void *)1), start_thread(replace_blocks, (void *)2)};
    for (int i = 0; i < 3000; i++) malloc_trim(0), usleep(1);
    is_over = true;
    for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], 0);
}

TESTS(TEST(a_trim_takes_every_cache), TEST(a_growing_heap_takes_the_idle_caches), TEST(caches_are_taken_from_running_threads),
      TEST(a_quiet_program_gives_back_buffers_and_the_gaps_in_spans))
