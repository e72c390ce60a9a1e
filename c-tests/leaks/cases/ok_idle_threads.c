/* Threads that have freed their blocks and gone idle keep little, and next to nothing after malloc_trim. */
// modes: plain offload
// native: an emulator's memory is counted too
#include "common.h"
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>

enum { THREADS = 40, SMALL = 300 };
static sem_t done;

static void *serve(void *unused) {
    void *blocks[SMALL + 4];
    for (int i = 0; i < SMALL + 4; i++) blocks[i] = filled(i < SMALL ? 16 + 24 * i : 1000000);
    for (int i = 0; i < SMALL + 4; i++) free(blocks[i]);
    sem_post(&done);
    for (;;) pause();
    return unused;
}

int main(void) {
    pthread_t thread;
    CHECK(!sem_init(&done, 0, 0));
    for (int i = 0; i < THREADS; i++) {
        CHECK(!pthread_create(&thread, NULL, serve, NULL));
        while (sem_wait(&done)) {}
    }
    CHECK(resident_megabytes() <= 90);
    malloc_trim(0);
    CHECK(resident_megabytes() <= 12);
    FINISH();
}
