/* A large block that a thread has freed, and keeps for its next malloc, never gets two owners. */
// modes: plain offload collect
#include "common.h"
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

enum { SIZE = 40000, THREADS = 3 };

static atomic_int done;

NOINLINE void free_one(void) { free(filled(SIZE)); }

/* Collections come while it is kept, and other blocks then take every free page. */
NOINLINE void kept_through_collections(void) {
    static char *others[400];
    free_one();
    scrub();
    churn();
    for (int i = 0; i < 400; i++) others[i] = (char *)filled(2 * SIZE);
    char *again = (char *)memset(malloc(SIZE), 1, SIZE);
    for (int i = 0; i < 400; i++) {
        CHECK(intact(others[i], 2 * SIZE));
        free(others[i]);
    }
    free(again);
}

/* Collections stop these threads at any point of taking and keeping blocks. */
static void *reuse(void *number) {
    for (uintptr_t stamp = (uintptr_t)number; !done; stamp += THREADS) {
        volatile uintptr_t *blocks[6];
        size_t count = 1 + stamp / THREADS % 6;
        for (size_t i = 0; i < count; i++) {
            CHECK(blocks[i] = malloc(SIZE));
            blocks[i][0] = blocks[i][SIZE / 8 - 1] = 8 * stamp + i;
        }
        for (size_t i = 0; i < count; i++) {
            CHECK(blocks[i][0] == 8 * stamp + i && blocks[i][SIZE / 8 - 1] == 8 * stamp + i);
            free((void *)blocks[i]);
        }
    }
    return NULL;
}

NOINLINE void reused_beside_collections(void) {
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, reuse, (void *)i));
    for (int i = 0; i < (in_mode("collect") ? 3000 : 100); i++) CHECK(intact(filled(2 * SIZE), 2 * SIZE));
    done = 1;
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_join(threads[i], NULL));
}

NOINLINE void trimming_gives_it_back(void) {
    free(filled(900000));
    size_t used = mallinfo2().uordblks;
    malloc_trim(0);
    CHECK(mallinfo2().uordblks + 900000 <= used);
}

int main(void) {
    kept_through_collections();
    reused_beside_collections();
    trimming_gives_it_back();
    FINISH();
}
