/* Cases for malloc. */
#include <malloc.h>

#define OWN_CASES \
    CASE(idle_buffers) CASE(trim_after_pool) CASE(store_destroyed) CASE(calloc_untouched) CASE(realloc_huge) CASE(prefaulted)

static void *use_buffers(void *) {
    void *buffers[4];
    for (size_t i = 0; i < COUNT(buffers); i++) buffers[i] = new_data(1000000);
    for (size_t i = 0; i < COUNT(buffers); i++) free(buffers[i]);
    fall_idle();
}

/* 200 threads in turn each use and free four buffers of 1 MB, and wait. */
static void idle_buffers(void) { run_threads(200, use_buffers, IN_TURN); }

static pthread_barrier_t all_full;

static void *use_many_sizes(void *) {
    void *blocks[400];
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = new_data(i < COUNT(blocks) - 4 ? 16 + i * 24 : 500000);
    pthread_barrier_wait(&all_full);
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    fall_idle();
}

/* 64 threads each use and free 4 MB in blocks of many sizes, and wait. The main thread calls malloc_trim. */
static void trim_after_pool(void) {
    CHECK(pthread_barrier_init(&all_full, 0, 64) == 0);
    run_threads(64, use_many_sizes, AT_ONCE);
    malloc_trim(0);
}

/* A store of 300 MB in small and large pieces is freed. */
static void store_destroyed(void) {
    static void *volatile pieces[200000];
    for (size_t i = 0; i < COUNT(pieces); i++) pieces[i] = new_data(i % 1000 ? 800 : 750000);
    for (size_t i = 0; i < COUNT(pieces); i++) replace(&pieces[i], 0);
}

/* Tables of 48 and 256 MiB from calloc are each written in one place and freed, 40 times. */
static void calloc_untouched(void) {
    for (int i = 0; i < 80; i++) free(written(calloc(i < 40 ? 48 : 256, MIB), 1));
}

/* A full array of 256 MiB, which is not the newest block, grows by an eighth and is freed. */
static void realloc_huge(void) {
    void *array = new_data(256 * MIB), *neighbour = new_data(4 * MIB);
    free(written(realloc(array, 288 * MIB), 1));
    free(neighbour);
}

/* A real-time program tells malloc to keep its memory, and touches and frees 128 MiB. It should stay resident. */
static void prefaulted(void) {
    mallopt(M_TRIM_THRESHOLD, -1);
    mallopt(M_MMAP_MAX, 0);
    free(new_data(128 * MIB));
}
