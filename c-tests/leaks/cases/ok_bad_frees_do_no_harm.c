/* Outside check mode, a free of what is no block changes nothing. */
// modes: plain offload collect leaks
// flags: -w
#include "common.h"
#include <pthread.h>

enum { LARGE = 100000 };

static void *free_and_allocate(void *block) {
    free(malloc(1));
    free(block);
    return malloc(LARGE);
}

/* The thread that freed a large block first still holds it for its own next use. */
NOINLINE void large_twice(void) {
    void *twice = malloc(LARGE), *theirs;
    pthread_t thread;
    free(twice);
    free(twice);
    CHECK(!pthread_create(&thread, NULL, free_and_allocate, twice) && !pthread_join(thread, &theirs));
    void *a = malloc(LARGE), *b = malloc(LARGE);
    CHECK(a != b && a != theirs && b != theirs);
    free(a), free(b), free(theirs);
}

int main(void) {
    large_twice();
    char local[32], *twice = malloc(40), *whole = filled(40);
    free(twice);
    free(twice);
    free(whole + 16);
    free(local);
    char *a = calloc(1, 40), *b = calloc(1, 40);
    CHECK(a != b && intact(whole, 40));
    free(a), free(b), free(whole);
    FINISH();
}
