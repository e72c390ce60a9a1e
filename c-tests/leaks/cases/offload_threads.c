/* Threads free and resize blocks, some of them hidden, while the spans around those leave the heap. */
// modes: offload
#include "offload.h"
#include <pthread.h>

static void *work(void *argument) {
    enum { HELD = 3000 };
    unsigned seed = (uintptr_t)argument;
    uintptr_t *held = calloc(HELD, sizeof *held);
    size_t *sizes = calloc(HELD, sizeof *sizes);
    for (int step = 0; step < 60000; step++) {
        int i = rand_r(&seed) % HELD;
        size_t size = 1 + rand_r(&seed) % (step % 500 ? 600 : 60000);
        unsigned char *block = !sizes[i] ? NULL : i % 2 ? REVEAL(held[i]) : (void *)held[i];
        for (size_t j = 0; j < sizes[i]; j++) CHECK(block[j] == (unsigned char)i);
        if (step % 2) free(block), block = NULL;
        CHECK((block = realloc(block, size)));
        memset(block, i, sizes[i] = size);
        held[i] = i % 2 ? HIDE(block) : (uintptr_t)block;
        for (int j = 0; j < 3; j++) USE(filled(size));
    }
    return NULL;
}

int main(void) {
    pthread_t threads[3];
    for (uintptr_t i = 0; i < 3; i++) CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
    for (int i = 0; i < 3; i++) CHECK(!pthread_join(threads[i], NULL));
    FINISH();
}
