/* Checks stop other threads at any instruction of malloc, realloc and free, and find nothing wrong. */
// modes: leaks check
// link: malloc
#include "common.h"
#include <pthread.h>
#include <tidemark_malloc.h>

static void *work(void *seed) {
    unsigned state = (uintptr_t)seed;
    for (;;) {
        size_t most = rand_r(&state) % 50 ? 200 : 100000;
        void **block = malloc(8 + rand_r(&state) % most);
        *block = calloc(1, 24);
        block = realloc(block, 8 + rand_r(&state) % most);
        free(*block);
        free(block);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    for (long i = 0; i < 2; i++) CHECK(!pthread_create(&thread, NULL, work, (void *)i));
    for (int checks = argc > 1 ? atoi(argv[1]) : 60; checks > 0; checks--) CHECK(!usleep(100) && !gc_check_leaks());
    FINISH();
}
